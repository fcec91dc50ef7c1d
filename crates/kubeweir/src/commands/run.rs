//! `kubeweir run`: the daemon, publishing to Kafka or printing.

use std::ops::ControlFlow;

use kubeweir_engine::Engine;
use kubeweir_record::Format;
use kubeweir_watch::{Access, Cluster};
use kubeweir_wire::Resource;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, FormatName};
use crate::error::Error;
use crate::output::printed_format;
use crate::pipeline::{Instance, Printer, Pump, random_secret};
use crate::telemetry::{self, Meter, Role, Status};

pub(crate) async fn run(config: &Config, access: &Access, stop: &CancellationToken) -> Result<(), Error> {
    if config.mentions_kafka() && !config.has_brokers() {
        return Err(Error::NoBrokers);
    }
    // A standby that could never sign in must fail now, and not at the failover.
    config.kafka.security().verify().map_err(Error::KafkaSettings)?;
    let cluster = Cluster::connect(access).await?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), server = cluster.server(), "starting");
    warn_of_missing_namespaces(config, &cluster);
    if config.has_brokers() { publish(config, &cluster, stop).await } else { print(config, &cluster, stop).await }
}

/// The API server lets anyone watch a namespace that does not exist, so a misspelt one would only seem quiet.
fn warn_of_missing_namespaces(config: &Config, cluster: &Cluster) {
    // Without this context, nobody was asked to let kubeweir list them.
    if !config.resources().contains(&Resource::Namespaces) {
        return;
    }
    let (cluster, watched) = (cluster.clone(), config.namespaces());
    tokio::spawn(async move {
        for namespace in cluster.missing_namespaces(watched).await {
            let fix = "unless it is yet to be created, correct it in watch.namespaces or --namespace";
            tracing::warn!(namespace, fix, "a watched namespace does not exist");
        }
    });
}

async fn publish(config: &Config, cluster: &Cluster, stop: &CancellationToken) -> Result<(), Error> {
    let format = config.format.map_or(Format::Json, FormatName::published);
    let instance = Instance::new(config, cluster);
    telemetry::serve(config.listen_when_publishing(), instance.status()).await?;
    stop.run_until_cancelled(cluster.make_room_for(&config.scopes())).await.transpose()?;
    instance.publish(format, stop).await
}

/// Keeps no state and takes no Lease, so it is safe beside a running instance.
async fn print(config: &Config, cluster: &Cluster, stop: &CancellationToken) -> Result<(), Error> {
    let status = Status::new(cluster, config.scopes(), None);
    telemetry::serve(config.listen(), &status).await?;
    stop.run_until_cancelled(cluster.make_room_for(&config.scopes())).await.transpose()?;
    let Some(uid) = stop.run_until_cancelled(cluster.identity()).await else { return Ok(()) };
    let name = config.cluster_name().or(uid.as_deref()).ok_or(Error::NoClusterName)?.to_owned();
    let status = status.watching(uid.map_or_else(|| cluster.clone(), |uid| cluster.identified_as(uid)));

    let format = printed_format(config.format);
    let mut settings = config.engine_settings(&name, format, &[]);
    settings.heartbeat_every = None;
    let engine = Engine::new(settings, random_secret()?);
    let mut printer = Printer::new(format);
    status.set_role(Role::Printing);
    match Pump::start(engine, &status, &mut Meter::new()).run(&mut printer, stop).await {
        ControlFlow::Continue(()) => printer.drain().await,
        ControlFlow::Break(cause) => Err(Error::Output(cause)),
    }
}
