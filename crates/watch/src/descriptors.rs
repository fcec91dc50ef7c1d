//! Makes sure that the watches fit in the process's limit on open files, before any is started.

use std::collections::BTreeMap;

use http::Version;
use kubeweir_wire::Scope;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::budget::{LISTS_AT_ONCE, OWN_CONNECTIONS};
use crate::cluster::{ANSWER_LIMIT, within};
use crate::shared::OverSharedConnection;
use crate::{Cluster, Request};

/// For Kafka, the metrics port, the Lease, and connections that are idle or being replaced.
const FOR_THE_REST: usize = 200;
/// Half of what a connection carries, since old and new connections overlap when credentials change.
const WATCHES_PER_CONNECTION: usize = 45;

#[derive(Debug, thiserror::Error)]
#[error(
    "{watches} watches need {needed} open files{reason}, and the limit is {limit}\n\
     fix: raise the hard limit (ulimit -Hn) to {needed}, or watch fewer namespaces or context resources{or_http2}",
    reason = if *.lacks_http2 { ", since the API server offers no HTTP/2 at this address" } else { "" },
    or_http2 = if *.lacks_http2 { ", or reach the API server over https with nothing between" } else { "" },
)]
pub struct TooManyWatches {
    watches: usize,
    needed: usize,
    limit: usize,
    lacks_http2: bool,
}

impl Cluster {
    /// Raises the soft limit on open files if the watches of `scopes` might need that. If the hard limit is too low
    /// for a connection each, it asks whether the server offers HTTP/2, and waits for as long as that is away.
    pub async fn make_room_for(&self, scopes: &[Scope]) -> Result<(), TooManyWatches> {
        let mut by_resource = BTreeMap::<_, usize>::new();
        scopes.iter().for_each(|scope| *by_resource.entry(scope.resource).or_default() += 1);
        let sharing: usize = by_resource.values().map(|watches| watches.saturating_sub(OWN_CONNECTIONS)).sum();
        if sharing == 0 {
            return Ok(());
        }
        let (watches, fixed) = (scopes.len(), FOR_THE_REST + by_resource.len() * (OWN_CONNECTIONS + LISTS_AT_ONCE));
        let limit = raise_limit(fixed + sharing);
        if limit >= fixed + sharing {
            return Ok(());
        }
        let lacks_http2 = !self.offers_http2(&scopes[0]).await;
        let needed = fixed + if lacks_http2 { sharing } else { sharing.div_ceil(WATCHES_PER_CONNECTION) };
        if limit >= needed { Ok(()) } else { Err(TooManyWatches { watches, needed, limit, lacks_http2 }) }
    }

    /// Any answer tells, even a refusal.
    async fn offers_http2(&self, scope: &Scope) -> bool {
        let ask = async || {
            let mut probe = Request::Probe.to_http(scope).map_err(kube::Error::HttpError)?;
            probe.extensions_mut().insert(OverSharedConnection);
            self.client().send(probe).await
        };
        let grant = crate::Permission::to_watch(scope).grant();
        self.persist(scope.to_string(), grant, async || within(ANSWER_LIMIT, ask()).await).await.version()
            == Version::HTTP_2
    }
}

/// Returns the limit that is then in force.
fn raise_limit(needed: usize) -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let Some(current) = current else { return usize::MAX };
    // macOS reports no hard limit, and refuses a soft limit of none.
    let raised = maximum.unwrap_or(2 * needed as u64);
    let is_raised =
        current < needed as u64 && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum }).is_ok();
    (if is_raised { raised } else { current }).try_into().unwrap_or(usize::MAX)
}
