//! `service.deleted` means that the Service is gone, and the loss of its slices alone does not.

use kubeweir_engine::{Limits, Settings};
use kubeweir_standin::{START, endpoint_slice, ingress, namespace, service};
use kubeweir_wire::{Frame, ListCause, Resource};
use serde_json::json;

use crate::endpoints::{pod, slice};
use crate::feed::{Feed, enriched, millis, plain, secs};
use crate::outages::{NOTHING, serving};

#[test]
fn a_service_that_loses_its_last_slice_is_down_and_then_recovers() {
    for draft in [service("shop/api"), service("shop/api").metadata_only()] {
        let mut feed = serving();
        feed.send(Resource::Services, draft.modified());
        feed.delete(slice!("a"));
        feed.advance(secs(2));
        assert_eq!(feed.verdicts(), ["service.down warning noEndpoints"]);
        feed.restart();
        feed.relist(Resource::EndpointSlices);
        feed.advance(secs(300));
        assert_eq!((feed.verdicts(), feed.engine.gauges().services_down), (vec![], [0, 1, 0]));
        feed.write(slice!("b", pod(1)));
        assert_eq!(feed.take_one("service.recovered")["service"]["downSeconds"], 302);
    }
}

#[test]
fn a_slice_that_is_replaced_within_the_settle_time_raises_nothing() {
    let mut feed = serving();
    feed.delete(slice!("a"));
    feed.advance(millis(1900));
    feed.write(slice!("b", pod(1)));
    feed.advance(secs(300));
    assert_eq!(feed.verdicts(), NOTHING);
}

#[test]
fn a_deletion_that_strands_a_route_is_a_warning_whichever_watch_shows_it_first() {
    for slice_goes_first in [true, false] {
        let mut feed = serving();
        for is_slice in [slice_goes_first, !slice_goes_first] {
            if is_slice {
                feed.delete(slice!("a"));
            } else {
                feed.delete(service("shop/api"));
            }
            feed.advance(millis(500));
        }
        feed.restart();
        feed.advance(secs(300));
        let told: Vec<_> = feed.take().into_iter().filter(|record| record["service"].is_object()).collect();
        let [deleted] = &told[..] else { panic!("{told:#?}") };
        assert_eq!((&deleted["type"], &deleted["severity"]), (&json!("service.deleted"), &json!("warning")));
        assert_eq!(
            deleted["service"],
            json!({"routes": [{"ingress": "front", "host": "api.example.com", "path": "/"}]})
        );
        assert_eq!(deleted["object"]["uid"], kubeweir_standin::uid_of("Service", "shop/api"));
        assert_eq!(feed.engine.gauges().services, 0);
    }
}

#[test]
fn a_deletion_is_no_warning_if_its_routes_or_its_namespace_go_too() {
    let follow_ups: [fn(&mut Feed); 3] = [
        |feed| feed.delete(ingress("shop/front")),
        |feed| feed.write(namespace("shop").deleting(START)),
        |feed| {
            feed.write(ingress("shop/front").route("api.example.com", "/", "api", "http").deleting(START));
            feed.restart();
        },
    ];
    for follow_up in follow_ups {
        let mut feed = serving();
        feed.delete(service("shop/api"));
        feed.delete(slice!("a"));
        feed.advance(millis(1900));
        follow_up(&mut feed);
        feed.advance(secs(300));
        assert_eq!(feed.verdicts(), ["service.deleted info"]);
    }
}

#[test]
fn a_deletion_waits_for_a_watch_of_ingresses_that_is_behind() {
    let mut feed = serving();
    feed.send(Resource::Ingresses, Frame::Interrupted);
    feed.delete(service("shop/api"));
    feed.delete(slice!("a"));
    feed.advance(secs(10));
    feed.delete(ingress("shop/front"));
    feed.send(Resource::Ingresses, Frame::Current);
    feed.advance(secs(1));
    assert_eq!(feed.verdicts(), ["service.deleted info"]);
}

#[test]
fn a_service_that_is_replaced_at_once_is_not_deleted() {
    let mut feed = serving();
    feed.delete(service("shop/api"));
    feed.delete(slice!("a"));
    feed.advance(millis(500));
    feed.write(service("shop/api").uid("second"));
    feed.write(slice!("b", pod(1)));
    feed.advance(secs(300));
    assert_eq!(feed.verdicts(), NOTHING);
}

