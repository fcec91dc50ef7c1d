//! What enrichment costs: CPU per Event, memory per Pod, and whether Pods that are gone are let go of.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use kubeweir_standin::{Draft, START, event, job, pod};
use kubeweir_wire::Change;

use crate::load::{Fleet, Ledger, Load, Scenario};
use crate::report::{Report, Target};
use crate::rig::{Contender, Rig, Run};

const PODS_A_SECOND: usize = 4;
const POD_SECONDS: usize = 120;

pub(crate) fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let fleet = rig.fleet();
    let storm = Load::new(Scenario::Storm, fleet, rig.scaled(Scenario::Storm.usual_writes()));
    for _ in 0..rig.rounds() {
        let with = Run::flat_out(rig, Contender::Kubeweir, &storm)?.cpu;
        let without = Run::flat_out(rig, Contender::WithoutContext, &storm)?.cpu;
        let ratio = with.div_duration_f64(without);
        report.add("CPU per Event with enrichment", ratio, "of that without").target(Target::AtMost(1.25));
    }

    let empty = Run::start(rig, Contender::Kubeweir, &Ledger::default())?.daemon.peak_memory()?;
    let large = Run::start(rig, Contender::Kubeweir, &Ledger::of(large_fleet(rig)))?.daemon.peak_memory()?;
    report.add("peak memory that 150,000 Pods on 5,000 nodes add", large - empty, "MiB").target(Target::AtMost(64.0));

    a_day_of_jobs(rig, report)
}

/// The largest cluster that Kubernetes supports, in apps of ten Pods.
pub(super) fn large_fleet(rig: &Rig) -> Fleet {
    rig.fleet().with(rig.scaled(5000), rig.scaled(15_000), 10)
}

/// Replay takes its clock from the objects, so a day passes in seconds.
fn a_day_of_jobs(rig: &Rig, report: &mut Report) -> Result<()> {
    let folder = rig.file("day");
    write_jobs(&folder, rig.scaled(24 * 3600) * PODS_A_SECOND)?;
    let replay = rig.spawn(rig.kubeweir().arg("replay").arg(&folder).stdout(Stdio::null()))?;
    let mut peaks = Vec::new();
    replay.wait_for("the day to pass", || {
        peaks.extend(replay.cpu().ok().zip(replay.peak_memory().ok()));
        Ok(replay.has_ended()?.then_some(()))
    })?;
    let &(cpu, at_end) = peaks.last().context("replay ended before it was measured")?;
    let early = peaks[peaks.partition_point(|&(so_far, _)| so_far < cpu / 4)].1;
    report.add("a day of short-lived Pods: peak memory", at_end, "MiB");
    report
        .add("a day of short-lived Pods: peak at the end", at_end / early, "of that after a quarter")
        .target(Target::AtMost(1.1));
    Ok(fs::remove_dir_all(folder)?)
}

/// Each Job has one Pod, with a label that no other has. Only a few have an Event, since deleted Events are remembered
/// for a day on purpose, and would hide what becomes of the Pods.
fn write_jobs(folder: &Path, jobs: usize) -> Result<()> {
    fs::create_dir(folder)?;
    let create = |name| File::create(folder.join(name)).map(BufWriter::new);
    let mut files = [create("jobs.pb")?, create("pods.pb")?, create("events.pb")?];
    let mut version = 0;
    for n in 0..jobs {
        let time = |n| START + Duration::from_secs((n / PODS_A_SECOND) as u64);
        let ended = n.checked_sub(POD_SECONDS * PODS_A_SECOND).map(|ended| (Change::Deleted, ended));
        for (change, number) in ended.into_iter().chain([(Change::Added, n)]) {
            let name = format!("batch/report-{number}");
            let pod_name = format!("{name}-x2k7q");
            let objects: [Draft; 3] = [
                job(&name).owned_by("CronJob", "report").created(time(number)).erased(),
                pod(&pod_name)
                    .owned_by("Job", &name)
                    .label("run", &name[6..])
                    .node("n1")
                    .created(time(number))
                    .erased(),
                event("Started").on_pod(&pod_name).created(time(number)).erased(),
            ];
            for (file, object) in files.iter_mut().zip(objects).take(if number % 100 == 0 { 3 } else { 2 }) {
                version += 1;
                file.write_all(&object.version(version).watch_frame(change))?;
            }
        }
    }
    Ok(files.iter_mut().try_for_each(Write::flush)?)
}
