//! Committing batches, in transactions that are as large as the brokers can take in time.

mod recovery;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use self::recovery::Mending;
use super::ledger::Ledger;
use super::plan::{Limits, MAX_TRANSACTION_BYTES, Plan};
use super::start::{Predecessor, claim};
use super::{Broker, Failure, Stall};
use crate::state::{Generation, Head, HeadBody};
use crate::{Commit, Error, Growth, Records, Restored, Sealed, Settings, StateChange};

/// How often a commit is asked for again, or a transaction sent again, before the producer is replaced.
const MAX_RETRIES: u32 = 6;
/// Smaller transactions would spend a quota on their heads, and one this small did not fail for its size.
const MIN_TRANSACTION_BYTES: usize = 16 << 10;
/// After a commit that took less, one of twice the size should still be within the timeout of 15 s.
const QUICK_COMMIT: Duration = Duration::from_secs(7);

/// The one writer of a state topic. It keeps each batch until that is known to be committed.
#[derive(Debug)]
pub struct Writer<R> {
    settings: Settings,
    id: u64,
    session: Session,
    /// Failures since the last step that committed.
    retries: u32,
    barriers: u64,
    /// The last head that is known to have been in the log.
    head: Head,
    predecessor: Option<Predecessor>,
    /// The last generation that this writer has named.
    generation: Generation,
    /// The most that a message may take in each topic, with the state topic last.
    topic_limits: Vec<usize>,
    /// How large the next transaction may be. It always takes at least one batch, or one chunk.
    transaction_bytes: usize,
    queue: VecDeque<Sealed<R>>,
    pending: Option<Pending>,
    ledger: Ledger,
    mending: Mending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Session {
    /// There is no producer, and the Lease has not been renewed since it was lost.
    Lost,
    /// There is no producer, and one may be started.
    Permitted,
    Ready,
    /// A step is sent, and its commit has not been answered.
    Committing,
}

/// A commit under way. Every attempt writes the same bytes to the same keys.
#[derive(Debug)]
struct Pending {
    plan: Plan,
    /// The batches whose state is written: those from the last snapshot on. The records of earlier ones go too.
    batches: Range<usize>,
    /// It stores a whole state, and Kafka has lost none of that.
    replaces_state: bool,
}

impl<R: Records> Writer<R> {
    /// A writer for the holder of the Lease. `id` is random, and new for each writer.
    pub fn new(settings: &Settings, id: u64) -> Self {
        Self {
            settings: settings.clone(),
            id,
            session: Session::Permitted,
            retries: 0,
            barriers: 0,
            head: Head::default(),
            predecessor: None,
            generation: Generation::default(),
            topic_limits: Vec::new(),
            transaction_bytes: MAX_TRANSACTION_BYTES,
            queue: VecDeque::new(),
            pending: None,
            ledger: Ledger::new(settings),
            mending: Mending::default(),
        }
    }

    /// Takes over the state topic and returns its state. This must succeed once, before the first commit.
    pub fn open(&mut self, broker: &mut impl Broker) -> Result<Restored, Stall> {
        self.start_session(broker, |writer, barrier, broker| {
            let claim = claim(&writer.settings, writer.id, barrier, broker)?;
            let growth = Growth::of(&claim.head, writer.settings.format);
            (writer.head, writer.predecessor, writer.generation) = (claim.head, claim.predecessor, claim.generation);
            let record_limits = claim.topic_limits[..writer.settings.topics.len()].to_vec();
            let max_record_bytes = record_limits.iter().copied().min().unwrap_or_default();
            writer.topic_limits = claim.topic_limits;

            if let Some(since) = writer.head.lost_since {
                writer.mending.add_loss(since);
            }
            writer.ledger.note_commit(broker);
            writer.ledger.audit(writer.told_until(), broker);
            Ok(Restored { state: claim.state, loss: writer.take_loss(), max_record_bytes, record_limits, growth })
        })
    }

