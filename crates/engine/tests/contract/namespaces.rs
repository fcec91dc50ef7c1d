//! One resource watched in many namespaces: the streams share a limit on their queues, and little else.

use kubeweir_engine::{Engine, Settings, StreamId};
use kubeweir_standin::{endpoint, endpoint_slice, event, pod};
use kubeweir_wire::{Frame, ListCause, Position, Resource, Scope};

use crate::feed::{Feed, millis, plain, secs};

const NAMESPACES: usize = 50;

/// Streams `0..NAMESPACES` watch the first resource in `n0`, `n1` and so on, and the next as many the second.
fn unstarted(resources: &[Resource]) -> Feed {
    let scope = |resource, number| Scope { namespace: Some(format!("n{number}")), ..Scope::all(resource) };
    let scopes = resources.iter().flat_map(|&resource| (0..NAMESPACES).map(move |number| scope(resource, number)));
    Feed::unstarted(Settings { scopes: scopes.collect(), ..plain() })
}

fn started(resources: &[Resource]) -> Feed {
    let mut feed = unstarted(resources);
    (0..resources.len() * NAMESPACES).for_each(|stream| queue_empty_list(&mut feed, stream));
    feed.advance(millis(0));
    feed
}

fn queue_empty_list(feed: &mut Feed, stream: usize) {
    for frame in [Frame::ListStart(ListCause::First), Frame::ListEnd(Position::new(1)), Frame::Current] {
        queue(feed, stream, frame);
    }
}

fn queue(feed: &mut Feed, stream: usize, frame: Frame) {
    feed.engine.accept(StreamId(stream), frame, feed.now);
}

/// Queues Events of 10 KB about Pods that have not come, for as long as the stream has room. Returns how many.
fn fill(feed: &mut Feed, stream: usize) -> usize {
    let mut queued = 0;
    while feed.engine.has_room(StreamId(stream)) {
        let large = event("Large").on_pod(&format!("n{stream}/p{queued}")).message("x".repeat(10_000));
        queue(feed, stream, large.version(2).added());
        queued += 1;
    }
    queued
}

#[test]
fn all_namespaces_together_queue_no_more_than_one_watch_and_leave_context_its_own_room() {
    let mut feed = started(&[Resource::Events, Resource::Pods]);
    let queued: usize = (0..NAMESPACES).map(|stream| fill(&mut feed, stream)).sum();
    assert!(queued * 10_000 <= 4 << 20, "{queued} Events of 10 KB");
    assert!(feed.engine.has_room(StreamId(NAMESPACES)));
}

#[test]
fn a_storm_that_fills_the_shared_queue_stops_waiting_for_context_and_a_quiet_namespace_does_not() {
    let mut feed = started(&[Resource::Events, Resource::Pods]);
    queue(&mut feed, 0, event("Quiet").on_pod("n0/api").version(2).added());
    fill(&mut feed, 1);
    feed.advance(millis(0));
    assert!(feed.engine.has_room(StreamId(2)));
    let records = feed.take();
    assert!(!records.is_empty() && records.iter().all(|record| record["event"]["reason"] == "Large"));

    queue(&mut feed, NAMESPACES, pod("n0/api").node("node-1").version(3).added());
    feed.advance(millis(0));
    assert_eq!(feed.take_one("event.occurred")["node"]["name"], "node-1");
}

#[test]
fn a_timer_waits_for_the_frames_that_another_namespace_left_no_room_for() {
    let slice =
        |version, endpoint| endpoint_slice("n0/api-1").service("api").endpoint(endpoint).version(version).modified();
    for has_recovered in [true, false] {
        let mut feed = started(&[Resource::EndpointSlices]);
        queue(&mut feed, 0, slice(2, endpoint("10.0.0.1")));
        queue(&mut feed, 0, slice(3, endpoint("10.0.0.1").not_ready()));
        feed.advance(millis(0));

        feed.now = feed.now + secs(10);
        while feed.engine.has_room(StreamId(1)) {
            queue(&mut feed, 1, Frame::Bookmark(Position::new(4)));
        }
        feed.commit(Engine::advance);
        if has_recovered {
            queue(&mut feed, 0, slice(5, endpoint("10.0.0.1")));
        }
        feed.advance(millis(0));
        assert_eq!(feed.types().contains(&"service.down".into()), !has_recovered);
    }
}

#[test]
fn a_pod_is_waited_for_only_if_its_own_namespaces_watch_may_bring_it() {
    let mut feed = started(&[Resource::Events, Resource::Pods]);
    queue(&mut feed, NAMESPACES, Frame::Denied);
    queue(&mut feed, 0, event("Started").on_pod("n0/api").version(2).added());
    feed.advance(millis(0));
    assert_eq!(feed.types(), ["event.occurred"]);
}

#[test]
fn lists_of_context_that_take_turns_are_waited_for_even_if_most_are_empty() {
    let mut feed = unstarted(&[Resource::Events, Resource::Pods]);
    queue_empty_list(&mut feed, 0);
    queue(&mut feed, 0, event("Started").on_pod("n0/api").version(2).added());
    for stream in NAMESPACES..2 * NAMESPACES {
        feed.advance(millis(500));
        assert_eq!(feed.types(), [""; 0]);
        queue_empty_list(&mut feed, stream);
    }
    feed.advance(millis(0));
    assert_eq!(feed.types(), ["event.occurred"]);
}
