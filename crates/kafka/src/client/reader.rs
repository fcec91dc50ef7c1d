//! Consumers: of the state topic while a writer starts, and of a record topic for the demo.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::context::Context;
use super::location::Location;
use super::native::Admin;
use super::{REQUEST_TIMEOUT, config};
use crate::protocol::Visitor;
use crate::state::HEAD_PREFIX;
use crate::{Error, Settings};

/// How long a read of the state topic may deliver nothing. It can be passing over aborted transactions.
const READ_TIMEOUT: Duration = Duration::from_secs(15);

/// A consumer that is assigned its partitions and joins no group.
struct Reader(BaseConsumer<Context>);

enum Polled<'a> {
    Message(BorrowedMessage<'a>),
    End,
    Nothing,
}

impl Reader {
    fn new(settings: &Arc<Settings>) -> Result<Self, Error> {
        config::create(config::consumer(settings), settings).map(Self)
    }

    fn locate(&self, topic: &str) -> Result<Location, Error> {
        let metadata = Context::metadata(self.0.client(), topic, || self.serve_events());
        let metadata = metadata.map_err(|error| self.explain(&error, topic))?;
        Location::of(&metadata).map_err(|code| self.0.context().explain_code(code, Some(topic)))
    }

    fn assign(&self, topic: &str, partitions: i32, offset: Offset) -> Result<(), Error> {
        let mut list = TopicPartitionList::new();
        (0..partitions)
            .try_for_each(|partition| list.add_partition_offset(topic, partition, offset))
            .and_then(|()| self.0.assign(&list))
            .map_err(|error| self.explain(&error, topic))
    }

    fn poll(&self, topic: &str, timeout: Duration) -> Result<Polled<'_>, Error> {
        let deadline = Instant::now() + timeout;
        loop {
            match self.0.poll(deadline.saturating_duration_since(Instant::now())) {
                Some(Ok(message)) => return Ok(Polled::Message(message)),
                Some(Err(KafkaError::PartitionEOF(_))) => return Ok(Polled::End),
                // The group is never used, and a broker that is down may not be the one that matters.
                Some(Err(KafkaError::MessageConsumption(
                    Code::GroupAuthorizationFailed | Code::BrokerTransportFailure | Code::Resolve,
                ))) => {}
                Some(Err(error)) => return Err(self.explain(&error, topic)),
                None => {}
            }
            if Instant::now() >= deadline {
                return Ok(Polled::Nothing);
            }
        }
    }

    fn explain(&self, error: &KafkaError, topic: &str) -> Error {
        // The cause is among the events that are waiting.
        self.serve_events();
        self.0.context().explain(error, Some(topic))
    }

    /// For a reader that has no partition yet, or has failed: a message that it meets is dropped.
    fn serve_events(&self) {
        loop {
            // A poll that has taken a log line looks like one that found nothing.
            let lines = self.0.context().lines_logged();
            let was_error = self.0.poll(Duration::from_millis(1)).is_some_and(|polled| polled.is_err());
            if !was_error && self.0.context().lines_logged() == lines {
                return;
            }
        }
    }
}

pub(super) struct StateReader {
    reader: Reader,
    settings: Arc<Settings>,
}

impl StateReader {
    pub(super) fn new(settings: &Arc<Settings>) -> Result<Self, Error> {
        Ok(Self { reader: Reader::new(settings)?, settings: Arc::clone(settings) })
    }

    pub(super) fn locate(&self, topic: &str) -> Result<Location, Error> {
        self.reader.locate(topic)
    }

    pub(super) fn context(&self) -> &Context {
        self.reader.0.context()
    }

    /// Its requests drop the messages of a read, so each read starts by assigning its offset anew.
    pub(super) fn admin(&self) -> Admin<'_> {
        Admin { client: self.reader.0.client(), serve_events: Box::new(|| self.reader.serve_events()) }
    }

    pub(super) fn end_offset(&self) -> Result<u64, Error> {
        let topic = &self.settings.state_topic;
        let watermarks = self.reader.0.fetch_watermarks(topic, 0, REQUEST_TIMEOUT);
        watermarks.map(|(_, end)| end.max(0) as u64).map_err(|error| self.reader.explain(&error, topic))
    }

    pub(super) fn read(&self, from: u64, visit: &mut Visitor<'_>) -> Result<u64, Error> {
        let topic = &self.settings.state_topic;
        let end = self.end_offset()?;
        self.reader.assign(topic, 1, Offset::Offset(from as i64))?;
        let mut next = from;
        loop {
            match self.reader.poll(topic, READ_TIMEOUT)? {
                Polled::Message(message) => {
                    let (key, value) = (message.key().unwrap_or_default(), message.payload());
                    visit(key, value);
                    next = message.offset() as u64 + 1;
                    // Behind a busy writer the end never comes. A head completes a commit, so stop at a fresh one.
                    if next > end && value.is_some() && key.starts_with(HEAD_PREFIX) {
                        return Ok(next);
                    }
                }
                Polled::End => return Ok(next),
                Polled::Nothing => return Err(self.reader.0.context().timed_out()),
            }
        }
    }
}

/// Reads the committed records of the first record topic, from its start.
pub struct TopicReader {
    reader: Reader,
    topic: String,
}

#[derive(Debug)]
pub struct Received {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

impl TopicReader {
    pub fn open(settings: &Settings) -> Result<Self, Error> {
        settings.validate()?;
        let topic = settings.topics[0].clone();
        let reader = Reader::new(&Arc::new(settings.clone()))?;
        let missing = || reader.0.context().explain_code(Code::UnknownTopic, Some(&topic));
        reader.assign(&topic, reader.locate(&topic)?.layout.ok_or_else(missing)?.partitions, Offset::Offset(0))?;
        Ok(Self { reader, topic })
    }

    /// Blocks until there is a record, or for `timeout`.
    pub fn next(&mut self, timeout: Duration) -> Result<Option<Received>, Error> {
        let deadline = Instant::now() + timeout;
        loop {
            match self.reader.poll(&self.topic, deadline.saturating_duration_since(Instant::now()))? {
                Polled::Message(message) => {
                    let [key, value] = [message.key(), message.payload()].map(|part| part.unwrap_or_default().to_vec());
                    return Ok(Some(Received { key, value }));
                }
                Polled::End => {}
                Polled::Nothing => return Ok(None),
            }
        }
    }
}

impl fmt::Debug for TopicReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TopicReader").field("topic", &self.topic).finish_non_exhaustive()
    }
}
