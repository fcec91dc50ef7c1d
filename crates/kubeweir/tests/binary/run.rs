use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use kubeweir_standin::{Fault, Reply, Server, Verb, endpoint, endpoint_slice, event};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::broker::Kafka;
use crate::process::{Daemon, column, empty_cluster, eventually, kubeweir, write};

fn back_off(server: &Server, count: i32) {
    server.apply(&event("BackOff").on_pod("shop/api").count(count));
}

/// Starts to print into a pipe that nobody reads, and gives it far more than a pipe and the queues before it hold.
fn blocked_printer(server: &Server) -> Daemon {
    let daemon = Daemon::start_piped(server, &["run"]).ready_as("printing");
    for n in 0..200 {
        server.apply(&event("Large").on("Widget", &format!("shop/{n}")).message("x".repeat(100_000)));
    }
    daemon.await_metric("kubeweir_paused", 1);
    daemon
}

#[test]
fn printing_takes_no_lease_and_a_signal_prints_the_folded_repeats() {
    let server = empty_cluster();
    back_off(&server, 3);
    let daemon = Daemon::start(&server, &["run", "--cluster", "flag"], "cluster: file").ready_as("printing");
    back_off(&server, 4);
    back_off(&server, 9);
    daemon.await_metric(r#"kubeweir_cluster_events_total{type="Normal",reason="BackOff",kind="Pod"}"#, 9);
    let records = daemon.stop().expect(0, &[]).records();
    assert_eq!(column(&records, "/event/delta"), ["3", "6"]);
    assert_eq!(column(&records, "/initial"), ["true"]);
    assert_eq!(column(&records, "/cluster"), ["flag"; 2]);
    assert!(server.requests().iter().all(|request| request.resource != "leases"));
}

#[test]
fn a_closed_pipe_ends_printing_quietly() {
    let server = empty_cluster();
    let mut daemon = Daemon::start_piped(&server, &["run"]).ready_as("printing");
    drop(daemon.child.stdout.take());
    back_off(&server, 1);
    let outcome = daemon.wait().expect(0, &[]);
    assert!(!outcome.stderr.to_lowercase().contains("error"), "{outcome:?}");
}

#[test]
fn a_blocked_output_pauses_the_watches_and_loses_nothing() {
    let server = empty_cluster();
    let mut daemon = blocked_printer(&server);
    let lines = BufReader::new(daemon.child.stdout.take().unwrap()).lines().take(200);
    let records: Vec<Value> = lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    assert_eq!(column(&records, "/object/name"), (0..200).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_blocked_output_hangs_neither_the_metrics_port_nor_a_signal() {
    let server = empty_cluster();
    let daemon = blocked_printer(&server);
    assert_eq!(daemon.get("/healthz").0, 200);
    daemon.stop().expect(1, &["nothing reads standard output"]);
}

#[test]
fn a_log_that_nobody_reads_hangs_neither_the_records_nor_a_signal() {
    let (server, folder) = (empty_cluster(), tempfile::tempdir().unwrap());
    let (mut log, _unread) = UnixStream::pair().unwrap();
    log.set_nonblocking(true).unwrap();
    while log.write(b"full\n").is_ok() {}
    log.set_nonblocking(false).unwrap();

    let records = folder.path().join("records");
    let mut command = kubeweir(["run"]);
    command.env("KUBECONFIG", write(&folder, "kubeconfig", server.kubeconfig()));
    let mut child = command.stdout(File::create(&records).unwrap()).stderr(OwnedFd::from(log)).spawn().unwrap();
    back_off(&server, 1);
    eventually("a record", || fs::read_to_string(&records).unwrap().contains("BackOff").then_some(()));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    eventually("the process to end", || child.try_wait().unwrap());
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_second_signal_aborts() {
    let server = empty_cluster();
    let daemon = blocked_printer(&server);
    daemon.signal(Signal::INT);
    daemon.stop().expect(1, &["aborted by a second signal"]);
}

#[test]
fn an_outage_that_ends_while_the_process_is_frozen_raises_no_alarm() {
    let server = empty_cluster();
    let slice = |pod| endpoint_slice("shop/api-1").service("api").endpoint(pod);
    server.apply(&slice(endpoint("10.0.0.1")));
    let daemon = Daemon::start(&server, &["run"], "signals: {settle: 5s}").ready_as("printing");
    let changes = r#"kubeweir_records_published_total{type="endpoints.changed"}"#;
    server.apply(&slice(endpoint("10.0.0.1").not_ready()));
    daemon.await_metric(changes, 1);

    daemon.signal(Signal::STOP);
    server.apply(&slice(endpoint("10.0.0.1")));
    // The freeze is the fault under test, and has to outlast the settle time.
    std::thread::sleep(Duration::from_secs(6));
    daemon.signal(Signal::CONT);
    daemon.await_metric(changes, 2);
    server.apply(&slice(endpoint("10.0.0.1").not_ready()));
    daemon.await_metric(r#"kubeweir_services_down{cause="noneReady"}"#, 1);

    let types = column(&daemon.stop().records(), "/type");
    assert_eq!(types[1..], ["endpoints.changed", "endpoints.changed", "endpoints.changed", "service.down"]);
}

#[test]
fn a_standby_carries_on_from_where_the_leader_stopped() {
    let (server, mut kafka) = (empty_cluster(), Kafka::start());
    back_off(&server, 2);
    let leader = kafka.command(&server, &["run"]).ready_as("leader");
    let standby = kafka.command(&server, &["run"]).ready_as("standby");
    assert_eq!(kafka.next_record()["event"]["delta"], 2);
    back_off(&server, 5);
    leader.await_metric(r#"kubeweir_cluster_events_total{type="Normal",reason="BackOff",kind="Pod"}"#, 5);
    assert_eq!(leader.stop().expect(0, &[]).stdout, "");
    assert_eq!(kafka.next_record()["event"]["delta"], 3);

    back_off(&server, 9);
    let successor = standby.ready_as("leader");
    successor.await_metric(r#"kubeweir_cluster_events_total{type="Normal",reason="BackOff",kind="Pod"}"#, 4);
    successor.stop().expect(0, &[]);
    assert_eq!(kafka.next_record()["event"]["delta"], 4);
}

#[test]
fn a_leader_that_is_stopped_before_it_has_context_leaves_the_records_to_the_next() {
    let (server, mut kafka) = (empty_cluster(), Kafka::start());
    server.apply(&kubeweir_standin::pod("shop/api").node("node-1"));
    back_off(&server, 1);
    server.inject(Fault::new(Reply::Silence).on("pods"));
    let leader = kafka.command(&server, &["run"]);
    leader.await_metric(r#"kubeweir_watch_current{resource="events"}"#, 1);
    leader.stop().expect(0, &[]);
    let _successor = kafka.command(&server, &["run"]);
    assert_eq!(kafka.next_record()["node"]["name"], "node-1");
}

#[test]
fn a_leader_that_cannot_renew_its_lease_stops_and_later_starts_over() {
    let (server, mut kafka) = (empty_cluster(), Kafka::start());
    back_off(&server, 2);
    let daemon = kafka.command(&server, &["run"]).ready_as("leader");
    daemon.await_metric(r#"kubeweir_records_published_total{type="event.occurred"}"#, 1);
    assert_eq!(kafka.next_record()["event"]["delta"], 2);

    server.inject(Fault::new(Reply::Status(403)).on("leases").forever());
    daemon.await_readiness(503, "Lease default/kubeweir");
    daemon.await_metric(r#"kubeweir_held_items{kind="events"}"#, 0);
    back_off(&server, 7);
    server.clear_faults();
    daemon.await_metric(r#"kubeweir_frames_total{resource="events"}"#, 2);
    daemon.await_metric("kubeweir_leader_terms_total", 2);
    daemon.stop().expect(0, &[]);
    assert_eq!(kafka.next_record()["event"]["delta"], 5);
}

#[test]
fn reset_is_refused_beside_a_leader_and_then_makes_a_first_start() {
    let (server, mut kafka) = (empty_cluster(), Kafka::start());
    back_off(&server, 2);
    let leader = kafka.command(&server, &["run"]).ready_as("leader");
    assert_eq!(kafka.next_record()["initial"], true);
    kafka.command(&server, &["reset", "--yes"]).wait().expect(1, &["is held by"]);
    leader.stop().expect(0, &[]);

    kafka.command(&server, &["reset", "--yes"]).wait().expect(0, &["forgotten"]);
    let _leader = kafka.command(&server, &["run"]);
    assert_eq!(kafka.next_record()["initial"], true);
}

#[test]
fn a_broker_that_is_away_shows_in_readiness_and_not_in_health() {
    let server = empty_cluster();
    // Bound, so that nothing else takes the port, but never answering.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let broker = silent.local_addr().unwrap().to_string();
    let daemon = Daemon::start(&server, &["run", "--kafka", &broker], "");
    daemon.await_readiness(503, &broker);
    daemon.await_metric("kubeweir_kafka_away", 1);
    assert_eq!(daemon.get("/healthz").0, 200);
    eventually("an Event about it", || {
        server.posted_events().iter().any(|event| event["reason"] == "KafkaAway").then_some(())
    });
    daemon.stop().expect(0, &[&broker]);
}

#[test]
fn a_proxy_in_the_environment_is_not_for_a_cluster_on_loopback() {
    let (server, folder) = (empty_cluster(), tempfile::tempdir().unwrap());
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut check = kubeweir(["check"]);
    check.env("KUBECONFIG", write(&folder, "kubeconfig", server.kubeconfig()));
    check.env("HTTPS_PROXY", format!("http://{}", proxy.local_addr().unwrap())).output().unwrap();
    assert!(!server.requests().is_empty());
}

#[test]
fn a_proxy_that_serves_only_json_is_named_with_its_fix() {
    let faults = [
        Fault::new(Reply::Json).verb(Verb::List),
        Fault::new(Reply::Json).verb(Verb::Watch),
        Fault::new(Reply::Status(406)).verb(Verb::List),
    ];
    for fault in faults {
        let server = empty_cluster();
        server.inject(fault.forever());
        let daemon = Daemon::start(&server, &["run"], "");
        daemon.await_readiness(503, "serves only JSON");
        daemon.stop().expect(0, &["serves only JSON", "point the kubeconfig at the API server itself"]);
    }
}
