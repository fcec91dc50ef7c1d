//! One move of the head, laid out as the writes that make it. A crash between any two leaves a readable log.

use std::ops::Range;

use super::{Broker, Failure};
use crate::state::{CHUNK_BYTES, Head};
use crate::{Delivery, Message, Settings};

/// The most records, and the most state, in one transaction: small enough to commit well within its timeout.
pub(super) const MAX_TRANSACTION_BYTES: usize = 4 << 20;

/// Room for a chunk's key.
const KEY_BYTES: usize = 64;

/// What the broker allows, which shapes every plan.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) delivery: Delivery,
    /// The most that a key and a value may take together in the state topic.
    pub(super) message_bytes: usize,
}

impl Limits {
    /// `topic_limits` is what [`Broker::prepare`] returned.
    pub(super) fn new(settings: &Settings, topic_limits: &[usize]) -> Self {
        Self { delivery: settings.delivery, message_bytes: topic_limits.last().copied().unwrap_or_default() }
    }
}

/// The writes of one commit. The bytes stay with the caller, who passes the same `pieces` of state every time.
#[derive(Debug)]
pub(super) struct Plan {
    /// The head once this is done.
    pub(super) head: Head,
    chunks: Vec<Chunk>,
    stale_keys: Vec<Vec<u8>>,
    steps: Vec<Step>,
    /// How many steps are known to be in the log.
    done: usize,
}

#[derive(Debug)]
struct Chunk {
    key: Vec<u8>,
    piece: usize,
    bytes: Range<usize>,
}

/// One transaction or, without transactions, writes that are all acknowledged before the next step begins.
#[derive(Debug, Default)]
struct Step {
    chunks: Range<usize>,
    records: bool,
    head: bool,
    tombstones: bool,
}

impl Plan {
    /// Appends `pieces` to the generation of `head`, and then tombstones `stale_keys`.
    pub(super) fn new(mut head: Head, pieces: &[&[u8]], stale_keys: Vec<Vec<u8>>, limits: Limits) -> Self {
        let chunk_bytes = limits.message_bytes.saturating_sub(KEY_BYTES).clamp(KEY_BYTES, CHUNK_BYTES);
        let mut chunks = Vec::new();
        for (piece, state) in pieces.iter().enumerate() {
            for (index, bytes) in state.chunks(chunk_bytes).enumerate() {
                let (key, start) = (head.generation.chunk_key(head.chunks), index * chunk_bytes);
                chunks.push(Chunk { key, piece, bytes: start..start + bytes.len() });
                head.append(bytes);
            }
        }

        let with_records = Step { chunks: 0..chunks.len(), records: true, ..Step::default() };
        let mut steps = Vec::new();
        match limits.delivery {
            Delivery::ExactlyOnce => {
                head.body.read_from = head.offset;
                steps.push(Step { head: true, tombstones: true, ..with_records });
            }
            Delivery::AtLeastOnce => {
                steps.extend([with_records, Step { head: true, ..Step::default() }]);
                if !stale_keys.is_empty() {
                    steps.push(Step { tombstones: true, ..Step::default() });
                }
            }
        }
        let mut plan = Self { head, chunks, stale_keys, steps, done: 0 };
        plan.limit_steps(MAX_TRANSACTION_BYTES);
        plan
    }

    /// Has chunks written ahead in steps of their own, until each step that remains has at most `limit` bytes of them,
    /// or just one.
    pub(super) fn limit_steps(&mut self, limit: usize) {
        for mut step in self.steps.split_off(self.done) {
            let mut bytes = 0;
            for index in step.chunks.clone() {
                bytes += self.chunks[index].bytes.len();
                if bytes > limit && index > step.chunks.start {
                    self.steps.push(Step { chunks: step.chunks.start..index, ..Step::default() });
                    (step.chunks.start, bytes) = (index, self.chunks[index].bytes.len());
                }
            }
            self.steps.push(step);
        }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.done > 0
    }

    pub(super) fn has_head_landed(&self) -> bool {
        self.steps[..self.done].iter().any(|step| step.head)
    }

    pub(super) fn is_done(&self) -> bool {
        self.done == self.steps.len()
    }

    /// Begins the next step and sends all of it. The caller commits.
    pub(super) fn send<'a>(
        &self,
        pieces: &[&[u8]],
        mut records: impl Iterator<Item = Message<'a>>,
        broker: &mut impl Broker,
    ) -> Result<(), Failure> {
        let step = &self.steps[self.done];
        broker.begin()?;
        if step.records {
            records.try_for_each(|message| broker.send_record(message))?;
        }
        for chunk in &self.chunks[step.chunks.clone()] {
            broker.send_state(&chunk.key, Some(&pieces[chunk.piece][chunk.bytes.clone()]))?;
        }
        if step.tombstones {
            self.stale_keys.iter().try_for_each(|key| broker.send_state(key, None))?;
        }
        // Last, where a reader looks for it first.
        if step.head {
            broker.send_state(&self.head.generation.head_key(), Some(&self.head.encode()))?;
        }
        Ok(())
    }

    pub(super) fn step_committed(&mut self) {
        self.done += 1;
    }

    /// Notes that the new head was found in the log, though its commit was never confirmed.
    pub(super) fn head_landed(&mut self) {
        self.done = self.steps.iter().take_while(|step| !step.head).count() + 1;
    }

    /// Runs every step of a plan that has no records, giving up at the first failure.
    pub(super) fn run(mut self, pieces: &[&[u8]], broker: &mut impl Broker) -> Result<Head, Failure> {
        while !self.is_done() {
            self.send(pieces, std::iter::empty(), broker)?;
            broker.commit()?;
            self.step_committed();
        }
        Ok(self.head)
    }

    /// The keys and values that this writes to the state topic.
    pub(super) fn state_bytes(&self) -> u64 {
        let chunks: usize = self.chunks.iter().map(|chunk| chunk.key.len() + chunk.bytes.len()).sum();
        let tombstones: usize = self.stale_keys.iter().map(Vec::len).sum();
        (chunks + tombstones + self.head.generation.head_key().len() + self.head.encode().len()) as u64
    }
}
