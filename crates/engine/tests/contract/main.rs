//! The engine's promises, as a consumer of its records sees them.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod allocations;
mod api_groups;
mod context;
mod endpoints;
mod envelope;
mod event_identity;
mod events;
mod feed;
mod floods;
mod format_1;
mod formats;
mod ids;
mod ingresses;
mod large_steps;
mod late_context;
mod limits;
mod losses;
mod namespaces;
mod object_limit;
mod outages;
mod outages_deleted;
mod outages_startup;
mod routes;
mod state;
mod stored_labels;
mod streams;
mod text;
mod volume_errors;
mod volumes;
