//! The contract's promises, held against the truth. Each check sees only what a consumer would.

mod changes;
mod events;
mod losses;
mod record;
mod signals;

use std::collections::{BTreeSet, HashMap};

use kubeweir_kafka::model::Committed;
use kubeweir_wire::Resource;
use serde_json::Value;

use self::record::Record;
use crate::narrate;
use crate::schedule::{LONGEST_JUMP_SECONDS, Outcome};
use crate::world::{CLAIM, TEAM, WORKLOAD};

const MENDED_LOSS: &str = "a loss that was mended";

/// The types of record that came up, and [`MENDED_LOSS`].
pub(crate) type Coverage = BTreeSet<String>;

pub(crate) fn check(outcome: &Outcome) -> Coverage {
    let parse = |message: &Committed| {
        narrate!("{}{}", if message.is_lost { "lost: " } else { "" }, String::from_utf8_lossy(&message.value));
        serde_json::from_slice(&message.value).expect("a record is JSON")
    };
    let mut records: Vec<Record> = outcome.messages.iter().map(parse).collect();
    // Without transactions, a leader that was replaced writes where the next one does not look.
    let has_two_writers = !outcome.setup.is_exact() && !outcome.weather.freeze.is_nil();
    if !outcome.losses.has_gone_unnoticed && !has_two_writers {
        losses::check(outcome, &records);
    }
    // The rest holds for all that was committed, lost or not, as long as a leader still had the state in memory.
    if outcome.losses.has_started_over {
        return Coverage::new();
    }
    if outcome.losses.count > 0 && !outcome.weather.broker_fault.is_nil() {
        // A commit whose answer and whose head are both lost is sent again.
        let mut seen = BTreeSet::new();
        records.retain(|record| seen.insert((record.seq, record.id.clone())));
    }
    ids_are_unique_and_seq_rises(outcome, &records);
    an_id_has_one_content(outcome);
    gaps_are_told(outcome, &records);
    gaps_cover_what_lists_jumped_over(outcome, &records);
    context_is_right(outcome, &records);
    events::check(outcome, &records);
    changes::check(outcome, &records);
    signals::check(outcome, &records);
    let mended = outcome.messages.iter().any(|message| message.is_lost).then(|| MENDED_LOSS.to_owned());
    records.into_iter().map(|record| record.kind).chain(mended).collect()
}

/// Guards against schedules that pass because nothing happens in them.
pub(crate) fn assert_all_covered(covered: &Coverage) {
    let wanted = kubeweir_record::RecordType::ALL.iter().map(|kind| kind.name()).chain([MENDED_LOSS]);
    let missing: Vec<_> = wanted.filter(|wanted| !covered.contains(*wanted)).collect();
    assert!(missing.is_empty(), "no schedule made any of {missing:?}");
}

fn ids_are_unique_and_seq_rises(outcome: &Outcome, records: &[Record]) {
    let mut by_id = HashMap::new();
    for record in records {
        if let Some(earlier) = by_id.insert(&record.id, record) {
            let is_copy = (&earlier.kind, &earlier.object.name) == (&record.kind, &record.object.name);
            assert!(is_copy && !outcome.setup.is_exact(), "one id for {earlier:?} and {record:?}");
        }
        assert!(record.seq < 1 << 53);
    }
    for pair in records.windows(2).filter(|_| outcome.setup.is_exact()) {
        assert!(pair[0].seq < pair[1].seq, "seq does not rise: {pair:?}");
    }
}

/// What a record says, less what comes from kubeweir's clock or from context.
pub(crate) fn content(mut record: Value) -> Value {
    let body = ["event", "endpoints", "service", "ingress", "volume"]
        .into_iter()
        .find_map(|name| record.get_mut(name).map(Value::take));
    let mut body = body.unwrap_or_default();
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|name, _| !["since", "downSeconds", "seconds", "claim"].contains(&name.as_str()));
    }
    Value::from([record["type"].take(), record["object"]["name"].take(), body])
}

