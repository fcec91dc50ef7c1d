//! EndpointSlices, told as changes to each Service's endpoints.
//!
//! Slices are only how the controller shards a Service: an endpoint may be in several, or move between them. So writes
//! are applied to slices, and differences are taken per Service. A list is applied after its last page, as one
//! write for each Service.

mod agenda;
mod health;
mod history;
mod journal;
mod review;
mod roster;
mod service;
mod slice;

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use kubeweir_record::{Packed, RecordType, Text, Workload, pack};
use kubeweir_wire::endpoint_slice::EndpointSlice;
use kubeweir_wire::meta::OwnerReference;
use kubeweir_wire::{Change, DecodeError, Object, Position, Resource, Scope, Time, View};
use prost::Message;

use self::agenda::{AT_ONCE, Agenda};
use self::health::Health;
use self::history::LastChange;
use self::journal::Journal;
use self::service::{About, Service, ServiceKey};
use self::slice::{Differ, Edit, Slice};
use crate::news::News;
use crate::schedule::SnapshotRound;
use crate::stream::{Step, Tracker};
use crate::turn::{Applied, NotApplied, Turn};
use crate::{Gauges, LeftOut, Settings, StateError, stored};

const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";

/// Namespace and name, packed.
type SliceKey = Vec<u8>;
type SliceWrite = Option<Box<Write>>;

#[derive(Debug, Default)]
pub(crate) struct Services {
    services: HashMap<ServiceKey, Service>,
    /// Of all slices.
    bytes: usize,
    /// What the list under way will add to that.
    listed_bytes: usize,
    owners: HashMap<SliceKey, ServiceKey>,
    /// The slices of the list under way; `None` for one that could not be read or kept, and so stays as it is.
    listed: BTreeMap<SliceKey, SliceWrite>,
    /// What a list that has ended is still to do to each Service's slices; `None` deletes one.
    unsettled: BTreeMap<ServiceKey, Vec<(SliceKey, SliceWrite)>>,
    has_list_ended: bool,
    agenda: Agenda,
    /// The watch has selectors, so a Service can have slices that it does not show.
    is_filtered: bool,
    /// A slice was passed over for want of room, and no list has begun since.
    misses_slices: bool,
    differ: Differ,
    spelling: Vec<u8>,
    unsaved_slices: Journal,
    unsaved_services: BTreeSet<ServiceKey>,
    /// In their stored form. Nearly every write adds one, which is too often to store the whole Service.
    unsaved_changes: Vec<u8>,
}

/// A new version of a slice, read but not yet applied.
#[derive(Debug)]
struct Write {
    service: ServiceKey,
    /// The Service's UID, if the slice tells it and it is new.
    uid: Option<Vec<u8>>,
    edit: Edit,
    growth: isize,
    /// The Service does not have this slice yet.
    joins: bool,
    knows_service: bool,
    knows_workload: bool,
    /// When the change behind it happened, if the slice tells it.
    time: Option<Time>,
    position: Option<Position>,
}

/// What is known of the writes behind a Service's next record.
#[derive(Debug, Clone, Copy)]
struct Writes {
    record_type: RecordType,
    /// The highest version among the slices that were written, if any was.
    newest: Option<Position>,
    trigger_time: Option<Time>,
}

impl Services {
    pub(crate) fn new(scope: &Scope) -> Self {
        Self { is_filtered: !scope.label_selector.is_empty() || !scope.field_selector.is_empty(), ..Self::default() }
    }

