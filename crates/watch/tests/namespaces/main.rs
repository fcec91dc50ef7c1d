//! One resource watched in many namespaces, against the stand-in API server.
#![cfg(test)]

mod budget;
mod connections;
mod proxy;
mod rig;
