use kubeweir_engine::{ContextSettings, Notice, Settings};
use kubeweir_standin::{cron_job, daemon_set, deployment, event, job, namespace, node, pod, replica_set, stateful_set};
use kubeweir_wire::{Frame, ListCause, Resource, Scope};
use serde_json::{Value, json};

use crate::feed::{Feed, enriched, millis, secs};

fn shop(settings: Settings) -> Feed {
    let mut feed = Feed::new(settings);
    feed.write(namespace("shop").label("team", "payments").label("kubernetes.io/metadata.name", "shop"));
    feed.write(node("node-1").zone("eu-1b"));
    feed.write(deployment("shop/api"));
    feed.write(replica_set("shop/api-7d9c").owned_by("Deployment", "api"));
    feed
}

macro_rules! api_pod {
    () => {
        pod("shop/api-1")
            .node("node-1")
            .owned_by("ReplicaSet", "api-7d9c")
            .label("app", "api")
            .label("pod-template-hash", "7d9c")
    };
}

#[track_caller]
fn assert_has_context(record: &Value) {
    assert_eq!(record["workload"], json!({"kind": "Deployment", "name": "api"}));
    assert_eq!(record["node"], json!({"name": "node-1", "zone": "eu-1b"}));
    assert_eq!((&record["labels"], &record["namespaceLabels"]), (&json!({"app": "api"}), &json!({"team": "payments"})));
}

#[test]
fn an_event_that_comes_before_its_pod_waits_for_it_and_keeps_its_place() {
    let mut feed = shop(enriched());
    feed.write(event("Scheduled").on_pod("shop/api-1"));
    feed.write(event("ScalingReplicaSet").on("Deployment", "shop/api"));
    feed.advance(millis(900));
    assert_eq!(feed.types(), [""; 0]);
    feed.write(api_pod!());
    let records = feed.take();
    assert_has_context(&records[0]);
    assert_eq!(records[1]["event"]["reason"], "ScalingReplicaSet");
}

#[test]
fn a_held_frame_is_ahead_of_the_stored_position() {
    let mut feed = shop(enriched());
    let before = feed.engine.position(feed.stream(Resource::Events));
    feed.write(event("Scheduled").on_pod("shop/api-1"));
    feed.restore(enriched());
    assert_eq!(feed.engine.position(feed.stream(Resource::Events)), before);
}

#[test]
fn an_event_that_comes_after_its_pod_is_gone_has_its_context() {
    let mut feed = shop(enriched());
    feed.write(api_pod!());
    feed.delete(api_pod!());
    feed.advance(secs(12 * 60));
    feed.write(event("Killing").on_pod("shop/api-1"));
    assert_has_context(&feed.take_one("event.occurred"));
    feed.advance(secs(5 * 60));
    assert_eq!(feed.engine.gauges().context_objects, 4);
}

#[test]
fn folded_repeats_keep_their_context_through_a_restart() {
    let mut feed = shop(enriched());
    feed.write(api_pod!());
    (1..=2).for_each(|count| feed.write(event("BackOff").on_pod("shop/api-1").count(count)));
    feed.delete(api_pod!());
    feed.restart();
    feed.advance(secs(60));
    assert_has_context(&feed.take_one("event.repeated"));
}

#[test]
fn context_that_never_comes_delays_a_record_once_and_drops_none() {
    let mut feed = shop(enriched());
    feed.write(event("Killing").on_pod("shop/unknown"));
    feed.advance(secs(1));
    assert_eq!(feed.take_one("event.occurred")["workload"], Value::Null);
    assert_eq!(feed.tally().context_missing(Resource::Pods), 1);
    feed.write(event("Killed").on_pod("shop/unknown"));
    assert_eq!(feed.types(), ["event.occurred"]);
}