    fn read(&mut self, slice: &EndpointSlice<'_>) -> Result<Write, DecodeError> {
        let metadata = &slice.metadata;
        let name = metadata.labels.get(SERVICE_NAME_LABEL)?.filter(|name| !name.is_empty());
        ServiceKey::spell(metadata.namespace, name, metadata.name, &mut self.spelling);
        let (key, known) = self.services.get_key_value(&self.spelling[..]).unzip();
        let uid = match name {
            Some(name) => {
                let is_it = |owner: &OwnerReference<'_>| {
                    owner.name == name
                        && Resource::from_reference(owner.api_version, owner.kind) == Some(Resource::Services)
                };
                metadata.owner()?.filter(is_it).map(|owner| owner.uid)
            }
            None => Some(metadata.uid),
        };
        let old = known.and_then(|known| known.slices.get(metadata.name));
        let edit = self.differ.edit(old.unwrap_or(&Slice::default()), slice)?;
        Ok(Write {
            service: key.cloned().unwrap_or_else(|| ServiceKey(self.spelling[..].into())),
            uid: uid.filter(|&uid| known.is_none_or(|known| known.uid != uid)).map(Vec::from),
            // A writer other than the controller leaves the last trigger time in place.
            time: edit.trigger_time.filter(|&time| Some(time) != old.and_then(|old| old.trigger_time)),
            position: metadata.position().ok(),
            growth: edit.growth(old),
            joins: old.is_none(),
            knows_service: known.is_some_and(|known| known.has_had_slices()),
            knows_workload: known.is_some_and(|known| !known.lineage.is_empty()),
            edit,
        })
    }

    fn has_room(&mut self, write: &Write, turn: &mut Turn<'_>) -> bool {
        let is_turned_away = turn.turns_away(self.object_bytes(), !write.knows_service, || write.growth > 0);
        self.misses_slices |= is_turned_away;
        !is_turned_away
    }

    /// Holds a Service's first writes until the Service and its Pods are known.
    fn wait_for_context(write: &Write, turn: &mut Turn<'_>) -> Result<(), NotApplied> {
        if write.knows_workload {
            return Ok(());
        }
        let [namespace, name] = write.service.namespace_and_name();
        let mut lookup = turn.context.lookup();
        lookup.service(namespace, if write.service.is_service() { name } else { b"" });
        if let Some(member) = write.edit.added.first() {
            lookup.pod(namespace, member.endpoint.identity()[1]);
        }
        turn.wait_for(&lookup)
    }

    fn write(&mut self, slice: Text<'_>, Write { service: key, uid, edit, growth, joins, .. }: Write) {
        if joins || !edit.added.is_empty() || !edit.removed.is_empty() || edit.ports.is_some() {
            self.unsaved_slices.edited(&key, slice, &edit);
        }
        self.bytes = self.bytes.saturating_add_signed(growth);
        if uid.is_some() {
            self.unsaved_services.insert(key.clone());
        }
        let service = self.services.entry(key).or_default();
        service.edit_slice(slice, edit);
        if let Some(uid) = uid {
            service.uid = uid;
        }
    }

    fn delete(&mut self, slice: Text<'_>, from: &ServiceKey) {
        if let Some(deleted) = self.services.get_mut(from).and_then(|service| service.delete_slice(slice)) {
            self.bytes = self.bytes.saturating_sub(deleted.bytes());
            self.unsaved_slices.deleted(from, slice);
        }
    }

    /// Keeps a slice of a list until the list ends.
    fn note_listed(&mut self, slice: &EndpointSlice<'_>, turn: &mut Turn<'_>) -> Result<(), DecodeError> {
        let (key, write) = (pack([slice.metadata.namespace, slice.metadata.name]), self.read(slice));
        let result = write.as_ref().map(drop).map_err(|&error| error);
        let write = write.ok().filter(|write| self.has_room(write, turn));
        self.listed_bytes += write.as_ref().map_or(0, |write| write.growth.max(0).unsigned_abs());
        self.listed.insert(key, write.map(Box::new));
        result
    }

    /// Sorts what the list says, and what it leaves unsaid, by Service.
    fn plan_settling(&mut self) {
        for (owner, service) in &self.services {
            let [namespace, _] = owner.namespace_and_name();
            for key in service.slices.keys().map(|name| pack([namespace, name])) {
                let stays = |listed: &SliceWrite| listed.as_ref().is_none_or(|write| write.service == *owner);
                if !self.listed.get(&key).is_some_and(stays) {
                    self.unsettled.entry(owner.clone()).or_default().push((key, None));
                }
            }
        }
        self.listed_bytes = 0;
        for (key, write) in std::mem::take(&mut self.listed) {
            if let Some(write) = write {
                self.unsettled.entry(write.service.clone()).or_default().push((key, Some(write)));
            }
        }
    }

    /// Publishes what has happened to a Service since it was last published. Returns whether anything had.
    fn publish(&mut self, key: &ServiceKey, writes: Writes, step: &mut Step<'_, '_>) -> bool {
        let Some(service) = self.services.get_mut(key) else { return false };
        let (changes, ports_changed) = (service.roster.take_changes(), service.merge_ports());
        let has_new_workload = service.learn_workload(key, &changes, step.turn.context.lookup());
        let is_news = !changes.is_empty() || ports_changed || writes.record_type == RecordType::EndpointsSnapshot;
        let change = service.last_change.next(writes.newest, writes.trigger_time, step.turn.seen.at);
        if is_news || !service.last_change.is_known() {
            service.last_change = change;
            change.store(&key.0, &mut self.unsaved_changes);
            let outage = service.outage.after(change, service.roster.ready());
            if std::mem::replace(&mut service.outage, outage) != outage {
                self.unsaved_services.insert(key.clone());
            }
        }
        let cause = change.cause();
        let about = About { key, record_type: writes.record_type, cause: [&cause, b""], time: Some(change.time) };
        if is_news {
            service.publish_endpoints(about, &changes, step.turn);
        }
        let before = service.health;
        let is_gone = if key.is_service() { service.follow_endpoints(about, step) } else { service.slices.is_empty() };
        if has_new_workload || service.health != before || service.slices.is_empty() {
            self.unsaved_services.insert(key.clone());
        }
        match (before, service.health) {
            _ if is_gone => self.forget(key),
            _ if !key.is_service() => {}
            _ if service.slices.is_empty() => self.agenda.review_by(AT_ONCE, key),
            (Health::Up | Health::Settling { .. }, Health::Up) => {}
            (_, Health::Settling { since }) => self.agenda.review_by(since + step.turn.settings.settle, key),
            _ => self.agenda.review_by(AT_ONCE, key),
        }
        is_news || (is_gone && key.is_service())
    }

    fn forget(&mut self, key: &ServiceKey) {
        self.services.remove(key);
        self.agenda.remove(key);
        LastChange::default().store(&key.0, &mut self.unsaved_changes);
        self.unsaved_services.insert(key.clone());
    }
}

