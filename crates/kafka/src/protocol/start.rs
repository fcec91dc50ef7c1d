//! Taking over a state topic, to carry on from it.

use xxhash_rust::xxh3::xxh3_64;

use super::Broker;
use super::plan::{Limits, Plan};
use super::scan::Scan;
use crate::state::{Generation, Head, HeadBody};
use crate::{Delivery, Error, Settings, StateError};

/// A state topic whose head now names this writer.
pub(super) struct Claim {
    pub(super) head: Head,
    pub(super) state: Vec<u8>,
    pub(super) predecessor: Option<Predecessor>,
    /// The generation that this writer's snapshots count up from.
    pub(super) generation: Generation,
    /// The most that a message may take in each topic, with the state topic last.
    pub(super) topic_limits: Vec<usize>,
}

/// The writer of the head that was taken over, and how far it had come.
#[derive(Clone, Copy, Debug)]
pub(super) struct Predecessor {
    id: u64,
    commit: u64,
}

impl Predecessor {
    /// Whether it had written `head` by then. A later head of its own would mean that it has taken the topic back.
    pub(super) fn wrote(self, head: &Head) -> bool {
        head.writer == self.id && head.commit <= self.commit
    }
}

/// How much of the stored state a check reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Enough to tell whose it is, which is all that can keep a writer from starting.
    Head,
    /// All of it, to tell whether it is damaged.
    Whole,
}

/// Inspects the state, fences its last writer, reads what that one left, and moves the head. A state that is damaged
/// gives way to an empty one, whose head records the loss.
pub(super) fn claim(settings: &Settings, id: u64, barrier: &[u8], broker: &mut impl Broker) -> Result<Claim, Error> {
    let topic_limits = broker.prepare(settings)?;
    let limits = Limits::new(settings, &topic_limits);
    let mut scan = Scan::inspect(settings, broker)?;
    scan.fence(barrier, settings, broker)?;
    let scan = scan.widened_if_damaged(settings, broker)?;
    let (found, lost_since) = match scan.verified_head(settings) {
        Err(Error::State(StateError::Damaged { topic, damage })) => {
            tracing::warn!(topic, damage, "the stored state is damaged; going on as at a first start");
            (None, Some(0))
        }
        verified => (verified?, None),
    };
    let generation = first_generation(&scan, barrier);

    // An unfenced predecessor may still be writing to its generation, so without transactions take a copy.
    let kept = found.as_ref().filter(|_| settings.delivery == Delivery::ExactlyOnce);
    let stale_keys = scan.replica.stale_keys(kept);
    let mut head = match kept {
        Some(head) => head.clone(),
        None => {
            let body = HeadBody { offset: broker.end_offset()?, ..HeadBody::default() };
            Head { generation, format: settings.format, body }
        }
    };
    let mut owner = settings.owner.clone();
    let mut state = Vec::new();
    if let Some(found) = &found {
        owner.cluster_uid = owner.cluster_uid.or_else(|| found.owner.as_ref()?.cluster_uid.clone());
        head.format = found.format;
        head.body.commit = found.commit;
        head.body.snapshot_bytes = found.snapshot_bytes;
        head.body.read_from = found.read_from;
        head.body.told_until = found.told_until;
        state = scan.replica.into_state(found);
    }
    head.body.owner = Some(owner);
    head.body.writer = id;
    head.body.commit += 1;
    head.body.lost_since = lost_since.or_else(|| found.as_ref()?.lost_since);

    let copy: &[&[u8]] = if kept.is_some() { &[] } else { &[&state] };
    let head = Plan::new(head, copy, stale_keys, limits).run(copy, broker)?;
    let predecessor = found.map(|found| Predecessor { id: found.writer, commit: found.commit });
    Ok(Claim { head, state, predecessor, generation, topic_limits })
}

/// Refuses what [`claim`] would, and damage too, but only reads. Returns whether any state is stored.
pub(crate) fn inspect(settings: &Settings, depth: Depth, broker: &mut impl Broker) -> Result<bool, Error> {
    let head = match depth {
        Depth::Head => Scan::tail(broker)?.own_head(settings)?,
        Depth::Whole => Scan::inspect(settings, broker)?.verified_head(settings)?,
    };
    Ok(head.is_some_and(|head| head.owner.is_some()))
}

/// Named after the barrier, so that no other writer or attempt ever writes to its keys.
pub(super) fn first_generation(scan: &Scan, barrier: &[u8]) -> Generation {
    Generation { term: scan.replica.next_term(), writer: xxh3_64(barrier) as u32, snapshot: 0 }
}
