//! Arbitrary objects, with the fields that views read and some around them that they must step over.

use k8s_pb::api::apps::v1 as apps;
use k8s_pb::api::batch::v1 as batch;
use k8s_pb::api::core::v1 as core;
use k8s_pb::api::discovery::v1 as discovery;
use k8s_pb::api::networking::v1 as networking;
use k8s_pb::api::storage::v1 as storage;
use k8s_pb::apimachinery::pkg::apis::meta::v1 as meta;
use proptest::collection::{btree_map, vec};
use proptest::option::of;
use proptest::prelude::*;

/// A function that draws each listed field of a type from its strategy, and leaves the others unset.
macro_rules! arbitrary {
    ($($function:ident: $type:ty { $($field:ident: $strategy:expr),+ $(,)? })+) => {$(
        pub(crate) fn $function() -> BoxedStrategy<$type> {
            let value = Just(<$type>::default()).boxed();
            $(let value = (value, $strategy)
                .prop_map(|(mut value, field)| {
                    value.$field = field;
                    value
                })
                .boxed();)+
            value
        }
    )+};
}

/// Text whose length takes one, two or three bytes to write.
pub(crate) fn string() -> BoxedStrategy<String> {
    let word = || vec(any::<char>(), 0..6).prop_map(String::from_iter);
    let long = (word(), prop_oneof![100..140_usize, 16_370..16_400_usize]);
    prop_oneof![30 => word(), 1 => long.prop_map(|(word, padding)| word + &"x".repeat(padding))].boxed()
}

fn text() -> BoxedStrategy<Option<String>> {
    proptest::option::weighted(0.8, string()).boxed()
}

fn some<T: Arbitrary>() -> impl Strategy<Value = Option<T>> {
    any::<Option<T>>()
}

/// From the year 1 to the year 9999, which is what the server accepts.
fn seconds() -> impl Strategy<Value = Option<i64>> {
    of(-62_135_596_800..253_402_300_800_i64)
}

