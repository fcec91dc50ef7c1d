//! Decides whether a Service is down or deleted, from what it, its workload and its routes are now.
//!
//! Reviews run only while the watch of slices is caught up. Context is listed anew after every start, so its silence
//! proves nothing: a review that needs a watch which is late waits for that watch.

use std::time::Duration;

use kubeweir_record::{Cause, RecordType, Severity, Text, pack};
use kubeweir_wire::Time;

use super::Services;
use super::agenda::{AT_ONCE, Awaited};
use super::health::{Health, Sighting};
use super::service::{About, Service, ServiceKey};
use crate::context::{Backers, Demand, Presence};
use crate::news::Subject;
use crate::stream::Step;

/// A record that is certainly due waits this long for a late watch, which can only change its cause or severity.
const LATE_WATCH_WAIT: Duration = Duration::from_secs(30);
/// A Job's Pods leave the slices before the Job's controller writes whether they succeeded.
const JOB_RESULT_WAIT: Duration = Duration::from_secs(10);
/// Between the reviews of a Service during either wait.
const RETRY: Duration = Duration::from_secs(1);
/// Services with no slice that wait for their first review, as while the watch of slices is away. Further ones are
/// followed from their first slice.
const MAX_UNKNOWN_SERVICES: usize = 100_000;

enum Verdict {
    /// It has no slices, and nothing more will be told of it.
    Forget,
    Keep(Awaited),
}

struct Review<'r, 's, 't> {
    key: &'r ServiceKey,
    service: &'r mut Service,
    /// Whether the watch has selectors, which hide slices.
    is_filtered: bool,
    /// Whether a slice was passed over for want of room.
    misses_slices: bool,
    step: &'r mut Step<'s, 't>,
}

impl Services {
    /// Puts the Services that a piece of news bears on first on the agenda.
    pub(super) fn hear_subject(&mut self, namespace: Text<'_>, subject: &Subject) {
        match subject {
            Subject::Service(name) => {
                let key = ServiceKey::of(namespace, name);
                if self.agenda.len() < self.services.len() + MAX_UNKNOWN_SERVICES || self.services.contains_key(&key) {
                    self.agenda.review_by(AT_ONCE, &key);
                }
            }
            Subject::RouteTo(name) => {
                let key = ServiceKey::of(namespace, name);
                if self.services.get(&key).is_some_and(|service| service.health == Health::Idle) {
                    self.agenda.review_by(AT_ONCE, &key);
                }
            }
            Subject::Workload(topic) => self.agenda.hear_topic(*topic),
            Subject::CaughtUp => self.agenda.hear_context_caught_up(),
            Subject::Listed => {
                self.agenda.hear_context_caught_up();
                self.services.keys().filter(|key| key.is_service()).for_each(|key| self.agenda.review_by(AT_ONCE, key));
            }
        }
    }

    pub(super) fn review(&mut self, key: &ServiceKey, step: &mut Step<'_, '_>) {
        let before = self.services.get(key).map(|service| service.store(key));
        if before.is_none() && !self.should_follow(key, step) {
            return;
        }
        let service = self.services.entry(key.clone()).or_default();
        match (Review { key, service, is_filtered: self.is_filtered, misses_slices: self.misses_slices, step }).run() {
            Verdict::Forget => self.forget(key),
            Verdict::Keep(awaited) => {
                self.agenda.insert(key, awaited);
                if before != Some(service.store(key)) {
                    self.unsaved_services.insert(key.clone());
                }
            }
        }
    }

    /// Whether to follow a Service that has no slice. One without a selector has none until it has an endpoint.
    fn should_follow(&mut self, key: &ServiceKey, step: &Step<'_, '_>) -> bool {
        let [namespace, name] = key.namespace_and_name();
        match step.turn.context.presence(namespace, name) {
            _ if self.is_filtered || self.misses_slices => false,
            // A replay comes to a slice only at the time of its latest write, long after a selector made it.
            Presence::Present { facts, .. } if facts.has_selector() && step.turn.is_replay() => false,
            Presence::Present { facts, .. } => facts.is_whole,
            Presence::Late | Presence::Hidden => {
                self.agenda.insert(key, Awaited { context: true, ..Awaited::default() });
                false
            }
            Presence::Unwatched | Presence::Absent | Presence::Ending => false,
        }
    }
}

