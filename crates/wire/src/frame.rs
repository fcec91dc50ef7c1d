//! What a watch tells the engine.

use bytes::Bytes;

use crate::meta::AnyObject;
use crate::reader::Reader;
use crate::{DecodeError, Metadata, Position, Resource, Time, View};

/// One step of a stream. A watch that lists sends `ListStart`, every object and `ListEnd`; it may start a list again
/// without ending it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Frame {
    ListStart(ListCause),
    Listed(Object),
    ListEnd(Position),
    Changed(Change, Object),
    /// Nothing else has changed up to here.
    Bookmark(Position),
    /// Proof that the frames so far account for every write made before this time. `Current` is only a presumption,
    /// since a connection can be dead for a while before that shows.
    CompleteUntil(Time),
    /// A frame that was passed over, so that it is counted.
    Undecodable(DecodeError),
    /// The watch is connected and caught up, so silence means that nothing happened.
    Current,
    /// The watch is no longer current.
    Interrupted,
    /// RBAC refuses the watch for now.
    Denied,
}

impl Frame {
    /// The size of the object that it carries, if any.
    #[inline]
    pub fn object_bytes(&self) -> usize {
        match self {
            Self::Listed(object) | Self::Changed(_, object) => object.body.len(),
            _ => 0,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ListCause {
    /// The watch was given no position.
    First,
    /// The server no longer remembers the position.
    Expired,
    /// Watches from the position keep ending with nothing in them, so none of those was truly current.
    EmptyWatches,
    /// The position is ahead of the server, as after a restore from backup.
    Rewound,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Added,
    Modified,
    Deleted,
}

/// What an envelope says that it holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Resource(Resource),
    /// An Event as events.k8s.io/v1 serves it: the same stored object under other field numbers.
    EventV1,
    /// `PartialObjectMetadata`, which does not say what it is the metadata of.
    Metadata,
    Unknown,
}

impl Kind {
    #[inline]
    pub(crate) fn named(api_version: &[u8], kind: &[u8]) -> Self {
        match (Resource::from_reference(api_version, kind), api_version, kind) {
            (Some(resource), ..) => Self::Resource(resource),
            (None, b"events.k8s.io/v1", b"Event") => Self::EventV1,
            (None, _, b"PartialObjectMetadata") => Self::Metadata,
            _ => Self::Unknown,
        }
    }

    pub fn resource(self) -> Option<Resource> {
        match self {
            Self::Resource(resource) => Some(resource),
            Self::EventV1 => Some(Resource::Events),
            Self::Metadata | Self::Unknown => None,
        }
    }
}

/// An object's bare message. It pins the network buffer that it came in, so copy whatever must be kept.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    pub kind: Kind,
    pub body: Bytes,
}

impl Object {
    /// Go writes it first, and then the rest of the object is not looked at.
    pub fn metadata(&self) -> Result<Metadata<'_>, DecodeError> {
        Ok(AnyObject::decode(Reader::new(&self.body).leading_field(1).unwrap_or(&self.body))?.metadata)
    }

    pub fn position(&self) -> Result<Position, DecodeError> {
        self.metadata()?.position()
    }
}
