use kubeweir_standin::{START, deployment, endpoint_slice, ingress, namespace, replica_set, service, stateful_set};
use kubeweir_wire::{Frame, ListCause, Resource};
use serde_json::json;

use crate::endpoints::{pod, slice};
use crate::feed::{Feed, enriched, millis, secs};

pub(crate) const NOTHING: [&str; 0] = [];

/// `shop/api` is up with one Pod, behind a route.
pub(crate) fn serving() -> Feed {
    let mut feed = Feed::new(enriched());
    feed.write(namespace("shop"));
    feed.write(service("shop/api").label("tier", "front"));
    feed.write(deployment("shop/api"));
    feed.write(replica_set("shop/api-7d9c").owned_by("Deployment", "api"));
    feed.write(kubeweir_standin::pod("shop/api-1").owned_by("ReplicaSet", "api-7d9c"));
    feed.write(ingress("shop/front").route("api.example.com", "/", "api", "http").route(
        "example.com",
        "/",
        "web",
        "80",
    ));
    feed.write(slice!("a", pod(1)));
    feed.take();
    feed
}

impl Feed {
    fn alarms(&mut self) -> Vec<String> {
        self.types().into_iter().filter(|record_type| record_type.starts_with("service.")).collect()
    }

    /// The type, severity and cause of each `service.*` record since the last call.
    pub(crate) fn verdicts(&mut self) -> Vec<String> {
        let verdict = |record: serde_json::Value| {
            let words = [&record["type"], &record["severity"], &record["service"]["cause"]];
            Vec::from_iter(words.into_iter().filter_map(|word| word.as_str())).join(" ")
        };
        self.take().into_iter().filter(|record| record["service"].is_object()).map(verdict).collect()
    }

    /// A crash and a start at which one watch of context says nothing.
    pub(crate) fn restart_without(&mut self, silent: Resource) {
        self.restore(self.engine.settings().clone());
        Resource::CONTEXT.iter().filter(|&&each| each != silent).for_each(|&each| self.list(each, ListCause::First));
        Resource::PUBLISHED.iter().for_each(|&each| self.send(each, Frame::Current));
    }
}

#[test]
fn an_outage_names_its_cause_and_routes_and_ends_with_its_length() {
    let mut feed = serving();
    feed.write(slice!("a", pod(1).not_ready()));
    feed.advance(millis(1999));
    assert_eq!(feed.alarms(), [""; 0]);
    feed.advance(millis(1));
    let down = feed.take_one("service.down");
    let routes = json!([{"ingress": "front", "host": "api.example.com", "path": "/"}]);
    assert_eq!(
        down["service"],
        json!({"since": "2027-01-01T00:00:00.000000Z", "cause": "noneReady", "routes": routes})
    );
    assert_eq!((&down["severity"], &down["labels"]), (&json!("warning"), &json!({"tier": "front"})));
    assert_eq!(down["workload"], json!({"kind": "Deployment", "name": "api"}));
    assert_eq!(feed.engine.gauges().services_down, [1, 0, 0]);

    feed.advance(millis(2200));
    feed.write(slice!("a", pod(1)));
    let recovered = feed.take_one("service.recovered");
    assert_eq!((&recovered["service"]["downSeconds"], &recovered["severity"]), (&json!(4.2), &json!("info")));
}

#[test]
fn losing_every_endpoint_is_its_own_cause() {
    let mut feed = serving();
    feed.write(slice!("a"));
    feed.advance(secs(2));
    assert_eq!(feed.take_one("service.down")["service"]["cause"], "noEndpoints");
}

#[test]
fn a_scale_to_zero_is_no_warning() {
    let mut feed = serving();
    feed.write(deployment("shop/api").replicas(0));
    feed.write(slice!("a", pod(1).draining()));
    feed.delete(kubeweir_standin::pod("shop/api-1"));
    feed.restart();
    feed.advance(secs(2));
    let down = feed.take_one("service.down");
    assert_eq!((&down["service"]["cause"], &down["severity"]), (&json!("scaledToZero"), &json!("info")));
}

#[test]
fn a_scale_to_zero_is_seen_under_an_operator() {
    let mut feed = serving();
    feed.write(stateful_set("shop/db").owned_by("Postgres", "main"));
    feed.write(kubeweir_standin::pod("shop/api-2").owned_by("StatefulSet", "db"));
    feed.write(slice!("b", pod(2)).service("db"));
    feed.write(stateful_set("shop/db").owned_by("Postgres", "main").replicas(0));
    feed.write(slice!("b").service("db"));
    feed.advance(secs(5));
    let down = feed.take_one("service.down");
    assert_eq!((&down["service"]["cause"], &down["workload"]["kind"]), (&json!("scaledToZero"), &json!("Postgres")));
}

