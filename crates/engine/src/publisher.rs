//! Gives each record its envelope: `id`, `seq` and times. Then it goes where its route says.

use kubeweir_record::{Body, Context, Id, ObjectRef, Record, RecordType, Severity, Text, Timestamp, pack_into};
use kubeweir_wire::Time;
use xxhash_rust::xxh3::xxh3_128;

use crate::content::pack_content;
use crate::context::LateFields;
use crate::routing::Router;
use crate::{Batch, Settings};

/// `seq` follows the clock so that it rises across a reset. A replayed clock can say anything, so it is followed only
/// this far, which leaves 2^50 records before JSON readers lose precision at 2^53.
const LATEST_SEQ_FROM_CLOCK: i64 = (1 << 53) - (1 << 50);
/// A stored `seq` above this is damage: half of those records would take years at any rate.
pub(crate) const LATEST_STORED_SEQ: u64 = (1 << 53) - (1 << 49);

/// A record, as far as its source knows it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Draft<'a> {
    pub(crate) record_type: RecordType,
    /// What tells it from every other record of its type: as a rule the write behind it. It comes from the
    /// cluster and the stored state, never from the clock, so that a change has one id however often it is published.
    pub(crate) cause: &'a [Text<'a>],
    /// When it happened, if the object says so.
    pub(crate) time: Option<Time>,
    pub(crate) severity: Severity,
    pub(crate) object: Option<ObjectRef<'a>>,
    pub(crate) context: Context<'a>,
    /// What `context` would have had, if its watches had caught up.
    pub(crate) late: LateFields,
    pub(crate) body: Body<'a>,
}

/// How the engine came to know of something.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Observation {
    pub(crate) at: Time,
    pub(crate) initial: bool,
    /// When ids last had to start afresh, as after a restore of the cluster, which uses resourceVersions again.
    pub(crate) epoch: Time,
}

#[derive(Debug)]
pub(crate) struct Publisher {
    pub(crate) last_seq: u64,
    /// How many records it was given, whether or not the config dropped them.
    pub(crate) drafts: u64,
    router: Router,
    scratch: Vec<u8>,
}

impl Publisher {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self { last_seq: 0, drafts: 0, router: Router::new(&settings.routes), scratch: Vec::new() }
    }

    pub(crate) fn publish(&mut self, draft: &Draft<'_>, seen: Observation, settings: &Settings, out: &mut Batch) {
        self.drafts += 1;
        let record = Record {
            id: self.id(draft, seen, &settings.cluster),
            seq: (self.last_seq + 1).max(seen.at.as_micros().clamp(0, LATEST_SEQ_FROM_CLOCK).unsigned_abs()),
            record_type: draft.record_type,
            time: timestamp(draft.time.unwrap_or(seen.at)),
            observed_at: timestamp(seen.at),
            cluster: &settings.cluster,
            instance: settings.instance.as_deref().unwrap_or_default(),
            severity: draft.severity,
            initial: seen.initial,
            object: draft.object,
            context: draft.context,
            body: draft.body,
            part: None,
        };
        let destination = match self.router.route(&record, draft.late, settings, &mut out.tally) {
            Ok(destination) => destination,
            Err(reason) => return out.tally.count_drop(reason),
        };
        let written = out.push(&record, destination, settings.limit_for(destination.topics));
        self.last_seq = record.seq + u64::from(written.messages - 1);
        out.tally.count_records(draft.record_type, written.messages);
        out.tally.truncated += u64::from(written.truncated);
    }

    /// Unkeyed, so that a record that is published twice has the same id both times.
    fn id(&mut self, draft: &Draft<'_>, seen: Observation, cluster: &str) -> Id {
        self.scratch.clear();
        self.scratch.push(seen.initial.into());
        self.scratch.extend_from_slice(&seen.epoch.as_micros().to_le_bytes());
        pack_into(&mut self.scratch, [cluster.as_bytes(), draft.record_type.name().as_bytes()]);
        pack_into(&mut self.scratch, draft.cause.iter().copied());
        pack_content(&draft.body, &mut self.scratch);
        Id(xxh3_128(&self.scratch))
    }
}

pub(crate) fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_micros(time.as_micros())
}

/// A time as part of a [`Draft::cause`].
pub(crate) fn cause_time(time: Time) -> [u8; 8] {
    time.as_micros().to_le_bytes()
}
