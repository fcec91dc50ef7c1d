//! Context objects by a digest of their name, with equal texts shared.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

use foldhash::quality::RandomState;
use hashbrown::HashSet;
use kubeweir_record::Text;
use kubeweir_wire::{Change, DecodeError, Resource, Time};

use super::profile::{Profile, Reading, cut};
use super::{KeyFilter, MAX_MAP_BYTES};
use crate::digest::DigestMap;
use crate::{Limit, Limits, Tally};

/// Events about a Pod keep coming after it is gone: a recorder may hold back the end of a series for twelve minutes.
const LINGER: Duration = Duration::from_secs(15 * 60);

/// The watch that an entry came from, and the latest of its lists at that time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Origin {
    pub(super) feed: u32,
    pub(super) list: u32,
}

#[derive(Debug, Clone)]
pub(super) struct Entry {
    profile: Arc<[u8]>,
    /// Of a Pod. It is apart from the profile, which would otherwise differ from Pod to Pod.
    node: Option<Arc<[u8]>>,
    uid: u64,
    /// The owner's key, if its resource is one that can be watched.
    pub(super) owner: Option<(Resource, Key)>,
    origin: Origin,
    deleted: Option<Time>,
    pub(super) is_terminating: bool,
}

impl Entry {
    pub(super) fn profile(&self) -> Profile<'_> {
        Profile(&self.profile)
    }

    pub(super) fn node(&self) -> Text<'_> {
        self.node.as_deref().unwrap_or_default()
    }

    /// The index of the watch that it came from.
    pub(super) fn feed(&self) -> usize {
        self.origin.feed as usize
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.deleted.is_some()
    }
}

pub(super) type Key = u64;

#[derive(Debug, Default)]
pub(super) struct Store {
    entries: DigestMap<Entry>,
    /// The name of the latest Pod to use each claim, and that Pod's key.
    claims: DigestMap<(Arc<[u8]>, Key)>,
    /// By feed.
    live: Vec<LiveEntries>,
    texts: Texts,
    limits: Limits,
    hasher: RandomState,
    scratch: [Vec<u8>; 2],
    keeps_owners: bool,
    /// An object has found no room, so one that is not here may exist all the same.
    pub(super) has_overflowed: bool,
}

/// How many of one feed's entries are not deleted. A list that shows them all again then needs no search for the rest,
/// which would read the entries of every namespace.
#[derive(Debug, Clone, Copy, Default)]
struct LiveEntries {
    list: u32,
    from_that_list: usize,
    from_earlier_lists: usize,
}

/// How an object came to be seen.
#[derive(Debug, Clone, Copy)]
pub(super) struct Arrival {
    pub(super) resource: Resource,
    pub(super) change: Change,
    pub(super) origin: Origin,
    pub(super) now: Time,
}