arbitrary! {
    time: meta::Time { seconds: seconds(), nanos: of(Just(0)) }
    micro_time: meta::MicroTime { seconds: seconds(), nanos: of(0..1_000_000_000) }
    owner: meta::OwnerReference {
        api_version: text(), kind: text(), name: text(), uid: text(), controller: some(), block_owner_deletion: some(),
    }
    field_set: meta::FieldsV1 { raw: of(vec(any::<u8>(), 0..8)) }
    managed_fields: meta::ManagedFieldsEntry {
        manager: text(), operation: text(), time: of(time()), fields_v1: of(field_set()), subresource: text(),
    }
    metadata: meta::ObjectMeta {
        name: text(), generate_name: text(), namespace: text(), uid: text(), resource_version: text(),
        generation: some(), creation_timestamp: of(time()), deletion_timestamp: of(time()),
        deletion_grace_period_seconds: some(), labels: btree_map(string(), string(), 0..3),
        annotations: btree_map(string(), string(), 0..3), owner_references: vec(owner(), 0..3),
        finalizers: vec(string(), 0..2), managed_fields: vec(managed_fields(), 0..3),
    }
    reference: core::ObjectReference {
        kind: text(), namespace: text(), name: text(), uid: text(), api_version: text(), resource_version: text(),
        field_path: text(),
    }
    status_details: meta::StatusDetails { name: text(), retry_after_seconds: some() }
    status: meta::Status {
        status: text(), message: text(), reason: text(), details: of(status_details()), code: of(100..600),
    }

    source: core::EventSource { component: text(), host: text() }
    series: core::EventSeries { count: some(), last_observed_time: of(micro_time()) }
    event: core::Event {
        metadata: of(metadata()), involved_object: of(reference()), reason: text(), message: text(),
        source: of(source()), first_timestamp: of(time()), last_timestamp: of(time()), count: some(), r#type: text(),
        event_time: of(micro_time()), series: of(series()), action: text(), related: of(reference()),
        reporting_component: text(), reporting_instance: text(),
    }

    conditions: discovery::EndpointConditions { ready: some(), serving: some(), terminating: some() }
    endpoint: discovery::Endpoint {
        addresses: vec(string(), 0..3), conditions: of(conditions()), hostname: text(), target_ref: of(reference()),
        node_name: text(), zone: text(),
    }
    port: discovery::EndpointPort { name: text(), protocol: text(), port: some(), app_protocol: text() }
    endpoint_slice: discovery::EndpointSlice {
        metadata: of(metadata()), address_type: text(), endpoints: vec(endpoint(), 0..4), ports: vec(port(), 0..3),
    }

    service_port: networking::ServiceBackendPort { name: text(), number: some() }
    service_backend: networking::IngressServiceBackend { name: text(), port: of(service_port()) }
    resource_backend: core::TypedLocalObjectReference { api_group: text(), kind: text(), name: text() }
    backend: networking::IngressBackend { service: of(service_backend()), resource: of(resource_backend()) }
    path: networking::HttpIngressPath { path: text(), path_type: text(), backend: of(backend()) }
    http: networking::HttpIngressRuleValue { paths: vec(path(), 0..3) }
    rule_value: networking::IngressRuleValue { http: of(http()) }
    rule: networking::IngressRule { host: text(), ingress_rule_value: of(rule_value()) }
    tls: networking::IngressTls { hosts: vec(string(), 0..3), secret_name: text() }
    ingress_spec: networking::IngressSpec {
        ingress_class_name: text(), default_backend: of(backend()), tls: vec(tls(), 0..3), rules: vec(rule(), 0..3),
    }
    address: networking::IngressLoadBalancerIngress { ip: text(), hostname: text() }
    load_balancer: networking::IngressLoadBalancerStatus { ingress: vec(address(), 0..3) }
    ingress_status: networking::IngressStatus { load_balancer: of(load_balancer()) }
    ingress: networking::Ingress { metadata: of(metadata()), spec: of(ingress_spec()), status: of(ingress_status()) }

    csi: core::CSIPersistentVolumeSource { driver: text(), volume_handle: text(), fs_type: text() }
    volume_source: core::PersistentVolumeSource { csi: of(csi()) }
    volume_spec: core::PersistentVolumeSpec {
        persistent_volume_source: of(volume_source()), access_modes: vec(string(), 0..2), claim_ref: of(reference()),
        storage_class_name: text(), volume_mode: text(),
    }
    persistent_volume: core::PersistentVolume { metadata: of(metadata()), spec: of(volume_spec()) }
    attachment_source: storage::VolumeAttachmentSource {
        persistent_volume_name: text(), inline_volume_spec: of(volume_spec()),
    }
    attachment_spec: storage::VolumeAttachmentSpec {
        attacher: text(), source: of(attachment_source()), node_name: text(),
    }
    volume_error: storage::VolumeError { time: of(time()), message: text(), error_code: some() }
    attachment_status: storage::VolumeAttachmentStatus {
        attached: some(), attachment_metadata: btree_map(string(), string(), 0..2), attach_error: of(volume_error()),
        detach_error: of(volume_error()),
    }
    volume_attachment: storage::VolumeAttachment {
        metadata: of(metadata()), spec: of(attachment_spec()), status: of(attachment_status()),
    }

    claim: core::PersistentVolumeClaimVolumeSource { claim_name: text(), read_only: some() }
    pod_volume_source: core::VolumeSource {
        persistent_volume_claim: of(claim()), ephemeral: of(Just(core::EphemeralVolumeSource::default())),
    }
    pod_volume: core::Volume { name: text(), volume_source: of(pod_volume_source()) }
    container: core::Container { name: text(), image: text() }
    pod_spec: core::PodSpec {
        volumes: vec(pod_volume(), 0..3), containers: vec(container(), 0..2), node_name: text(), hostname: text(),
    }
    pod: core::Pod { metadata: of(metadata()), spec: of(pod_spec()) }
    template: core::PodTemplateSpec { metadata: of(metadata()), spec: of(pod_spec()) }
    deployment_spec: apps::DeploymentSpec { replicas: some(), template: of(template()), min_ready_seconds: some() }
    deployment: apps::Deployment { metadata: of(metadata()), spec: of(deployment_spec()) }
    stateful_set_spec: apps::StatefulSetSpec { replicas: some(), template: of(template()), service_name: text() }
    stateful_set: apps::StatefulSet { metadata: of(metadata()), spec: of(stateful_set_spec()) }
    replica_set_spec: apps::ReplicaSetSpec { replicas: some(), template: of(template()), min_ready_seconds: some() }
    replica_set: apps::ReplicaSet { metadata: of(metadata()), spec: of(replica_set_spec()) }
    job_spec: batch::JobSpec { parallelism: some(), completions: some(), template: of(template()), suspend: some() }
    job_condition: batch::JobCondition { r#type: text(), status: text(), reason: text() }
    job_status: batch::JobStatus { conditions: vec(job_condition(), 0..3), active: some() }
    job: batch::Job { metadata: of(metadata()), spec: of(job_spec()), status: of(job_status()) }

    service_spec: core::ServiceSpec { selector: btree_map(string(), string(), 0..3), cluster_ip: text(), r#type: text() }
    service: core::Service { metadata: of(metadata()), spec: of(service_spec()) }
}