    pub fn push(&mut self, batch: Sealed<R>) {
        self.queue.push_back(batch);
    }

    /// Whether there is nothing for [`Self::commit`] to do.
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.pending.is_none() && self.session == Session::Ready && !self.has_unstored_loss()
    }

    /// Tells the writer of a Lease renewal that began after its last failure.
    pub fn lease_renewed(&mut self) {
        if self.session == Session::Lost {
            self.session = Session::Permitted;
        }
    }

    /// Tells the writer how long its last commit took, with all its attempts.
    pub fn commit_took(&mut self, time: Duration) {
        if time < QUICK_COMMIT {
            self.transaction_bytes = MAX_TRANSACTION_BYTES.min(self.transaction_bytes * 2);
        }
    }

    /// Commits the oldest batches, as many as fit a transaction. With none, it still moves the head.
    pub fn commit(&mut self, broker: &mut impl Broker) -> Result<Commit<R>, Stall> {
        if matches!(self.session, Session::Lost | Session::Permitted) {
            self.start_session(broker, Self::recover)?;
        }
        let mut pending = match self.pending.take() {
            Some(pending) if self.session == Session::Committing => pending,
            Some(mut pending) if pending.batches.end <= self.fitting_batches() || pending.plan.has_begun() => {
                pending.plan.limit_steps(self.transaction_bytes);
                pending
            }
            _ => self.plan(),
        };
        let outcome = match self.write(&mut pending, broker) {
            Ok(()) => Ok(self.finish(pending)),
            Err(failure) => {
                let error = self.respond_to(failure, &pending, broker);
                self.pending = Some(pending);
                Err(error.into())
            }
        };
        self.ledger.take_receipts(broker);
        // A commit that is under way is seen through, so that its records are not left in doubt.
        if self.ledger.has_loss() && self.session != Session::Committing {
            self.end_session(broker);
        }
        outcome
    }

    /// Runs `start`, which connects and is given a barrier to do so, provided that the Lease allows it.
    fn start_session<B: Broker, T>(
        &mut self,
        broker: &mut B,
        start: impl FnOnce(&mut Self, &[u8], &mut B) -> Result<T, Stall>,
    ) -> Result<T, Stall> {
        if self.session == Session::Lost {
            return Err(Stall::AwaitingLease);
        }
        self.barriers += 1;
        let barrier = [self.id.to_be_bytes(), self.barriers.to_be_bytes()].concat();
        let outcome = start(self, &barrier, broker);
        broker.stop_reading();
        match outcome {
            Ok(_) => (self.session, self.retries) = (Session::Ready, 0),
            Err(_) => self.end_session(broker),
        }
        outcome
    }

    fn end_session(&mut self, broker: &mut impl Broker) {
        self.ledger.take_receipts(broker);
        broker.disconnect();
        self.session = Session::Lost;
    }

    fn fitting_batches(&self) -> usize {
        let mut bytes = 0;
        let fitting = self.queue.iter().take_while(|batch| {
            bytes += batch.size();
            bytes <= self.transaction_bytes
        });
        fitting.count().max(1).min(self.queue.len())
    }

    fn plan(&mut self) -> Pending {
        let end = self.fitting_batches();
        let snapshot = self.queue.range(..end).rposition(|batch| batch.state.is_snapshot());
        let lost_keys = self.mending.lost_state_keys();
        // Journals mean nothing after a state that is lost, so until a snapshot comes the stored state is empty.
        let batches = snapshot.unwrap_or(if lost_keys.is_some() { end } else { 0 })..end;

        let mut head = self.head.clone();
        let mut stale_keys = Vec::new();
        head.body.commit += 1;
        head.body.read_from = self.head.offset;
        head.body.told_until = self.queue.range(..end).last().map_or(self.head.told_until, |batch| batch.told_until);
        head.body.lost_since = self.mending.lost_since_after(self.answers(end));
        if snapshot.is_some() || lost_keys.is_some() {
            let snapshot_bytes = snapshot.map_or(0, |index| self.queue[index].state.bytes().len() as u64);
            let offset = self.ledger.state_end();
            self.generation.snapshot += 1;
            let read_from = head.read_from.min(offset);
            let body = HeadBody { chunks: 0, bytes: 0, checksum: 0, snapshot_bytes, offset, read_from, ..head.body };
            head = Head { generation: self.generation, format: self.settings.format, body };
            stale_keys.extend(self.head.keys().chain(lost_keys.into_iter().flatten().cloned()));
        }
        let limits = Limits::new(&self.settings, &self.topic_limits);
        let mut plan = Plan::new(head, &pieces(&self.queue, &batches), stale_keys, limits);
        plan.limit_steps(self.transaction_bytes);
        Pending { plan, batches, replaces_state: snapshot.is_some() }
    }

