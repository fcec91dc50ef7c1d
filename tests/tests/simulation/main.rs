//! The real engine, delivery protocol and watch logic against a model cluster and a model Kafka, under faults.
//!
//! A seed decides everything: what the cluster does, which faults there are, and when they strike. Afterwards the
//! records that a consumer would have read are checked against what really happened.
//!
//! - `KUBEWEIR_SEED=17 cargo test -p kubeweir-tests --test simulation seeded -- --nocapture` tells the story of one.
//! - `KUBEWEIR_SCHEDULES=100000` runs more of them.

mod checks;
mod kafka;
mod link;
mod process;
mod retelling;
mod schedule;
mod sightings;
mod truth;
mod weather;
mod world;

use std::num::NonZero;
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::{env, iter, panic, thread};

use crate::checks::Coverage;
use crate::schedule::Schedule;

const SCHEDULES: u64 = 2000;
const MAX_FAILURES: usize = 10;

/// Prints a line of the story, when one schedule is being replayed.
macro_rules! narrate {
    ($($line:tt)*) => {
        if *$crate::IS_REPLAY {
            eprintln!($($line)*);
        }
    };
}
pub(crate) use narrate;

static IS_REPLAY: LazyLock<bool> = LazyLock::new(|| setting("KUBEWEIR_SEED").is_some());

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

/// Runs and checks the schedules on every core. Each failure prints its cause, and then its seed.
fn simulate(seeds: impl Iterator<Item = u64> + Send) -> Coverage {
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let next_seed = || lock(&seeds).next().filter(|_| lock(&failed).len() < MAX_FAILURES);
    let run = |seed| {
        let covered = panic::catch_unwind(|| checks::check(&Schedule::new(seed).run()));
        covered
            .inspect_err(|_| eprintln!("seed {seed} fails"))
            .map_err(|_| lock(&failed).push(seed))
            .unwrap_or_default()
    };
    let covered = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let work = || iter::from_fn(next_seed).flat_map(run).collect::<Coverage>();
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("panics are caught")).collect()
    });
    let failed = lock(&failed);
    assert!(failed.is_empty(), "seeds {failed:?} fail; replay one with KUBEWEIR_SEED={}", failed[0]);
    covered
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics while it holds a lock")
}

#[test]
fn seeded_schedules_lose_nothing_and_repeat_nothing() {
    match setting("KUBEWEIR_SEED") {
        Some(seed) => _ = simulate(iter::once(seed)),
        None => checks::assert_all_covered(&simulate(0..setting("KUBEWEIR_SCHEDULES").unwrap_or(SCHEDULES))),
    }
}

/// A change to what the schedules draw gives these seeds other stories. Undo the fix then, to find new ones.
#[test]
fn seeds_that_once_failed_pass() {
    let a_restore_undoes_a_detach = [228, 349, 1331];
    let a_slow_backlog_ends_behind = [4018, 5356];
    simulate(a_restore_undoes_a_detach.into_iter().chain(a_slow_backlog_ends_behind));
}

#[test]
fn a_seed_always_gives_the_same_records() {
    for seed in 0..20 {
        assert!(Schedule::new(seed).run().messages == Schedule::new(seed).run().messages, "seed {seed}");
    }
}
