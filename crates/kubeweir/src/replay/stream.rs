//! One saved stream as a sequence of changes. What is not a change to a known resource is passed over, with a warning.

use std::fmt::Display;

use indicatif::ProgressBar;
use kubeweir_engine::StreamId;
use kubeweir_wire::{Change, DecodeError, Frame, Kind, Position, Resource, Scope, Time, WatchEvent};

use super::input::{Input, InputError};

/// Further ones are only counted.
const MAX_WARNINGS: u64 = 10;

pub(super) struct Write {
    pub(super) position: Position,
    /// When the server wrote it, as far as the object tells.
    pub(super) time: Option<Time>,
    pub(super) is_event: bool,
    pub(super) is_deletion: bool,
    /// The frame and the engine's stream for it; `None` where only the time matters.
    pub(super) frame: Option<(StreamId, Frame)>,
}

pub(super) struct Stream<'a> {
    pub(super) input: Input,
    scopes: &'a [Scope],
    progress: &'a ProgressBar,
    metadata_of: Option<Resource>,
    passed_over: u64,
    is_closed: bool,
}

#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error(transparent)]
    Undecodable(#[from] DecodeError),
    #[error("it is metadata alone, which names no kind: name the file <resource>.meta.pb, as in nodes.meta.pb")]
    Anonymous,
    #[error("it is of a kind that kubeweir does not watch")]
    UnknownKind,
    #[error("the API server ended the watch with {0:?}")]
    Failed(String),
}

impl<'a> Stream<'a> {
    pub(super) fn new(input: Input, scopes: &'a [Scope], progress: &'a ProgressBar) -> Self {
        Self { metadata_of: input.metadata_of(), input, scopes, progress, passed_over: 0, is_closed: false }
    }

    /// The next write among the bytes already read.
    #[inline]
    pub(super) fn next_write(&mut self) -> Result<Option<Write>, InputError> {
        loop {
            let offset = self.input.offset();
            let Some(frame) = self.input.next_frame()? else { return Ok(None) };
            match self.decode(&frame) {
                Ok(Some(write)) => return Ok(Some(write)),
                Ok(None) => {}
                Err(cause) => self.pass_over(offset, &cause),
            }
        }
    }

    #[inline]
    fn decode(&self, frame: &bytes::Bytes) -> Result<Option<Write>, Unusable> {
        let (change, object) = match WatchEvent::decode(frame)? {
            WatchEvent::Frame(Frame::Changed(change, object)) => (change, object),
            WatchEvent::Frame(_) => return Ok(None),
            WatchEvent::Failed(status) => return Err(Unusable::Failed(status.to_string())),
        };
        let resource = match object.kind {
            Kind::Metadata => self.metadata_of.ok_or(Unusable::Anonymous)?,
            kind => kind.resource().ok_or(Unusable::UnknownKind)?,
        };
        let metadata = object.metadata()?;
        let (position, time) = (metadata.position()?, metadata.last_written()?);
        let scope = self.scopes.iter().position(|scope| {
            scope.resource == resource
                && scope.namespace.as_ref().is_none_or(|namespace| namespace.as_bytes() == metadata.namespace)
        });
        let (is_event, is_deletion) = (resource == Resource::Events, change == Change::Deleted);
        Ok(Some(Write {
            position,
            time,
            is_event,
            is_deletion,
            frame: scope.map(|scope| (StreamId(scope), Frame::Changed(change, object))),
        }))
    }

    #[cold]
    fn pass_over(&mut self, offset: u64, cause: &dyn Display) {
        self.passed_over += 1;
        if self.passed_over <= MAX_WARNINGS {
            self.progress.suspend(|| tracing::warn!(path = ?self.input.path, offset, %cause, "passed over a frame"));
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub(super) fn close(&mut self) {
        self.is_closed = true;
        if self.passed_over > MAX_WARNINGS {
            let (path, frames) = (&self.input.path, self.passed_over);
            self.progress.suspend(|| tracing::warn!(?path, frames, "passed over more frames than were logged"));
        }
    }
}
