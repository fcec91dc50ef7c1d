//! An instance's life: stand by, lead, and start over.
//!
//! A term as leader starts from what Kafka holds and from nothing else. Whatever ends it, the engine and the publisher
//! are discarded, since only what was committed is known to be true.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use kubeweir_engine::{Batch, Engine, StreamId};
use kubeweir_kafka::Owner;
use kubeweir_record::Format;
use kubeweir_watch::{Cluster, Election, Leadership, Setback};
use kubeweir_wire::{Frame, ListCause, Time};
use tokio_util::sync::CancellationToken;

use super::kafka::{End, KafkaSink};
use super::memory::give_back_freed_memory;
use super::standby::stand_by;
use super::{Pump, Sink, random_secret};
use crate::config::Config;
use crate::error::Error;
use crate::telemetry::{Meter, Role, Status, metrics};

/// How long a leader that could not publish leaves the Lease to the others. It is longer than any of them defers.
const HANDOVER: Duration = Duration::from_secs(5);

/// One replica's part in the instance that a Lease and a state topic belong to.
pub(crate) struct Instance<'a> {
    config: &'a Config,
    /// As `namespace/name`.
    lease: String,
    election: Arc<Election>,
    status: Status,
    /// What the Lease has shown of the cluster, until the stored state says so too.
    setback: Cell<Option<Setback>>,
}

enum Term {
    Stopped,
    Superseded,
    NeverOpened,
}

impl<'a> Instance<'a> {
    pub(crate) fn new(config: &'a Config, cluster: &Cluster) -> Self {
        let (namespace, name) = config.lease(cluster.default_namespace());
        let election = Arc::new(Election::new(cluster, &namespace, &name));
        let status = Status::new(cluster, config.scopes(), Some(Arc::clone(&election)));
        Self { config, lease: format!("{namespace}/{name}"), election, status, setback: Cell::new(None) }
    }

    pub(crate) fn election(&self) -> &Election {
        &self.election
    }

    pub(crate) fn status(&self) -> &Status {
        &self.status
    }

    /// Asks the cluster who it is each time, since it can be replaced under a running process.
    pub(crate) async fn kafka_settings(&self) -> Result<kubeweir_kafka::Settings, Error> {
        let cluster_uid = self.status.cluster().identity().await;
        let cluster = self.config.cluster_name().or(cluster_uid.as_deref()).ok_or(Error::NoClusterName)?.to_owned();
        let settings = self.config.kafka_settings(Owner { cluster, cluster_uid, lease: self.lease.clone() });
        settings.validate().map_err(Error::KafkaSettings)?;
        Ok(settings)
    }

    /// Publishes whenever this replica leads, until `stop`.
    pub(crate) async fn publish(&self, format: Format, stop: &CancellationToken) -> Result<(), Error> {
        // A standby that could never lead must fail now, and not at the failover.
        let Some(kafka) = stop.run_until_cancelled(self.kafka_settings()).await.transpose()? else { return Ok(()) };
        let mut meter = Meter::new();
        loop {
            let elected = stand_by(&self.election, &kafka, &self.status);
            let Some(leadership) = stop.run_until_cancelled(elected).await else { return Ok(()) };
            self.setback.update(|earlier| earlier.max(leadership.setback()));
            metrics::LEADER_TERMS.plain().increment(1);
            tokio::select! {
                biased;
                () = leadership.lost() => {}
                result = self.lead(&leadership, format, &mut meter, stop) => {
                    leadership.release().await;
                    let Term::NeverOpened = result? else { return Ok(()) };
                    tracing::warn!("this replica cannot publish; leaving the Lease to another for a moment");
                    stop.run_until_cancelled(tokio::time::sleep(HANDOVER)).await;
                }
            }
            give_back_freed_memory();
        }
    }

    async fn lead(
        &self,
        leadership: &Leadership,
        format: Format,
        meter: &mut Meter,
        stop: &CancellationToken,
    ) -> Result<Term, Error> {
        loop {
            let term = self.term(leadership, format, meter, stop).await?;
            let Term::Superseded = term else { return Ok(term) };
            metrics::SUPERSEDED.plain().increment(1);
            tracing::warn!("another writer has committed; starting over from the stored state");
        }
    }

    async fn term(
        &self,
        leadership: &Leadership,
        format: Format,
        meter: &mut Meter,
        stop: &CancellationToken,
    ) -> Result<Term, Error> {
        let started = Instant::now();
        self.status.set_role(Role::Restoring(kubeweir_kafka::Status::Healthy));
        let Some(kafka) = stop.run_until_cancelled(self.kafka_settings()).await.transpose()? else {
            return Ok(Term::Stopped);
        };
        let mut settings = self.config.engine_settings(&kafka.owner.cluster, format, &kafka.topics);
        let (topics, state_topic) = (kafka.topics.join(","), kafka.state_topic.clone());
        let is_cluster_known = kafka.owner.cluster_uid.is_some();
        let mut sink = KafkaSink::start(kafka, leadership.tenure(), &self.status, self.election.announcer())?;
        let restored = match stop.run_until_cancelled(sink.open()).await {
            Some(Ok(restored)) => restored,
            Some(Err(end)) => return ended(end),
            None => return Ok(Term::Stopped),
        };

        settings.max_record_bytes = restored.max_record_bytes;
        settings.topic_limits.clone_from(&restored.record_limits);
        let mut engine = Engine::restore(settings, random_secret()?, &restored.state)
            .map_err(|cause| Error::State { topic: state_topic.clone(), cause })?;
        metrics::RESTORE_DURATION.plain().set(started.elapsed());
        tracing::info!(topics, state_topic, state_bytes = restored.state.len(), "publishing");
        drop(restored);

        let since_stored = engine.lease_mark().and_then(|stored| leadership.setback_since(stored));
        let must_list = match self.setback.get().max(since_stored) {
            // Where the cluster's UID is compared with the stored one, a Lease that is gone was only deleted.
            Some(Setback::Vanished) => !is_cluster_known,
            setback => setback.is_some(),
        };
        if must_list {
            tracing::warn!("the cluster was restored or replaced, as its Lease shows; listing again");
            self.forget_positions(&mut engine, &mut sink);
        }
        // The evidence of a setback is given up only once Kafka holds no position from before it.
        match stop.run_until_cancelled(sink.flush()).await {
            Some(ControlFlow::Break(end)) => return ended(end),
            Some(ControlFlow::Continue(())) => {
                self.setback.set(None);
                leadership.unpin_mark();
            }
            None => {}
        }

        match Pump::start(engine, &self.status.watching(leadership.cluster()), meter).run(&mut sink, stop).await {
            ControlFlow::Continue(()) => sink.drain().await.map(|()| Term::Stopped),
            ControlFlow::Break(end) => ended(end),
        }
    }

    /// Submits a state in which every published watch is in the middle of a list, so that no leader resumes it.
    fn forget_positions(&self, engine: &mut Engine, sink: &mut KafkaSink<'_>) {
        let (now, mut batch) = (Time::from(SystemTime::now()), Batch::default());
        for (index, (scope, _)) in self.status.watches().iter().enumerate() {
            if !scope.resource.is_context() {
                engine.accept(StreamId(index), Frame::ListStart(ListCause::Rewound), now);
            }
        }
        engine.finish(now, &mut batch);
        sink.submit(&mut batch, engine);
    }
}

fn ended(end: End) -> Result<Term, Error> {
    match end {
        End::Superseded => Ok(Term::Superseded),
        End::NeverOpened => Ok(Term::NeverOpened),
        End::Refused(error) => Err(error.into()),
    }
}
