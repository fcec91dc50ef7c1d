//! Three brokers restart, fail, and lose what they had acknowledged.

use std::collections::BTreeSet;

use kubeweir_tests::{Daemon, Feed, Kubeweir, Load, RECORD_TOPIC, Record, STATE_TOPIC, Stack, objects, until};
use serde_json::json;

const WATCHED: [&str; 4] = ["endpointslices", "events", "ingresses", "volumeattachments"];
/// As on a service that prefers staying up to keeping data.
const CARELESS: [(&str, &str); 2] = [("min.insync.replicas", "1"), ("unclean.leader.election.enable", "true")];
const QUICK_ELECTIONS: &str = "unclean.leader.election.interval.ms=1000";

#[tokio::test]
async fn a_rolling_restart_and_a_killed_broker_lose_and_repeat_nothing() {
    let mut stack = Stack::with_three_brokers(&["unclean.leader.election.enable=true"]).await;
    let (mut load, mut feed) = (Load::new(&stack.cluster.api, "load").await, stack.feed());
    let kubeweir = stack.kubeweir(json!({"kafka": {"brokers": null}}));
    let mut daemon = kubeweir.spawn(&["run", "--kafka", &stack.broker.address()]);
    daemon.ready_as("leader").await;
    for topic in [RECORD_TOPIC, STATE_TOPIC] {
        assert_eq!(stack.broker.first_partition(topic).await.1, 3, "the replicas of {topic}");
        assert_eq!(stack.broker.topic_setting(topic, "min.insync.replicas").await, "2");
        assert_eq!(stack.broker.topic_setting(topic, "unclean.leader.election.enable").await, "false");
    }
    stack.kubeweir(json!({})).check_until(0, &["No problems found"]).await;

    load.during(async {
        for id in 1..=3 {
            stack.broker.in_sync().await;
            stack.broker.stop_node(id).await;
            stack.broker.resume_node(id).await;
        }
        stack.broker.in_sync().await;
        stack.broker.kill_node(stack.broker.first_partition(STATE_TOPIC).await.0);
        stack.cluster.api.apply(&objects::ingress("default", "after-the-kill", "/")).await;
        feed.expect("ingress.created", "after-the-kill").await;
    })
    .await;

    // A broker that is down is no reason for fewer replicas.
    stack.kubeweir(json!({"instance": "second", "kafka": {"topic": "second"}})).lead().await.terminate().await;
    assert_eq!(stack.broker.first_partition("second").await.1, 3);
    load.conclude(daemon, &mut feed).await.assert_exact();
    assert!(feed.of_type("stream.gap").await.is_empty());
}

#[tokio::test]
async fn an_unclean_election_ends_in_gaps_that_cover_the_loss_and_a_working_leader() {
    let mut stack = Stack::with_three_brokers(&[QUICK_ELECTIONS]).await;
    let compacted = [&CARELESS[..], &[("cleanup.policy", "compact")]].concat();
    stack.broker.create_topic_on(&[&[1, 2]], STATE_TOPIC, &compacted).await;
    stack.broker.create_topic_on(&[&[1, 2][..]; 3], RECORD_TOPIC, &CARELESS).await;
    let (mut load, mut feed) = (Load::new(&stack.cluster.api, "load").await, stack.feed());
    let kubeweir = stack.kubeweir(json!({}));
    let mend = "--add-config min.insync.replicas=2,unclean.leader.election.enable=false";
    kubeweir.check_until(0, &["warning    topic kubeweir has 2 replicas", mend]).await;
    let mut daemon = kubeweir.lead().await;
    assert!(daemon.log().contains(mend));
    load.write(100).await;
    load.delivered(&mut feed).await;

    stack.broker.stop_node(2).await;
    load.write(200).await;
    stack.cluster.api.apply(&objects::ingress("default", "lost", "/")).await;
    feed.expect("ingress.created", "lost").await;
    load.during(async {
        stack.broker.kill_node(1);
        stack.broker.resume_node(2).await;
        until("the loss to be noticed", async || daemon.metric("kubeweir_kafka_losses_total").await > 0.0).await;
    })
    .await;
    // A partition's readers wait behind a transaction whose end was lost, until the next one there.
    load.write(100).await;

    assert_gaps_cover_what_is_lost(&stack, &mut feed).await;
    assert_heals(&stack, &kubeweir, daemon, "lost").await;
}

