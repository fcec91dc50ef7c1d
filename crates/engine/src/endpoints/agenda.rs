//! When each Service is next reviewed: at a time, or on news of something that it waits for.
//!
//! None of this is stored. A start reviews every Service, and each review says anew what it waits for.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use kubeweir_wire::Time;
use smallvec::SmallVec;

use super::service::ServiceKey;
use crate::context::Topic;

/// Due whatever the clock says.
pub(super) const AT_ONCE: Time = Time::from_micros(0);

/// What calls for a Service's next review, beside a change to the Service, its slices or its routes.
#[derive(Debug, Default)]
pub(super) struct Awaited {
    pub(super) time: Option<Time>,
    /// A watch of context that is late or denied.
    pub(super) context: bool,
    pub(super) topics: SmallVec<Topic, 4>,
}

/// It has each Service once at most.
#[derive(Debug, Default)]
pub(super) struct Agenda {
    awaited: HashMap<ServiceKey, Awaited>,
    by_time: BTreeSet<(Time, ServiceKey)>,
    by_topic: BTreeSet<(Topic, ServiceKey)>,
    for_context: BTreeSet<ServiceKey>,
}

impl Agenda {
    pub(super) fn len(&self) -> usize {
        self.awaited.len()
    }

    /// Has a Service reviewed by `time` at the latest.
    pub(super) fn review_by(&mut self, time: Time, key: &ServiceKey) {
        let due = &mut self.awaited.entry(key.clone()).or_default().time;
        if due.is_some_and(|due| due <= time) {
            return;
        }
        if let Some(later) = due.replace(time) {
            self.by_time.remove(&(later, key.clone()));
        }
        self.by_time.insert((time, key.clone()));
    }

    /// Follows a review, before which [`Self::pop`] has removed the Service.
    pub(super) fn insert(&mut self, key: &ServiceKey, awaited: Awaited) {
        self.by_time.extend(awaited.time.map(|time| (time, key.clone())));
        self.by_topic.extend(awaited.topics.iter().map(|&topic| (topic, key.clone())));
        self.for_context.extend(awaited.context.then(|| key.clone()));
        if awaited.time.is_some() || awaited.context || !awaited.topics.is_empty() {
            self.awaited.insert(key.clone(), awaited);
        }
    }

    pub(super) fn remove(&mut self, key: &ServiceKey) {
        let Some(awaited) = self.awaited.remove(key) else { return };
        awaited.time.into_iter().for_each(|time| _ = self.by_time.remove(&(time, key.clone())));
        awaited.topics.into_iter().for_each(|topic| _ = self.by_topic.remove(&(topic, key.clone())));
        self.for_context.remove(key);
    }

    pub(super) fn hear_topic(&mut self, topic: Topic) {
        // The Services leave the topic, so that a burst of news about it visits each of them once.
        let from = (topic, ServiceKey::default());
        while let Some((_, key)) = self.by_topic.range(&from..).next().filter(|(next, _)| *next == topic).cloned() {
            self.review_by(AT_ONCE, &key);
            self.by_topic.remove(&(topic, key));
        }
    }

    pub(super) fn hear_context_caught_up(&mut self) {
        std::mem::take(&mut self.for_context).iter().for_each(|key| self.review_by(AT_ONCE, key));
    }

    pub(super) fn next_due(&self) -> Option<Time> {
        self.by_time.first().map(|&(time, _)| time)
    }

    /// Removes and returns the Service that is due first.
    pub(super) fn pop(&mut self) -> Option<ServiceKey> {
        let (_, key) = self.by_time.pop_first()?;
        self.remove(&key);
        Some(key)
    }
}