#[test]
fn a_service_that_was_made_again_unseen_is_deleted_and_has_its_own_time_to_start() {
    for slices_are_listed in [false, true] {
        let mut feed = serving();
        feed.restart_without(Resource::Services);
        feed.cluster.delete(&service("shop/api"));
        feed.cluster.apply(&service("shop/api").uid("second"));
        if slices_are_listed {
            feed.cluster.delete(&slice!("a"));
            feed.cluster.apply(&slice!("b", pod(1).not_ready()));
            feed.relist(Resource::EndpointSlices);
        } else {
            feed.delete(slice!("a"));
            feed.write(slice!("b", pod(1).not_ready()));
        }
        feed.take();
        feed.list(Resource::Services, ListCause::First);
        let deleted = feed.take_one("service.deleted");
        assert_eq!(deleted["severity"], "info");
        assert_eq!(deleted["object"]["uid"], kubeweir_standin::uid_of("Service", "shop/api"));
        feed.restart();
        feed.advance(secs(119));
        assert_eq!(feed.verdicts(), NOTHING);
        feed.advance(secs(1));
        assert_eq!(feed.take_one("service.down")["object"]["uid"], "second");
    }
}

#[test]
fn an_external_name_that_is_deleted_under_a_route_is_a_warning() {
    let mut feed = Feed::new(enriched());
    feed.write(ingress("shop/front").route("api.example.com", "/", "api", "http"));
    feed.write(service("shop/api").external_name("api.example.net"));
    feed.advance(secs(600));
    assert_eq!(feed.verdicts(), NOTHING);
    feed.delete(service("shop/api"));
    feed.advance(secs(2));
    assert_eq!(feed.verdicts(), ["service.deleted warning"]);
}

#[test]
fn a_service_whose_slices_outlive_it_is_deleted_once() {
    let mut feed = serving();
    feed.delete(service("shop/api"));
    feed.advance(secs(2));
    assert_eq!(feed.verdicts(), ["service.deleted warning"]);
    feed.restart();
    feed.write(slice!("a"));
    feed.advance(secs(300));
    feed.delete(slice!("a"));
    feed.advance(secs(300));
    assert_eq!((feed.verdicts(), feed.engine.gauges().services), (vec![], 0));
}

#[test]
fn a_deletion_that_was_missed_ends_the_outage_of_a_service_without_slices() {
    let returns: [fn(&mut Feed); 2] = [Feed::restart, |feed| feed.relist(Resource::Services)];
    for come_back in returns {
        let mut feed = serving();
        feed.delete(slice!("a"));
        feed.advance(secs(10));
        feed.cluster.delete(&service("shop/api"));
        come_back(&mut feed);
        feed.advance(secs(2));
        assert_eq!(feed.verdicts(), ["service.down warning noEndpoints", "service.deleted warning noEndpoints"]);
    }
}

#[test]
fn nothing_is_deleted_while_the_watch_of_services_is_late_denied_or_listing() {
    for frame in [Frame::Interrupted, Frame::Denied, Frame::ListStart(ListCause::First)] {
        let mut feed = serving();
        feed.restart_without(Resource::Services);
        feed.send(Resource::Services, frame);
        feed.delete(slice!("a"));
        feed.advance(secs(300));
        assert_eq!(feed.verdicts(), NOTHING);
        feed.list(Resource::Services, ListCause::First);
        assert_eq!(feed.verdicts(), ["service.down warning noEndpoints"]);
    }
}

#[test]
fn a_service_with_a_selector_goes_with_its_last_slice_once_services_are_denied() {
    let mut feed = serving();
    feed.write(service("shop/api").selects("app", "api"));
    feed.restart_without(Resource::Services);
    feed.send(Resource::Services, Frame::Denied);
    feed.delete(slice!("a"));
    feed.advance(secs(2));
    assert_eq!(feed.verdicts(), ["service.deleted warning"]);
}

#[test]
fn a_service_that_finds_no_room_in_the_context_is_not_deleted() {
    let mut feed = serving();
    feed.restore(Settings { limits: Limits { context_objects: 0, ..Limits::default() }, ..enriched() });
    feed.start();
    feed.advance(secs(300));
    assert_eq!(feed.verdicts(), NOTHING);
}

#[test]
fn a_service_that_was_never_seen_is_judged_by_its_slices_alone() {
    for settings in [plain(), enriched()] {
        let mut feed = Feed::new(settings);
        feed.write(ingress("shop/front").route("api.example.com", "/", "api", "http"));
        feed.write(slice!("a", pod(1).not_ready()));
        feed.advance(secs(300));
        assert_eq!(feed.verdicts(), NOTHING);
        feed.delete(slice!("a"));
        assert_eq!(feed.verdicts(), ["service.deleted info"]);
    }
}
