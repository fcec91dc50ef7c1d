//! A watch as the bytes that the server sent, to be saved and replayed.

use std::future::poll_fn;
use std::time::Instant;

use kubeweir_wire::{Frame, Kind, ListCause, MAGIC, Object, Resource, Scope};
use prost::Message;
use tracing::warn;

use crate::driver::{Batch, Running};
use crate::{Cluster, Machine, WatchStatus};

/// One scope as a single watch stream: what exists as ADDED frames, then every change, across reconnects.
#[derive(Debug)]
pub struct Capture(Running<Vec<u8>>);

impl Capture {
    pub fn start(cluster: &Cluster, scope: Scope, status: WatchStatus) -> Self {
        let machine = Machine::new(scope.resource, None, fastrand::u64(..), Instant::now()).keeping_raw();
        Self(Running::start(cluster, scope, machine, status))
    }

    /// The next whole frames, each with its length. Cancelling this loses nothing.
    pub async fn recv(&mut self) -> Vec<u8> {
        poll_fn(|cx| self.0.poll_recv(cx)).await
    }

    pub fn try_recv(&mut self) -> Option<Vec<u8>> {
        self.0.try_recv()
    }
}

impl Batch for Vec<u8> {
    fn of(frames: Vec<Frame>, raw: Vec<u8>, scope: &Scope) -> Option<Self> {
        if frames.iter().any(|frame| matches!(frame, Frame::ListStart(ListCause::Expired | ListCause::EmptyWatches))) {
            warn!(subject = %scope, "the watch could not be resumed; saving every object again, without any deletions");
        }
        (!raw.is_empty()).then_some(raw)
    }
}

#[derive(Message)]
struct WatchEvent {
    #[prost(string, tag = 1)]
    event_type: String,
    #[prost(message, tag = 2)]
    object: Option<RawExtension>,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes = "vec", tag = 1)]
    raw: Vec<u8>,
}

#[derive(Message)]
struct Envelope {
    #[prost(message, tag = 1)]
    type_meta: Option<TypeMeta>,
    #[prost(bytes = "bytes", tag = 2)]
    raw: bytes::Bytes,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = 1)]
    api_version: String,
    #[prost(string, tag = 2)]
    kind: String,
}

pub(crate) fn append_frame(stream: &mut Vec<u8>, frame: &[u8]) {
    stream.extend_from_slice(&(frame.len() as u32).to_be_bytes());
    stream.extend_from_slice(frame);
}

/// Appends a listed object as a watch would have sent it.
pub(crate) fn append_added(stream: &mut Vec<u8>, resource: Resource, object: &Object) {
    let (api_version, kind) = match object.kind {
        Kind::Metadata => ("meta.k8s.io/v1", "PartialObjectMetadata"),
        Kind::EventV1 => ("events.k8s.io/v1", "Event"),
        Kind::Resource(_) | Kind::Unknown => (resource.api_version(), resource.kind()),
    };
    let type_meta = Some(TypeMeta { api_version: api_version.to_owned(), kind: kind.to_owned() });
    let raw = [MAGIC, &Envelope { type_meta, raw: object.body.clone() }.encode_to_vec()[..]].concat();
    let event = WatchEvent { event_type: "ADDED".to_owned(), object: Some(RawExtension { raw }) };
    append_frame(stream, &event.encode_to_vec());
}
