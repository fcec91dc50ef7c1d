//! Lease election. It decides who works, not what is safe: Kafka's fencing is what stops a leader that was replaced.

mod announcer;
mod claim;
mod identity;
mod leadership;
mod lineage;
mod seat;
mod thread;
mod timing;

use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube_runtime::{WatchStreamExt, watcher};
use tokio::sync::watch;
use tokio::time::{sleep, timeout_at};
use tracing::{info, warn};

pub use self::announcer::Announcer;
use self::claim::{Candidate, Incumbent, Verdict};
pub use self::leadership::{Leadership, Tenure};
pub use self::lineage::Setback;
use self::seat::{Seat, Written};
use crate::{Cluster, Failure};

/// A standby that has heard of no renewal for this long reads the Lease, in case its watch is broken.
const READ_AFTER: Duration = timing::RENEW_EVERY.saturating_add(Duration::from_millis(250));
const RETRY_EVERY: Duration = Duration::from_secs(1);
/// How long a free Lease is left to better candidates: time for one whose watch is broken to read it and write it.
const DEFERENCE: Duration = READ_AFTER.saturating_add(RETRY_EVERY);
/// How long [`Election::try_acquire`] bears with a server that is slow or failing.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum LeaseError {
    #[error("Lease {lease} is held by {holder:?}, which is running\nfix: stop every replica of that instance first")]
    Held { lease: String, holder: String },
    #[error("cannot take Lease {lease}: {cause}\nfix: {fix}")]
    Unavailable { lease: String, cause: Failure, fix: String },
}

/// This process's candidacy for one Lease. It can win, lose and win again.
#[derive(Debug)]
pub struct Election {
    seat: Arc<Seat>,
    holder: watch::Sender<Option<String>>,
}

/// What a candidate would do as the leader. One that would publish elsewhere than the last, or may not be able to at
/// all, takes the Lease only if no other does.
#[derive(Debug)]
pub struct Bid {
    destination: String,
    is_proven: AtomicBool,
}

impl Bid {
    pub fn new(destination: String) -> Self {
        Self { destination, is_proven: AtomicBool::new(false) }
    }

    /// Says that the destination has been tried, and works.
    pub fn prove(&self) {
        self.is_proven.store(true, Ordering::Relaxed);
    }

    fn is_proven(&self) -> bool {
        self.is_proven.load(Ordering::Relaxed)
    }

    fn differs_from(&self, destination: Option<&str>) -> bool {
        destination.is_some_and(|destination| destination != self.destination)
    }

    /// A process that has not stood by has had no time for a proof.
    fn defers(&self, lease: &Lease, is_new: bool) -> bool {
        self.differs_from(claim::destination(lease)) || !(is_new || self.is_proven())
    }
}

/// What one look at the Lease came to.
enum Turn {
    Won(Box<Written>),
    Wait(Incumbent),
}

impl Election {
    pub fn new(cluster: &Cluster, namespace: &str, name: &str) -> Self {
        Self { seat: Arc::new(Seat::new(cluster, namespace, name)), holder: watch::Sender::default() }
    }

    /// This process's name in the Lease.
    pub fn identity(&self) -> &str {
        &self.seat.identity.name
    }

    /// The process that leads while this one stands by.
    pub fn holder(&self) -> Option<String> {
        self.holder.borrow().clone()
    }

    /// Ends once this process stands by.
    pub async fn standing_by(&self) {
        self.holder.subscribe().wait_for(Option::is_some).await.ok();
    }

    pub fn announcer(&self) -> Announcer {
        self.seat.announcer.clone()
    }

    /// Why the Lease cannot be read or written, while that lasts.
    pub fn problem(&self) -> Option<String> {
        self.seat.problem.borrow().as_ref().map(|failure| format!("Lease {}: {failure}", self.seat.path()))
    }

