//! An in-memory Kafka with fencing, compaction, losses and faults, for simulations of the [`protocol`](crate::protocol).

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt;
use std::rc::Rc;

use crate::protocol::{Broker, Extent, Failure, Landmark, Partition, Receipt, Visitor, Wanted};
use crate::{Delivery, Error, Message};

const DEFAULT_MESSAGE_BYTES: usize = 999_000;
const RECORDS: Partition = Partition { topic: 0, index: 0 };
const STATE: Partition = Partition { topic: 1, index: 0 };

/// A call to the broker, at which a fault can strike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Prepare,
    EndOffset,
    Read,
    Survey,
    Connect,
    Begin,
    SendRecord,
    SendState,
    Commit,
    Abort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The call fails and has no effect. Without transactions, a part of what was sent reaches the log.
    Fail,
    /// The call takes effect, and its answer is lost.
    Unknown,
    /// A commit has to be asked for again. A read stops before the latest transaction, whose marker is late.
    Slow,
    /// As `Fail`, with an error that halts publishing.
    Refuse,
    /// As `Fail`, for a quota.
    Throttle,
    /// As `Fail`, and no later call has any effect.
    Crash,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    pub value: Vec<u8>,
    pub is_lost: bool,
}

/// A record topic and a state topic. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct ModelLog(Rc<RefCell<Log>>);

#[derive(Debug, Default)]
struct Log {
    /// Every record that was ever committed, and `None` for the end of a transaction. One's place here is its timestamp.
    committed: Vec<Option<(Vec<u8>, Vec<u8>)>>,
    /// By offset: the timestamps of those that are not lost.
    records: Vec<usize>,
    state: Vec<Entry>,
    state_topics_deleted: u128,
    elections: u32,
    end: u64,
    /// Where the latest transaction starts.
    unsettled: Option<u64>,
    epoch: u64,
    message_bytes: Option<usize>,
}

#[derive(Debug)]
struct Entry {
    offset: u64,
    key: Vec<u8>,
    value: Option<Vec<u8>>,
}

impl ModelLog {
    pub fn new() -> Self {
        Self::default()
    }

    /// One process's connection.
    pub fn client(&self, delivery: Delivery) -> ModelBroker {
        let (records, state) = Default::default();
        let (log, receipts) = (self.clone(), Vec::new());
        ModelBroker {
            log,
            delivery,
            epoch: None,
            records,
            state,
            receipts,
            extensions: 0,
            faults: None,
            crashed: false,
        }
    }

    /// The keys and values that a `read_committed` consumer gets.
    pub fn records(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let log = self.0.borrow();
        log.records.iter().filter_map(|&record| log.committed[record].clone()).collect()
    }

    /// Every record that was ever committed, in that order.
    pub fn committed(&self) -> Vec<Committed> {
        let log = self.0.borrow();
        let is_lost = (0..).map(|record| log.records.binary_search(&record).is_err());
        let records =
            log.committed.iter().zip(is_lost).filter_map(|(record, is_lost)| Some((record.clone()?, is_lost)));
        records.map(|((_, value), is_lost)| Committed { value, is_lost }).collect()
    }

    /// Elects replicas that lack the last so many records, and so many offsets of the state topic. Returns whether
    /// they lack any.
    pub fn lose_tails(&self, records: usize, state: u64) -> bool {
        let log = &mut *self.0.borrow_mut();
        let before = (log.records.len(), log.end);
        let offsets = (0..log.records.len()).rev().filter(|&offset| log.committed[log.records[offset]].is_some());
        if let Some(first_lost) = offsets.take(records).last() {
            log.records.truncate(first_lost);
        }
        log.end = log.end.saturating_sub(state);
        log.state.retain(|entry| entry.offset < log.end);
        log.unsettled = None;
        log.elections += 1;
        before != (log.records.len(), log.end)
    }

    /// Deletes the state topic, and creates it again.
    pub fn replace_state_topic(&self) {
        self.lose_tails(0, u64::MAX);
        self.0.borrow_mut().state_topics_deleted += 1;
    }

    /// Writes to the record topic as another instance would.
    pub fn write_record(&self, key: &[u8], value: &[u8]) {
        self.0.borrow_mut().append_record(Some((key.to_vec(), value.to_vec())));
    }

    /// Ends a transaction in the record topic that has no message there, as when an election cuts into it.
    pub fn write_marker(&self) {
        self.0.borrow_mut().append_record(None);
    }

    /// The keys and values that compaction would leave of the state topic, oldest first.
    pub fn state(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let log = self.0.borrow();
        let mut seen = HashSet::new();
        let latest = log.state.iter().rev().filter(|entry| seen.insert(&entry.key));
        let mut live: Vec<_> = latest.filter_map(|entry| Some((entry.key.clone(), entry.value.clone()?))).collect();
        live.reverse();
        live
    }

