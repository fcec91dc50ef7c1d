//! The broker is away, is slow, or refuses.

use std::cell::Cell;
use std::time::{Duration, Instant};

use http::StatusCode;
use kubeweir_tests::{Denial, Load, Proxy, RECORD_TOPIC, Stack, objects, until};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::sleep;

#[tokio::test]
async fn a_broker_away_for_thirty_seconds_loses_and_repeats_nothing() {
    let mut stack = Stack::start().await;
    let (mut load, mut feed) = (Load::new(&stack.cluster.api, "load").await, stack.feed());
    let mut daemon = stack.kubeweir(json!({"kafka": {"bufferBytes": 1 << 20}})).lead().await;

    load.write(300).await;
    load.during(async {
        stack.broker.kill();
        let outage = sleep(Duration::from_secs(30));
        daemon.unready_because("Kafka").await;
        // Long messages fill the buffer, so that the watches have to pause and resume too.
        until("the watches to pause", async || {
            let mut ballast = objects::event("default", &format!("ballast-{}", fastrand::u64(..)), 1);
            ballast["message"] = json!("x".repeat(20_000));
            stack.cluster.api.apply(&ballast).await;
            daemon.metric("kubeweir_paused").await == 1.0
        })
        .await;
        outage.await;
        stack.broker.resume().await;
        daemon.ready_as("leader").await;
    })
    .await;

    load.conclude(daemon, &mut feed).await.assert_exact();
}

#[tokio::test]
async fn a_refused_topic_halts_publishing_until_it_is_fixed() {
    let stack = Stack::start().await;
    let api = &stack.cluster.api;
    let (mut load, mut feed) = (Load::new(api, "load").await, stack.feed());
    let mut daemon = stack.kubeweir(json!({})).lead().await;

    load.write(300).await;
    load.during(async {
        stack.broker.deny(Denial::Topic(RECORD_TOPIC)).await;
        daemon.unready_because(&format!("denies access to topic {RECORD_TOPIC}\n")).await;
        until("the halt to show", async || daemon.metric("kubeweir_publishing_halted").await == 1.0).await;
        until("a Warning Event about the halt", async || {
            !api.list("/api/v1/events?fieldSelector=involvedObject.kind%3DLease,type%3DWarning").await.is_empty()
        })
        .await;

        stack.broker.lift(Denial::Topic(RECORD_TOPIC)).await;
        daemon.ready_as("leader").await;
        assert_eq!(daemon.metric("kubeweir_publishing_halted").await, 0.0);
    })
    .await;

    load.conclude(daemon, &mut feed).await.assert_exact();
}

#[tokio::test]
async fn a_quota_is_named_and_slows_publishing_without_stopping_it() {
    let stack = Stack::start().await;
    let api = &stack.cluster.api;
    let (mut load, mut feed) = (Load::new(api, "load").await, stack.feed());
    let mut daemon = stack.kubeweir(json!({})).lead().await;
    stack.broker.set_quota(Some(25_000)).await;

    // These do not compress, so each earns a pause that is longer than a transaction may take at first.
    for number in 0..2 {
        let mut ballast = objects::event("default", &format!("ballast-{number}"), 1);
        ballast["message"] = std::iter::repeat_with(fastrand::alphanumeric).take(900_000).collect::<String>().into();
        api.apply(&ballast).await;
    }
    load.write(100).await;
    until("the quota to show", async || daemon.metric("kubeweir_kafka_throttled").await == 1.0).await;
    load.delivered(&mut feed).await;

    daemon.ready_as("leader").await;
    let log = daemon.log();
    assert!(log.contains("fix: raise producer_byte_rate") && !log.contains("cannot reach Kafka"), "{log}");
    stack.broker.set_quota(None).await;
    load.conclude(daemon, &mut feed).await.assert_exact();
    assert_eq!(feed.select(|record| record.text("/object/name").starts_with("ballast-")).await.len(), 2);
}

#[tokio::test]
async fn a_leader_that_loses_its_lease_while_kafka_is_away_keeps_its_buffer() {
    let mut stack = Stack::start().await;
    let proxy = Proxy::start(&stack.cluster).await;
    let (mut load, mut feed) = (Load::new(&stack.cluster.api, "load").await, stack.feed());
    let mut daemon = stack.kubeweir(json!({})).through(&proxy).lead().await;

    stack.broker.kill();
    let mut frames = async || {
        let mut frames = 0.0;
        for resource in ["endpointslices", "ingresses", "volumeattachments"] {
            frames += daemon.metric(&format!("kubeweir_frames_total{{resource=\"{resource}\"")).await;
        }
        frames
    };
    load.write(300).await;
    until("the writes to be in the buffer", async || frames().await >= 150.0).await;
    proxy.refuse_with(StatusCode::SERVICE_UNAVAILABLE);
    until("the Lease to be lost", async || daemon.metric("kubeweir_leader ").await == 0.0).await;
    // This empties the history, so that nothing could be read a second time.
    stack.cluster.restart_apiserver().await;
    proxy.heal();
    until("a second term", async || daemon.metric("kubeweir_leader_terms_total").await >= 2.0).await;
    stack.broker.resume().await;

    load.conclude(daemon, &mut feed).await.assert_exact();
}

#[tokio::test]
async fn a_leader_that_cannot_start_keeps_the_lease_until_a_standby_could_publish() {
    let stack = Stack::start().await;
    let api = &stack.cluster.api;
    // It takes connections, and closes them at once.
    let nowhere = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let cut_off = stack.kubeweir(json!({"kafka": {"brokers": [nowhere.local_addr().unwrap().to_string()]}}));
    let connections = Cell::new(0);
    let hang_up = async {
        loop {
            nowhere.accept().await.unwrap();
            connections.update(|count| count + 1);
        }
    };
    let lease = async || api.get("/apis/coordination.k8s.io/v1/namespaces/default/leases/kubeweir").await.1;

    let story = async {
        let started = Instant::now();
        let mut first = cut_off.spawn(&["run"]);
        first.unready_because("Kafka is away").await;
        let mut second = cut_off.spawn(&["run"]);
        second.unready_because("this standby could not publish").await;
        // Twice the time after which it is offered to the others.
        sleep(Duration::from_secs(60)).await;
        assert_eq!(lease().await["spec"]["leaseTransitions"], 0);
        assert_eq!(first.metric("kubeweir_leader_terms_total").await, 1.0);
        // The backoff reaches 2 s. Without it there are dozens of connections a second.
        let rate = f64::from(connections.get()) / started.elapsed().as_secs_f64();
        eprintln!("two replicas made {rate:.1} connections a second");
        assert!(rate < 5.0, "{rate}");

        stack.kubeweir(json!({})).lead().await.terminate().await;
    };
    tokio::select! {
        () = story => {}
        never = hang_up => never,
    }
}
