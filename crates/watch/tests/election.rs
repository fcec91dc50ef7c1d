//! Lease election against the stand-in API server.

use std::pin::pin;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use kubeweir_standin::{self as standin, Fault, Reply, Server, Verb};
use kubeweir_watch::{Bid, Cluster, Election, Leadership, LeaseError};
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(60);
const LEASE: Duration = Duration::from_secs(12);
/// The token of the first of two candidates.
const FIRST: &str = "first";

static BID: LazyLock<Bid> = LazyLock::new(|| proven("here"));

fn proven(destination: &str) -> Bid {
    let bid = Bid::new(destination.to_owned());
    bid.prove();
    bid
}

async fn start() -> (Server, Election, Election) {
    let server = Server::start(standin::Cluster::new()).expect("a free port");
    let candidate = async |token: &str| {
        let mut config = kube::Config::new(server.url().parse().expect("a URL"));
        config.auth_info.token = Some(token.into());
        Election::new(&Cluster::from_config(config).await.expect("a client"), "ops", "kubeweir")
    };
    let (first, second) = (candidate(FIRST).await, candidate("second").await);
    (server, first, second)
}

async fn until(condition: impl Fn() -> bool) {
    let polled = async {
        while !condition() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, polled).await.expect("the condition to come true");
}

#[tokio::test]
async fn a_standby_takes_over_a_released_lease_and_says_so() {
    let (server, first, second) = start().await;
    let leadership = first.acquire(&BID).await;
    let handover = async {
        until(|| second.holder().as_deref() == Some(first.identity())).await;
        leadership.release().await;
    };
    let (_leadership, ()) = timeout(LEASE, async { tokio::join!(second.acquire(&BID), handover) }).await.unwrap();
    assert_eq!(server.lease("ops", "kubeweir").unwrap()["spec"]["holderIdentity"], second.identity());
    assert_eq!(second.holder(), None);
    until(|| server.posted_events().iter().filter(|event| event["reason"] == "LeaderElected").count() == 2).await;
}

#[tokio::test]
async fn a_standby_that_is_unproven_or_publishes_elsewhere_leads_only_if_no_other_does() {
    for doubtful_bid in [Bid::new("here".to_owned()), proven("elsewhere")] {
        let (_server, first, doubtful) = start().await;
        let leadership = first.acquire(&BID).await;
        let handover = async {
            doubtful.standing_by().await;
            let released = Instant::now();
            leadership.release().await;
            released
        };
        let takeover = async { tokio::join!(doubtful.acquire(&doubtful_bid), handover) };
        let (taken, released) = timeout(PATIENCE, takeover).await.unwrap();
        let left_free = taken.tenure().renewed_at() - released;
        assert!(left_free >= Duration::from_secs(3), "{doubtful_bid:?} left others {left_free:?}");
    }
}

fn is_offered(server: &Server) -> bool {
    server.lease("ops", "kubeweir").expect("a Lease")["metadata"]["annotations"]["kubeweir/offered-by"].is_string()
}

async fn renewals(leadership: &Leadership, count: usize) {
    for _ in 0..count {
        let asked = Instant::now();
        until(|| leadership.tenure().renewed_at() >= asked).await;
    }
}

#[tokio::test]
async fn an_offered_lease_goes_to_a_standby_only_once_it_is_proven() {
    let (server, first, standby) = start().await;
    let leadership = first.acquire(&BID).await;
    leadership.offer(true);
    renewals(&leadership, 1).await;
    assert!(is_offered(&server));

    let bid = Bid::new("here".to_owned());
    let prove_later = async {
        // Longer than an unproven standby defers to others.
        renewals(&leadership, 4).await;
        bid.prove();
        leadership.lost().await;
    };
    let (taken, ()) = timeout(PATIENCE, async { tokio::join!(standby.acquire(&bid), prove_later) }).await.unwrap();
    assert!(!taken.tenure().is_lost() && !is_offered(&server));
}

#[tokio::test]
async fn an_offer_that_is_withdrawn_is_not_taken() {
    let (server, first, standby) = start().await;
    let leadership = first.acquire(&BID).await;
    for offers in [true, false] {
        leadership.offer(offers);
        renewals(&leadership, 1).await;
        assert_eq!(is_offered(&server), offers);
    }
    tokio::select! {
        _ = standby.acquire(&BID) => panic!("the standby took a Lease that is held"),
        () = renewals(&leadership, 3) => {}
    }
}

