//! Events: every occurrence counted once, and repeats folded.
//!
//! The [`Ledger`] knows each Event object, and so how many occurrences a write adds. [`Series`] decides whether those
//! are published now or later.

mod flood;
mod identity;
mod ledger;
mod original;
mod report;
mod series;

use kubeweir_record::{ObjectRef, RecordType};
use kubeweir_wire::event::Event;
use kubeweir_wire::meta::ObjectReference;
use kubeweir_wire::{Change, Object, Resource, Time};

pub(crate) use self::flood::keep_within_limits;
use self::identity::Identity;
pub(crate) use self::ledger::Ledger;
use self::ledger::Sighting;
use self::report::Report;
pub(crate) use self::series::Series;
use crate::digest::Digester;
use crate::stream::{Neighbours, Step, Tracker};
use crate::turn::{Applied, NotApplied, Turn};
use crate::{EventClass, Gauges, LeftOut, Limits, StateError, stored};

/// What client-go puts before the latest message once it has merged ten similar Events.
const COMBINED_PREFIX: &[u8] = b"(combined from similar events): ";

impl Tracker for Ledger {
    fn apply(&mut self, change: Option<Change>, object: &Object, step: Step<'_, '_>) -> Result<Applied, NotApplied> {
        let Step { turn, series, neighbours, first_start } = step;
        let event = Event::of(object)?;
        let unchanged = Applied { position: event.metadata.position().ok(), was_news: false };
        let identity = Identity::of(&event, change, turn.digester);
        let known = self.find(&identity, turn.digester);
        if change == Some(Change::Deleted) {
            if let Some(known) = known {
                self.delete(&identity, known, turn.now);
            }
            turn.out.tally.leave_out(LeftOut::EventDeleted);
            return Ok(unchanged);
        }

        let message = event.message.strip_prefix(COMBINED_PREFIX).unwrap_or(event.message);
        let sighting = Sighting { count: event.occurrences(), message: turn.digester.text(message) };
        let trusts_count = turn.seen.initial || turn.is_replay();
        let Some(rise) = self.rise(&identity, known, sighting, (!trusts_count).then_some(first_start)) else {
            self.record(&identity, known, sighting, turn.now);
            turn.out.tally.leave_out(LeftOut::Unchanged);
            return Ok(unchanged);
        };

        let mut report = Report::new(&event, message, rise, turn.seen);
        if let Err(reason) = turn.settings.filter.admit(&report.object) {
            // Still remembered, so that a wider filter does not count it from the beginning.
            self.record(&identity, known, sighting, turn.now);
            turn.out.tally.count_drop(reason);
            return Ok(unchanged);
        }
        let series_key = series_key(&event, sighting.message, turn.digester);
        let (severity, reason, kind) = (report.severity(), event.reason, event.involved_object.kind);
        if !series.add_to_fold(series_key, &report, turn) {
            enrich(&mut report, &event, neighbours, turn)?;
            let original = turn.context.shows_originals.then(|| original::pack(&event, turn.context)).transpose()?;
            report.original = original.as_deref().unwrap_or_default();
            // With no window to go by, the same Event saying the same again is still a repeat.
            let is_repeat = turn.settings.window.is_zero() && rise.is_same_message;
            match series.open(series_key, turn) {
                true if !is_repeat => report.publish(RecordType::EventOccurred, turn),
                _ => series.fold(series_key, &report, turn),
            }
        }
        self.record(&identity, known, sighting, turn.now);
        turn.out.tally.count_occurrences(EventClass { severity, reason, kind }, rise.delta);
        turn.out.tally.estimated += u64::from(rise.is_estimated);
        Ok(Applied { was_news: true, ..unchanged })
    }

    fn start_list(&mut self) {
        self.doubt_all();
    }

    fn settle_next(&mut self, step: &mut Step<'_, '_>) -> Option<bool> {
        self.delete_doubted(step.turn.now);
        None
    }

    fn sweep(&mut self, now: Time, limits: &Limits) {
        self.forget_old(now, limits.spent_namespaces);
    }

    fn ledger(&mut self) -> Option<&mut Ledger> {
        Some(self)
    }

    fn measure(&self, gauges: &mut Gauges) {
        gauges.events += self.len();
    }

    fn take_unsaved(&mut self) -> stored::Objects {
        self.take_journal()
    }

    fn store_all(&self, piece: &mut dyn FnMut(stored::Objects)) {
        self.store(piece);
    }

    fn load(&mut self, objects: stored::Objects) -> Result<(), StateError> {
        self.load_entries(objects)
    }

    fn finish_loading(&mut self) {
        self.index_first_release();
    }
}

fn series_key(event: &Event<'_>, message: u64, digester: &mut Digester) -> u64 {
    let object = object_ref(&event.involved_object);
    let ObjectRef { api_version, kind, namespace, name, uid, field_path } = object;
    // A reference need not have a UID, and another group can have a kind of the same name. Recorders often leave out
    // the group of a built-in kind, so that group must make no difference.
    let is_built_in = object.group().is_empty() || Resource::from_reference(api_version, kind).is_some();
    let rest = if is_built_in { message } else { digester.texts([object.group(), &message.to_le_bytes()]) };
    let (event_type, reason, reporter) = (event.event_type, event.reason, event.reporter());
    digester.texts([kind, namespace, name, uid, field_path, event_type, reason, reporter, &rest.to_le_bytes()])
}

fn enrich<'a, 't: 'a>(
    report: &mut Report<'a>,
    event: &Event<'a>,
    neighbours: Neighbours<'a>,
    turn: &mut Turn<'t>,
) -> Result<(), NotApplied> {
    let mut lookup = turn.context.lookup();
    let is_from_kubelet = event.reporter() == b"kubelet" && event.source.host.is_empty();
    let host = if is_from_kubelet { event.reporting_instance } else { event.source.host };
    report.context = lookup.describe(&report.object, event.involved_object.resource_version, host);
    let ObjectRef { api_version, kind, namespace, name, .. } = report.object;
    if kind == b"Service" && Resource::from_reference(api_version, kind).is_some() {
        report.context.workload = neighbours.workload_behind(namespace, name).unwrap_or_default();
        if report.context.workload.name.is_empty() {
            lookup.miss_pods_of_service(namespace);
        }
    }
    report.numbers.late = lookup.late().0;
    turn.wait_for(&lookup)
}

fn object_ref<'a>(reference: &ObjectReference<'a>) -> ObjectRef<'a> {
    let ObjectReference { api_version, kind, namespace, name, uid, field_path, .. } = *reference;
    ObjectRef { api_version, kind, namespace, name, uid, field_path }
}
