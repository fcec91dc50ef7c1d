//! A server that answers a forgotten position with an empty 200, and never with a 410.

use std::time::Duration;

use jiff::Timestamp;
use kubeweir_standin::{Interruption, event};
use kubeweir_wire::Resource;
use serde_json::Value;

use crate::broker::Kafka;
use crate::process::{empty_cluster, eventually};

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

#[test]
fn empty_watches_stop_readiness_and_heartbeats_and_end_in_a_list_with_a_gap() {
    let (server, mut kafka) = (empty_cluster(), Kafka::start());
    // Longer than the quiet second after which a watch would count as caught up, and than a heartbeat's period.
    server.answer_expired_watches_with(Interruption::CloseAfter(Duration::from_secs(4)));
    let leader = kafka.command_with_heartbeat(&server, &["run"], "1s").ready_as("leader");
    kafka.find_record(|record| record["type"] == "stream.heartbeat");

    eventually("the watch to be open", || (server.open_watches(Resource::Events) > 0).then_some(()));
    // So the open watch is not an empty one itself.
    server.bookmark();
    server.interrupt(Resource::Events, Interruption::CloseAfter(Duration::from_secs(2)));
    let missed_at = Timestamp::now();
    server.update(|cluster| {
        cluster.apply(&event("Missed").on_pod("shop/api"));
        cluster.compact();
    });

    leader.await_readiness(503, "events: the server ended the watch with nothing in it");
    let noticed_at = Timestamp::now();
    let mut heartbeats = Vec::new();
    let recovered = kafka.find_record(|record| {
        heartbeats.extend((record["type"] == "stream.heartbeat").then(|| time(&record["observedAt"])));
        record["type"] == "event.occurred"
    });
    assert_eq!(recovered["event"]["reason"], "Missed");
    assert!(heartbeats.iter().all(|&sent| sent < noticed_at), "{heartbeats:?} go on past {noticed_at}");
    let gap = kafka.find_record(|record| record["stream"]["resource"] == "events");
    assert!(time(&gap["stream"]["from"]) <= missed_at, "{gap} starts after {missed_at}");
    leader.await_readiness(200, "leader");
    kafka.find_record(|record| record["type"] == "stream.heartbeat");
}
