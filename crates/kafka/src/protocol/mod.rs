//! The delivery protocol, as synchronous logic over a [`Broker`].
//!
//! Nothing here waits, reads a clock or draws a random number. Each call is one attempt, and the caller decides
//! when to make the next. The daemon and the simulation therefore run the same code.

mod ledger;
mod plan;
mod reset;
mod scan;
mod start;
#[cfg(test)]
mod tests;
mod writer;

pub use ledger::{Extent, Landmark, Partition, Receipt, Wanted};
pub use reset::reset;
pub(crate) use reset::{Provenance, Target, target};
pub use start::Depth;
pub(crate) use start::inspect;
pub use writer::Writer;

use crate::{Error, Message, Settings};

/// Is shown each message of the state topic: its key, and its value unless it is a tombstone.
pub type Visitor<'a> = dyn FnMut(&[u8], Option<&[u8]>) + 'a;

/// What the protocol needs of Kafka. Every call returns within a bounded time.
///
/// With at-least-once delivery there are no transactions: `connect` fences nobody, `commit` waits until all that was
/// sent since `begin` is acknowledged, and after a failure any part of it may be in the log.
pub trait Broker {
    /// Asks without creating it.
    fn has_state_topic(&mut self) -> Result<bool, Error>;

    /// Makes sure that the topics exist and that their settings let them keep what they are given.
    /// Returns the most that a key and a value may take together: in each record topic, and then in the state topic.
    fn prepare(&mut self, settings: &Settings) -> Result<Vec<usize>, Error>;

    /// An offset near the end of the state topic. Whatever is sent from now on lands at or after it.
    fn end_offset(&mut self) -> Result<u64, Error>;

    /// Reads committed state from an offset, and returns where to go on. It stops at the end, at the first open
    /// transaction, or at a head that was written since the call began.
    fn read(&mut self, from: u64, visit: &mut Visitor<'_>) -> Result<u64, Error>;

    /// Frees what `prepare` and `read` needed.
    fn stop_reading(&mut self);

    /// How far the partitions of every topic reach. It leaves out those whose leaders do not answer.
    fn extents(&mut self) -> Vec<Extent>;

    /// Looks for one message in each partition. It leaves out those that have none, or whose leaders do not answer.
    fn landmarks(&mut self, wanted: &[(Partition, Wanted)]) -> Vec<(Partition, Landmark)>;

    /// Gives the transactions of the next producer more time.
    fn allow_longer_transactions(&mut self);

    /// Starts a producer. This fences every earlier one, and settles its last transaction one way or the other.
    fn connect(&mut self) -> Result<(), Error>;

    /// Drops the producer, with whatever it has not sent.
    fn disconnect(&mut self);

    fn begin(&mut self) -> Result<(), Failure>;

    fn send_record(&mut self, message: Message<'_>) -> Result<(), Failure>;

    /// Sends a message to the state topic, or with no value a tombstone.
    fn send_state(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Failure>;

    fn commit(&mut self) -> Result<(), Failure>;

    fn abort(&mut self) -> Result<(), Error>;

    /// Where the messages went that were acknowledged since the last call, in that order. Aborted ones count too.
    fn take_receipts(&mut self) -> Vec<Receipt>;
}

/// A transaction that went wrong, by what can be done about it.
#[derive(Debug)]
pub enum Failure {
    /// The commit is still under way. Asking again is safe.
    Retriable(Error),
    /// The transaction will never commit. After an abort, the producer can start another.
    Abortable(Error),
    /// The producer is of no more use, and the transaction may or may not have committed.
    Fatal(Error),
}

impl Failure {
    pub(crate) fn error(&self) -> &Error {
        let (Self::Retriable(error) | Self::Abortable(error) | Self::Fatal(error)) = self;
        error
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error().clone()
    }
}

/// Why an attempt of a [`Writer`] did not succeed.
#[derive(Debug, PartialEq, Eq)]
pub enum Stall {
    /// Nothing is lost: try again.
    Failed(Error),
    /// The last to connect fences all others, so the writer waits for [`Writer::lease_renewed`] before it does.
    AwaitingLease,
    /// The topics no longer match what this writer remembers. Discard it and all that it holds, and start again.
    Superseded,
}

impl From<Error> for Stall {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}
