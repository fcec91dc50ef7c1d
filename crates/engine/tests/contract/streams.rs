use kubeweir_engine::{LeftOut, Settings};
use kubeweir_standin::{event, ingress};
use kubeweir_wire::{Frame, ListCause, Resource};
use serde_json::json;

use crate::feed::{Feed, plain, secs, watching};

#[test]
fn a_list_after_lost_history_gives_exact_counts_and_a_gap() {
    let mut feed = Feed::new(plain());
    feed.write(event("Same"));
    feed.write(event("Repeating").count(2));
    feed.take();
    feed.send(Resource::Events, Frame::Interrupted);
    feed.advance(secs(600));
    feed.cluster.apply(&event("Repeating").count(9));
    feed.cluster.apply(&event("New").count(3));
    feed.list(Resource::Events, ListCause::Expired);
    let records = feed.take();
    let gap = json!({"resource": "events", "from": "2027-01-01T00:00:00.000000Z", "to": "2027-01-01T00:10:00.000000Z", "recovered": 2});
    assert_eq!(
        records.iter().map(|record| &record["event"]["delta"]).collect::<Vec<_>>(),
        [&json!(3), &json!(7), &json!(null)]
    );
    assert_eq!((&records[2]["stream"], &records[2]["key"]), (&gap, &json!("test///events")));
    assert_eq!(records[2]["severity"], "warning");
}

#[test]
fn a_quiet_watch_that_only_aged_out_is_no_gap() {
    let mut feed = Feed::new(plain());
    feed.write(event("Expires"));
    feed.write(event("Stays"));
    feed.take();
    feed.advance(secs(3600));
    feed.cluster.delete(&event("Expires"));
    feed.relist(Resource::Events);
    assert_eq!(feed.types(), [""; 0]);
}

#[test]
fn a_watch_that_only_seemed_current_does_not_shorten_the_time_unwatched() {
    for (unwatched, gaps) in [(80, 0), (3600, 1)] {
        let mut feed = Feed::new(watching(&[Resource::Events]));
        feed.send_all(Resource::Events, [Frame::CompleteUntil(feed.now), Frame::Interrupted]);
        feed.advance(secs(unwatched));
        feed.send(Resource::Events, Frame::Current);
        feed.send(Resource::Events, Frame::Interrupted);
        feed.list(Resource::Events, ListCause::EmptyWatches);
        assert_eq!(feed.types(), vec!["stream.gap"; gaps]);
    }
}

#[test]
fn a_change_that_was_undone_unseen_is_a_gap() {
    let mut feed = Feed::new(plain());
    feed.write(ingress("shop/api"));
    feed.cluster.apply(&ingress("shop/api").class("nginx"));
    feed.cluster.apply(&ingress("shop/api"));
    feed.relist(Resource::Ingresses);
    assert_eq!(feed.take_one("stream.gap")["stream"]["recovered"], 0);
}

#[test]
fn a_crash_in_a_list_starts_it_again_and_repeats_nothing() {
    let mut feed = Feed::new(plain());
    let [first, second] = ["First", "Second"].map(event);
    feed.cluster.apply(&first);
    feed.cluster.apply(&second);
    feed.send_all(Resource::Events, [Frame::ListStart(ListCause::Expired), first.listed()]);
    feed.restart();
    let records = feed.take();
    assert_eq!(
        records.iter().map(|record| &record["type"]).collect::<Vec<_>>(),
        ["event.occurred", "event.occurred", "stream.gap"]
    );
    assert_eq!(records[2]["stream"]["recovered"], 2);
}

#[test]
fn a_restored_cluster_is_a_gap_and_its_versions_make_new_ids() {
    let mut feed = Feed::new(plain());
    feed.write(ingress("shop/api"));
    let backup = feed.cluster.clone();
    feed.write(ingress("shop/api").class("before"));
    feed.advance(secs(1));
    feed.cluster = backup;
    feed.list(Resource::Ingresses, ListCause::Rewound);
    feed.write(ingress("shop/api").class("after"));
    assert_eq!(feed.types()[2..], ["ingress.changed", "stream.gap", "ingress.changed"]);
}

#[test]
fn heartbeats_come_only_while_every_watch_is_current() {
    let mut feed = Feed::new(Settings { heartbeat_every: Some(secs(60)), ..plain() });
    feed.advance(secs(125));
    assert_eq!(feed.types(), ["stream.heartbeat"; 2]);
    feed.send(Resource::Ingresses, Frame::Interrupted);
    feed.advance(secs(600));
    assert_eq!(feed.types(), [""; 0]);
    feed.send(Resource::Ingresses, Frame::Current);
    assert_eq!(feed.take_one("stream.heartbeat")["stream"]["resources"].as_array().unwrap().len(), 4);
}

#[test]
fn an_undecodable_object_is_counted_and_passed_over() {
    let mut feed = Feed::new(plain());
    for &resource in Resource::PUBLISHED {
        feed.send_garbage(resource);
        assert_eq!((feed.tally().left_out(LeftOut::Undecodable), feed.tally().notices.len()), (1, 1));
    }
    feed.write(event("Next"));
    assert_eq!(feed.types(), ["event.occurred"]);
}

#[test]
fn a_removed_scope_is_forgotten_quietly_and_starts_as_initial_if_it_returns() {
    let mut feed = Feed::new(plain());
    feed.write(ingress("shop/api"));
    (1..=2).for_each(|count| feed.write(event("BackOff").count(count)));
    feed.take();
    // Through the journal alone, where the old entries are still there to be misread.
    let narrow = watching(&[Resource::EndpointSlices]);
    feed.engine = kubeweir_engine::Engine::restore(narrow, [0; 16], &feed.state).unwrap();
    feed.start();
    feed.advance(secs(60));
    assert_eq!(feed.types(), ["event.repeated"]);
    feed.restore(plain());
    feed.start();
    feed.finish();
    let told: Vec<_> = feed.take().iter().map(|record| json!([record["type"], record["initial"]])).collect();
    assert_eq!(told, [json!(["ingress.snapshot", true]), json!(["event.repeated", true])]);
}

#[test]
fn a_gap_starts_when_reading_stopped_and_not_when_that_was_noticed() {
    let mut feed = Feed::new(plain());
    feed.now = feed.now + secs(600);
    feed.relist(Resource::Events);
    assert_eq!(feed.take_one("stream.gap")["stream"]["from"], "2027-01-01T00:00:00.000000Z");
}

#[test]
fn a_gap_after_a_silent_connection_starts_at_the_last_proof_even_across_a_restart() {
    for restarts in [false, true] {
        let mut feed = Feed::new(Settings { heartbeat_every: Some(secs(20)), ..plain() });
        feed.advance(secs(30));
        feed.send(Resource::Events, Frame::CompleteUntil(feed.now - secs(5)));
        feed.cluster.apply(&event("Unheard"));
        // The watch passes for current, and heartbeats store that.
        feed.advance(secs(55));
        if restarts {
            feed.restart();
        }
        feed.relist(Resource::Events);
        assert_eq!(feed.take_one("stream.gap")["stream"]["from"], "2027-01-01T00:00:25.000000Z");
    }
}
