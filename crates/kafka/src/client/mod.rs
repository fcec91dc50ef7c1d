//! The protocol's [`Broker`] on librdkafka.

mod check;
mod config;
mod context;
mod creation;
mod diagnosis;
mod embedded;
mod fitness;
mod location;
mod native;
mod permit;
mod producer;
mod reader;
mod survey;
mod topics;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub use check::Finding;
pub(crate) use check::check;
pub(crate) use config::rehearse;
pub use embedded::EmbeddedBroker;
use native::Admin;
pub use permit::LeaseRenewals;
pub(crate) use permit::Permit;
use producer::{Producer, Tuning};
use reader::StateReader;
pub use reader::{Received, TopicReader};
use topics::Topics;

use crate::protocol::{Broker, Extent, Failure, Landmark, Partition, Receipt, Visitor, Wanted};
use crate::{Error, Message, Settings};

/// How long Kafka may be silent before it counts as away.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// The largest batch of messages, which also fits Kafka's default limit.
const MAX_BATCH_BYTES: usize = 1_000_000;
/// Kept free in a batch for Kafka's framing and a header.
const FRAMING_BYTES: usize = 256;
/// The most that a stock broker allows.
const LONGEST_TRANSACTION: Duration = Duration::from_mins(15);

/// Must come before any client is created. Left to itself, OpenSSL frees its globals when the process exits, and
/// crashes a client that is still connecting. This way of starting it turns that off.
fn init_openssl() {
    openssl::init();
}

pub(crate) struct KafkaBroker {
    settings: Arc<Settings>,
    permit: Permit,
    tuning: Tuning,
    /// The transaction timeout of the last producer that started.
    accepted_timeout: Duration,
    /// What has been logged about the topics.
    warnings: BTreeSet<String>,
    reader: Option<StateReader>,
    producer: Option<Producer>,
}

impl KafkaBroker {
    pub(crate) fn new(settings: Settings, permit: Permit) -> Self {
        let (settings, tuning) = (Arc::new(settings), Tuning::default());
        let accepted_timeout = tuning.transaction_timeout;
        Self { settings, permit, tuning, accepted_timeout, warnings: BTreeSet::new(), reader: None, producer: None }
    }

    /// The quota that holds the producer back, if one does.
    pub(crate) fn throttle(&self) -> Option<Error> {
        self.producer.as_ref()?.throttle()
    }

    fn reader(&mut self) -> Result<&StateReader, Error> {
        self.permit.check_caller()?;
        let reader = self.reader.take().map_or_else(|| StateReader::new(&self.settings), Ok)?;
        Ok(self.reader.insert(reader))
    }

    fn producer(&self) -> &Producer {
        self.producer.as_ref().expect("the protocol connects before it writes")
    }

    /// The reader, while there is one, since no quota holds up its connections. It is not worth keeping for this.
    fn admin(&self) -> Admin<'_> {
        self.reader.as_ref().map_or_else(|| self.producer().admin(), StateReader::admin)
    }

    /// Gives up a compression that the user did not choose, if that is what the brokers refuse.
    fn fall_back(&mut self, failure: Failure) -> Failure {
        let is_chosen = self.settings.properties.iter().any(|(name, _)| name == "compression.type");
        if is_chosen || !self.tuning.compresses || !matches!(failure.error(), Error::Compression { .. }) {
            return failure;
        }
        self.tuning.compresses = false;
        let fix =
            "set compression.type in kafka.properties to a codec that these brokers take, such as gzip, or to none";
        tracing::warn!(fix, "the brokers refuse lz4, so records are sent without compression");
        let cause = "connecting again, without compression".into();
        // An open transaction would hold up its readers. If this fails, the next producer ends it.
        if matches!(failure, Failure::Abortable(_)) {
            self.producer().abort().ok();
        }
        Failure::Fatal(Error::Interrupted { brokers: self.settings.bootstrap_servers(), cause })
    }
}