impl Tracker for Services {
    fn apply(
        &mut self,
        change: Option<Change>,
        object: &Object,
        mut step: Step<'_, '_>,
    ) -> Result<Applied, NotApplied> {
        let slice = EndpointSlice::decode(&object.body)?;
        let metadata = &slice.metadata;
        let key = || pack([metadata.namespace, metadata.name]);
        let position = metadata.position().ok();
        let (left, written, time) = match change {
            None => return Ok(self.note_listed(&slice, step.turn).map(|()| Applied { position, was_news: false })?),
            Some(Change::Deleted) => (self.owners.remove(&key()), None, None),
            Some(Change::Added | Change::Modified) => {
                let write = self.read(&slice)?;
                if !self.has_room(&write, step.turn) {
                    return Ok(Applied { position, was_news: false });
                }
                Self::wait_for_context(&write, step.turn)?;
                let (service, time) = (write.service.clone(), write.time);
                let owner = write.joins.then(|| self.owners.insert(key(), service.clone())).flatten();
                self.write(metadata.name, write);
                (owner.filter(|owner| *owner != service), Some(service), time)
            }
        };
        left.iter().for_each(|from| self.delete(metadata.name, from));
        let newest = position.filter(|_| change != Some(Change::Deleted));
        let writes = Writes { record_type: RecordType::EndpointsChanged, newest, trigger_time: time };
        let mut was_news = false;
        for key in left.iter().chain(&written) {
            was_news |= self.publish(key, writes, &mut step);
        }
        if !was_news {
            step.turn.out.tally.leave_out(LeftOut::Unchanged);
        }
        Ok(Applied { position, was_news })
    }

    fn start_list(&mut self) {
        (self.listed, self.listed_bytes, self.misses_slices) = Default::default();
    }

    fn settle_next(&mut self, step: &mut Step<'_, '_>) -> Option<bool> {
        if !self.has_list_ended {
            self.plan_settling();
        }
        self.has_list_ended = !self.unsettled.is_empty();
        let (key, writes) = self.unsettled.pop_first()?;
        // One that is known in a first list was published before a crash.
        let is_snapshot = step.turn.seen.initial && !self.services.contains_key(&key);
        let newest = writes.iter().filter_map(|(_, write)| write.as_ref()?.position).max();
        for (slice, write) in writes {
            let [_, name] = Packed(&slice).fields();
            if let Some(write) = write {
                self.write(name, *write);
                self.owners.insert(slice, key.clone());
            } else {
                self.delete(name, &key);
                // A slice can join its new Service before it leaves the old.
                if self.owners.get(&slice) == Some(&key) {
                    self.owners.remove(&slice);
                }
            }
        }
        let record_type = if is_snapshot { RecordType::EndpointsSnapshot } else { RecordType::EndpointsChanged };
        Some(self.publish(&key, Writes { record_type, newest, trigger_time: None }, step))
    }

    fn next_timer(&self, _: &Settings) -> Option<Time> {
        self.agenda.next_due()
    }

    fn fire_timer(&mut self, mut step: Step<'_, '_>) {
        if let Some(key) = self.agenda.pop() {
            self.review(&key, &mut step);
        }
    }

    fn hear(&mut self, news: &News, namespace: Option<&str>) {
        news.tell(namespace, |namespace, subject| self.hear_subject(namespace, subject));
    }

