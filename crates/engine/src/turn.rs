//! What a stream has to hand while it applies a frame or fires a timer.

use kubeweir_wire::{DecodeError, Position, Time};

use crate::context::{Context, Lookup, Patience};
use crate::digest::Digester;
use crate::news::News;
use crate::publisher::{Draft, Observation, Publisher};
use crate::{Batch, Limit, Settings, Source};

pub(crate) struct Turn<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) context: &'a Context,
    pub(crate) digester: &'a mut Digester,
    pub(crate) publisher: &'a mut Publisher,
    pub(crate) patience: &'a mut Patience,
    pub(crate) news: &'a mut News,
    pub(crate) out: &'a mut Batch,
    pub(crate) now: Time,
    pub(crate) seen: Observation,
    /// The frame came as it happened, so its arrival is a finer time than any that the server wrote.
    pub(crate) is_live: bool,
    /// The frame may still be held for context.
    pub(crate) may_wait: bool,
    /// What the objects of the other streams take.
    pub(crate) others_bytes: usize,
    /// A write was passed over for want of room, and its stream has yet to take note.
    pub(crate) has_turned_away: bool,
}

/// Why a frame was not applied. Either way, nothing has changed.
#[derive(Debug, Clone, Copy)]
pub(crate) enum NotApplied {
    Undecodable(DecodeError),
    /// Context is missing: offer the frame again.
    Held,
}

impl From<DecodeError> for NotApplied {
    fn from(error: DecodeError) -> Self {
        Self::Undecodable(error)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Applied {
    pub(crate) position: Option<Position>,
    /// It differed from what was known, in something that records show.
    pub(crate) was_news: bool,
}

impl Turn<'_> {
    pub(crate) fn publish(&mut self, draft: &Draft<'_>) {
        self.publish_as_seen(draft, self.seen);
    }

    /// Publishes something that was seen before this turn.
    pub(crate) fn publish_as_seen(&mut self, draft: &Draft<'_>, seen: Observation) {
        self.publisher.publish(draft, seen, self.settings, self.out);
        let earliest = self.out.tally.earliest_arrival.get_or_insert(self.seen.at);
        *earliest = self.seen.at.min(*earliest);
    }

    /// Holds the frame if `lookup` missed something that may be on its way.
    pub(crate) fn wait_for(&mut self, lookup: &Lookup<'_>) -> Result<(), NotApplied> {
        if self.may_wait && lookup.missing().any(|missing| self.patience.awaits(missing, self.context)) {
            return Err(NotApplied::Held);
        }
        for missing in lookup.missing() {
            self.patience.give_up(missing, self.context);
            self.out.tally.miss_context(missing.resource);
        }
        Ok(())
    }

    /// Whether a stream whose objects take `bytes` must pass over a write. New objects give way first, so that the
    /// records of known ones stay true through a flood.
    pub(crate) fn turns_away(&mut self, bytes: usize, is_new: bool, grows: impl FnOnce() -> bool) -> bool {
        let limit = self.settings.limits.object_bytes;
        let is_turned_away = bytes + self.others_bytes >= if is_new { limit } else { limit + limit / 4 } && grows();
        self.out.tally.count_over_limit(Limit::ObjectBytes, is_turned_away.into());
        self.has_turned_away |= is_turned_away;
        is_turned_away
    }

    pub(crate) fn is_replay(&self) -> bool {
        self.settings.source == Source::Replay
    }
}
