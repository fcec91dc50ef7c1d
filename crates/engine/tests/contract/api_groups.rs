//! Kinds of one name in different API groups.

use kubeweir_standin::{Draft, Event, endpoint_slice, event, pod, uid_of};

use crate::feed::{Feed, enriched, plain, secs};

pub(crate) const KNATIVE: &str = "serving.knative.dev/v1";

/// An Event whose reference has no UID.
pub(crate) fn about(api_version: &str, kind: &str) -> Draft<Event> {
    let event = event("Failed").on(kind, "shop/api").named(&format!("shop/{}", api_version.replace('/', ".")));
    event
        .object_uid("")
        .edit(|event| event.fields.involved_object.as_mut().unwrap().api_version = Some(api_version.into()))
}

#[test]
fn their_events_are_different_series_under_the_same_key() {
    let mut feed = Feed::new(plain());
    for api_version in ["v1", KNATIVE] {
        feed.write(about(api_version, "Service"));
        let record = feed.take_one("event.occurred");
        assert_eq!([&record["object"]["apiVersion"], &record["key"]], [api_version, "test/shop/Service/api"]);
    }
    feed.write(about("serving.knative.dev/v2", "Service"));
    assert_eq!(feed.types(), [""; 0], "another version of one group is the same object");
}

#[test]
fn a_slice_that_an_operators_service_owns_does_not_give_its_uid_to_the_core_one() {
    let mut feed = Feed::new(enriched());
    feed.write(kubeweir_standin::service("shop/api"));
    feed.write(endpoint_slice("shop/a").service("api").port("http", 80).edit_metadata(|slice| {
        let owner = slice.owner_references.first_mut().unwrap();
        (owner.api_version, owner.uid) = (Some(KNATIVE.into()), Some("knative".into()));
    }));
    feed.advance(secs(1));
    assert_eq!(feed.take_one("endpoints.changed")["object"]["uid"], uid_of("Service", "shop/api"));
}

#[test]
fn an_operators_claim_is_not_the_one_that_a_pod_uses() {
    let mut feed = Feed::new(enriched());
    feed.write(pod("shop/db-0").claim("api"));
    for (api_version, has_workload) in [("v1", true), ("example.com/v1", false)] {
        feed.write(about(api_version, "PersistentVolumeClaim"));
        feed.advance(secs(1));
        assert_eq!(feed.take_one("event.occurred").get("workload").is_some(), has_workload);
    }
}
