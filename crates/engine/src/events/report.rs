//! All that an Event record will say, whether it is borrowed from a frame or from a fold.

use kubeweir_record::{Body, Context, Node, ObjectRef, Packed, RecordType, Severity, Text, Workload, pack_into};
use kubeweir_wire::event::Event;
use kubeweir_wire::{Position, Time};

use super::ledger::Rise;
use super::{object_ref, original};
use crate::context::{KeyFilter, LateFields};
use crate::publisher::{Draft, Observation, timestamp};
use crate::stored::Repeats;
use crate::turn::Turn;

#[derive(Debug, Clone, Copy)]
pub(super) struct Report<'a> {
    pub(super) numbers: Repeats,
    /// Of the Event itself.
    pub(super) uid: Text<'a>,
    name: Text<'a>,
    reason: Text<'a>,
    message: Text<'a>,
    reporter: Text<'a>,
    action: Text<'a>,
    reporting_instance: Text<'a>,
    pub(super) object: ObjectRef<'a>,
    related: ObjectRef<'a>,
    pub(super) context: Context<'a>,
    /// Packed, or empty if no format shows it.
    pub(super) original: Text<'a>,
}

impl<'a> Report<'a> {
    pub(super) fn new(event: &Event<'a>, message: Text<'a>, rise: Rise, seen: Observation) -> Self {
        Self {
            numbers: Repeats {
                delta: rise.delta.into(),
                count: event.occurrences(),
                first_seen: event.first_seen().map(Time::as_micros),
                last_seen: event.last_seen().map(Time::as_micros),
                observed_at: seen.at.as_micros(),
                epoch: seen.epoch.as_micros(),
                version: Position::parse(event.metadata.resource_version).map_or(0, |position| position.get() as u64),
                warning: is_warning(event.event_type),
                initial: seen.initial,
                combined: message.len() < event.message.len(),
                estimated: rise.is_estimated,
                in_series: event.series.is_some(),
                late: LateFields::NONE.0,
            },
            uid: event.metadata.uid,
            name: event.metadata.name,
            reason: event.reason,
            message,
            reporter: event.reporter(),
            action: event.action,
            reporting_instance: event.reporting_instance,
            object: object_ref(&event.involved_object),
            related: event.related.as_ref().map(object_ref).unwrap_or_default(),
            context: Context::default(),
            original: b"",
        }
    }

    pub(super) fn severity(&self) -> Severity {
        if self.numbers.warning { Severity::Warning } else { Severity::Info }
    }

    pub(super) fn publish(&self, record_type: RecordType, turn: &mut Turn<'_>) {
        let numbers = &self.numbers;
        let mut event = kubeweir_record::Event {
            reason: self.reason,
            message: self.message,
            reporter: self.reporter,
            delta: numbers.delta,
            count: numbers.count,
            first_seen: numbers.first_seen.map(Time::from_micros).map(timestamp),
            name: self.name,
            uid: self.uid,
            action: self.action,
            related: (self.related != ObjectRef::default()).then_some(self.related),
            reporting_instance: self.reporting_instance,
            combined: numbers.combined,
            estimated: numbers.estimated,
            original: None,
        };
        let original = turn.context.shows_originals.then(|| match self.original {
            b"" => original::infer(&event, self.object.namespace, numbers),
            packed => original::unpack(packed, numbers),
        });
        event.original = original.as_ref();
        let draft = Draft {
            record_type,
            cause: &[self.uid, &numbers.version.to_le_bytes(), &numbers.delta.to_le_bytes()],
            time: numbers.last_seen.map(Time::from_micros),
            severity: self.severity(),
            object: Some(self.object),
            context: self.context,
            late: LateFields(numbers.late),
            body: Body::Event(event),
        };
        let (at, epoch) = (Time::from_micros(numbers.observed_at), Time::from_micros(numbers.epoch));
        turn.publish_as_seen(&draft, Observation { at, initial: numbers.initial, epoch });
    }

    /// The texts, in their stored order. The context goes along, since its Pod may be gone by the end of the window.
    pub(super) fn pack_texts(&self) -> Vec<u8> {
        let reference = |r: ObjectRef<'a>| [r.api_version, r.kind, r.namespace, r.name, r.uid, r.field_path];
        let Context { workload, node, labels, annotations, namespace_labels, namespace_annotations } = self.context;
        let own = [self.uid, self.name, self.reason, self.message, self.reporter, self.action, self.reporting_instance];
        let place = [workload.kind, workload.name, node.name, node.zone];
        let maps = [labels.0, annotations.0, namespace_labels.0, namespace_annotations.0];
        let references = [self.object, self.related].map(reference);
        let original = Some(self.original).filter(|original| !original.is_empty());
        let all = || own.iter().chain(references.as_flattened()).chain(&place).chain(&maps).chain(&original).copied();
        let mut texts = Vec::with_capacity(all().map(|text| text.len() + 1).sum::<usize>() + 16);
        pack_into(&mut texts, all());
        texts
    }

    /// Packed texts, less the labels and annotations that `filter` does not publish.
    pub(super) fn refilter(numbers: Repeats, texts: &[u8], filter: &KeyFilter) -> Vec<u8> {
        let report = Report::unpack(numbers, texts);
        let context = report.context;
        let labels = [context.labels, context.namespace_labels].map(|map| filter.retain_labels(map));
        let annotations =
            [context.annotations, context.namespace_annotations].map(|map| filter.retain_annotations(map));
        let context = Context {
            labels: Packed(&labels[0]),
            namespace_labels: Packed(&labels[1]),
            annotations: Packed(&annotations[0]),
            namespace_annotations: Packed(&annotations[1]),
            ..context
        };
        Report { context, original: &original::refilter(report.original, filter), ..report }.pack_texts()
    }

    pub(super) fn packed_uid(texts: &[u8]) -> Text<'_> {
        Packed(texts).next().unwrap_or_default()
    }

    pub(super) fn unpack(numbers: Repeats, texts: &'a [u8]) -> Self {
        let mut texts = Packed(texts);
        let reference = |[api_version, kind, namespace, name, uid, field_path]: [Text<'a>; 6]| ObjectRef {
            api_version,
            kind,
            namespace,
            name,
            uid,
            field_path,
        };
        let [uid, name, reason, message, reporter, action, reporting_instance] = texts.fields();
        let (object, related) = (reference(texts.fields()), reference(texts.fields()));
        let [workload_kind, workload_name, node_name, zone] = texts.fields();
        let [labels, annotations, namespace_labels, namespace_annotations] = texts.fields().map(Packed);
        let context = Context {
            workload: Workload { kind: workload_kind, name: workload_name },
            node: Node { name: node_name, zone },
            labels,
            annotations,
            namespace_labels,
            namespace_annotations,
        };
        let [original] = texts.fields();
        Self {
            numbers,
            uid,
            name,
            reason,
            message,
            reporter,
            action,
            reporting_instance,
            object,
            related,
            context,
            original,
        }
    }
}

/// The API server lets a core Event have any type, and recorders write `Error`, `Critical` and the like.
fn is_warning(event_type: Text<'_>) -> bool {
    !["Normal", "", "Info", "Debug"].iter().any(|harmless| event_type.eq_ignore_ascii_case(harmless.as_bytes()))
}
