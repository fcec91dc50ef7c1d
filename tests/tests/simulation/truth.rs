//! What really happened in the cluster, in the model's own words, and how much of it kubeweir could have seen.

use std::collections::{BTreeMap, BTreeSet};

use kubeweir_wire::{Position, Resource, Time};

use crate::sightings::Sightings;

pub(crate) const ABSENT: &str = "absent";

/// Something that has a state.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Endpoint {
        service: String,
        address: String,
    },
    Ports {
        service: String,
    },
    Ingress(String),
    Attachment(String),
    /// `up` or `down`. Records tell of this only when it lasts.
    Service(String),
    /// The attach or detach under way. Records tell of this only when it lasts.
    Operation(String),
}

impl Subject {
    pub(crate) fn is_timed(&self) -> bool {
        matches!(self, Self::Service(_) | Self::Operation(_))
    }
}

/// Subjects that are left out are absent.
pub(crate) type Facts = BTreeMap<Subject, String>;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Write {
    resource: Resource,
    position: Position,
    pub(crate) time: Time,
    /// A list has jumped over it, so it may never have been seen by itself.
    pub(crate) is_hidden: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    write: usize,
    pub(crate) state: String,
}

/// One version of an Event.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Occurrence {
    pub(crate) pod: String,
    pub(crate) reason: &'static str,
    pub(crate) name: String,
    pub(crate) first: Time,
    pub(crate) count: u64,
    pub(crate) message: &'static str,
}

#[derive(Debug, Default)]
pub(crate) struct Truth {
    writes: Vec<Write>,
    histories: BTreeMap<Subject, Vec<Entry>>,
    occurrences: Vec<(usize, Occurrence)>,
    /// The earliest position that any list has jumped from, and so where an unfinished one may have begun.
    floors: BTreeMap<Resource, Position>,
    /// When the first start was over, if that is known.
    pub(crate) started: Option<Time>,
    /// The resources of which a list has jumped over something, and those in which that made a difference.
    pub(crate) possible_gaps: BTreeSet<Resource>,
    pub(crate) certain_gaps: BTreeSet<Resource>,
    pub(crate) sightings: Sightings,
}

impl Truth {
    /// Notes a write, and all the facts of its resource after it.
    pub(crate) fn wrote(&mut self, resource: Resource, position: Position, time: Time, mut facts: Facts) {
        let write = self.writes.len();
        self.note_write(resource, position, time);
        for (subject, history) in &mut self.histories {
            let Some(last) = history.last().filter(|last| self.writes[last.write].resource == resource) else {
                continue;
            };
            let state = facts.remove(subject).unwrap_or_else(|| ABSENT.to_owned());
            if state != last.state {
                history.push(Entry { write, state });
            }
        }
        self.histories.extend(facts.into_iter().map(|(subject, state)| (subject, vec![Entry { write, state }])));
    }

    pub(crate) fn occurred(&mut self, position: Position, time: Time, occurrence: Option<Occurrence>) {
        self.occurrences.extend(occurrence.map(|occurrence| (self.writes.len(), occurrence)));
        self.note_write(Resource::Events, position, time);
    }

    fn note_write(&mut self, resource: Resource, position: Position, time: Time) {
        self.writes.push(Write { resource, position, time, is_hidden: false });
        // A first list is no gap, and until the first start is over any list may be the first.
        if self.started.is_some() {
            self.sightings.wrote(resource, position, time);
        }
    }

    /// The first lists are committed, so no later start may be without a position unless a list is under way.
    pub(crate) fn start_is_over(&mut self, time: Time) {
        self.started = Some(time);
        self.floors.clear();
        self.possible_gaps.clear();
        self.certain_gaps.clear();
    }

    /// Notes a list at `to` by a watch that had come to `from`.
    pub(crate) fn listed(&mut self, resource: Resource, from: Option<Position>, to: Position) {
        let floor = self.floors.get(&resource).copied();
        assert!(from.or(floor).is_some() || self.started.is_none(), "the position of {resource} was not stored");
        let from = from.or(floor).unwrap_or(Position::new(0));
        self.floors.insert(resource, floor.unwrap_or(to).min(from).min(to));
        let is_jumped = |write: &Write| write.resource == resource && from < write.position && write.position <= to;
        for write in self.writes.iter_mut().filter(|write| is_jumped(write)) {
            write.is_hidden = true;
            self.possible_gaps.insert(resource);
        }
    }

    /// Notes that a list has run to its end, and returns whether it shows a difference.
    pub(crate) fn compared(&mut self, resource: Resource, from: Position, to: Position) -> bool {
        let differs = |history: &Vec<Entry>| {
            let at = |position| history.iter().rfind(|entry| self.write(entry).position <= position);
            let state = |position| at(position).map_or(ABSENT, |entry| &entry.state);
            self.write(&history[0]).resource == resource && state(from) != state(to)
        };
        let shows_difference = self.histories.values().any(differs);
        self.certain_gaps.extend(shows_difference.then_some(resource));
        shows_difference
    }

    /// Notes that the writes since `backup` are undone. Their positions will be used again.
    pub(crate) fn restored(&mut self, backup: Position) {
        for write in self.writes.iter_mut().filter(|write| write.position > backup) {
            (write.position, write.is_hidden) = (backup, true);
        }
        self.possible_gaps.extend(Resource::PUBLISHED);
        self.sightings.restored(backup);
    }

    pub(crate) fn write(&self, entry: &Entry) -> Write {
        self.writes[entry.write]
    }

    pub(crate) fn history(&self, subject: &Subject) -> &[Entry] {
        self.histories.get(subject).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.histories.keys()
    }

    pub(crate) fn occurrences(&self) -> impl Iterator<Item = (Write, &Occurrence)> {
        self.occurrences.iter().map(|(write, occurrence)| (self.writes[*write], occurrence))
    }

    pub(crate) fn hides_any(&self) -> bool {
        !self.possible_gaps.is_empty()
    }
}
