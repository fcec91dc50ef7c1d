//! One EndpointSlice, and the difference between two versions of it.
//!
//! Most of a slice is the same from one write to the next, so each endpoint's raw bytes are fingerprinted, and only
//! those with a new fingerprint are decoded.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use foldhash::quality::{FixedState, RandomState};
use kubeweir_record::{EndpointState, Packed, Port, Text, pack_into};
use kubeweir_wire::endpoint_slice::{self as wire, Conditions, EndpointSlice};
use kubeweir_wire::{DecodeError, Time, View};
use smallvec::SmallVec;

use crate::digest::DigestMap;
use crate::{StateError, stored};

/// The controller's note of when the Pod or Service change behind this write happened.
const TRIGGER_TIME: &str = "endpoints.kubernetes.io/last-change-trigger-time";

/// Roughly what each takes beside its texts.
const SLICE_BYTES: usize = 1024;
const MEMBER_BYTES: usize = 128;

/// Address, Pod, node and zone, packed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Endpoint(Arc<[u8]>);

impl Endpoint {
    pub(super) fn fields(&self) -> [Text<'_>; 4] {
        Packed(&self.0).fields()
    }

    /// Its address and its Pod.
    pub(super) fn identity(&self) -> [Text<'_>; 2] {
        Packed(&self.0).fields()
    }
}

/// An endpoint as one slice lists it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Member {
    /// Of its raw bytes, and odd. A restored member has none of those, and an even fingerprint of what was stored.
    fingerprint: u64,
    pub(super) endpoint: Endpoint,
    pub(super) state: EndpointState,
}

#[derive(Debug, Default)]
pub(super) struct Slice {
    /// In the slice's own order, which the next version mostly keeps.
    pub(super) members: Vec<Member>,
    pub(super) ports: Vec<u8>,
    pub(super) trigger_time: Option<Time>,
}

/// Most writes change one endpoint.
type Members = SmallVec<Member, 1>;

/// What a write does to a slice.
#[derive(Debug, Default)]
pub(super) struct Edit {
    replaced: Range<usize>,
    replacement: Members,
    pub(super) removed: Members,
    pub(super) added: Members,
    /// `None` if they are as before.
    pub(super) ports: Option<Vec<u8>>,
    pub(super) trigger_time: Option<Time>,
}

/// Makes edits, and keeps the buffers for that.
#[derive(Debug, Default)]
pub(super) struct Differ {
    hasher: RandomState,
    fingerprints: Vec<u64>,
    unmatched: DigestMap<usize>,
    is_kept: Vec<bool>,
    text: Vec<u8>,
}

impl Differ {
    pub(super) fn edit(&mut self, old: &Slice, new: &EndpointSlice<'_>) -> Result<Edit, DecodeError> {
        let fingerprint = |raw: &[u8]| self.hasher.hash_one(raw) | 1;
        let mut rest = new.endpoints.raw().peekable();
        let is_next = |member: &&Member| rest.next_if(|raw| fingerprint(raw) == member.fingerprint).is_some();
        let head = old.members.iter().take_while(is_next).count();
        self.fingerprints.clear();
        self.fingerprints.extend(rest.clone().map(fingerprint));
        let is_same = |(member, fingerprint): &(&Member, &u64)| member.fingerprint == **fingerprint;
        let tail = old.members[head..].iter().rev().zip(self.fingerprints.iter().rev()).take_while(is_same).count();

        let mut edit = Edit { replaced: head..old.members.len() - tail, ..Edit::default() };
        let between = &old.members[edit.replaced.clone()];
        self.unmatched.clear();
        self.unmatched.extend(between.iter().enumerate().map(|(index, member)| (member.fingerprint, index)));
        self.is_kept.clear();
        self.is_kept.resize(between.len(), false);
        let fingerprints = &self.fingerprints[..self.fingerprints.len() - tail];
        edit.replacement.reserve_exact(fingerprints.len());
        for (&fingerprint, raw) in fingerprints.iter().zip(rest) {
            let member = match self.unmatched.remove(&fingerprint) {
                Some(index) => {
                    self.is_kept[index] = true;
                    between[index].clone()
                }
                None => {
                    let member = Member::decode(raw, fingerprint, &mut self.text)?;
                    edit.added.push(member.clone());
                    member
                }
            };
            edit.replacement.push(member);
        }
        let dropped = between.iter().zip(&self.is_kept).filter(|(_, is_kept)| !**is_kept);
        edit.removed.extend(dropped.map(|(member, _)| member.clone()));

        self.text.clear();
        for port in new.ports.iter() {
            let wire::Port { name, protocol, port, app_protocol } = port?;
            pack_port(Port { name, port, protocol, app_protocol }, &mut self.text);
        }
        edit.ports = (self.text != old.ports).then(|| self.text.clone());
        edit.trigger_time = new.metadata.annotations.get(TRIGGER_TIME)?.and_then(parse_time);
        Ok(edit)
    }
}

