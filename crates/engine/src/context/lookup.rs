//! Answers a record's questions from the store, and notes what it could not find.

use kubeweir_record::{Claim, Node, ObjectRef, Packed, Text, Workload};
use kubeweir_wire::{Position, Resource};

use super::store::{Entry, Key};
use super::{Context, LateFields};

/// Owner references can form a loop. No real chain is near this long.
const MAX_OWNERS: usize = 8;

type RecordContext<'a> = kubeweir_record::Context<'a>;

/// An object that a watched resource should have had.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Missing {
    pub(crate) resource: Resource,
    pub(super) key: Key,
    /// The key of its resource and namespace.
    pub(super) scope: Key,
    /// A version that it is known to have had.
    pub(super) version: Option<Position>,
}

/// A Pod's owners.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Lineage<'a> {
    /// The top of the chain.
    pub(crate) workload: Workload<'a>,
    /// The highest Deployment, StatefulSet, ReplicaSet or Job in the chain, which may belong to an operator's resource.
    pub(crate) scaler: Workload<'a>,
}

impl<'a> Lineage<'a> {
    pub(crate) fn texts(self) -> [Text<'a>; 4] {
        [self.workload.kind, self.workload.name, self.scaler.kind, self.scaler.name]
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct VolumeContext<'a> {
    pub(crate) uid: Text<'a>,
    pub(crate) claim: Claim<'a>,
    pub(crate) storage_class: Text<'a>,
    pub(crate) handle: Text<'a>,
    pub(crate) context: RecordContext<'a>,
}

#[derive(Debug)]
pub(crate) struct Lookup<'a> {
    context: &'a Context,
    /// One record asks for an object, an owner, a node and a namespace.
    missing: [Option<Missing>; 4],
    late: LateFields,
}

