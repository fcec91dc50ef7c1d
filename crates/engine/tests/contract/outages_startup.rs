//! Services that have never been ready, and workloads that scale to zero and back.

use kubeweir_engine::{Limits, Settings};
use kubeweir_standin::{
    START, daemon_set, deployment, endpoint_slice, ingress, job, namespace, replica_set, service, stateful_set,
};
use kubeweir_wire::{Frame, ListCause, Resource};
use serde_json::json;

use crate::endpoints::{pod, slice};
use crate::feed::{Feed, enriched, millis, secs};
use crate::outages::{NOTHING, serving};

impl Feed {
    /// Creates `shop/api`, which selects `app=api`, and the empty slice that the controller gives it.
    fn create_service(&mut self) {
        self.write(namespace("shop"));
        self.write(service("shop/api").selects("app", "api"));
        self.write(slice!("a"));
    }

    fn create_route(&mut self) {
        self.write(ingress("shop/front").route("api.example.com", "/", "api", "http"));
    }

    fn scale(&mut self, replicas: i32) {
        self.write(deployment("shop/api").pod_label("app", "api").pod_label("tier", "front").replicas(replicas));
    }

    /// Has `shop/api` served by a Pod of this owner.
    fn serve_from(&mut self, kind: &str, name: &str) {
        self.create_service();
        self.write(kubeweir_standin::pod("shop/api-1").owned_by(kind, name));
        self.write(slice!("a", pod(1)));
    }
}

fn scaled_to_zero() -> Feed {
    let mut feed = serving();
    feed.scale(0);
    feed.write(slice!("a"));
    feed.advance(secs(600));
    assert_eq!(feed.verdicts(), ["service.down info scaledToZero"]);
    feed
}

#[test]
fn pods_that_never_get_ready_after_a_scale_up_are_a_second_outage() {
    let mut feed = scaled_to_zero();
    feed.scale(2);
    feed.advance(secs(60));
    feed.restart();
    feed.write(slice!("a", pod(1).not_ready()));
    feed.advance(millis(59_999));
    assert_eq!(feed.verdicts(), NOTHING);
    feed.advance(millis(1));
    let down = feed.take_one("service.down");
    assert_eq!((&down["severity"], &down["service"]["cause"]), (&json!("warning"), &json!("noneReady")));
    assert_eq!(down["service"]["since"], "2027-01-01T00:10:00.000000Z");
    assert_eq!(feed.engine.gauges().services_down, [1, 0, 0]);

    feed.write(slice!("a"));
    feed.advance(secs(300));
    feed.write(slice!("a", pod(1)));
    assert_eq!(feed.verdicts(), ["service.recovered info noneReady"]);
}

#[test]
fn a_scale_up_that_gets_ready_or_is_undone_in_time_is_no_second_outage() {
    let mut feed = scaled_to_zero();
    for replicas in [1, 0, 0, 1] {
        feed.scale(replicas);
        feed.advance(secs(100));
    }
    feed.write(slice!("a", pod(1)));
    feed.advance(secs(300));
    assert_eq!(feed.verdicts(), ["service.recovered info scaledToZero"]);
}

#[test]
fn an_outage_follows_its_workload_to_zero_and_back_with_no_write_to_a_slice() {
    let mut feed = serving();
    feed.write(slice!("a"));
    for replicas in [1, 0, 1, 0] {
        feed.scale(replicas);
        feed.advance(secs(120));
    }
    let (failed, intended) = ("service.down warning noEndpoints", "service.down info scaledToZero");
    assert_eq!(feed.verdicts(), [failed, intended, failed, intended]);
}

#[test]
fn a_scale_to_zero_stays_one_while_its_workload_is_late_denied_or_gone() {
    for frame in [Frame::Interrupted, Frame::Denied, Frame::Current] {
        let mut feed = scaled_to_zero();
        feed.cluster.delete(&replica_set("shop/api-7d9c"));
        feed.restart_without(Resource::Deployments);
        feed.send(Resource::Deployments, frame);
        feed.advance(secs(600));
        assert_eq!((feed.verdicts(), feed.engine.gauges().services_down), (vec![], [0, 0, 1]));
    }
}