impl Broker for KafkaBroker {
    fn has_state_topic(&mut self) -> Result<bool, Error> {
        let settings = Arc::clone(&self.settings);
        Ok(self.reader()?.locate(&settings.state_topic)?.layout.is_some())
    }

    fn prepare(&mut self, settings: &Settings) -> Result<Vec<usize>, Error> {
        let (topics, mut limits, mut warnings) = (Topics::new(self.reader()?), Vec::new(), Vec::new());
        // The state topic comes first, so that no record topic is created for a start that is refused.
        for topic in [&settings.state_topic].into_iter().chain(&settings.topics) {
            let facts = topics.prepare(topic)?;
            warnings.extend(facts.judge(settings)?);
            limits.push(facts.batch_limit().unwrap_or(MAX_BATCH_BYTES));
        }
        drop(topics);
        limits.rotate_left(1);
        for warning in warnings.into_iter().filter(|_| !settings.is_throwaway) {
            if self.warnings.insert(warning.clone()) {
                let (problem, fix) = warning.split_once("\nfix: ").unwrap_or((&warning, ""));
                tracing::warn!(problem, fix, "a topic may not keep what it is given");
            }
        }
        // One size serves for the batches of all topics. A larger message goes as a batch of its own.
        self.tuning.batch_bytes = limits.iter().copied().fold(MAX_BATCH_BYTES, usize::min);
        Ok(limits.iter().map(|limit| limit.saturating_sub(FRAMING_BYTES)).collect())
    }

    fn end_offset(&mut self) -> Result<u64, Error> {
        self.reader()?.end_offset()
    }

    fn read(&mut self, from: u64, visit: &mut Visitor<'_>) -> Result<u64, Error> {
        self.reader()?.read(from, visit)
    }

    fn stop_reading(&mut self) {
        self.reader = None;
    }

    fn extents(&mut self) -> Vec<Extent> {
        survey::extents(&self.admin(), &self.settings)
    }

    fn landmarks(&mut self, wanted: &[(Partition, Wanted)]) -> Vec<(Partition, Landmark)> {
        survey::landmarks(&self.admin(), &self.settings, wanted)
    }

    fn connect(&mut self) -> Result<(), Error> {
        let connect = |tuning| Producer::connect(&self.settings, &self.settings.state_topic, tuning, &self.permit);
        let producer = match connect(self.tuning) {
            // These brokers allow less time than most.
            Err(Error::NoTransactions { .. }) if self.tuning.transaction_timeout > self.accepted_timeout => {
                self.tuning.transaction_timeout = self.accepted_timeout;
                connect(self.tuning)
            }
            connected => connected,
        };
        self.producer = Some(producer?);
        self.accepted_timeout = self.tuning.transaction_timeout;
        Ok(())
    }

    fn allow_longer_transactions(&mut self) {
        self.tuning.transaction_timeout = (self.accepted_timeout * 2).min(LONGEST_TRANSACTION);
        let seconds = self.tuning.transaction_timeout.as_secs();
        tracing::info!(seconds, "one batch cannot pass the quota in time; giving transactions longer");
    }

    fn disconnect(&mut self) {
        self.producer = None;
    }

    fn begin(&mut self) -> Result<(), Failure> {
        self.producer().begin()
    }

    fn send_record(&mut self, message: Message<'_>) -> Result<(), Failure> {
        self.producer().send_record(message).map_err(|failure| self.fall_back(failure))
    }

    fn send_state(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Failure> {
        self.producer().send_state(key, value).map_err(|failure| self.fall_back(failure))
    }

    fn commit(&mut self) -> Result<(), Failure> {
        self.producer().commit().map_err(|failure| self.fall_back(failure))
    }

    fn abort(&mut self) -> Result<(), Error> {
        self.producer().abort()
    }

    fn take_receipts(&mut self) -> Vec<Receipt> {
        self.producer.as_ref().map(Producer::take_receipts).unwrap_or_default()
    }
}
