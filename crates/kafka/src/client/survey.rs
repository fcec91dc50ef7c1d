//! Asking the brokers how far each partition reaches, and what lies in it. All of this needs only Describe.

use super::REQUEST_TIMEOUT;
use super::location::Location;
use super::native::{Admin, Found};
use crate::Settings;
use crate::protocol::{Extent, Landmark, Partition, Wanted};

/// Kafka's stand-ins for a timestamp.
const END: i64 = -1;
const LATEST_TIMESTAMP: i64 = -3;

/// Leaves out the partitions whose leaders do not answer.
pub(super) fn extents(admin: &Admin<'_>, settings: &Settings) -> Vec<Extent> {
    let mut partitions = Vec::new();
    for (topic, name) in settings.all_topics().enumerate() {
        // The brokers are not answering, and each further topic would cost another timeout.
        let Ok(metadata) = admin.client.fetch_metadata(Some(name), REQUEST_TIMEOUT) else { break };
        if let Ok(Location { layout: Some(layout), broker, .. }) = Location::of(&metadata)
            && let Ok(description) = admin.describe_topic(broker, name)
        {
            partitions.extend((0..layout.partitions).map(|index| (Partition { topic, index }, description.id)));
        }
    }
    let ends = list(admin, settings, partitions.iter().map(|&(partition, _)| (partition, END)));
    let extent = |((partition, topic_id), found): ((Partition, u128), Found)| {
        let leader_epoch = found.leader_epoch.try_into().ok();
        Some(Extent { partition, topic_id, leader_epoch, end: found.offset.try_into().ok()? })
    };
    partitions.into_iter().zip(ends).filter_map(extent).collect()
}

pub(super) fn landmarks(
    admin: &Admin<'_>,
    settings: &Settings,
    wanted: &[(Partition, Wanted)],
) -> Vec<(Partition, Landmark)> {
    let timestamps = wanted.iter().map(|&(partition, wanted)| match wanted {
        Wanted::Latest => (partition, LATEST_TIMESTAMP),
        Wanted::FirstSince(timestamp) => (partition, timestamp),
    });
    let landmark = |(&(partition, _), Found { offset, timestamp, .. })| {
        (timestamp >= 0).then_some((partition, Landmark { offset: offset.try_into().ok()?, timestamp }))
    };
    wanted.iter().zip(list(admin, settings, timestamps)).filter_map(landmark).collect()
}

fn list(admin: &Admin<'_>, settings: &Settings, wanted: impl Iterator<Item = (Partition, i64)>) -> Vec<Found> {
    let topics: Vec<_> = settings.all_topics().collect();
    let wanted: Vec<_> = wanted.map(|(at, timestamp)| (topics[at.topic], at.index, timestamp)).collect();
    admin.list_offsets(&wanted).inspect_err(|cause| tracing::debug!(%cause, "no offsets")).unwrap_or_default()
}
