//! Notices a cluster that has gone back in time or been replaced, by what became of the Lease. No I/O.
//!
//! Only replicas write the Lease, and each reads it first. So however far the cluster's revision has come since a
//! restore, the first replica to lead finds the Lease older than it has seen it, or than the mark in the stored state.
//!
//! Taking the Lease gives it a new version, which would erase that evidence before the stored state has been read. So
//! the taker pins the version that it found in an annotation. The pin stays, through any number of holders, until one
//! of them has compared it with the stored mark and has committed what follows from that.

use k8s_openapi::api::coordination::v1::Lease;
use kubeweir_wire::{LeaseMark, Position};

use super::claim::{annotate, annotation};

const PINNED_VERSION: &str = "kubeweir/taken-at-version";

/// Evidence that positions from before it may mean nothing to the server, the weaker first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setback {
    /// The Lease is gone, or is a copy with another UID: it was deleted, or this is another cluster.
    Vanished,
    /// The Lease is older than it has been, as only a restore from backup makes it.
    Restored,
}

impl Setback {
    /// What has become of the Lease since the `stored` mark was taken from it.
    pub(super) fn between(stored: &LeaseMark, found: &LeaseMark) -> Option<Self> {
        // Even a Lease that was made anew has a later version, unless the cluster has gone back.
        if found.version < stored.version {
            Some(Self::Restored)
        } else {
            (found.uid != stored.uid).then_some(Self::Vanished)
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Lineage {
    pub(super) newest: Option<Position>,
    uid: Option<String>,
    /// Noticed since this process last took the Lease, and since any other wrote it.
    pub(super) setback: Option<Setback>,
}

impl Lineage {
    /// Judges a consistent read against `newest` as it was when that was sent, since a write may have overtaken it.
    pub(super) fn compare(&mut self, before: Option<Position>, found: Option<&Lease>) {
        let version = found.and_then(version);
        let uid = found.and_then(|lease| lease.metadata.uid.clone());
        let has_vanished = before.is_some() && (found.is_none() || uid != self.uid);
        if has_vanished || version < before {
            (self.newest, self.uid) = (version, uid);
            self.setback = Some(if has_vanished { Setback::Vanished } else { Setback::Restored });
        }
    }

    /// Returns whether `lease` is as new as any seen before.
    pub(super) fn follow(&mut self, lease: &Lease, is_own: bool) -> bool {
        let version = version(lease);
        if version > self.newest {
            (self.newest, self.uid) = (version, lease.metadata.uid.clone());
            // Whoever wrote it has dealt with what it found.
            self.setback.take_if(|_| !is_own);
        }
        version == self.newest
    }
}

pub(super) fn mark(lease: &Lease) -> Option<LeaseMark> {
    Some(LeaseMark { uid: lease.metadata.uid.clone()?, version: marked_version(lease)? })
}

/// Keeps the Lease's mark as it is now, whatever is written later.
pub(super) fn pin_mark(lease: &mut Lease) {
    annotate(lease, PINNED_VERSION, marked_version(lease).map(|version| version.to_string()));
}

pub(super) fn unpin_mark(lease: &mut Lease) {
    annotate(lease, PINNED_VERSION, None);
}

fn marked_version(lease: &Lease) -> Option<Position> {
    annotation(lease, PINNED_VERSION).and_then(|pinned| Position::parse(pinned.as_bytes())).or_else(|| version(lease))
}

fn version(lease: &Lease) -> Option<Position> {
    Position::parse(lease.metadata.resource_version.as_ref()?.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(version: u64) -> Lease {
        let mut lease = Lease::default();
        lease.metadata.resource_version = Some(version.to_string());
        lease
    }

    fn having_seen(version: u128) -> Lineage {
        Lineage { newest: Some(Position::new(version)), ..Lineage::default() }
    }

    #[test]
    fn only_a_lease_that_is_older_or_gone_is_a_setback() {
        let cases =
            [(Some(11), None), (Some(10), None), (Some(9), Some(Setback::Restored)), (None, Some(Setback::Vanished))];
        for (found, setback) in cases {
            let mut lineage = having_seen(10);
            lineage.compare(lineage.newest, found.map(at).as_ref());
            assert_eq!(lineage.setback, setback);
        }
    }

    #[test]
    fn a_copy_of_the_lease_is_a_setback_however_new() {
        let (mut lineage, mut copy) = (having_seen(10), at(99));
        copy.metadata.uid = Some("another".to_owned());
        lineage.compare(lineage.newest, Some(&copy));
        lineage.follow(&copy, true);
        assert_eq!(lineage.setback, Some(Setback::Vanished));
    }

    #[test]
    fn a_stored_mark_tells_a_restore_from_a_lease_that_was_deleted() {
        let mark = |uid: &str, version| LeaseMark { uid: uid.to_owned(), version: Position::new(version) };
        let since_stored = |found| Setback::between(&mark("ours", 10), &found);
        assert_eq!(since_stored(mark("ours", 10)), None);
        assert_eq!(since_stored(mark("ours", 9)), Some(Setback::Restored));
        assert_eq!(since_stored(mark("new", 9)), Some(Setback::Restored));
        assert_eq!(since_stored(mark("new", 11)), Some(Setback::Vanished));
    }

    #[test]
    fn a_read_that_a_write_overtook_is_no_setback() {
        let mut lineage = having_seen(10);
        let before = lineage.newest;
        lineage.follow(&at(11), true);
        lineage.compare(before, Some(&at(10)));
        assert!(!lineage.follow(&at(10), true));
        assert_eq!(lineage.setback, None);
    }

    #[test]
    fn a_setback_stands_until_another_process_writes_the_lease() {
        let mut lineage = having_seen(10);
        lineage.compare(lineage.newest, Some(&at(5)));
        lineage.follow(&at(5), false);
        lineage.follow(&at(6), true);
        assert_eq!(lineage.setback, Some(Setback::Restored));
        lineage.follow(&at(7), false);
        assert_eq!(lineage.setback, None);
    }
}
