//! The highest count seen of every Event, as digests and numbers: 28 bytes each, and no text.
//!
//! Deleted Events are remembered for a while, since recorders create them again and carry on counting. Of those that
//! are forgotten a *horizon* remains: an unknown Event that began after it cannot have been counted before.
//! Forgetting is not journalled, because remembering more after a restart does no harm.

use std::collections::BTreeSet;
use std::time::Duration;

use kubeweir_wire::Time;

use super::identity::{EntryKey, Identity, Incarnation, Seconds, seconds};
use crate::digest::{DigestMap, Digester};
use crate::{StateError, stored};

const REMEMBER_DELETED_FOR: Duration = Duration::from_secs(24 * 3600);
const EVENTS_PER_PIECE: usize = 16_384;

/// An Event's entry, and where it is filed.
#[derive(Debug, Clone, Copy)]
pub(super) struct Known {
    key: EntryKey,
    entry: Entry,
}

/// What one write says.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sighting {
    pub(super) count: u32,
    pub(super) message: u64,
}

/// What one write adds.
#[derive(Debug, Clone, Copy)]
pub(super) struct Rise {
    pub(super) delta: u32,
    pub(super) is_estimated: bool,
    pub(super) is_same_message: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Entry {
    highest: u32,
    message: u32,
    incarnation: Incarnation,
    presence: Presence,
}

const _: () = assert!(size_of::<(EntryKey, Entry)>() == 28);

impl Entry {
    fn deleted_by(self, now: Time) -> Self {
        Self { presence: self.presence.deleted().map_or(Presence::deleted_at(now), Presence), ..self }
    }
}

/// One of two marks, or else the time of deletion. An enum would add a fifth to the ledger's size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Presence(Seconds);

impl Presence {
    const EXISTS: Self = Self(0);
    /// It existed, and the list under way has not shown it yet.
    const DOUBTED: Self = Self(1);

    fn deleted_at(now: Time) -> Self {
        Self(seconds(now).max(2))
    }

    fn deleted(self) -> Option<Seconds> {
        (self.0 > 1).then_some(self.0)
    }
}

/// One namespace's Events.
#[derive(Debug, Default)]
pub(super) struct Shelf {
    entries: DigestMap<Entry, EntryKey>,
    /// The first timestamps of the entries that the first release stored.
    first_release_firsts: BTreeSet<Seconds>,
    deleted: usize,
    horizon: Option<Seconds>,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    shelves: DigestMap<Shelf, u32>,
    /// Of the namespaces that have no shelf any more.
    horizon: Option<Seconds>,
    len: usize,
    deleted: usize,
    journal: stored::Events,
}

impl Ledger {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn deleted(&self) -> usize {
        self.deleted
    }

    /// Call [`Self::recount`] after forgetting from them.
    pub(super) fn shelves(&mut self) -> impl Iterator<Item = &mut Shelf> {
        self.shelves.values_mut()
    }

    pub(super) fn find(&self, identity: &Identity<'_>, digester: &mut Digester) -> Option<Known> {
        let shelf = self.shelves.get(&identity.namespace)?;
        let filed_at = |key| shelf.entries.get(&key).map(|&entry| Known { key, entry });
        filed_at(identity.name)
            .filter(|known| known.entry.incarnation.is_same(identity.incarnation))
            .or_else(|| filed_at(identity.incarnation.displaced_key(identity.name)))
            .or_else(|| identity.first_release_keys(&shelf.first_release_firsts, digester).find_map(filed_at))
    }

    /// `None` if the write says nothing new. With a `first_start`, an unknown Event's count is not taken on trust.
    pub(super) fn rise(
        &self,
        identity: &Identity<'_>,
        known: Option<Known>,
        sighting: Sighting,
        first_start: Option<Time>,
    ) -> Option<Rise> {
        if let Some(Known { entry, .. }) = known {
            let delta = sighting.count.saturating_sub(entry.highest);
            let is_same_message = entry.message == sighting.message as u32;
            return (delta > 0 || !is_same_message).then_some(Rise { delta, is_estimated: false, is_same_message });
        }
        let shelf = self.shelves.get(&identity.namespace);
        let mut horizon = self.horizon.max(shelf.and_then(|shelf| shelf.horizon));
        if identity.rewritten_since.is_some() {
            // Only whole seconds can be guessed, so the first release may have known it after all.
            horizon = horizon.max(shelf.and_then(|shelf| shelf.first_release_firsts.last().copied()));
        }
        let began = identity.rewritten_since.or(identity.first.map(seconds));
        // In whole seconds, or an Event made just after the first start would seem to precede it.
        let is_estimated =
            first_start.zip(began).is_some_and(|(start, began)| began < seconds(start) || Some(began) <= horizon);
        Some(Rise { delta: if is_estimated { 1 } else { sighting.count }, is_estimated, is_same_message: false })
    }

