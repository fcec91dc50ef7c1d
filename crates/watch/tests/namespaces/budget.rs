//! However many namespaces there are, a resource's watches list a few at a time and hold a bounded amount.

use std::time::Duration;

use kubeweir_standin::{Fault, Reply, Verb};
use kubeweir_watch::Health;
use kubeweir_wire::{Frame, Resource};

use crate::rig::{Rig, Watches, read_until, until};

#[tokio::test]
async fn lists_go_four_at_a_time_and_one_resource_does_not_hold_up_another() {
    let rig = Rig::start(Some(100));
    rig.server.inject(Fault::new(Reply::Silence).on("events").forever());
    let cluster = rig.connect(|_| {}).await;
    let _events = Watches::start(&cluster, Resource::Events, 50);
    let lists = || rig.server.requests().iter().filter(|request| request.resource == "events").count();
    until(|| lists() >= 4).await;
    Watches::start(&cluster, Resource::Pods, 50).until_current().await;
    assert_eq!(lists(), 4);
}

#[tokio::test]
async fn a_namespace_that_is_listed_is_watched_while_the_others_wait_for_their_lists() {
    let rig = Rig::start(Some(100));
    rig.server.inject(Fault::new(Reply::Silence).verb(Verb::List).after(40).forever());
    let mut watches = rig.watch_events(50).await;
    let (listed, waiting) = watches.each.split_at_mut(6);
    for watch in &mut *listed {
        read_until(watch, |frame| *frame == Frame::Current).await;
    }
    rig.expect_a_change_from_each(listed).await;
    assert_eq!(waiting.last_mut().unwrap().try_recv(), None);
}

#[tokio::test]
async fn the_wait_for_a_turn_to_ask_a_slow_server_is_not_taken_for_its_silence() {
    let rig = Rig::start(Some(100));
    // With 24 asking at a time, the last of these waits for 24 s, which is more than a request may take.
    rig.server.inject(Fault::new(Reply::Late(Duration::from_secs(6))).verb(Verb::Watch).forever());
    let mut watches = rig.watch_events(124).await;
    watches.until_current().await;
    rig.expect_a_change_from_each(&mut watches.each).await;
    assert_eq!(watches.failures(), 0);
}

#[tokio::test]
async fn namespaces_that_are_denied_leave_their_turn_to_list_to_the_others() {
    let rig = Rig::start(Some(100));
    rig.server.inject(Fault::new(Reply::Status(403)).verb(Verb::List).forever());
    let mut watches = rig.watch_events(50).await;
    for watch in &mut watches.each {
        read_until(watch, |frame| *frame == Frame::Denied).await;
    }
}

#[tokio::test]
async fn lists_that_nobody_reads_stop_within_one_budget_and_then_finish() {
    let rig = Rig::start(Some(100));
    (0..60).for_each(|namespace| rig.flood(namespace, 100));
    let mut watches = rig.watch_events(60).await;
    let count = |health: Health| watches.statuses.iter().filter(|status| status.health() == health).count();
    until(|| count(Health::Stalled) >= 4 || count(Health::Current) == 60).await;
    assert!(watches.bytes_read() < 16 << 20, "{} of 60 MB were read", watches.bytes_read());

    for frames in watches.until_current().await {
        assert_eq!(frames.iter().filter(|frame| matches!(frame, Frame::Listed(_))).count(), 100);
    }
}

#[tokio::test]
async fn storms_that_nobody_reads_stop_within_one_budget() {
    for http2_streams in [Some(100), None] {
        let rig = Rig::start(http2_streams);
        let mut watches = rig.watch_events(100).await;
        watches.until_current().await;
        until(|| rig.server.open_watches(Resource::Events) == 100).await;
        (0..100).for_each(|namespace| rig.flood(namespace, 150));
        until(|| watches.statuses.iter().all(|status| status.health() == Health::Stalled)).await;
        assert!(watches.bytes_read() < 20 << 20, "{} of 150 MB were read", watches.bytes_read());
    }
}
