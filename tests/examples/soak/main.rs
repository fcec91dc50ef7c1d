//! A long run on the real stack, with mixed load and random faults. It ends with exact totals, and shows that memory,
//! descriptors and state size level off.
//!
//! ```sh
//! cargo build --release && cargo run --release -p kubeweir-tests --example soak -- 30m [SEED]
//! ```
//!
//! Two instances watch the same cluster. The *pair*, a leader and a standby, is killed, stopped and frozen. The *elder*
//! sees only the servers' faults, so that one process lives long enough to show a leak.
mod churn;
mod faults;
mod levels;

use std::{
    cell::Cell,
    collections::BTreeMap,
    env,
    time::{Duration, Instant},
};

use jiff::SignedDuration;
use kubeweir_tests::{Feed, Load, Stack};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    churn::Churn,
    faults::{Fault, Pair},
    levels::Levels,
};

const ELDER_TOPIC: &str = "elder";
const ELDER_STATE_TOPIC: &str = "kubeweir-state-test-elder";
const BETWEEN_WRITES: Duration = Duration::from_millis(50);

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut arguments = env::args().skip(1);
    let duration = arguments.next().and_then(|text| text.parse::<SignedDuration>().ok());
    let duration = duration.expect("a duration, such as 30m").unsigned_abs();
    let seed = arguments.next().map_or_else(|| fastrand::u64(..), |seed| seed.parse().expect("a seed is a number"));
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);

    let mut stack = Stack::with_apiserver_flags(&["--event-ttl=2m"]).await;
    let api = stack.cluster.api.clone();
    // A restart of the API server may hide a change and no other fault may, so each has a load of its own.
    let (mut whole, mut gapped) = (Load::new(&api, "whole").await, Load::new(&api, "gapped").await);
    let mut churn = Churn::new(&api).await;
    let kubeweir = stack.kubeweir(json!({"signals": {"snapshotEvery": "2m"}}));
    let mut elder = kubeweir.configured(json!({"instance": "elder", "kafka": {"topic": ELDER_TOPIC}})).lead().await;
    let mut pair = Pair::start(kubeweir).await;
    let mut feeds = [stack.feed(), Feed::new(&stack.broker, ELDER_TOPIC)];
    let mut levels = Levels::new(Feed::new(&stack.broker, ELDER_STATE_TOPIC));

    let (started, mut dealt) = (Instant::now(), BTreeMap::<Fault, u32>::new());
    for fault in Fault::deal(random.fork()).take_while(|_| started.elapsed() < duration) {
        let hides_changes = fault == Fault::ApiServerRestart;
        // It can cost the elder its Lease, and a new term starts with new memory.
        if hides_changes && started.elapsed() > duration / 5 {
            continue;
        }
        if hides_changes {
            delivered(&whole, &mut feeds).await;
        }
        let story = async {
            sleep(Duration::from_millis(random.u64(5_000..30_000))).await;
            fault.strike(&mut stack, &mut pair, &mut random).await;
        };
        during(story, if hides_changes { &mut gapped } else { &mut whole }, &mut churn).await;
        if hides_changes {
            delivered(&gapped, &mut feeds).await;
        }
        *dealt.entry(fault).or_default() += 1;
        println!("{}  after {fault:?}", levels.sample(started.elapsed(), &mut elder).await);
    }

    delivered(&whole, &mut feeds).await;
    pair.stop().await;
    elder.terminate().await;
    println!("faults: {dealt:?}\nPods made: {}", churn.made());
    for (instance, feed) in ["pair", "elder"].iter().zip(&mut feeds) {
        let (whole, gapped) = (whole.audit(feed).await, gapped.audit(feed).await);
        let gaps = feed.of_type("stream.gap").await.len();
        println!("{instance}: {whole}\n{instance}, around restarts of the API server: {gapped}, {gaps} gaps reported");
        whole.assert_exact();
        if dealt.contains_key(&Fault::ApiServerRestart) {
            gapped.assert_exact_across_gap();
            assert!(gaps > 0 || gapped.total(|tally| tally.lost) == 0, "changes were hidden and no gap says so");
        }
    }
    levels.assert_level();
}

/// Writes gently for as long as `story` takes. A write is never cancelled, so the load knows of every one.
async fn during(story: impl Future<Output = ()>, load: &mut Load, churn: &mut Churn) {
    let is_over = Cell::new(false);
    let story = async {
        story.await;
        is_over.set(true);
    };
    let writer = async {
        while !is_over.get() {
            tokio::join!(load.write(1), churn.keep_pace(), sleep(BETWEEN_WRITES));
        }
    };
    tokio::join!(story, writer);
}

async fn delivered(load: &Load, feeds: &mut [Feed]) {
    for feed in feeds {
        load.delivered(feed).await;
    }
}
