//! The publishing thread: gives the protocol its time, its Lease and its retries, and tells how it is going.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::Sender;

use super::inbox::Inbox;
use super::{Report, Status};
use crate::client::{KafkaBroker, Permit, REQUEST_TIMEOUT};
use crate::protocol::{Stall, Writer};
use crate::{Error, Records};

/// How often Kafka is asked whether it still has what it acknowledged, or without the Lease, whose head it has.
const AUDIT_EVERY: Duration = Duration::from_secs(10);
/// A writer with nothing to commit still moves the head this often, which shows a reset that it is alive. It is just
/// above the period of heartbeats, which do so anyway.
const SIGN_OF_LIFE: Duration = Duration::from_secs(62);
/// How soon a waiting thread notices a Lease renewal or a cancellation.
const WAIT_SLICE: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(4);

pub(super) struct Worker<R> {
    pub(super) writer: Writer<R>,
    pub(super) broker: KafkaBroker,
    pub(super) inbox: Arc<Inbox<R>>,
    pub(super) reports: Sender<Report<R>>,
    pub(super) permit: Permit,
    pub(super) status: Status,
}

/// Why the thread ends early.
enum Stop {
    Cancelled,
    Superseded,
    Failed(Error),
}

impl<R: Records> Worker<R> {
    pub(super) fn run(mut self) {
        let last = match self.publish() {
            Ok(()) | Err(Stop::Cancelled) => None,
            Err(Stop::Failed(error)) => Some(Report::Failed(error)),
            Err(Stop::Superseded) => {
                tracing::warn!("another writer took over, or the topics changed; discarding what was not committed");
                Some(Report::Superseded)
            }
        };
        // The clients go first, so that the end of the reports means that the thread is done.
        drop(self.broker);
        if let Some(report) = last {
            self.reports.blocking_send(report).ok();
        }
    }

    fn publish(&mut self) -> Result<(), Stop> {
        let (restored, _) = self.persist(Writer::open, false)?;
        self.report(Report::Opened(restored))?;
        let (mut audited, mut committed) = (Instant::now(), Instant::now());
        loop {
            let next_chore = (audited + AUDIT_EVERY).min(committed + SIGN_OF_LIFE);
            let wait = if self.writer.is_idle() { next_chore - Instant::now() } else { Duration::ZERO };
            let is_open = self.inbox.take(wait, |batch| self.writer.push(batch));
            if !self.writer.is_idle() || committed.elapsed() >= SIGN_OF_LIFE {
                let started = Instant::now();
                let (commit, took) = self.persist(Writer::commit, true)?;
                self.writer.commit_took(started.elapsed());
                self.report(Report::Committed(commit, took))?;
                committed = Instant::now();
            }
            // A loss that is found at the end is still stored, for the next writer to tell of.
            let is_done = !is_open && self.writer.is_idle();
            if is_done || audited.elapsed() >= AUDIT_EVERY {
                self.writer.audit(&mut self.broker);
                self.look_for_successor()?;
                if is_done && self.writer.is_idle() {
                    return Ok(());
                }
                self.set_status(self.working_status())?;
                audited = Instant::now();
            }
        }
    }

