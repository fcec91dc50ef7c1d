//! Logs when trouble starts and when it ends, and nothing for the retries in between.
//!
//! Trouble with the server is logged once for all who meet it. Trouble with one request is logged by its owner.

use std::mem::{self, Discriminant};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tracing::{error, info, warn};

use crate::Failure;

/// Failures that read alike in a log.
type Likeness = (Discriminant<Failure>, Option<u16>);

fn likeness(failure: &Failure) -> Likeness {
    (mem::discriminant(failure), failure.code())
}

#[derive(Debug)]
struct Outage {
    since: Instant,
    affected: usize,
    logged: Vec<Likeness>,
    latest: Failure,
}

/// One API server's outage, if it has one.
#[derive(Debug)]
pub(crate) struct Outages {
    pub(crate) server: String,
    outage: Mutex<Option<Outage>>,
}

impl Outages {
    pub(crate) fn new(server: String) -> Self {
        Self { server, outage: Mutex::default() }
    }

    pub(crate) fn problem(&self) -> Option<String> {
        self.lock().as_ref().map(|outage| format!("API server {}: {}", self.server, outage.latest))
    }

    fn lock(&self) -> MutexGuard<'_, Option<Outage>> {
        self.outage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, failure: &Failure, is_newly_affected: bool) {
        let mut outage = self.lock();
        let outage = outage.get_or_insert_with(|| Outage {
            since: Instant::now(),
            affected: 0,
            logged: Vec::new(),
            latest: failure.clone(),
        });
        outage.affected += usize::from(is_newly_affected);
        outage.latest = failure.clone();
        if outage.logged.contains(&likeness(failure)) {
            return;
        }
        outage.logged.push(likeness(failure));
        let (server, cause) = (&self.server, failure);
        match failure.code() {
            Some(401) => {
                let fix = "log in again, or check the credentials in the kubeconfig";
                error!(%server, %cause, fix, "the API server rejects the credentials; retrying");
            }
            Some(_) => warn!(%server, %cause, "the API server is failing requests; retrying"),
            None if *failure == Failure::OnlyJson => {
                error!(%server, %cause, fix = Failure::ONLY_JSON_FIX, "the API server's answers cannot be used; retrying");
            }
            None if matches!(failure, Failure::Unconfirmed(_)) => {
                warn!(%server, %cause, "the API server's answers are set aside; retrying");
            }
            None => warn!(%server, %cause, "cannot reach the API server; retrying"),
        }
    }

    /// Returns the outage if this ends it.
    fn leave(&self) -> Option<Outage> {
        self.lock().take_if(|outage| {
            outage.affected -= 1;
            outage.affected == 0
        })
    }
}

/// What a denial costs.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Need {
    Essential,
    Context,
}

/// Follows the failures of one user of the API server.
#[derive(Debug)]
pub(crate) struct Reporter {
    outages: Arc<Outages>,
    subject: String,
    need: Need,
    /// What to do about a denial.
    grant: String,
    is_in_outage: bool,
    logged: Vec<Likeness>,
}

impl Reporter {
    pub(crate) fn new(outages: Arc<Outages>, subject: String, need: Need, grant: String) -> Self {
        Self { outages, subject, need, grant, is_in_outage: false, logged: Vec::new() }
    }

    pub(crate) fn failed(&mut self, failure: &Failure) {
        if failure.is_server_wide() {
            return self.outages.note(failure, !mem::replace(&mut self.is_in_outage, true));
        }
        self.leave_outage();
        if self.logged.contains(&likeness(failure)) {
            return;
        }
        self.logged.push(likeness(failure));
        let (server, subject, cause, fix) = (&self.outages.server, &self.subject, failure, &self.grant);
        match (failure.code(), self.need) {
            (Some(403), Need::Context) => warn!(subject, %cause, fix, "records will lack this context"),
            (Some(403), Need::Essential) => error!(%server, subject, %cause, fix, "access is denied; retrying"),
            (Some(410) | None, _) | (_, Need::Context) => warn!(%server, subject, %cause, "a request failed; retrying"),
            (Some(_), Need::Essential) => error!(%server, subject, %cause, "a request is refused; retrying"),
        }
    }

    pub(crate) fn succeeded(&mut self) {
        self.leave_outage();
        if !mem::take(&mut self.logged).is_empty() {
            info!(subject = self.subject, "requests succeed again");
        }
    }

    fn leave_outage(&mut self) {
        if mem::take(&mut self.is_in_outage)
            && let Some(outage) = self.outages.leave()
        {
            info!(server = %self.outages.server, seconds = outage.since.elapsed().as_secs(), "the API server is back");
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        if self.is_in_outage {
            self.outages.leave();
        }
    }
}
