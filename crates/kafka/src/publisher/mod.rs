//! The handle through which async code publishes. The blocking work is on a thread of its own.

mod errands;
mod inbox;
mod worker;

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

pub use errands::{check, reset};
use inbox::Inbox;
use tokio::sync::mpsc;
use worker::Worker;

use crate::client::{KafkaBroker, LeaseRenewals, Permit};
use crate::protocol::Writer;
use crate::{Commit, Error, Growth, Loss, Records, Restored, Sealed, Settings};

/// When this many reports are unread, the thread waits.
const MAX_REPORTS: usize = 16;
/// While Kafka takes commits, a longer queue than two transactions gains nothing. The rest of the buffer is for outages.
const FLOWING_BUFFER_BYTES: usize = 8 << 20;
/// What a waiting batch takes besides its bytes. A long outage at a low rate is made of little else.
const BATCH_OVERHEAD: usize = 2048;

/// What a [`Publisher`] has to tell.
#[derive(Debug)]
pub enum Report<R> {
    /// The state topic is taken over, and batches may be submitted. Comes once.
    Opened(Restored),
    /// The status has changed. It starts as healthy.
    Status(Status),
    /// Batches are in Kafka, after an attempt that took so long. There may be none.
    Committed(Commit<R>, Duration),
    /// Kafka no longer has all that it acknowledged. Answer with a [`StateChange::Mended`](crate::StateChange::Mended).
    Lost(Loss),
    /// The last report: the stored state is no longer what the caller has in memory. Discard that, and start again.
    Superseded,
    /// The last report: starting is refused, and trying again would not help.
    Failed(Error),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    Healthy,
    /// Kafka takes batches, but no faster than a quota allows.
    Slow(Error),
    /// Kafka does not answer. Batches wait in the buffer.
    Away(Error),
    /// Kafka refuses. Batches wait in the buffer until someone fixes the cause.
    Halted(Error),
}

impl Status {
    pub fn takes_batches(&self) -> bool {
        matches!(self, Self::Healthy | Self::Slow(_))
    }
}

/// Commits sealed batches in order, retrying for as long as it takes. Dropping it abandons those that are pending.
#[derive(Debug)]
pub struct Publisher<R> {
    inbox: Arc<Inbox<R>>,
    reports: mpsc::Receiver<Report<R>>,
    permit: Permit,
    growth: Growth,
    /// The size of each batch that is not yet committed.
    pending: VecDeque<usize>,
    buffered_bytes: usize,
    buffer_bytes: usize,
    is_healthy: bool,
}

impl<R: Records> Publisher<R> {
    /// Starts to take over the state topic, for the holder of the Lease.
    pub fn start(settings: Settings, renewals: impl LeaseRenewals) -> Result<Self, Error> {
        settings.validate()?;
        let (sender, reports) = mpsc::channel(MAX_REPORTS);
        let publisher = Self {
            inbox: Arc::new(Inbox::new()),
            reports,
            permit: Permit::default(),
            growth: Growth::default(),
            pending: VecDeque::new(),
            buffered_bytes: 0,
            buffer_bytes: settings.buffer_bytes,
            is_healthy: true,
        };
        publisher.permit.begin_term(renewals);
        let worker = Worker {
            writer: Writer::new(&settings, fastrand::u64(..)),
            broker: KafkaBroker::new(settings, publisher.permit.clone()),
            inbox: Arc::clone(&publisher.inbox),
            reports: sender,
            permit: publisher.permit.clone(),
            status: Status::Healthy,
        };
        spawn(move || worker.run())?;
        Ok(publisher)
    }

    /// Carries on under a Lease that was lost and has been taken again. What is pending is committed only once all
    /// others are fenced, and the head has proved to be still this publisher's.
    pub fn resume(&mut self, renewals: impl LeaseRenewals) {
        self.permit.begin_term(renewals);
    }

    /// Waits for the next report. Safe to cancel.
    pub async fn next(&mut self) -> Report<R> {
        self.receive().await.unwrap_or_else(|| Report::Failed(thread_ended()))
    }

    /// Whether the next batch should be sealed with a snapshot in place of a journal.
    pub fn wants_snapshot(&self) -> bool {
        self.growth.wants_snapshot()
    }

    /// Queues a batch, to be committed as soon as those before it are. Nothing is ever dropped: it is for the
    /// caller to stop making batches while there is no room.
    pub fn submit(&mut self, batch: Sealed<R>) {
        self.growth.add(&batch.state);
        self.pending.push_back(batch.size() + BATCH_OVERHEAD);
        self.buffered_bytes += batch.size() + BATCH_OVERHEAD;
        self.inbox.put(batch);
    }

    pub fn has_room(&self) -> bool {
        let limit = if self.is_healthy { self.buffer_bytes.min(FLOWING_BUFFER_BYTES) } else { self.buffer_bytes };
        self.pending.is_empty() || self.buffered_bytes < limit
    }

    pub fn buffered_bytes(&self) -> usize {
        self.buffered_bytes
    }

    /// Commits what is pending and closes the connections, for at most `timeout`.
    pub async fn drain(
        mut self,
        timeout: Duration,
        mut committed: impl FnMut(Commit<R>, Duration),
    ) -> Result<(), Error> {
        self.inbox.close();
        let finish = async {
            loop {
                // Healthy brokers are asked once more whether they still have everything.
                if self.pending.is_empty() && !self.is_healthy {
                    self.permit.cancel();
                }
                match self.receive().await {
                    Some(Report::Committed(commit, took)) => committed(commit, took),
                    Some(_) => {}
                    None => return,
                }
            }
        };
        // Running out of time matters only if it leaves batches behind.
        tokio::time::timeout(timeout, finish).await.ok();
        match self.pending.len() {
            0 => Ok(()),
            batches => Err(Error::Unpublished { batches }),
        }
    }

    async fn receive(&mut self) -> Option<Report<R>> {
        let report = self.reports.recv().await?;
        match &report {
            Report::Opened(restored) => self.growth = restored.growth.clone(),
            Report::Status(status) => self.is_healthy = matches!(status, Status::Healthy),
            Report::Committed(commit, _) => {
                self.buffered_bytes -= self.pending.drain(..commit.batches.len()).sum::<usize>();
            }
            _ => {}
        }
        Some(report)
    }
}

impl<R> Drop for Publisher<R> {
    fn drop(&mut self) {
        self.permit.cancel();
        self.inbox.close();
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let spawned = thread::Builder::new().name("kafka".into()).spawn(work);
    spawned.map(drop).map_err(|error| Error::Client { cause: error.to_string() })
}

fn thread_ended() -> Error {
    Error::Client { cause: "its thread has ended".into() }
}