    /// Sets the size of a key and a value that the topics say they take.
    pub fn limit_messages(&self, bytes: usize) {
        self.0.borrow_mut().message_bytes = Some(bytes);
    }

    /// Writes to the state topic as an outsider would.
    pub fn write_state(&self, key: &[u8], value: Option<&[u8]>) {
        let mut log = self.0.borrow_mut();
        log.unsettled = None;
        log.append(key.to_vec(), value.map(<[u8]>::to_vec));
    }

    /// Keeps only the latest message of each key. Tombstones stay, as they do for longer than any read takes.
    pub fn compact(&self) {
        let mut log = self.0.borrow_mut();
        let mut seen = HashSet::new();
        log.unsettled = None;
        log.state.reverse();
        log.state.retain(|entry| seen.insert(entry.key.clone()));
        log.state.reverse();
    }
}

impl Log {
    fn append_record(&mut self, record: Option<(Vec<u8>, Vec<u8>)>) {
        self.records.push(self.committed.len());
        self.committed.push(record);
    }

    fn append(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        self.state.push(Entry { offset: self.end, key, value });
        self.end += 1;
    }
}

/// A [`Broker`] over a [`ModelLog`].
pub struct ModelBroker {
    log: ModelLog,
    delivery: Delivery,
    epoch: Option<u64>,
    records: Vec<(Vec<u8>, Vec<u8>)>,
    state: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    receipts: Vec<Receipt>,
    extensions: usize,
    faults: Option<Box<dyn FnMut(Call) -> Option<Fault>>>,
    crashed: bool,
}

impl fmt::Debug for ModelBroker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelBroker").field("epoch", &self.epoch).field("crashed", &self.crashed).finish()
    }
}

impl ModelBroker {
    /// Has `faults` asked before every call. It may also use the log, to run another writer at that very point.
    pub fn inject(&mut self, faults: impl FnMut(Call) -> Option<Fault> + 'static) {
        self.faults = Some(Box::new(faults));
    }

    pub fn has_crashed(&self) -> bool {
        self.crashed
    }

    /// How often transactions were given more time.
    pub fn extensions(&self) -> usize {
        self.extensions
    }

    fn draw(&mut self, call: Call) -> Option<Fault> {
        if self.crashed {
            return Some(Fault::Crash);
        }
        let fault = self.faults.as_mut().and_then(|faults| faults(call));
        self.crashed = fault == Some(Fault::Crash);
        fault
    }

    fn request(&mut self, call: Call) -> Result<(), Error> {
        self.draw(call).filter(|fault| *fault != Fault::Slow).map_or(Ok(()), |fault| Err(error_of(fault)))
    }

    fn produce(&mut self, call: Call) -> Result<(), Failure> {
        assert!(self.epoch.is_some(), "{call:?} without a producer");
        self.draw(call).filter(|fault| *fault != Fault::Slow).map_or(Ok(()), |fault| Err(self.fail(fault)))
    }

    fn fail(&mut self, fault: Fault) -> Failure {
        match (self.delivery, fault) {
            (Delivery::ExactlyOnce, Fault::Fail | Fault::Refuse | Fault::Throttle) => {
                Failure::Abortable(error_of(fault))
            }
            (Delivery::ExactlyOnce, _) => Failure::Fatal(error_of(fault)),
            (Delivery::AtLeastOnce, _) => {
                // Topics are independent, so the state can get further than the records.
                self.records.truncate(self.records.len() / 2);
                let lost = self.log.0.borrow().end % 2;
                self.state.truncate(self.state.len().saturating_sub(lost as usize));
                self.land();
                Failure::Fatal(error_of(fault))
            }
        }
    }

    fn is_fenced(&self) -> bool {
        self.delivery == Delivery::ExactlyOnce && self.epoch != Some(self.log.0.borrow().epoch)
    }

    fn land(&mut self) {
        let mut log = self.log.0.borrow_mut();
        let transactional = self.delivery == Delivery::ExactlyOnce;
        log.unsettled = transactional.then_some(log.end);
        let before = [log.records.len() as u64, log.end];
        self.records.drain(..).for_each(|record| log.append_record(Some(record)));
        self.state.drain(..).for_each(|(key, value)| log.append(key, value));
        let landed = [(RECORDS, before[0]..log.records.len() as u64), (STATE, before[1]..log.end)];
        let landed = landed.into_iter().filter(|(_, offsets)| !offsets.is_empty());
        self.receipts.extend(landed.map(|(partition, offsets)| Receipt { partition, offsets }));
        // The commit marker takes an offset.
        log.end += u64::from(transactional);
        if transactional && log.records.len() as u64 > before[0] {
            log.append_record(None);
        }
    }

    fn discard(&mut self) {
        self.records.clear();
        self.state.clear();
    }
}

