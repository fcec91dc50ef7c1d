//! Seeded loads: a cluster before, the writes, and the totals that a feed of them must have.

mod fleet;
mod json;
pub(crate) mod steps;
mod totals;

use kubeweir_standin::{Capture, Cluster, Draft, Expired, Write, event, namespace};
use kubeweir_wire::{Change, Resource};

pub(crate) use fleet::{Fleet, Member};
pub(crate) use json::{json_line, object_json};
pub(crate) use steps::Step;
pub(crate) use totals::{Record, Totals, totals_of_lines};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Scenario {
    Storm,
    CrashLoops,
    SmallRollouts,
    LargeRollouts,
    Ingresses,
    Volumes,
    Mix,
}

impl Scenario {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Storm => "Event storm",
            Self::CrashLoops => "crash loops",
            Self::SmallRollouts => "rollouts of 10 endpoints",
            Self::LargeRollouts => "rollouts of 5,000 endpoints",
            Self::Ingresses => "Ingress churn",
            Self::Volumes => "volume churn",
            Self::Mix => "mix",
        }
    }

    /// Enough writes to keep the baseline busy for some seconds.
    pub(crate) fn usual_writes(self) -> usize {
        match self {
            Self::Storm | Self::CrashLoops | Self::Mix => 200_000,
            Self::SmallRollouts | Self::Ingresses | Self::Volumes => 80_000,
            Self::LargeRollouts => 20_000,
        }
    }

    /// The usual fleet, in the shape that the scenario needs.
    pub(crate) fn fleet(self, fleet: Fleet) -> Fleet {
        match self {
            Self::SmallRollouts | Self::Mix => fleet.rolling(),
            Self::LargeRollouts => fleet.with(fleet.nodes * 10, 1, fleet.apps * 25).rolling(),
            _ => fleet,
        }
    }

    pub(crate) fn steps(self, fleet: Fleet) -> impl Iterator<Item = Step> {
        let mut mix = Mix { random: fleet.random([0, 0, 3]), taken: [0; MIX.len()] };
        (0..).map(move |n| match self {
            Self::Storm => steps::storm(&fleet, n),
            Self::CrashLoops => steps::crash_loop(&fleet, n),
            Self::SmallRollouts | Self::LargeRollouts => steps::rollout(&fleet, n),
            Self::Ingresses => steps::ingress(&fleet, n, 2),
            Self::Volumes => steps::volume(&fleet, n, steps::VOLUME_IN_USE),
            Self::Mix => mix.next(&fleet),
        })
    }
}

type Series = fn(&Fleet, usize) -> Step;

/// Writes in each thousand, as in a capture of a real controller manager rolling out every Deployment.
const MIX: [(usize, Series); 6] = [
    (385, steps::storm),
    (103, steps::crash_loop),
    (147, steps::rollout),
    (5, |fleet, n| steps::ingress(fleet, n, 2)),
    (23, |fleet, n| steps::volume(fleet, n, steps::VOLUME_IN_USE)),
    (337, steps::pod_status),
];

struct Mix {
    random: fastrand::Rng,
    taken: [usize; MIX.len()],
}

impl Mix {
    fn next(&mut self, fleet: &Fleet) -> Step {
        let mut draw = self.random.usize(..MIX.iter().map(|(share, _)| share).sum::<usize>());
        let mut index = 0;
        while let Some(rest) = draw.checked_sub(MIX[index].0) {
            (draw, index) = (rest, index + 1);
        }
        self.taken[index] += 1;
        MIX[index].1(fleet, self.taken[index] - 1)
    }
}

/// A cluster, and what its feed adds up to so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    pub(crate) cluster: Cluster,
    pub(crate) totals: Totals,
    /// Writes to the four published kinds.
    pub(crate) changes: u64,
}

