//! Records that were published are lost.

use kubeweir_engine::Settings;
use kubeweir_standin::{endpoint_slice, event, ingress};
use kubeweir_wire::{Frame, Resource};
use serde_json::json;

use crate::endpoints::{pod, slice};
use crate::feed::{Feed, plain, secs, watching};

#[test]
fn a_loss_is_told_as_a_gap_for_each_watch_and_a_snapshot_of_each_object_even_through_a_crash() {
    let mut feed = Feed::new(Settings { snapshot_every: None, ..plain() });
    (0..1000).for_each(|number| feed.write(ingress(&format!("shop/{number}"))));
    feed.write(slice!("a", pod(1)));
    feed.advance(secs(100));
    feed.take();

    feed.engine.declare_loss(Some(feed.now - secs(40)));
    feed.state = feed.engine.snapshot();
    feed.restart();
    feed.advance(secs(600));
    let records = feed.take();
    let of_type = |record_type: &'static str| records.iter().filter(move |record| record["type"] == record_type);
    let counts = ["stream.gap", "ingress.snapshot", "endpoints.snapshot"].map(|name| of_type(name).count());
    assert_eq!((counts, records.len()), ([4, 1000, 1], 1005));
    let (from, to) = ("2027-01-01T00:01:00.000000Z", "2027-01-01T00:01:40.000000Z");
    let events = json!({"resource": "events", "from": from, "to": to, "recovered": 0});
    assert!(of_type("stream.gap").any(|gap| gap["stream"] == events));
}

#[test]
fn after_a_damaged_state_the_gap_reaches_from_1970_to_the_end_of_the_first_list() {
    let mut feed = Feed::unstarted(watching(&[Resource::Ingresses]));
    feed.cluster.apply(&ingress("shop/api"));
    feed.engine.declare_loss(None);
    feed.advance(secs(7));
    feed.start();
    let records = feed.take();
    assert_eq!((records.len(), &records[0]["initial"]), (2, &json!(true)));
    let times = [&records[1]["stream"]["from"], &records[1]["stream"]["to"]];
    assert_eq!(times, ["1970-01-01T00:00:00.000000Z", "2027-01-01T00:00:07.000000Z"]);
}

#[test]
fn a_folded_repeat_does_not_count_as_told() {
    let mut feed = Feed::new(watching(&[Resource::Events]));
    feed.write(event("BackOff"));
    feed.write(event("BackOff").count(2));
    let repeated_at = feed.now;
    feed.advance(secs(59));
    feed.send(Resource::Events, Frame::CompleteUntil(feed.now));
    assert_eq!(feed.types(), ["event.occurred"]);
    assert_eq!(feed.engine.told_until(), Some(repeated_at - secs(1)));
}
