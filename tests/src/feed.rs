//! A topic as a `read_committed` consumer sees it.

use std::{
    collections::BTreeMap,
    fmt,
    ops::Deref,
    sync::Arc,
    time::{Duration, Instant},
};

use rdkafka::{
    Message as _, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode},
    message::Headers,
};
use serde_json::Value;

use crate::{Broker, broker::REQUEST_TIMEOUT, eventually, process::blocking};

#[derive(Debug)]
pub struct Message {
    pub partition: i32,
    pub offset: i64,
    pub key: Vec<u8>,
    /// `None` in a tombstone.
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Vec<u8>)>,
}

/// A record's JSON, with the key that it had in Kafka.
#[derive(Clone, Debug)]
pub struct Record {
    pub key: String,
    pub partition: i32,
    pub json: Value,
}

impl Record {
    pub fn parse(json: &[u8]) -> Self {
        let unreadable = |error| panic!("{error} in the record {}", String::from_utf8_lossy(json));
        Self { key: String::new(), partition: 0, json: serde_json::from_slice(json).unwrap_or_else(unreadable) }
    }

    /// The string at a JSON pointer, or an empty one.
    pub fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn number(&self, pointer: &str) -> u64 {
        self.pointer(pointer).and_then(Value::as_u64).unwrap_or_else(|| panic!("no {pointer} in {}", self.json))
    }

    /// Whether this is a record of `record_type` about the object called `name`.
    pub fn is(&self, record_type: &str, name: &str) -> bool {
        self["type"] == record_type && self["object"]["name"] == name
    }
}

impl Deref for Record {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

pub struct Feed {
    consumer: Arc<BaseConsumer>,
    /// Sees where a partition ends even while a transaction on it is open.
    uncommitted: Arc<BaseConsumer>,
    topic: &'static str,
    next_offsets: BTreeMap<i32, i64>,
    records: Vec<Record>,
}

impl fmt::Debug for Feed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} records of {}", self.records.len(), self.topic)
    }
}

impl Feed {
    pub fn new(broker: &Broker, topic: &'static str) -> Self {
        let consumer = broker.client(&[
            ("group.id", "tests"),
            ("isolation.level", "read_committed"),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "earliest"),
            ("fetch.wait.max.ms", "50"),
        ]);
        let uncommitted = Arc::new(broker.client(&[("isolation.level", "read_uncommitted")]));
        Self { consumer: Arc::new(consumer), uncommitted, topic, next_offsets: BTreeMap::new(), records: Vec::new() }
    }

    /// Waits for the outcome of all that has been written by now, and returns where each partition then ends.
    ///
    /// The broker answers a commit before it marks it, one partition after another. Without this wait, a test could
    /// miss what a daemon committed before it ended, or see only part of a transaction.
    pub async fn settled_ends(&self) -> Vec<i64> {
        let ends = async |client: &Arc<BaseConsumer>| {
            let (client, topic) = (client.clone(), self.topic);
            blocking(move || end_offsets(&client, topic)).await.map_err(|error| error.to_string())
        };
        let written = eventually("the end of the topic", async || ends(&self.uncommitted).await).await;
        eventually("open transactions to end", async || {
            let settled = ends(&self.consumer).await?;
            let is_all = settled.len() >= written.len() && settled.iter().zip(&written).all(|(is, was)| is >= was);
            if is_all { Ok(settled) } else { Err(format!("{settled:?} of {written:?}")) }
        })
        .await
    }

    /// The messages committed since the last call. A topic that does not exist has none.
    pub async fn new_messages(&mut self) -> Vec<Message> {
        self.settled_ends().await;
        let messages = eventually("the end of the topic", async || {
            let (consumer, topic, offsets) = (self.consumer.clone(), self.topic, self.next_offsets.clone());
            blocking(move || read_to_end(&consumer, topic, &offsets)).await.map_err(|error| error.to_string())
        })
        .await;
        self.next_offsets.extend(messages.iter().map(|message| (message.partition, message.offset + 1)));
        messages
    }

    /// Every record committed by now, in the order of its partition.
    pub async fn as_stored(&mut self) -> &[Record] {
        for Message { partition, key, value, .. } in self.new_messages().await {
            let key = String::from_utf8(key).expect("a key is text");
            self.records.push(Record { key, partition, ..Record::parse(&value.expect("a record has a value")) });
        }
        &self.records
    }

    /// What it has read, without asking for more.
    pub fn read_so_far(&self) -> &[Record] {
        &self.records
    }

    /// The records committed by now that match, by `seq`.
    pub async fn select(&mut self, wanted: impl Fn(&Record) -> bool) -> Vec<Record> {
        let mut records: Vec<_> = self.as_stored().await.iter().filter(|record| wanted(record)).cloned().collect();
        records.sort_by_key(|record| record.number("/seq"));
        records
    }

    pub async fn of_type(&mut self, record_type: &str) -> Vec<Record> {
        self.select(|record| record["type"] == record_type).await
    }

    /// Waits for a record that matches, and returns the first.
    pub async fn wait_for(&mut self, what: &str, wanted: impl Fn(&Record) -> bool) -> Record {
        eventually(what, async move || {
            let first = self.select(&wanted).await.into_iter().next();
            first.ok_or_else(|| {
                let latest = self.records.iter().rev().take(10).map(|record| format!("\n{}", record.json));
                format!("not among {self:?}, the latest of which are:{}", latest.collect::<String>())
            })
        })
        .await
    }

    /// Waits for a record of `record_type` about the object called `name`.
    pub async fn expect(&mut self, record_type: &str, name: &str) -> Record {
        self.wait_for(&format!("{record_type} about {name}"), |record| record.is(record_type, name)).await
    }
}

