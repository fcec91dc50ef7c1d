//! The limit on Services, Ingresses and attachments, made small.

use kubeweir_engine::{Limit, Limits, Notice, Settings};
use kubeweir_standin::{Draft, Spec, endpoint_slice, ingress, volume_attachment};
use kubeweir_wire::{Frame, Resource};
use serde_json::Value;

use crate::endpoints::{pod, slice};
use crate::feed::{Feed, plain, secs};

const FLOOD: usize = 40;

fn limited() -> Feed {
    Feed::new(Settings { limits: Limits { object_bytes: 10_000, ..Limits::default() }, ..plain() })
}

fn routed(name: &str, path: &str) -> Draft<impl Spec + use<>> {
    ingress(name).route("example.com", path, "api", "80")
}

impl Feed {
    fn flood_with_ingresses(&mut self) {
        (0..FLOOD).for_each(|number| self.write(routed(&format!("noisy/{number}"), "/")));
        let created = self.take().iter().filter(|record| record["object"]["namespace"] == "noisy").count();
        assert!((10..20).contains(&created), "{created} were published");
    }

    fn is_turned_away(&mut self, object: Draft<impl Spec>) -> bool {
        self.write(object);
        let is_counted = self.tally().over_limit(Limit::ObjectBytes) == 1;
        let is_published = self.types().iter().any(|record_type| record_type != "stream.gap");
        assert_ne!(is_published, is_counted, "a write is either published or counted");
        is_counted
    }
}

#[test]
fn a_flood_of_one_kind_turns_away_new_objects_of_every_kind_until_it_is_deleted() {
    let mut feed = limited();
    feed.flood_with_ingresses();
    feed.restart();
    feed.write(routed("shop/api", "/"));
    assert_eq!(feed.tally().notices, [Notice::OverLimit(Limit::ObjectBytes)]);
    assert!(feed.is_turned_away(slice!("a", pod(1))) && feed.is_turned_away(volume_attachment("csi-1")));

    (0..FLOOD).for_each(|number| feed.delete(ingress(&format!("noisy/{number}"))));
    feed.take();
    feed.write(routed("shop/api", "/later"));
    feed.write(volume_attachment("csi-1").attached());
    assert_eq!(feed.types(), ["ingress.created", "volume.attached"]);
    feed.write(slice!("a", pod(1), pod(2)));
    assert_eq!(feed.take_one("endpoints.changed")["endpoints"]["changes"].as_array().unwrap().len(), 2);
}

#[test]
fn known_objects_stay_true_through_a_flood() {
    let mut feed = limited();
    feed.write(slice!("a", pod(1)));
    feed.write(routed("shop/api", "/"));
    feed.write(volume_attachment("csi-1"));
    feed.flood_with_ingresses();

    feed.write(slice!("a", pod(1).draining(), pod(2).draining()));
    feed.advance(secs(3));
    feed.write(slice!("b", pod(3)));
    feed.write(routed("shop/api", "/longer"));
    feed.write(volume_attachment("csi-1").attach_error("in use"));
    let endpoints = ["endpoints.changed", "service.down", "endpoints.changed", "service.recovered"];
    assert_eq!(feed.types(), [&endpoints[..], &["ingress.changed", "volume.attachFailed"]].concat());
}

#[test]
fn a_known_service_stops_growing_at_a_ceiling_and_can_still_change_and_shrink() {
    let mut feed = limited();
    let mut sizes = 1..200;
    let first_refused = sizes.find(|&size| feed.is_turned_away(slice!("a").endpoints((0..size).map(pod)))).unwrap();
    assert!((70..90).contains(&first_refused), "{first_refused}");
    feed.restart();
    assert!(feed.is_turned_away(slice!("b", pod(500))));
    assert!(!feed.is_turned_away(slice!("a").endpoints((0..first_refused - 1).map(|number| pod(number).draining()))));
    assert!(!feed.is_turned_away(slice!("a", pod(1))) && !feed.is_turned_away(slice!("b", pod(500))));
}

#[test]
fn a_list_of_slices_stops_at_the_limit_and_deletes_nothing_for_it() {
    let mut feed = limited();
    feed.write(endpoint_slice("shop/z").service("z").endpoint(pod(1)));
    for name in (0..FLOOD).map(|number| format!("s{number}")) {
        feed.cluster.apply(&endpoint_slice(&format!("noisy/{name}")).service(&name).endpoint(pod(1)));
    }
    for _ in 0..2 {
        feed.relist(Resource::EndpointSlices);
        let (turned_away, kept) = (feed.tally().over_limit(Limit::ObjectBytes), feed.engine.gauges().services);
        assert_eq!((kept, turned_away), (9, FLOOD as u64 - 8));
        assert!(!feed.types().contains(&"service.deleted".to_owned()));
    }
}

#[test]
fn writes_that_are_passed_over_lie_inside_gaps_of_which_one_comes_a_minute() {
    let mut feed = limited();
    let gaps = |feed: &mut Feed| -> Vec<_> {
        let gaps = feed.take().into_iter().filter(|record| record["type"] == "stream.gap");
        let time = |time: &Value| time.as_str().unwrap()[11..19].to_owned();
        gaps.map(|gap| {
            format!("{} {} {}", gap["stream"]["resource"], time(&gap["stream"]["from"]), time(&gap["stream"]["to"]))
        })
        .collect()
    };
    feed.advance(secs(10));
    feed.send(Resource::Ingresses, Frame::CompleteUntil(feed.now - secs(5)));
    (0..FLOOD).for_each(|number| feed.write(routed(&format!("noisy/{number}"), "/")));
    assert_eq!(gaps(&mut feed), [r#""ingresses" 00:00:05 00:00:10"#]);
    feed.advance(secs(600));
    assert_eq!(gaps(&mut feed), [r#""ingresses" 00:00:05 00:01:10"#]);

    feed.send(Resource::Ingresses, Frame::CompleteUntil(feed.now));
    (0..2).for_each(|number| feed.write(routed(&format!("late/{number}"), "/")));
    feed.restart();
    assert_eq!(gaps(&mut feed), [r#""ingresses" 00:10:10 00:10:10"#; 2], "the second is owed across a crash");
}
