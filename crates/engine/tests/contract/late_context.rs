//! Routes that read context, above one that drops the rest.

use kubeweir_engine::{Action, Filter, Settings};
use kubeweir_standin::{Draft, Event, endpoint_slice, event, pod, volume_attachment};
use kubeweir_wire::{Frame, Resource};

use crate::endpoints::slice;
use crate::feed::{Feed, enriched, plain, secs};
use crate::routes::{route, to};

const OF_THE_APP: &str = r#"labels.app == "api""#;

fn keeping(when: &str, settings: Settings) -> Feed {
    Feed::new(Settings { routes: vec![route(when, to(&[0], None)), route("true", Action::Drop)], ..settings })
}

fn back_off() -> Draft<Event> {
    event("BackOff").on_pod("shop/api-1")
}

impl Feed {
    fn kept(&mut self) -> usize {
        self.advance(secs(1));
        self.take().len()
    }
}

#[test]
fn a_record_is_kept_and_counted_while_the_watch_that_a_route_needs_is_away() {
    let cases = [
        (OF_THE_APP, Resource::Pods, 1),
        ("has(labels.app)", Resource::Pods, 1),
        (r#"workload.name == "api""#, Resource::Pods, 1),
        (r#"node.zone == "eu-1b""#, Resource::Pods, 1),
        (r#"namespaceLabels.team == "payments""#, Resource::Namespaces, 1),
        (OF_THE_APP, Resource::Namespaces, 0),
        (r#"severity == "warning" && labels.app == "api""#, Resource::Pods, 0),
    ];
    for (when, away, kept) in cases {
        let mut feed = keeping(when, enriched());
        feed.send(away, Frame::Interrupted);
        feed.write(back_off());
        assert_eq!((feed.kept(), feed.tally().route(0).failures), (kept, kept as u64), "{when} without {away}");
    }
}

#[test]
fn a_watch_that_is_short_of_the_version_which_an_event_cites_is_late() {
    for (version, kept) in [("1000", 1), ("1", 0)] {
        let mut feed = keeping(OF_THE_APP, enriched());
        feed.write(pod("shop/other"));
        let cite =
            |event: &mut Event| event.fields.involved_object.as_mut().unwrap().resource_version = Some(version.into());
        feed.write(back_off().edit(cite));
        assert_eq!(feed.kept(), kept);
    }
}

#[test]
fn context_that_is_denied_off_or_absent_is_no_match() {
    let mut denied = keeping(OF_THE_APP, enriched());
    denied.send_all(Resource::Pods, [Frame::Interrupted, Frame::Denied]);
    for mut feed in [denied, keeping(OF_THE_APP, plain()), keeping(OF_THE_APP, enriched())] {
        feed.write(back_off());
        assert_eq!((feed.kept(), feed.tally().route(0).failures), (0, 0));
    }
}

#[test]
fn a_route_does_not_drop_for_want_of_late_context() {
    let mut feed = Feed::new(Settings { routes: vec![route("!has(labels.app)", Action::Drop)], ..enriched() });
    feed.send(Resource::Pods, Frame::Interrupted);
    feed.write(back_off());
    assert_eq!(feed.kept(), 1);
}

#[test]
fn an_owner_that_is_late_leaves_the_workload_in_doubt() {
    let mut feed = keeping(r#"workload.name == "api""#, enriched());
    feed.write(pod("shop/api-1").owned_by("ReplicaSet", "api-7d9c"));
    feed.send(Resource::ReplicaSets, Frame::Interrupted);
    feed.write(back_off());
    assert_eq!(feed.kept(), 1);
}

#[test]
fn a_fold_remembers_that_its_context_was_late() {
    let mut feed = keeping(OF_THE_APP, enriched());
    feed.send(Resource::Pods, Frame::Interrupted);
    (1..=3).for_each(|count| feed.write(back_off().count(count)));
    feed.advance(secs(2));
    feed.restart();
    assert_eq!(feed.total(), 3);
}

#[test]
fn endpoints_and_volumes_are_kept_too() {
    let mut feed = keeping(r#"workload.name == "api" || volume.claim.namespace == "shop""#, enriched());
    [Resource::Pods, Resource::PersistentVolumes].into_iter().for_each(|away| feed.send(away, Frame::Interrupted));
    feed.write(slice!("a", crate::endpoints::pod(1)));
    feed.write(volume_attachment("csi-1").volume("pv-1"));
    assert_eq!(feed.kept(), 2);
}

#[test]
fn a_volume_whose_claim_is_late_may_be_a_selected_one() {
    let filter = Filter { select: vec!["*:shop:*".parse().unwrap()], ignore: Vec::new() };
    let mut feed = Feed::new(Settings { filter, ..enriched() });
    for (name, watch, kept) in [("late", Frame::Interrupted, 1), ("absent", Frame::Current, 0)] {
        feed.send(Resource::PersistentVolumes, watch);
        feed.write(volume_attachment(name).volume(name));
        assert_eq!(feed.kept(), kept);
    }
}
