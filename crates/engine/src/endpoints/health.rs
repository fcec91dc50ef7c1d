//! A Service's health: its states, the records that tell of them, and their stored form.
//!
//! Only what a write to a slice decides by itself is decided here. The rest is left to a [review](super::review).

use kubeweir_record::{Body, Cause, RecordType, Severity};
use kubeweir_wire::Time;

use super::history::OutageMark;
use super::service::{About, Service, ServiceKey};
use crate::context::Presence;
use crate::publisher::timestamp;
use crate::stream::Step;
use crate::{StateError, Timing, stored};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Health {
    /// It has not been seen with a ready endpoint.
    #[default]
    Idle,
    Up,
    /// It has no ready endpoint, but that may be a blip.
    Settling {
        since: Time,
    },
    Down {
        since: Time,
        cause: Cause,
    },
}

/// What the watch of Services has shown of it, in this process or an earlier one. The numbers are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Sighting {
    /// Its slices are all there is to go by, so it is deleted when the last of them is.
    #[default]
    Never = 0,
    Seen = 1,
    /// It has a selector, so the controller keeps a slice for it, empty if need be, for as long as it exists.
    SeenWithPlaceholder = 2,
    /// `service.deleted` is published, and some slices have outlived it.
    Deleted = 3,
}

impl Sighting {
    const ALL: [Self; 4] = [Self::Never, Self::Seen, Self::SeenWithPlaceholder, Self::Deleted];
}

/// What a Service that has no ready endpoint, or is gone, is waiting out.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Waits {
    /// Its workload asks for Pods, and has done since `starting_since`.
    pub(super) is_asked_for: bool,
    /// When it was first seen, or scaled up from zero.
    pub(super) starting_since: Option<Time>,
    pub(super) gone_since: Option<Time>,
    /// When a record that was due was first put off. It is not stored, so that each process waits for its own watches.
    pub(super) deferred_since: Option<Time>,
    /// Its time to start ended while nothing needed it. It is not stored.
    pub(super) was_unrouted: bool,
    /// The workload that asked for Pods has gone since. It is not stored.
    pub(super) lost_workload: bool,
}

impl Service {
    /// Follows a change of its endpoints. Returns whether that deleted it.
    pub(super) fn follow_endpoints(&mut self, about: About<'_>, step: &mut Step<'_, '_>) -> bool {
        if self.slices.is_empty() {
            let [namespace, name] = about.key.namespace_and_name();
            let presence = step.turn.context.presence(namespace, name);
            self.note_presence(presence);
            if self.sighting == Sighting::Never && !matches!(presence, Presence::Late) {
                self.publish_health(About { record_type: RecordType::ServiceDeleted, ..about }, Severity::Info, step);
                return true;
            }
        }
        match (self.health, self.roster.ready()) {
            (Health::Up, 0) => self.health = Health::Settling { since: step.turn.seen.at },
            (Health::Up, _) | (_, 0) => {}
            _ => self.recover(about, step),
        }
        false
    }

    pub(super) fn note_presence(&mut self, presence: Presence<'_>) {
        self.sighting = match (presence, self.sighting) {
            (Presence::Unwatched, _) => Sighting::Never,
            (Presence::Present { uid, facts }, _) => {
                uid.clone_into(&mut self.uid);
                let has_placeholder = facts.has_selector() && !self.slices.is_empty();
                if has_placeholder { Sighting::SeenWithPlaceholder } else { Sighting::Seen }
            }
            (Presence::Ending, Sighting::Never) => Sighting::Seen,
            (_, sighting) => sighting,
        };
    }

    /// Ends its outage, if it has one.
    pub(super) fn recover(&mut self, about: About<'_>, step: &mut Step<'_, '_>) {
        if matches!(self.health, Health::Down { .. }) {
            self.publish_health(About { record_type: RecordType::ServiceRecovered, ..about }, Severity::Info, step);
        }
        self.reset_health();
    }

