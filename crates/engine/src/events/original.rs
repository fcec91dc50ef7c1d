//! The rest of an Event, packed, for the formats that show it. A fold stores this layout.

use kubeweir_record::{Event as Reported, Original, Packed, Text, Timestamp, pack_into};
use kubeweir_wire::DecodeError;
use kubeweir_wire::event::Event;

use super::object_ref;
use crate::context::{Context, KeyFilter, MAX_MAP_BYTES};
use crate::stored::Repeats;

/// Enough for nearly every Event.
const USUAL_BYTES: usize = 256;

pub(super) fn pack(event: &Event<'_>, context: &Context) -> Result<Vec<u8>, DecodeError> {
    let (mut labels, mut annotations) = (Vec::new(), Vec::new());
    context.filter.pack_labels(&event.metadata.labels, MAX_MAP_BYTES, &mut labels)?;
    context.filter.pack_annotations(&event.metadata.annotations, MAX_MAP_BYTES, &mut annotations)?;
    let (owners, is_deleted) = context.standing(&object_ref(&event.involved_object));
    let times = [event.metadata.creation_timestamp, event.first_timestamp, event.last_timestamp, event.event_time];
    let times = times.map(|time| time.map(|time| time.as_micros().to_le_bytes()));
    let related_version = event.related.map_or(&b""[..], |related| related.resource_version);

    let mut packed = Vec::with_capacity(USUAL_BYTES);
    pack_into(&mut packed, [event.metadata.namespace, &labels, &annotations, event.event_type]);
    pack_into(&mut packed, [event.source.component, event.source.host, event.reporting_component]);
    pack_into(&mut packed, [event.involved_object.resource_version, related_version, owners.0]);
    pack_into(&mut packed, times.iter().map(|time| time.as_ref().map_or(&b""[..], |time| time)));
    pack_into(&mut packed, [&event.count.to_le_bytes()[..], &[is_deleted.into()]]);
    Ok(packed)
}

/// What [`pack`] made, less the labels and annotations that `filter` does not publish.
pub(super) fn refilter(packed: &[u8], filter: &KeyFilter) -> Vec<u8> {
    if packed.is_empty() {
        return Vec::new();
    }
    let mut rest = Packed(packed);
    let [namespace, labels, annotations] = rest.fields();
    let (labels, annotations) = (filter.retain_labels(Packed(labels)), filter.retain_annotations(Packed(annotations)));
    kubeweir_record::pack([namespace, &labels, &annotations].into_iter().chain(rest))
}

/// What each repeat changes comes from `latest`, since a fold packs its texts only once.
pub(super) fn unpack<'a>(packed: &'a [u8], latest: &Repeats) -> Original<'a> {
    let mut packed = Packed(packed);
    let [namespace, labels, annotations, event_type] = packed.fields();
    let [source_component, source_host, reporting_component] = packed.fields();
    let [object_version, related_version, owners] = packed.fields();
    let time = |bytes: Text<'_>| Some(Timestamp::from_micros(i64::from_le_bytes(bytes.try_into().ok()?)));
    let [created, first_timestamp, last_timestamp, event_time] = packed.fields().map(time);
    let [count, deleted] = packed.fields();
    let count = count.try_into().map_or(0, i32::from_le_bytes);
    let last_seen = latest.last_seen.map(Timestamp::from_micros);
    Original {
        namespace,
        resource_version: latest.version,
        created,
        labels: Packed(labels),
        annotations: Packed(annotations),
        event_type,
        source_component,
        source_host,
        reporting_component,
        first_timestamp,
        last_timestamp: if latest.in_series { last_timestamp } else { last_timestamp.and(last_seen) },
        event_time,
        count: if latest.in_series || latest.count == 1 { count } else { latest.count as i32 },
        series: latest.in_series.then_some((latest.count, last_seen)),
        object_version,
        related_version,
        owners: Packed(owners),
        is_deleted: deleted == [1],
    }
}

/// For repeats that were folded before a restart, while no format showed the original.
pub(super) fn infer<'a>(event: &Reported<'a>, namespace: Text<'a>, latest: &Repeats) -> Original<'a> {
    Original {
        namespace,
        resource_version: latest.version,
        created: event.first_seen,
        event_type: if latest.warning { b"Warning" } else { b"Normal" },
        source_component: event.reporter,
        reporting_component: event.reporter,
        first_timestamp: event.first_seen,
        last_timestamp: latest.last_seen.map(Timestamp::from_micros),
        count: latest.count as i32,
        ..Original::default()
    }
}
