//! Every way in which a command fails, and its exit code.

use std::io;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use crate::commands::CaptureError;
use crate::config::FileError;
use crate::replay::InputErrors;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Config(#[from] FileError),
    #[error("no Kafka brokers are given\nfix: pass --kafka HOST:PORT, or set kafka.brokers in the config")]
    NoBrokers,
    #[error(transparent)]
    KafkaSettings(kubeweir_kafka::Error),
    #[error(
        "the cluster has no name, and the kube-system namespace, whose UID would stand in, cannot be read\n\
         fix: pass --cluster NAME, or set cluster in the config"
    )]
    NoClusterName,
    #[error("reset needs confirmation, and there is no terminal to ask on\nfix: pass --yes")]
    CannotConfirm,
    #[error("the Lease's namespace is not known\nfix: set lease.namespace to where kubeweir runs")]
    NoLeaseNamespace,
    #[error(
        "{named} namespaces are named, and one instance watches at most {limit}\n\
         fix: name none in watch.namespaces or --namespace, which watches them all, or split them between instances"
    )]
    TooManyNamespaces { named: usize, limit: usize },

    #[error("cannot start: {0}")]
    Start(io::Error),
    #[error(
        "cannot listen on {address}: {cause}\nfix: choose another address with --listen, or set listen in the config"
    )]
    Listen { address: SocketAddr, cause: io::Error },
    #[error(transparent)]
    Connect(#[from] kubeweir_watch::ConnectError),
    #[error(transparent)]
    Descriptors(#[from] kubeweir_watch::TooManyWatches),
    #[error(transparent)]
    Lease(#[from] kubeweir_watch::LeaseError),
    #[error(transparent)]
    Kafka(#[from] kubeweir_kafka::Error),
    #[error("state topic {topic}: {cause}")]
    State { topic: String, cause: kubeweir_engine::StateError },
    #[error("cannot write to standard output: {0}")]
    Output(io::Error),
    #[error("nothing reads standard output, so the last records were not printed\nfix: unblock its reader")]
    OutputBlocked,
    #[error(transparent)]
    Capture(#[from] CaptureError),
    #[error(transparent)]
    Replay(#[from] InputErrors),
    #[error("the demo stalled, waiting for {0:?}\nfix: run it again, with KUBEWEIR_LOG=debug to see why")]
    DemoStalled(&'static str),
    #[error("check found {0} problem{s}", s = if *.0 == 1 { "" } else { "s" })]
    Problems(usize),
    #[error("the check was interrupted")]
    CheckInterrupted,
    #[error("nothing was reset")]
    NotReset,
    #[error("the reset was interrupted\nfix: run it again")]
    ResetInterrupted,
    #[error("aborted by a second signal")]
    Aborted,
    #[error("aborted, since stopping took more than {0:?}")]
    SlowStop(Duration),
}

impl Error {
    /// 2 for bad usage or config, as clap has it, and 1 for any other failure.
    pub(crate) fn exit_code(&self) -> ExitCode {
        match self {
            Self::Config(_)
            | Self::NoBrokers
            | Self::KafkaSettings(_)
            | Self::NoClusterName
            | Self::TooManyNamespaces { .. }
            | Self::CannotConfirm
            | Self::NoLeaseNamespace => ExitCode::from(2),
            _ => ExitCode::FAILURE,
        }
    }
}
