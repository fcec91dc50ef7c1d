//! Kubernetes' protobuf encoding, read in place.
//!
//! A [`Framer`] cuts network chunks into frames, [`WatchEvent`] and [`Page`] unwrap them into the [`Frame`]s that a
//! watch hands to the engine, and a [`View`] reads an object without allocating. Strings stay bytes, because the API
//! server passes invalid UTF-8 through. There is no I/O here.

mod envelope;
mod error;
mod frame;
mod framer;
mod position;
mod reader;
mod resource;
mod time;
mod view;

pub mod endpoint_slice;
pub mod event;
pub mod ingress;
pub mod meta;
pub mod service;
pub mod volume;
pub mod workload;

pub use envelope::{MAGIC, Page, Status, WatchEvent};
pub use error::DecodeError;
pub use frame::{Change, Frame, Kind, ListCause, Object};
pub use framer::{Framer, FramingError, MAX_FRAME_BYTES};
pub use meta::Metadata;
pub use position::{LeaseMark, Position};
pub use resource::{Resource, Scope};
pub use time::Time;
pub use view::{Repeated, View};
