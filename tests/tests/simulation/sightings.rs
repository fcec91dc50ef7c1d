//! How each write reached the feed: through a watch, or only through a list that jumped over it.
//!
//! What a process saw and did not commit does not count. So only the latest process to have read the stored state is
//! followed, and its start takes back whatever was seen past the stored position.

use std::collections::BTreeMap;

use kubeweir_wire::{Position, Resource, Time};

/// One process's watch of one resource.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reader {
    resource: Resource,
    number: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sighting {
    NotYet,
    Watched,
    /// A list jumped over it, and showed that something had been missed.
    Jumped,
    /// A list jumped over it and showed nothing, as when an object came and went. No gap is promised for that.
    Traceless,
}

#[derive(Debug)]
struct Write {
    position: Position,
    time: Time,
    sighting: Sighting,
}

#[derive(Debug, Default)]
struct History {
    writes: Vec<Write>,
    readers: usize,
    /// The last stored position that a process started from. Whatever is up to here was committed.
    resumed_at: Option<Position>,
}

#[derive(Debug, Default)]
pub(crate) struct Sightings(BTreeMap<Resource, History>);

impl Sightings {
    pub(crate) fn wrote(&mut self, resource: Resource, position: Position, time: Time) {
        self.0.entry(resource).or_default().writes.push(Write { position, time, sighting: Sighting::NotYet });
    }

    /// Notes a process that starts from `stored`, or with `None` in the middle of a list.
    pub(crate) fn start_reading(&mut self, resource: Resource, stored: Option<Position>) -> Reader {
        let history = self.0.entry(resource).or_default();
        history.readers += 1;
        history.resumed_at = stored.or(history.resumed_at);
        for write in history.writes.iter_mut().filter(|write| Some(write.position) > history.resumed_at) {
            write.sighting = match (stored, write.sighting) {
                (Some(_), _) => Sighting::NotYet,
                // Either the list that jumped over it was committed, or it is made again and may show nothing.
                (None, Sighting::Jumped) => Sighting::Traceless,
                (None, sighting) => sighting,
            };
        }
        Reader { resource, number: history.readers }
    }

    pub(crate) fn watched(&mut self, reader: Reader, position: Position) {
        self.unseen(reader, position).for_each(|write| write.sighting = Sighting::Watched);
    }

    /// Notes a whole list at `position`, with the `newest` version in it, and whether it `differs` from what was known.
    pub(crate) fn listed(&mut self, reader: Reader, position: Position, newest: Option<Position>, differs: bool) {
        let has_trace = differs || self.unseen(reader, position).any(|write| Some(write.position) <= newest);
        let sighting = if has_trace { Sighting::Jumped } else { Sighting::Traceless };
        self.unseen(reader, position).for_each(|write| write.sighting = sighting);
    }

    /// Forgets the writes that a restore has undone.
    pub(crate) fn restored(&mut self, backup: Position) {
        for history in self.0.values_mut() {
            history.writes.retain(|write| write.position <= backup);
            history.resumed_at = history.resumed_at.min(Some(backup));
        }
    }

    /// The writes that a gap must cover.
    pub(crate) fn jumped(&self) -> impl Iterator<Item = (Resource, Position, Time)> {
        self.0.iter().flat_map(|(&resource, history)| {
            let jumped = history.writes.iter().filter(|write| write.sighting == Sighting::Jumped);
            jumped.map(move |write| (resource, write.position, write.time))
        })
    }

    fn unseen(&mut self, reader: Reader, up_to: Position) -> impl Iterator<Item = &mut Write> {
        let history = self.0.get_mut(&reader.resource).filter(|history| history.readers == reader.number);
        let writes = history.into_iter().flat_map(|history| &mut history.writes);
        writes.filter(move |write| write.sighting == Sighting::NotYet && write.position <= up_to)
    }
}
