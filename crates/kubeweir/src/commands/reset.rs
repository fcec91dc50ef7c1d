//! `kubeweir reset`: forgets an instance's stored state, while holding its Lease so that nobody is writing it.

use std::io::{self, IsTerminal, Write};

use kubeweir_kafka::Settings;
use kubeweir_watch::{Access, Cluster};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::error::Error;
use crate::pipeline::Instance;

pub(crate) async fn reset(
    config: &Config,
    access: &Access,
    confirmed: bool,
    is_replaced: bool,
    stop: &CancellationToken,
) -> Result<(), Error> {
    if !config.has_brokers() {
        return Err(Error::NoBrokers);
    }
    if !confirmed && !io::stdin().is_terminal() {
        return Err(Error::CannotConfirm);
    }
    let cluster = Cluster::connect(access).await?;
    let instance = Instance::new(config, &cluster);
    let prepare = async {
        let settings = instance.kafka_settings().await?;
        if !confirmed && !confirm(&settings).await.map_err(Error::Start)? {
            return Err(Error::NotReset);
        }
        Ok((settings, instance.election().try_acquire().await?))
    };
    let (settings, leadership) = stop.run_until_cancelled(prepare).await.ok_or(Error::NotReset)??;

    let topic = settings.state_topic.clone();
    let result = stop.run_until_cancelled(kubeweir_kafka::reset(settings, is_replaced)).await;
    leadership.release().await;
    result.ok_or(Error::ResetInterrupted)??;
    tracing::info!(topic, "the state is forgotten; the next run is a first start");
    Ok(())
}

async fn confirm(settings: &Settings) -> io::Result<bool> {
    write!(
        io::stderr(),
        "This forgets the state of cluster {} in the topic {}.\n\
         The next run publishes everything that exists again, marked as initial. Go on? [y/N] ",
        settings.owner.cluster,
        settings.state_topic
    )?;
    let answer = spawn_blocking(|| io::stdin().lines().next().transpose()).await??.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_ascii_lowercase().as_str()))
}
