//! The cluster is replaced or restored under a running process.

use std::net::TcpListener;

use kubeweir_standin::{Backup, Fault, Reply, Server, Verb, event, node};

use crate::broker::Kafka;
use crate::process::{Daemon, column, empty_cluster, eventually};

/// Takes a cluster well past any revision that these tests reach otherwise.
const FAR_AHEAD: usize = 50;

/// A leader that has published one Event, at a revision that [`with_news`] leaves behind.
fn lead(server: &Server, kafka: &mut Kafka) -> Daemon {
    (0..5).for_each(|n| _ = server.apply(&node(&format!("old-{n}"))));
    server.apply(&event("Old").on_pod("shop/api"));
    let leader = kafka.command(server, &["run"]).ready_as("leader");
    assert_eq!(kafka.next_record()["event"]["reason"], "Old");
    leader
}

/// Writes an Event that a resumed watch would miss, then `writes` other things, then one that it would see.
fn with_news(mut backup: Backup, writes: usize) -> Backup {
    backup.cluster.apply(&event("Missed").on_pod("shop/api"));
    (0..writes).for_each(|n| _ = backup.cluster.apply(&node(&format!("new-{n}"))));
    backup.cluster.apply(&event("Seen").on_pod("shop/api"));
    backup
}

/// Waits for so many writes of the Lease. The leader sends each once it has the answer to the one before.
fn await_renewals(server: &Server, count: usize) {
    for _ in 0..count {
        let lease = server.lease("default", "kubeweir");
        eventually("a renewal", || (server.lease("default", "kubeweir") != lease).then_some(()));
    }
}

/// Stops the only process, and then restores a backup from its time as the leader.
fn restore_while_nothing_runs(server: &Server, kafka: &mut Kafka) {
    let leader = lead(server, kafka);
    let backup = server.back_up();
    await_renewals(server, 3);
    server.apply(&event("Undone").on_pod("shop/api"));
    assert_eq!(kafka.next_record()["event"]["reason"], "Undone");
    leader.stop().expect(0, &[]);
    server.restore(with_news(backup, FAR_AHEAD));
}

fn assert_listed_with_a_gap(kafka: &mut Kafka) {
    let first = kafka.find_record(|record| record["type"] == "event.occurred");
    assert_eq!(first["event"]["reason"], "Missed");
    kafka.find_record(|record| record["stream"]["resource"] == "events");
}

fn another_cluster(writes: usize) -> Backup {
    let mut other = with_news(Backup::default(), writes);
    other.cluster.set_uid("another");
    other
}

fn assert_nothing_is_published_from(other: Backup) {
    let (server, mut kafka) = (empty_cluster(), Kafka::start());
    let leader = lead(&server, &mut kafka);
    let original = server.back_up();
    // No renewal tells, and the new server denies its identity at first, as one that is starting does.
    server.inject(Fault::new(Reply::Silence).on("leases").verb(Verb::Update).forever());
    server.inject(Fault::new(Reply::Status(403)).on("namespaces").verb(Verb::Get).times(2));
    server.restore(other);
    eventually("a new term", || server.lease("default", "kubeweir"));
    server.clear_faults();
    leader.wait().expect(1, &["belongs to another cluster", "kubeweir reset"]);

    kafka.command(&server, &["reset", "--yes"]).wait().expect(1, &["kubeweir reset --replaced-cluster"]);
    // Whatever was published of the new cluster lies before the next record from the old one.
    server.restore(original);
    server.apply(&event("Back").on_pod("shop/api"));
    let _leader = kafka.command(&server, &["run"]);
    assert_eq!(
        kafka.find_record(|record| record["type"] != "stream.gap")["event"]["reason"],
        "Back",
        "the clusters were mixed"
    );
}

#[test]
fn a_replaced_cluster_is_not_listed_into_the_old_ones_feed() {
    assert_nothing_is_published_from(another_cluster(0));
}

#[test]
fn a_replaced_cluster_that_is_ahead_is_not_resumed() {
    assert_nothing_is_published_from(another_cluster(FAR_AHEAD));
}

#[test]
fn a_replaced_cluster_that_hides_its_identity_is_listed_with_a_gap() {
    let (server, mut kafka) = (empty_cluster(), Kafka::start());
    server.inject(Fault::new(Reply::Status(403)).on("namespaces").verb(Verb::Get).forever());
    let _leader = lead(&server, &mut kafka);
    server.restore(another_cluster(FAR_AHEAD));
    kafka.find_record(|record| record["event"]["reason"] == "Missed");
    kafka.find_record(|record| record["stream"]["resource"] == "events");
}

#[test]
fn a_restored_cluster_that_is_ahead_again_is_listed_with_a_gap() {
    let (server, mut kafka) = (empty_cluster(), Kafka::start());
    let _leader = lead(&server, &mut kafka);
    let backup = server.back_up();
    server.apply(&event("Undone").on_pod("shop/api"));
    assert_eq!(kafka.next_record()["event"]["reason"], "Undone");
    await_renewals(&server, 2);

    server.restore(with_news(backup, FAR_AHEAD));
    assert_listed_with_a_gap(&mut kafka);
}

#[test]
fn a_process_started_after_a_restore_lists_with_a_gap() {
    let (server, mut kafka) = (empty_cluster(), Kafka::start());
    restore_while_nothing_runs(&server, &mut kafka);
    let leader = kafka.command(&server, &["run"]).ready_as("leader");
    assert_listed_with_a_gap(&mut kafka);
    leader.stop().expect(0, &["as its Lease shows"]);

    let log = kafka.command(&server, &["run"]).ready_as("leader").stop().expect(0, &[]).stderr;
    assert!(!log.contains("listing again"), "one restore was found twice: {log}");
}

#[test]
fn a_leader_that_dies_before_its_first_commit_does_not_hide_a_restore() {
    let (server, mut kafka) = (empty_cluster(), Kafka::start());
    restore_while_nothing_runs(&server, &mut kafka);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let args = ["run", "--kafka", &silent.local_addr().unwrap().to_string()];
    let doomed = Daemon::start(&server, &args, "cluster: prod");
    // Its writes take the Lease past every version that it had before the restore.
    await_renewals(&server, 6);
    drop(doomed);

    let _leader = kafka.command(&server, &["run"]);
    assert_listed_with_a_gap(&mut kafka);
}

#[test]
fn a_deleted_lease_is_no_gap() {
    let (server, mut kafka) = (empty_cluster(), Kafka::start());
    let leader = lead(&server, &mut kafka);
    server.delete_leases();
    leader.await_metric("kubeweir_leader_terms_total", 2);
    leader.await_readiness(200, "leader");
    server.apply(&event("Next").on_pod("shop/api"));
    assert_eq!(kafka.next_record()["event"]["reason"], "Next");
}

#[test]
fn printing_shows_nothing_of_a_replaced_cluster_and_says_why() {
    let server = empty_cluster();
    let daemon = Daemon::start(&server, &["run"], "cluster: prod").ready_as("printing");
    server.restore(another_cluster(0));
    daemon.await_readiness(503, "kube-system has another UID");
    assert_eq!(column(&daemon.stop().expect(0, &["start kubeweir again"]).records(), "/type"), [""; 0]);
}
