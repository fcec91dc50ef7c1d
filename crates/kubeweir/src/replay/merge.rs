//! Which stream's next write comes first.
//!
//! resourceVersions give the exact order of all that one etcd holds. Large clusters keep Events in an etcd of their own,
//! whose versions have nothing to do with the others. Times can order those, but only to the second, and some writes
//! have no time. So versions decide until the times prove that Events count apart, and from then on times decide
//! between an Event and anything else.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use kubeweir_wire::{Position, Time};

use super::stream::Write;

#[derive(Default)]
pub(super) struct Merge {
    /// Everything but Events, and then Events.
    sides: [Side; 2],
    events_count_apart: bool,
}

#[derive(Default)]
struct Side {
    heads: BinaryHeap<Reverse<Head>>,
    /// The latest time among the writes that were played.
    clock: Time,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    position: Position,
    stream: usize,
    time: Time,
    is_deletion: bool,
}

impl Merge {
    /// Offers the next write of a stream.
    pub(super) fn push(&mut self, stream: usize, write: &Write) {
        let &Write { position, time, is_event, is_deletion, .. } = write;
        let head = Head { position, stream, time: time.unwrap_or_default(), is_deletion };
        self.sides[usize::from(is_event)].heads.push(Reverse(head));
    }

    /// The stream whose write is next.
    pub(super) fn pop(&mut self) -> Option<usize> {
        let next = match self.sides.each_ref().map(|side| side.heads.peek().map(|head| head.0)) {
            [Some(other), Some(event)] => self.earlier([other, event]),
            [other, _] => usize::from(other.is_none()),
        };
        let side = &mut self.sides[next];
        let Reverse(head) = side.heads.pop()?;
        side.clock = side.clock.max(head.time);
        Some(head.stream)
    }

    /// The index of the side whose head comes first.
    fn earlier(&mut self, heads: [Head; 2]) -> usize {
        let times = [0, 1].map(|side| heads[side].time.max(self.sides[side].clock));
        let (lower, higher) = if heads[0] < heads[1] { (0, 1) } else { (1, 0) };
        // A write that moves no time on, as a deletion, shows the time of an earlier write and so proves nothing.
        let is_dated = !heads[higher].is_deletion && heads[higher].time > self.sides[higher].clock;
        self.events_count_apart |= is_dated && times[higher] < times[lower];
        // Within one second, what an Event is about comes before the Event.
        if self.events_count_apart { usize::from(times[1] < times[0]) } else { lower }
    }
}