    fn publish_snapshots(&self, round: &SnapshotRound, turn: &mut Turn<'_>) {
        let told = self.services.iter().filter(|(_, service)| service.has_had_slices());
        let due = told.filter_map(|(key, service)| Some((key, service, round.cause_for(&key.0)?)));
        let mut due: Vec<_> = due.collect();
        due.sort_unstable_by_key(|&(key, ..)| key);
        for (key, service, occasion) in due {
            let (record_type, change) = (RecordType::EndpointsSnapshot, service.last_change.cause());
            let about = About { key, record_type, cause: [&change, &occasion], time: None };
            service.publish_endpoints(about, &service.roster.snapshot(), turn);
        }
    }

    fn workload_behind(&self, namespace: Text<'_>, service: Text<'_>) -> Option<Workload<'_>> {
        let mut key = Vec::new();
        ServiceKey::spell(namespace, Some(service), b"", &mut key);
        self.services.get(&key[..]).map(Service::workload)
    }

    fn measure(&self, gauges: &mut Gauges) {
        gauges.services += self.services.len();
        for service in self.services.values() {
            gauges.endpoints += service.roster.total();
            if let Health::Down { cause, .. } = service.health {
                gauges.services_down[cause as usize] += 1;
            }
        }
    }

    fn object_bytes(&self) -> usize {
        self.bytes + self.listed_bytes
    }

    fn take_unsaved(&mut self) -> stored::Objects {
        let last_changes = std::mem::take(&mut self.unsaved_changes);
        let mut objects = stored::Objects { slices: self.unsaved_slices.take(), last_changes, ..Default::default() };
        objects.misses_slices = Some(self.misses_slices);
        for key in std::mem::take(&mut self.unsaved_services) {
            match self.services.get(&key) {
                Some(service) => objects.services.push(service.store(&key)),
                None => objects.removed.push(key.0.to_vec()),
            }
        }
        objects
    }

    fn store_all(&self, piece: &mut dyn FnMut(stored::Objects)) {
        let (mut services, mut slices) = (Vec::from_iter(&self.services), Journal::default());
        services.sort_unstable_by_key(|&(key, _)| key);
        piece(stored::Objects { misses_slices: Some(self.misses_slices), ..Default::default() });
        for (key, service) in services {
            service.slices.iter().for_each(|(name, slice)| slices.created(key, name, slice));
            let mut last_changes = Vec::new();
            service.last_change.store(&key.0, &mut last_changes);
            piece(stored::Objects {
                slices: slices.take(),
                services: vec![service.store(key)],
                last_changes,
                ..Default::default()
            });
        }
    }

    fn load(&mut self, objects: stored::Objects) -> Result<(), StateError> {
        self.misses_slices = objects.misses_slices.unwrap_or(self.misses_slices);
        for encoded in objects.slices {
            let mut stored = stored::SliceEdit::decode(&encoded[..]).map_err(|_| StateError::invalid("slice"))?;
            let key = ServiceKey(std::mem::take(&mut stored.service).into());
            let (service, name) = (self.services.entry(key).or_default(), std::mem::take(&mut stored.slice));
            if stored.deleted {
                service.delete_slice(&name);
            } else {
                service.load_edit(name, stored)?;
            }
            service.roster.discard_changes();
        }
        for stored in objects.services {
            self.services.entry(ServiceKey(stored.key.as_slice().into())).or_default().load(stored)?;
        }
        for row in LastChange::load_all(&objects.last_changes) {
            let (key, change) = row.ok_or_else(|| StateError::invalid("change to a Service"))?;
            self.services.get_mut(key).into_iter().for_each(|service| service.last_change = change);
        }
        objects.removed.into_iter().for_each(|key| _ = self.services.remove(&ServiceKey(key.into())));
        Ok(())
    }

    fn finish_loading(&mut self) {
        for (key, service) in &mut self.services {
            service.merge_ports();
            // The first release stored no last change, but did store the slices' trigger times.
            if !service.last_change.is_known() {
                let latest = service.slices.values().filter_map(|slice| slice.trigger_time).max();
                service.last_change.time = latest.unwrap_or_default();
            }
            self.bytes += service.slices.values().map(Slice::bytes).sum::<usize>();
            let [namespace, _] = key.namespace_and_name();
            self.owners.extend(service.slices.keys().map(|name| (pack([namespace, name]), key.clone())));
            if key.is_service() && (service.health != Health::Up || service.waits.gone_since.is_some()) {
                self.agenda.review_by(AT_ONCE, key);
            }
        }
    }
}
