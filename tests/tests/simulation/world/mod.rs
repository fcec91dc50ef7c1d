//! The cluster, and the controllers that write to it at random. Every write is noted in the [`Truth`].

mod events;
mod ingresses;
mod services;
mod volumes;

use fastrand::Rng;
use kubeweir_standin::{Cluster, Draft, Spec, namespace, persistent_volume, pod, replica_set, service};
use kubeweir_wire::{Position, Resource, Time};

use crate::narrate;
use crate::truth::{Facts, Occurrence, Truth};

pub(crate) const CONTEXT: [Resource; 4] =
    [Resource::Pods, Resource::ReplicaSets, Resource::Namespaces, Resource::PersistentVolumes];
/// The Service that every Ingress route leads to.
pub(crate) const ROUTED_SERVICE: &str = "api";
pub(crate) const WORKLOAD: &str = "web";
pub(crate) const TEAM: &str = "checkout";
pub(crate) const CLAIM: &str = "data";

#[derive(Clone, Default)]
pub(crate) struct World {
    pub(crate) cluster: Cluster,
    events: events::Events,
    services: services::Services,
    ingresses: ingresses::Ingresses,
    volumes: volumes::Volumes,
}

/// What a controller acts with.
struct Stage<'a> {
    cluster: &'a mut Cluster,
    truth: &'a mut Truth,
    rng: &'a mut Rng,
    now: Time,
}

impl World {
    pub(crate) fn new() -> Self {
        let mut world = Self::default();
        world.cluster.apply(&namespace("shop").label("team", TEAM));
        world.cluster.apply(&replica_set("shop/web-5d").owned_by("Deployment", WORKLOAD));
        world.cluster.apply(&persistent_volume("pv").claim(&format!("shop/{CLAIM}")));
        for name in services::SERVICES {
            world.cluster.apply(&service(&format!("shop/{name}")));
        }
        for name in events::LASTING_PODS {
            world.cluster.apply(&web_pod(name));
        }
        world
    }

    pub(crate) fn act(&mut self, truth: &mut Truth, rng: &mut Rng, now: Time) {
        let choice = rng.u8(..10);
        let stage = &mut Stage { cluster: &mut self.cluster, truth, rng, now };
        match choice {
            0..4 => self.events.act(stage),
            4..7 => self.services.act(stage),
            7 => self.ingresses.act(stage),
            _ => self.volumes.act(stage),
        }
    }

    /// None while a volume is on its way: going back to before its failure is no transition that a record has.
    pub(crate) fn backup(&self) -> Option<Self> {
        (!self.volumes.is_busy()).then(|| self.clone())
    }

    pub(crate) fn restore(&mut self, backup: Self, truth: &mut Truth, now: Time) {
        let undone = Position::new(backup.cluster.position().get() + 1);
        // An object that gives way to an earlier one of its name is gone in between.
        truth.wrote(Resource::Ingresses, undone, now, Facts::new());
        truth.wrote(Resource::VolumeAttachments, undone, now, Facts::new());
        *self = backup;
        truth.wrote(Resource::EndpointSlices, undone, now, self.services.facts());
        truth.wrote(Resource::Ingresses, undone, now, self.ingresses.facts());
        truth.wrote(Resource::VolumeAttachments, undone, now, self.volumes.facts());
        truth.restored(self.cluster.position());
    }

    pub(crate) fn stored_events(&self) -> Vec<Occurrence> {
        self.events.stored().cloned().collect()
    }
}

impl Stage<'_> {
    fn apply<S: Spec>(&mut self, draft: Draft<S>, facts: Facts) {
        let draft = draft.at(self.now);
        let position = self.cluster.apply(&draft);
        self.wrote(&draft, position, facts);
    }

    fn delete<S: Spec>(&mut self, draft: &Draft<S>, facts: Facts) {
        if let Some(position) = self.cluster.delete(draft) {
            self.wrote(draft, position, facts);
        }
    }

    fn wrote<S: Spec>(&mut self, draft: &Draft<S>, position: Position, facts: Facts) {
        narrate!("  cluster: {position} {} {facts:?}", draft.name());
        self.truth.wrote(draft.resource(), position, self.now, facts);
    }

    fn uid(&mut self) -> String {
        format!("{:012x}", self.rng.u64(..1 << 48))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}

fn web_pod(name: &str) -> Draft {
    pod(&format!("shop/{name}")).owned_by("ReplicaSet", "web-5d").node("n1").erased()
}