fn an_id_has_one_content(outcome: &Outcome) {
    let mut contents = HashMap::new();
    // Under exactly-once delivery no id comes twice at all.
    for message in outcome.messages.iter().filter(|_| !outcome.setup.is_exact()) {
        let mut record: Value = serde_json::from_slice(&message.value).expect("a record is JSON");
        let (id, said) = (record["id"].take(), content(record));
        assert_eq!(*contents.entry(id).or_insert_with(|| said.clone()), said, "one id for two contents");
    }
}

fn gaps_are_told(outcome: &Outcome, records: &[Record]) {
    let Outcome { truth, weather, .. } = outcome;
    let mut told = BTreeSet::new();
    for gap in records.iter().filter(|record| record.kind == "stream.gap").map(|record| &record.stream) {
        let resource = Resource::from_name(&gap.resource).expect("a gap names its resource");
        // In minutes unwatched, something may have come and gone without a trace.
        let is_precaution = gap.recovered == 0 && gap.to.duration_since(gap.from).as_mins() >= 2;
        let is_explained = truth.possible_gaps.contains(&resource) || outcome.losses.count > 0;
        assert!(is_explained || is_precaution, "nothing was missed in {gap:?}");
        told.insert(resource);
    }
    // After a restart a later list may find that the difference has gone again.
    if weather.crash.is_nil() && weather.sigterm.is_nil() && weather.freeze.is_nil() && weather.restore.is_nil() {
        assert!(truth.certain_gaps.is_subset(&told), "gaps in {:?}, but told of {told:?}", truth.certain_gaps);
    }
}

fn gaps_cover_what_lists_jumped_over(outcome: &Outcome, records: &[Record]) {
    let Outcome { truth, weather, setup, .. } = outcome;
    // Without transactions, a leader that was replaced goes on publishing, and two stories mix.
    if !setup.is_exact() && !weather.freeze.is_nil() {
        return;
    }
    let skew = skew_micros(outcome);
    let gaps: Vec<_> = records.iter().filter(|record| record.kind == "stream.gap").map(|gap| &gap.stream).collect();
    for (resource, position, time) in truth.sightings.jumped() {
        let is_covered = gaps.iter().any(|gap| {
            let span = gap.from.as_microsecond() - skew..=gap.to.as_microsecond() + skew;
            gap.resource == resource.name() && span.contains(&time.as_micros())
        });
        assert!(is_covered, "write {position} to {resource}, at {time:?}, is in none of {gaps:?}");
    }
}

/// How far kubeweir's clock may have been off.
fn skew_micros(outcome: &Outcome) -> i64 {
    if outcome.weather.clock_jump.is_nil() { 0 } else { LONGEST_JUMP_SECONDS * 1_000_000 }
}

/// Context that is slow or denied may be missing, and a Pod that is gone is not remembered across a restart.
fn context_is_right(outcome: &Outcome, records: &[Record]) {
    let Outcome { setup, weather, .. } = outcome;
    let is_prompt = weather.api_fault.is_nil() && weather.api_delay.is_nil() && weather.silence.is_nil();
    for record in records.iter().filter(|_| setup.has_context) {
        let is_about_passing_pod = record.object.name.starts_with("job-");
        let is_due = if is_about_passing_pod { weather.is_calm() && !record.initial } else { is_prompt };
        let found: &[_] = match record.kind.split('.').next() {
            Some("event") => &[(&record.workload.name, WORKLOAD), (&record.namespace_labels.team, TEAM)],
            Some("volume") => &[(&record.volume.claim.name, CLAIM), (&record.namespace_labels.team, TEAM)],
            _ => &[],
        };
        for (found, expected) in found {
            // Without its ReplicaSet, a Pod's owner chain ends there.
            let is_missing = found.is_empty() || *found == "web-5d";
            assert!(found == expected || (is_missing && !is_due), "no {expected:?} in {record:?}");
        }
    }
}