#[test]
fn an_outage_waits_half_a_minute_at_most_for_a_late_watch_to_show_its_cause() {
    for (late_for, expected) in [(29, "service.down info scaledToZero"), (32, "service.down warning noEndpoints")] {
        let mut feed = serving();
        feed.send(Resource::Deployments, Frame::Interrupted);
        feed.cluster.apply(&deployment("shop/api").replicas(0));
        feed.write(slice!("a"));
        feed.advance(secs(late_for));
        feed.list(Resource::Deployments, ListCause::Expired);
        assert_eq!(feed.verdicts()[0], expected);
    }
}

#[test]
fn a_new_service_whose_pods_are_never_scheduled_is_down_and_names_its_workload() {
    let mut feed = Feed::new(enriched());
    feed.create_service();
    feed.advance(secs(600));
    feed.scale(1);
    feed.advance(millis(119_999));
    assert_eq!(feed.verdicts(), NOTHING);
    feed.advance(millis(1));
    let down = feed.take_one("service.down");
    assert_eq!((&down["severity"], &down["service"]["cause"]), (&json!("warning"), &json!("noEndpoints")));
    assert_eq!(down["workload"], json!({"kind": "Deployment", "name": "api"}));
}

#[test]
fn a_new_service_is_down_if_a_daemon_set_keeps_a_pod_for_it_that_never_gets_ready() {
    let mut feed = Feed::new(enriched());
    feed.create_service();
    feed.write(daemon_set("shop/agent"));
    feed.write(kubeweir_standin::pod("shop/api-1").owned_by("DaemonSet", "agent"));
    feed.write(slice!("a", pod(1).not_ready()));
    feed.advance(secs(120));
    assert_eq!(feed.verdicts(), ["service.down warning noneReady"]);
}

#[test]
fn a_first_start_finds_the_services_that_are_down_already() {
    let mut feed = Feed::unstarted(enriched());
    let mut routes = ingress("shop/front");
    for name in ["asleep", "broken", "external", "no-selector", "missing"] {
        routes = routes.route("example.com", &format!("/{name}"), name, "80");
    }
    feed.cluster.apply(&routes);
    for (name, replicas) in [("asleep", 0), ("broken", 1), ("asked-for", 1), ("unused", 0)] {
        feed.cluster.apply(&service(&format!("shop/{name}")).selects("app", name).selects("tier", "front"));
        let workload = stateful_set(&format!("shop/{name}")).pod_label("app", name).pod_label("tier", "front");
        feed.cluster.apply(&workload.replicas(replicas));
        feed.cluster.apply(&endpoint_slice(&format!("shop/{name}")).service(name));
    }
    feed.cluster.apply(&service("shop/external").external_name("db.example.com"));
    feed.cluster.apply(&service("shop/no-selector"));
    feed.cluster.apply(&service("shop/half-a-match").selects("app", "broken").selects("role", "replica"));
    feed.cluster.apply(&service("other/broken").selects("app", "broken"));
    feed.now = START + secs(86_400);
    feed.start();
    feed.advance(secs(100));
    feed.restart();
    feed.advance(secs(19));
    assert_eq!(feed.verdicts(), NOTHING);

    feed.advance(secs(1));
    let told = feed.take().into_iter().map(|down| json!([down["object"]["name"], down["service"]["cause"]]));
    let mut told: Vec<_> = told.map(|pair| pair.to_string()).collect();
    told.sort();
    let expected = [
        ["asked-for", "noEndpoints"],
        ["asleep", "scaledToZero"],
        ["broken", "noEndpoints"],
        ["no-selector", "noEndpoints"],
    ];
    assert_eq!(told, expected.map(|pair| json!(pair).to_string()));
    feed.restart();
    feed.advance(secs(600));
    assert_eq!(feed.verdicts(), NOTHING);
}

