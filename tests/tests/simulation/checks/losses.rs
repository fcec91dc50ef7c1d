//! Whatever Kafka lost lies inside a gap that a consumer still gets, unless its writer died before it could notice.

use std::collections::BTreeMap;

use kubeweir_wire::Resource;

use super::record::Record;
use super::skew_micros;
use crate::schedule::Outcome;

pub(super) fn check(outcome: &Outcome, records: &[Record]) {
    let with_fate = || records.iter().zip(outcome.messages.iter().map(|message| message.is_lost));
    let gaps: Vec<_> = with_fate().filter(|(record, is_lost)| record.kind == "stream.gap" && !is_lost).collect();
    let skew = skew_micros(outcome);
    for (lost, _) in with_fate().filter(|(_, is_lost)| *is_lost) {
        let observed = lost.observed_at.as_microsecond();
        let earliest = if lost.kind == "stream.gap" { lost.stream.from.as_microsecond() } else { observed };
        for resource in Resource::PUBLISHED {
            let is_covered = gaps.iter().map(|(gap, _)| &gap.stream).any(|gap| {
                let (from, to) = (gap.from.as_microsecond() - 2 * skew, gap.to.as_microsecond() + 2 * skew);
                gap.resource == resource.name() && from <= earliest && observed <= to
            });
            assert!(is_covered, "no gap in {resource} covers the lost {lost:?}");
        }
    }

    let ingresses = with_fate().filter(|(record, _)| record.kind.starts_with("ingress."));
    let latest: BTreeMap<_, _> = ingresses.map(|(record, is_lost)| (&record.object.name, (record, is_lost))).collect();
    for (record, is_lost) in latest.into_values().filter(|_| !outcome.losses.has_started_over) {
        assert!(!is_lost || record.kind == "ingress.deleted", "no snapshot makes up for the lost {record:?}");
    }
}
