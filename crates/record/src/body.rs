//! What each type of record says.

use std::time::Duration;

use crate::{ObjectRef, Original, Text, Timestamp};

#[derive(Debug, Clone, Copy)]
pub enum Body<'a> {
    Event(Event<'a>),
    Endpoints(Endpoints<'a>),
    Service(Service<'a>),
    Ingress(Ingress<'a>),
    Volume(Volume<'a>),
    Gap(Gap<'a>),
    /// The resources that are watched and current.
    Heartbeat(&'a [&'static str]),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Event<'a> {
    pub reason: Text<'a>,
    pub message: Text<'a>,
    pub reporter: Text<'a>,
    /// The occurrences that this record adds.
    pub delta: u64,
    pub count: u32,
    pub first_seen: Option<Timestamp>,
    pub name: Text<'a>,
    pub uid: Text<'a>,
    pub action: Text<'a>,
    pub related: Option<ObjectRef<'a>>,
    pub reporting_instance: Text<'a>,
    /// The recorder merged similar Events into this one.
    pub combined: bool,
    /// Part of its count may have been published before, so it added only one.
    pub estimated: bool,
    pub original: Option<&'a Original<'a>>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Endpoints<'a> {
    pub ready: usize,
    pub total: usize,
    pub ports: &'a [Port<'a>],
    pub changes: &'a [EndpointChange<'a>],
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Port<'a> {
    pub name: Text<'a>,
    pub port: Option<i32>,
    pub protocol: Text<'a>,
    pub app_protocol: Text<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EndpointChange<'a> {
    pub address: Text<'a>,
    pub pod: Text<'a>,
    pub node: Text<'a>,
    pub zone: Text<'a>,
    pub from: EndpointState,
    pub to: EndpointState,
}

/// Best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum EndpointState {
    Ready,
    /// Terminating, but still serving.
    Draining,
    NotReady,
    Terminating,
    Absent,
}

impl EndpointState {
    pub const ALL: [Self; 5] = [Self::Ready, Self::Draining, Self::NotReady, Self::Terminating, Self::Absent];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Draining => "draining",
            Self::NotReady => "notReady",
            Self::Terminating => "terminating",
            Self::Absent => "absent",
        }
    }
}

/// An outage. All of it is empty when a Service that was up is deleted.
#[derive(Debug, Clone, Copy, Default)]
pub struct Service<'a> {
    pub since: Option<Timestamp>,
    pub cause: Option<Cause>,
    pub down_for: Option<Duration>,
    pub routes: &'a [LostRoute<'a>],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cause {
    NoneReady,
    NoEndpoints,
    /// The workload asks for no replicas, or is a Job that has succeeded, so this is intended.
    ScaledToZero,
}

impl Cause {
    pub const ALL: [Self; 3] = [Self::NoneReady, Self::NoEndpoints, Self::ScaledToZero];

    pub const fn name(self) -> &'static str {
        match self {
            Self::NoneReady => "noneReady",
            Self::NoEndpoints => "noEndpoints",
            Self::ScaledToZero => "scaledToZero",
        }
    }
}

/// An Ingress route that leads to a Service which is down or deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LostRoute<'a> {
    pub ingress: Text<'a>,
    pub host: Text<'a>,
    pub path: Text<'a>,
    pub default: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Ingress<'a> {
    pub class: Text<'a>,
    pub manager: Text<'a>,
    pub whole: Routing<'a>,
    pub added: Routing<'a>,
    pub removed: Routing<'a>,
    pub annotations_changed: &'a [Text<'a>],
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Routing<'a> {
    pub routes: &'a [Route<'a>],
    pub tls: &'a [Tls<'a>],
    pub addresses: &'a [Text<'a>],
}

impl Routing<'_> {
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn len(&self) -> usize {
        self.routes.len() + self.tls.len() + self.addresses.len()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route<'a> {
    /// The Ingress's default backend.
    pub default: bool,
    pub host: Text<'a>,
    pub path: Text<'a>,
    pub path_type: Text<'a>,
    pub backend: Backend<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backend<'a> {
    Service { name: Text<'a>, port: Text<'a> },
    Resource { api_group: Text<'a>, kind: Text<'a>, name: Text<'a> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tls<'a> {
    pub host: Text<'a>,
    pub secret: Text<'a>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Volume<'a> {
    pub attachment: Text<'a>,
    pub attacher: Text<'a>,
    pub storage_class: Text<'a>,
    pub handle: Text<'a>,
    pub claim: Claim<'a>,
    /// What a stuck volume is stuck in: `attach` or `detach`.
    pub operation: &'static str,
    /// How long the attach or detach has taken.
    pub taken: Option<Duration>,
    pub error: Option<VolumeError<'a>>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Claim<'a> {
    pub namespace: Text<'a>,
    pub name: Text<'a>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct VolumeError<'a> {
    pub message: Text<'a>,
    /// A gRPC status code.
    pub code: Option<i32>,
}

/// Changes between `from` and `to` were recovered by comparison, not seen one by one.
#[derive(Debug, Clone, Copy)]
pub struct Gap<'a> {
    pub resource: &'static str,
    /// Empty if the watch covers the whole cluster.
    pub namespace: &'a str,
    pub from: Timestamp,
    pub to: Timestamp,
    pub recovered: u64,
}
