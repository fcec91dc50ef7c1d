//! When two writes are of the same Event.
//!
//! They are if they have the same namespace and name, and either the same UID or the same first timestamp. Neither is
//! enough alone. A recorder that finds its Event expired creates it again, under a new UID, and carries on counting.
//! Other recorders keep the object, and rewrite its first timestamp with each repeat.
//!
//! The ledger files the latest Event of a name under that name, and each earlier one under the name and its first
//! timestamp. The first release filed every Event under another digest of those two, and stored no UID.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use kubeweir_record::Text;
use kubeweir_wire::event::Event;
use kubeweir_wire::{Change, Time};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::digest::Digester;
use crate::publisher::cause_time;

/// How many first timestamps are tried to find one Event of the first release. Events expire after an hour as a rule.
const MAX_GUESSES: usize = 7200;
/// How far a recorder's clock is taken to be behind the API server's, at most.
const MAX_SKEW_SECONDS: Seconds = 60;

/// Seconds since 1970.
pub(super) type Seconds = u32;

pub(super) fn seconds(time: Time) -> Seconds {
    time.as_seconds().clamp(0, Seconds::MAX.into()) as Seconds
}

/// What an entry is filed under. It is packed so that no padding follows the entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(C, packed(4))]
pub(super) struct EntryKey(pub(super) u64);

impl Hash for EntryKey {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.0);
    }
}

/// What tells apart the Events of one name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Incarnation {
    pub(super) first: Seconds,
    /// A digest of the UID in the high 22 bits, and in the low 10 one of the first timestamp's microseconds, which is
    /// never 0. An entry of the first release has neither.
    pub(super) marks: u32,
}

impl Incarnation {
    const MICROS_BITS: u32 = 0x3ff;

    pub(super) fn is_from_first_release(self) -> bool {
        self.marks == 0
    }

    pub(super) fn is_same(self, other: Self) -> bool {
        let uid = |it: Self| it.marks & !Self::MICROS_BITS;
        self.start() == other.start() || (uid(self) != 0 && uid(self) == uid(other))
    }

    /// Where it is filed once a later Event has taken its `name`.
    pub(super) fn displaced_key(self, name: EntryKey) -> EntryKey {
        EntryKey(xxh3_64_with_seed(&self.start().to_le_bytes(), name.0))
    }

    fn start(self) -> u64 {
        u64::from(self.first) << 32 | u64::from(self.marks & Self::MICROS_BITS)
    }
}

/// Which Event a write is of.
#[derive(Debug, Clone, Copy)]
pub(super) struct Identity<'a> {
    pub(super) namespace: u32,
    pub(super) name: EntryKey,
    pub(super) incarnation: Incarnation,
    /// `None` if the Event has no time at all.
    pub(super) first: Option<Time>,
    /// If an earlier write may have had another first timestamp, the Event's creation.
    pub(super) rewritten_since: Option<Seconds>,
    /// A watch showed an earlier write of it.
    was_seen: bool,
    path: [Text<'a>; 2],
}

impl<'a> Identity<'a> {
    pub(super) fn of(event: &Event<'a>, change: Option<Change>, digester: &mut Digester) -> Self {
        let (metadata, first) = (&event.metadata, event.first_seen());
        let path = [metadata.namespace, metadata.name];
        let name = digester.texts(path);
        // A prime, so that times in round milliseconds differ too.
        let micros = first.unwrap_or_default().as_micros().rem_euclid(1021) as u32 + 1;
        let uid = if metadata.uid.is_empty() { 0 } else { xxh3_64_with_seed(metadata.uid, name) as u32 };
        let marks = uid & !Incarnation::MICROS_BITS | micros;
        let created = metadata.creation_timestamp.map(seconds);
        // An honest first timestamp does not follow the creation.
        let may_be_rewritten = change != Some(Change::Added) && first.map(seconds) > created;
        Self {
            namespace: digester.text(metadata.namespace) as u32,
            name: EntryKey(name),
            incarnation: Incarnation { first: first.map_or(0, seconds), marks },
            first,
            rewritten_since: created.filter(|_| may_be_rewritten),
            was_seen: change == Some(Change::Modified),
            path,
        }
    }

    /// The keys under which the first release may have filed this Event, the likeliest first. `firsts` are the first
    /// timestamps of its entries in this namespace.
    ///
    /// If the recorder has rewritten the timestamp since, the one before is unknown. It is one of `firsts`, though.
    pub(super) fn first_release_keys(
        &self,
        firsts: &BTreeSet<Seconds>,
        digester: &mut Digester,
    ) -> impl Iterator<Item = EntryKey> {
        let own = firsts.contains(&self.incarnation.first).then(|| self.first.unwrap_or_default());
        // A list can also show a namesake of an Event that expired, which began before this one was created.
        let earliest = if self.was_seen {
            Some(0)
        } else {
            self.rewritten_since.map(|created| created.saturating_sub(MAX_SKEW_SECONDS))
        };
        let guesses = earliest.into_iter().flat_map(|earliest| firsts.range(earliest..).rev().take(MAX_GUESSES));
        let [namespace, name] = self.path;
        own.into_iter()
            .chain(guesses.map(|&first| Time::from_seconds(first.into())))
            .map(move |first| EntryKey(digester.texts([namespace, name, &cause_time(first)])))
    }
}
