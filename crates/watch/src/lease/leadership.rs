//! Holds a Lease: renews it, says when it is lost, and gives it back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use kubeweir_wire::LeaseMark;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{sleep, sleep_until, timeout};
use tracing::{info, warn};

use super::claim;
use super::lineage::{self, Setback};
use super::seat::{Seat, Written};
use super::timing::RENEW_EVERY;
use crate::witness::Witness;
use crate::{Cluster, Failure};

const RETRY_EVERY: Duration = Duration::from_millis(500);
/// Time for a read and a write on a slow server. With Kafka's drain before it, it fits a Pod's 30 s to stop.
const RELEASE_LIMIT: Duration = Duration::from_secs(10);

/// The Lease, renewed on a thread of its own. Dropping this leaves it to expire.
#[derive(Debug)]
pub struct Leadership {
    seat: Arc<Seat>,
    tenure: Tenure,
    renewing: AbortHandle,
    notes: Arc<Notes>,
    setback: Option<Setback>,
}

/// What the next renewal writes into the Lease's annotations.
#[derive(Debug, Default)]
struct Notes {
    is_offered: AtomicBool,
    is_mark_unpinned: AtomicBool,
}

/// When the Lease was last renewed. It may be asked from any thread.
#[derive(Debug, Clone)]
pub struct Tenure(watch::Receiver<Written>);

impl Tenure {
    /// When the last renewal that succeeded was sent.
    pub fn renewed_at(&self) -> Instant {
        self.0.borrow().sent
    }

    /// What to store with the positions, so that a later leader can tell whether the cluster has gone back.
    pub fn mark(&self) -> Option<LeaseMark> {
        lineage::mark(&self.0.borrow().lease)
    }

    /// Right even in a process that has just been woken, before its renewals have had a turn.
    pub fn is_lost(&self) -> bool {
        self.0.has_changed().is_err() || Instant::now() >= self.0.borrow().gives_up_at()
    }
}

impl Leadership {
    pub(super) fn begin(seat: Arc<Seat>, written: Written) -> Self {
        let (renewals, tenure) = watch::channel(written);
        let setback = seat.lineage().setback.take();
        let notes = Arc::<Notes>::default();
        let renewing = seat.spawn(keep(renewals, seat.clone(), notes.clone()));
        Self { seat, tenure: Tenure(tenure), renewing, notes, setback }
    }

    /// What this process found had become of the Lease, before it took it.
    pub fn setback(&self) -> Option<Setback> {
        self.setback
    }

    /// What has become of the Lease since the `stored` mark was taken from it, whoever has held it in between.
    pub fn setback_since(&self, stored: &LeaseMark) -> Option<Setback> {
        Setback::between(stored, &self.tenure.mark()?)
    }

    /// Lets the [mark](Tenure::mark) follow the renewals. Until then it stays as the Lease was found. Call this once
    /// the stored mark has been compared, and whatever a setback calls for is committed.
    pub fn unpin_mark(&self) {
        self.notes.is_mark_unpinned.store(true, Ordering::SeqCst);
    }

    /// Offers the Lease to any standby whose [`Bid`](super::Bid) is proven, or withdraws that, with the next renewal.
    pub fn offer(&self, is_offered: bool) {
        self.notes.is_offered.store(is_offered, Ordering::SeqCst);
    }

    /// The cluster, for watches that must hand on nothing from a server that does not have the Lease as it was written.
    pub fn cluster(&self) -> Cluster {
        let seat = self.seat.clone();
        self.seat.cluster.witnessed_by(Witness::new(move || {
            let seat = seat.clone();
            async move {
                match seat.read_beside_watches().await.map(|found| unbroken(&seat, found)) {
                    Ok(Some(_)) => Ok(()),
                    Ok(None) => Err(format!("Lease {} is not as this process left it", seat.path())),
                    Err(cause) => Err(format!("Lease {}: {cause}", seat.path())),
                }
            }
        }))
    }

    pub fn tenure(&self) -> Tenure {
        self.tenure.clone()
    }

    /// Ends when another process holds the Lease, or soon may.
    pub async fn lost(&self) {
        let mut renewals = self.tenure.0.clone();
        while renewals.changed().await.is_ok() {}
    }

    /// Lets a standby take over at once.
    pub async fn release(self) {
        self.renewing.abort();
        let released = timeout(RELEASE_LIMIT, give_back(&self.seat)).await;
        match released.unwrap_or(Err(Failure::Silent(RELEASE_LIMIT))) {
            Ok(()) => info!(lease = self.seat.path(), "released the Lease"),
            Err(cause) => warn!(lease = self.seat.path(), %cause, "cannot release the Lease; it will expire"),
        }
    }
}

impl Drop for Leadership {
    fn drop(&mut self) {
        self.renewing.abort();
    }
}

/// Renews the Lease until it is lost, which dropping `renewals` tells.
async fn keep(renewals: watch::Sender<Written>, seat: Arc<Seat>, notes: Arc<Notes>) {
    let mut reporter = seat.reporter();
    let cause = loop {
        let last = renewals.borrow().clone();
        let renewal = async {
            sleep_until((last.sent + RENEW_EVERY).into()).await;
            loop {
                let outcome = renew(&seat, &notes, &last).await;
                seat.report(&mut reporter, outcome.as_ref().err().cloned());
                match outcome {
                    Ok(outcome) => break outcome,
                    Err(_) => sleep(RETRY_EVERY).await,
                }
            }
        };
        let outcome = tokio::select! {
            biased;
            () = sleep_until(last.gives_up_at().into()) => break "it could not be renewed in time",
            outcome = renewal => outcome,
        };
        let written = match (outcome, seat.lineage().setback) {
            (Some(written), None) => written,
            (_, Some(Setback::Restored)) => break "the cluster was restored from a backup",
            (_, Some(Setback::Vanished)) => break "it was deleted, or the cluster was replaced",
            (None, None) if claim::is_offered(&last.lease) => break "a standby that can publish took it, as offered",
            (None, None) => break "it was taken",
        };
        renewals.send_replace(written);
    };
    warn!(lease = seat.path(), cause, "lost the Lease");
    seat.announcer.warning("LeadershipLost", &format!("{} lost the Lease: {cause}", seat.identity.name));
}

/// `None` means that the Lease is no longer ours.
async fn renew(seat: &Seat, notes: &Notes, last: &Written) -> Result<Option<Written>, Failure> {
    let mut lease = last.lease.clone();
    loop {
        let sent = Instant::now();
        claim::set_offered(&mut lease, notes.is_offered.load(Ordering::SeqCst));
        if notes.is_mark_unpinned.load(Ordering::SeqCst) {
            lineage::unpin_mark(&mut lease);
        }
        if let Some(written) = seat.hold(lease, Some(last.expires()), sent).await? {
            return Ok(Some(written));
        }
        // The write in between may have been a renewal whose answer never came, or somebody's new label.
        match unbroken(seat, seat.read().await?) {
            Some(own) => lease = own,
            None => return Ok(None),
        }
    }
}

async fn give_back(seat: &Seat) -> Result<(), Failure> {
    while let Some(own) = seat.read().await?.filter(|lease| seat.is_own(lease))
        && seat.write(claim::released(own)).await?.is_none()
    {}
    Ok(())
}

/// The Lease, if it is this process's and has had no setback since it was taken.
fn unbroken(seat: &Seat, found: Option<Lease>) -> Option<Lease> {
    found.filter(|lease| seat.is_own(lease) && seat.lineage().setback.is_none())
}
