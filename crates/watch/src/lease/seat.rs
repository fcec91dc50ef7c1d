//! Reads and writes one Lease, each within a time limit.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::PostParams;
use tokio::sync::{OnceCell, watch};
use tokio::task::AbortHandle;

use super::identity::Identity;
use super::lineage::Lineage;
use super::thread::LeaseThread;
use super::timing::{self, Timing};
use super::{Announcer, claim};
use crate::cluster::{ANSWER_LIMIT, within};
use crate::outage::{Need, Reporter};
use crate::{Cluster, Failure, Permission};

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
    timing: Mutex<Timing>,
    /// Started by the first call.
    thread: OnceCell<LeaseThread>,
}

/// A Lease as this process wrote it.
#[derive(Debug, Clone)]
pub(super) struct Written {
    pub(super) lease: Lease,
    /// Taken before the request was made up, so whatever was asked of the Lease before then is in it.
    pub(super) sent: Instant,
    duration: Duration,
}

impl Written {
    pub(super) fn expires(&self) -> Instant {
        self.sent + self.duration
    }

    pub(super) fn gives_up_at(&self) -> Instant {
        timing::gives_up_at(self.sent, self.duration)
    }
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
            timing: Mutex::default(),
            thread: OnceCell::new(),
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

    /// Reads the Lease over its own connection.
    pub(super) async fn read(&self) -> Result<Option<Lease>, Failure> {
        let name = self.name.clone();
        self.compare(self.call(async move |api| api.get_opt(&name).await)).await
    }

    /// Reads the Lease as the watches reach the server, which leaves its own connection free for a renewal.
    pub(super) async fn read_beside_watches(&self) -> Result<Option<Lease>, Failure> {
        self.compare(within(ANSWER_LIMIT, self.api().get_opt(&self.name))).await
    }

    /// Takes or renews the Lease, which is this process's until it `expires`. `None` means that it is no longer as it
    /// was `seen`.
    pub(super) async fn hold(
        &self,
        seen: Lease,
        expires: Option<Instant>,
        sent: Instant,
    ) -> Result<Option<Written>, Failure> {
        let duration = self.timing().duration(expires, sent);
        let written = self.write(claim::held(seen, &self.identity.name, Timestamp::now(), duration)).await?;
        Ok(written.map(|lease| Written { lease, sent, duration }))
    }

    pub(super) async fn write(&self, lease: Lease) -> Result<Option<Lease>, Failure> {
        let (name, exists) = (self.name.clone(), lease.metadata.resource_version.is_some());
        let written = self.call(async move |api| match exists {
            true => api.replace(&name, &PostParams::default(), &lease).await,
            false => api.create(&PostParams::default(), &lease).await,
        });
        match written.await {
            Ok(lease) => {
                self.follow(&lease);
                Ok(Some(lease))
            }
            Err(failure) if failure.code() == Some(409) || (exists && failure.code() == Some(404)) => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// Runs `task` on the Lease's thread.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.thread.get().expect("the write that took the Lease started it").runtime().spawn(task).abort_handle()
    }

    async fn compare(
        &self,
        read: impl Future<Output = Result<Option<Lease>, Failure>>,
    ) -> Result<Option<Lease>, Failure> {
        let before = self.lineage().newest;
        let found = read.await?;
        self.lineage().compare(before, found.as_ref());
        Ok(found.inspect(|lease| _ = self.follow(lease)))
    }

    async fn call<T: Send + 'static, F>(&self, call: impl FnOnce(Api<Lease>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = kube::Result<T>> + Send + 'static,
    {
        let thread = self.thread.get_or_try_init(|| LeaseThread::start(&self.cluster)).await?;
        let sent = Instant::now();
        let limit = self.timing().call_limit(sent);
        let answer = thread.call(|client| within(limit, call(Api::namespaced(client, &self.namespace)))).await;
        self.timing().note_call(sent, Instant::now());
        if matches!(answer, Err(Failure::Silent(_))) {
            thread.reconnect();
        }
        answer
    }

    fn timing(&self) -> MutexGuard<'_, Timing> {
        self.timing.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn blank(namespace: &str, name: &str) -> Lease {
    let mut lease = Lease::default();
    lease.metadata.namespace = Some(namespace.to_owned());
    lease.metadata.name = Some(name.to_owned());
    lease
}