    /// Stands by until the Lease is this process's, whatever fails in the meantime.
    pub async fn acquire(&self, bid: &Bid) -> Leadership {
        let seat = &*self.seat;
        let mut reporter = seat.reporter();
        let mut candidate = Candidate::new(self.identity());
        // The watch only makes a takeover prompt. Whatever ails it, the reads meet and report as well.
        let changes = watcher::watch_object(seat.api(), &seat.name).default_backoff();
        let mut changes = pin!(changes.filter_map(|change| async { change.ok() }));
        let mut heard = None;
        let written = loop {
            let turn = self.turn(&mut candidate, Some(bid), heard.take(), self.holder().is_none()).await;
            seat.report(&mut reporter, turn.as_ref().err().cloned());
            match turn {
                Ok(Turn::Won(written)) => break *written,
                Ok(Turn::Wait(Incumbent { holder, until, destination, .. })) => {
                    if self.holder.send_replace(Some(holder.clone())).as_ref() != Some(&holder) {
                        info!(lease = seat.path(), leader = holder, "standing by");
                        if let Some(theirs) = destination.filter(|theirs| bid.differs_from(Some(theirs))) {
                            self.warn_of_other_destination(&holder, &theirs, &bid.destination);
                        }
                    }
                    let until = until.min(Instant::now() + READ_AFTER);
                    heard = timeout_at(until.into(), changes.next()).await.ok().flatten().flatten();
                }
                Err(_) => sleep(RETRY_EVERY).await,
            }
        };
        self.holder.send_replace(None);
        info!(lease = seat.path(), identity = self.identity(), "became the leader");
        seat.announcer.normal("LeaderElected", &format!("{} became the leader", self.identity()));
        Leadership::begin(self.seat.clone(), written)
    }

    /// Takes the Lease unless its holder is alive. That shows at its next renewal; a dead one's Lease is waited out.
    pub async fn try_acquire(&self) -> Result<Leadership, LeaseError> {
        let lease = self.seat.path();
        let (mut candidate, gives_up) = (Candidate::new(self.identity()), Instant::now() + PATIENCE);
        loop {
            match self.turn(&mut candidate, None, None, true).await {
                Ok(Turn::Won(written)) => return Ok(Leadership::begin(self.seat.clone(), *written)),
                Ok(Turn::Wait(Incumbent { holder, was_renewed: true, .. })) => {
                    return Err(LeaseError::Held { lease, holder });
                }
                Ok(Turn::Wait(_)) => sleep(RETRY_EVERY / 2).await,
                Err(cause) if cause.is_server_wide() && Instant::now() < gives_up => sleep(RETRY_EVERY).await,
                Err(cause) => {
                    let fix = match cause.code() {
                        Some(403) => self.seat.grant(),
                        Some(404) => format!("create the namespace {}, or name another", self.seat.namespace),
                        _ => "check that `kubectl get leases` works with this kubeconfig".to_owned(),
                    };
                    return Err(LeaseError::Unavailable { lease, cause, fix });
                }
            }
        }
    }

    fn warn_of_other_destination(&self, leader: &str, theirs: &str, ours: &str) {
        let fix = "unless a rollout is moving it, stop one of the two, or give it an `instance` of its own";
        warn!(leader, theirs, ours, fix, "the leader publishes elsewhere than this process would");
        let note = format!("{leader} publishes to {theirs}, and {} would to {ours}; {fix}", self.identity());
        self.seat.announcer.warning("DestinationsDiffer", &note);
    }

    /// Takes the Lease if it may. `heard` saves reading it. Only a process that `is_new` can be a holder's restart.
    async fn turn(
        &self,
        candidate: &mut Candidate<'_>,
        bid: Option<&Bid>,
        mut heard: Option<Lease>,
        is_new: bool,
    ) -> Result<Turn, Failure> {
        let mut has_deferred = false;
        loop {
            // Only a read tells a watch that lags from a cluster that has gone back.
            let lease = match heard.take().filter(|lease| self.seat.follow(lease)) {
                Some(lease) => Some(lease),
                None => self.seat.read().await?,
            };
            let takes_offer = bid.is_some_and(Bid::is_proven) && lease.as_ref().is_some_and(claim::is_offered);
            if let Verdict::Wait(incumbent) = candidate.judge(lease.as_ref(), Instant::now())
                && !takes_offer
                && !(is_new && self.seat.identity.knows_dead(&incumbent.holder))
            {
                return Ok(Turn::Wait(incumbent));
            }
            let mut lease = lease.unwrap_or_else(|| self.seat.blank());
            if let Some(bid) = bid {
                if bid.defers(&lease, is_new) && !mem::replace(&mut has_deferred, true) {
                    sleep(DEFERENCE).await;
                    continue;
                }
                claim::set_destination(&mut lease, &bid.destination);
            }
            claim::set_offered(&mut lease, false);
            lineage::pin_mark(&mut lease);
            if let Some(written) = self.seat.hold(lease, None, Instant::now()).await? {
                return Ok(Turn::Won(Box::new(written)));
            }
        }
    }
}
