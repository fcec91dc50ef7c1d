//! Naming every namespace, against one watch of the whole cluster.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::load::{Fleet, Ledger, Load, Scenario};
use crate::report::{Report, Target};
use crate::rig::{Contender, Rig, Run};

pub(crate) fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    // Even a brief run has more than get a connection of their own.
    let namespaces = if rig.options.brief { 8 } else { 200 };
    let load = Load::new(Scenario::Storm, rig.fleet().spread_over(namespaces), rig.scaled(1_400_000));
    compare(report, "1.4 million Events in the first list", namespaces, |contender| {
        let run = Run::start(rig, contender, &load.after)?;
        Ok((run.daemon.peak_memory()?, run.start.cpu.as_secs_f64()))
    })?;
    compare(report, "1.4 million Events in a storm", namespaces, |contender| {
        let mut run = Run::start(rig, contender, &load.before)?;
        let cost = run.take(&load)?;
        Ok((run.daemon.peak_memory()?, cost.cpu.as_secs_f64()))
    })?;
    drop(load);

    for (name, namespaces) in [("200 namespaces", namespaces), ("2,000 namespaces", 10 * namespaces)] {
        let fleet = rig.fleet().spread_over(namespaces);
        let ledger = Ledger::of(fleet).after(Scenario::Storm.steps(fleet).take(10 * namespaces));
        let mut run = Run::start(rig, Contender::ByNamespace { namespaces, has_http2: true }, &ledger)?;
        let share_of_core = trickle(rig, &mut run, fleet, &ledger)?;
        ensure!(run.daemon.metric("kubeweir_watch_failures_total")? == 0.0, "requests failed:\n{}", run.daemon.log());
        let name = format!("{name} of 10 Pods and 10 Events");
        report.add(format!("{name}: until ready"), run.ready_after.as_secs_f64(), "s");
        report.add(format!("{name}: start"), run.start.cpu.as_secs_f64(), "s of CPU");
        report.add(format!("{name}: then ten Events a second"), 100.0 * share_of_core, "% of a core");
        report.add(format!("{name}: peak"), run.daemon.peak_memory()?, "MiB");
        report.add(format!("{name}: open files"), run.daemon.metric("process_open_fds")?, "descriptors");
    }
    Ok(())
}

/// Writes ten Events a second, for long enough that every watch is renewed. Returns the share of a core that it took.
fn trickle(rig: &Rig, run: &mut Run, fleet: Fleet, ledger: &Ledger) -> Result<f64> {
    let (mut totals, cpu_before, started) = (ledger.totals, run.daemon.cpu()?, Instant::now());
    for step in Scenario::Storm.steps(fleet).skip(ledger.changes as usize).take(rig.scaled(550)) {
        run.server.update(|cluster| step.write_to(cluster));
        totals += step.adds;
        sleep(Duration::from_millis(100));
    }
    let share = (run.daemon.cpu()? - cpu_before).div_duration_f64(started.elapsed());
    run.feed.expect(totals)?;
    Ok(share)
}

/// `measure` gives the peak memory and the seconds of CPU.
fn compare(
    report: &mut Report,
    load: &str,
    namespaces: usize,
    measure: impl Fn(Contender) -> Result<(f64, f64)>,
) -> Result<()> {
    let mut add = |name: &str, contender| {
        let (peak, cpu) = measure(contender)?;
        report.add(format!("{load}, {name}: peak"), peak, "MiB");
        report.add(format!("{load}, {name}"), cpu, "s of CPU");
        anyhow::Ok(peak)
    };
    let whole = add("cluster-wide", Contender::Kubeweir)?;
    let http2 = add("200 namespaces by HTTP/2", Contender::ByNamespace { namespaces, has_http2: true })?;
    let http1 = add("200 namespaces by HTTP/1.1", Contender::ByNamespace { namespaces, has_http2: false })?;
    for (protocol, peak) in [("HTTP/2", http2), ("HTTP/1.1", http1)] {
        let name = format!("{load}, 200 namespaces by {protocol} against cluster-wide");
        report.add(name, peak / whole, "times the memory").target(Target::AtMost(1.5));
    }
    Ok(())
}
