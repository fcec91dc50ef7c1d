//! When things are due: one-off timers, recurring chores and spread-out snapshots.

use std::collections::BTreeSet;
use std::time::Duration;

use kubeweir_wire::Time;
use siphasher::sip::SipHasher13;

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
    Stretch { first_start: Time, period: Duration, after: Time, clock_setbacks: u32 },
    /// One of the shares into which the objects are split when all are due at once.
    Share { share: u32, loss: u64 },
}

impl SnapshotRound {
    /// Enough that one share of the largest state is about a batch.
    pub(crate) const SHARES: u32 = 256;

    /// The round that follows one which ended at `last`. After a long stop each object is due once, and the rounds stay
    /// short until they have caught up with `now`.
    pub(crate) fn next(first_start: Time, period: Duration, last: Time, clock_setbacks: u32, now: Time) -> Self {
        let after = last.max(now - period);
        let until = now.min(after + 2 * Self::interval(period));
        Self { selection: Selection::Stretch { first_start, period, after, clock_setbacks }, until }
    }

    pub(crate) fn share(share: u32, loss: u64, now: Time) -> Self {
        Self { selection: Selection::Share { share, loss }, until: now }
    }

    /// The time between rounds: a minute, for a period of six hours.
    pub(crate) fn interval(period: Duration) -> Duration {
        (period / 360).max(Duration::from_millis(100))
    }

    /// If the round includes the object with this key, what tells this snapshot of it from its others. That goes by when
    /// the snapshot came due, so it is the same in whichever round a process gets to it.
    pub(crate) fn cause_for(&self, key: &[u8]) -> Option<[u8; 16]> {
        let hash = SipHasher13::new().hash(key);
        let cause = |high: u64, low: u64| (u128::from(high) << 64 | u128::from(low)).to_le_bytes();
        match self.selection {
            Selection::Share { share, loss } => {
                (hash % u64::from(Self::SHARES) == u64::from(share)).then(|| cause(u64::MAX, loss))
            }
            Selection::Stretch { first_start, period, after, clock_setbacks } => {
                let period = period.as_micros().max(6);
                // The first sixth is left free, since the first start has just published a snapshot of everything.
                let place = period / 6 + u128::from(hash) % (period - period / 6);
                let passes = |time: Time| (time.since(first_start).as_micros() + period - place) / period;
                let latest = passes(self.until);
                (latest > passes(after)).then(|| {
                    let due = first_start.as_micros().wrapping_add((place + (latest - 1) * period) as i64);
                    cause(clock_setbacks.into(), due.cast_unsigned())
                })
            }
        }
    }
}
