//! librdkafka's settings for each client: defaults, then the user's, then those that the guarantee rests on.

use std::sync::Arc;

use openssl::error::ErrorStack;
use openssl::x509::X509;
use rdkafka::ClientConfig;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::KafkaError;
use rdkafka::producer::BaseProducer;

use super::context::Context;
use super::producer::Tuning;
use super::{FRAMING_BYTES, MAX_BATCH_BYTES, init_openssl};
use crate::security::Credentials;
use crate::{Delivery, Error, Security, Settings};

type Pairs<'a> = &'a [(&'a str, &'a str)];

pub(super) fn consumer(settings: &Settings) -> ClientConfig {
    let required = [
        // librdkafka assigns partitions only within a group, which this consumer never joins.
        ("group.id", settings.state_topic.as_str()),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("auto.offset.reset", "earliest"),
        ("isolation.level", "read_committed"),
        ("enable.partition.eof", "true"),
    ];
    let defaults = [
        ("fetch.wait.max.ms", "25"),
        ("fetch.error.backoff.ms", "50"),
        // Prefetch little, since the allocator keeps the peak. Go on as soon as there is room, not a second later.
        ("max.partition.fetch.bytes", "262144"),
        ("queued.min.messages", "2000"),
        ("queued.max.messages.kbytes", "2048"),
        ("fetch.queue.backoff.ms", "2"),
    ];
    layered(settings, &defaults, &required)
}

pub(super) fn producer(settings: &Settings, transactional_id: &str, tuning: Tuning) -> ClientConfig {
    let defaults = [
        ("compression.type", if tuning.compresses { "lz4" } else { "none" }),
        // Nothing waits this long, since every burst ends with a flush. It keeps a burst from leaving in pieces.
        ("linger.ms", "100"),
        ("topic.metadata.propagation.max.ms", "3000"),
        // Often enough to learn of a quota before a request that it holds up counts as unanswered.
        ("statistics.interval.ms", "3000"),
    ];
    let transaction_timeout = tuning.transaction_timeout.as_millis().to_string();
    let batch_size = tuning.batch_bytes.saturating_sub(FRAMING_BYTES).max(1).to_string();
    let message_max = MAX_BATCH_BYTES.to_string();
    let required = [
        ("partitioner", "murmur2_random"),
        ("acks", "all"),
        ("batch.size", &batch_size),
        ("message.max.bytes", &message_max),
        // The size of a transaction bounds the queue.
        ("queue.buffering.max.messages", "0"),
    ];
    let by_delivery: Pairs<'_> = match settings.delivery {
        Delivery::ExactlyOnce => {
            &[("transactional.id", transactional_id), ("transaction.timeout.ms", &transaction_timeout)]
        }
        // A retry behind a later request, or a message that times out alone, would break the order of a key.
        Delivery::AtLeastOnce => {
            &[("enable.idempotence", "false"), ("max.in.flight", "1"), ("message.timeout.ms", "0")]
        }
    };
    layered(settings, &defaults, &[&required, by_delivery].concat())
}

/// Makes a client with the credentials that there are now.
pub(super) fn create<T: FromClientConfigAndContext<Context>>(
    mut config: ClientConfig,
    settings: &Arc<Settings>,
) -> Result<T, Error> {
    init_openssl();
    let context = Context::new(settings)?;
    let failed = |cause: String| Error::Client { cause };
    secure(&mut config, &settings.security, &context.credentials).map_err(|error| failed(error.to_string()))?;
    config.create_with_context(context).map_err(|error| failed(without_values(error)))
}

/// Refuses settings that do not go together, which librdkafka tells only when it makes a client. These have no broker.
pub(crate) fn rehearse(settings: &Settings) -> Result<(), Error> {
    init_openssl();
    let brokerless = |mut config: ClientConfig| {
        config.remove("bootstrap.servers");
        config
    };
    let producer = brokerless(producer(settings, &settings.state_topic, Tuning::default())).create::<BaseProducer>();
    let made = producer.and_then(|_| brokerless(consumer(settings)).create::<BaseConsumer>());
    made.map(drop).map_err(|error| Error::Settings {
        problem: format!("the Kafka client cannot start with these kafka.properties: {}", without_values(error)),
        fix: "change or remove that property; kubeweir's transaction.timeout.ms is 15000",
    })
}

/// The error's own text would show a setting's value, which can be a credential.
fn without_values(error: KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, _, key, _) => format!("it does not accept {key:?}"),
        KafkaError::ClientCreation(cause) => cause,
        other => other.to_string(),
    }
}

fn secure(config: &mut ClientConfig, security: &Security, credentials: &Credentials) -> Result<(), ErrorStack> {
    let protocol = match (&security.sasl, &security.tls) {
        (None, None) => "plaintext",
        (None, Some(_)) => "ssl",
        (Some(_), None) => "sasl_plaintext",
        (Some(_), Some(_)) => "sasl_ssl",
    };
    config.set("security.protocol", protocol);
    if let Some(sasl) = &security.sasl {
        config.set("sasl.mechanism", sasl.mechanism());
    }
    if let Some(login) = &credentials.login {
        config.set("sasl.username", login.username.expose()).set("sasl.password", login.password.expose());
    }
    let Some(certificates) = &credentials.certificates else { return Ok(()) };
    if let Some(roots) = &certificates.roots {
        config.set("ssl.ca.pem", pem(roots)?);
    }
    if let Some(identity) = &certificates.identity {
        config.set("ssl.certificate.pem", pem([&identity.certificate].into_iter().chain(&identity.intermediates))?);
        config.set("ssl.key.pem", String::from_utf8_lossy(&identity.key.private_key_to_pem_pkcs8()?));
    }
    Ok(())
}

fn pem<'a>(certificates: impl IntoIterator<Item = &'a X509>) -> Result<String, ErrorStack> {
    certificates.into_iter().map(|each| Ok(String::from_utf8_lossy(&each.to_pem()?).into_owned())).collect()
}

fn layered(settings: &Settings, defaults: Pairs<'_>, required: Pairs<'_>) -> ClientConfig {
    let common = [
        ("client.id", "kubeweir"),
        ("enable.metrics.push", "false"),
        ("socket.keepalive.enable", "true"),
        ("reconnect.backoff.max.ms", "2000"),
        // Starting over from the bootstrap addresses forgets the backoff. A client that stays stuck is replaced anyway.
        ("metadata.recovery.strategy", "none"),
    ];
    let users = settings.properties.iter();
    let mut config = ClientConfig::new();
    for (key, value) in common.iter().chain(defaults).copied().chain(users).chain(required.iter().copied()) {
        config.set(key, value);
    }
    config.set("bootstrap.servers", settings.bootstrap_servers());
    // A state topic that the broker made up would not be compacted.
    config.set("allow.auto.create.topics", "false");
    // A broker that hangs up is told of at no higher level than this.
    config.set_log_level(if config.get("debug").is_some() { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Info });
    config
}
