//! The `kubeweir` binary as its users run it, against the stand-in API server and the embedded broker.
#![cfg(test)]

mod bad_input;
mod broker;
mod capture;
mod check;
mod demo;
mod empty_watches;
mod identity;
mod manual;
mod namespaces;
mod process;
mod replay;
mod routes;
mod run;
mod standby;
mod telemetry;
mod terminal;
mod usage;
