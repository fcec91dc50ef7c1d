//! What it means for a view to agree with the full type that prost decodes.

use std::collections::BTreeMap;

use k8s_pb::api::apps::v1 as apps;
use k8s_pb::api::batch::v1 as batch;
use k8s_pb::api::core::v1 as core;
use k8s_pb::api::discovery::v1 as discovery;
use k8s_pb::api::networking::v1 as networking;
use k8s_pb::api::storage::v1 as storage;
use k8s_pb::apimachinery::pkg::apis::meta::v1 as full;
use kubeweir_wire::{Repeated, Time, View, endpoint_slice, event, ingress, meta, service, volume, workload};

/// Panics, with the path of the field, unless the view says what `Full` does.
pub(crate) trait Agrees<Full> {
    fn agrees(&self, full: &Full, path: &str);
}

/// Pairs each field of a view with the full type's, which has the same name unless another is given. The pattern has
/// no `..`, so a field that is added to a view must be added here.
macro_rules! agree {
    ($($view:path = $full:ty { $($field:ident $(= $renamed:ident)?),+ $(,)? })+) => {$(
        impl Agrees<$full> for $view {
            fn agrees(&self, full: &$full, path: &str) {
                let Self { $($field),+ } = self;
                $($field.agrees(agree!(@field full $field $($renamed)?), &[path, stringify!($field)].join("."));)+
            }
        }

        impl Agrees<Option<$full>> for $view {
            fn agrees(&self, full: &Option<$full>, path: &str) {
                self.agrees(&full.clone().unwrap_or_default(), path);
            }
        }

        impl Agrees<Option<$full>> for Option<$view> {
            fn agrees(&self, full: &Option<$full>, path: &str) {
                assert_eq!(self.is_some(), full.is_some(), "{path}");
                self.unwrap_or_default().agrees(full, path);
            }
        }
    )+};
    (@field $full:ident $field:ident) => { &$full.$field };
    (@field $full:ident $field:ident $renamed:ident) => { &$full.$renamed };
}

agree! {
    meta::AnyObject<'_> = full::PartialObjectMetadata { metadata }
    meta::Metadata<'_> = full::ObjectMeta {
        name, namespace, uid, resource_version, creation_timestamp, deletion_timestamp, deletion_grace_period_seconds,
        labels, annotations, owner_references, managed_fields,
    }
    meta::OwnerReference<'_> = full::OwnerReference { kind, name, uid, api_version, controller, block_owner_deletion }
    meta::ManagedFieldsEntry<'_> = full::ManagedFieldsEntry { manager, time, subresource }
    meta::ObjectReference<'_> = core::ObjectReference {
        kind, namespace, name, uid, api_version, resource_version, field_path,
    }

    event::Event<'_> = core::Event {
        metadata, involved_object, reason, message, source, first_timestamp, last_timestamp, count, event_type = r#type,
        event_time, series, action, related, reporting_component, reporting_instance,
    }
    event::Event<'_> = k8s_pb::api::events::v1::Event {
        metadata, involved_object = regarding, reason, message = note, source = deprecated_source,
        first_timestamp = deprecated_first_timestamp, last_timestamp = deprecated_last_timestamp,
        count = deprecated_count, event_type = r#type, event_time, series, action, related,
        reporting_component = reporting_controller, reporting_instance,
    }
    event::Source<'_> = core::EventSource { component, host }
    event::Series = core::EventSeries { count, last_observed_time }
    event::Series = k8s_pb::api::events::v1::EventSeries { count, last_observed_time }

    endpoint_slice::EndpointSlice<'_> = discovery::EndpointSlice { metadata, endpoints, ports }
    endpoint_slice::Endpoint<'_> = discovery::Endpoint { addresses, conditions, target_ref, node_name, zone }
    endpoint_slice::Conditions = discovery::EndpointConditions { ready, serving, terminating }
    endpoint_slice::Target<'_> = core::ObjectReference { kind, name }
    endpoint_slice::Port<'_> = discovery::EndpointPort { name, protocol, port, app_protocol }

    ingress::Ingress<'_> = networking::Ingress { metadata, spec, status }
    ingress::Spec<'_> = networking::IngressSpec { default_backend, tls, rules, ingress_class_name }
    ingress::Tls<'_> = networking::IngressTls { hosts, secret_name }
    ingress::Rule<'_> = networking::IngressRule { host, value = ingress_rule_value }
    ingress::RuleValue<'_> = networking::IngressRuleValue { http }
    ingress::Http<'_> = networking::HttpIngressRuleValue { paths }
    ingress::Path<'_> = networking::HttpIngressPath { path, backend, path_type }
    ingress::Backend<'_> = networking::IngressBackend { resource, service }
    ingress::ResourceBackend<'_> = core::TypedLocalObjectReference { api_group, kind, name }
    ingress::ServiceBackend<'_> = networking::IngressServiceBackend { name, port }
    ingress::ServicePort<'_> = networking::ServiceBackendPort { name, number }
    ingress::Status<'_> = networking::IngressStatus { load_balancer }
    ingress::LoadBalancer<'_> = networking::IngressLoadBalancerStatus { ingress }
    ingress::Address<'_> = networking::IngressLoadBalancerIngress { ip, hostname }

    volume::VolumeAttachment<'_> = storage::VolumeAttachment { metadata, spec, status }
    volume::AttachmentSpec<'_> = storage::VolumeAttachmentSpec { attacher, source, node_name }
    volume::AttachmentSource<'_> = storage::VolumeAttachmentSource { persistent_volume_name, inline_volume_spec }
    volume::AttachmentStatus<'_> = storage::VolumeAttachmentStatus { attached, attach_error, detach_error }
    volume::VolumeError<'_> = storage::VolumeError { time, message, error_code }
    volume::PersistentVolume<'_> = core::PersistentVolume { metadata, spec }
    volume::VolumeSpec<'_> = core::PersistentVolumeSpec {
        source = persistent_volume_source, claim_ref, storage_class_name,
    }
    volume::VolumeSource<'_> = core::PersistentVolumeSource { csi }
    volume::CsiSource<'_> = core::CSIPersistentVolumeSource { volume_handle }

    workload::Pod<'_> = core::Pod { metadata, spec }
    workload::PodSpec<'_> = core::PodSpec { volumes, node_name }
    workload::PodVolume<'_> = core::Volume { name, source = volume_source }
    workload::PodVolumeSource<'_> = core::VolumeSource { persistent_volume_claim, ephemeral }
    workload::ClaimSource<'_> = core::PersistentVolumeClaimVolumeSource { claim_name }
    workload::Scalable<'_> = apps::Deployment { metadata, spec }
    workload::Scalable<'_> = apps::StatefulSet { metadata, spec }
    workload::Scalable<'_> = apps::ReplicaSet { metadata, spec }
    workload::ScalableSpec<'_> = apps::DeploymentSpec { replicas, template }
    workload::ScalableSpec<'_> = apps::StatefulSetSpec { replicas, template }
    workload::ScalableSpec<'_> = apps::ReplicaSetSpec { replicas, template }
    workload::PodTemplate<'_> = core::PodTemplateSpec { metadata }
    workload::TemplateMetadata<'_> = full::ObjectMeta { labels }
    workload::Job<'_> = batch::Job { metadata, spec, status }
    workload::JobSpec<'_> = batch::JobSpec { parallelism, template, suspend }
    workload::JobStatus<'_> = batch::JobStatus { conditions }
    workload::JobCondition<'_> = batch::JobCondition { condition_type = r#type, status }

    service::Service<'_> = core::Service { metadata, spec }
    service::ServiceSpec<'_> = core::ServiceSpec { selector, service_type = r#type }
}

