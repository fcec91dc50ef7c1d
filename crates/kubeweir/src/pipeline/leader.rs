//! An instance's life: stand by, lead, and start over.
//!
//! A term as leader starts from what Kafka holds, or from what the last term left uncommitted when it lost the Lease.
//! That is of use only as long as no other writer has taken over, which the publisher makes sure of before it sends.

use std::cell::Cell;
use std::future::pending;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use kubeweir_engine::{Batch, Engine, StreamId};
use kubeweir_kafka::{Loss, Owner};
use kubeweir_record::Format;
use kubeweir_watch::{Cluster, Election, Leadership, Setback};
use kubeweir_wire::{Frame, ListCause, Time};
use tokio_util::sync::CancellationToken;

use super::kafka::{End, KafkaSink};
use super::memory::give_back_freed_memory;
use super::standby::stand_by;
use super::{Pump, random_secret};
use crate::config::Config;
use crate::error::Error;
use crate::telemetry::{Meter, Role, Status, metrics};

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

/// A publisher that has opened the state topic, and the state that its batches lead up to.
struct Outlet<'a> {
    sink: KafkaSink<'a>,
    owner: Owner,
    settings: kubeweir_engine::Settings,
    state: Vec<u8>,
}

/// What a term leaves to the next.
#[derive(Default)]
struct Legacy<'a> {
    outlet: Option<Outlet<'a>>,
    /// What Kafka had lost when the last writer was superseded, and the feed does not tell of.
    loss: Option<Loss>,
}

/// How a term ended.
enum Ending {
    Stopped,
    LeaseLost,
    Superseded,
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
        let (mut meter, mut legacy) = (Meter::new(), Legacy::default());
        loop {
            let leadership = tokio::select! {
                () = stop.cancelled() => return Ok(()),
                leadership = stand_by(&self.election, &kafka, &self.status) => leadership,
                never = legacy.keep_until_superseded() => never,
            };
            self.setback.update(|earlier| earlier.max(leadership.setback()));
            metrics::LEADER_TERMS.plain().increment(1);
            loop {
                match self.term(&leadership, &mut legacy, format, &mut meter, stop).await {
                    Ok(Ending::LeaseLost) => break,
                    Ok(Ending::Superseded) => {
                        metrics::SUPERSEDED.plain().increment(1);
                        tracing::warn!("another writer has committed; starting over from the stored state");
                    }
                    ending => {
                        leadership.release().await;
                        return ending.map(drop);
                    }
                }
            }
            give_back_freed_memory();
        }
    }

    async fn term<'s>(
        &'s self,
        leadership: &Leadership,
        legacy: &mut Legacy<'s>,
        format: Format,
        meter: &mut Meter,
        stop: &CancellationToken,
    ) -> Result<Ending, Error> {
        let started = Instant::now();
        self.status.set_role(Role::Restoring(kubeweir_kafka::Status::Healthy));
        let Outlet { mut sink, owner, settings, state } = tokio::select! {
            biased;
            () = leadership.lost() => return Ok(Ending::LeaseLost),
            () = stop.cancelled() => return Ok(Ending::Stopped),
            outlet = self.open(leadership, &mut legacy.outlet, format) => outlet?,
        };
        let mut engine = Engine::restore(settings.clone(), random_secret()?, &state)
            .map_err(|cause| Error::State { topic: sink.state_topic().to_owned(), cause })?;
        metrics::RESTORE_DURATION.plain().set(started.elapsed());
        drop(state);

        let mut batch = Batch::default();
        if self.must_list_again(&engine, leadership, &owner) {
            tracing::warn!("the cluster was restored or replaced, as its Lease shows; listing again");
            self.forget_positions(&mut engine, &mut batch);
        }
        let first_commit = sink.begin_term(legacy.loss.take(), &mut batch, &mut engine);
        // The evidence of a setback is given up only once Kafka holds no position from before it.
        let give_up_evidence = async {
            if first_commit.await.is_ok() {
                self.setback.set(None);
                leadership.unpin_mark();
            }
            pending().await
        };

        let mut pump = Pump::start(engine, &self.status.watching(leadership.cluster()), meter);
        let flow = tokio::select! {
            biased;
            () = leadership.lost() => None,
            never = give_up_evidence => never,
            flow = pump.run(&mut sink, stop) => Some(flow),
        };
        match flow {
            None => {
                let state = pump.suspend(&mut sink);
                sink.end_term();
                legacy.outlet = Some(Outlet { sink, owner, settings, state });
                Ok(Ending::LeaseLost)
            }
            Some(ControlFlow::Continue(())) => {
                drop(pump);
                sink.drain().await.map(|()| Ending::Stopped)
            }
            Some(ControlFlow::Break(End::Superseded)) => {
                legacy.loss = sink.untold_loss();
                Ok(Ending::Superseded)
            }
            Some(ControlFlow::Break(End::Refused(error))) => Err(error.into()),
        }
    }

    /// Takes up the outlet of the last term if that was for the same cluster, and otherwise opens one.
    async fn open<'s>(
        &'s self,
        leadership: &Leadership,
        kept: &mut Option<Outlet<'s>>,
        format: Format,
    ) -> Result<Outlet<'s>, Error> {
        let kafka = self.kafka_settings().await?;
        if let Some(mut outlet) = kept.take().filter(|outlet| outlet.owner == kafka.owner) {
            outlet.sink.resume(leadership.tenure());
            tracing::info!("carrying on from memory, unless another writer has taken over");
            return Ok(outlet);
        }
        let mut settings = self.config.engine_settings(&kafka.owner.cluster, format, &kafka.topics);
        let (owner, topics) = (kafka.owner.clone(), kafka.topics.join(","));
        let mut sink = KafkaSink::start(kafka, leadership.tenure(), &self.status, self.election.announcer())?;
        let restored = sink.open(|is_stuck| leadership.offer(is_stuck)).await?;
        tracing::info!(topics, state_topic = sink.state_topic(), state_bytes = restored.state.len(), "publishing");
        (settings.max_record_bytes, settings.topic_limits) = (restored.max_record_bytes, restored.record_limits);
        Ok(Outlet { sink, owner, settings, state: restored.state })
    }

    fn must_list_again(&self, engine: &Engine, leadership: &Leadership, owner: &Owner) -> bool {
        let since_stored = engine.lease_mark().and_then(|stored| leadership.setback_since(stored));
        match self.setback.get().max(since_stored) {
            // Where the cluster's UID is compared with the stored one, a Lease that is gone was only deleted.
            Some(Setback::Vanished) => owner.cluster_uid.is_none(),
            setback => setback.is_some(),
        }
    }

    /// Puts every published watch in the middle of a list, so that no leader resumes it.
    fn forget_positions(&self, engine: &mut Engine, batch: &mut Batch) {
        let now = Time::from(SystemTime::now());
        for (index, (scope, _)) in self.status.watches().iter().enumerate() {
            if !scope.resource.is_context() {
                engine.accept(StreamId(index), Frame::ListStart(ListCause::Rewound), now);
            }
        }
        engine.finish(now, batch);
    }
}

impl Legacy<'_> {
    /// Never ends. A standby has no use for the memory of a term that another replica has carried on.
    async fn keep_until_superseded<T>(&mut self) -> T {
        if let Some(outlet) = &mut self.outlet {
            outlet.sink.ended().await;
            *self = Self::default();
            give_back_freed_memory();
        }
        pending().await
    }
}
