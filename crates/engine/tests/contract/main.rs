//! The engine's promises, as a consumer of its records sees them.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod allocations;
mod context;
mod endpoints;
mod envelope;
mod events;
mod feed;
mod floods;
mod format_1;
mod formats;
mod ingresses;
mod large_steps;
mod limits;
mod losses;
mod namespaces;
mod object_limit;
mod outages;
mod routes;
mod state;
mod streams;
mod text;
mod volumes;
