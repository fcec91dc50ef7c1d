//! What the engine counts, as plain numbers for an exporter to publish.

use std::time::Duration;

use hashbrown::HashMap;
use kubeweir_record::{Cause, Packed, RecordType, Severity, Text, pack_into};
use kubeweir_wire::{DecodeError, Resource, Scope, Time};

use crate::Limit;

/// Per batch. Further classes are counted as one, with an empty reason and kind.
const MAX_EVENT_CLASSES: usize = 1000;
/// Kubernetes allows a reason 128 bytes, but checks that for only one of its two Event APIs.
const MAX_LABEL_BYTES: usize = 128;
/// Per batch. Whatever a notice tells of is counted as well.
const MAX_NOTICES: usize = 16;

/// What happened while one batch was filled.
#[derive(Debug, Default)]
pub struct Tally {
    frames: [u64; Resource::ALL.len()],
    records: [u64; RecordType::ALL.len()],
    left_out: [u64; LeftOut::ALL.len()],
    dropped: [u64; Dropped::ALL.len()],
    /// By route, as far as any has counts.
    routes: Vec<RouteCounts>,
    context_missing: [u64; Resource::ALL.len()],
    over_limit: [u64; Limit::ALL.len()],
    occurrences: HashMap<Box<[u8]>, u64>,
    class: Vec<u8>,
    /// Repeats that were folded into a later record.
    pub folded: u64,
    /// Records of which some text was cut.
    pub truncated: u64,
    /// Events whose count could not be trusted.
    pub estimated: u64,
    /// When the earliest frame behind the batch's records arrived.
    pub earliest_arrival: Option<Time>,
    /// At most one for each record.
    pub timings: Vec<Timing>,
    /// Things to log.
    pub notices: Vec<Notice>,
}

/// Why a frame led to no record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeftOut {
    Undecodable,
    /// It changed nothing that records show.
    Unchanged,
    /// An Event was deleted, which is no occurrence.
    EventDeleted,
}

impl LeftOut {
    pub const ALL: [Self; 3] = [Self::Undecodable, Self::Unchanged, Self::EventDeleted];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Undecodable => "undecodable",
            Self::Unchanged => "unchanged",
            Self::EventDeleted => "event_deleted",
        }
    }
}

/// Why a record was not published.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dropped {
    NotSelected,
    Ignored,
    Route,
    /// Its format has no shape for its type.
    Format,
}

impl Dropped {
    pub const ALL: [Self; 4] = [Self::NotSelected, Self::Ignored, Self::Route, Self::Format];

    pub const fn name(self) -> &'static str {
        match self {
            Self::NotSelected => "not_selected",
            Self::Ignored => "ignored",
            Self::Route => "route",
            Self::Format => "format",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RouteCounts {
    /// Records that the route decided on.
    pub matches: u64,
    /// Records on which its condition failed to give an answer.
    pub failures: u64,
}

/// A kind of Event. Its texts come from the cluster: they may be many, and need not be UTF-8.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EventClass<'a> {
    /// That of the Event's records.
    pub severity: Severity,
    pub reason: Text<'a>,
    pub kind: Text<'a>,
}

/// Something that has ended, and how long it took.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Timing {
    Outage { cause: Cause, lasted: Duration },
    Volume { operation: Operation, attacher: String, took: Duration },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Attach,
    Detach,
}

impl Operation {
    pub const ALL: [Self; 2] = [Self::Attach, Self::Detach];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Attach => "attach",
            Self::Detach => "detach",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Notice {
    /// An object was passed over. `name` is `namespace/name`, if that much could be read.
    Undecodable { resource: Resource, name: Option<String>, error: DecodeError },
    /// Records go out without this context, whose first list is taking too long.
    ContextLate(Scope),
    /// The published [`RecordType::StreamGap`].
    Gap { scope: Scope, recovered: u64 },
    /// It has been passed since the last such notice, which was at least a minute ago.
    OverLimit(Limit),
    /// The first time that a route's condition failed.
    RouteFailed { route: String, cause: String },
}

/// The size of what the engine holds, and what is wrong in the cluster now.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Gauges {
    /// Those that exist, and those deleted but still remembered.
    pub events: usize,
    pub series: usize,
    pub series_with_repeats: usize,
    pub services: usize,
    pub endpoints: usize,
    pub ingresses: usize,
    pub attachments: usize,
    pub context_objects: usize,
    pub queued_frames: usize,
    /// In the order of [`Cause::ALL`].
    pub services_down: [usize; Cause::ALL.len()],
    /// In the order of [`Operation::ALL`].
    pub volumes_stuck: [usize; Operation::ALL.len()],
    /// Those whose latest try failed, in the order of [`Operation::ALL`].
    pub volumes_failed: [usize; Operation::ALL.len()],
}

