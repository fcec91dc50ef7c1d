//! Kafka as a sink: each batch is sealed together with the state behind it.

use std::collections::VecDeque;
use std::mem;
use std::ops::ControlFlow;
use std::time::Duration;

use kubeweir_engine::{Batch, Engine, StreamId};
use kubeweir_kafka::{
    Commit, LeaseRenewals, Loss, Message, Publisher, Records, Report, Restored, Sealed, Settings, StateChange,
};
use kubeweir_watch::{Announcer, Tenure};
use kubeweir_wire::Time;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::Sink;
use super::memory::give_back_freed_memory;
use crate::error::Error;
use crate::telemetry::{Role, Status, count_published, metrics};

/// What Kafka has not taken by then is left to the next leader, which reads it again from the stored positions.
const DRAIN_LIMIT: Duration = Duration::from_secs(15);
/// How long Kafka may refuse a new leader, or stay away, before another replica is asked to try.
const OPEN_LIMIT: Duration = Duration::from_secs(30);
const MAX_SPARE_BATCHES: usize = 5;
const TRIM_EVERY_BYTES: u64 = 32 << 20;

struct EngineRecords {
    batch: Batch,
    /// Its state has the gaps for a loss, if its records do not.
    answers_loss: bool,
    /// Is told when the batch is committed.
    committed: Option<oneshot::Sender<()>>,
}

impl Records for EngineRecords {
    fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        self.batch.messages().map(|kubeweir_engine::Message { key, value, topic, format }| Message {
            topic,
            key,
            value,
            content_type: format.content_type(),
        })
    }

    fn size(&self) -> usize {
        self.batch.size()
    }
}

/// Why a publisher stopped by itself.
pub(super) enum End {
    /// Another writer has committed since this one did, so what is in memory is out of date.
    Superseded,
    Refused(kubeweir_kafka::Error),
}

