//! kubeweir's benchmarks. `benches/run` builds all that they need, and starts this.

mod load;
mod report;
mod rig;
mod suites;

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand};
use kubeweir_wire::Resource;
use serde_json::json;

use crate::load::Scenario;
use crate::report::Report;
use crate::rig::Rig;

/// Measures kubeweir beside its alternatives. Fails if any output is wrong; a missed target is only reported.
#[derive(Debug, Parser)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// The views beside prost, kube-rs's JSON and client-go
    Decode,
    /// The whole daemon flat out, beside the baseline
    Throughput,
    /// `kubeweir replay` beside a program that only decodes JSON
    Replay,
    /// The daemon and the baseline on a real API server, at 300 changes a second
    Real,
    /// Latency, CPU and state bytes at a set rate
    Paced,
    /// A million live Events: memory, state bytes and restore
    State,
    /// The CPU and memory of enrichment
    Context,
    /// Each format, and ten routes, beside json
    Formats,
    /// Memory on a small cluster and on the largest
    Memory,
    /// Memory and CPU with every namespace named, beside one watch of the cluster
    Namespaces,
    /// The CPU of ten times the work
    Scaling,
    /// Start-up, lists, snapshots, catching up, capture and /metrics
    Paths,
    /// The program that `replay` is compared with
    #[command(hide = true)]
    KubeJson { resource: String, file: PathBuf },
}

#[derive(Debug, Args)]
struct Options {
    /// Tiny loads and one round: shows that the benchmarks work, and measures nothing
    #[arg(long, global = true)]
    brief: bool,
    /// How often each comparison is repeated
    #[arg(long, global = true, default_value = "3")]
    rounds: NonZero<usize>,
    /// Decides every name, message and order in the loads
    #[arg(long, global = true, default_value_t = 1)]
    seed: u64,
    /// Only these loads, in `throughput` and `paced`
    #[arg(long = "scenario", global = true, value_delimiter = ',')]
    scenarios: Vec<Scenario>,
    /// Writes a second, in `paced`
    #[arg(long, global = true, default_value = "1000")]
    rate: NonZero<usize>,
    /// Run `decode` and `throughput` on what `kubeweir capture` saved
    #[arg(long, global = true, value_name = "DIR")]
    capture: Option<PathBuf>,
    /// The program under test [default: the kubeweir beside this one]
    #[arg(long, global = true, value_name = "FILE")]
    kubeweir: Option<PathBuf>,
    /// The built Go baseline; without it, the comparisons with Go are left out
    #[arg(long, global = true, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Where results.md, results.json and results.svg go
    #[arg(long, global = true, value_name = "DIR", default_value = "target/bench")]
    out: PathBuf,
}

fn main() -> Result<()> {
    let Cli { command, options } = Cli::parse();
    if let Some(Command::KubeJson { resource, file }) = &command {
        let resource = Resource::from_name(resource).context("no such resource")?;
        return suites::kube_json(resource, BufReader::with_capacity(64 << 10, File::open(file)?)).map(drop);
    }
    let chosen = command.map(|command| format!("{command:?}").to_lowercase());
    let possible = if options.capture.is_some() { suites::FOR_CAPTURES } else { &suites::ALL };
    let suites: Vec<_> =
        possible.iter().filter(|(name, _)| chosen.as_ref().is_none_or(|chosen| chosen == name)).collect();
    ensure!(!suites.is_empty(), "only `decode` and `throughput` run on a capture");
    if options.baseline.is_none() {
        eprintln!("No --baseline, so the comparisons with Go are left out.");
    }

    let (rig, mut report) = (Rig::new(options)?, Report::default());
    let conditions = conditions(&rig)?;
    for &(name, run) in suites {
        let start = Instant::now();
        report.suite = name;
        run(&rig, &mut report).with_context(|| format!("`{name}` failed"))?;
        writeln!(io::stdout(), "{}", report.table())?;
        eprintln!("`{name}` took {:.0?}.\n", start.elapsed());
        report.save(&rig.options.out, &conditions)?;
    }
    eprintln!("The results are in {}.", rig.options.out.display());
    Ok(())
}

fn conditions(rig: &Rig) -> Result<serde_json::Value> {
    let processors = fs::read_to_string("/proc/cpuinfo").context("the benchmarks need Linux's /proc")?;
    let model = processors.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
    Ok(json!({
        "processor": model, "cores": std::thread::available_parallelism()?.get(), "seed": rig.options.seed,
        "rounds": rig.rounds(), "brief": rig.options.brief, "optimised": !cfg!(debug_assertions),
    }))
}