#[test]
fn denied_context_is_not_waited_for() {
    let mut feed = Feed::unstarted(enriched());
    feed.cluster.apply(&namespace("shop").label("team", "payments"));
    for &resource in Resource::ALL {
        match resource {
            Resource::Pods => feed.send(resource, Frame::Denied),
            _ => feed.list(resource, ListCause::First),
        }
    }
    feed.write(event("BackOff").on_pod("shop/api-1"));
    let record = feed.take_one("event.occurred");
    assert_eq!((&record["workload"], &record["namespaceLabels"]), (&Value::Null, &json!({"team": "payments"})));
    assert_eq!(feed.tally().context_missing(Resource::Pods), 1);
}

#[test]
fn the_first_list_waits_for_the_first_lists_of_context() {
    let mut feed = Feed::unstarted(enriched());
    feed.cluster = shop(enriched()).cluster;
    feed.cluster.apply(&api_pod!());
    feed.cluster.apply(&event("Started").on_pod("shop/api-1"));
    for &resource in Resource::ALL {
        feed.list(resource, ListCause::First);
        feed.advance(secs(2));
    }
    assert_has_context(&feed.take_one("event.occurred"));
}

#[test]
fn a_server_that_is_away_at_the_start_does_not_use_up_the_wait_for_context() {
    let mut feed = Feed::unstarted(enriched());
    feed.cluster = shop(enriched()).cluster;
    feed.cluster.apply(&api_pod!());
    feed.cluster.apply(&event("Started").on_pod("shop/api-1"));
    feed.advance(secs(300));
    Resource::ALL.iter().for_each(|&resource| feed.list(resource, ListCause::First));
    assert_has_context(&feed.take_one("event.occurred"));
}

#[test]
fn a_leader_that_stops_before_it_has_context_leaves_its_frames_to_the_next() {
    let mut feed = shop(enriched());
    feed.write(api_pod!());
    let started = event("Started").on_pod("shop/api-1");
    feed.restore(enriched());
    feed.write(started.clone());
    feed.hand_over();
    assert_eq!(feed.types(), [""; 0]);
    feed.restart();
    feed.send(Resource::Events, started.added());
    assert_has_context(&feed.take_one("event.occurred"));
}

#[test]
fn a_stalled_list_of_context_delays_the_start_by_ten_seconds() {
    let mut feed = Feed::unstarted(enriched());
    feed.cluster.apply(&event("Started"));
    Resource::ALL
        .iter()
        .filter(|&&resource| resource != Resource::Pods)
        .for_each(|&resource| feed.list(resource, ListCause::First));
    feed.advance(secs(10));
    assert_eq!(feed.types(), ["event.occurred"]);
    assert_eq!(feed.tally().notices, [Notice::ContextLate(Scope::all(Resource::Pods))]);
}

#[test]
fn the_workload_is_the_top_of_every_owner_chain() {
    let mut feed = shop(enriched());
    feed.write(cron_job("shop/nightly"));
    feed.write(job("shop/nightly-1").owned_by("CronJob", "nightly"));
    feed.write(job("shop/once"));
    feed.write(stateful_set("shop/db"));
    feed.write(daemon_set("shop/agent"));
    feed.write(replica_set("shop/canary-1").owned_by("Rollout", "canary"));
    feed.write(replica_set("shop/loop").owned_by("ReplicaSet", "loop"));
    let chains = [
        (["ReplicaSet", "api-7d9c"], ["Deployment", "api"]),
        (["Job", "nightly-1"], ["CronJob", "nightly"]),
        (["Job", "once"], ["Job", "once"]),
        (["StatefulSet", "db"], ["StatefulSet", "db"]),
        (["DaemonSet", "agent"], ["DaemonSet", "agent"]),
        (["ReplicaSet", "canary-1"], ["Rollout", "canary"]),
        (["ReplicaSet", "loop"], ["ReplicaSet", "loop"]),
    ];
    for ([kind, name], [top_kind, top_name]) in chains {
        feed.write(pod(&format!("shop/{name}-pod")).owned_by(kind, name));
        feed.write(event("Started").on_pod(&format!("shop/{name}-pod")));
        feed.write(event("SuccessfulCreate").on(kind, &format!("shop/{name}")));
        let workloads: Vec<_> = feed.take().iter().map(|record| record["workload"].clone()).collect();
        assert_eq!(workloads, vec![json!({"kind": top_kind, "name": top_name}); 2]);
    }
    feed.write(pod("shop/bare"));
    feed.write(event("Started").on_pod("shop/bare"));
    assert_eq!(feed.take_one("event.occurred")["workload"], json!({"kind": "Pod", "name": "bare"}));
}

