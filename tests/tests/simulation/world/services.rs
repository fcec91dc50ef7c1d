//! The EndpointSlice controller: endpoints that change state, move between slices and are listed twice.

use std::collections::{BTreeMap, BTreeSet};

use kubeweir_standin::{endpoint, endpoint_slice};

use super::{ROUTED_SERVICE, Stage};
use crate::truth::{Facts, Subject};

pub(super) const SERVICES: [&str; 2] = [ROUTED_SERVICE, "db"];
const ADDRESSES: [&str; 3] = ["10.0.0.1", "10.0.0.2", "10.0.0.3"];
const SLICES: u8 = 2;
/// Best first.
const STATES: [&str; 4] = ["ready", "draining", "notReady", "terminating"];

type SliceName = (&'static str, u8);

#[derive(Clone, Default)]
pub(super) struct Services {
    slices: BTreeMap<SliceName, Slice>,
}

#[derive(Clone)]
struct Slice {
    uid: String,
    port: i32,
    /// Indexes into `STATES`.
    endpoints: BTreeMap<&'static str, usize>,
}

impl Services {
    pub(super) fn act(&mut self, stage: &mut Stage<'_>) {
        let (service, index, address) = (stage.pick(&SERVICES), stage.rng.u8(..SLICES), stage.pick(&ADDRESSES));
        let (name, other) = ((service, index), (service, (index + 1) % SLICES));
        let (state, port) = (stage.rng.usize(..STATES.len()), stage.pick(&[80, 81]));
        match stage.rng.u8(..16) {
            0..4 => self.edit(name, stage, |slice| slice.endpoints.insert(address, 0)),
            4..7 => self.edit(name, stage, |slice| slice.endpoints.insert(address, state)),
            7 => self.edit(name, stage, |slice| slice.endpoints.remove(address)),
            8 => self.edit(name, stage, |slice| slice.port = port),
            9 | 10 => self.relocate(address, name, other, stage),
            11..14 => {
                for name in [name, other] {
                    self.edit(name, stage, |slice| slice.endpoints.retain(|_, state| *state != 0));
                }
            }
            14 => self.delete(name, stage),
            _ => [name, other].into_iter().for_each(|name| self.delete(name, stage)),
        }
    }

    /// Two writes, with a duplicate or an absence in between.
    fn relocate(&mut self, address: &'static str, from: SliceName, to: SliceName, stage: &mut Stage<'_>) {
        let state = self.slices.get(&from).and_then(|slice| slice.endpoints.get(address)).copied().unwrap_or(0);
        let mut writes = [(from, None), (to, Some(state))];
        stage.rng.shuffle(&mut writes);
        for (name, state) in writes {
            self.edit(name, stage, |slice| match state {
                Some(state) => slice.endpoints.insert(address, state),
                None => slice.endpoints.remove(address),
            });
        }
    }

    fn edit<T>(&mut self, name: SliceName, stage: &mut Stage<'_>, edit: impl FnOnce(&mut Slice) -> T) {
        let new = || Slice { uid: stage.uid(), port: 80, endpoints: BTreeMap::new() };
        let slice = self.slices.entry(name).or_insert_with(new);
        edit(slice);
        let endpoints = slice.endpoints.iter().map(|(address, &state)| {
            let endpoint = endpoint(address).pod("web-a");
            match STATES[state] {
                "ready" => endpoint.ready(),
                "draining" => endpoint.draining(),
                "notReady" => endpoint.not_ready(),
                _ => endpoint.terminating(),
            }
        });
        let draft = endpoint_slice(&path(name)).uid(&slice.uid).service(name.0).port("http", slice.port);
        stage.apply(draft.endpoints(endpoints), self.facts());
    }

    fn delete(&mut self, name: SliceName, stage: &mut Stage<'_>) {
        self.slices.remove(&name);
        stage.delete(&endpoint_slice(&path(name)), self.facts());
    }

    pub(super) fn facts(&self) -> Facts {
        let mut facts = Facts::new();
        for service in SERVICES {
            let slices = || self.slices.range((service, 0)..(service, SLICES)).map(|(_, slice)| slice);
            let ports: BTreeSet<_> = slices().map(|slice| slice.port).collect();
            if ports.is_empty() {
                continue;
            }
            let mut health = "down";
            for address in ADDRESSES {
                let Some(&best) = slices().filter_map(|slice| slice.endpoints.get(address)).min() else { continue };
                let subject = Subject::Endpoint { service: service.to_owned(), address: address.to_owned() };
                facts.insert(subject, STATES[best].to_owned());
                if best == 0 {
                    health = "up";
                }
            }
            facts.insert(Subject::Ports { service: service.to_owned() }, format!("{ports:?}"));
            facts.insert(Subject::Service(service.to_owned()), health.to_owned());
        }
        facts
    }
}

fn path((service, index): SliceName) -> String {
    format!("shop/{service}-{index}")
}
