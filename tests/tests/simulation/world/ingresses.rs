//! Ingresses that are created, gain and lose routes, are written unchanged, and are deleted.

use std::collections::{BTreeMap, BTreeSet};

use kubeweir_standin::ingress;

use super::{ROUTED_SERVICE, Stage};
use crate::truth::{Facts, Subject};

#[derive(Clone, Default)]
pub(super) struct Ingresses {
    /// The UID and the hosts of each.
    live: BTreeMap<&'static str, (String, BTreeSet<&'static str>)>,
}

impl Ingresses {
    pub(super) fn act(&mut self, stage: &mut Stage<'_>) {
        let (name, host) = (stage.pick(&["front", "back"]), stage.pick(&["a.example", "b.example", "c.example"]));
        let draft = ingress(&format!("shop/{name}"));
        let choice = stage.rng.u8(..6);
        if choice == 0 {
            self.live.remove(name);
            return stage.delete(&draft, self.facts());
        }
        let (uid, hosts) = self.live.entry(name).or_insert_with(|| (stage.uid(), BTreeSet::new()));
        if choice > 1 && !hosts.insert(host) {
            hosts.remove(host);
        }
        let draft = hosts.iter().fold(draft.uid(uid), |draft, host| draft.route(host, "/", ROUTED_SERVICE, "http"));
        stage.apply(draft, self.facts());
    }

    pub(super) fn facts(&self) -> Facts {
        self.live.iter().map(|(&name, (_, hosts))| (Subject::Ingress(name.to_owned()), format!("{hosts:?}"))).collect()
    }
}
