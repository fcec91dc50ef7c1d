//! When things are due: one-off timers, recurring chores and spread-out snapshots.

use std::collections::BTreeSet;
use std::time::Duration;

use kubeweir_wire::Time;
use siphasher::sip::SipHasher13;

use crate::publisher::cause_time;

/// Keys, by when something began. Nothing is cancelled at once: the owner checks each key that comes due against its
/// state, and drops the stale ones when it sweeps.
#[derive(Debug)]
pub(crate) struct Timers<K>(BTreeSet<(Time, K)>);

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self(BTreeSet::new())
    }
}

impl<K: Ord> Timers<K> {
    pub(crate) fn start(&mut self, began: Time, key: K) {
        self.0.insert((began, key));
    }

    pub(crate) fn next_due(&self, limit: Duration) -> Option<Time> {
        self.0.first().map(|&(began, _)| began + limit)
    }

    /// The key that began first, and when.
    pub(crate) fn pop(&mut self) -> Option<(Time, K)> {
        self.0.pop_first()
    }

    pub(crate) fn retain(&mut self, is_running: impl Fn(Time, &K) -> bool) {
        self.0.retain(|(began, key)| is_running(*began, key));
    }
}

/// Something to do once a period, starting a period after it is first asked about.
#[derive(Debug, Default)]
pub(crate) struct Chore {
    pub(crate) due: Option<Time>,
}

impl Chore {
    /// Whether to do it now. If so, it is next due in a period.
    pub(crate) fn take_if_due(&mut self, period: Duration, now: Time) -> bool {
        let is_due = self.due.is_some_and(|due| due <= now);
        // The minimum keeps a clock that was set back from putting it off.
        self.due = Some(self.due.filter(|_| !is_due).map_or(now + period, |due| due.min(now + period)));
        is_due
    }
}

/// The objects that one round of snapshots is for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SnapshotRound {
    selection: Selection,
    pub(crate) until: Time,
}

#[derive(Debug, Clone, Copy)]
enum Selection {
    /// Each object has a fixed place in the period, counted from the first start, so the stretch of time that a round
    /// covers is all there is to store.
    Stretch { first_start: Time, period: Duration, after: Time },
    /// One of the shares into which the objects are split when all are due at once. Two losses can make the same
    /// share due at the same time, but not after the same record.
    Share { share: u32, last_seq: u64 },
}

impl SnapshotRound {
    /// Enough that one share of the largest state is about a batch.
    pub(crate) const SHARES: u32 = 256;

    /// The round that follows one which ended at `last`. After a long stop each object is due once, and the rounds stay
    /// short until they have caught up with `now`.
    pub(crate) fn next(first_start: Time, period: Duration, last: Time, now: Time) -> Self {
        let after = last.max(now - period);
        let until = now.min(after + 2 * Self::interval(period));
        Self { selection: Selection::Stretch { first_start, period, after }, until }
    }

    pub(crate) fn share(share: u32, last_seq: u64, now: Time) -> Self {
        Self { selection: Selection::Share { share, last_seq }, until: now }
    }

    /// The time between rounds: a minute, for a period of six hours.
    pub(crate) fn interval(period: Duration) -> Duration {
        (period / 360).max(Duration::from_millis(100))
    }

    /// Tells its records from those of every other round, even one at the same time.
    pub(crate) fn cause(&self) -> [u8; 8] {
        match self.selection {
            Selection::Stretch { .. } => cause_time(self.until),
            // No time is this far from 1970.
            Selection::Share { last_seq, .. } => (last_seq | 1 << 62).to_le_bytes(),
        }
    }

    pub(crate) fn includes(&self, key: &[u8]) -> bool {
        let hash = SipHasher13::new().hash(key);
        let (first_start, period, after) = match self.selection {
            Selection::Stretch { first_start, period, after } => (first_start, period.as_micros().max(6), after),
            Selection::Share { share, .. } => return hash % u64::from(Self::SHARES) == u64::from(share),
        };
        // The first sixth is left free, since the first start has just published a snapshot of everything.
        let place = period / 6 + u128::from(hash) % (period - period / 6);
        let passes = |time: Time| (time.since(first_start).as_micros() + period - place) / period;
        passes(self.until) > passes(after)
    }
}
