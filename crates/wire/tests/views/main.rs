//! Every view reads what `k8s-pb`'s full types hold, and no bytes make one panic.

mod agree;
mod arbitrary;

use std::time::Duration;

use agree::Agrees;
use bytes::Bytes;
use k8s_pb::apimachinery::pkg::apis::meta::v1::PartialObjectMetadata;
use kubeweir_standin::encode::{self, Type};
use kubeweir_standin::through_events_api;
use kubeweir_wire::endpoint_slice::EndpointSlice;
use kubeweir_wire::event::Event;
use kubeweir_wire::ingress::Ingress;
use kubeweir_wire::meta::AnyObject;
use kubeweir_wire::service::Service;
use kubeweir_wire::volume::{PersistentVolume, VolumeAttachment};
use kubeweir_wire::workload::{Job, Pod, Scalable};
use kubeweir_wire::{Change, DecodeError, Frame, Kind, Object, Page, Position, Resource, Status, View, WatchEvent};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use prost::Message;

macro_rules! views {
    ($($module:ident: $view:ident = $strategy:expr;)+) => {$(
        mod $module {
            use super::*;

            proptest! {
                #![proptest_config(ProptestConfig::with_cases(128))]

                #[test]
                fn agrees_with_prost(full in $strategy) {
                    $view::decode(&full.encode_to_vec())?.agrees(&full, stringify!($view));
                }

                #[test]
                fn survives_damage(full in $strategy, damage in vec(any::<(Index, u8)>(), 1..4)) {
                    read_everything(&damaged(full.encode_to_vec(), &damage));
                }
            }
        }
    )+};
}

views! {
    event: Event = arbitrary::event();
    endpoint_slice: EndpointSlice = arbitrary::endpoint_slice();
    ingress: Ingress = arbitrary::ingress();
    volume_attachment: VolumeAttachment = arbitrary::volume_attachment();
    persistent_volume: PersistentVolume = arbitrary::persistent_volume();
    pod: Pod = arbitrary::pod();
    deployment: Scalable = arbitrary::deployment();
    stateful_set: Scalable = arbitrary::stateful_set();
    replica_set: Scalable = arbitrary::replica_set();
    job: Job = arbitrary::job();
    service: Service = arbitrary::service();
    metadata: AnyObject = arbitrary::metadata().prop_map(|metadata| PartialObjectMetadata { metadata: Some(metadata) });
}

proptest! {
    #[test]
    fn an_event_reads_the_same_through_either_api(full in arbitrary::event()) {
        let converted = through_events_api(full.clone());
        let body = converted.encode_to_vec();
        let view = Event::decode_v1(&body)?;
        view.agrees(&converted, "Event");
        view.agrees(&full, "Event");
    }

    #[test]
    fn the_order_of_fields_does_not_matter(full in arbitrary::event()) {
        let rest = k8s_pb::api::core::v1::Event { metadata: None, ..full.clone() };
        let metadata = PartialObjectMetadata { metadata: full.metadata.clone() };
        Event::decode(&[rest.encode_to_vec(), metadata.encode_to_vec()].concat())?.agrees(&full, "Event");
    }

    #[test]
    fn endpoints_are_found_between_other_fields(
        mut first in arbitrary::endpoint_slice(),
        mut second in arbitrary::endpoint_slice(),
    ) {
        second.metadata = None;
        let both = [first.encode_to_vec(), second.encode_to_vec()].concat();
        first.endpoints.append(&mut second.endpoints);
        first.ports.append(&mut second.ports);
        EndpointSlice::decode(&both)?.agrees(&first, "EndpointSlice");
    }

    #[test]
    fn a_message_keeps_any_bytes(message in vec(any::<u8>(), 0..300)) {
        let event = kubeweir_standin::event("Failed").message(&message);
        for object in [event.object(), event.events_api().object()] {
            prop_assert_eq!(Event::of(&object)?.message, message.as_slice());
        }
    }

    #[test]
    fn a_status_agrees_with_prost(full in arbitrary::status()) {
        let status = Status::decode(&Type { api_version: "v1", kind: "Status" }.envelope(&full.encode_to_vec()))?;
        let seconds = full.details.as_ref().map_or(0, |details| details.retry_after_seconds());
        prop_assert_eq!(i32::from(status.code), full.code());
        prop_assert_eq!((status.reason.as_str(), status.message.as_str()), (full.reason(), full.message()));
        prop_assert_eq!(status.retry_after, (seconds > 0).then(|| Duration::from_secs(seconds as u64)));
    }

    #[test]
    fn a_page_and_a_frame_yield_the_bodies_put_in(
        resource in select(Resource::ALL),
        position in any::<u128>().prop_map(Position::new),
        next in arbitrary::string(),
        metadata in vec(arbitrary::metadata(), 0..3),
    ) {
        let kind = if resource.is_metadata_only() { Kind::Metadata } else { Kind::Resource(resource) };
        let bodies = metadata.into_iter().map(|metadata| PartialObjectMetadata { metadata: Some(metadata) });
        let items: Vec<_> = bodies.map(|body| Object { kind, body: body.encode_to_vec().into() }).collect();
        for item in &items {
            let frame = Type::watched(resource).watch_frame(Change::Deleted, &item.body).slice(4..);
            prop_assert_eq!(WatchEvent::decode(&frame)?, WatchEvent::Frame(Frame::Changed(Change::Deleted, item.clone())));
        }
        let bookmark = encode::bookmark_frame(resource, position).slice(4..);
        prop_assert_eq!(WatchEvent::decode(&bookmark)?, WatchEvent::Frame(Frame::Bookmark(position)));

        let page = encode::list_page(resource, position, &next, items.iter().map(|item| item.body.clone()));
        let next = Some(next).filter(|token| !token.is_empty());
        prop_assert_eq!(Page::decode(page, resource)?, Page { position, next, items });
    }

    #[test]
    fn noise_makes_nothing_panic(noise in vec(prop_oneof![0..0x30_u8, any::<u8>()], 0..64)) {
        read_everything(&noise.clone().into());
        read_everything(&[b"k8s\0", noise.as_slice()].concat().into());
    }

    #[test]
    fn a_damaged_wrapping_makes_nothing_panic(damage in vec(any::<(Index, u8)>(), 1..4)) {
        let event = kubeweir_standin::event("Failed");
        let page = encode::list_page(Resource::Events, Position::new(7), "next", [event.body()]);
        let frames = [event.watch_frame(Change::Added), encode::error_frame(410, "too old")];
        for whole in frames.map(|frame| frame.slice(4..)).into_iter().chain([page]) {
            read_everything(&damaged(whole.into(), &damage));
        }
    }
}