    /// Files the Event under its name. `known` is what [`Self::find`] returned.
    pub(super) fn record(&mut self, identity: &Identity<'_>, known: Option<Known>, sighting: Sighting, now: Time) {
        let &Identity { namespace, name, incarnation, .. } = identity;
        // A recorder can write a stale, lower count. Storing it would count the next rise twice.
        let highest = sighting.count.max(known.map_or(0, |known| known.entry.highest));
        let entry = Entry { highest, message: sighting.message as u32, incarnation, presence: Presence::EXISTS };
        let before = self.set(namespace, name, Some(entry));
        if before != Some(entry) && before != Some(Entry { presence: Presence::DOUBTED, ..entry }) {
            push(&mut self.journal, namespace, name, entry);
        }
        match known {
            Some(known) if known.key == name => return,
            Some(Known { key, entry }) => {
                self.set(namespace, key, None);
                push(&mut self.journal, namespace, key, Entry { highest: 0, ..entry });
            }
            None => {}
        }
        if let Some(namesake) = before {
            self.put(namespace, namesake.incarnation.displaced_key(name), namesake.deleted_by(now));
        }
    }

    pub(super) fn delete(&mut self, identity: &Identity<'_>, Known { key, entry }: Known, now: Time) {
        self.put(identity.namespace, key, Entry { presence: Presence::deleted_at(now), ..entry });
    }

    fn put(&mut self, namespace: u32, key: EntryKey, entry: Entry) {
        self.set(namespace, key, Some(entry));
        push(&mut self.journal, namespace, key, entry);
    }

    /// Sets or removes an entry, and returns what it was.
    fn set(&mut self, namespace: u32, key: EntryKey, after: Option<Entry>) -> Option<Entry> {
        let shelf = self.shelves.entry(namespace).or_default();
        let before = match after {
            Some(entry) => shelf.entries.insert(key, entry),
            None => shelf.entries.remove(&key),
        };
        let [was_deleted, is_deleted] =
            [before, after].map(|entry| usize::from(entry.is_some_and(|entry| entry.presence.deleted().is_some())));
        shelf.deleted = shelf.deleted + is_deleted - was_deleted;
        self.deleted = self.deleted + is_deleted - was_deleted;
        self.len = self.len + usize::from(after.is_some()) - usize::from(before.is_some());
        before
    }

    pub(super) fn doubt_all(&mut self) {
        let entries = self.shelves.values_mut().flat_map(|shelf| shelf.entries.values_mut());
        entries.filter(|entry| entry.presence == Presence::EXISTS).for_each(|entry| entry.presence = Presence::DOUBTED);
    }

    pub(super) fn delete_doubted(&mut self, now: Time) {
        for (&namespace, shelf) in &mut self.shelves {
            for (&event, entry) in shelf.entries.iter_mut().filter(|(_, entry)| entry.presence == Presence::DOUBTED) {
                entry.presence = Presence::deleted_at(now);
                shelf.deleted += 1;
                self.deleted += 1;
                push(&mut self.journal, namespace, event, *entry);
            }
        }
    }

    pub(super) fn forget_old(&mut self, now: Time, max_spent: usize) {
        let long_ago = seconds(now - REMEMBER_DELETED_FOR);
        for shelf in self.shelves.values_mut().filter(|shelf| shelf.deleted > 0) {
            shelf.forget(now, |entry| entry.presence.deleted().is_some_and(|deleted| deleted < long_ago));
        }
        self.shelves
            .values_mut()
            .filter(|shelf| !shelf.first_release_firsts.is_empty())
            .for_each(Shelf::index_first_release);
        // A recent horizon stays on its shelf, where it casts no doubt on other namespaces.
        let spent = self.shelves.iter().filter(|(_, shelf)| shelf.entries.is_empty());
        let mut spent: Vec<_> = spent.map(|(&namespace, shelf)| (shelf.horizon, namespace)).collect();
        spent.sort_unstable();
        let old = spent.partition_point(|&(horizon, _)| horizon < Some(long_ago));
        for (horizon, namespace) in &spent[..old.max(spent.len().saturating_sub(max_spent))] {
            self.horizon = self.horizon.max(*horizon);
            self.shelves.remove(namespace);
        }
        self.recount();
    }

