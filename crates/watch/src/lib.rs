//! kubeweir's side of the Kubernetes API: resumable protobuf watches, and Lease election.
//!
//! A [`Machine`] decides what a watch asks for and what the answers mean, with no I/O and no clock. A [`Watch`] runs
//! one against a [`Cluster`] and hands on its frames in batches. No failure ends a watch for good, and none is silent.

mod backoff;
mod budget;
mod capture;
mod cluster;
mod credentials;
mod descriptors;
mod driver;
mod failure;
mod lease;
mod machine;
mod outage;
mod pace;
mod permission;
mod protobuf;
mod request;
mod shared;
mod status;
mod token_file;
mod watch;
mod witness;

pub use capture::Capture;
pub use cluster::{Access, Cluster, ConnectError};
pub use descriptors::TooManyWatches;
pub use failure::Failure;
pub use lease::{Announcer, Bid, Election, Leadership, LeaseError, Setback, Tenure};
pub use machine::{Input, Machine};
pub use pace::sleep_while_collecting;
pub use permission::Permission;
pub use request::Request;
pub use status::{Counters, Health, WatchStatus};
pub use watch::Watch;
