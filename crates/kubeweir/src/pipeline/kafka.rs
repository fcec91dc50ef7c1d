//! Kafka as a sink: each batch is sealed together with the state behind it.

use std::mem;
use std::ops::ControlFlow;
use std::time::Duration;

use kubeweir_engine::{Batch, Engine, StreamId};
use kubeweir_kafka::{Commit, Message, Publisher, Records, Report, Restored, Sealed, Settings, StateChange};
use kubeweir_watch::{Announcer, Tenure};

use super::Sink;
use super::memory::give_back_freed_memory;
use crate::error::Error;
use crate::telemetry::{Role, Status, count_published, metrics};

/// What Kafka has not taken by then is left to the next leader, which reads it again from the stored positions.
const DRAIN_LIMIT: Duration = Duration::from_secs(15);
/// How long a new leader keeps the Lease while Kafka will not have it.
const OPEN_LIMIT: Duration = Duration::from_secs(30);
const MAX_SPARE_BATCHES: usize = 5;
const TRIM_EVERY_BYTES: u64 = 32 << 20;

struct EngineRecords(Batch);

impl Records for EngineRecords {
    fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        self.0.messages().map(|kubeweir_engine::Message { key, value, topic, format }| Message {
            topic,
            key,
            value,
            content_type: format.content_type(),
        })
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}

/// Why a publisher stopped by itself.
pub(super) enum End {
    /// Another writer has committed since this one did, so what is in memory is out of date.
    Superseded,
    Refused(kubeweir_kafka::Error),
    /// Kafka has stayed away or kept refusing since the start, which it might not do to another replica.
    NeverOpened,
}

pub(super) struct KafkaSink<'a> {
    publisher: Publisher<EngineRecords>,
    tenure: Tenure,
    status: &'a Status,
    announcer: Announcer,
    health: kubeweir_kafka::Status,
    is_open: bool,
    uncommitted: usize,
    /// How many batches must still commit before every watch has a stored position. `None` while one has no position.
    until_resumable: Option<usize>,
    /// Committed batches, to be filled again.
    spare: Vec<Batch>,
    /// How many bytes must still commit before freed memory is next given back.
    until_trim: u64,
}

impl<'a> KafkaSink<'a> {
    pub(super) fn start(
        settings: Settings,
        tenure: Tenure,
        status: &'a Status,
        announcer: Announcer,
    ) -> Result<Self, Error> {
        metrics::BUFFER_LIMIT.plain().set(settings.buffer_bytes as f64);
        let renewals = tenure.clone();
        let publisher = Publisher::start(settings, move || renewals.renewed_at())?;
        let health = kubeweir_kafka::Status::Healthy;
        Ok(Self {
            publisher,
            tenure,
            status,
            announcer,
            health,
            is_open: false,
            uncommitted: 0,
            until_resumable: None,
            spare: Vec::new(),
            until_trim: 0,
        })
    }

    /// Waits until any predecessor is fenced and the stored state is read.
    pub(super) async fn open(&mut self) -> Result<Restored, End> {
        let gives_up = tokio::time::Instant::now() + OPEN_LIMIT;
        loop {
            let report = match self.health {
                kubeweir_kafka::Status::Healthy => self.next_report().await,
                _ => tokio::time::timeout_at(gives_up, self.next_report()).await.map_err(|_| End::NeverOpened)?,
            };
            match report {
                ControlFlow::Continue(Some(restored)) => return Ok(restored),
                ControlFlow::Continue(None) => {}
                ControlFlow::Break(end) => return Err(end),
            }
        }
    }

    /// Waits until all that was submitted is committed.
    pub(super) async fn flush(&mut self) -> ControlFlow<End> {
        while self.uncommitted > 0 {
            self.next_report().await?;
        }
        ControlFlow::Continue(())
    }

    pub(super) async fn drain(self) -> Result<(), Error> {
        Ok(self.publisher.drain(DRAIN_LIMIT, |commit, took| count(&commit, took)).await?)
    }

