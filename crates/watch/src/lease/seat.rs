//! Reads and writes one Lease, each within a time limit.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::PostParams;
use tokio::sync::watch;

use super::identity::Identity;
use super::lineage::Lineage;
use super::{Announcer, claim};
use crate::cluster::within;
use crate::outage::{Need, Reporter};
use crate::{Cluster, Failure, Permission};

/// Leaves time for another try or two before a leader must give up.
pub(super) const CALL_LIMIT: Duration = Duration::from_secs(3);

/// What a candidate and a leader share.
#[derive(Debug)]
pub(super) struct Seat {
    pub(super) cluster: Cluster,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) identity: Identity,
    pub(super) announcer: Announcer,
    pub(super) problem: watch::Sender<Option<Failure>>,
    lineage: Mutex<Lineage>,
}

/// A Lease as this process wrote it.
#[derive(Debug, Clone)]
pub(super) struct Written {
    pub(super) lease: Lease,
    /// Taken before the request was made up, so whatever was asked of the Lease before then is in it.
    pub(super) sent: Instant,
}

impl Seat {
    pub(super) fn new(cluster: &Cluster, namespace: &str, name: &str) -> Self {
        let identity = Identity::new();
        let reference = kube::Resource::object_ref(&blank(namespace, name), &());
        Self {
            cluster: cluster.clone(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            announcer: Announcer::start(cluster.client(), &identity.name, reference),
            identity,
            problem: watch::Sender::default(),
            lineage: Mutex::default(),
        }
    }

    pub(super) fn api(&self) -> Api<Lease> {
        Api::namespaced(self.cluster.client(), &self.namespace)
    }

    pub(super) fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub(super) fn grant(&self) -> String {
        let [create, hold] = Permission::to_lead(&self.namespace, &self.name);
        format!("{} and the rule {}", create.grant(), hold.rule())
    }

    pub(super) fn reporter(&self) -> Reporter {
        self.cluster.reporter(format!("Lease {}", self.path()), Need::Essential, self.grant())
    }

    pub(super) fn report(&self, reporter: &mut Reporter, failure: Option<Failure>) {
        match &failure {
            Some(failure) => reporter.failed(failure),
            None => reporter.succeeded(),
        }
        self.problem.send_replace(failure);
    }

    pub(super) fn lineage(&self) -> MutexGuard<'_, Lineage> {
        self.lineage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_own(&self, lease: &Lease) -> bool {
        claim::holder(lease) == Some(&self.identity.name)
    }

    /// Takes note of `lease`, and returns whether it is the newest that this process has seen.
    pub(super) fn follow(&self, lease: &Lease) -> bool {
        self.lineage().follow(lease, self.is_own(lease))
    }

    pub(super) fn blank(&self) -> Lease {
        blank(&self.namespace, &self.name)
    }

    pub(super) async fn read(&self, limit: Duration) -> Result<Option<Lease>, Failure> {
        let before = self.lineage().newest;
        let found = within(limit, self.api().get_opt(&self.name)).await?;
        self.lineage().compare(before, found.as_ref());
        Ok(found.inspect(|lease| _ = self.follow(lease)))
    }

    /// Takes or renews the Lease. `None` means that it is no longer as it was `seen`.
    pub(super) async fn hold(&self, seen: Lease, sent: Instant) -> Result<Option<Written>, Failure> {
        let written = self.write(&claim::held(seen, &self.identity.name, Timestamp::now())).await?;
        Ok(written.map(|lease| Written { lease, sent }))
    }

    pub(super) async fn write(&self, lease: &Lease) -> Result<Option<Lease>, Failure> {
        let (api, params) = (self.api(), PostParams::default());
        let exists = lease.metadata.resource_version.is_some();
        let written = match exists {
            true => within(CALL_LIMIT, api.replace(&self.name, &params, lease)).await,
            false => within(CALL_LIMIT, api.create(&params, lease)).await,
        };
        match written {
            Ok(lease) => {
                self.follow(&lease);
                Ok(Some(lease))
            }
            Err(failure) if failure.code() == Some(409) || (exists && failure.code() == Some(404)) => Ok(None),
            Err(failure) => Err(failure),
        }
    }
}

fn blank(namespace: &str, name: &str) -> Lease {
    let mut lease = Lease::default();
    lease.metadata.namespace = Some(namespace.to_owned());
    lease.metadata.name = Some(name.to_owned());
    lease
}
