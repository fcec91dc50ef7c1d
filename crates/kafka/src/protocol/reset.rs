//! Emptying a state topic, and telling beforehand whether its writer could be alive.

use super::Broker;
use super::plan::{Limits, Plan};
use super::scan::Scan;
use super::start::first_generation;
use crate::state::{Head, HeadBody};
use crate::{Error, Owner, Settings, StateError};

/// What a reset would erase.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub(crate) provenance: Provenance,
    /// The key and the value of the head, which every commit changes.
    pub(crate) head: Option<(Vec<u8>, Vec<u8>)>,
}

/// Which cluster's Lease the state was written under. Holding this cluster's keeps only its own writers away.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Provenance {
    ThisCluster,
    /// The head cannot be read, or a cluster's UID is hidden.
    Unknown,
    OtherCluster(StateError),
}

/// Only reads, and refuses what [`reset`] would.
pub(crate) fn target(settings: &Settings, broker: &mut impl Broker) -> Result<Target, Error> {
    require_topic(settings, broker)?;
    let scan = Scan::tail(broker)?;
    let provenance = match erasable_head(&scan, settings)? {
        None => Provenance::Unknown,
        Some(head) => match (head.check_owner(&settings.owner, &settings.state_topic), &head.owner) {
            (Err(other_cluster), _) => Provenance::OtherCluster(other_cluster),
            (Ok(()), Some(owner)) if owner.cluster_uid.is_none() || settings.owner.cluster_uid.is_none() => {
                Provenance::Unknown
            }
            (Ok(()), _) => Provenance::ThisCluster,
        },
    };
    Ok(Target { provenance, head: scan.replica.newest_head().map(|(key, value)| (key.clone(), value.clone())) })
}

/// Forgets the stored state, be it damaged, newer or a replaced cluster's. The caller holds the Lease, and knows that
/// no other cluster's writer is alive.
///
/// State that is known to be written under another Lease or cluster name is refused. `id` is random.
pub fn reset(settings: &Settings, id: u64, broker: &mut impl Broker) -> Result<(), Error> {
    let outcome = empty(settings, id, broker);
    broker.stop_reading();
    broker.disconnect();
    outcome
}

fn empty(settings: &Settings, id: u64, broker: &mut impl Broker) -> Result<(), Error> {
    require_topic(settings, broker)?;
    // No record is written, so no topic is created for one.
    let limits = Limits::new(settings, &broker.prepare(&Settings { topics: Vec::new(), ..settings.clone() })?);
    let mut scan = Scan::from(0, broker)?;
    erasable_head(&scan, settings)?;
    let barrier = id.to_be_bytes();
    scan.fence(&barrier, settings, broker)?;

    let body = HeadBody { writer: id, offset: broker.end_offset()?, ..HeadBody::default() };
    let head = Head { generation: first_generation(&scan, &barrier), format: settings.format, body };
    Plan::new(head, &[], scan.replica.stale_keys(None), limits).run(&[], broker)?;
    Ok(())
}

/// `None` for a head that cannot be read.
fn erasable_head(scan: &Scan, settings: &Settings) -> Result<Option<Head>, Error> {
    let Ok(head) = scan.replica.head(settings) else { return Ok(None) };
    let head = head.ok_or_else(|| never_used(settings))?;
    head.check_owner(&Owner { cluster_uid: None, ..settings.owner.clone() }, &settings.state_topic)?;
    Ok(Some(head))
}

fn require_topic(settings: &Settings, broker: &mut impl Broker) -> Result<(), Error> {
    broker.has_state_topic()?.ok_or_else(|| never_used(settings))
}

/// Most likely the state that was meant is in another topic, and success would hide that.
fn never_used(settings: &Settings) -> Error {
    StateError::Empty { topic: settings.state_topic.clone() }.into()
}