#[test]
fn a_pod_whose_name_was_taken_over_keeps_its_own_node() {
    let mut feed = shop(enriched());
    feed.write(pod("shop/db-0").uid("first").node("node-1"));
    feed.delete(pod("shop/db-0"));
    feed.write(pod("shop/db-0").uid("second").node("node-2"));
    feed.write(event("Killing").on_pod("shop/db-0").object_uid("first"));
    assert_eq!(feed.take_one("event.occurred")["node"]["name"], "node-1");
}

#[test]
fn a_relist_lets_go_of_what_was_deleted_unseen() {
    let mut feed = shop(enriched());
    feed.write(api_pod!());
    feed.cluster.delete(&api_pod!());
    feed.relist(Resource::Pods);
    feed.advance(secs(20 * 60));
    assert_eq!(feed.engine.gauges().context_objects, 4);
}

#[test]
fn only_allowed_labels_and_listed_annotations_are_published() {
    let patterns = |patterns: &[&str]| patterns.iter().map(|&pattern| pattern.into()).collect();
    let context = ContextSettings {
        allow_labels: patterns(&["app*", "pod-template-hash"]),
        deny_labels: patterns(&["*/version"]),
        annotations: patterns(&["*.io/*"]),
        ..ContextSettings::default()
    };
    let mut feed = shop(Settings { context, ..enriched() });
    let labelled = api_pod!().label("app.kubernetes.io/version", "2").label("tier", "front");
    let last_applied = "kubectl.kubernetes.io/last-applied-configuration";
    feed.write(
        labelled.annotation("example.io/owner", "payments").annotation("token", "x").annotation(last_applied, "{}"),
    );
    feed.write(event("Started").on_pod("shop/api-1"));
    let record = feed.take_one("event.occurred");
    assert_eq!(record["labels"], json!({"app": "api", "pod-template-hash": "7d9c"}));
    assert_eq!(
        (&record["annotations"], &record["namespaceLabels"]),
        (&json!({"example.io/owner": "payments"}), &Value::Null)
    );
}

#[test]
fn finishing_before_the_watches_start_uses_up_none_of_the_wait_for_context() {
    let mut feed = Feed::unstarted(enriched());
    feed.cluster.apply(&event("Started").on_pod("shop/api"));
    feed.cluster.apply(&namespace("shop").label("team", "payments"));
    feed.engine.accept(feed.stream(Resource::Events), Frame::ListStart(ListCause::Rewound), feed.now);
    feed.finish();
    feed.advance(secs(30));

    feed.list(Resource::Events, ListCause::First);
    feed.advance(secs(5));
    Resource::CONTEXT.iter().for_each(|&resource| feed.list(resource, ListCause::First));
    feed.advance(secs(1));
    assert_eq!(feed.take_one("event.occurred")["namespaceLabels"]["team"], "payments");
}

#[test]
fn a_static_pod_is_its_own_workload() {
    let mut feed = Feed::new(enriched());
    feed.write(pod("kube-system/etcd-1").annotation("kubernetes.io/config.mirror", "hash").owned_by("Node", "node-1"));
    feed.write(event("Unhealthy").on_pod("kube-system/etcd-1").object_uid("hash"));
    feed.advance(secs(1));
    assert_eq!(feed.take_one("event.occurred")["workload"], json!({"kind": "Pod", "name": "etcd-1"}));
}