impl Ledger {
    /// The fleet at rest, with its EndpointSlices if it is going to roll.
    pub(crate) fn of(fleet: Fleet) -> Self {
        let mut ledger = Self { cluster: fleet.cluster(), ..Self::default() };
        if fleet.revisions > 1 {
            ledger.add_slices(fleet);
        }
        ledger
    }

    pub(crate) fn add_slices(&mut self, fleet: Fleet) {
        for slice in steps::slices(fleet) {
            self.cluster.apply(&slice);
        }
        self.totals.endpoint_changes += (fleet.apps * fleet.replicas) as u64;
    }

    /// The writes, and then one that shows when a feed has passed them all.
    pub(crate) fn ended(&self, steps: impl IntoIterator<Item = Step>) -> impl Iterator<Item = Step> {
        steps.into_iter().chain(end(self.totals.ends))
    }

    pub(crate) fn after(&self, steps: impl IntoIterator<Item = Step>) -> Self {
        let mut ledger = self.clone();
        for step in self.ended(steps) {
            step.write_to(&mut ledger.cluster);
            ledger.totals += step.adds;
            ledger.changes += u64::from(!step.draft.resource().is_context());
        }
        ledger
    }

    /// Every write to the resource.
    pub(crate) fn writes(&self, resource: Resource) -> Result<impl Iterator<Item = &Write>, Expired> {
        self.cluster.watch(resource, None, Cluster::new().position())
    }

    /// The same, as a watch sends them.
    pub(crate) fn stream(&self, resource: Resource) -> Result<Vec<u8>, Expired> {
        Ok(self.writes(resource)?.map(Write::watch_frame).collect::<Vec<_>>().concat())
    }
}

impl Step {
    pub(crate) fn write_to(&self, cluster: &mut Cluster) {
        if self.change == Change::Deleted {
            cluster.delete(&self.draft);
        } else {
            cluster.apply(&self.draft);
        }
    }

    fn unseen(change: Change, draft: Draft) -> Self {
        Self { change, draft, adds: Totals::default() }
    }
}

/// An Event about a namespace that exists, so that it does not wait for context.
fn end(number: u64) -> [Step; 2] {
    let name = end_namespace(number);
    let event = event(totals::END_OF_LOAD).on("Namespace", &name).named(&format!("{name}/end"));
    let mut last = Step::occurrence(true, &event);
    last.adds.ends = 1;
    [Step::unseen(Change::Added, namespace(&name)), last]
}

fn end_namespace(number: u64) -> String {
    format!("end-{number}")
}

/// All `count` that one load writes to, if its fleet is [spread over](Fleet::spread_over) as many.
pub(crate) fn namespaces_of_load(count: usize) -> Vec<String> {
    (0..count - 1).map(fleet::namespace).chain([end_namespace(0)]).collect()
}

/// One cluster at two moments.
#[derive(Debug)]
pub(crate) struct Load {
    pub(crate) title: String,
    pub(crate) before: Ledger,
    pub(crate) after: Ledger,
    /// Whether some repeats are published only when the daemon stops.
    pub(crate) folds: bool,
}

impl Load {
    pub(crate) fn new(scenario: Scenario, fleet: Fleet, writes: usize) -> Self {
        let before = Ledger::of(fleet);
        let after = before.after(scenario.steps(fleet).take(writes));
        let folds = matches!(scenario, Scenario::CrashLoops | Scenario::Mix);
        Self { title: scenario.title().to_owned(), before, after, folds }
    }

    /// `replayed` is what `kubeweir replay` makes of the same capture.
    pub(crate) fn captured(capture: &Capture, replayed: Totals) -> Self {
        let before = Ledger::default();
        let mut after = before.after(capture.changes().map(|(change, draft)| Step::unseen(change, draft.clone())));
        after.totals += replayed;
        Self { title: "capture".to_owned(), before, after, folds: true }
    }

    pub(crate) fn changes(&self) -> u64 {
        self.after.changes - self.before.changes
    }
}
