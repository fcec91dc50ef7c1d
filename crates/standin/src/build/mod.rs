//! Fluent builders of Kubernetes objects.
//!
//! A name is `namespace/name`, or just `name` for a cluster-scoped object. UIDs follow from the kind and the name, so
//! a reference and the object that it refers to agree without being introduced.

mod context;
mod endpoint_slice;
mod event;
mod ingress;
mod managed_fields;
mod volume_attachment;

use bytes::Bytes;
use k8s_pb::api::core::v1::ObjectReference;
use k8s_pb::apimachinery::pkg::apis::meta::v1 as meta;
use kubeweir_wire::{Change, Frame, Object, Resource, Time, WatchEvent};

use crate::encode::{self, Type};
pub use context::*;
pub use endpoint_slice::*;
pub use event::*;
pub use ingress::*;
pub use volume_attachment::*;

/// When objects are created unless they say otherwise: 2027-01-01T00:00:00Z.
pub const START: Time = Time::from_seconds(1_798_761_600);

/// Everything in an object but its metadata.
pub trait Spec: Clone {
    /// The encoded fields that follow the metadata.
    fn encode(draft: &Draft<Self>) -> Vec<u8>;
}

/// Fields that are already encoded.
#[derive(Clone, Debug, Default)]
pub struct Encoded(Bytes);

impl Spec for Encoded {
    fn encode(draft: &Draft<Self>) -> Vec<u8> {
        draft.spec.0.to_vec()
    }
}

/// An object under construction.
#[derive(Clone, Debug)]
#[must_use]
pub struct Draft<S = Encoded> {
    resource: Resource,
    served_as: Type,
    metadata: meta::ObjectMeta,
    created: Time,
    written: Option<Time>,
    manager: Option<String>,
    real_sized: bool,
    spec: S,
}

impl<S: Spec> Draft<S> {
    fn new(resource: Resource, name: &str, spec: S) -> Self {
        // Go writes these even when they are empty.
        let metadata = meta::ObjectMeta {
            generate_name: text(""),
            self_link: text(""),
            resource_version: text("1"),
            generation: Some(0),
            ..Default::default()
        };
        let served_as = Type::watched(resource);
        Self { resource, served_as, metadata, created: START, written: None, manager: None, real_sized: false, spec }
            .named(name)
    }

    pub fn named(mut self, name: &str) -> Self {
        let (namespace, name) = split_name(name);
        self.metadata.namespace = text(namespace);
        self.metadata.name = text(name);
        self
    }

    pub fn uid(mut self, uid: &str) -> Self {
        self.metadata.uid = text(uid);
        self
    }