    pub(super) fn reset_health(&mut self) {
        self.health = if self.roster.ready() > 0 { Health::Up } else { Health::Idle };
        self.waits = Waits::default();
    }

    /// Begins an outage, which ends any before it.
    pub(super) fn go_down(&mut self, key: &ServiceKey, since: Time, cause: Cause, step: &mut Step<'_, '_>) {
        if let Health::Down { since: began, cause } = self.health {
            step.turn.out.tally.timings.push(Timing::Outage { cause, lasted: since.since(began) });
        }
        (self.health, self.waits) = (Health::Down { since, cause }, Waits::default());
        let mark = self.outage.take_cause(step.first_start);
        let about = About { key, record_type: RecordType::ServiceDown, cause: [&mark, &self.uid], time: None };
        self.publish_health(about, if cause == Cause::ScaledToZero { Severity::Info } else { Severity::Warning }, step);
    }

    pub(super) fn publish_health(&self, about: About<'_>, severity: Severity, step: &mut Step<'_, '_>) {
        let [namespace, name] = about.key.namespace_and_name();
        let routes = step.neighbours.routes_to(namespace, name);
        let mut body = kubeweir_record::Service { routes: &routes, ..Default::default() };
        if let Health::Down { since, cause } = self.health {
            (body.since, body.cause) = (Some(timestamp(since)), Some(cause));
            if about.record_type != RecordType::ServiceDown {
                let lasted = self.waits.gone_since.unwrap_or(step.turn.seen.at).since(since);
                body.down_for = Some(lasted);
                step.turn.out.tally.timings.push(Timing::Outage { cause, lasted });
            }
        }
        self.publish(About { time: None, ..about }, severity, Body::Service(body), step.turn);
    }

    pub(super) fn store(&self, key: &ServiceKey) -> stored::Service {
        let (health, since, cause) = match self.health {
            Health::Idle => (stored::Health::Idle, Time::default(), 0),
            Health::Up => (stored::Health::Up, Time::default(), 0),
            Health::Settling { since } => (stored::Health::Settling, since, 0),
            Health::Down { since, cause } => (stored::Health::Down, since, cause as u32),
        };
        stored::Service {
            key: key.0.to_vec(),
            uid: self.uid.clone(),
            reviewed_uid: self.reviewed_uid.clone(),
            workload: self.lineage.clone(),
            health: health.into(),
            since: since.as_micros(),
            cause,
            outage: self.outage.0,
            sighting: self.sighting as u32,
            is_asked_for: self.waits.is_asked_for,
            starting_since: self.waits.starting_since.map(Time::as_micros),
            gone_since: self.waits.gone_since.map(Time::as_micros),
        }
    }

    pub(super) fn load(&mut self, stored: stored::Service) -> Result<(), StateError> {
        let since = Time::from_micros(stored.since);
        self.health = match (stored::Health::try_from(stored.health), Cause::ALL.get(stored.cause as usize)) {
            (Ok(stored::Health::Idle), _) => Health::Idle,
            (Ok(stored::Health::Up), _) => Health::Up,
            (Ok(stored::Health::Settling), _) => Health::Settling { since },
            (Ok(stored::Health::Down), Some(&cause)) => Health::Down { since, cause },
            _ => return Err(StateError::invalid("outage")),
        };
        self.sighting = *Sighting::ALL.get(stored.sighting as usize).ok_or_else(|| StateError::invalid("outage"))?;
        self.waits = Waits {
            is_asked_for: stored.is_asked_for,
            starting_since: stored.starting_since.map(Time::from_micros),
            gone_since: stored.gone_since.map(Time::from_micros),
            ..Waits::default()
        };
        self.reviewed_uid = if self.sighting == Sighting::Never { stored.uid.clone() } else { stored.reviewed_uid };
        (self.uid, self.lineage, self.outage) = (stored.uid, stored.workload, OutageMark(stored.outage));
        Ok(())
    }
}