    async fn next_report(&mut self) -> ControlFlow<End, Option<Restored>> {
        match self.publisher.next().await {
            Report::Opened(restored) => {
                self.is_open = true;
                self.show_role();
                return ControlFlow::Continue(Some(restored));
            }
            Report::Status(health) => self.change_health(health),
            Report::Committed(commit, took) => {
                count(&commit, took);
                self.uncommitted -= commit.batches.len();
                if let Some(batches @ 1..) = self.until_resumable {
                    self.until_resumable = Some(batches.saturating_sub(commit.batches.len()));
                    self.show_role();
                }
                metrics::BUFFER.plain().set(self.publisher.buffered_bytes() as f64);
                self.recycle(commit);
            }
            Report::Superseded => return ControlFlow::Break(End::Superseded),
            Report::Failed(error) => return ControlFlow::Break(End::Refused(error)),
        }
        ControlFlow::Continue(None)
    }

    /// A flood keeps a transaction's worth of buffers, since fresh ones cost page faults. A trickle keeps one.
    fn recycle(&mut self, commit: Commit<EngineRecords>) {
        let is_calm = self.uncommitted == 0 && commit.batches.last().is_none_or(|records| !records.0.is_full());
        self.spare.extend(commit.batches.into_iter().map(|EngineRecords(batch)| batch));
        self.spare.truncate(if is_calm { 1 } else { MAX_SPARE_BATCHES });
        self.spare.iter_mut().for_each(Batch::clear);
        self.until_trim = self.until_trim.saturating_sub(commit.record_bytes + commit.state_bytes);
        if is_calm && self.until_trim == 0 && self.until_resumable == Some(0) {
            self.until_trim = TRIM_EVERY_BYTES;
            give_back_freed_memory();
        }
    }

    fn change_health(&mut self, health: kubeweir_kafka::Status) {
        use kubeweir_kafka::Status::{Away, Halted, Healthy};
        if let Away(cause) | Halted(cause) = &health {
            metrics::KAFKA_FAILURES.of(cause.reason()).increment(1);
        }
        let note = |cause: &kubeweir_kafka::Error| cause.to_string().replace('\n', "; ");
        match (&self.health, &health) {
            (Healthy | Away(_), Halted(cause)) => self.announcer.warning("PublishingHalted", &note(cause)),
            (Healthy, Away(cause)) => self.announcer.warning("KafkaAway", &note(cause)),
            (Away(_) | Halted(_), Healthy) => self.announcer.normal("PublishingResumed", "Kafka takes records again"),
            _ => {}
        }
        self.health = health;
        self.show_role();
    }

    fn show_role(&self) {
        self.status.set_role(match self.health.clone() {
            health if !self.is_open => Role::Restoring(health),
            kubeweir_kafka::Status::Healthy if self.until_resumable != Some(0) => Role::FirstLists,
            health => Role::Leader(health),
        });
    }

    fn seal(&mut self, batch: &mut Batch, engine: &mut Engine) {
        if let Some(mark) = self.tenure.mark() {
            engine.set_lease_mark(mark);
        }
        let state = if self.publisher.wants_snapshot() {
            metrics::STATE_SNAPSHOTS.plain().increment(1);
            StateChange::Snapshot(engine.snapshot())
        } else {
            StateChange::Journal(engine.journal())
        };
        let records = EngineRecords(mem::replace(batch, self.spare.pop().unwrap_or_default()));
        self.publisher.submit(Sealed { records, state });
        metrics::BUFFER.plain().set(self.publisher.buffered_bytes() as f64);
        self.uncommitted += 1;
    }

    fn has_every_position(&self, engine: &Engine) -> bool {
        let mut watches = self.status.watches().iter().enumerate();
        watches.all(|(index, (scope, _))| scope.resource.is_context() || engine.position(StreamId(index)).is_some())
    }
}

impl Sink for KafkaSink<'_> {
    type End = End;

    /// A transaction costs the broker several writes, whatever its size.
    const PACE: Duration = Duration::from_millis(250);
    const STORES_STATE: bool = true;

    fn has_room(&self) -> bool {
        self.publisher.has_room()
    }

    fn submit(&mut self, batch: &mut Batch, engine: &mut Engine) {
        if !batch.is_empty() || engine.has_unsaved() {
            self.seal(batch, engine);
        }
        if self.until_resumable.is_none() && self.has_every_position(engine) {
            self.until_resumable = Some(self.uncommitted);
            self.show_role();
        }
    }

    async fn progress(&mut self) -> ControlFlow<End> {
        self.next_report().await.map_continue(drop)
    }
}

fn count(commit: &Commit<EngineRecords>, took: Duration) {
    commit.batches.iter().for_each(|records| count_published(&records.0));
    metrics::STATE_BYTES.plain().increment(commit.state_bytes);
    metrics::COMMIT_DURATION.plain().record(took);
}