/// Why a batch is sealed.
enum Occasion {
    Routine,
    Loss,
    /// It is the first of a term, whose commit is awaited.
    Term(oneshot::Sender<()>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// It is not known yet that the head is this writer's.
    Opening,
    Open,
    /// The Lease is lost, and the process has another role.
    Suspended,
}

pub(super) struct KafkaSink<'a> {
    publisher: Publisher<EngineRecords>,
    state_topic: String,
    tenure: Tenure,
    status: &'a Status,
    announcer: Announcer,
    health: kubeweir_kafka::Status,
    phase: Phase,
    uncommitted: usize,
    /// The losses whose answers are not committed, oldest first. The last `unanswered` of them have none sealed yet.
    losses: VecDeque<Loss>,
    unanswered: usize,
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
        Ok(Self {
            state_topic: settings.state_topic.clone(),
            publisher: Publisher::start(settings, renewals(&tenure))?,
            tenure,
            status,
            announcer,
            health: kubeweir_kafka::Status::Healthy,
            phase: Phase::Opening,
            uncommitted: 0,
            losses: VecDeque::new(),
            unanswered: 0,
            until_resumable: None,
            spare: Vec::new(),
            until_trim: 0,
        })
    }

    pub(super) fn state_topic(&self) -> &str {
        &self.state_topic
    }

    /// Waits until any predecessor is fenced and the stored state is read. `set_stuck` is told when that has failed for
    /// long, and when it succeeds after all.
    pub(super) async fn open(&mut self, set_stuck: impl Fn(bool)) -> Result<Restored, Error> {
        let mut stuck_at = Some(Instant::now() + OPEN_LIMIT);
        loop {
            let report = match stuck_at.filter(|_| !self.health.takes_batches()) {
                Some(deadline) => timeout_at(deadline, self.next_report()).await,
                None => Ok(self.next_report().await),
            };
            match report {
                Ok(ControlFlow::Continue(Some(restored))) => {
                    set_stuck(false);
                    return Ok(restored);
                }
                Ok(ControlFlow::Continue(None)) => {}
                Ok(ControlFlow::Break(End::Refused(error))) => return Err(error.into()),
                Ok(ControlFlow::Break(End::Superseded)) => unreachable!("only a writer that has opened is superseded"),
                Err(_) => {
                    tracing::warn!("this replica cannot publish; offering the Lease to any standby that can");
                    set_stuck(true);
                    stuck_at = None;
                }
            }
        }
    }

    /// Submits the first batch of a term, even an empty one, and says when that is committed. A `loss` that an earlier
    /// publisher noticed is told of too.
    pub(super) fn begin_term(
        &mut self,
        loss: Option<Loss>,
        batch: &mut Batch,
        engine: &mut Engine,
    ) -> oneshot::Receiver<()> {
        loss.into_iter().for_each(|loss| self.add_loss(loss));
        self.answer_losses(batch, engine);
        let (sender, committed) = oneshot::channel();
        self.until_resumable = None;
        self.seal(batch, engine, Occasion::Term(sender));
        committed
    }

    /// Keeps what is pending, for a later term to [resume](Self::resume).
    pub(super) fn end_term(&mut self) {
        self.phase = Phase::Suspended;
    }

    pub(super) fn resume(&mut self, tenure: Tenure) {
        self.publisher.resume(renewals(&tenure));
        (self.tenure, self.phase) = (tenure, Phase::Opening);
        self.show_role();
    }

    /// Takes the publisher's reports until it ends.
    pub(super) async fn ended(&mut self) {
        while self.next_report().await.is_continue() {}
    }

    pub(super) fn untold_loss(&self) -> Option<Loss> {
        self.losses.iter().copied().min()
    }

    pub(super) async fn drain(self) -> Result<(), Error> {
        Ok(self.publisher.drain(DRAIN_LIMIT, |commit, took| count(&commit, took)).await?)
    }

    async fn next_report(&mut self) -> ControlFlow<End, Option<Restored>> {
        match self.publisher.next().await {
            Report::Opened(restored) => {
                restored.loss.into_iter().for_each(|loss| self.add_loss(loss));
                self.phase = Phase::Open;
                self.show_role();
                return ControlFlow::Continue(Some(restored));
            }
            Report::Status(health) => self.change_health(health),
            Report::Lost(loss) => self.add_loss(loss),
            Report::Committed(commit, took) => {
                count(&commit, took);
                self.uncommitted -= commit.batches.len();
                self.losses.drain(..commit.batches.iter().filter(|records| records.answers_loss).count());
                if self.phase == Phase::Opening || self.until_resumable > Some(0) {
                    self.until_resumable = self.until_resumable.map(|left| left.saturating_sub(commit.batches.len()));
                    self.phase = if self.phase == Phase::Opening { Phase::Open } else { self.phase };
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

    fn add_loss(&mut self, loss: Loss) {
        let note = "Kafka has lost records or state that it had acknowledged; publishing gaps and new snapshots";
        let fix =
            "look for an unclean leader election or a deleted topic, and see what `kubeweir check` says of the topics";
        tracing::warn!(fix, "{note}");
        self.announcer.warning("KafkaLostData", note);
        metrics::KAFKA_LOSSES.plain().increment(1);
        self.losses.push_back(loss);
        self.unanswered += 1;
    }

    fn answer_losses(&mut self, batch: &mut Batch, engine: &mut Engine) {
        while self.unanswered > 0 {
            let loss = self.losses[self.losses.len() - self.unanswered];
            engine.declare_loss(loss.since.map(Time::from_micros));
            self.seal(batch, engine, Occasion::Loss);
            self.unanswered -= 1;
        }
    }

    /// A flood keeps a transaction's worth of buffers, since fresh ones cost page faults. A trickle keeps one.
    fn recycle(&mut self, commit: Commit<EngineRecords>) {
        let is_calm = self.uncommitted == 0 && commit.batches.last().is_none_or(|records| !records.batch.is_full());
        for EngineRecords { batch, committed, .. } in commit.batches {
            self.spare.push(batch);
            committed.map(|committed| committed.send(()));
        }
        self.spare.truncate(if is_calm { 1 } else { MAX_SPARE_BATCHES });
        self.spare.iter_mut().for_each(Batch::clear);
        self.until_trim = self.until_trim.saturating_sub(commit.record_bytes + commit.state_bytes);
        if is_calm && self.until_trim == 0 && self.until_resumable == Some(0) {
            self.until_trim = TRIM_EVERY_BYTES;
            give_back_freed_memory();
        }
    }

    fn change_health(&mut self, health: kubeweir_kafka::Status) {
        use kubeweir_kafka::Status::{Away, Halted, Healthy, Slow};
        if let Slow(cause) | Away(cause) | Halted(cause) = &health {
            metrics::KAFKA_FAILURES.of(cause.reason()).increment(1);
        }
        let note = |cause: &kubeweir_kafka::Error| cause.to_string().replace('\n', "; ");
        match (&self.health, &health) {
            (Healthy | Slow(_) | Away(_), Halted(cause)) => self.announcer.warning("PublishingHalted", &note(cause)),
            (Healthy | Slow(_), Away(cause)) => self.announcer.warning("KafkaAway", &note(cause)),
            (_, Slow(cause)) => self.announcer.warning("KafkaThrottles", &note(cause)),
            (Away(_) | Halted(_), Healthy) => self.announcer.normal("PublishingResumed", "Kafka takes records again"),
            _ => {}
        }
        self.health = health;
        self.show_role();
    }

    fn show_role(&self) {
        self.status.set_role(match (self.phase, self.health.clone()) {
            (Phase::Suspended, _) => return,
            (Phase::Opening, health) => Role::Restoring(health),
            (Phase::Open, health) if health.takes_batches() && self.until_resumable != Some(0) => {
                Role::FirstLists(health)
            }
            (Phase::Open, health) => Role::Leader(health),
        });
    }

    fn seal(&mut self, batch: &mut Batch, engine: &mut Engine, occasion: Occasion) {
        if let Some(mark) = self.tenure.mark() {
            engine.set_lease_mark(mark);
        }
        let answers_loss = matches!(occasion, Occasion::Loss);
        let state = match answers_loss {
            true => StateChange::Mended(engine.snapshot()),
            false if self.publisher.wants_snapshot() => StateChange::Snapshot(engine.snapshot()),
            false => StateChange::Journal(engine.journal()),
        };
        metrics::STATE_SNAPSHOTS.plain().increment(u64::from(!matches!(state, StateChange::Journal(_))));
        let batch = mem::replace(batch, self.spare.pop().unwrap_or_default());
        let committed = if let Occasion::Term(committed) = occasion { Some(committed) } else { None };
        let told_until = engine.told_until().map_or(0, |time| time.as_micros().max(0));
        self.publisher.submit(Sealed { records: EngineRecords { batch, answers_loss, committed }, state, told_until });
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
        self.answer_losses(batch, engine);
        if !batch.is_empty() || engine.has_unsaved() {
            self.seal(batch, engine, Occasion::Routine);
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

fn renewals(tenure: &Tenure) -> impl LeaseRenewals + use<> {
    let tenure = tenure.clone();
    move || (!tenure.is_lost()).then(|| tenure.renewed_at())
}

fn count(commit: &Commit<EngineRecords>, took: Duration) {
    commit.batches.iter().for_each(|records| count_published(&records.batch));
    metrics::STATE_BYTES.plain().increment(commit.state_bytes);
    metrics::COMMIT_DURATION.plain().record(took);
}
