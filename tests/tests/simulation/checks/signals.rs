//! Outages and stuck volumes are each told once, whatever restarts come between, and none is made up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kubeweir_standin::START;
use kubeweir_wire::Time;

use super::record::Record;
use crate::schedule::Outcome;
use crate::truth::{ABSENT, Subject, Truth};
use crate::weather::Setup;
use crate::world::{ROUTED_SERVICE, WORKLOAD};

/// A watch counts as current while it is no further behind, and the server's times are no finer.
const TOLERANCE: Duration = Duration::from_secs(1);
/// The longest step, after which a timer that was due has had its turn.
const LONGEST_STEP: Duration = Duration::from_secs(4);

/// A time for which a subject kept one state.
#[derive(Debug)]
struct Spell<'a> {
    before: &'a str,
    state: &'a str,
    from: Time,
    until: Option<Time>,
    is_hidden: bool,
}

impl Spell<'_> {
    fn includes(&self, time: Time) -> bool {
        self.from <= time && self.until.is_none_or(|until| time <= until + TOLERANCE)
    }

    fn outlasts(&self, limit: Duration) -> bool {
        self.until.is_none_or(|until| until.since(self.from) > limit + LONGEST_STEP)
    }
}

fn spells<'a>(truth: &'a Truth, subject: &Subject) -> Vec<Spell<'a>> {
    let history = truth.history(subject);
    let spell = |index: usize| Spell {
        before: index.checked_sub(1).map_or(ABSENT, |before| &history[before].state),
        state: &history[index].state,
        from: truth.write(&history[index]).time,
        until: history.get(index + 1).map(|next| truth.write(next).time),
        is_hidden: truth.write(&history[index]).is_hidden,
    };
    (0..history.len()).map(spell).collect()
}

/// The spells of a Service that exists throughout, and so is down whenever it is not up.
fn spells_of_lasting_service(spells: Vec<Spell<'_>>) -> Vec<Spell<'_>> {
    let mut merged = vec![Spell { before: ABSENT, state: "down", from: START, until: None, is_hidden: false }];
    for spell in spells {
        let (last, state) =
            (merged.last_mut().expect("it starts with one"), if spell.state == "up" { "up" } else { "down" });
        if last.state != state {
            last.until = Some(spell.from);
            let before = last.state;
            merged.push(Spell { before, state, until: None, ..spell });
        }
    }
    merged
}

pub(super) fn check(outcome: &Outcome, records: &[Record]) {
    let mut by_subject = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        let subject = match record.kind.split_once('.') {
            Some(("service" | "endpoints", _)) => Subject::Service(record.object.name.clone()),
            Some(("volume", "stuck")) => Subject::Operation(record.volume.attachment.clone()),
            _ => continue,
        };
        by_subject.entry(subject).or_default().push(record);
    }
    // It can be down without ever having had a slice.
    let routed = Subject::Service(ROUTED_SERVICE.to_owned());
    for subject in outcome.truth.subjects().chain([&routed]).collect::<BTreeSet<_>>() {
        let (spells, records) = (spells(&outcome.truth, subject), by_subject.remove(subject).unwrap_or_default());
        match subject {
            Subject::Service(name) if outcome.setup.sees_services => {
                let spells = spells_of_lasting_service(spells);
                outages_are_real(outcome, &spells, &records);
                if outcome.setup.is_exact() {
                    outages_of_a_lasting_service_are_told_once(outcome, name, &spells, &records);
                }
            }
            Subject::Service(_) => {
                outages_are_real(outcome, &spells, &records);
                if outcome.setup.is_exact() {
                    outages_are_told_once(outcome, &spells, &records);
                }
            }
            Subject::Operation(_) => stuck_volumes_are_told_once(outcome, &spells, &records),
            _ => {}
        }
    }
    assert!(by_subject.is_empty(), "these never existed: {by_subject:?}");
}