macro_rules! scalars {
    ($($view:ty = $full:ty: |$value:ident| $expected:expr,)+) => {$(
        impl Agrees<$full> for $view {
            fn agrees(&self, $value: &$full, path: &str) {
                assert_eq!(*self, $expected, "{path}");
            }
        }
    )+};
}

scalars! {
    &[u8] = String: |text| text.as_bytes(),
    &[u8] = Option<String>: |text| text.as_deref().unwrap_or_default().as_bytes(),
    bool = Option<bool>: |value| value.unwrap_or_default(),
    i32 = Option<i32>: |value| value.unwrap_or_default(),
    i64 = Option<i64>: |value| value.unwrap_or_default(),
    Option<bool> = Option<bool>: |value| *value,
    Option<i32> = Option<i32>: |value| *value,
    Option<Time> = Option<full::Time>: |value| value.as_ref().and_then(|value| time(value.seconds, value.nanos)),
    Option<Time> = Option<full::MicroTime>: |value| value.as_ref().and_then(|value| time(value.seconds, value.nanos)),
}

impl Agrees<Option<core::EphemeralVolumeSource>> for Option<&[u8]> {
    fn agrees(&self, full: &Option<core::EphemeralVolumeSource>, path: &str) {
        assert_eq!(self.map(prost::Message::decode).transpose().as_ref(), Ok(full), "{path}");
    }
}

/// An empty message is an unset time, and not 1970.
fn time(seconds: Option<i64>, nanos: Option<i32>) -> Option<Time> {
    let micros = seconds.unwrap_or(0) * 1_000_000 + i64::from(nanos.unwrap_or(0) / 1000);
    (seconds.is_some() || nanos.is_some()).then_some(Time::from_micros(micros))
}

impl<'a, V: View<'a> + Agrees<Full>, Full> Agrees<Vec<Full>> for Repeated<'a, V> {
    fn agrees(&self, full: &Vec<Full>, path: &str) {
        assert_eq!((self.len(), self.iter().count()), (full.len(), full.len()), "{path}");
        for (item, full) in self.iter().zip(full) {
            item.expect(path).agrees(full, path);
        }
    }
}

impl Agrees<BTreeMap<String, String>> for meta::Map<'_> {
    fn agrees(&self, full: &BTreeMap<String, String>, path: &str) {
        assert_eq!(self.len(), full.len(), "{path}");
        for (key, value) in full {
            assert_eq!(self.get(key), Ok(Some(value.as_bytes())), "{path}");
        }
    }
}