#[test]
fn a_service_without_slices_is_found_by_a_list_that_takes_several_turns() {
    let mut feed = Feed::new(enriched());
    feed.create_route();
    feed.send_all(Resource::Services, [Frame::ListStart(ListCause::Expired), service("shop/api").listed()]);
    feed.send(Resource::Services, Frame::ListEnd(feed.cluster.position()));
    feed.advance(secs(120));
    assert_eq!(feed.verdicts(), ["service.down warning noEndpoints"]);
}

#[test]
fn a_route_to_a_service_that_has_long_been_empty_is_an_outage_unless_a_workload_comes_with_it() {
    for (has_workload, expected) in [(false, &["service.down warning noEndpoints"][..]), (true, &[])] {
        let mut feed = Feed::new(enriched());
        feed.create_service();
        feed.advance(secs(600));
        feed.create_route();
        feed.advance(secs(1));
        if has_workload {
            feed.scale(1);
        }
        feed.advance(secs(1));
        assert_eq!(feed.verdicts(), expected);
    }
}

#[test]
fn a_healthy_first_deployment_raises_nothing() {
    let mut feed = Feed::new(enriched());
    feed.create_route();
    feed.create_service();
    feed.scale(1);
    feed.write(slice!("a", pod(1).not_ready()));
    feed.advance(secs(119));
    feed.write(slice!("a", pod(1)));
    feed.advance(secs(600));
    assert_eq!(feed.verdicts(), NOTHING);
}

#[test]
fn a_workload_that_is_deleted_and_made_again_has_its_own_time_to_start() {
    let mut feed = Feed::new(enriched());
    feed.create_service();
    feed.scale(1);
    feed.advance(secs(60));
    feed.delete(deployment("shop/api"));
    feed.advance(secs(55));
    feed.write(deployment("shop/api").uid("second").created(feed.now).pod_label("app", "api").replicas(1));
    feed.advance(secs(119));
    assert_eq!(feed.verdicts(), NOTHING);
    feed.advance(secs(1));
    assert_eq!(feed.verdicts(), ["service.down warning noEndpoints"]);
}

#[test]
fn an_outage_of_a_service_without_slices_has_a_new_id_after_a_reset() {
    let [before, after] = [0, 86_400].map(|first_start| {
        let mut feed = Feed::unstarted(enriched());
        feed.now = START + secs(first_start);
        feed.start();
        feed.create_route();
        feed.write(service("shop/api"));
        feed.take();
        feed.advance(secs(120));
        feed.take_one("service.down")["id"].take()
    });
    assert_ne!(before, after);
}

#[test]
fn a_service_that_becomes_an_external_name_is_no_longer_down() {
    let mut feed = serving();
    feed.delete(slice!("a"));
    feed.advance(secs(2));
    feed.write(service("shop/api").external_name("api.example.net"));
    feed.advance(secs(600));
    assert_eq!(feed.verdicts(), ["service.down warning noEndpoints", "service.recovered info noEndpoints"]);
}

#[test]
fn a_service_is_not_down_for_slices_that_a_selector_or_a_limit_hides() {
    let mut filtered = enriched();
    filtered.scopes[Resource::EndpointSlices as usize].label_selector = "tier=back".into();
    let full = Settings { limits: Limits { object_bytes: 0, ..Limits::default() }, ..enriched() };
    for (settings, slice_arrives) in [(filtered, false), (full, true)] {
        let mut feed = Feed::new(settings);
        feed.write(service("shop/api").selects("app", "api"));
        feed.scale(1);
        if slice_arrives {
            feed.write(slice!("a", pod(1)));
            feed.advance(secs(5));
        }
        feed.restart();
        feed.advance(secs(600));
        assert_eq!(feed.verdicts(), NOTHING);
    }
}

#[test]
fn without_a_startup_time_a_service_may_take_for_ever() {
    let mut feed = Feed::new(Settings { startup: None, ..enriched() });
    feed.create_service();
    feed.scale(1);
    feed.advance(secs(600));
    assert_eq!(feed.verdicts(), NOTHING);
}

