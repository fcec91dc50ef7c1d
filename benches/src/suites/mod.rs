//! The benchmarks. Each interleaves its contenders, and fails unless their output is right.

mod context;
mod decode;
mod formats;
mod memory;
mod namespaces;
mod paced;
mod paths;
mod real;
mod replay;
mod scaling;
mod state;
mod throughput;

use anyhow::Result;

use crate::report::Report;
use crate::rig::Rig;
pub(crate) use decode::kube_json;

pub(crate) type Suite = (&'static str, fn(&Rig, &mut Report) -> Result<()>);

/// The suites that can take a user's capture come first.
pub(crate) const ALL: [Suite; 12] = [
    ("decode", decode::run),
    ("throughput", throughput::run),
    ("replay", replay::run),
    ("real", real::run),
    ("paced", paced::run),
    ("state", state::run),
    ("context", context::run),
    ("formats", formats::run),
    ("memory", memory::run),
    ("namespaces", namespaces::run),
    ("scaling", scaling::run),
    ("paths", paths::run),
];
pub(crate) const FOR_CAPTURES: &[Suite] = ALL.split_at(2).0;
