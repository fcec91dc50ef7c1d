//! What happens to many objects at once is spread over batches of the usual size, and survives a crash between two.

use std::collections::BTreeSet;

use kubeweir_engine::{Batch, Engine, Settings};
use kubeweir_standin::{Draft, Endpoint, endpoint_slice, ingress, volume_attachment};
use kubeweir_wire::{Frame, ListCause, Resource};
use serde_json::Value;

use crate::endpoints::pod;
use crate::feed::{Feed, plain, secs};

const OBJECTS: usize = 150;

/// Each record repeats the cluster's name, so a long one fills three batches with few objects.
fn bulky() -> Settings {
    Settings { cluster: "c".repeat(20_000), ..plain() }
}

fn slice(number: usize, service: usize, endpoint: Endpoint) -> Draft {
    endpoint_slice(&format!("shop/{number}")).service(&format!("api-{service:03}")).endpoint(endpoint).erased()
}

fn with_services(settings: Settings) -> Feed {
    let mut feed = Feed::unstarted(settings);
    (0..OBJECTS).for_each(|number| _ = feed.cluster.apply(&slice(number, number, pod(number))));
    feed
}

impl Feed {
    /// Queues a whole list, commits a single batch of it, and crashes.
    fn crash_while_settling(&mut self, resource: Resource, cause: ListCause) {
        self.queue_list(resource, cause);
        let before = self.records.len();
        self.commit(Engine::advance);
        assert!((1..OBJECTS).contains(&(self.records.len() - before)), "the list is settled in part");
        self.restore(self.engine.settings().clone());
        assert_eq!(self.engine.position(self.stream(resource)), None);
        self.now = self.now + secs(1);
        self.start();
    }
}

#[track_caller]
fn assert_one_each(records: &[Value], record_type: &str) {
    let of_type = records.iter().filter(|record| record["type"] == record_type);
    let keys: Vec<_> = of_type.map(|record| record["key"].as_str().unwrap()).collect();
    assert_eq!((keys.len(), keys.iter().collect::<BTreeSet<_>>().len()), (OBJECTS, OBJECTS), "{record_type}");
}

#[test]
fn a_first_list_gives_one_snapshot_of_each_service_across_a_crash() {
    let mut feed = with_services(bulky());
    feed.crash_while_settling(Resource::EndpointSlices, ListCause::First);
    let records = feed.take();
    assert_one_each(&records, "endpoints.snapshot");
    assert_eq!(records.len(), OBJECTS);
}

#[test]
fn slices_that_changed_service_in_a_gap_are_told_once_across_a_crash() {
    for shift in [OBJECTS / 2, 1] {
        let mut feed = with_services(bulky());
        feed.start();
        feed.take();
        let moved = |number| slice(number, (number + shift) % OBJECTS, pod(number));
        (0..OBJECTS).for_each(|number| _ = feed.cluster.apply(&moved(number)));
        feed.crash_while_settling(Resource::EndpointSlices, ListCause::Expired);
        let records = feed.take();
        assert_one_each(&records, "endpoints.changed");
        assert!(records[..OBJECTS].iter().all(|record| record["endpoints"]["total"] == 1));
        assert_eq!(records[OBJECTS]["stream"]["recovered"], OBJECTS);

        (0..OBJECTS).for_each(|number| feed.delete(moved(number)));
        assert_one_each(&feed.take(), "service.deleted");
    }
}

#[test]
fn what_vanished_in_a_gap_is_told_once_across_a_crash() {
    let route: fn(usize) -> Draft = |number| ingress(&format!("shop/{number}")).erased();
    let attachment = |number: usize| volume_attachment(&format!("csi-{number}")).volume(&number.to_string()).erased();
    for (object, record_type) in [(route, "ingress.deleted"), (attachment, "volume.detached")] {
        let mut feed = Feed::new(bulky());
        (0..OBJECTS).for_each(|number| feed.write(object(number)));
        (0..OBJECTS).for_each(|number| _ = feed.cluster.delete(&object(number)));
        feed.crash_while_settling(object(0).resource(), ListCause::Expired);
        assert_one_each(&feed.take(), record_type);
    }
}

#[test]
fn a_mass_outage_is_spread_over_batches() {
    let mut feed = with_services(bulky());
    feed.start();
    (0..OBJECTS).for_each(|number| feed.write(slice(number, number, pod(number).not_ready())));
    feed.advance(secs(2));
    assert_one_each(&feed.take(), "service.down");
    assert!(feed.largest_batch < 1_100_000);
}

#[test]
fn snapshots_that_fell_due_during_a_long_stop_come_once_and_are_spread_over_batches() {
    let mut feed = with_services(bulky());
    feed.start();
    feed.take();
    feed.now = feed.now + secs(30 * 24 * 3600);
    feed.advance(secs(0));
    assert_one_each(&feed.take(), "endpoints.snapshot");
    assert!(feed.largest_batch < 1_100_000);
}

#[test]
fn timers_that_have_lost_their_object_are_let_go() {
    let year = secs(365 * 24 * 3600);
    let mut feed = Feed::new(Settings { settle: year, stuck_after: Some(year), ..plain() });
    let streams = [Resource::EndpointSlices, Resource::VolumeAttachments].map(|resource| feed.stream(resource));
    let (up, down, attachment) = (slice(0, 0, pod(0)), slice(0, 0, pod(0).not_ready()), volume_attachment("csi-1"));
    let mut flap = |times| {
        for _ in 0..times {
            feed.now = feed.now + secs(61);
            for (stream, frames) in
                streams.iter().zip([[down.modified(), up.modified()], [attachment.added(), attachment.deleted()]])
            {
                frames.into_iter().for_each(|frame: Frame| feed.engine.accept(*stream, frame, feed.now));
            }
            feed.engine.advance(feed.now, &mut Batch::default());
            feed.engine.discard_journal();
        }
    };
    flap(5);
    let kept = allocation_counter::measure(|| flap(200)).bytes_current;
    assert!(kept < 1000, "{kept} bytes");
}

#[test]
fn restoring_an_edit_does_not_copy_its_slice() {
    let restore_bytes = |edits: usize| {
        let mut feed = Feed::new(plain());
        for edit in 0..=edits {
            let member = |number| if number == edit { pod(number).draining() } else { pod(number) };
            feed.write(endpoint_slice("shop/a").service("api").endpoints((0..1000).map(member)));
        }
        allocation_counter::measure(|| _ = Engine::restore(plain(), [0; 16], &feed.state).unwrap()).bytes_total
    };
    let for_each_edit = (restore_bytes(21) - restore_bytes(1)) / 20;
    assert!(for_each_edit < 10_000, "{for_each_edit} bytes, where the slice's members take 32,000");
}
