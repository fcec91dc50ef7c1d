//! One Service: its slices, and the records about its endpoints.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::sync::Arc;

use kubeweir_record::{
    Body, EndpointState, Endpoints, ObjectRef, Packed, RecordType, Severity, Text, Workload, pack, pack_into,
};
use kubeweir_wire::{Resource, Time};
use smallvec::SmallVec;

use super::health::{Health, Sighting, Waits};
use super::history::{LastChange, OutageMark};
use super::roster::{Roster, Transition};
use super::slice::{Edit, Slice, pack_port, unpack_ports};
use crate::context::{Lineage, Lookup};
use crate::publisher::Draft;
use crate::turn::Turn;
use crate::{StateError, stored};

/// Namespace and name, packed. A slice that names no Service stands in for one, and has a third text to say so.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ServiceKey(pub(super) Arc<[u8]>);

impl ServiceKey {
    pub(super) fn of(namespace: Text<'_>, service: Text<'_>) -> Self {
        Self(pack([namespace, service]).into())
    }

    /// Replaces `bytes` with those of a key.
    pub(super) fn spell(namespace: Text<'_>, service: Option<Text<'_>>, slice: Text<'_>, bytes: &mut Vec<u8>) {
        bytes.clear();
        match service {
            Some(service) => pack_into(bytes, [namespace, service]),
            None => pack_into(bytes, [namespace, slice, b"slice"]),
        }
    }

    pub(super) fn namespace_and_name(&self) -> [Text<'_>; 2] {
        Packed(&self.0).fields()
    }

    pub(super) fn is_service(&self) -> bool {
        Packed(&self.0).count() == 2
    }
}

impl Borrow<[u8]> for ServiceKey {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

#[derive(Debug, Default)]
pub(super) struct Service {
    pub(super) slices: BTreeMap<Box<[u8]>, Slice>,
    pub(super) roster: Roster,
    /// The union of the slices' ports, as last published.
    ports: Vec<u8>,
    ports_may_differ: bool,
    pub(super) health: Health,
    pub(super) sighting: Sighting,
    pub(super) waits: Waits,
    pub(super) last_change: LastChange,
    pub(super) outage: OutageMark,
    pub(super) uid: Vec<u8>,
    /// The UID at its latest review. Slices set `uid` too, and their watch can be ahead of that of Services or behind it.
    pub(super) reviewed_uid: Vec<u8>,
    /// Kind and name of the workload, then of its scaler, packed. It is kept for when no Pod is left to ask.
    pub(super) lineage: Vec<u8>,
}

impl Service {
    /// If not, it is known from the watch of Services alone.
    pub(super) fn has_had_slices(&self) -> bool {
        !self.slices.is_empty() || self.last_change.is_known()
    }

    pub(super) fn edit_slice(&mut self, name: &[u8], edit: Edit) {
        self.follow(&edit);
        match self.slices.get_mut(name) {
            Some(slice) => slice.apply(edit),
            None => self.slices.entry(name.into()).or_default().apply(edit),
        }
    }

    pub(super) fn load_edit(&mut self, name: Vec<u8>, stored: stored::SliceEdit) -> Result<(), StateError> {
        let edit = self.slices.entry(name.into()).or_default().load_edit(stored)?;
        self.follow(&edit);
        Ok(())
    }

    fn follow(&mut self, edit: &Edit) {
        // Adding first keeps an endpoint that only changes state from being dropped and made again.
        edit.added.iter().for_each(|member| self.roster.add(member));
        edit.removed.iter().for_each(|member| self.roster.remove(member));
        self.ports_may_differ |= edit.ports.is_some();
    }

    pub(super) fn delete_slice(&mut self, name: &[u8]) -> Option<Slice> {
        let slice = self.slices.remove(name)?;
        slice.members.iter().for_each(|member| self.roster.remove(member));
        self.ports_may_differ = true;
        Some(slice)
    }

    /// Brings the union of ports up to date, and returns whether it changed.
    pub(super) fn merge_ports(&mut self) -> bool {
        if !std::mem::take(&mut self.ports_may_differ) {
            return false;
        }
        let mut ports: Vec<_> = self.slices.values().flat_map(|slice| unpack_ports(&slice.ports)).collect();
        ports.sort_unstable();
        ports.dedup();
        let mut union = Vec::new();
        ports.into_iter().for_each(|port| pack_port(port, &mut union));
        std::mem::replace(&mut self.ports, union) != self.ports
    }