fn partitions(client: &BaseConsumer, topic: &str) -> KafkaResult<Vec<i32>> {
    let metadata = client.fetch_metadata(Some(topic), REQUEST_TIMEOUT)?;
    Ok((0..).take(metadata.topics().iter().map(|topic| topic.partitions().len()).sum()).collect())
}

/// As far as the client's isolation level lets it read. Aborted messages and transaction markers count too.
fn end_offsets(client: &BaseConsumer, topic: &str) -> KafkaResult<Vec<i64>> {
    let end = |partition| client.fetch_watermarks(topic, partition, REQUEST_TIMEOUT).map(|(_, end)| end);
    partitions(client, topic)?.into_iter().map(end).collect()
}

fn read_to_end(consumer: &BaseConsumer, topic: &str, next_offsets: &BTreeMap<i32, i64>) -> KafkaResult<Vec<Message>> {
    let mut unread = partitions(consumer, topic)?;
    let mut assignment = TopicPartitionList::new();
    for partition in &unread {
        let offset = next_offsets.get(partition).copied().unwrap_or(0);
        assignment.add_partition_offset(topic, *partition, Offset::Offset(offset))?;
    }
    // A fresh assignment reports each partition's end again, even if it has not moved.
    consumer.assign(&assignment)?;

    let deadline = Instant::now() + REQUEST_TIMEOUT;
    let mut messages = Vec::new();
    while !unread.is_empty() {
        match consumer.poll(Duration::from_millis(100)).transpose() {
            Ok(Some(message)) => messages.push(Message {
                partition: message.partition(),
                offset: message.offset(),
                key: message.key().unwrap_or_default().to_vec(),
                value: message.payload().map(<[u8]>::to_vec),
                headers: (message.headers().iter().flat_map(|headers| headers.iter()))
                    .map(|header| (header.key.to_owned(), header.value.unwrap_or_default().to_vec()))
                    .collect(),
            }),
            Err(KafkaError::PartitionEOF(ended)) => unread.retain(|&partition| partition != ended),
            // Errors from a broker's absence are still queued after it has come back.
            Ok(None) | Err(_) if Instant::now() < deadline => {}
            Ok(None) => return Err(KafkaError::MessageConsumption(RDKafkaErrorCode::OperationTimedOut)),
            Err(error) => return Err(error),
        }
    }
    consumer.unassign()?;
    Ok(messages)
}
