//! The real stack, for tests and benchmarks: servers on loopback, the `kubeweir` program, and what drives and
//! checks it from outside.
//!
//! Nothing here links kubeweir's own code. A failure is a panic, which stops every process and prints its log.

mod api;
mod audit;
mod broker;
mod chart;
mod cluster;
mod daemon;
mod feed;
mod grants;
mod kubelet;
mod load;
pub mod objects;
mod process;
mod prometheus;
mod proxy;
mod release;
mod secured;
mod token_server;
mod tools;
mod vault;
mod wait;

use serde_json::{Value, json};

pub use crate::{
    api::Api,
    audit::{Audit, Kind, Tally},
    broker::{Broker, Denial},
    chart::{Manifests, RELEASE_NAMESPACE, chart_file},
    cluster::Cluster,
    daemon::{Daemon, Kubeweir, Outcome},
    feed::{Feed, Message, Record},
    grants::{Permission, RequestLog},
    kubelet::Kubelet,
    load::Load,
    prometheus::{Prometheus, promtool_check},
    proxy::Proxy,
    release::Release,
    secured::{Listener, PASSWORD, SecuredStack},
    token_server::TokenServer,
    vault::Vault,
    wait::{eventually, until},
};

/// The name that tests give their cluster.
pub const CLUSTER: &str = "test";
/// Where kubeweir publishes by default.
pub const RECORD_TOPIC: &str = "kubeweir";
/// Where kubeweir keeps the state of [`CLUSTER`].
pub const STATE_TOPIC: &str = "kubeweir-state-test";

/// A cluster and a broker that nobody else uses.
#[derive(Debug)]
pub struct Stack {
    pub cluster: Cluster,
    pub broker: Broker,
}

impl Stack {
    pub async fn start() -> Self {
        Self::with_apiserver_flags(&[]).await
    }

    /// See [`Broker::three`].
    pub async fn with_three_brokers(settings: &[&str]) -> Self {
        let broker = Broker::three(settings).await;
        Self { cluster: Cluster::start(&[]).await, broker }
    }

    pub async fn with_apiserver_flags(flags: &[&str]) -> Self {
        let (cluster, broker) = tokio::join!(Cluster::start(flags), Broker::start());
        Self { cluster, broker }
    }

    /// kubeweir set up to publish this cluster to this broker, with `config` laid over that.
    pub fn kubeweir(&self, config: Value) -> Kubeweir {
        // Short enough to wait for, and long enough that a crash finds repeats still folded.
        let publishing = json!({"dedup": {"window": "2s"}, "kafka": {"brokers": [self.broker.address()]}});
        Kubeweir::new(&self.cluster).configured(publishing).configured(config)
    }

    /// A `read_committed` consumer of the record topic.
    pub fn feed(&self) -> Feed {
        Feed::new(&self.broker, RECORD_TOPIC)
    }
}
