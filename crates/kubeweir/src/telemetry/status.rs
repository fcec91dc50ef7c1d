//! What this process is doing and how its watches fare, for `/readyz` and for the gauges that are read at a scrape.

use std::collections::BTreeMap;
use std::sync::Arc;

use kubeweir_watch::{Cluster, Counters, Election, Health, WatchStatus};
use kubeweir_wire::{Resource, Scope};
use tokio::sync::watch;

use super::metrics;

/// `/readyz` names this many of the watches that are behind, and counts the rest.
const WATCHES_NAMED: usize = 20;

#[derive(Debug, Clone)]
pub(crate) enum Role {
    Starting,
    Printing,
    Capturing,
    /// Waiting for the Lease.
    Candidate(Trial),
    /// Holding the Lease, and reading the stored state.
    Restoring(kubeweir_kafka::Status),
    /// Publishing, but with a watch that has no committed position yet, so that a successor could not resume it.
    FirstLists(kubeweir_kafka::Status),
    Leader(kubeweir_kafka::Status),
}

/// Whether a candidate could publish.
#[derive(Debug, Clone)]
pub(crate) enum Trial {
    Pending,
    Failed(kubeweir_kafka::Error),
    Passed,
}

#[derive(Clone)]
pub(crate) struct Status {
    cluster: Cluster,
    election: Option<Arc<Election>>,
    /// In the order of the engine's streams. They outlast a term as leader, so that their counters carry on.
    watches: Arc<[(Scope, WatchStatus)]>,
    role: watch::Sender<Role>,
}

impl Status {
    pub(crate) fn new(cluster: &Cluster, scopes: Vec<Scope>, election: Option<Arc<Election>>) -> Self {
        let watches = scopes.into_iter().map(|scope| (scope, WatchStatus::default())).collect();
        Self { cluster: cluster.clone(), election, watches, role: watch::Sender::new(Role::Starting) }
    }

    /// The same status, for watches of `cluster`.
    pub(crate) fn watching(&self, cluster: Cluster) -> Self {
        Self { cluster, ..self.clone() }
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub(crate) fn watches(&self) -> &[(Scope, WatchStatus)] {
        &self.watches
    }

    pub(crate) fn set_role(&self, role: Role) {
        self.role.send_replace(role);
    }

    /// The role of a process that is ready, or why it is not.
    pub(crate) fn readiness(&self) -> Result<&'static str, String> {
        use kubeweir_kafka::Status::{Away, Halted, Healthy, Slow};
        let or_else = |problem: Option<String>, doing: &str| problem.unwrap_or_else(|| doing.to_owned());
        match &*self.role.borrow() {
            Role::Starting => Err(or_else(self.cluster.problem(), "starting")),
            Role::Candidate(trial) => {
                match self.election.as_ref().map(|election| (election.problem(), election.holder())) {
                    Some((None, Some(_))) => match trial {
                        Trial::Pending => Err("trying Kafka".to_owned()),
                        Trial::Failed(cause) => Err(format!("this standby could not publish: {cause}")),
                        Trial::Passed => Ok("standby"),
                    },
                    Some((Some(problem), _)) => Err(problem),
                    _ => Err("asking for the Lease".to_owned()),
                }
            }
            Role::Restoring(Away(cause)) | Role::Leader(Away(cause)) => Err(format!("Kafka is away: {cause}")),
            Role::Restoring(Halted(cause)) | Role::Leader(Halted(cause)) => Err(format!("publishing halted: {cause}")),
            Role::Restoring(Healthy | Slow(_)) => Err(or_else(self.cluster.problem(), "restoring the stored state")),
            Role::FirstLists(_) => {
                self.published_watches_are_current().and(Err("committing the first lists".to_owned()))
            }
            Role::Leader(Healthy | Slow(_)) => self.published_watches_are_current().map(|()| "leader"),
            Role::Printing => self.published_watches_are_current().map(|()| "printing"),
            Role::Capturing => self.published_watches_are_current().map(|()| "capturing"),
        }
    }

    fn published_watches_are_current(&self) -> Result<(), String> {
        let published = self.watches.iter().filter(|(scope, _)| !scope.resource.is_context());
        let mut behind: Vec<_> = published
            .map(|(scope, status)| (scope, status.health()))
            .filter(|(_, health)| !health.is_current())
            .collect();
        // A watch that fails says more than those that wait for their turn behind it.
        behind.sort_by_key(|(_, health)| !matches!(health, Health::Failing(_)));
        let named = behind.iter().take(WATCHES_NAMED).map(|(scope, health)| format!("{scope}: {health}"));
        let rest = (behind.len() > WATCHES_NAMED).then(|| format!("and {} more", behind.len() - WATCHES_NAMED));
        if behind.is_empty() { Ok(()) } else { Err(named.chain(rest).collect::<Vec<_>>().join("\n")) }
    }

    /// Brings the metrics that are only read at a scrape up to date.
    pub(super) fn sample(&self) {
        let kafka = match self.role.borrow().clone() {
            Role::Restoring(kafka) | Role::FirstLists(kafka) | Role::Leader(kafka) => Some(kafka),
            Role::Starting | Role::Printing | Role::Capturing | Role::Candidate(_) => None,
        };
        let flag = |is_so: bool| f64::from(u8::from(is_so));
        metrics::READY.plain().set(flag(self.readiness().is_ok()));
        metrics::LEADER.plain().set(flag(kafka.is_some()));
        metrics::KAFKA_THROTTLED.plain().set(flag(matches!(kafka, Some(kubeweir_kafka::Status::Slow(_)))));
        metrics::KAFKA_AWAY.plain().set(flag(matches!(kafka, Some(kubeweir_kafka::Status::Away(_)))));
        metrics::PUBLISHING_HALTED.plain().set(flag(matches!(kafka, Some(kubeweir_kafka::Status::Halted(_)))));

        let mut by_resource = BTreeMap::<Resource, Watches>::new();
        for (scope, status) in self.watches.iter() {
            let (watches, health) = (by_resource.entry(scope.resource).or_default(), status.health());
            watches.counters += status.counters();
            watches.any_behind |= !health.is_current();
            watches.any_denied |= health.is_denied();
        }
        for (resource, Watches { counters, any_behind, any_denied }) in by_resource {
            metrics::WATCH_BYTES.of(resource.name()).absolute(counters.bytes);
            metrics::WATCH_RECONNECTS.of(resource.name()).absolute(counters.reconnects);
            metrics::WATCH_RELISTS.of(resource.name()).absolute(counters.relists);
            metrics::WATCH_FAILURES.of(resource.name()).absolute(counters.failures);
            metrics::WATCH_CURRENT.of(resource.name()).set(flag(!any_behind));
            metrics::WATCH_DENIED.of(resource.name()).set(flag(any_denied));
        }
    }
}

/// One resource's watches, over all namespaces.
#[derive(Default)]
struct Watches {
    counters: Counters,
    any_behind: bool,
    any_denied: bool,
}
