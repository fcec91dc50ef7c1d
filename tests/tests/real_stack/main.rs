//! kubeweir's promises, checked from outside on a real API server and a real broker. Run with `tests/real-stack`.
//!
//! Each test has servers of its own. Tests start in the order of their names, which puts the slowest early.

mod api_faults;
mod brokers;
mod chart_install;
mod chart_render;
mod check;
mod crashes;
mod history;
mod interop;
mod kafka_faults;
mod kafka_security;
mod monitoring;
mod namespaces;
mod outages;
mod records;
mod routes;
mod signals;
mod state;