#[test]
fn a_list_spread_over_two_copies_of_its_message_is_refused() {
    let body = kubeweir_standin::pod("a/api").claim("data").body();
    assert_eq!(Pod::decode(&body.repeat(2)).err(), Some(DecodeError::Scattered));
}

fn damaged(mut bytes: Vec<u8>, damage: &[(Index, u8)]) -> Bytes {
    bytes.push(0);
    for (index, byte) in damage {
        *index.get_mut(&mut bytes) = *byte;
    }
    bytes.pop();
    bytes.into()
}

/// Reads the bytes as everything that they might be, lazy fields included. Any result but a panic will do.
fn read_everything(bytes: &Bytes) {
    let _ = (WatchEvent::decode(bytes), Status::decode(bytes), Page::decode(bytes.clone(), Resource::Events));
    let _ = (VolumeAttachment::decode(bytes), PersistentVolume::decode(bytes), Scalable::decode(bytes));
    let _ = Job::decode(bytes).map(|job| (job.status.has_succeeded(), job.spec.template.metadata.labels.get("app")));
    let _ = Service::decode(bytes).map(|service| service.spec.selector.get("app"));
    if let Ok(AnyObject { metadata }) = AnyObject::decode(bytes) {
        let _ = (metadata.position(), metadata.owner(), metadata.last_written());
        let _ = (metadata.labels.get("team"), metadata.annotations.get("team"));
    }
    for event in [Event::decode(bytes), Event::decode_v1(bytes)].into_iter().flatten() {
        assert!(event.occurrences() > 0);
        let _ = event.last_seen();
    }
    if let Ok(slice) = EndpointSlice::decode(bytes) {
        assert_eq!(slice.endpoints.iter().count(), slice.endpoints.len());
        assert_eq!(slice.ports.iter().count(), slice.ports.len());
        let _ = slice.endpoints.iter().flatten().map(|endpoint| endpoint.address()).max();
    }
    if let Ok(ingress) = Ingress::decode(bytes) {
        let _ = ingress.spec.rules.iter().flatten().flat_map(|rule| rule.value.http.paths.iter()).count();
        let _ = ingress.spec.tls.iter().flatten().flat_map(|tls| tls.hosts.iter()).count();
    }
    if let Ok(pod) = Pod::decode(bytes) {
        assert_eq!(pod.spec.volumes.iter().count(), pod.spec.volumes.len());
    }
}
