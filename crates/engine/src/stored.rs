//! The state's format: a sequence of length-delimited [`Changes`], applied in order.
//!
//! A snapshot is the same thing, starting from nothing. Times are microseconds since 1970 unless they say otherwise,
//! and "packed" is the layout of [`kubeweir_record::Packed`]. Released state must open for ever: add fields, and never
//! change or reuse one.

use prost::{Enumeration, Message};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Changes {
    /// The key of every digest here. It is in the first message only.
    #[prost(bytes, tag = 1)]
    pub(crate) secret: Vec<u8>,
    #[prost(uint64, tag = 2)]
    pub(crate) last_seq: u64,
    #[prost(message, repeated, tag = 3)]
    pub(crate) streams: Vec<Stream>,
    /// Scopes that are no longer watched. If one comes back, it starts anew.
    #[prost(message, repeated, tag = 4)]
    pub(crate) forgotten: Vec<Scope>,
    #[prost(message, optional, tag = 5)]
    pub(crate) series: Option<Series>,
    /// Unset if it is as before.
    #[prost(message, optional, tag = 6)]
    pub(crate) lease_mark: Option<LeaseMark>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct LeaseMark {
    #[prost(string, tag = 1)]
    pub(crate) uid: String,
    #[prost(string, tag = 2)]
    pub(crate) version: String,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub(crate) struct Scope {
    #[prost(string, tag = 1)]
    pub(crate) resource: String,
    #[prost(string, optional, tag = 2)]
    pub(crate) namespace: Option<String>,
    #[prost(string, tag = 3)]
    pub(crate) label_selector: String,
    #[prost(string, tag = 4)]
    pub(crate) field_selector: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Stream {
    #[prost(message, required, tag = 1)]
    pub(crate) scope: Scope,
    #[prost(message, required, tag = 2)]
    pub(crate) progress: Progress,
    #[prost(message, required, tag = 3)]
    pub(crate) objects: Objects,
    /// Unset if nothing is owed.
    #[prost(message, optional, tag = 4)]
    pub(crate) owed: Option<Owed>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Owed {
    #[prost(int64, optional, tag = 1)]
    pub(crate) gap_from: Option<i64>,
    #[prost(uint32, tag = 2)]
    pub(crate) snapshot_shares: u32,
    #[prost(fixed64, tag = 3)]
    pub(crate) loss: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Progress {
    #[prost(enumeration = "Place", tag = 1)]
    pub(crate) place: i32,
    #[prost(string, tag = 2)]
    pub(crate) position: String,
    #[prost(bool, tag = 3)]
    pub(crate) missed_writes: bool,
    #[prost(uint64, tag = 4)]
    pub(crate) recovered: u64,
    #[prost(int64, tag = 5)]
    pub(crate) first_start: i64,
    #[prost(int64, tag = 6)]
    pub(crate) current_at: i64,
    #[prost(int64, tag = 7)]
    pub(crate) rewound_at: i64,
    #[prost(int64, tag = 8)]
    pub(crate) snapshots_until: i64,
    /// Unset in the state of the first release.
    #[prost(int64, optional, tag = 9)]
    pub(crate) complete_until: Option<i64>,
    #[prost(uint32, tag = 10)]
    pub(crate) clock_setbacks: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Enumeration)]
pub(crate) enum Place {
    New = 0,
    FirstList = 1,
    Relist = 2,
    At = 3,
}

/// What a stream knows of its resource. Only that resource's fields are set, and they apply in the order given here.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Objects {
    #[prost(message, optional, tag = 1)]
    pub(crate) events: Option<Events>,
    #[prost(message, repeated, tag = 2)]
    pub(crate) horizons: Vec<Horizon>,
    /// Each an encoded [`SliceEdit`].
    #[prost(bytes, repeated, tag = 3)]
    pub(crate) slices: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = 4)]
    pub(crate) services: Vec<Service>,
    /// Packed, four texts for each change: the Service's key, and in eight bytes each the resourceVersion, the number
    /// of changes since that version, and the time.
    #[prost(bytes, tag = 8)]
    pub(crate) last_changes: Vec<u8>,
    #[prost(message, repeated, tag = 5)]
    pub(crate) ingresses: Vec<Ingress>,
    #[prost(message, repeated, tag = 6)]
    pub(crate) attachments: Vec<Attachment>,
    /// The keys of Services, Ingresses or attachments that are gone.
    #[prost(bytes, repeated, tag = 7)]
    pub(crate) removed: Vec<Vec<u8>>,
    /// Whether a slice has been passed over since the last list began. Unset if that is as before.
    #[prost(bool, optional, tag = 15)]
    pub(crate) misses_slices: Option<bool>,
}

/// Events as columns of equal length. All but the digests then compress to almost nothing.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Events {
    #[prost(fixed32, repeated, tag = 1)]
    pub(crate) namespace: Vec<u32>,
    #[prost(fixed64, repeated, tag = 2)]
    pub(crate) key: Vec<u64>,
    /// 0 removes the entry.
    #[prost(uint32, repeated, tag = 3)]
    pub(crate) highest: Vec<u32>,
    #[prost(fixed32, repeated, tag = 4)]
    pub(crate) message: Vec<u32>,
    /// In seconds.
    #[prost(fixed32, repeated, tag = 5)]
    pub(crate) first: Vec<u32>,
    /// In seconds; 0 while it exists.
    #[prost(fixed32, repeated, tag = 6)]
    pub(crate) deleted: Vec<u32>,
    /// Digests of the UID and of the exact first timestamp. The first release wrote no such column.
    #[prost(fixed32, repeated, tag = 7)]
    pub(crate) marks: Vec<u32>,
}

