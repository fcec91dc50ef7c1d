//! Answers what an outage depends on: whether a Service exists, and whether its workload asks for Pods.

use kubeweir_record::{Text, Workload};
use kubeweir_wire::{Resource, Time};
use smallvec::SmallVec;

use super::backing::{Asks, Backing, ServiceFacts, Topic, WorkloadFacts, siblings_topic};
use super::lookup::Lineage;
use super::store::{Entry, Key};
use super::{Context, FeedStatus};

/// What is known of a Service itself.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Presence<'a> {
    /// Services are not watched.
    Unwatched,
    /// The watch is denied, or the Service may have found no room in the store.
    Hidden,
    /// The watch is listing or interrupted.
    Late,
    Absent,
    /// It is being deleted, or its namespace is.
    Ending,
    Present {
        uid: Text<'a>,
        facts: &'a ServiceFacts,
    },
}

/// What some workloads ask for. Together they ask for the greatest of what each does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Demand {
    NoPods,
    /// The workload is gone, is not watched, or is a Job that has failed.
    Unknown,
    Pods {
        workload_created: Time,
    },
}

/// The workloads behind one Service.
#[derive(Debug)]
pub(crate) struct Backers<'a> {
    pub(crate) demand: Demand,
    /// The Service's latest Pod is of a Job that has not ended.
    pub(crate) is_running_job: bool,
    /// Of those that the selector matches, the one that asks for most.
    pub(crate) selected: Option<Lineage<'a>>,
    /// News of any other topic leaves all this as it is.
    pub(crate) topics: SmallVec<Topic, 4>,
}

impl Context {
    pub(crate) fn presence(&self, namespace: Text<'_>, service: Text<'_>) -> Presence<'_> {
        let feed = self.covering(Resource::Services, self.scope_key(Resource::Services, namespace)).next();
        let Some(feed) = feed else { return Presence::Unwatched };
        if feed.status == FeedStatus::Denied {
            return Presence::Hidden;
        }
        if !feed.is_current {
            return Presence::Late;
        }
        let key = self.store.key(Resource::Services, namespace, service);
        match (self.store.get(key), self.backing.services.get(&key)) {
            (Some(entry), _) if entry.is_deleted() => Presence::Absent,
            (Some(entry), _) if entry.is_terminating || self.is_namespace_ending(namespace) => Presence::Ending,
            (Some(entry), Some(facts)) => Presence::Present { uid: entry.profile().details().uid, facts },
            (None, _) if !self.store.has_overflowed => Presence::Absent,
            _ => Presence::Hidden,
        }
    }

    pub(crate) fn is_namespace_ending(&self, namespace: Text<'_>) -> bool {
        self.is_ending(self.store.key(Resource::Namespaces, b"", namespace))
    }

    /// Whether a Service, or its whole namespace, was last seen deleted or on its way.
    pub(crate) fn is_being_deleted(&self, namespace: Text<'_>, service: Text<'_>) -> bool {
        self.is_ending(self.store.key(Resource::Services, namespace, service)) || self.is_namespace_ending(namespace)
    }

    fn is_ending(&self, key: Key) -> bool {
        self.store.get(key).is_some_and(|entry| entry.is_terminating || entry.is_deleted())
    }

    /// Whether a watch of Services or workloads that is allowed has yet to catch up.
    pub(crate) fn is_backing_late(&self, namespace: Text<'_>) -> bool {
        Backing::RESOURCES
            .into_iter()
            .any(|resource| self.is_behind(resource, self.scope_key(resource, namespace), None))
    }

    /// The workloads that a Service selects, and that of its latest Pod, which `known` names. A selector alone misses
    /// a workload whose Pods are labelled as they run, as Patroni labels its leader.
    pub(crate) fn backers(&self, namespace: Text<'_>, service: Text<'_>, known: Lineage<'_>) -> Backers<'_> {
        let mut topics = SmallVec::new();
        let of_pods = (!known.workload.name.is_empty()).then(|| self.demand_of_lineage(namespace, known, &mut topics));

        let facts = self.backing.services.get(&self.store.key(Resource::Services, namespace, service));
        let selector = facts.map_or(&[][..], |facts| &facts.selector);
        let rarest = self.backing.rarest(selector);
        topics.extend(rarest);
        let matches = rarest.into_iter().flat_map(|label| self.live_members(label));
        let matches = matches.filter(|(_, facts)| selector.iter().all(|label| facts.labels.contains(label)));
        // A hook that failed long ago says nothing about the workload whose labels it shares.
        let matches = matches.filter(|(_, facts)| facts.asks != Asks::Unknown);
        let best = matches.max_by_key(|(_, facts)| {
            (facts.asks == Asks::Pods, facts.resource != Resource::Jobs, facts.created, &facts.name)
        });
        let of_selected = best.map(|(entry, facts)| self.demand_of_workload(entry, facts, &mut topics));
        Backers {
            demand: of_pods.max(of_selected).unwrap_or(Demand::Unknown),
            is_running_job: known.scaler.kind == b"Job" && matches!(of_pods, Some(Demand::Pods { .. })),
            selected: best.map(|(entry, facts)| self.lookup().lineage_of(facts.resource, &facts.name, entry)),
            topics,
        }
    }

    fn demand_of_lineage(&self, namespace: Text<'_>, known: Lineage<'_>, topics: &mut SmallVec<Topic, 4>) -> Demand {
        // The first release stored no scaler for a ReplicaSet or a Job.
        let Workload { kind, name } = if known.scaler.name.is_empty() { known.workload } else { known.scaler };
        let key = Resource::from_reference(b"", kind).map(|resource| self.store.key(resource, namespace, name));
        topics.extend(key);
        match key.and_then(|key| self.workload(key)) {
            Some((entry, facts)) => self.demand_of_workload(entry, facts, topics),
            None => {
                let owner = if kind == b"ReplicaSet" { known.workload } else { Workload { kind, name } };
                self.demand_of_siblings(siblings_topic(namespace, owner.kind, owner.name, &self.store), topics)
                    .unwrap_or(Demand::Unknown)
            }
        }
    }

    /// A ReplicaSet is one revision of its owner, so it asks for nothing only if the others ask for nothing too.
    fn demand_of_workload(&self, entry: &Entry, facts: &WorkloadFacts, topics: &mut SmallVec<Topic, 4>) -> Demand {
        let of_siblings = facts.siblings.and_then(|siblings| self.demand_of_siblings(siblings, topics));
        of_siblings.unwrap_or_else(|| own_demand(entry, facts))
    }

    fn demand_of_siblings(&self, siblings: Topic, topics: &mut SmallVec<Topic, 4>) -> Option<Demand> {
        topics.push(siblings);
        self.live_members(siblings).map(|(entry, facts)| own_demand(entry, facts)).max()
    }

    fn live_members(&self, topic: Topic) -> impl Iterator<Item = (&Entry, &WorkloadFacts)> {
        self.backing.members(topic).filter_map(|key| self.workload(key)).filter(|(entry, _)| !entry.is_deleted())
    }

    fn workload(&self, key: Key) -> Option<(&Entry, &WorkloadFacts)> {
        self.store.get(key).zip(self.backing.workloads.get(&key))
    }
}

/// A Job can be deleted the moment that it succeeds, so what asked for nothing still does once it is gone.
fn own_demand(entry: &Entry, facts: &WorkloadFacts) -> Demand {
    match facts.asks {
        Asks::NoPods => Demand::NoPods,
        Asks::Pods if !entry.is_deleted() => Demand::Pods { workload_created: facts.created },
        Asks::Pods | Asks::Unknown => Demand::Unknown,
    }
}
