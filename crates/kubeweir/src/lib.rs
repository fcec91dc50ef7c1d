//! The `kubeweir` command: configuration, the wiring of watches, engine and Kafka, metrics and health.
//!
//! Everything async runs on one thread. Only Kafka and writes to standard output and error have threads of their own.

mod check;
mod cli;
mod commands;
mod config;
mod demo;
mod error;
mod output;
mod pipeline;
mod rbac;
mod replay;
mod shutdown;
mod telemetry;

use std::io::{self, Write};
use std::process::ExitCode;

use kubeweir_watch::sleep_while_collecting;
use tokio_util::sync::CancellationToken;
use tracing::Level;

use crate::cli::{Cli, Command};
use crate::error::Error;
use crate::telemetry::{LogFormat, Stderr};

/// Runs the command that this process was started with.
pub fn main() -> ExitCode {
    shutdown::abort_on_panic();
    let cli = Cli::read();
    match execute(&cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error::Output(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) if cli.flags.log_format == LogFormat::Json => {
            tracing::error!(%error, "exiting");
            error.exit_code()
        }
        Err(error) => {
            // With standard error gone too, the exit code is all that is left to say it.
            Stderr.write_all(format!("error: {error}\n").as_bytes()).ok();
            error.exit_code()
        }
    }
}

fn execute(Cli { command, flags }: &Cli) -> Result<(), Error> {
    telemetry::log_from(if matches!(command, Command::Demo) { Level::WARN } else { Level::INFO }, flags.log_format);
    let config = flags.config()?;
    config.check_namespace_count()?;
    let access = flags.access();
    if matches!(command, Command::Run { .. } | Command::Capture { .. }) {
        Stderr::detach().map_err(Error::Start)?;
    }
    match command {
        Command::Run { kafka } => block_on(async |stop| commands::run(&kafka.over(config), &access, stop).await),
        Command::Demo => block_on(async |stop| demo::demo(&config, stop).await),
        Command::Capture { dir } => block_on(async |stop| commands::capture(&config, &access, dir, stop).await),
        Command::Schema { of } => commands::schema(*of),
        Command::Check { kafka, offline } => {
            block_on(async |stop| check::check(&kafka.over(config), &access, *offline, stop).await)
        }
        Command::Rbac { kafka, user } => rbac::print(&kafka.over(config), user.as_deref()),
        Command::Completions { shell } => {
            // Straight to standard output, it would panic at a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::parser(), "kubeweir", &mut script);
            io::stdout().write_all(&script).map_err(Error::Output)
        }
        Command::Replay { paths } => replay::replay(&config, paths),
        Command::Reset { kafka, yes, replaced_cluster } => {
            block_on(async |stop| commands::reset(&kafka.over(config), &access, *yes, *replaced_cluster, stop).await)
        }
    }
}

fn block_on(command: impl AsyncFnOnce(&CancellationToken) -> Result<(), Error>) -> Result<(), Error> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().on_thread_park(sleep_while_collecting).build().map_err(Error::Start)?;
    let result = runtime.block_on(shutdown::until_signalled(command));
    // A write to a blocked pipe may never return, so nothing is waited for.
    runtime.shutdown_background();
    result
}