#[test]
fn an_operators_workload_is_scaled_to_zero_when_all_its_replica_sets_are() {
    let revision = |name: &str, replicas| replica_set(name).owned_by("Rollout", "api").replicas(replicas);
    for (next, expected) in [(0, "service.down info scaledToZero"), (1, "service.down warning noEndpoints")] {
        let mut feed = Feed::new(enriched());
        feed.write(revision("shop/api-old", 1));
        feed.serve_from("ReplicaSet", "api-old");
        feed.write(revision("shop/api-new", next));
        feed.write(revision("shop/api-old", 0));
        feed.write(slice!("a"));
        feed.restart();
        feed.advance(secs(2));
        assert_eq!(feed.verdicts(), [expected]);

        feed.write(revision("shop/api-third", 1));
        feed.advance(secs(120));
        assert_eq!(feed.engine.gauges().services_down, [0, 1, 0]);
    }
}

#[test]
fn a_revision_that_sleeps_and_wakes_in_vain_is_told_under_its_operators_name() {
    let revision =
        |replicas| deployment("shop/api").owned_by("Revision", "api-1").pod_label("app", "api").replicas(replicas);
    let mut feed = Feed::new(enriched());
    feed.write(revision(1));
    // The Pod came and went unseen, so only the selector leads to the Deployment.
    feed.create_service();
    feed.write(slice!("a", pod(1)));
    feed.advance(secs(5));
    feed.write(revision(0));
    feed.write(slice!("a"));
    feed.advance(secs(2));
    let down = feed.take_one("service.down");
    assert_eq!((&down["service"]["cause"], &down["workload"]["kind"]), (&json!("scaledToZero"), &json!("Revision")));
    feed.write(revision(1));
    feed.advance(secs(120));
    assert_eq!(feed.verdicts(), ["service.down warning noEndpoints"]);
}

#[test]
fn a_deployment_that_asks_for_replicas_is_not_scaled_to_zero_between_two_replica_sets() {
    let mut feed = serving();
    feed.write(replica_set("shop/api-7d9c").owned_by("Deployment", "api").replicas(0));
    feed.write(slice!("a"));
    feed.advance(secs(2));
    assert_eq!(feed.verdicts(), ["service.down warning noEndpoints"]);
}

#[test]
fn a_replica_set_of_which_only_metadata_is_known_is_not_scaled_to_zero() {
    let mut feed = Feed::new(enriched());
    feed.send(Resource::ReplicaSets, replica_set("shop/api-1").owned_by("Rollout", "api").metadata_only().added());
    feed.serve_from("ReplicaSet", "api-1");
    feed.write(slice!("a"));
    feed.advance(secs(2));
    let down = feed.take_one("service.down");
    assert_eq!((&down["severity"], &down["workload"]["kind"]), (&json!("warning"), &json!("Rollout")));
}

#[test]
fn a_job_whose_pods_finish_is_scaled_to_zero_only_if_it_succeeded() {
    let run = || job("shop/train-1").owned_by("CronJob", "train").pod_label("app", "api");
    let (intended, failed) = ("service.down info scaledToZero", "service.down warning noEndpoints");
    for (condition, expected) in
        [("Complete", intended), ("SuccessCriteriaMet", intended), ("Failed", failed), ("Other", failed)]
    {
        let mut feed = Feed::new(enriched());
        feed.write(job("shop/train-0").owned_by("CronJob", "train").pod_label("app", "api").condition("Failed"));
        feed.write(run());
        feed.serve_from("Job", "train-1");
        feed.write(slice!("a"));
        feed.advance(secs(5));
        feed.write(run().condition(condition));
        feed.advance(secs(10));
        feed.delete(run());
        feed.restart();
        feed.advance(secs(600));
        assert_eq!(feed.verdicts(), [expected], "{condition}");
    }
}

#[test]
fn a_hook_that_has_succeeded_does_not_excuse_the_deployment_whose_labels_it_shares() {
    let mut feed = Feed::new(enriched());
    feed.scale(1);
    feed.write(job("shop/migrate").pod_label("app", "api").condition("Complete"));
    feed.serve_from("Job", "migrate");
    feed.write(slice!("a"));
    feed.advance(secs(2));
    assert_eq!(feed.verdicts(), ["service.down warning noEndpoints"]);
}
