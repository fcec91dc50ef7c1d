//! What is kept of a context object: only what records show.

use kubeweir_record::{Owner, Packed, Text, Workload, pack_into};
use kubeweir_wire::meta::{Map, OwnerReference};
use kubeweir_wire::service::Service;
use kubeweir_wire::volume::PersistentVolume;
use kubeweir_wire::workload::{Job, Pod, PodSpec, Scalable};
use kubeweir_wire::{DecodeError, Kind, Metadata, Object, Resource, View};

use super::KeyFilter;
use super::backing::Asks;

const ZONE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];
/// On the API server's copy of a static Pod. The kubelet's Events about it carry this value as the UID.
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
/// Longer than any name or volume handle. The API server does not check the length of an owner's name.
const MAX_TEXT_BYTES: usize = 512;
const MAX_OWNERS: usize = 16;

/// An object as its frame has it.
#[derive(Debug, Default)]
pub(super) struct Reading<'a> {
    pub(super) metadata: Metadata<'a>,
    /// The UID by which Events refer to it.
    pub(super) uid: Text<'a>,
    pub(super) owner: Option<OwnerReference<'a>>,
    pub(super) pod: PodSpec<'a>,
    /// The frame had more than its metadata.
    pub(super) is_whole: bool,
    pub(super) asks: Asks,
    /// Those of a workload's Pod template, or those that a Service selects.
    pub(super) pod_labels: Map<'a>,
    pub(super) is_external_name: bool,
    details: Details<'a>,
}

/// What only some kinds have.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Details<'a> {
    /// Only where a record has no other way to know it. It would keep Pods from sharing a profile.
    pub(super) uid: Text<'a>,
    pub(super) zone: Text<'a>,
    pub(super) claim_namespace: Text<'a>,
    pub(super) claim_name: Text<'a>,
    pub(super) storage_class: Text<'a>,
    pub(super) handle: Text<'a>,
}

impl<'a> Reading<'a> {
    pub(super) fn of(resource: Resource, object: &'a Object) -> Result<Self, DecodeError> {
        if object.kind != Kind::Metadata && object.kind != Kind::Resource(resource) {
            return Err(DecodeError::WrongKind);
        }
        let is_whole = object.kind != Kind::Metadata;
        let mut reading = match resource {
            Resource::Pods => {
                let Pod { metadata, spec } = Pod::decode(&object.body)?;
                let uid = metadata.annotations.get(MIRROR_ANNOTATION)?.unwrap_or_default();
                Self { metadata, uid, pod: spec, ..Self::default() }
            }
            Resource::Deployments | Resource::StatefulSets | Resource::ReplicaSets if is_whole => {
                let Scalable { metadata, spec } = Scalable::decode(&object.body)?;
                let asks = if spec.replicas == Some(0) { Asks::NoPods } else { Asks::Pods };
                Self { metadata, asks, pod_labels: spec.template.metadata.labels, ..Self::default() }
            }
            Resource::Jobs if is_whole => {
                let Job { metadata, spec, status } = Job::decode(&object.body)?;
                let asks = match status.has_failed()? {
                    true => Asks::Unknown,
                    false if status.has_succeeded()? || spec.suspend || spec.parallelism == Some(0) => Asks::NoPods,
                    false => Asks::Pods,
                };
                Self { metadata, asks, pod_labels: spec.template.metadata.labels, ..Self::default() }
            }
            Resource::Services => {
                let Service { metadata, spec } = Service::decode(&object.body)?;
                Self {
                    metadata,
                    pod_labels: spec.selector,
                    is_external_name: spec.is_external_name(),
                    ..Self::default()
                }
            }
            Resource::PersistentVolumes => {
                let PersistentVolume { metadata, spec } = PersistentVolume::decode(&object.body)?;
                let details = Details {
                    uid: metadata.uid,
                    claim_namespace: spec.claim_ref.namespace,
                    claim_name: spec.claim_ref.name,
                    storage_class: spec.storage_class_name,
                    handle: spec.source.csi.volume_handle,
                    ..Details::default()
                };
                Self { metadata, details, ..Self::default() }
            }
            _ => Self { metadata: object.metadata()?, ..Self::default() },
        };
        match resource {
            Resource::Nodes => {
                let [zone, older_zone] = ZONE_LABELS.map(|label| reading.metadata.labels.get(label));
                reading.details.zone = zone?.or(older_zone?).unwrap_or_default();
            }
            Resource::Services => reading.details.uid = reading.metadata.uid,
            _ => {}
        }
        // Only a mirror Pod has a UID by now. Its Node owns it just to have it deleted, and is not its workload.
        if reading.uid.is_empty() {
            reading.uid = reading.metadata.uid;
            reading.owner = reading.metadata.owner()?;
        }
        Ok(Self { is_whole, ..reading })
    }

    /// Replaces `out` with the object's [`Profile`], giving `room` bytes each to labels and to annotations.
    pub(super) fn pack(
        &self,
        filter: &KeyFilter,
        room: usize,
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        scratch.clear();
        filter.pack_labels(&self.metadata.labels, room, scratch)?;
        let labels_end = scratch.len();
        filter.pack_annotations(&self.metadata.annotations, room, scratch)?;
        let (labels, annotations) = scratch.split_at(labels_end);
        let owner = self.owner.unwrap_or_default();
        let Details { uid, zone, claim_namespace, claim_name, storage_class, handle } = self.details;
        out.clear();
        pack_into(out, [cut(owner.kind), cut(owner.name), labels, annotations]);
        pack_into(out, [zone, uid, claim_namespace, claim_name, storage_class, handle].map(cut));
        Ok(())
    }

    /// Adds the whole of its owner references to its profile.
    pub(super) fn append_owners(&self, profile: &mut Vec<u8>) -> Result<(), DecodeError> {
        for reference in self.metadata.owner_references.iter().take(MAX_OWNERS) {
            let OwnerReference { api_version, kind, name, uid, controller, block_owner_deletion } = reference?;
            let (is_controller, blocks_deletion) = (controller, block_owner_deletion);
            pack_into(profile, Owner { api_version, kind, name, uid, is_controller, blocks_deletion }.texts().map(cut));
        }
        Ok(())
    }
}

pub(super) fn cut(text: Text<'_>) -> Text<'_> {
    &text[..text.len().min(MAX_TEXT_BYTES)]
}

/// An object's texts, packed. The Pods of one ReplicaSet all have the same, and share it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Profile<'a>(pub(super) &'a [u8]);

impl<'a> Profile<'a> {
    pub(super) fn owner(self) -> Option<Workload<'a>> {
        let [kind, name] = Packed(self.0).fields();
        (!name.is_empty()).then_some(Workload { kind, name })
    }

    pub(super) fn labels_and_annotations(self) -> (Packed<'a>, Packed<'a>) {
        let [_, _, labels, annotations] = Packed(self.0).fields();
        (Packed(labels), Packed(annotations))
    }

    pub(super) fn details(self) -> Details<'a> {
        let [_, _, _, _, zone, uid, claim_namespace, claim_name, storage_class, handle] = Packed(self.0).fields();
        Details { uid, zone, claim_namespace, claim_name, storage_class, handle }
    }

    /// Whatever follows the details.
    pub(super) fn owners(self) -> Packed<'a> {
        let mut rest = Packed(self.0);
        let [_, _, _, _, _, _, _, _, _, _] = rest.fields();
        rest
    }
}