impl Review<'_, '_, '_> {
    fn run(mut self) -> Verdict {
        let [namespace, name] = self.key.namespace_and_name();
        let presence = self.step.turn.context.presence(namespace, name);
        self.service.note_presence(presence);
        if let Presence::Present { uid, .. } = presence {
            self.part_with_predecessor(uid);
        }
        let has_slices = !self.service.slices.is_empty();
        let is_gone = match (presence, self.service.sighting) {
            (Presence::Present { facts, .. }, _) if facts.is_external_name => {
                let (mark, uid) = (self.service.outage.0.to_le_bytes(), self.service.uid.clone());
                self.service.recover(about(self.key, RecordType::ServiceRecovered, [&mark, &uid]), self.step);
                return Verdict::Keep(Awaited::default());
            }
            (_, Sighting::Deleted) => return self.rest(),
            // It was known from a watch of Services that the config no longer has.
            (Presence::Unwatched, _) if !has_slices && self.service.health == Health::Idle => return Verdict::Forget,
            (Presence::Late, _) | (Presence::Hidden, Sighting::Seen) if !has_slices => {
                return Verdict::Keep(Awaited { context: true, ..Awaited::default() });
            }
            (Presence::Absent, Sighting::Seen | Sighting::SeenWithPlaceholder) => true,
            // The controller keeps a slice for every selector, so this one has only left the watch.
            (Presence::Present { facts, .. }, _) => !has_slices && facts.has_selector() && self.is_filtered,
            _ => !has_slices,
        };
        if is_gone {
            return self.delete(presence);
        }
        self.service.waits.gone_since = None;
        let awaited = self.judge(presence);
        if awaited.time.is_none() {
            self.service.waits.deferred_since = None;
        }
        Verdict::Keep(awaited)
    }

    fn now(&self) -> Time {
        self.step.turn.seen.at
    }

    /// A Service that was deleted and made again unseen is a new one, with its own time to start.
    fn part_with_predecessor(&mut self, uid: Text<'_>) {
        if self.service.reviewed_uid == uid {
            return;
        }
        let predecessor = std::mem::replace(&mut self.service.reviewed_uid, uid.into());
        let settle = self.step.turn.settings.settle;
        let is_prompt = self.service.waits.gone_since.is_some_and(|since| self.now() < since + settle);
        if predecessor.is_empty() || is_prompt || self.service.roster.ready() > 0 {
            return;
        }
        self.service.uid.clone_from(&predecessor);
        let about = about(self.key, RecordType::ServiceDeleted, [&predecessor, b""]);
        self.service.publish_health(about, Severity::Info, self.step);
        self.service.uid = uid.into();
        self.service.reset_health();
    }

    /// For a Service whose deletion is told. Its slices may outlive it.
    fn rest(self) -> Verdict {
        self.service.reset_health();
        if self.service.slices.is_empty() { Verdict::Forget } else { Verdict::Keep(Awaited::default()) }
    }

    /// When to look again, unless a record has been put off for `limit` already.
    fn defer(&mut self, limit: Duration) -> Option<Time> {
        let now = self.now();
        // The minimum keeps a clock that was set back from prolonging the wait.
        let since = self.service.waits.deferred_since.map_or(now, |since| since.min(now));
        self.service.waits.deferred_since = Some(since);
        (now < since + limit).then(|| (now + RETRY).min(since + limit))
    }

    fn is_routed(&self) -> bool {
        let [namespace, name] = self.key.namespace_and_name();
        !self.step.neighbours.routes_to(namespace, name).is_empty()
    }

    /// When to look again, if the routes to the Service may be out of date.
    fn defer_for_routes(&mut self) -> Option<Time> {
        let [namespace, _] = self.key.namespace_and_name();
        if self.step.neighbours.are_routes_late(namespace) { self.defer(LATE_WATCH_WAIT) } else { None }
    }

    fn delete(mut self, presence: Presence<'_>) -> Verdict {
        let ([namespace, _], now) = (self.key.namespace_and_name(), self.now());
        let due = *self.service.waits.gone_since.get_or_insert(now) + self.step.turn.settings.settle;
        let exists = matches!(presence, Presence::Present { .. });
        let strands_routes = self.service.sighting != Sighting::Never
            && !self.step.turn.context.is_namespace_ending(namespace)
            && self.is_routed();
        // Meanwhile a Service may be made again or lose its routes, and the garbage collector deletes its slices.
        let must_settle = strands_routes || exists || !self.service.slices.is_empty();
        let mut time = Some(due).filter(|&due| must_settle && now < due);
        if time.is_none() && strands_routes {
            time = self.defer_for_routes();
        }
        if time.is_some() {
            return Verdict::Keep(Awaited { time, ..Awaited::default() });
        }
        let severity = if strands_routes && !exists { Severity::Warning } else { Severity::Info };
        // A Service is deleted once, however many of its slices had gone by then. It can leave the watch many times.
        let last_change = self.service.last_change.cause();
        let is_certain = !exists && self.service.sighting != Sighting::Never && !self.service.uid.is_empty();
        let cause = [if is_certain { &self.service.uid[..] } else { &last_change }, b""];
        self.service.publish_health(about(self.key, RecordType::ServiceDeleted, cause), severity, self.step);
        self.service.sighting = Sighting::Deleted;
        self.service.reviewed_uid.clear();
        self.rest()
    }

    fn judge(&mut self, presence: Presence<'_>) -> Awaited {
        let ([namespace, name], context) = (self.key.namespace_and_name(), self.step.turn.context);
        let is_late = context.is_backing_late(namespace);
        if self.service.health == Health::Up {
            return Awaited { context: matches!(presence, Presence::Late), ..Awaited::default() };
        }
        let mut awaited = Awaited { context: is_late || matches!(presence, Presence::Hidden), ..Awaited::default() };
        let backers = context.backers(namespace, name, self.service.owners());
        if let Health::Settling { since } = self.service.health {
            awaited.time = self.settle(since, is_late, &backers);
        } else if let Presence::Present { facts, .. } = presence
            && !is_late
        {
            awaited.time = self.follow_demand(facts.created, &backers);
        }
        Awaited { topics: backers.topics, ..awaited }
    }

    /// The Service has lost its last ready endpoint. Returns when to look again.
    fn settle(&mut self, since: Time, is_late: bool, backers: &Backers<'_>) -> Option<Time> {
        let ([namespace, name], due) = (self.key.namespace_and_name(), since + self.step.turn.settings.settle);
        if self.now() < due {
            return Some(due);
        }
        if self.step.turn.context.is_being_deleted(namespace, name) {
            self.service.reset_health();
            return None;
        }
        let retry = match (is_late, backers.is_running_job) {
            (true, _) => self.defer(LATE_WATCH_WAIT),
            (false, true) => self.defer(JOB_RESULT_WAIT),
            (false, false) => None,
        };
        if retry.is_none() {
            self.go_down(since, backers);
        }
        retry
    }

    /// The Service is down already, or has never been ready. Returns when to look again.
    fn follow_demand(&mut self, created: Time, backers: &Backers<'_>) -> Option<Time> {
        let now = self.now();
        let demand = match backers.demand {
            Demand::Unknown if self.service.has_unready_owned_pod() => Demand::Pods { workload_created: now },
            demand => demand,
        };
        let is_idle = match self.service.health {
            Health::Down { cause: Cause::ScaledToZero, .. } => false,
            Health::Down { .. } if demand == Demand::NoPods => {
                self.go_down(now, backers);
                return None;
            }
            Health::Down { .. } | Health::Up | Health::Settling { .. } => return None,
            // Its first slice may have been there all along, and be further on in the replay.
            Health::Idle if self.step.turn.is_replay() && !self.service.has_had_slices() => return None,
            Health::Idle => true,
        };
        let waits = &mut self.service.waits;
        let is_successor = |workload_created| {
            waits.lost_workload && backers.demand == demand && Some(workload_created) > waits.starting_since
        };
        // A replay shows the objects that a capture opens with before its clock has come to their creation.
        match demand {
            Demand::Pods { workload_created } if !waits.is_asked_for || is_successor(workload_created) => {
                (waits.is_asked_for, waits.lost_workload) = (true, false);
                waits.starting_since = Some(now.max(created).max(workload_created));
            }
            Demand::NoPods => waits.is_asked_for = false,
            Demand::Unknown => waits.lost_workload = waits.is_asked_for,
            Demand::Pods { .. } => {}
        }
        if !is_idle && !waits.is_asked_for {
            return None;
        }
        let since = *waits.starting_since.get_or_insert(now.max(created));
        let due = since + self.step.turn.settings.startup?.max(self.step.turn.settings.settle);
        if now < due { Some(due) } else { self.end_startup(since, demand, backers) }
    }

    /// The time to get a ready endpoint is over. Returns when to look again.
    fn end_startup(&mut self, since: Time, demand: Demand, backers: &Backers<'_>) -> Option<Time> {
        if self.service.slices.is_empty() && self.misses_slices {
            return None;
        }
        if !matches!(demand, Demand::Pods { .. }) {
            if !self.is_routed() {
                (self.service.waits.is_asked_for, self.service.waits.was_unrouted) = (false, true);
                return None;
            }
            // A new route often comes in one `kubectl apply` with the workload, which then gets its own time to start.
            let settling =
                if self.service.waits.was_unrouted { self.defer(self.step.turn.settings.settle) } else { None };
            if let Some(retry) = settling.or_else(|| self.defer_for_routes()) {
                return Some(retry);
            }
        }
        self.go_down(since, backers);
        None
    }

    fn go_down(&mut self, since: Time, backers: &Backers<'_>) {
        if let Some(selected) = backers.selected.filter(|_| self.service.lineage.is_empty()) {
            self.service.lineage = pack(selected.texts());
        }
        let cause = match self.service.roster.total() {
            _ if backers.demand == Demand::NoPods => Cause::ScaledToZero,
            0 => Cause::NoEndpoints,
            _ => Cause::NoneReady,
        };
        self.service.go_down(self.key, since, cause, self.step);
    }
}

fn about<'a>(key: &'a ServiceKey, record_type: RecordType, cause: [Text<'a>; 2]) -> About<'a> {
    About { key, record_type, cause, time: None }
}
