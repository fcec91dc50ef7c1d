//! Outages: when a Service goes down, why, and when that ends.

use kubeweir_record::{Body, Cause, RecordType, Severity};
use kubeweir_wire::Time;

use super::history::OutageMark;
use super::service::{About, Service, ServiceKey};
use crate::publisher::timestamp;
use crate::stream::Step;
use crate::{StateError, Timing, stored};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Health {
    /// It has not been seen with a ready endpoint, so it has nothing to lose.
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

impl Service {
    /// Follows a change of its endpoints.
    pub(super) fn review_health(&mut self, about: About<'_>, step: &mut Step<'_, '_>) {
        if self.slices.is_empty() {
            return self.publish_health(About { record_type: RecordType::ServiceDeleted, ..about }, step);
        }
        self.health = match (self.health, self.roster.ready()) {
            (Health::Up, 0) => Health::Settling { since: step.turn.seen.at },
            (health, 0) => health,
            (Health::Down { .. }, _) => {
                self.publish_health(About { record_type: RecordType::ServiceRecovered, ..about }, step);
                Health::Up
            }
            (Health::Idle | Health::Up | Health::Settling { .. }, _) => Health::Up,
        };
    }

    /// The settle time has passed with no endpoint ready.
    pub(super) fn go_down(&mut self, key: &ServiceKey, since: Time, step: &mut Step<'_, '_>) {
        let [namespace, name] = key.namespace_and_name();
        let lookup = step.turn.context.lookup();
        if lookup.is_being_deleted(namespace, name) {
            self.health = Health::Idle;
            return;
        }
        let cause = match self.roster.total() {
            _ if lookup.wants_no_replicas(namespace, self.scaler()) => Cause::ScaledToZero,
            0 => Cause::NoEndpoints,
            _ => Cause::NoneReady,
        };
        self.health = Health::Down { since, cause };
        let mark = self.outage.take_cause();
        let about = About { key, record_type: RecordType::ServiceDown, cause: [&mark, &self.uid], time: None };
        self.publish_health(about, step);
    }

    fn publish_health(&self, about: About<'_>, step: &mut Step<'_, '_>) {
        let [namespace, name] = about.key.namespace_and_name();
        let routes = step.neighbours.routes_to(namespace, name);
        let mut body = kubeweir_record::Service { routes: &routes, ..Default::default() };
        let mut severity = Severity::Info;
        if let Health::Down { since, cause } = self.health {
            (body.since, body.cause) = (Some(timestamp(since)), Some(cause));
            if about.record_type != RecordType::ServiceDown {
                let lasted = step.turn.seen.at.since(since);
                body.down_for = Some(lasted);
                step.turn.out.tally.timings.push(Timing::Outage { cause, lasted });
            } else if cause != Cause::ScaledToZero {
                severity = Severity::Warning;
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
            workload: self.lineage.clone(),
            health: health.into(),
            since: since.as_micros(),
            cause,
            outage: self.outage.0,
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
        (self.uid, self.lineage, self.outage) = (stored.uid, stored.workload, OutageMark(stored.outage));
        Ok(())
    }
}