#[tokio::test]
async fn the_mark_stays_as_the_lease_was_found_until_a_holder_unpins_it() {
    let (_server, first, second) = start().await;
    first.acquire(&BID).await.release().await;
    let leadership = second.acquire(&BID).await;
    let found = leadership.tenure().mark();
    renewals(&leadership, 1).await;
    leadership.release().await;

    let leadership = first.acquire(&BID).await;
    assert_eq!(leadership.tenure().mark(), found);
    leadership.unpin_mark();
    renewals(&leadership, 1).await;
    assert!(leadership.tenure().mark().unwrap().version > found.unwrap().version);
}

/// Cuts off the leader alone, so that the standby takes the Lease as soon as it may.
async fn assert_stops_before_the_standby_starts(server: &Server, leadership: &Leadership, standby: &Election) {
    server.inject(Fault::new(Reply::Silence).for_token(FIRST).forever());
    let mut takeover = pin!(timeout(PATIENCE, standby.acquire(&BID)));
    tokio::select! {
        biased;
        () = leadership.lost() => assert!(leadership.tenure().is_lost()),
        _ = &mut takeover => panic!("the standby leads, and the old leader has not stopped"),
    }
    takeover.await.expect("a takeover");
}

#[tokio::test]
async fn a_leader_that_cannot_renew_stops_before_a_standby_starts() {
    let (server, cut_off, standby) = start().await;
    let leadership = cut_off.acquire(&BID).await;
    assert_stops_before_the_standby_starts(&server, &leadership, &standby).await;
    assert!(cut_off.problem().is_some());
}

#[tokio::test]
async fn a_slow_server_gives_a_longer_lease_and_its_holder_still_stops_first() {
    let (server, first, standby) = start().await;
    server.inject(Fault::new(Reply::Late(Duration::from_secs(7))).for_token(FIRST).forever());
    let leadership = timeout(PATIENCE, first.acquire(&BID)).await.unwrap();
    renewals(&leadership, 1).await;
    assert_eq!(server.lease("ops", "kubeweir").unwrap()["spec"]["leaseDurationSeconds"], 30);
    server.clear_faults();
    assert_stops_before_the_standby_starts(&server, &leadership, &standby).await;
}

#[tokio::test]
async fn a_leader_keeps_the_lease_when_every_answer_starts_to_take_four_seconds() {
    let (server, election, standby) = start().await;
    let leadership = election.acquire(&BID).await;
    server.inject(Fault::new(Reply::Late(Duration::from_secs(4))).forever());
    tokio::select! {
        () = leadership.lost() => panic!("the Lease was lost"),
        _ = standby.acquire(&BID) => panic!("the standby took a Lease that is held"),
        () = renewals(&leadership, 3) => {}
    }
}

#[tokio::test]
async fn a_leader_keeps_the_lease_while_its_thread_is_blocked() {
    let (_server, election, _) = start().await;
    let leadership = election.acquire(&BID).await;
    // As the restore of a large state does, on the one thread that this runtime has.
    std::thread::sleep(LEASE);
    assert!(!leadership.tenure().is_lost());
    renewals(&leadership, 1).await;
}

#[tokio::test]
async fn renewals_outlast_a_failure_and_a_conflict() {
    let (server, election, _) = start().await;
    let leadership = election.acquire(&BID).await;
    let (tenure, asked) = (leadership.tenure(), Instant::now());
    assert!(tenure.renewed_at() < asked);
    for code in [500, 409] {
        server.inject(Fault::new(Reply::Status(code)).on("leases").verb(Verb::Update));
    }
    until(|| tenure.renewed_at() >= asked && !tenure.is_lost()).await;
    assert_eq!(election.problem(), None);
}

#[tokio::test]
async fn trying_once_refuses_a_live_holder_and_names_a_missing_grant() {
    let (server, running, resetting) = start().await;
    let _leadership = running.acquire(&BID).await;
    server.inject(Fault::new(Reply::Status(503)).on("leases").verb(Verb::Get));
    let refusal = resetting.try_acquire().await.unwrap_err();
    assert!(matches!(refusal, LeaseError::Held { holder, .. } if holder == running.identity()));

    server.inject(Fault::new(Reply::Status(403)).on("leases").verb(Verb::Get));
    assert!(resetting.try_acquire().await.unwrap_err().to_string().contains("resources: [leases]"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_restart_in_the_same_pod_does_not_wait_for_its_own_lease() {
    let (_server, killed, restarted) = start().await;
    let tenure = killed.acquire(&BID).await.tenure();
    drop(killed);
    until(|| tenure.is_lost()).await;
    timeout(LEASE - Duration::from_secs(1), restarted.acquire(&BID)).await.unwrap();
}
