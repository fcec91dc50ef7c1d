//! The state topic: what it carries across restarts, and when it is refused.

use std::collections::BTreeSet;
use std::time::Duration;

use kubeweir_tests::{Cluster, Feed, Kubeweir, Load, RECORD_TOPIC, STATE_TOPIC, Stack, objects, until};
use serde_json::json;

#[tokio::test]
async fn the_state_is_the_same_after_the_broker_has_compacted_it() {
    let stack = Stack::start().await;
    let api = &stack.cluster.api;
    let (mut early, mut busy, mut feed) = (Load::new(api, "early").await, Load::new(api, "busy").await, stack.feed());
    let kubeweir = stack.kubeweir(json!({}));
    let daemon = kubeweir.lead().await;
    let eager = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "500"),
        ("min.cleanable.dirty.ratio", "0.001"),
        ("delete.retention.ms", "500"),
    ];
    stack.broker.configure_topic(STATE_TOPIC, &eager).await;

    early.write(300).await;
    early.delivered(&mut feed).await;
    // Once all that was written so far has been cleaned away, the early objects live on in a later snapshot alone.
    let stored = async || Feed::new(&stack.broker, STATE_TOPIC).new_messages().await;
    let last_early = stored().await.last().unwrap().offset;
    busy.during(until("the broker to compact the state", async || {
        // A long route makes the journal outgrow the snapshot soon.
        let path: String =
            std::iter::once('/').chain(std::iter::repeat_with(fastrand::alphabetic).take(50_000)).collect();
        api.apply(&objects::ingress("default", "ballast", &path)).await;
        stored().await.iter().all(|message| message.offset > last_early || message.key == b"barrier")
    }))
    .await;
    daemon.terminate().await;

    early.write(300).await;
    let daemon = busy.during(kubeweir.lead()).await;
    early.delivered(&mut feed).await;
    busy.conclude(daemon, &mut feed).await.assert_exact();
    early.audit(&mut feed).await.assert_exact();
}

#[tokio::test]
async fn a_new_namespace_starts_as_initial_and_a_removed_one_is_forgotten_quietly() {
    let stack = Stack::start().await;
    let (api, mut feed) = (&stack.cluster.api, stack.feed());
    for name in ["added", "kept", "removed"] {
        api.apply(&objects::namespace(name, json!({}))).await;
        api.apply(&objects::ingress(name, name, "/v1")).await;
    }
    let watching = |namespaces: [&str; 2]| stack.kubeweir(json!({"watch": {"namespaces": namespaces}}));
    let daemon = watching(["kept", "removed"]).lead().await;
    feed.expect("ingress.snapshot", "kept").await;
    feed.expect("ingress.snapshot", "removed").await;
    daemon.terminate().await;

    api.apply(&objects::ingress("kept", "kept", "/v2")).await;
    api.delete(&objects::ingress("removed", "removed", "/v1")).await;
    let daemon = watching(["kept", "added"]).lead().await;
    feed.expect("ingress.snapshot", "added").await;
    feed.expect("ingress.changed", "kept").await;
    daemon.terminate().await;

    let records = feed.select(|record| record["type"] != "stream.heartbeat").await;
    let mut told: Vec<_> =
        records.iter().map(|r| (r.text("/object/name"), r.text("/type"), r["initial"] == true)).collect();
    told.sort_unstable();
    let expected = [
        ("added", "ingress.snapshot", true),
        ("kept", "ingress.changed", false),
        ("kept", "ingress.snapshot", true),
        ("removed", "ingress.snapshot", true),
    ];
    assert_eq!(told, expected);
}

#[tokio::test]
async fn reset_is_refused_while_an_instance_leads_and_then_forgets_the_state() {
    let stack = Stack::start().await;
    let (api, mut feed) = (&stack.cluster.api, stack.feed());
    let kubeweir = stack.kubeweir(json!({}));
    let daemon = kubeweir.lead().await;
    let epochs = stack.broker.producer_epochs().await;

    kubeweir.execute(&["reset", "--yes"]).await.assert_refusal(&["Lease"]);
    assert_eq!(stack.broker.producer_epochs().await, epochs, "the leader was fenced");
    api.apply(&objects::ingress("default", "api", "/")).await;
    let created = feed.expect("ingress.created", "api").await;
    daemon.terminate().await;

    assert!(!kubeweir.execute(&["reset"]).await.status.success(), "nobody confirmed it");
    kubeweir.execute(&["reset", "--yes"]).await.assert_success();
    let daemon = kubeweir.lead().await;
    let again = feed.wait_for("a first snapshot", |record| record.is("ingress.snapshot", "api")).await;
    assert_eq!(again["initial"], true);
    assert!(again.number("/seq") > created.number("/seq"));
    daemon.terminate().await;
}

#[tokio::test]
async fn state_written_under_another_lease_is_refused_without_fencing_its_owner() {
    let stack = Stack::start().await;
    let (mut load, mut feed) = (Load::new(&stack.cluster.api, "load").await, stack.feed());
    let owner = stack.kubeweir(json!({})).lead().await;
    let epochs = stack.broker.producer_epochs().await;
    assert!(epochs.len() == 1 && epochs[0].starts_with(STATE_TOPIC), "{epochs:?}");

    let second_release = stack.kubeweir(json!({"lease": {"name": "second-release"}}));
    load.during(second_release.execute(&["run"])).await.assert_refusal(&[STATE_TOPIC, "default/kubeweir", "fix:"]);

    assert_eq!(stack.broker.producer_epochs().await, epochs, "the owner was fenced");
    load.conclude(owner, &mut feed).await.assert_exact();
}