fn outages_are_real(outcome: &Outcome, spells: &[Spell<'_>], records: &[&Record]) {
    for down in records.iter().filter(|record| record.kind == "service.down" && outcome.weather.is_honest()) {
        let time = down.observed();
        // Where a gap hides a recovery, two outages look like one.
        let has_settled = |spell: &Spell<'_>| spell.is_hidden || time.since(spell.from) >= Setup::SETTLE;
        let is_real = spells.iter().any(|spell| spell.state == "down" && spell.includes(time) && has_settled(spell));
        assert!(is_real, "a false alarm: {down:?}, given {spells:?}");
    }
}

fn outages_are_told_once(outcome: &Outcome, spells: &[Spell<'_>], records: &[&Record]) {
    let (mut ready, mut had_ready, mut is_open, mut exists) = (0, false, false, false);
    for record in records {
        match &*record.kind {
            "service.down" => assert!(!std::mem::replace(&mut is_open, true) && had_ready && ready == 0, "{record:?}"),
            "service.recovered" => assert!(std::mem::take(&mut is_open) && ready > 0, "{record:?}"),
            "service.deleted" => {
                assert!(std::mem::take(&mut exists), "deleted twice: {record:?}");
                (had_ready, is_open) = (false, false);
            }
            _ => {
                (ready, exists) = (record.endpoints.ready, true);
                had_ready |= ready > 0;
            }
        }
    }
    let last = spells.last().map_or(ABSENT, |spell| spell.state);
    assert_eq!(exists, last != ABSENT, "a deletion is untold or untrue: {records:?}");
    assert_eq!(is_open, last == "down" && had_ready, "an outage or its end is untold: {records:?}");
    outages_in_a_calm_are_told(outcome, spells, records);
}

fn outages_of_a_lasting_service_are_told_once(
    outcome: &Outcome,
    name: &str,
    spells: &[Spell<'_>],
    records: &[&Record],
) {
    let Outcome { setup, weather, truth, .. } = outcome;
    // Only a watch that is refused from the first start on leaves a Service unseen.
    let mut may_be_unseen = !setup.starts_in_calm && !weather.api_fault.is_nil();
    let (mut ready, mut had_ready, mut is_open) = (0, false, false);
    for record in records {
        match &*record.kind {
            "service.down" => {
                let has_had_time = record.observed().since(START) >= Setup::STARTUP || !weather.is_honest();
                // The only workload here always asks for a replica.
                let is_needed = !record.service.routes.is_empty() || record.workload.name.starts_with(WORKLOAD);
                let has_not_started = is_needed && has_had_time;
                assert!(!std::mem::replace(&mut is_open, true) && ready == 0, "{record:?}");
                assert!(had_ready || has_not_started, "nothing needs it: {record:?}");
                may_be_unseen &= had_ready;
            }
            "service.recovered" => assert!(std::mem::take(&mut is_open) && ready > 0, "{record:?}"),
            "service.deleted" => {
                assert!(may_be_unseen, "it still exists: {record:?}");
                (had_ready, is_open) = (false, false);
            }
            _ => {
                ready = record.endpoints.ready;
                had_ready |= ready > 0;
            }
        }
    }
    let has_routes = |subject: &Subject| {
        let hosts = truth.history(subject).last().map_or(ABSENT, |last| &last.state);
        matches!(subject, Subject::Ingress(_)) && ![ABSENT, "{}"].contains(&hosts)
    };
    let is_needed = had_ready || (name == ROUTED_SERVICE && truth.subjects().any(has_routes));
    match spells.last().map(|spell| spell.state) {
        Some("up") => assert!(!is_open, "the end of an outage is untold: {records:?}"),
        _ => assert!(is_open || !is_needed, "an outage is untold: {records:?}"),
    }
    outages_in_a_calm_are_told(outcome, spells, records);
}

fn outages_in_a_calm_are_told(outcome: &Outcome, spells: &[Spell<'_>], records: &[&Record]) {
    let is_outage = |spell: &&Spell<'_>| (spell.before, spell.state) == ("up", "down") && spell.outlasts(Setup::SETTLE);
    for outage in spells.iter().filter(is_outage).filter(|spell| outcome.weather.is_calm() && !spell.is_hidden) {
        let is_told = records.iter().any(|record| record.kind == "service.down" && outage.includes(record.observed()));
        assert!(is_told, "an outage is untold: {outage:?}");
    }
}

fn stuck_volumes_are_told_once(outcome: &Outcome, spells: &[Spell<'_>], records: &[&Record]) {
    let Outcome { setup, weather, .. } = outcome;
    let mut told = BTreeSet::new();
    for record in records {
        let (operation, time) = (format!("{} {}", record.volume.operation, record.node.name), record.observed());
        let is_stuck =
            |spell: &Spell<'_>| spell.includes(time) && time.since(spell.from) + TOLERANCE >= Setup::STUCK_AFTER;
        let is_real = spells.iter().any(|spell| spell.state == operation && (is_stuck(spell) || !weather.is_honest()));
        assert!(is_real, "a false alarm: {record:?}, given {spells:?}");
        let may_repeat = !setup.is_exact() || !weather.restore.is_nil();
        assert!(told.insert(operation) || may_repeat, "told twice: {record:?}");
    }
    let is_due = |spell: &&Spell<'_>| match spell.until {
        None => true,
        Some(_) => weather.is_calm() && !spell.is_hidden && spell.outlasts(Setup::STUCK_AFTER),
    };
    for spell in spells.iter().filter(|spell| spell.state != ABSENT).filter(is_due) {
        assert!(told.contains(spell.state), "a stuck volume is untold: {spell:?}");
    }
}