impl Edit {
    /// What it adds to [`Slice::bytes`].
    pub(super) fn growth(&self, old: Option<&Slice>) -> isize {
        let old_ports = old.map_or(0, |old| old.ports.len());
        let gained = bytes_of(&self.added) + self.ports.as_ref().map_or(old_ports, Vec::len);
        (gained + old.map_or(SLICE_BYTES, |_| 0)).cast_signed() - (bytes_of(&self.removed) + old_ports).cast_signed()
    }
}

fn bytes_of(members: &[Member]) -> usize {
    members.iter().map(|member| MEMBER_BYTES + member.endpoint.0.len()).sum()
}

impl Slice {
    /// Roughly the memory that it takes, with its share of its Service's.
    pub(super) fn bytes(&self) -> usize {
        SLICE_BYTES + bytes_of(&self.members) + self.ports.len()
    }

    pub(super) fn apply(&mut self, edit: Edit) {
        self.members.splice(edit.replaced, edit.replacement);
        self.trigger_time = edit.trigger_time;
        if let Some(ports) = edit.ports {
            self.ports = ports;
        }
    }

    /// Applies a stored edit in place, and returns what it added and removed.
    pub(super) fn load_edit(&mut self, stored: stored::SliceEdit) -> Result<Edit, StateError> {
        let load = |members: Vec<stored::Member>| members.into_iter().map(Member::load).collect::<Result<Members, _>>();
        let (removed, added) = (load(stored.removed)?, load(stored.added)?);
        for gone in &removed {
            let index = self.members.iter().position(|member| member == gone);
            self.members.swap_remove(index.ok_or_else(|| StateError::invalid("change to a slice"))?);
        }
        self.members.extend(added.iter().cloned());
        self.trigger_time = stored.trigger_time.map(Time::from_micros);
        if let Some(ports) = &stored.ports {
            self.ports.clone_from(ports);
        }
        Ok(Edit { removed, added, ports: stored.ports, ..Edit::default() })
    }
}

impl Member {
    fn decode(raw: &[u8], fingerprint: u64, text: &mut Vec<u8>) -> Result<Self, DecodeError> {
        let endpoint = wire::Endpoint::decode(raw)?;
        text.clear();
        pack_into(text, [endpoint.address(), endpoint.pod(), endpoint.node_name, endpoint.zone]);
        Ok(Self { fingerprint, endpoint: Endpoint(text.as_slice().into()), state: state(endpoint.conditions) })
    }

    pub(super) fn store(&self, stored: &mut stored::Member) {
        self.endpoint.0[..].clone_into(&mut stored.endpoint);
        stored.state = self.state as u32;
    }

    fn load(stored: stored::Member) -> Result<Self, StateError> {
        let state = EndpointState::ALL.get(stored.state as usize).filter(|&&state| state != EndpointState::Absent);
        let state = *state.ok_or_else(|| StateError::invalid("endpoint state"))?;
        let fingerprint = FixedState::default().hash_one(&stored.endpoint) & !1;
        Ok(Self { fingerprint, endpoint: Endpoint(stored.endpoint.into()), state })
    }
}

fn state(conditions: Conditions) -> EndpointState {
    let Conditions { ready, serving, terminating } = conditions;
    match (ready.unwrap_or(true), terminating.unwrap_or(false), serving.unwrap_or(true)) {
        (true, _, _) => EndpointState::Ready,
        (false, true, true) => EndpointState::Draining,
        (false, true, false) => EndpointState::Terminating,
        (false, false, _) => EndpointState::NotReady,
    }
}

fn parse_time(text: Text<'_>) -> Option<Time> {
    let timestamp = jiff::fmt::temporal::DateTimeParser::new().parse_timestamp(text).ok()?;
    Some(Time::from_micros(timestamp.as_microsecond()))
}

pub(super) fn pack_port(port: Port<'_>, out: &mut Vec<u8>) {
    let number = port.port.map(i32::to_le_bytes);
    pack_into(out, [port.name, number.as_ref().map_or(&[], |bytes| bytes), port.protocol, port.app_protocol]);
}

pub(super) fn unpack_ports(ports: &[u8]) -> impl Iterator<Item = Port<'_>> {
    Packed(ports).rows().map(|[name, number, protocol, app_protocol]| Port {
        name,
        port: number.try_into().ok().map(i32::from_le_bytes),
        protocol,
        app_protocol,
    })
}