    /// Takes its workload from the Pods that are to serve it. Returns whether that changed it.
    ///
    /// Those that leave come last: after a switch of selector, or a canary, they are of a workload that it has left.
    pub(super) fn learn_workload(&mut self, key: &ServiceKey, changes: &[Transition], mut lookup: Lookup<'_>) -> bool {
        if changes.is_empty() && !self.lineage.is_empty() {
            return false;
        }
        let [namespace, _] = key.namespace_and_name();
        let stays = |state| matches!(state, EndpointState::Ready | EndpointState::NotReady);
        let changed = changes.iter().filter(|change| stays(change.to)).map(|change| &change.endpoint);
        let members = self.slices.values().flat_map(|slice| &slice.members);
        let remaining = members.filter(|member| stays(member.state)).map(|member| &member.endpoint).take(1);
        let mut endpoints = changed.chain(remaining).chain(changes.iter().map(|change| &change.endpoint));
        let lineage = endpoints.find_map(|endpoint| lookup.pod(namespace, endpoint.identity()[1]));
        let Some(texts) = lineage.map(Lineage::texts) else { return false };
        let differs = Packed(&self.lineage).fields() != texts;
        if differs {
            self.lineage = pack(texts);
        }
        differs
    }

    pub(super) fn workload(&self) -> Workload<'_> {
        let [kind, name] = Packed(&self.lineage).fields();
        Workload { kind, name }
    }

    pub(super) fn owners(&self) -> Lineage<'_> {
        let [_, _, kind, name] = Packed(&self.lineage).fields();
        Lineage { workload: self.workload(), scaler: Workload { kind, name } }
    }

    /// Whether a controller, such as a DaemonSet or an operator, keeps a Pod for it that is not ready.
    pub(super) fn has_unready_owned_pod(&self) -> bool {
        let mut members = self.slices.values().flat_map(|slice| &slice.members);
        !matches!(self.workload().kind, b"" | b"Pod") && members.any(|member| member.state == EndpointState::NotReady)
    }

    pub(super) fn publish_endpoints(&self, about: About<'_>, changes: &[Transition], turn: &mut Turn<'_>) {
        let ports: SmallVec<_, 4> = unpack_ports(&self.ports).collect();
        let changes: SmallVec<_, 2> = changes.iter().map(Transition::as_change).collect();
        let body =
            Endpoints { ready: self.roster.ready(), total: self.roster.total(), ports: &ports, changes: &changes };
        self.publish(about, Severity::Info, Body::Endpoints(body), turn);
    }

    pub(super) fn publish(&self, about: About<'_>, severity: Severity, body: Body<'_>, turn: &mut Turn<'_>) {
        let About { key, record_type, cause: [source, version], time } = about;
        let [namespace, name] = key.namespace_and_name();
        let mut lookup = turn.context.lookup();
        let (resource, (watched_uid, mut context)) = match key.is_service() {
            true => (Resource::Services, lookup.service(namespace, name)),
            false => (Resource::EndpointSlices, (&b""[..], lookup.namespace(namespace))),
        };
        context.workload = self.workload();
        if self.lineage.is_empty() {
            lookup.miss_pods_of_service(namespace);
        }
        let uid = if self.uid.is_empty() { watched_uid } else { &self.uid };
        let (api_version, kind) = (resource.api_version().as_bytes(), resource.kind().as_bytes());
        let object = Some(ObjectRef { api_version, kind, namespace, name, uid, field_path: b"" });
        turn.publish(&Draft {
            record_type,
            cause: &[&key.0, source, version],
            time,
            severity,
            object,
            context,
            late: lookup.late(),
            body,
        });
    }
}

/// What any record about a Service starts from.
#[derive(Debug, Clone, Copy)]
pub(super) struct About<'a> {
    pub(super) key: &'a ServiceKey,
    pub(super) record_type: RecordType,
    /// From [`LastChange`] or [`OutageMark`], and what else sets the record apart.
    pub(super) cause: [Text<'a>; 2],
    pub(super) time: Option<Time>,
}