    /// The resourceVersion, for an object that does not pass through a [`Cluster`](crate::Cluster).
    pub fn version(mut self, version: u64) -> Self {
        self.metadata.resource_version = Some(version.to_string());
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.metadata.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.metadata.annotations.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Adds a controlling owner from the object's own namespace.
    pub fn owned_by(mut self, kind: &str, name: &str) -> Self {
        let name = split_name(name).1;
        self.metadata.owner_references.push(meta::OwnerReference {
            api_version: text(api_version_of(kind)),
            kind: text(kind),
            name: text(name),
            uid: Some(uid_in(kind, self.namespace(), name)),
            controller: Some(true),
            block_owner_deletion: Some(true),
        });
        self
    }

    pub fn finalizer(mut self, finalizer: &str) -> Self {
        self.metadata.finalizers.push(finalizer.to_owned());
        self
    }

    pub fn created(mut self, time: Time) -> Self {
        self.created = time;
        self
    }

    /// The time of this write, as `managedFields` and an Event's `lastTimestamp` tell it. The default is the creation.
    pub fn at(mut self, time: Time) -> Self {
        self.written = Some(time);
        self
    }

    /// Marks the object as being deleted since `time`.
    pub fn deleting(mut self, time: Time) -> Self {
        self.metadata.deletion_timestamp = Some(seconds(time));
        self.metadata.deletion_grace_period_seconds = Some(0);
        self
    }

    /// The field manager of this write.
    pub fn manager(mut self, manager: &str) -> Self {
        self.manager = text(manager);
        self
    }

    /// Adds the bulk that real objects carry and kubeweir skips: `managedFields` and a Pod's containers.
    pub fn real_sized(mut self) -> Self {
        self.real_sized = true;
        self
    }

    /// Serves its metadata alone, as a capture of the first release has Services, ReplicaSets and Jobs.
    pub fn metadata_only(mut self) -> Self {
        self.served_as = Type::METADATA;
        self
    }

    /// Sets what no other method does. The metadata has [`Self::edit_metadata`].
    pub fn edit(mut self, edit: impl FnOnce(&mut S)) -> Self {
        edit(&mut self.spec);
        self
    }

    pub fn edit_metadata(mut self, edit: impl FnOnce(&mut meta::ObjectMeta)) -> Self {
        edit(&mut self.metadata);
        self
    }

    /// The same object in the one type that holds every kind.
    pub fn erased(&self) -> Draft {
        Draft::from_parts(self.resource, self.served_as, self.metadata(), S::encode(self).into())
    }

    pub fn resource(&self) -> Resource {
        self.resource
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// The bare message, as a list holds it.
    pub fn body(&self) -> Bytes {
        encode::join(self.metadata(), &S::encode(self)).into()
    }

    /// The object as a GET returns it.
    pub fn enveloped(&self) -> Bytes {
        self.served_as.envelope(&self.body())
    }

    /// The object as a watch sends it, length and all.
    pub fn watch_frame(&self, change: Change) -> Bytes {
        self.served_as.watch_frame(change, &self.body())
    }

    pub fn object(&self) -> Object {
        object_in(&self.watch_frame(Change::Added))
    }

    pub fn listed(&self) -> Frame {
        Frame::Listed(self.object())
    }

    pub fn added(&self) -> Frame {
        Frame::Changed(Change::Added, self.object())
    }

    pub fn modified(&self) -> Frame {
        Frame::Changed(Change::Modified, self.object())
    }

    pub fn deleted(&self) -> Frame {
        Frame::Changed(Change::Deleted, self.object())
    }

    pub(crate) fn served_as(&self) -> Type {
        self.served_as
    }

    pub(crate) fn metadata(&self) -> meta::ObjectMeta {
        let mut metadata = self.metadata.clone();
        metadata.uid.get_or_insert_with(|| uid_in(self.resource.kind(), self.namespace(), self.name()));
        metadata.creation_timestamp.get_or_insert_with(|| seconds(self.created));
        if self.real_sized || self.written.is_some() || self.manager.is_some() {
            metadata.managed_fields.extend(managed_fields::entries(self));
        }
        metadata
    }

    fn written(&self) -> Time {
        self.written.unwrap_or(self.created)
    }
}

impl Draft {
    pub(crate) fn from_parts(resource: Resource, served_as: Type, metadata: meta::ObjectMeta, rest: Bytes) -> Self {
        Self { served_as, metadata, ..Self::new(resource, "", Encoded(rest)) }
    }
}

pub(crate) fn object_in(watch_frame: &Bytes) -> Object {
    match WatchEvent::decode(&watch_frame.slice(4..)) {
        Ok(WatchEvent::Frame(Frame::Changed(_, object))) => object,
        other => panic!("a built object did not decode: {other:?}"),
    }
}

/// The UID that builders give to the object of this kind and name.
pub fn uid_of(kind: &str, name: &str) -> String {
    let (namespace, name) = split_name(name);
    uid_in(kind, namespace, name)
}

fn uid_in(kind: &str, namespace: &str, name: &str) -> String {
    let hex = format!("{:032x}", xxhash_rust::xxh3::xxh3_128([kind, namespace, name].join("/").as_bytes()));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

fn reference(kind: &str, name: &str) -> ObjectReference {
    let (namespace, name) = split_name(name);
    ObjectReference {
        kind: text(kind),
        namespace: text(namespace),
        name: text(name),
        uid: Some(uid_in(kind, namespace, name)),
        api_version: text(api_version_of(kind)),
        resource_version: text(""),
        field_path: text(""),
    }
}

fn api_version_of(kind: &str) -> &'static str {
    match Resource::ALL.iter().copied().find(|resource| resource.kind() == kind) {
        Some(resource) => resource.api_version(),
        None if kind == "PersistentVolumeClaim" => "v1",
        None => "example.com/v1",
    }
}

fn split_name(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or(("", name))
}

fn text(text: &str) -> Option<String> {
    Some(text.to_owned())
}

fn seconds(time: Time) -> meta::Time {
    meta::Time { seconds: Some(time.as_seconds()), nanos: Some(0) }
}

fn micros(time: Time) -> meta::MicroTime {
    meta::MicroTime {
        seconds: seconds(time).seconds,
        nanos: Some((time.as_micros().rem_euclid(1_000_000) * 1000) as i32),
    }
}