fn error_of(fault: Fault) -> Error {
    match fault {
        Fault::Refuse => Error::Denied { resource: "the model".into(), fix: "lift the fault".into() },
        Fault::Throttle => Error::Throttled { brokers: "the model".into(), millis: 1 },
        _ => Error::Unreachable { brokers: "the model".into(), cause: format!("{fault:?}") },
    }
}

impl Broker for ModelBroker {
    fn has_state_topic(&mut self) -> Result<bool, Error> {
        self.request(Call::Prepare).map(|()| true)
    }

    fn prepare(&mut self, settings: &crate::Settings) -> Result<Vec<usize>, Error> {
        self.request(Call::Prepare)?;
        let limit = self.log.0.borrow().message_bytes.unwrap_or(DEFAULT_MESSAGE_BYTES);
        Ok(settings.all_topics().map(|_| limit).collect())
    }

    fn end_offset(&mut self) -> Result<u64, Error> {
        self.request(Call::EndOffset).map(|()| self.log.0.borrow().end)
    }

    fn read(&mut self, from: u64, visit: &mut Visitor<'_>) -> Result<u64, Error> {
        let fault = self.draw(Call::Read);
        let log = self.log.0.borrow();
        let end = match fault {
            None => log.end,
            Some(Fault::Slow) => log.unsettled.unwrap_or(log.end),
            Some(fault) => return Err(error_of(fault)),
        };
        let first = log.state.partition_point(|entry| entry.offset < from);
        for entry in log.state[first..].iter().take_while(|entry| entry.offset < end) {
            visit(&entry.key, entry.value.as_deref());
        }
        Ok(end.max(from))
    }

    fn stop_reading(&mut self) {}

    fn extents(&mut self) -> Vec<Extent> {
        let is_answered = self.request(Call::Survey).is_ok();
        let log = self.log.0.borrow();
        let extent = |partition, topic_id, end| Extent { partition, topic_id, leader_epoch: Some(log.elections), end };
        let both = [extent(RECORDS, 1, log.records.len() as u64), extent(STATE, 2 + log.state_topics_deleted, log.end)];
        both.into_iter().filter(|_| is_answered).collect()
    }

    fn landmarks(&mut self, wanted: &[(Partition, Wanted)]) -> Vec<(Partition, Landmark)> {
        let is_answered = self.request(Call::Survey).is_ok();
        let records = &self.log.0.borrow().records;
        let find = |&(partition, wanted): &(Partition, Wanted)| {
            assert_eq!(partition, RECORDS, "compaction would remove a landmark of the state");
            let offset = match wanted {
                Wanted::Latest => records.len().checked_sub(1)?,
                Wanted::FirstSince(timestamp) => records.partition_point(|&record| (record as i64) < timestamp),
            };
            Some((partition, Landmark { offset: offset as u64, timestamp: *records.get(offset)? as i64 }))
        };
        wanted.iter().filter(|_| is_answered).filter_map(find).collect()
    }

    fn allow_longer_transactions(&mut self) {
        self.extensions += 1;
    }

    fn connect(&mut self) -> Result<(), Error> {
        let fault = self.draw(Call::Connect).filter(|fault| *fault != Fault::Slow);
        if matches!(fault, None | Some(Fault::Unknown)) {
            let mut log = self.log.0.borrow_mut();
            log.epoch += 1;
            self.epoch = Some(log.epoch);
        }
        fault.map_or(Ok(()), |fault| Err(error_of(fault)))
    }

    fn disconnect(&mut self) {
        self.epoch = None;
        self.receipts.clear();
        self.discard();
    }

    fn begin(&mut self) -> Result<(), Failure> {
        assert!(self.records.is_empty() && self.state.is_empty(), "a transaction is still open");
        self.produce(Call::Begin)
    }

    fn send_record(&mut self, message: Message<'_>) -> Result<(), Failure> {
        self.produce(Call::SendRecord)?;
        self.records.push((message.key.to_vec(), message.value.to_vec()));
        Ok(())
    }

    fn send_state(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Failure> {
        self.produce(Call::SendState)?;
        self.state.push((key.to_vec(), value.map(<[u8]>::to_vec)));
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Failure> {
        match self.draw(Call::Commit) {
            Some(Fault::Slow) => Err(Failure::Retriable(error_of(Fault::Slow))),
            _ if self.is_fenced() => Err(Failure::Fatal(Error::Fenced)),
            None => {
                self.land();
                Ok(())
            }
            Some(Fault::Unknown) => {
                self.land();
                Err(Failure::Fatal(error_of(Fault::Unknown)))
            }
            Some(fault) => Err(self.fail(fault)),
        }
    }

    fn abort(&mut self) -> Result<(), Error> {
        self.request(Call::Abort)?;
        self.discard();
        if self.is_fenced() { Err(Error::Fenced) } else { Ok(()) }
    }

    fn take_receipts(&mut self) -> Vec<Receipt> {
        std::mem::take(&mut self.receipts)
    }
}
