//! A Service's endpoints across all its slices, and how they have changed.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use kubeweir_record::{EndpointChange, EndpointState};
use smallvec::SmallVec;

use super::slice::{Endpoint, Member};

#[derive(Debug, Default)]
pub(super) struct Roster {
    listings: HashTable<Listing>,
    hasher: RandomState,
    ready: usize,
    /// Each step since changes were last taken. They are netted then, so a move between slices is no change.
    steps: Transitions,
}

/// An endpoint that changes state is listed in the new one and then dropped from the old.
type Transitions = SmallVec<Transition, 2>;

#[derive(Debug)]
struct Listing {
    endpoint: Endpoint,
    /// How often it is listed in each state, best first.
    times: [u32; 4],
}

impl Listing {
    fn state(&self) -> EndpointState {
        EndpointState::ALL[self.times.iter().position(|&times| times > 0).unwrap_or(self.times.len())]
    }
}

#[derive(Debug)]
pub(super) struct Transition {
    pub(super) endpoint: Endpoint,
    from: EndpointState,
    pub(super) to: EndpointState,
}

impl Transition {
    pub(super) fn as_change(&self) -> EndpointChange<'_> {
        let [address, pod, node, zone] = self.endpoint.fields();
        EndpointChange { address, pod, node, zone, from: self.from, to: self.to }
    }
}

impl Roster {
    pub(super) fn ready(&self) -> usize {
        self.ready
    }

    pub(super) fn total(&self) -> usize {
        self.listings.len()
    }

    pub(super) fn add(&mut self, member: &Member) {
        self.update(member, |listing| {
            listing.times[member.state as usize] += 1;
            listing.endpoint = member.endpoint.clone();
        });
    }

    pub(super) fn remove(&mut self, member: &Member) {
        self.update(member, |listing| listing.times[member.state as usize] -= 1);
    }

    fn update(&mut self, member: &Member, change: impl FnOnce(&mut Listing)) {
        let identity = member.endpoint.identity();
        let is_it = |listing: &Listing| listing.endpoint.identity() == identity;
        let rehash = |listing: &Listing| self.hasher.hash_one(listing.endpoint.identity());
        let entry = self.listings.entry(self.hasher.hash_one(identity), is_it, rehash);
        let mut entry = entry.or_insert_with(|| Listing { endpoint: member.endpoint.clone(), times: [0; 4] });
        let from = entry.get().state();
        change(entry.get_mut());
        let to = entry.get().state();
        if from != to {
            self.ready =
                self.ready + usize::from(to == EndpointState::Ready) - usize::from(from == EndpointState::Ready);
            self.steps.push(Transition { endpoint: entry.get().endpoint.clone(), from, to });
        }
        if to == EndpointState::Absent {
            entry.remove();
        }
    }

    /// The net changes since the last call, in order of address.
    pub(super) fn take_changes(&mut self) -> Transitions {
        let mut changes = std::mem::take(&mut self.steps);
        changes.sort_by(|a, b| a.endpoint.identity().cmp(&b.endpoint.identity()));
        changes.dedup_by(|later, net| {
            let is_same_endpoint = later.endpoint.identity() == net.endpoint.identity();
            if is_same_endpoint {
                net.to = later.to;
                std::mem::swap(&mut net.endpoint, &mut later.endpoint);
            }
            is_same_endpoint
        });
        changes.retain(|change| change.from != change.to);
        changes
    }

    pub(super) fn discard_changes(&mut self) {
        self.steps = Transitions::new();
    }

    /// Every endpoint, as a change from absent.
    pub(super) fn snapshot(&self) -> Vec<Transition> {
        let arrival = |listing: &Listing| Transition {
            endpoint: listing.endpoint.clone(),
            from: EndpointState::Absent,
            to: listing.state(),
        };
        let mut all: Vec<_> = self.listings.iter().map(arrival).collect();
        all.sort_unstable_by(|a, b| a.endpoint.identity().cmp(&b.endpoint.identity()));
        all
    }
}
