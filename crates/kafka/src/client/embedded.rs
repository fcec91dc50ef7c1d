//! librdkafka's mock broker, on loopback.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use rdkafka::error::KafkaResult;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use super::init_openssl;
use crate::{Error, Settings};

type Order = Box<dyn FnOnce(&MockCluster<'_, DefaultProducerContext>) -> KafkaResult<()> + Send>;

/// A broker inside this process, which lives until it is dropped.
///
/// It speaks Kafka's protocol but has no fencing, isolation or compaction, and keeps only a few megabytes.
#[derive(Debug)]
pub struct EmbeddedBroker {
    address: String,
    orders: SyncSender<Order>,
    outcomes: Receiver<KafkaResult<()>>,
}

impl EmbeddedBroker {
    pub fn start() -> Result<Self, Error> {
        init_openssl();
        let (started, address) = sync_channel(1);
        let (orders, ordered) = sync_channel::<Order>(1);
        let (answer, outcomes) = sync_channel(1);
        // The mock cannot move between threads. A send fails only once the handle is gone.
        let serve = move || match MockCluster::new(1) {
            Ok(cluster) => {
                started.send(Ok(cluster.bootstrap_servers())).ok();
                for order in ordered {
                    answer.send(order(&cluster)).ok();
                }
            }
            Err(error) => drop(started.send(Err(error))),
        };
        thread::Builder::new().name("embedded-broker".into()).spawn(serve).map_err(failed)?;
        Ok(Self { address: address.recv().map_err(failed)?.map_err(failed)?, orders, outcomes })
    }

    /// Where it listens, as `host:port`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Creates the record topics and the state topic, which a client cannot do here.
    pub fn create_topics(&self, settings: &Settings) -> Result<(), Error> {
        let topics: Vec<_> = settings.all_topics().map(str::to_owned).collect();
        self.order(Box::new(move |cluster| topics.iter().try_for_each(|topic| cluster.create_topic(topic, 1, 1))))
    }

    /// Answers the next messages as Azure Event Hubs answers a compression that it lacks.
    pub fn refuse_next_messages_format(&self) -> Result<(), Error> {
        let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT;
        self.order(Box::new(move |cluster| {
            cluster.request_errors(RDKafkaApiKey::Produce, &[refusal]);
            Ok(())
        }))
    }

    fn order(&self, order: Order) -> Result<(), Error> {
        self.orders.send(order).map_err(failed)?;
        self.outcomes.recv().map_err(failed)?.map_err(failed)
    }
}

fn failed(error: impl std::error::Error) -> Error {
    Error::Client { cause: format!("the embedded broker failed: {error}") }
}
