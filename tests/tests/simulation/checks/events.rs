//! The sum of `event.delta` is the number of occurrences that the cluster recorded.

use std::collections::{BTreeMap, BTreeSet};

use kubeweir_wire::Time;

use super::record::Record;
use crate::schedule::Outcome;

/// All the Events of one Pod and reason. Repeats are folded across Event objects, so no finer sum is promised.
#[derive(Debug, Default)]
struct Account<'a> {
    /// For each name and first timestamp, the highest count that must have been seen, and the highest written.
    highest: BTreeMap<(&'a str, Time), (u64, u64)>,
    unpublished_messages: BTreeSet<&'a str>,
    published: u64,
    is_estimated: bool,
}

pub(super) fn check(outcome: &Outcome, records: &[Record]) {
    let mut accounts = BTreeMap::<_, Account<'_>>::new();
    for (write, occurrence) in outcome.truth.occurrences() {
        let account = accounts.entry((&*occurrence.pod, occurrence.reason)).or_default();
        let (seen, written) = account.highest.entry((&occurrence.name, occurrence.first)).or_default();
        *written = occurrence.count.max(*written);
        if !write.is_hidden || outcome.stored_events.contains(occurrence) {
            *seen = occurrence.count.max(*seen);
            account.unpublished_messages.insert(occurrence.message);
        }
    }
    for record in records.iter().filter(|record| record.kind.starts_with("event.")) {
        let account = accounts.get_mut(&(&*record.object.name, &*record.event.reason));
        let account = account.unwrap_or_else(|| panic!("nothing like this happened: {record:?}"));
        account.published += record.event.delta;
        account.is_estimated |= record.event.estimated;
        account.unpublished_messages.remove(&*record.event.message);
    }
    for (series, account) in accounts {
        let (seen, written) = account.highest.values().fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
        let may_predate_start = |&(_, first): &(_, Time)| outcome.truth.started.is_none_or(|started| first <= started);
        match account.is_estimated {
            true => assert!(account.highest.keys().any(may_predate_start), "{series:?} is estimated: {account:?}"),
            false => assert!(account.published >= seen, "{series:?} lost occurrences: {account:?}"),
        }
        let may_repeat = !outcome.setup.is_exact();
        assert!(account.published <= written || may_repeat, "{series:?} repeated occurrences: {account:?}");
        assert!(account.unpublished_messages.is_empty(), "{series:?} lost a message: {account:?}");
    }
    repeats_are_folded(outcome, records);
}

/// A shutdown publishes what is pending early.
fn repeats_are_folded(Outcome { setup, weather, .. }: &Outcome, records: &[Record]) {
    if !(setup.is_exact() && weather.sigterm.is_nil() && weather.clock_jump.is_nil()) {
        return;
    }
    let mut series = BTreeMap::<_, Vec<_>>::new();
    // In a first list, each Event has a record of its own.
    for record in
        records.iter().filter(|record| record.kind == "event.repeated" && record.event.delta > 0 && !record.initial)
    {
        series.entry((&record.object.name, &record.event.message)).or_default().push(record);
    }
    // A record can be late, so only three in a row are sure to span a window.
    for three in series.values().flat_map(|records| records.windows(3)) {
        assert!(three[2].observed().since(three[0].observed()) >= setup.window, "not folded: {three:?}");
    }
}