/// The latest first timestamp, in seconds, of the Events forgotten in a namespace, or with none in any.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Horizon {
    #[prost(fixed32, optional, tag = 1)]
    pub(crate) namespace: Option<u32>,
    #[prost(fixed32, tag = 2)]
    pub(crate) first: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Series {
    /// The series whose window began, and in `until` when each ends, as the difference from the one before.
    #[prost(fixed64, repeated, tag = 1)]
    pub(crate) opened: Vec<u64>,
    #[prost(sint64, repeated, tag = 2)]
    pub(crate) until: Vec<i64>,
    #[prost(message, repeated, tag = 3)]
    pub(crate) folds: Vec<Fold>,
    /// The series whose repeats were published.
    #[prost(fixed64, repeated, tag = 4)]
    pub(crate) published: Vec<u64>,
}

/// A series' unpublished repeats.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Fold {
    #[prost(fixed64, tag = 1)]
    pub(crate) series: u64,
    #[prost(message, required, tag = 2)]
    pub(crate) repeats: Repeats,
    /// Packed: the texts of the record to be. Empty if they are as before.
    #[prost(bytes, tag = 3)]
    pub(crate) texts: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Repeats {
    #[prost(uint64, tag = 1)]
    pub(crate) delta: u64,
    #[prost(uint32, tag = 2)]
    pub(crate) count: u32,
    #[prost(int64, optional, tag = 3)]
    pub(crate) first_seen: Option<i64>,
    #[prost(int64, optional, tag = 4)]
    pub(crate) last_seen: Option<i64>,
    #[prost(int64, tag = 5)]
    pub(crate) observed_at: i64,
    #[prost(int64, tag = 6)]
    pub(crate) epoch: i64,
    /// The low bits of the latest write's resourceVersion.
    #[prost(uint64, tag = 7)]
    pub(crate) version: u64,
    #[prost(bool, tag = 8)]
    pub(crate) warning: bool,
    #[prost(bool, tag = 9)]
    pub(crate) initial: bool,
    #[prost(bool, tag = 10)]
    pub(crate) combined: bool,
    #[prost(bool, tag = 11)]
    pub(crate) estimated: bool,
    /// `count` and `last_seen` are those of the Event's `series`.
    #[prost(bool, tag = 12)]
    pub(crate) in_series: bool,
    /// The bits of the context fields that were late when the texts were packed.
    #[prost(uint32, tag = 13)]
    pub(crate) late: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SliceEdit {
    /// Packed: namespace, name, and a third text if it is a slice that names no Service.
    #[prost(bytes, tag = 1)]
    pub(crate) service: Vec<u8>,
    #[prost(bytes, tag = 2)]
    pub(crate) slice: Vec<u8>,
    #[prost(bool, tag = 3)]
    pub(crate) deleted: bool,
    /// Packed: name, number, protocol and application protocol of each. Unset if they are as before.
    #[prost(bytes, optional, tag = 4)]
    pub(crate) ports: Option<Vec<u8>>,
    #[prost(message, repeated, tag = 5)]
    pub(crate) removed: Vec<Member>,
    #[prost(message, repeated, tag = 6)]
    pub(crate) added: Vec<Member>,
    #[prost(int64, optional, tag = 7)]
    pub(crate) trigger_time: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Member {
    /// Packed: address, Pod, node and zone.
    #[prost(bytes, tag = 1)]
    pub(crate) endpoint: Vec<u8>,
    /// 0 ready, 1 draining, 2 not ready, 3 terminating.
    #[prost(uint32, tag = 2)]
    pub(crate) state: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Service {
    #[prost(bytes, tag = 1)]
    pub(crate) key: Vec<u8>,
    #[prost(bytes, tag = 2)]
    pub(crate) uid: Vec<u8>,
    /// Packed: kind and name of the workload, then of the object that sets its replicas.
    #[prost(bytes, tag = 3)]
    pub(crate) workload: Vec<u8>,
    #[prost(enumeration = "Health", tag = 4)]
    pub(crate) health: i32,
    #[prost(int64, tag = 5)]
    pub(crate) since: i64,
    /// 0 none ready, 1 no endpoints, 2 scaled to zero.
    #[prost(uint32, tag = 6)]
    pub(crate) cause: u32,
    /// What the id of its next `service.down` is made from.
    #[prost(fixed64, tag = 7)]
    pub(crate) outage: u64,
    /// The Service itself was 0 never seen, 1 seen, 2 seen with a selector and a slice, 3 told as deleted.
    #[prost(uint32, tag = 8)]
    pub(crate) sighting: u32,
    #[prost(bool, tag = 9)]
    pub(crate) is_asked_for: bool,
    #[prost(int64, optional, tag = 10)]
    pub(crate) starting_since: Option<i64>,
    #[prost(int64, optional, tag = 11)]
    pub(crate) gone_since: Option<i64>,
    /// The UID that the watch of Services showed at its latest review.
    #[prost(bytes, tag = 12)]
    pub(crate) reviewed_uid: Vec<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Enumeration)]
pub(crate) enum Health {
    Idle = 0,
    Up = 1,
    Settling = 2,
    Down = 3,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Ingress {
    /// Packed: namespace and name.
    #[prost(bytes, tag = 1)]
    pub(crate) key: Vec<u8>,
    #[prost(bytes, tag = 2)]
    pub(crate) uid: Vec<u8>,
    #[prost(bytes, tag = 3)]
    pub(crate) class: Vec<u8>,
    /// Packed, in order and without repeats, as are the next two.
    #[prost(bytes, tag = 4)]
    pub(crate) routes: Vec<u8>,
    #[prost(bytes, tag = 5)]
    pub(crate) tls: Vec<u8>,
    #[prost(bytes, tag = 6)]
    pub(crate) addresses: Vec<u8>,
    /// Packed: those that are published.
    #[prost(bytes, tag = 7)]
    pub(crate) labels: Vec<u8>,
    #[prost(bytes, tag = 8)]
    pub(crate) annotations: Vec<u8>,
    /// Packed: every annotation's key, and a digest of its value.
    #[prost(bytes, tag = 9)]
    pub(crate) annotation_digests: Vec<u8>,
    #[prost(bytes, tag = 10)]
    pub(crate) manager: Vec<u8>,
    /// Packed: each field manager, and the size of its entry.
    #[prost(bytes, tag = 11)]
    pub(crate) managers: Vec<u8>,
    #[prost(int64, optional, tag = 12)]
    pub(crate) written: Option<i64>,
    /// The resourceVersion of the latest write that made a record.
    #[prost(bytes, tag = 13)]
    pub(crate) version: Vec<u8>,
    /// It is deleted, and a finalizer holds it.
    #[prost(bool, tag = 14)]
    pub(crate) is_terminating: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Attachment {
    #[prost(bytes, tag = 1)]
    pub(crate) name: Vec<u8>,
    #[prost(bytes, tag = 2)]
    pub(crate) uid: Vec<u8>,
    #[prost(bytes, tag = 3)]
    pub(crate) attacher: Vec<u8>,
    #[prost(bytes, tag = 4)]
    pub(crate) node: Vec<u8>,
    #[prost(bytes, tag = 5)]
    pub(crate) volume: Vec<u8>,
    #[prost(bytes, tag = 6)]
    pub(crate) inline_handle: Vec<u8>,
    /// Packed: kind and name. The Pod is often long gone by the time that its volume is detached.
    #[prost(bytes, tag = 7)]
    pub(crate) workload: Vec<u8>,
    #[prost(enumeration = "Phase", tag = 8)]
    pub(crate) phase: i32,
    /// When the attach or detach began.
    #[prost(int64, tag = 9)]
    pub(crate) began: i64,
    #[prost(message, optional, tag = 10)]
    pub(crate) error: Option<VolumeError>,
    #[prost(bool, tag = 11)]
    pub(crate) stuck: bool,
    /// The resourceVersion at which it was first seen.
    #[prost(bytes, tag = 12)]
    pub(crate) first_version: Vec<u8>,
    /// The resourceVersion at which the attach or detach began.
    #[prost(bytes, tag = 13)]
    pub(crate) began_version: Vec<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Enumeration)]
pub(crate) enum Phase {
    Attaching = 0,
    Attached = 1,
    Detaching = 2,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct VolumeError {
    #[prost(bytes, tag = 1)]
    pub(crate) message: Vec<u8>,
    #[prost(int32, optional, tag = 2)]
    pub(crate) code: Option<i32>,
    /// The time of the try that was published. Unset in the state of the first release.
    #[prost(int64, optional, tag = 3)]
    pub(crate) time: Option<i64>,
}
