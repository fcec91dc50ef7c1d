//! What Services select and what workloads ask for.
//!
//! A workload that is scaled to zero, or whose Pods cannot be scheduled, has nothing in any slice. Only the Service's
//! selector leads to it, so workloads are indexed by the labels of their Pod templates. All that is here belongs to an
//! entry of the store and goes with it, so the store's limit holds here too.

use std::collections::BTreeSet;

use kubeweir_record::Text;
use kubeweir_wire::meta::Map;
use kubeweir_wire::{DecodeError, Resource, Time};

use super::profile::{Reading, cut};
use super::store::{Key, Store};
use crate::digest::DigestMap;
use crate::news::{News, Subject};

/// Further labels of one selector or Pod template are not read.
const MAX_LABELS: usize = 64;
/// A label that this many workloads have is as common as any.
const COMMON: usize = 32;

/// Stands for some workloads of one namespace: those with a label, those with an owner, or the one with a key.
pub(crate) type Topic = u64;

/// What a workload's own spec and status say.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Asks {
    /// It is a Job that has failed, or only its metadata was read.
    #[default]
    Unknown,
    NoPods,
    Pods,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ServiceFacts {
    uid: u64,
    is_ending: bool,
    pub(crate) created: Time,
    /// More than its metadata was read.
    pub(crate) is_whole: bool,
    pub(crate) is_external_name: bool,
    pub(super) selector: Box<[Topic]>,
}

impl ServiceFacts {
    pub(crate) fn has_selector(&self) -> bool {
        !self.selector.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct WorkloadFacts {
    pub(super) resource: Resource,
    pub(super) name: Box<[u8]>,
    pub(super) created: Time,
    pub(super) asks: Asks,
    is_deleted: bool,
    /// For a ReplicaSet, the topic of all ReplicaSets with the same owner.
    pub(super) siblings: Option<Topic>,
    pub(super) labels: Box<[Topic]>,
}

impl WorkloadFacts {
    fn topics(&self) -> impl Iterator<Item = Topic> {
        self.labels.iter().copied().chain(self.siblings)
    }
}

#[derive(Debug, Default)]
pub(super) struct Backing {
    pub(super) services: DigestMap<ServiceFacts>,
    pub(super) workloads: DigestMap<WorkloadFacts>,
    by_topic: BTreeSet<(Topic, Key)>,
}

impl Backing {
    /// The resources that it reads.
    pub(super) const RESOURCES: [Resource; 5] =
        [Resource::Services, Resource::Deployments, Resource::StatefulSets, Resource::ReplicaSets, Resource::Jobs];

    /// Follows an object that `store` has just taken in. `news` gets what has changed.
    pub(super) fn observe(
        &mut self,
        resource: Resource,
        reading: &Reading<'_>,
        store: &Store,
        news: &mut News,
    ) -> Result<(), DecodeError> {
        let (namespace, name) = (reading.metadata.namespace, reading.metadata.name);
        let key = store.key(resource, namespace, name);
        let Some(entry) = store.get(key) else { return Ok(()) };
        let created = reading.metadata.creation_timestamp.unwrap_or_default();
        if resource == Resource::Services {
            let facts = ServiceFacts {
                uid: store.digest(reading.uid),
                is_ending: entry.is_terminating || entry.is_deleted(),
                created,
                is_whole: reading.is_whole,
                is_external_name: reading.is_external_name,
                selector: label_topics(namespace, &reading.pod_labels, store)?,
            };
            if entry.is_deleted() || self.services.get(&key) != Some(&facts) {
                news.add(namespace, Subject::Service(name.into()));
                self.services.insert(key, facts);
            }
            return Ok(());
        }
        // A Deployment speaks for its ReplicaSets, most of which are old revisions.
        let is_revision = resource == Resource::ReplicaSets && matches!(entry.owner, Some((Resource::Deployments, _)));
        let owner = entry.profile().owner().filter(|_| resource == Resource::ReplicaSets);
        let facts = WorkloadFacts {
            resource,
            name: cut(name).into(),
            created,
            asks: reading.asks,
            is_deleted: entry.is_deleted(),
            siblings: owner.map(|owner| siblings_topic(namespace, owner.kind, owner.name, store)),
            labels: if is_revision { Box::default() } else { label_topics(namespace, &reading.pod_labels, store)? },
        };
        if self.workloads.get(&key) == Some(&facts) {
            return Ok(());
        }
        let mut announce = |topic| news.add(namespace, Subject::Workload(topic));
        announce(key);
        for topic in self.workloads.get(&key).into_iter().flat_map(WorkloadFacts::topics) {
            self.by_topic.remove(&(topic, key));
            announce(topic);
        }
        for topic in facts.topics() {
            self.by_topic.insert((topic, key));
            announce(topic);
        }
        self.workloads.insert(key, facts);
        Ok(())
    }

    pub(super) fn members(&self, topic: Topic) -> impl Iterator<Item = Key> {
        self.by_topic.range((topic, Key::MIN)..=(topic, Key::MAX)).map(|&(_, key)| key)
    }

    /// The label of a selector that the fewest workloads have. Every workload that the selector matches is among them.
    pub(super) fn rarest(&self, selector: &[Topic]) -> Option<Topic> {
        selector.iter().copied().min_by_key(|&label| self.members(label).take(COMMON).count())
    }

    /// Lets go of what the store has let go.
    pub(super) fn sweep(&mut self, store: &Store) {
        self.services.retain(|&key, _| store.get(key).is_some());
        for (key, facts) in self.workloads.extract_if(|&key, _| store.get(key).is_none()) {
            facts.topics().for_each(|topic| _ = self.by_topic.remove(&(topic, key)));
        }
    }
}

pub(super) fn siblings_topic(namespace: Text<'_>, owner_kind: Text<'_>, owner_name: Text<'_>, store: &Store) -> Topic {
    store.digest(("owner", namespace, owner_kind, owner_name))
}

fn label_topics(namespace: Text<'_>, labels: &Map<'_>, store: &Store) -> Result<Box<[Topic]>, DecodeError> {
    let topic = |label: kubeweir_wire::meta::Entry<'_>| store.digest(("label", namespace, label.key, label.value));
    labels.iter().take(MAX_LABELS).map(|label| label.map(topic)).collect()
}
