//! Where a stream stands: at a position, or in a list; and whether a list closed a gap.

use std::time::Duration;

use kubeweir_wire::{ListCause, Position, Time};

use crate::schedule::SnapshotRound;
use crate::stored;
use crate::turn::Applied;

/// Unwatched for this long, an object may have come and gone without a trace, so it is a gap even if the list shows no
/// difference. It is above the age of the last heartbeat plus a failover, which a restart adds to the true figure.
const GAP_WITHOUT_EVIDENCE: Duration = Duration::from_secs(120);
/// How old the news from a watch can be while it seems current. Where there is no proof yet, a gap starts this early.
const LONGEST_UNNOTICED_LAG: Duration = Duration::from_secs(90);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    place: Place,
    pub(crate) first_start: Time,
    /// When the stream last seemed to be caught up. It decides whether a list that shows nothing is a gap.
    pub(crate) current_at: Time,
    /// No write from before this time was missed, so a gap starts here.
    pub(crate) complete_until: Time,
    /// When the cluster was last found restored from a backup, or the stream began again after a damaged state.
    pub(crate) rewound_at: Time,
    snapshots_until: Time,
    /// How often the clock was found behind `snapshots_until`. Snapshots then come due at the same times again.
    clock_setbacks: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    New,
    FirstList,
    /// A list is under way. There is no position to resume from until it ends.
    Relist(Relist),
    /// That of the last frame applied.
    At(Position),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Relist {
    /// The position that could not be resumed from.
    after: Position,
    missed_writes: bool,
    recovered: u64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct ClosedGap {
    pub(crate) from: Time,
    pub(crate) recovered: u64,
}

impl Progress {
    pub(crate) fn position(&self) -> Option<Position> {
        match self.place {
            Place::At(position) => Some(position),
            Place::New | Place::FirstList | Place::Relist(_) => None,
        }
    }

    pub(crate) fn is_new(&self) -> bool {
        self.place == Place::New
    }

    pub(crate) fn is_first_list(&self) -> bool {
        self.place == Place::FirstList
    }

    pub(crate) fn is_listing(&self) -> bool {
        matches!(self.place, Place::FirstList | Place::Relist(_))
    }

    pub(crate) fn move_to(&mut self, position: Position) {
        if !self.is_listing() {
            self.place = Place::At(position);
        }
    }

    pub(crate) fn start_list(&mut self, cause: ListCause, now: Time) {
        match self.place {
            Place::New => {
                *self = Self { place: Place::FirstList, first_start: now, snapshots_until: now, ..Self::default() };
                self.complete_until = now - LONGEST_UNNOTICED_LAG;
            }
            Place::At(after) => self.place = Place::Relist(Relist { after, missed_writes: false, recovered: 0 }),
            Place::FirstList | Place::Relist(_) => {}
        }
        if cause == ListCause::EmptyWatches {
            self.current_at = self.complete_until;
        }
        if let (ListCause::Rewound, Place::Relist(relist)) = (cause, &mut self.place) {
            relist.missed_writes = true;
            self.rewound_at = now;
        }
    }

    pub(crate) fn listed(&mut self, object: Applied) {
        if let Place::Relist(relist) = &mut self.place {
            // A later version that looks the same may still have been something else in between.
            relist.missed_writes |= object.position > Some(relist.after);
            relist.recovered += u64::from(object.was_news);
        }
    }

    pub(crate) fn end_list(&mut self, position: Position, now: Time) -> Option<ClosedGap> {
        let unwatched = now.since(std::mem::replace(&mut self.current_at, now).max(self.complete_until));
        let Place::Relist(relist) = std::mem::replace(&mut self.place, Place::At(position)) else { return None };
        let recovered = relist.recovered;
        let is_gap = relist.missed_writes || recovered > 0 || unwatched > GAP_WITHOUT_EVIDENCE;
        is_gap.then_some(ClosedGap { from: self.complete_until.min(now), recovered })
    }

    pub(crate) fn next_snapshots(&mut self, period: Duration, now: Time) -> SnapshotRound {
        self.clock_setbacks = self.clock_setbacks.wrapping_add((now < self.snapshots_until).into());
        let round = SnapshotRound::next(self.first_start, period, self.snapshots_until, self.clock_setbacks, now);
        self.snapshots_until = round.until;
        round
    }

    pub(crate) fn store(&self) -> stored::Progress {
        let (place, position, relist) = match self.place {
            Place::New => (stored::Place::New, None, None),
            Place::FirstList => (stored::Place::FirstList, None, None),
            Place::Relist(relist) => (stored::Place::Relist, Some(relist.after), Some(relist)),
            Place::At(position) => (stored::Place::At, Some(position), None),
        };
        stored::Progress {
            place: place.into(),
            position: position.map(|position| position.to_string()).unwrap_or_default(),
            missed_writes: relist.is_some_and(|relist| relist.missed_writes),
            recovered: relist.map_or(0, |relist| relist.recovered),
            first_start: self.first_start.as_micros(),
            current_at: self.current_at.as_micros(),
            complete_until: Some(self.complete_until.as_micros()),
            rewound_at: self.rewound_at.as_micros(),
            snapshots_until: self.snapshots_until.as_micros(),
            clock_setbacks: self.clock_setbacks,
        }
    }

    pub(crate) fn load(stored: &stored::Progress) -> Option<Self> {
        let position = Position::parse(stored.position.as_bytes());
        let place = match stored::Place::try_from(stored.place).ok()? {
            stored::Place::New => Place::New,
            stored::Place::FirstList => Place::FirstList,
            stored::Place::Relist => Place::Relist(Relist {
                after: position?,
                missed_writes: stored.missed_writes,
                recovered: stored.recovered,
            }),
            stored::Place::At => Place::At(position?),
        };
        let last_active = Time::from_micros(stored.current_at.max(stored.first_start));
        Some(Self {
            place,
            first_start: Time::from_micros(stored.first_start),
            current_at: Time::from_micros(stored.current_at),
            complete_until: stored.complete_until.map_or(last_active - LONGEST_UNNOTICED_LAG, Time::from_micros),
            rewound_at: Time::from_micros(stored.rewound_at),
            snapshots_until: Time::from_micros(stored.snapshots_until),
            clock_setbacks: stored.clock_setbacks,
        })
    }
}