    /// How many of the first `batches` tell of a loss.
    fn answers(&self, batches: usize) -> usize {
        self.queue.range(..batches).filter(|batch| matches!(batch.state, StateChange::Mended(_))).count()
    }

    fn write(&mut self, pending: &mut Pending, broker: &mut impl Broker) -> Result<(), Failure> {
        let pieces = pieces(&self.queue, &pending.batches);
        while !pending.plan.is_done() {
            if self.session != Session::Committing {
                let records = self.queue.range(..pending.batches.end).flat_map(|batch| batch.records.messages());
                pending.plan.send(&pieces, records, broker)?;
                self.session = Session::Committing;
            }
            broker.commit()?;
            pending.plan.step_committed();
            self.ledger.note_commit(broker);
            (self.session, self.retries) = (Session::Ready, 0);
        }
        Ok(())
    }

    fn respond_to(&mut self, failure: Failure, pending: &Pending, broker: &mut impl Broker) -> Error {
        let (error, is_throttled) = (failure.error(), matches!(failure.error(), Error::Throttled { .. }));
        // A quota's pause ends by itself, and starting again would only spend more of the quota.
        self.retries += u32::from(!(is_throttled && matches!(failure, Failure::Retriable(_))));
        let may_retry = self.retries <= MAX_RETRIES;
        if matches!(failure, Failure::Retriable(_)) && may_retry && self.session == Session::Committing {
            return failure.into();
        }
        // It may have failed for taking too long. A batch cannot be cut, so one that is alone needs more time.
        let needs_more_time = is_throttled && pending.batches.end <= 1;
        if needs_more_time {
            broker.allow_longer_transactions();
        }
        let sent: usize = self.queue.range(..pending.batches.end).map(Sealed::size).sum();
        let quarter = sent.min(self.transaction_bytes) / 4;
        if error.is_transient() && quarter >= MIN_TRANSACTION_BYTES {
            self.transaction_bytes = quarter;
        }
        // Abort even before giving the producer up: an open transaction holds back every reader of its topics.
        // A refusal needs a new producer, as the old one remembers it after the cause is fixed.
        let is_aborted = matches!(failure, Failure::Abortable(_)) && broker.abort().is_ok();
        match is_aborted && may_retry && error.is_transient() && !needs_more_time {
            true => self.session = Session::Ready,
            false => self.end_session(broker),
        }
        failure.into()
    }

    fn finish(&mut self, pending: Pending) -> Commit<R> {
        self.mending.committed(self.answers(pending.batches.end), pending.replaces_state);
        let batches: Vec<R> = self.queue.drain(..pending.batches.end).map(|batch| batch.records).collect();
        let messages = batches.iter().flat_map(Records::messages);
        let record_bytes = messages.map(|message| (message.key.len() + message.value.len()) as u64).sum();
        let state_bytes = pending.plan.state_bytes();
        self.head = pending.plan.head;
        Commit { batches, record_bytes, state_bytes }
    }
}

fn pieces<'a, R>(queue: &'a VecDeque<Sealed<R>>, batches: &Range<usize>) -> Vec<&'a [u8]> {
    queue.range(batches.clone()).map(|batch| batch.state.bytes()).collect()
}