impl Store {
    pub(super) fn new(limits: Limits, keeps_owners: bool) -> Self {
        Self { limits, keeps_owners, ..Self::default() }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn key(&self, resource: Resource, namespace: Text<'_>, name: Text<'_>) -> Key {
        self.hasher.hash_one((resource as u8, if resource.is_namespaced() { namespace } else { b"" }, name))
    }

    pub(super) fn digest(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
    }

    /// The latest object of that name.
    pub(super) fn get(&self, key: Key) -> Option<&Entry> {
        self.entries.get(&key)
    }

    /// The object of that name and UID, even if another has taken the name since, as a StatefulSet's Pods do. With no
    /// UID, the latest.
    pub(super) fn get_referred(&self, key: Key, uid: Text<'_>) -> Option<&Entry> {
        if uid.is_empty() {
            return self.get(key);
        }
        let uid = self.hasher.hash_one(uid);
        self.get(key).filter(|entry| entry.uid == uid).or_else(|| self.get(self.key_of_replaced(key, uid)))
    }

    fn key_of_replaced(&self, key: Key, uid: u64) -> Key {
        self.hasher.hash_one((key, uid))
    }

    pub(super) fn claim_key(&self, namespace: Text<'_>, claim: Text<'_>) -> Key {
        self.hasher.hash_one((namespace, claim))
    }

    /// The Pod that uses a claim, and its name.
    pub(super) fn user_of(&self, claim: Key) -> Option<(&Entry, Text<'_>)> {
        let (name, pod) = self.claims.get(&claim)?;
        Some((self.get(*pod)?, name))
    }

    pub(super) fn observe(
        &mut self,
        reading: &Reading<'_>,
        Arrival { resource, change, origin, now }: Arrival,
        filter: &KeyFilter,
        tally: &mut Tally,
    ) -> Result<(), DecodeError> {
        let metadata = &reading.metadata;
        let key = self.key(resource, metadata.namespace, metadata.name);
        let is_full = self.entries.len() >= self.limits.context_objects;
        if is_full && !self.entries.contains_key(&key) {
            tally.count_over_limit(Limit::ContextObjects, 1);
            self.has_overflowed = true;
            return Ok(());
        }
        let [scratch, profile] = &mut self.scratch;
        reading.pack(filter, MAX_MAP_BYTES, scratch, profile)?;
        if self.keeps_owners {
            reading.append_owners(profile)?;
        }
        if self.texts.bytes >= self.limits.context_bytes && !self.texts.shared.contains(profile.as_slice()) {
            tally.count_over_limit(Limit::ContextBytes, 1);
            reading.pack(filter, 0, scratch, profile)?;
        }
        let entry = Entry {
            profile: self.texts.share(profile),
            node: Some(reading.pod.node_name).filter(|node| !node.is_empty()).map(|node| self.texts.share(cut(node))),
            uid: self.hasher.hash_one(reading.uid),
            owner: reading.owner.and_then(|owner| {
                let resource = Resource::from_reference(owner.api_version, owner.kind)?;
                Some((resource, self.key(resource, metadata.namespace, owner.name)))
            }),
            origin,
            deleted: (change == Change::Deleted).then_some(now),
            is_terminating: metadata.deletion_timestamp.is_some(),
        };
        let (uid, is_ending) = (entry.uid, entry.is_terminating || entry.is_deleted());
        *self.live_from(origin) += usize::from(!entry.is_deleted());
        let earlier = self.entries.insert(key, entry);
        if let Some(earlier) = earlier.as_ref().filter(|earlier| !earlier.is_deleted()) {
            *self.live_from(earlier.origin) -= 1;
        }
        if let Some(replaced) = earlier.filter(|earlier| earlier.uid != uid && !is_full) {
            let replaced = Entry { deleted: replaced.deleted.or(Some(now)), ..replaced };
            self.entries.insert(self.key_of_replaced(key, replaced.uid), replaced);
        }
        self.note_claims(reading, key, is_ending, tally)
    }

    fn note_claims(
        &mut self,
        reading: &Reading<'_>,
        pod: Key,
        is_ending: bool,
        tally: &mut Tally,
    ) -> Result<(), DecodeError> {
        let (namespace, name) = (reading.metadata.namespace, reading.metadata.name);
        for volume in reading.pod.volumes.iter() {
            let volume = volume?;
            let claim = match (volume.source.persistent_volume_claim, volume.source.ephemeral) {
                (Some(claim), _) => self.claim_key(namespace, claim.claim_name),
                (None, Some(_)) => self.claim_key(namespace, &[name, volume.name].join(&b'-')),
                (None, None) => continue,
            };
            match self.claims.get(&claim) {
                // A Pod on its way out does not take the claim back from its successor.
                Some(&(_, user)) if user == pod || is_ending => {}
                None if self.claims.len() >= self.limits.context_objects => {
                    tally.count_over_limit(Limit::ContextObjects, 1);
                }
                _ => _ = self.claims.insert(claim, (self.texts.share(cut(name)), pod)),
            }
        }
        Ok(())
    }

    /// The counts of a feed that has come as far as `origin`'s list at least.
    fn live_entries(&mut self, origin: Origin) -> &mut LiveEntries {
        let feed = origin.feed as usize;
        self.live.resize(self.live.len().max(feed + 1), LiveEntries::default());
        let live = &mut self.live[feed];
        if origin.list > live.list {
            live.list = origin.list;
            live.from_earlier_lists += std::mem::take(&mut live.from_that_list);
        }
        live
    }

    /// The count that a live entry of this origin is in.
    fn live_from(&mut self, origin: Origin) -> &mut usize {
        let live = self.live_entries(origin);
        if origin.list == live.list { &mut live.from_that_list } else { &mut live.from_earlier_lists }
    }

    /// Marks as deleted what a feed's latest list did not have.
    pub(super) fn retire_unlisted(&mut self, latest: Origin, now: Time) {
        if std::mem::take(&mut self.live_entries(latest).from_earlier_lists) == 0 {
            return;
        }
        let is_unlisted = |entry: &&mut Entry| entry.origin.feed == latest.feed && entry.origin.list != latest.list;
        self.entries.values_mut().filter(is_unlisted).for_each(|entry| _ = entry.deleted.get_or_insert(now));
    }

    pub(super) fn sweep(&mut self, now: Time) {
        let mut deletions: Vec<_> = self.entries.values().filter_map(|entry| entry.deleted).collect();
        let mut limit = now - LINGER;
        if let Some(surplus) = deletions.len().checked_sub(self.limits.deleted_context_objects + 1) {
            limit = limit.max(*deletions.select_nth_unstable(surplus).1);
        }
        self.entries.retain(|_, entry| entry.deleted.is_none_or(|deleted| deleted > limit));
        self.claims.retain(|_, (_, pod)| self.entries.contains_key(pod));
        self.texts.drop_unused();
    }
}

#[derive(Debug, Default)]
struct Texts {
    shared: HashSet<Arc<[u8]>>,
    bytes: usize,
}

impl Texts {
    fn share(&mut self, text: &[u8]) -> Arc<[u8]> {
        Arc::clone(self.shared.get_or_insert_with(text, |text| {
            self.bytes += text.len();
            text.into()
        }))
    }

    fn drop_unused(&mut self) {
        self.bytes -= self.shared.extract_if(|text| Arc::strong_count(text) == 1).map(|text| text.len()).sum::<usize>();
    }
}