impl<'a> Lookup<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        Self { context, missing: [None; 4], late: LateFields::NONE }
    }

    pub(crate) fn missing(&self) -> impl Iterator<Item = Missing> {
        self.missing.iter().map_while(|&missing| missing)
    }

    /// The fields that lack something which a watch has yet to bring.
    pub(crate) fn late(&self) -> LateFields {
        self.late
    }

    /// Notes that a Service's workload is unknown. That is no reason to wait, since a Service need not have Pods.
    pub(crate) fn miss_pods_of_service(&mut self, namespace: Text<'_>) {
        self.note_if_late(Resource::Pods, namespace, None, LateFields::WORKLOAD);
    }

    /// The context of what an Event is about. `host` is the node that reported it, if any.
    pub(crate) fn describe<'t>(
        &mut self,
        object: &ObjectRef<'t>,
        version: Text<'_>,
        host: Text<'t>,
    ) -> RecordContext<'t>
    where
        'a: 't,
    {
        let resource = Resource::from_reference(object.api_version, object.kind);
        let is_namespace = resource == Some(Resource::Namespaces);
        let mut context = self.namespace(if is_namespace { object.name } else { object.namespace });
        let mut node = host;
        match resource {
            Some(Resource::Nodes) => {
                node = object.name;
                let entry = self.context.store.get(self.context.store.key(Resource::Nodes, b"", node));
                set_labels(&mut context, entry);
                if entry.is_none() {
                    self.note_if_late(Resource::Nodes, b"", None, LateFields::LABELS);
                }
            }
            Some(Resource::PersistentVolumes) => context = self.volume(object.name).context,
            Some(resource) if resource.is_context() => {
                let (entry, is_exact) = self.object(resource, object, version);
                set_labels(&mut context, entry);
                if let Some(pod_node) = entry.filter(|_| is_exact).map(Entry::node).filter(|node| !node.is_empty()) {
                    node = pod_node;
                }
                if !is_exact {
                    let mut lacking = if entry.is_none() { LateFields::LABELS } else { LateFields::NONE };
                    if resource == Resource::Pods && node.is_empty() {
                        lacking |= LateFields::NODE_NAME | LateFields::ZONE;
                    }
                    self.note_if_late(resource, object.namespace, Position::parse(version), lacking);
                }
                let own = Workload { kind: object.kind, name: object.name };
                context.workload = match (resource, entry) {
                    (Resource::Namespaces | Resource::Services, _) => Workload::default(),
                    (_, Some(entry)) => self.lineage(own, entry).workload,
                    // These nearly always have an owner, so naming them would mislead.
                    (Resource::Pods | Resource::ReplicaSets | Resource::Jobs, None) => Workload::default(),
                    (_, None) => own,
                };
            }
            None if object.kind == b"PersistentVolumeClaim" && object.group().is_empty() => {
                context.workload = self.user_of(Claim { namespace: object.namespace, name: object.name }, false);
            }
            _ => {}
        }
        RecordContext { node: self.node(node), ..context }
    }

    /// The entry for a reference, and whether it is that very object. A namesake has the same owner and labels as a rule.
    fn object(&mut self, resource: Resource, object: &ObjectRef<'_>, version: Text<'_>) -> (Option<&'a Entry>, bool) {
        let store = &self.context.store;
        let key = store.key(resource, object.namespace, object.name);
        match store.get_referred(key, object.uid) {
            Some(entry) => (Some(entry), true),
            None => {
                self.miss(resource, object.namespace, key, Position::parse(version));
                (store.get(key), false)
            }
        }
    }

    /// A context with only the namespace's part filled in.
    pub(crate) fn namespace(&mut self, namespace: Text<'_>) -> RecordContext<'a> {
        let entry = self.find(Resource::Namespaces, b"", namespace);
        let (namespace_labels, namespace_annotations) = labels_and_annotations(entry);
        RecordContext { namespace_labels, namespace_annotations, ..RecordContext::default() }
    }

    pub(crate) fn node<'t>(&mut self, name: Text<'t>) -> Node<'t>
    where
        'a: 't,
    {
        Node { name, zone: self.find(Resource::Nodes, b"", name).map_or(b"", |node| node.profile().details().zone) }
    }

    /// A Service's UID, and its context but for the workload.
    pub(crate) fn service(&mut self, namespace: Text<'_>, name: Text<'_>) -> (Text<'a>, RecordContext<'a>) {
        let entry = self.find(Resource::Services, namespace, name);
        let mut context = self.namespace(namespace);
        set_labels(&mut context, entry);
        (entry.map_or(b"", |entry| entry.profile().details().uid), context)
    }

    pub(crate) fn pod<'t>(&mut self, namespace: Text<'_>, name: Text<'t>) -> Option<Lineage<'t>>
    where
        'a: 't,
    {
        let entry = self.find(Resource::Pods, namespace, name)?;
        Some(self.lineage(Workload { kind: b"Pod", name }, entry))
    }

    pub(crate) fn volume(&mut self, name: Text<'_>) -> VolumeContext<'a> {
        let Some(entry) = self.find(Resource::PersistentVolumes, b"", name) else { return VolumeContext::default() };
        let details = entry.profile().details();
        let claim = Claim { namespace: details.claim_namespace, name: details.claim_name };
        let mut context = self.namespace(claim.namespace);
        set_labels(&mut context, Some(entry));
        context.workload = self.user_of(claim, true);
        VolumeContext { uid: details.uid, claim, storage_class: details.storage_class, handle: details.handle, context }
    }

    /// The owners of a workload, as one of its Pods would have them.
    pub(super) fn lineage_of(&mut self, resource: Resource, name: Text<'a>, entry: &'a Entry) -> Lineage<'a> {
        let own = Workload { kind: resource.kind().as_bytes(), name };
        Lineage { scaler: own, ..self.lineage(own, entry) }
    }

    fn user_of(&mut self, claim: Claim<'_>, is_expected: bool) -> Workload<'a> {
        let key = self.context.store.claim_key(claim.namespace, claim.name);
        match self.context.store.user_of(key) {
            Some((pod, name)) => return self.lineage(Workload { kind: b"Pod", name }, pod).workload,
            None if is_expected && !claim.name.is_empty() => self.miss(Resource::Pods, claim.namespace, key, None),
            None if !claim.name.is_empty() => {
                self.note_if_late(Resource::Pods, claim.namespace, None, LateFields::WORKLOAD);
            }
            None => {}
        }
        Workload::default()
    }

    /// Follows owners for as long as they are known. The last is named by its reference alone.
    fn lineage<'t>(&mut self, own: Workload<'t>, mut entry: &'a Entry) -> Lineage<'t>
    where
        'a: 't,
    {
        let mut lineage = Lineage { workload: own, scaler: Workload::default() };
        for _ in 0..MAX_OWNERS {
            let Some(owner) = entry.profile().owner() else { break };
            lineage.workload = owner;
            let Some((resource, key)) = entry.owner else { break };
            if matches!(
                resource,
                Resource::Deployments | Resource::StatefulSets | Resource::ReplicaSets | Resource::Jobs
            ) {
                lineage.scaler = owner;
            }
            // An owner is in the namespace of what it owns.
            let namespace = self.context.feeds[entry.feed()].scope.namespace.as_deref().unwrap_or_default();
            let Some(next) = self.get(resource, namespace.as_bytes(), key) else { break };
            entry = next;
        }
        lineage
    }

    fn find(&mut self, resource: Resource, namespace: Text<'_>, name: Text<'_>) -> Option<&'a Entry> {
        if name.is_empty() || !self.context.is_watched[resource as usize] {
            return None;
        }
        self.get(resource, namespace, self.context.store.key(resource, namespace, name))
    }

    fn get(&mut self, resource: Resource, namespace: Text<'_>, key: Key) -> Option<&'a Entry> {
        let entry = self.context.store.get(key);
        if entry.is_none() {
            self.miss(resource, namespace, key, None);
        }
        entry
    }

    fn miss(&mut self, resource: Resource, namespace: Text<'_>, key: Key, version: Option<Position>) {
        self.note_if_late(resource, namespace, version, LateFields::filled_by(resource));
        if self.context.is_watched[resource as usize]
            && let Some(free) = self.missing.iter_mut().find(|slot| slot.is_none())
        {
            *free = Some(Missing { resource, key, scope: self.context.scope_key(resource, namespace), version });
        }
    }

    fn note_if_late(&mut self, resource: Resource, namespace: Text<'_>, version: Option<Position>, fields: LateFields) {
        let context = self.context;
        if context.notes_lateness && context.is_behind(resource, context.scope_key(resource, namespace), version) {
            self.late |= fields;
        }
    }
}

fn labels_and_annotations(entry: Option<&Entry>) -> (Packed<'_>, Packed<'_>) {
    entry.map(|entry| entry.profile().labels_and_annotations()).unwrap_or_default()
}

fn set_labels<'a>(context: &mut RecordContext<'a>, entry: Option<&'a Entry>) {
    (context.labels, context.annotations) = labels_and_annotations(entry);
}