#[test]
fn a_rolling_update_a_move_and_a_blip_raise_no_alarm() {
    let mut feed = serving();
    let writes = [
        slice!("a", pod(1), pod(2).not_ready()),
        slice!("a", pod(1).draining(), pod(2)),
        slice!("a", pod(2)),
        slice!("a"),
        slice!("b", pod(2)),
        slice!("b", pod(2).not_ready()),
        slice!("b", pod(2)),
    ];
    for write in writes {
        feed.write(write);
        feed.advance(millis(1900));
    }
    feed.advance(secs(60));
    assert_eq!(feed.alarms(), [""; 0]);
}

#[test]
fn a_service_that_was_never_ready_and_that_nothing_needs_is_not_down() {
    let mut feed = serving();
    feed.write(service("shop/new"));
    feed.write(kubeweir_standin::pod("shop/api-2"));
    feed.write(slice!("b", pod(2).not_ready()).service("new"));
    feed.advance(secs(600));
    assert_eq!(feed.alarms(), [""; 0]);
}

#[test]
fn a_deleted_service_raises_no_alarm_however_slowly_it_goes() {
    for deletion in [service("shop/api").erased(), namespace("shop")] {
        let mut feed = serving();
        feed.write(deletion.deleting(START));
        feed.write(slice!("a"));
        feed.advance(secs(30));
        feed.delete(slice!("a"));
        feed.advance(secs(2));
        assert_eq!(feed.alarms(), ["service.deleted"]);
    }
}

#[test]
fn deletion_ends_an_outage() {
    let mut feed = serving();
    feed.write(slice!("a"));
    feed.advance(secs(10));
    feed.delete(service("shop/api"));
    feed.delete(slice!("a"));
    feed.advance(secs(2));
    assert_eq!(feed.take_one("service.deleted")["service"]["downSeconds"], 10);
    feed.restart();
    feed.write(slice!("a", pod(1)));
    assert_eq!(feed.alarms(), [""; 0]);
}

#[test]
fn an_outage_that_spans_restarts_is_reported_once_and_so_is_its_end() {
    let mut feed = serving();
    for write in [slice!("a", pod(1).not_ready()), slice!("a", pod(1))] {
        feed.write(write);
        for _ in 0..4 {
            feed.restart();
            feed.advance(secs(1));
        }
    }
    assert_eq!(feed.alarms(), ["service.down", "service.recovered"]);
}

#[test]
fn no_outage_is_declared_until_the_watch_has_caught_up() {
    let mut feed = serving();
    feed.write(slice!("a", pod(1).not_ready()));
    feed.send(Resource::EndpointSlices, Frame::Interrupted);
    feed.advance(secs(60));
    feed.write(slice!("a", pod(1)));
    feed.send(Resource::EndpointSlices, Frame::Current);
    feed.advance(secs(60));
    assert_eq!(feed.alarms(), [""; 0]);
}

#[test]
fn the_end_of_a_run_fires_no_timer() {
    let mut feed = serving();
    feed.write(slice!("a"));
    feed.now = feed.now + secs(60);
    feed.finish();
    assert_eq!(feed.alarms(), [""; 0]);
}

/// `shop/api-2` belongs to the StatefulSet `next`.
fn serving_beside_another_workload() -> Feed {
    let mut feed = serving();
    feed.write(stateful_set("shop/next"));
    feed.write(kubeweir_standin::pod("shop/api-2").owned_by("StatefulSet", "next"));
    feed
}

#[test]
fn a_switch_to_pods_that_are_not_ready_is_no_scale_to_zero() {
    let mut feed = serving_beside_another_workload();
    feed.write(slice!("a", pod(2).not_ready()));
    feed.write(deployment("shop/api").replicas(0));
    feed.advance(secs(2));
    let down = feed.take_one("service.down");
    assert_eq!((&down["service"]["cause"], &down["workload"]["name"]), (&json!("noneReady"), &json!("next")));
}

#[test]
fn a_canary_that_leaves_gives_the_service_back_to_its_workload() {
    let mut feed = serving_beside_another_workload();
    feed.write(slice!("a", pod(1), pod(2)));
    feed.take();
    feed.write(slice!("a", pod(1)));
    assert_eq!(feed.take_one("endpoints.changed")["workload"]["name"], "api");
}

#[test]
fn an_event_about_a_service_has_the_workload_of_its_pods() {
    let mut feed = serving();
    feed.write(kubeweir_standin::event("SyncLoadBalancerFailed").on("Service", "shop/api"));
    assert_eq!(feed.take_one("event.occurred")["workload"], json!({"kind": "Deployment", "name": "api"}));
}
