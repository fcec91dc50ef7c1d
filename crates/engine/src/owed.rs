//! What a stream still owes its consumers after records were lost in a way that no list will make up for: a gap, and
//! a new snapshot of every object. Both are stored, so they outlive a crash.

use std::time::Duration;

use kubeweir_wire::Time;

use crate::schedule::SnapshotRound;
use crate::stored;

/// Writes that keep being passed over are told of as one gap for each of these.
const GAP_EVERY: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Owed {
    gap_from: Option<Time>,
    /// When the last gap was paid, if the next must keep its distance. It is not stored.
    paid_at: Option<Time>,
    /// How many of [`SnapshotRound::SHARES`] remain.
    snapshot_shares: u32,
    /// Tells the ids of those snapshots from the ids of all others.
    loss: u64,
}

impl Owed {
    /// A write was passed over, and was made no earlier than `from`.
    pub(crate) fn pass_over(&mut self, from: Time) {
        self.gap_from = Some(self.gap_from.map_or(from, |earlier| earlier.min(from)));
    }

    /// Records that were published are lost, and tell of nothing earlier than `from`.
    pub(crate) fn lose(&mut self, from: Time, loss: u64, has_published: bool) {
        self.pass_over(from);
        (self.paid_at, self.loss) = (None, loss);
        self.snapshot_shares = if has_published { SnapshotRound::SHARES } else { 0 };
    }

    pub(crate) fn gap_from(&self) -> Option<Time> {
        self.gap_from
    }

    pub(crate) fn gap_due(&self, now: Time) -> Option<Time> {
        // A gap that seems to be paid in the future was paid by a clock that has been set back since.
        self.gap_from.map(|_| self.paid_at.filter(|paid_at| *paid_at <= now).map_or(now, |paid_at| paid_at + GAP_EVERY))
    }

    /// Where the gap to be published at `now` starts.
    pub(crate) fn take_gap(&mut self, now: Time) -> Option<Time> {
        self.gap_from.take().inspect(|_| self.paid_at = Some(now))
    }

    pub(crate) fn has_snapshots(&self) -> bool {
        self.snapshot_shares > 0
    }

    pub(crate) fn take_snapshots(&mut self, now: Time) -> Option<SnapshotRound> {
        self.snapshot_shares = self.snapshot_shares.checked_sub(1)?;
        Some(SnapshotRound::share(self.snapshot_shares, self.loss, now))
    }

    pub(crate) fn store(&self) -> Option<stored::Owed> {
        let owed = stored::Owed {
            gap_from: self.gap_from.map(Time::as_micros),
            snapshot_shares: self.snapshot_shares,
            loss: if self.has_snapshots() { self.loss } else { 0 },
        };
        (owed != stored::Owed::default()).then_some(owed)
    }

    pub(crate) fn load(stored: Option<stored::Owed>) -> Self {
        let stored::Owed { gap_from, snapshot_shares, loss } = stored.unwrap_or_default();
        let snapshot_shares = snapshot_shares.min(SnapshotRound::SHARES);
        Self { gap_from: gap_from.map(Time::from_micros), paid_at: None, snapshot_shares, loss }
    }
}
