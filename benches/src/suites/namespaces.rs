//! Naming every namespace, against one watch of the whole cluster.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::load::{Ledger, Load, Scenario};
use crate::report::{Report, Target};
use crate::rig::{Contender, Daemon, Rig, Run};

const HTTP2: &str = "HTTP/2";
const HTTP1: &str = "HTTP/1.1";

pub(crate) fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    // Even a brief run has more than get a connection of their own.
    let namespaces = if rig.options.brief { 8 } else { 200 };
    let load = Load::new(Scenario::Storm, rig.fleet().spread_over(namespaces), rig.scaled(1_400_000));
    compare(report, "1.4 million Events in the first list", namespaces, &[HTTP2, HTTP1], |contender| {
        let run = Run::start(rig, contender, &load.after)?;
        Ok((run.daemon.peak_memory()?, run.start.cpu.as_secs_f64()))
    })?;
    // Over HTTP/1.1 the stand-in would fill 200 sockets with megabytes each, and answer nothing else meanwhile.
    compare(report, "1.4 million Events in a storm", namespaces, &[HTTP2], |contender| {
        let mut run = Run::start(rig, contender, &load.before)?;
        let cost = run.take(&load)?;
        Ok((run.daemon.peak_memory()?, cost.cpu.as_secs_f64()))
    })?;
    drop(load);

    for (name, namespaces) in [("200 namespaces", namespaces), ("2,000 namespaces", 10 * namespaces)] {
        let fleet = rig.fleet().spread_over(namespaces);
        let ledger = Ledger::of(fleet).after(Scenario::Storm.steps(fleet).take(10 * namespaces));
        // Thousands of watches are never all idle, so this does not wait for that as a `Run` does.
        let contender = Contender::ByNamespace { namespaces, has_http2: true };
        let ((server, kubeconfig), mut feed) = (rig.serve_to(contender, ledger.cluster.clone())?, rig.new_feed()?);
        let daemon = Daemon::start(rig, contender, &kubeconfig, &feed)?;
        let name = format!("{name} of 10 Pods and 10 Events");
        report.add(format!("{name}: until ready"), daemon.started.elapsed().as_secs_f64(), "s");
        report.add(format!("{name}: until ready"), daemon.cpu()?.as_secs_f64(), "s of CPU");

        // For long enough that every watch is renewed.
        let (mut totals, cpu_before, started) = (ledger.totals, daemon.cpu()?, Instant::now());
        for step in Scenario::Storm.steps(fleet).skip(ledger.changes as usize).take(rig.scaled(55)) {
            server.update(|cluster| step.write_to(cluster));
            totals += step.adds;
            sleep(Duration::from_secs(1));
        }
        let share_of_core = (daemon.cpu()? - cpu_before).div_duration_f64(started.elapsed());
        feed.expect(totals)?;
        report.add(format!("{name}: then an Event a second"), 100.0 * share_of_core, "% of a core");
        report.add(format!("{name}: peak"), daemon.peak_memory()?, "MiB");
        report.add(format!("{name}: open files"), daemon.metric("process_open_fds")?, "descriptors");
        let failures = daemon.metric("kubeweir_watch_failures_total")?;
        report.add(format!("{name}: failed"), failures, "requests").target(Target::AtMost(0.0));
    }
    Ok(())
}

/// `measure` gives the peak memory and the seconds of CPU.
fn compare(
    report: &mut Report,
    load: &str,
    namespaces: usize,
    protocols: &[&str],
    measure: impl Fn(Contender) -> Result<(f64, f64)>,
) -> Result<()> {
    let peak_of = |name: &str, contender, report: &mut Report| {
        let (peak, cpu) = measure(contender)?;
        report.add(format!("{load}, {name}: peak"), peak, "MiB");
        report.add(format!("{load}, {name}"), cpu, "s of CPU");
        anyhow::Ok(peak)
    };
    let whole = peak_of("cluster-wide", Contender::Kubeweir, report)?;
    for &protocol in protocols {
        let name = format!("200 namespaces by {protocol}");
        let peak = peak_of(&name, Contender::ByNamespace { namespaces, has_http2: protocol == HTTP2 }, report)?;
        let against = format!("{load}, {name} against cluster-wide");
        report.add(against, peak / whole, "times the memory").target(Target::AtMost(1.5));
    }
    Ok(())
}
