//! A standby tries Kafka before it counts as ready, so that a rollout which could not publish replaces no leader.

use std::future::pending;
use std::time::Duration;

use kubeweir_kafka::{Depth, Error, Finding, Settings};
use kubeweir_watch::{Bid, Election, Leadership};

use super::memory::give_back_freed_memory;
use crate::telemetry::{Role, Status, Trial};

const RETRY_EVERY: Duration = Duration::from_secs(5);

/// Stands by until this process leads.
pub(super) async fn stand_by(election: &Election, settings: &Settings, status: &Status) -> Leadership {
    let bid = Bid::new(settings.destination());
    status.set_role(Role::Candidate(Trial::Pending));
    let trial = async {
        election.standing_by().await;
        try_until_it_works(settings, status).await;
        bid.prove();
        status.set_role(Role::Candidate(Trial::Passed));
        pending().await
    };
    tokio::select! {
        leadership = election.acquire(&bid) => leadership,
        never = trial => never,
    }
}

async fn try_until_it_works(settings: &Settings, status: &Status) {
    let mut logged: Option<Error> = None;
    while let Some(error) = first_problem(settings).await {
        if !logged.is_some_and(|logged| logged.is_like(&error)) {
            tracing::warn!(%error, "this standby could not publish, and is not ready; retrying");
        }
        status.set_role(Role::Candidate(Trial::Failed(error.clone())));
        logged = Some(error);
        tokio::time::sleep(RETRY_EVERY).await;
    }
    if logged.is_some() {
        tracing::info!("this standby can publish now");
    }
}

async fn first_problem(settings: &Settings) -> Option<Error> {
    let findings = kubeweir_kafka::check(settings.clone(), Depth::Head).await;
    give_back_freed_memory();
    match findings {
        Ok(findings) => findings.into_iter().find_map(|finding| match finding {
            Finding::Problem(error) => Some(error),
            Finding::Passed(_) | Finding::Warning(_) | Finding::Unchecked(_) => None,
        }),
        Err(error) => Some(error),
    }
}