    /// Repeats `attempt` until it succeeds, and says how long the last one took.
    fn persist<T>(
        &mut self,
        attempt: impl Fn(&mut Writer<R>, &mut KafkaBroker) -> Result<T, Stall>,
        is_open: bool,
    ) -> Result<(T, Duration), Stop> {
        let mut backoff = WAIT_SLICE;
        let (mut trouble_began, mut failed_at, mut looked_at) = (None, Instant::now(), Instant::now());
        loop {
            let started = Instant::now();
            let outcome = attempt(&mut self.writer, &mut self.broker);
            self.check_cancelled()?;
            if let Some(loss) = self.writer.take_loss() {
                self.report(Report::Lost(loss))?;
            }
            match outcome {
                Ok(value) => {
                    self.set_status(self.working_status())?;
                    return Ok((value, started.elapsed()));
                }
                Err(Stall::Superseded) => return Err(Stop::Superseded),
                Err(Stall::AwaitingLease) => self.sleep(WAIT_SLICE)?,
                Err(Stall::Failed(Error::LeaseLost)) => failed_at = Instant::now(),
                Err(Stall::Failed(error)) if !is_open && error.is_final() => return Err(Stop::Failed(error)),
                Err(Stall::Failed(error)) => {
                    failed_at = Instant::now();
                    // Only an attempt that met silence was in trouble before it failed.
                    let began = if matches!(error, Error::Unreachable { .. }) { started } else { failed_at };
                    self.report_failure(error, trouble_began.get_or_insert(began).elapsed())?;
                    // An attempt that ran into a timeout has waited already.
                    self.sleep(backoff.mul_f64(0.5 + fastrand::f64() / 2.0).saturating_sub(started.elapsed()))?;
                    backoff = (backoff * 2).min(MAX_BACKOFF);
                }
            }
            match self.permit.lease_renewed_at() {
                Some(renewed_at) if renewed_at > failed_at => self.writer.lease_renewed(),
                None if is_open && looked_at.elapsed() >= AUDIT_EVERY => {
                    self.look_for_successor()?;
                    looked_at = Instant::now();
                }
                _ => {}
            }
        }
    }

    /// What waits for the Lease to come back is of no more use once another writer has taken over.
    fn look_for_successor(&mut self) -> Result<(), Stop> {
        let is_superseded = self.permit.lease_renewed_at().is_none() && self.writer.is_superseded(&mut self.broker);
        if is_superseded { Err(Stop::Superseded) } else { Ok(()) }
    }

    fn working_status(&self) -> Status {
        self.broker.throttle().map_or(Status::Healthy, Status::Slow)
    }

    fn report_failure(&mut self, error: Error, trouble_has_lasted: Duration) -> Result<(), Stop> {
        match error {
            Error::Throttled { .. } => self.set_status(Status::Slow(error)),
            error if !error.is_transient() => self.set_status(Status::Halted(error)),
            // Healthy brokers fail a request when a topic is new to some of them, or a partition changes leaders.
            error if trouble_has_lasted < REQUEST_TIMEOUT => {
                tracing::debug!(%error, "trying again");
                Ok(())
            }
            error => self.set_status(Status::Away(error)),
        }
    }

    /// Logs the start and the end of trouble, and a new cause for a halt, but not each retry. The first failure of an
    /// outage is often a vague one, so a later one with another fix takes its place.
    fn set_status(&mut self, status: Status) -> Result<(), Stop> {
        use Status::{Away, Halted, Healthy, Slow};
        match (&self.status, &status) {
            (Healthy, Healthy) | (Slow(_), Slow(_)) => return Ok(()),
            (Away(old), Away(new)) | (Halted(old), Halted(new)) if old.is_like(new) => return Ok(()),
            (Away(_), Away(_)) => {}
            (Slow(_), Healthy) => tracing::info!("Kafka no longer throttles this client"),
            (_, Healthy) => tracing::info!("Kafka is back; publishing resumes"),
            (_, Slow(error)) => tracing::warn!(%error, "a quota slows publishing down"),
            (_, Away(error)) => tracing::warn!(%error, "Kafka is away; retrying"),
            (_, Halted(error)) => tracing::error!(%error, "publishing is halted until this is fixed"),
        }
        self.status = status.clone();
        self.report(Report::Status(status))
    }

    fn report(&self, report: Report<R>) -> Result<(), Stop> {
        self.reports.blocking_send(report).map_err(|_| Stop::Cancelled)
    }

    fn sleep(&self, mut duration: Duration) -> Result<(), Stop> {
        while !duration.is_zero() {
            thread::sleep(duration.min(WAIT_SLICE));
            duration = duration.saturating_sub(WAIT_SLICE);
            self.check_cancelled()?;
        }
        Ok(())
    }

    fn check_cancelled(&self) -> Result<(), Stop> {
        if self.permit.is_cancelled() { Err(Stop::Cancelled) } else { Ok(()) }
    }
}
