//! `format-1.bin` is the state that format version 1 wrote for [`history`]: a snapshot and the journals after it.
//! Every later build must carry on from it, so the file is never made again.

use kubeweir_standin::{START, deployment, endpoint_slice, event, ingress, namespace, replica_set, volume_attachment};
use kubeweir_wire::Resource;
use serde_json::json;

use crate::endpoints::{pod, slice};
use crate::event_identity::rewritten;
use crate::feed::{Feed, enriched, secs};

fn history() -> Feed {
    let mut feed = Feed::new(enriched());
    feed.write(namespace("shop").label("team", "payments"));
    feed.write(deployment("shop/api"));
    feed.write(replica_set("shop/api-7d9c").owned_by("Deployment", "api"));
    feed.write(kubeweir_standin::pod("shop/api-1").owned_by("ReplicaSet", "api-7d9c"));
    feed.write(kubeweir_standin::service("shop/api"));
    feed.write(event("Expired").on_pod("shop/api-1").count(5));
    feed.write(event("BackOff").on_pod("shop/api-1").count(1));
    feed.write(event("BackOff").on_pod("shop/api-1").count(3));
    feed.write(slice!("a", pod(1), pod(2)));
    feed.write(ingress("shop/front").route("api.example.com", "/", "api", "80").annotation("size", "1m"));
    feed.state = feed.engine.snapshot();
    feed.delete(event("Expired").on_pod("shop/api-1"));
    feed.write(event("BackOff").on_pod("shop/api-1").count(4));
    feed.write(slice!("a", pod(1).not_ready()));
    feed.write(volume_attachment("csi-1").attach_error("in use"));
    feed.advance(secs(10));
    feed.delete(kubeweir_standin::pod("shop/api-1"));
    feed.take();
    feed
}

#[test]
fn state_of_format_1_carries_on_as_if_nothing_had_happened() {
    let mut feed = history();
    let positions =
        |feed: &Feed| Vec::from_iter(Resource::PUBLISHED.iter().map(|&r| feed.engine.position(feed.stream(r))));
    let expected = positions(&feed);
    feed.state = include_bytes!("format-1.bin").into();
    feed.restart();
    assert_eq!(positions(&feed), expected);
    Resource::PUBLISHED.iter().for_each(|&resource| feed.relist(resource));
    assert_eq!(feed.types(), [""; 0]);

    feed.advance(secs(50));
    let repeated = feed.take_one("event.repeated");
    assert_eq!((&repeated["event"]["delta"], &repeated["workload"]["name"]), (&json!(3), &json!("api")));
    feed.advance(secs(60));
    assert_eq!(feed.take_one("volume.stuck")["volume"]["error"]["message"], "in use");
    feed.write(event("Expired").on("Deployment", "shop/api").named("shop/api-1.Expired").first_seen(START).count(7));
    assert_eq!(feed.take_one("event.occurred")["event"]["delta"], 2);
    feed.write(slice!("a", pod(1)));
    let recovered = feed.take_one("service.recovered");
    assert_eq!((&recovered["service"]["downSeconds"], &recovered["workload"]["name"]), (&json!(120), &json!("api")));
    assert_eq!(recovered["service"]["routes"][0]["host"], "api.example.com");
}

#[test]
fn a_gap_after_state_of_format_1_allows_for_a_connection_that_had_been_silent() {
    let mut feed = history();
    feed.state = include_bytes!("format-1.bin").into();
    feed.restart();
    assert_eq!(feed.engine.lease_mark(), None);
    feed.cluster.apply(&event("Unheard"));
    feed.relist(Resource::Events);
    feed.advance(secs(10));
    let gap = feed.take_one("stream.gap");
    assert!(gap["stream"]["from"].as_str().unwrap().starts_with("2026-12-31T23:58:"), "{gap}");
}

/// That state has no UIDs, and holds the Event at a count of 4, of which 3 are still folded.
#[test]
fn an_event_of_format_1_is_not_counted_again_whatever_becomes_of_its_first_timestamp() {
    for (is_rewritten, is_listed) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut feed = history();
        feed.state = include_bytes!("format-1.bin").into();
        feed.restart();
        for count in [6, 7] {
            feed.advance(secs(5));
            let write = rewritten(count, if is_rewritten { feed.now } else { START });
            if is_listed {
                feed.cluster.apply(&write);
                feed.relist(Resource::Events);
            } else {
                feed.write(write);
            }
            feed.restart();
        }
        assert_eq!((feed.total(), feed.engine.gauges().events), (6, 2), "{is_rewritten} {is_listed}");
    }
}

#[test]
fn an_outage_in_state_of_format_1_is_not_told_again_and_ends_with_its_service() {
    let mut feed = history();
    feed.state = include_bytes!("format-1.bin").into();
    feed.restart();
    feed.delete(slice!("a"));
    feed.advance(secs(600));
    assert_eq!(feed.verdicts(), [""; 0]);
    feed.delete(kubeweir_standin::service("shop/api"));
    feed.advance(secs(2));
    assert_eq!(feed.verdicts(), ["service.deleted warning noneReady"]);
}
