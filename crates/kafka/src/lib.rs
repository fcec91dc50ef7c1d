//! A transactional Kafka publisher that keeps its state in a compacted topic.
//!
//! The caller hands over [`Sealed`] batches: records, and the change of state behind them. Both commit together, so
//! a restart carries on exactly where the last commit ended. Keys, values and state are opaque bytes here.
//!
//! - [`Publisher`] is the handle for async code. It runs the protocol on a thread of its own.
//! - [`protocol`] is the delivery logic: synchronous, with no clock, over the [`protocol::Broker`] trait.
//! - [`Security`] says how to connect, and [`check`] tries it all without writing.
//! - [`EmbeddedBroker`] and [`TopicReader`] run the pipeline with no Kafka at hand.

mod batch;
mod client;
mod error;
#[cfg(any(test, feature = "model"))]
pub mod model;
mod properties;
pub mod protocol;
mod publisher;
mod security;
mod settings;
mod state;

pub use batch::{Commit, Loss, Message, Records, Restored, Sealed, StateChange};
pub use client::{EmbeddedBroker, Finding, LeaseRenewals, Received, TopicReader};
use error::Operation;
pub use error::{Error, StateError};
pub use properties::Properties;
pub use protocol::Depth;
pub use publisher::{Publisher, Report, Status, check, reset};
pub use security::{ClientCertificate, Oauth, PasswordMechanism, Sasl, Security, Source, Tls, Username, msk_region};
pub use settings::{Delivery, Owner, Settings};
pub use state::Growth;
