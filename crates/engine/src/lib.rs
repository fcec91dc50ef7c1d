//! The state machine that turns watch frames into records.
//!
//! Frames and the time go in; records, state changes and counters come out. The engine has no sockets, no clock and no
//! runtime, so the daemon, replay, the benchmarks and the simulation all drive the same code:
//!
//! 1. [`Engine::accept`] queues a stream's frames.
//! 2. [`Engine::advance`] applies them and fires timers, adding records to a [`Batch`].
//! 3. [`Engine::journal`] or [`Engine::snapshot`] gives the state to commit together with that batch.
//!
//! [`Engine::restore`] carries on from committed state as if nothing had happened in between.

mod batch;
mod content;
mod context;
mod digest;
mod endpoints;
mod engine;
mod events;
mod inbox;
mod ingress;
mod limits;
mod news;
mod owed;
mod progress;
mod publisher;
mod routing;
mod schedule;
mod settings;
mod state;
mod stored;
mod stream;
mod table;
mod tally;
mod turn;
mod volumes;

pub use batch::{Batch, Message};
pub use engine::{Engine, StreamId};
pub use limits::{Limit, Limits};
pub use routing::{Action, Condition, ConditionError, Filter, Pattern, PatternError, Route};
pub use settings::{ContextSettings, Settings, Source};
pub use state::{FORMAT_VERSION, StateError};
pub use tally::{Dropped, EventClass, Gauges, LeftOut, Notice, Operation, RouteCounts, Tally, Timing};