impl Tally {
    /// Objects seen, in lists and watches.
    pub fn frames(&self, resource: Resource) -> u64 {
        self.frames[resource as usize]
    }

    pub fn records(&self, record_type: RecordType) -> u64 {
        self.records[record_type as usize]
    }

    pub fn left_out(&self, reason: LeftOut) -> u64 {
        self.left_out[reason as usize]
    }

    pub fn dropped(&self, reason: Dropped) -> u64 {
        self.dropped[reason as usize]
    }

    /// By index into [`Settings::routes`](crate::Settings::routes).
    pub fn route(&self, route: usize) -> RouteCounts {
        self.routes.get(route).copied().unwrap_or_default()
    }

    /// Frames that went ahead without an object of this resource.
    pub fn context_missing(&self, resource: Resource) -> u64 {
        self.context_missing[resource as usize]
    }

    /// The things that were let go or turned away because of this limit.
    pub fn over_limit(&self, limit: Limit) -> u64 {
        self.over_limit[limit as usize]
    }

    /// The occurrences that the cluster recorded, whether published yet or folded.
    pub fn occurrences(&self) -> impl Iterator<Item = (EventClass<'_>, u64)> {
        self.occurrences.iter().map(|(class, &count)| {
            let [warning, reason, kind] = Packed(class).fields();
            let severity = if warning.is_empty() { Severity::Info } else { Severity::Warning };
            (EventClass { severity, reason, kind }, count)
        })
    }

    pub fn clear(&mut self) {
        let (mut occurrences, class) = (std::mem::take(&mut self.occurrences), std::mem::take(&mut self.class));
        occurrences.clear();
        *self = Self { occurrences, class, ..Self::default() };
    }

    pub(crate) fn count_frame(&mut self, resource: Resource) {
        self.frames[resource as usize] += 1;
    }

    pub(crate) fn count_records(&mut self, record_type: RecordType, records: u32) {
        self.records[record_type as usize] += u64::from(records);
    }

    pub(crate) fn leave_out(&mut self, reason: LeftOut) {
        self.left_out[reason as usize] += 1;
    }

    pub(crate) fn count_drop(&mut self, reason: Dropped) {
        self.dropped[reason as usize] += 1;
    }

    pub(crate) fn route_mut(&mut self, route: usize) -> &mut RouteCounts {
        self.routes.resize(self.routes.len().max(route + 1), RouteCounts::default());
        &mut self.routes[route]
    }

    pub(crate) fn miss_context(&mut self, resource: Resource) {
        self.context_missing[resource as usize] += 1;
    }

    pub(crate) fn count_over_limit(&mut self, limit: Limit, things: usize) {
        self.over_limit[limit as usize] += things as u64;
    }

    pub(crate) fn time_volume(&mut self, operation: Operation, attacher: Text<'_>, took: Duration) {
        let attacher = String::from_utf8_lossy(label(attacher)).into_owned();
        self.timings.push(Timing::Volume { operation, attacher, took });
    }

    pub(crate) fn count_occurrences(&mut self, class: EventClass<'_>, delta: u32) {
        let warning: Text<'_> = if class.severity == Severity::Warning { b"!" } else { b"" };
        self.class.clear();
        let texts = [warning, class.reason, class.kind].map(label);
        pack_into(&mut self.class, texts);
        if self.occurrences.len() >= MAX_EVENT_CLASSES && !self.occurrences.contains_key(self.class.as_slice()) {
            self.class.truncate(1 + warning.len());
        }
        match self.occurrences.get_mut(self.class.as_slice()) {
            Some(count) => *count += u64::from(delta),
            None => _ = self.occurrences.insert(self.class.as_slice().into(), delta.into()),
        }
    }

    pub(crate) fn notify(&mut self, notice: Notice) {
        if self.notices.len() < MAX_NOTICES {
            self.notices.push(notice);
        }
    }
}

fn label(text: Text<'_>) -> Text<'_> {
    &text[..text.len().min(MAX_LABEL_BYTES)]
}