    pub(super) fn recount(&mut self) {
        self.len = self.shelves.values().map(|shelf| shelf.entries.len()).sum();
        self.deleted = self.shelves.values().map(|shelf| shelf.deleted).sum();
    }

    pub(super) fn take_journal(&mut self) -> stored::Objects {
        stored::Objects { events: Some(std::mem::take(&mut self.journal)), ..stored::Objects::default() }
    }

    pub(super) fn store(&self, piece: &mut dyn FnMut(stored::Objects)) {
        let mut events = stored::Events::default();
        for (&namespace, shelf) in &self.shelves {
            for (&event, &entry) in &shelf.entries {
                push(&mut events, namespace, event, entry);
                if events.key.len() == EVENTS_PER_PIECE {
                    piece(stored::Objects { events: Some(std::mem::take(&mut events)), ..stored::Objects::default() });
                }
            }
        }
        let shelves = self.shelves.iter().map(|(&namespace, shelf)| (Some(namespace), shelf.horizon));
        let horizons = shelves.chain([(None, self.horizon)]);
        let horizons = horizons.filter_map(|(namespace, first)| Some(stored::Horizon { namespace, first: first? }));
        piece(stored::Objects { events: Some(events), horizons: horizons.collect(), ..stored::Objects::default() });
    }

    pub(super) fn load_entries(&mut self, objects: stored::Objects) -> Result<(), StateError> {
        let stored::Events { namespace, key, highest, message, first, deleted, mut marks } =
            objects.events.unwrap_or_default();
        if marks.is_empty() {
            marks.resize(key.len(), 0);
        }
        if [&namespace, &highest, &message, &first, &deleted, &marks].iter().any(|column| column.len() != key.len()) {
            return Err(StateError::invalid("table of Events"));
        }
        for (row, &event) in key.iter().enumerate() {
            let presence = Presence(deleted[row]);
            let incarnation = Incarnation { first: first[row], marks: marks[row] };
            let entry = Entry { highest: highest[row], message: message[row], incarnation, presence };
            self.set(namespace[row], EntryKey(event), (entry.highest > 0).then_some(entry));
        }
        for stored::Horizon { namespace, first } in objects.horizons {
            match namespace {
                Some(namespace) => self.shelves.entry(namespace).or_default().horizon = Some(first),
                None => self.horizon = Some(first),
            }
        }
        Ok(())
    }

    pub(super) fn index_first_release(&mut self) {
        self.shelves.values_mut().for_each(Shelf::index_first_release);
    }
}

impl Shelf {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn deleted(&self) -> usize {
        self.deleted
    }

    fn index_first_release(&mut self) {
        let incarnations = self.entries.values().map(|entry| entry.incarnation);
        self.first_release_firsts.clear();
        self.first_release_firsts.extend(incarnations.filter(|it| it.is_from_first_release()).map(|it| it.first));
    }

    fn forget(&mut self, now: Time, mut is_forgotten: impl FnMut(&Entry) -> bool) {
        for (_, entry) in self.entries.extract_if(|_, entry| is_forgotten(entry)) {
            self.deleted -= usize::from(entry.presence.deleted().is_some());
            // An Event dated in the future must not cast doubt on every Event until then.
            self.horizon =
                self.horizon.max(Some(entry.incarnation.first.min(entry.presence.deleted().unwrap_or(seconds(now)))));
        }
        if self.entries.len() < self.entries.capacity() / 4 {
            self.entries.shrink_to_fit();
        }
    }

    /// Forgets `count` entries: those deleted first, and then those that began first.
    pub(super) fn forget_earliest(&mut self, count: usize, now: Time) {
        let Some(last) = count.checked_sub(1) else { return };
        let rank = |entry: &Entry| {
            entry.presence.deleted().map_or((true, entry.incarnation.first), |deleted| (false, deleted))
        };
        let mut ranks: Vec<_> = self.entries.values().map(rank).collect();
        let (earlier, &mut last, _) = ranks.select_nth_unstable(last);
        let mut ties = 1 + earlier.iter().filter(|&&rank| rank == last).count();
        self.forget(now, |entry| match rank(entry) {
            rank if rank == last && ties > 0 => {
                ties -= 1;
                true
            }
            rank => rank < last,
        });
    }
}

fn push(events: &mut stored::Events, namespace: u32, key: EntryKey, entry: Entry) {
    events.namespace.push(namespace);
    events.key.push(key.0);
    events.highest.push(entry.highest);
    events.message.push(entry.message);
    events.first.push(entry.incarnation.first);
    events.marks.push(entry.incarnation.marks);
    events.deleted.push(entry.presence.deleted().unwrap_or(0));
}