#[tokio::test]
async fn a_state_topic_that_is_not_compacted_is_refused() {
    let stack = Stack::start().await;
    stack.broker.create_topic(STATE_TOPIC, &[("cleanup.policy", "delete")]).await;

    stack.kubeweir(json!({})).execute(&["run"]).await.assert_refusal(&[STATE_TOPIC, "cleanup.policy=compact"]);

    assert_eq!(stack.broker.producer_epochs().await, [""; 0], "an owner would have been fenced");
}

#[tokio::test]
async fn a_compacted_record_topic_is_refused_unless_it_is_a_routes_own() {
    let stack = Stack::start().await;
    stack.broker.create_topic("latest", &[("cleanup.policy", "compact")]).await;

    let kubeweir = stack.kubeweir(json!({"kafka": {"topic": "latest"}}));
    let fix = "--alter --topic latest --add-config cleanup.policy=delete";
    kubeweir.check_until(1, &["PROBLEM    record topic latest has cleanup.policy=compact", fix]).await;
    kubeweir.execute(&["run"]).await.assert_refusal(&["record topic latest", fix]);

    let routed = stack.kubeweir(json!({"routes": [{"when": "type == 'ingress.changed'", "topics": ["latest"]}]}));
    routed.check_until(0, &["warning    topic latest has cleanup.policy=compact"]).await;
    assert!(routed.lead().await.terminate().await.log.contains("keeps only the latest record"));
}

#[tokio::test]
async fn a_damaged_state_is_told_as_gaps_and_a_newer_one_is_refused_until_reset() {
    let stack = Stack::start().await;
    let (api, mut feed) = (&stack.cluster.api, stack.feed());
    let kubeweir = stack.kubeweir(json!({}));
    api.apply(&objects::ingress("default", "api", "/")).await;
    kubeweir.lead().await.terminate().await;
    let overwrite = async |prefix: &str, value| {
        let stored = Feed::new(&stack.broker, STATE_TOPIC).new_messages().await;
        let keys: BTreeSet<_> = stored.into_iter().map(|message| message.key).collect();
        for key in keys.iter().filter(|key| key.starts_with(prefix.as_bytes())) {
            stack.broker.produce(STATE_TOPIC, key, value).await;
        }
    };
    let mut first_starts_and_gaps = async || {
        let initial = feed.select(|record| record.is("ingress.snapshot", "api") && record["initial"] == true).await;
        (initial.len(), feed.of_type("stream.gap").await.len())
    };

    let garbage = Some(&b"not what kubeweir wrote"[..]);
    for (times, (prefix, value)) in (1..).zip([("chunk/", garbage), ("chunk/", None), ("head/", garbage)]) {
        overwrite(prefix, value).await;
        kubeweir.check_until(0, &["warning    state topic kubeweir-state-test is damaged"]).await;
        assert!(kubeweir.lead().await.terminate().await.log.contains("the stored state is damaged"));
        assert_eq!(first_starts_and_gaps().await, (1 + times, 4 * times));
    }

    // In every format, a head starts with these four letters and its version.
    let epochs = stack.broker.producer_epochs().await;
    overwrite("head/", Some(b"KWST\0\0\xff\xff")).await;
    kubeweir.execute(&["run"]).await.assert_refusal(&[STATE_TOPIC, "newer", "kubeweir reset"]);
    assert_eq!(stack.broker.producer_epochs().await, epochs, "an owner would have been fenced");
    kubeweir.execute(&["reset", "--yes"]).await.assert_success();
    kubeweir.lead().await.terminate().await;
    assert_eq!(first_starts_and_gaps().await, (5, 12));
}

#[tokio::test]
async fn a_reset_from_another_cluster_spares_a_live_instance_however_quiet() {
    let (stack, other) = tokio::join!(Stack::start(), Cluster::start(&[]));
    let quiet = json!({"signals": {"heartbeatEvery": "0s"}, "watch": {"resources": ["events"]}});
    let mut daemon = stack.kubeweir(quiet).lead().await;
    let epochs = stack.broker.producer_epochs().await;
    let mistaken = Kubeweir::new(&other).configured(json!({"kafka": {"brokers": [stack.broker.address()]}}));

    mistaken.execute(&["reset", "--yes"]).await.assert_refusal(&["another cluster", "--replaced-cluster"]);
    mistaken.execute(&["reset", "--yes", "--replaced-cluster"]).await.assert_refusal(&["is still being written"]);

    assert_eq!(stack.broker.producer_epochs().await, epochs, "the leader was fenced");
    daemon.ready_as("leader").await;
}

#[tokio::test]
async fn a_lowered_message_limit_starts_over_from_the_last_commit() {
    let stack = Stack::start().await;
    let api = &stack.cluster.api;
    let (mut load, mut feed) = (Load::new(api, "load").await, stack.feed());
    let mut daemon = stack.kubeweir(json!({})).lead().await;

    load.write(100).await;
    load.during(async {
        stack.broker.configure_topic(RECORD_TOPIC, &[("max.message.bytes", "20000")]).await;
        // The broker applies a setting a moment after it has accepted it.
        let mut count = 0;
        until("a record to be refused", async || {
            count += 1;
            let mut large = objects::event("default", &format!("large-{count}"), 1);
            large["message"] = std::iter::repeat_with(fastrand::alphanumeric).take(50_000).collect::<String>().into();
            api.apply(&large).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            daemon.metric("kubeweir_superseded_total").await == 1.0
        })
        .await;
        feed.wait_for("the record, cut to fit", |record| record["truncated"] == true).await;
    })
    .await;

    load.conclude(daemon, &mut feed).await.assert_exact();
}
