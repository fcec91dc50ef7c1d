//! `kubeweir demo`: a stand-in API server plays an incident, an ordinary instance publishes it to an embedded broker,
//! and what is printed was read back from that broker.

mod stage;
mod story;

use kubeweir_kafka::EmbeddedBroker;
use kubeweir_standin::Server;
use kubeweir_watch::Cluster;
use tokio_util::sync::CancellationToken;

use self::stage::Stage;
use crate::config::Config;
use crate::error::Error;
use crate::output::printed_format;
use crate::pipeline::Instance;
use crate::telemetry;

/// Of the user's settings, only the format and the address to listen on apply.
pub(crate) async fn demo(asked: &Config, stop: &CancellationToken) -> Result<(), Error> {
    let server = Server::start(story::cluster()).map_err(Error::Start)?;
    let broker = EmbeddedBroker::start()?;
    // The incident is short, and so are the times that kubeweir waits.
    let yaml = format!(
        "{{cluster: demo, kafka: {{brokers: '{}'}}, dedup: {{window: 2s}}, signals: {{settle: 1s, heartbeatEvery: 0s}}}}",
        broker.address()
    );
    let mut config = Config::parse(yaml.as_bytes()).expect("the demo's config is valid");
    config.is_demo = true;
    let instance = Instance::new(&config, &Cluster::at(&server.url()).await?);
    telemetry::serve(asked.listen(), instance.status()).await?;
    let kafka = instance.kafka_settings().await?;
    broker.create_topics(&kafka)?;

    let format = printed_format(asked.format);
    let mut stage = Stage::new(&server, &kafka, format)?;
    let curtain = stop.child_token();
    let play = async {
        let played = curtain.run_until_cancelled(story::play(&mut stage)).await;
        curtain.cancel();
        played.unwrap_or(Ok(()))
    };
    tokio::try_join!(instance.publish(format, &curtain), play).map(drop)
}
