//! The record for one transition of an attachment.

use std::time::Duration;

use kubeweir_record::{Body, ObjectRef, Packed, RecordType, Severity, Text, Volume, VolumeError, Workload};
use kubeweir_wire::{Resource, Time};

use crate::Operation;
use crate::context::LateFields;
use crate::publisher::Draft;
use crate::stored::{Attachment, Phase};
use crate::turn::Turn;

impl Attachment {
    /// What it is in the middle of.
    pub(super) fn operation(&self) -> Option<Operation> {
        match self.phase() {
            Phase::Attaching => Some(Operation::Attach),
            Phase::Attached => None,
            Phase::Detaching => Some(Operation::Detach),
        }
    }

    pub(super) fn under_way_since(&self) -> Option<Time> {
        self.operation().map(|_| Time::from_micros(self.began))
    }

    /// Whether a timer that started at `began` still has something to report.
    pub(super) fn is_timed_from(&self, began: Time) -> bool {
        self.under_way_since() == Some(began) && !self.stuck
    }

    /// How long its attach or detach has taken by `end`.
    pub(super) fn taken(&self, end: Option<Time>) -> Option<Duration> {
        end.map(|end| end.since(Time::from_micros(self.began)))
    }

    pub(super) fn publish(&self, transition: Transition<'_>, turn: &mut Turn<'_>) {
        let Transition { record_type, version, time, taken } = transition;
        let mut lookup = turn.context.lookup();
        let volume = lookup.volume(&self.volume);
        let [kind, name] = Packed(&self.workload).fields();
        let workload = if name.is_empty() { volume.context.workload } else { Workload { kind, name } };
        let node = lookup.node(&self.node);
        let late = if name.is_empty() { lookup.late() } else { lookup.late().without(LateFields::WORKLOAD) };
        let (resource, name, uid) = match self.volume.is_empty() {
            true => (Resource::VolumeAttachments, &self.name[..], &self.uid[..]),
            false => (Resource::PersistentVolumes, &self.volume[..], volume.uid),
        };
        let (api_version, kind) = (resource.api_version().as_bytes(), resource.kind().as_bytes());
        let is_stuck = record_type == RecordType::VolumeStuck;
        let is_trouble =
            is_stuck || matches!(record_type, RecordType::VolumeAttachFailed | RecordType::VolumeDetachFailed);
        let error = self.error.as_ref().filter(|_| is_trouble);
        let body = Volume {
            attachment: &self.name,
            attacher: &self.attacher,
            storage_class: volume.storage_class,
            handle: if self.inline_handle.is_empty() { volume.handle } else { &self.inline_handle },
            claim: volume.claim,
            operation: self.operation().filter(|_| is_stuck).map_or("", Operation::name),
            taken,
            error: error.map(|error| VolumeError { message: &error.message, code: error.code }),
        };
        turn.publish(&Draft {
            record_type,
            cause: &[&self.uid, version],
            time,
            severity: if is_trouble { Severity::Warning } else { Severity::Info },
            object: Some(ObjectRef { api_version, kind, name, uid, ..ObjectRef::default() }),
            context: kubeweir_record::Context { workload, node, ..volume.context },
            late,
            body: Body::Volume(body),
        });
        let has_ended = matches!(record_type, RecordType::VolumeAttached | RecordType::VolumeDetached);
        if let (true, Some(operation), Some(took)) = (has_ended, self.operation(), taken) {
            turn.out.tally.time_volume(operation, &self.attacher, took);
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Transition<'a> {
    pub(super) record_type: RecordType,
    /// The resourceVersion that tells it from the attachment's other records of its type.
    pub(super) version: Text<'a>,
    pub(super) time: Option<Time>,
    pub(super) taken: Option<Duration>,
}
