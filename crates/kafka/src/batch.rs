//! What the caller hands over, and what it gets back.

use std::fmt;

use crate::Growth;

/// Encoded records, borrowed from the caller's own buffer until they are committed.
pub trait Records: Send + 'static {
    /// The messages in order. Asked again whenever they have to be sent again.
    fn messages(&self) -> impl Iterator<Item = Message<'_>>;

    /// The bytes that these records take, which count against the buffer and the size of a transaction.
    fn size(&self) -> usize;
}

/// One Kafka message for a record topic.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    /// An index into [`Settings::topics`](crate::Settings::topics).
    pub topic: usize,
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// Sent as the `content-type` header. A header costs an allocation, so set it only where a format requires it.
    pub content_type: Option<&'a str>,
}

impl<'a> Message<'a> {
    /// A message for the first topic, with no header.
    pub fn new(key: &'a [u8], value: &'a [u8]) -> Self {
        Self { topic: 0, key, value, content_type: None }
    }
}

/// Records and the change of state behind them, which commit as one.
#[derive(Debug)]
pub struct Sealed<R> {
    pub records: R,
    pub state: StateChange,
    /// This batch and those before it tell of every change before this time, in microseconds since 1970.
    pub told_until: i64,
}

impl<R: Records> Sealed<R> {
    pub(crate) fn size(&self) -> usize {
        self.records.size() + self.state.bytes().len()
    }
}

/// How a batch changes the stored state.
#[derive(Clone)]
pub enum StateChange {
    /// Bytes to append to it.
    Journal(Vec<u8>),
    /// Bytes that replace it.
    Snapshot(Vec<u8>),
    /// A snapshot that answers a [`Loss`]. Its batch tells the consumers of the loss, or else this state has that to do.
    Mended(Vec<u8>),
}

/// Kafka has lost records or state that it had acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Loss {
    /// No record is lost that tells of a change before this [`Sealed::told_until`]. `None` if that is not known of any.
    pub since: Option<i64>,
}

impl Loss {
    /// The head has 0 for a time that is not known.
    pub(crate) fn since(stored: i64) -> Self {
        Self { since: Some(stored).filter(|since| *since != 0) }
    }
}

impl StateChange {
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Journal(bytes) | Self::Snapshot(bytes) | Self::Mended(bytes) => bytes,
        }
    }

    pub(crate) fn is_snapshot(&self) -> bool {
        !matches!(self, Self::Journal(_))
    }
}

impl fmt::Debug for StateChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({} bytes)", if self.is_snapshot() { "Snapshot" } else { "Journal" }, self.bytes().len())
    }
}

/// What a writer finds when it starts.
pub struct Restored {
    /// The last snapshot and the journals after it, concatenated. Empty at a first start, and if it was damaged.
    pub state: Vec<u8>,
    /// Set if the state was damaged, or the last writer ended before it had told of a loss. It needs its answer.
    pub loss: Option<Loss>,
    /// The most that a record's key and value may take together, whichever topic it goes to.
    pub max_record_bytes: usize,
    /// The same for each record topic by itself, in the order of [`Settings::topics`](crate::Settings::topics).
    pub record_limits: Vec<usize>,
    pub growth: Growth,
}

impl fmt::Debug for Restored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Restored")
            .field("state_bytes", &self.state.len())
            .field("loss", &self.loss)
            .field("max_record_bytes", &self.max_record_bytes)
            .field("record_limits", &self.record_limits)
            .field("growth", &self.growth)
            .finish()
    }
}

/// Batches that are now in Kafka, handed back in order so that their buffers can be used again.
#[derive(Debug)]
pub struct Commit<R> {
    pub batches: Vec<R>,
    /// Keys and values written to the record topics, before compression.
    pub record_bytes: u64,
    /// Keys and values written to the state topic, before compression.
    pub state_bytes: u64,
}
