//! The protocol against the model log.

mod faults;
mod losses;
mod refusals;
mod state_log;

use super::{Stall, Writer};
use crate::model::{ModelBroker, ModelLog};
use crate::{Delivery, Message, Owner, Records, Restored, Sealed, Settings, StateChange};

const DELIVERIES: [Delivery; 2] = [Delivery::ExactlyOnce, Delivery::AtLeastOnce];

/// Each byte is a record.
#[derive(Debug)]
struct Bytes(Vec<u8>);

impl Records for Bytes {
    fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        self.0.chunks(1).map(|value| Message::new(b"key", value))
    }

    fn size(&self) -> usize {
        self.0.len()
    }
}

fn settings(delivery: Delivery) -> Settings {
    let owner = Owner { cluster: "prod".into(), cluster_uid: Some("uid-1".into()), lease: "ops/kubeweir".into() };
    Settings { delivery, ..Settings::new(vec!["kafka:9092".into()], "kubeweir".into(), owner, None, 1) }
}

struct Process {
    writer: Writer<Bytes>,
    broker: ModelBroker,
    /// Counts the batches, and stands for the time that each tells of.
    clock: i64,
}

impl Process {
    fn new(log: &ModelLog, settings: &Settings, id: u64) -> Self {
        Self { writer: Writer::new(settings, id), broker: log.client(settings.delivery), clock: 0 }
    }

    fn opened(log: &ModelLog, delivery: Delivery, id: u64) -> Self {
        let mut process = Self::new(log, &settings(delivery), id);
        process.open().unwrap();
        process
    }

    fn open(&mut self) -> Result<Restored, Stall> {
        self.writer.open(&mut self.broker)
    }

    fn push(&mut self, records: &[u8], state: StateChange) {
        self.clock += 1;
        self.writer.push(Sealed { records: Bytes(records.to_vec()), state, told_until: self.clock });
    }

    /// Returns how many batches were committed.
    fn commit(&mut self) -> Result<usize, Stall> {
        self.writer.commit(&mut self.broker).map(|commit| commit.batches.len())
    }

    /// Publishes `records`, and journals the same bytes.
    fn publish(&mut self, records: &[u8]) -> Result<usize, Stall> {
        self.push(records, StateChange::Journal(records.to_vec()));
        self.commit()
    }

    fn snapshot(&mut self, state: &[u8]) -> Result<usize, Stall> {
        self.push(b"", StateChange::Snapshot(state.to_vec()));
        self.commit()
    }
}

fn published(log: &ModelLog) -> Vec<u8> {
    log.records().into_iter().flat_map(|(_, value)| value).collect()
}

fn restored(log: &ModelLog, delivery: Delivery) -> Vec<u8> {
    Process::new(log, &settings(delivery), u64::MAX - log.state().len() as u64).open().unwrap().state
}
