//! The command line. Flags win over the config file.

use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use kubeweir_watch::Access;

use crate::commands::Subject;
use crate::config::{Broker, ClusterName, Config, DnsLabel, FileError, FormatName, ListenAddress};
use crate::telemetry::LogFormat;

/// Turns a Kubernetes cluster's watch streams into one exact, compact Kafka feed.
#[derive(Debug, Parser)]
#[command(version, after_help = "Logs go to stderr; KUBEWEIR_LOG=debug shows more of them.")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) flags: Flags,
}

/// Not a global flag, since clap would let those after the command replace those before it.
const NAMESPACES: &str = "namespaces";

impl Cli {
    pub(crate) fn parser() -> clap::Command {
        let parser = Self::command();
        let flag = parser.get_arguments().find(|flag| flag.get_id() == NAMESPACES).expect("Flags has it").clone();
        parser.mut_subcommands(|command| command.arg(&flag))
    }

    /// Reads this process's arguments, or exits with what is wrong with them.
    pub(crate) fn read() -> Self {
        let matches = Self::parser().get_matches();
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let after_command = matches.subcommand().and_then(|(_, command)| command.get_many(NAMESPACES));
        cli.flags.namespaces.extend(after_command.into_iter().flatten().cloned());
        cli
    }
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Watch the cluster, and publish its records to Kafka or print them
    Run {
        #[command(flatten)]
        kafka: KafkaFlags,
    },
    /// Play a short incident through the whole pipeline, with no cluster and no broker
    Demo,
    /// Check the config, then cluster access and RBAC, then Kafka, and list every problem with its fix
    Check {
        #[command(flatten)]
        kafka: KafkaFlags,
        /// Check the config alone
        #[arg(long)]
        offline: bool,
    },
    /// Print the Roles and bindings that the config needs
    Rbac {
        #[command(flatten)]
        kafka: KafkaFlags,
        /// Who gets them [default: the ServiceAccount kubeweir in lease.namespace]
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
    },
    /// Save the raw watch streams, a .pb file each, until interrupted
    Capture {
        /// The folder to save them in; nothing in it is overwritten
        dir: PathBuf,
    },
    /// Print the records for saved watch streams
    Replay {
        /// Files, folders of .pb files, or - for standard input
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
    /// Forget an instance's stored state, so that its next run is a first start
    Reset {
        #[command(flatten)]
        kafka: KafkaFlags,
        /// Do not ask for confirmation
        #[arg(short, long)]
        yes: bool,
        /// Allow it although the state is another cluster's, which this one has replaced. Takes 90 s
        #[arg(long)]
        replaced_cluster: bool,
    },
    /// Print the JSON Schema of the config file, or of records
    Schema { of: Subject },
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Flags {
    /// A YAML config file; flags win over it
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The kubeconfig [default: as kubectl finds it, or the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// Watch only this namespace; repeatable. VolumeAttachments are then opt-in
    #[arg(short, long = "namespace", value_name = "NAME", value_delimiter = ',')]
    namespaces: Vec<DnsLabel>,
    /// The cluster's name in records [default: the UID of the kube-system namespace]
    #[arg(long, global = true, value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// How records are written [default: text on a terminal, else json]
    #[arg(long, global = true)]
    format: Option<FormatName>,
    /// Serve /metrics, /healthz and /readyz here [default with Kafka: 127.0.0.1:9464]
    #[arg(long, global = true, value_name = "ADDR")]
    listen: Option<ListenAddress>,
    /// How logs are written
    #[arg(long, global = true, value_name = "FORMAT", env = "KUBEWEIR_LOG_FORMAT", default_value = "text")]
    pub(crate) log_format: LogFormat,
}

impl Flags {
    /// The config file, if any, with these flags over it.
    pub(crate) fn config(&self) -> Result<Config, FileError> {
        let mut config = self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
        config.cluster = self.cluster.clone().or(config.cluster);
        config.format = self.format.or(config.format);
        config.listen = self.listen.clone().or(config.listen);
        if !self.namespaces.is_empty() {
            config.watch.namespaces.0.clone_from(&self.namespaces);
        }
        Ok(config)
    }

    pub(crate) fn access(&self) -> Access {
        Access { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }
}

#[derive(Debug, Args)]
pub(crate) struct KafkaFlags {
    /// The Kafka brokers; repeatable, or separated by commas
    #[arg(long = "kafka", value_name = "HOST:PORT", value_delimiter = ',')]
    brokers: Vec<Broker>,
}

impl KafkaFlags {
    pub(crate) fn over(&self, mut config: Config) -> Config {
        if !self.brokers.is_empty() {
            config.kafka.brokers.get_or_insert_default().0.clone_from(&self.brokers);
        }
        config
    }
}
