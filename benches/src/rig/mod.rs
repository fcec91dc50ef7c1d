//! What the suites share: the options, the broker, the stand-in's certificate and a scratch folder.

mod daemon;
mod feed;
mod process;
mod run;

use std::cell::{Cell, OnceCell};
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use kubeweir_standin::{Capture, Cluster, Server, Tls};
use kubeweir_tests::Broker;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::Options;
use crate::load::Fleet;
pub(crate) use daemon::{Contender, Daemon};
pub(crate) use feed::Feed;
pub(crate) use process::Process;
pub(crate) use run::Run;

/// A brief run's loads are this many times smaller.
const BRIEF_DIVISOR: usize = 400;
/// A contender that is idle for this long has finished: it is longer than either waits between two batches.
const QUIET: Duration = Duration::from_millis(600);

pub(crate) struct Rig {
    pub(crate) options: Options,
    kubeweir: PathBuf,
    broker: OnceCell<Broker>,
    tls: Tls,
    names_given: Cell<u32>,
    scratch: TempDir,
    pub(crate) runtime: Runtime,
}

impl Rig {
    pub(crate) fn new(options: Options) -> Result<Self> {
        let kubeweir = options.kubeweir.clone().unwrap_or(std::env::current_exe()?.with_file_name("kubeweir"));
        let scratch = TempDir::with_prefix("kubeweir-bench-")?;
        let tls = Tls::self_signed(scratch.path())?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { options, kubeweir, broker: OnceCell::new(), tls, names_given: Cell::new(0), scratch, runtime })
    }

    pub(crate) fn rounds(&self) -> usize {
        if self.options.brief { 1 } else { self.options.rounds.get() }
    }

    /// How many there are in this run of what a full run has `usual` of.
    pub(crate) fn scaled(&self, usual: usize) -> usize {
        if self.options.brief { usual.div_ceil(BRIEF_DIVISOR) } else { usual }
    }

    pub(crate) fn fleet(&self) -> Fleet {
        let fleet = Fleet::new(self.options.seed);
        if self.options.brief { fleet.with(3, 6, 10) } else { fleet }
    }

    pub(crate) fn contenders(&self) -> Vec<Contender> {
        [Contender::Kubeweir].into_iter().chain(self.options.baseline.as_ref().map(|_| Contender::Baseline)).collect()
    }

    pub(crate) fn capture(&self) -> Result<Option<Capture>> {
        Ok(self.options.capture.as_ref().map(|path| Capture::read(&[path])).transpose()?)
    }

    fn new_name(&self, name: &str) -> String {
        format!("run{}-{name}", self.names_given.replace(self.names_given.get() + 1))
    }

    /// A path that nothing else uses.
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.scratch.path().join(self.new_name(name))
    }

    pub(crate) fn kubeweir(&self) -> Command {
        Command::new(&self.kubeweir)
    }

    pub(crate) fn spawn(&self, command: &mut Command) -> Result<Process> {
        Process::spawn(command, self.file("log"), if self.options.brief { Duration::ZERO } else { QUIET })
    }

    pub(crate) fn output_of(&self, command: &mut Command) -> Result<Vec<u8>> {
        let file = self.file("out");
        self.spawn(command.stdout(File::create(&file)?))?.finish()?;
        let output = fs::read(&file)?;
        fs::remove_file(file)?;
        Ok(output)
    }

    pub(crate) fn broker(&self) -> &Broker {
        self.broker.get_or_init(|| self.runtime.block_on(Broker::start()))
    }

    pub(crate) fn new_feed(&self) -> Result<Feed> {
        let (broker, topic) = (self.broker(), self.new_name("records"));
        self.runtime.block_on(broker.create_topic(&topic, &[]));
        Feed::new(&broker.address(), topic)
    }

    /// A stand-in over TLS, and its kubeconfig.
    pub(crate) fn serve(&self, cluster: Cluster) -> Result<(Server, PathBuf)> {
        self.serve_to(Contender::Kubeweir, cluster)
    }

    pub(crate) fn serve_to(&self, contender: Contender, cluster: Cluster) -> Result<(Server, PathBuf)> {
        let tls = match contender {
            Contender::ByNamespace { has_http2: true, .. } => self.tls.clone().offering_http2(100),
            _ => self.tls.clone(),
        };
        let (server, kubeconfig) = (Server::start_with_tls(cluster, tls)?, self.file("kubeconfig"));
        server.write_kubeconfig(&kubeconfig)?;
        Ok((server, kubeconfig))
    }
}