#[tokio::test]
async fn a_loss_is_told_though_others_have_filled_the_partition_again() {
    let mut stack = Stack::with_three_brokers(&[QUICK_ELECTIONS]).await;
    stack.broker.create_topic_on(&[&[3]], STATE_TOPIC, &[("cleanup.policy", "compact")]).await;
    stack.broker.create_topic_on(&[&[1, 2]], RECORD_TOPIC, &CARELESS).await;
    let (api, mut feed) = (stack.cluster.api.clone(), stack.feed());
    let kubeweir = stack.kubeweir(json!({})).with_variable("KUBEWEIR_LOG", "info,kubeweir_kafka::protocol=debug");
    let daemon = kubeweir.lead().await;
    let mut publish_and_audit = async |name| {
        api.apply(&objects::ingress("default", name, "/")).await;
        let record = feed.expect("ingress.created", name).await;
        let audits = || daemon.log().matches("Kafka has all that it acknowledged").count();
        let before = audits();
        until("two audits", async || audits() >= before + 2).await;
        record
    };
    let kept = publish_and_audit("kept").await;
    stack.broker.stop_node(2).await;
    publish_and_audit("lost").await;

    daemon.freeze();
    stack.broker.kill_node(1);
    stack.broker.resume_node(2).await;
    until("the election", async || stack.broker.first_partition(RECORD_TOPIC).await.0 == 2).await;
    for _ in 0..30 {
        stack.broker.produce(RECORD_TOPIC, b"other", Some(br#"{"type": "other", "seq": 0}"#)).await;
    }
    daemon.wake();

    let gaps = assert_gaps_cover_what_is_lost(&stack, &mut feed).await;
    eprintln!("kept a record of {}; the gaps are from {}", kept["observedAt"], gaps[0]["stream"]["from"]);
    assert_heals(&stack, &kubeweir, daemon, "lost").await;
}

#[tokio::test]
async fn a_state_topic_that_is_replaced_ends_in_gaps_and_a_working_leader() {
    let stack = Stack::with_three_brokers(&[]).await;
    let (mut load, mut feed) = (Load::new(&stack.cluster.api, "load").await, stack.feed());
    let kubeweir = stack.kubeweir(json!({}));
    let daemon = kubeweir.lead().await;
    // A first start meets brokers that do not know the new topics yet. Only a busy machine makes them late.
    let log = daemon.log();
    assert!(log.lines().all(|line| !line.contains("Kafka is away") || line.contains("no answer in time")), "{log}");
    stack.cluster.api.apply(&objects::ingress("default", "known", "/")).await;
    load.write(100).await;
    load.delivered(&mut feed).await;

    daemon.freeze();
    stack.broker.delete_topic(STATE_TOPIC).await;
    stack.broker.create_topic_on(&[&[1, 2, 3]], STATE_TOPIC, &[("cleanup.policy", "compact")]).await;
    daemon.wake();
    load.during(gaps_for_every_watch(&mut feed)).await;

    load.delivered(&mut feed).await;
    assert_heals(&stack, &kubeweir, daemon, "known").await;
    load.audit(&mut feed).await.assert_exact();
}

async fn gaps_for_every_watch(feed: &mut Feed) -> Vec<Record> {
    for resource in WATCHED {
        let is_its_gap = |record: &Record| record["type"] == "stream.gap" && record["stream"]["resource"] == resource;
        feed.wait_for(&format!("a gap in {resource}"), is_its_gap).await;
    }
    feed.of_type("stream.gap").await
}

/// `before` has read records that a new consumer no longer gets.
async fn assert_gaps_cover_what_is_lost(stack: &Stack, before: &mut Feed) -> Vec<Record> {
    let mut after = stack.feed();
    let gaps = gaps_for_every_watch(&mut after).await;
    let kept: BTreeSet<_> = after.as_stored().await.iter().map(|record| record.text("/id").to_owned()).collect();
    let lost: Vec<_> = before.read_so_far().iter().filter(|record| !kept.contains(record.text("/id"))).collect();
    eprintln!("{} of {} records were lost", lost.len(), before.read_so_far().len());
    assert!(!lost.is_empty());
    for (record, resource) in lost.iter().flat_map(|record| WATCHED.map(|resource| (record, resource))) {
        let covers = |gap: &Record| {
            let times = gap.text("/stream/from")..=gap.text("/stream/to");
            gap["stream"]["resource"] == resource && times.contains(&record.text("/observedAt"))
        };
        assert!(gaps.iter().any(covers), "no gap among {gaps:?} covers {}", record.json);
    }
    gaps
}

/// The leader tells of the Ingress `known` afresh, and its successor finds the whole state.
async fn assert_heals(stack: &Stack, kubeweir: &Kubeweir, mut daemon: Daemon, known: &str) {
    let mut feed = stack.feed();
    feed.expect("ingress.snapshot", known).await;
    daemon.ready_as("leader").await;
    daemon.terminate().await;
    let gaps = feed.of_type("stream.gap").await.len();

    stack.cluster.api.apply(&objects::ingress("default", known, "/changed")).await;
    let successor = kubeweir.lead().await;
    feed.expect("ingress.changed", known).await;
    successor.terminate().await;
    assert_eq!(feed.of_type("stream.gap").await.len(), gaps);
    assert!(feed.select(|record| record["object"]["name"] == known && record["initial"] == true).await.is_empty());
}
