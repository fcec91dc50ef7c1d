//! One stored state and one stretch of the cluster's history, told several times over, as after crashes.
//!
//! Consumers drop repeats by id. So each telling must give a change the same id, and no id may stand for two contents.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use fastrand::Rng;
use kubeweir_engine::{Batch, Engine, Settings, StreamId};
use kubeweir_record::RecordType;
use kubeweir_standin::{Cluster, START, deployment, namespace, service};
use kubeweir_wire::{Frame, Kind, ListCause, Object, Resource, Scope, Time};
use serde_json::Value;

use crate::checks::content;
use crate::truth::Truth;
use crate::weather::Setup;
use crate::world::{ROUTED_SERVICE, WORKLOAD, World};

const SEEDS: u64 = 800;
const WINDOW: Duration = Duration::from_secs(6);
const SNAPSHOT_EVERY: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, PartialEq)]
enum Means {
    Watch,
    List,
}

/// Carries on from `state` at `start`, catches up with the cluster, and runs until `end`. Returns the records and the
/// state after them.
fn tell(
    resources: &[Resource],
    state: &[u8],
    cluster: &Cluster,
    means: Means,
    start: Time,
    end: Time,
) -> (Vec<Value>, Vec<u8>) {
    let settings = Settings {
        window: WINDOW,
        settle: Setup::SETTLE,
        startup: Some(Setup::STARTUP),
        stuck_after: Some(Setup::STUCK_AFTER),
        snapshot_every: Some(SNAPSHOT_EVERY),
        heartbeat_every: None,
        ..Settings::new("model", resources.iter().copied().map(Scope::all).collect())
    };
    let mut engine = Engine::restore(settings, [1; 16], state).expect("its own state");
    for (index, &resource) in resources.iter().enumerate() {
        let frames = match engine
            .position(StreamId(index))
            .filter(|_| means == Means::Watch && Resource::PUBLISHED.contains(&resource))
        {
            Some(from) => {
                cluster.watch(resource, None, from).expect("nothing is compacted").map(|write| write.frame()).collect()
            }
            None => list(cluster, resource),
        };
        frames.into_iter().chain([Frame::Current]).for_each(|frame| engine.accept(StreamId(index), frame, start));
    }
    let (mut batch, mut now) = (Batch::default(), start);
    while now < end {
        engine.advance(now, &mut batch);
        now = engine.next_deadline().map_or(end, |deadline| deadline.max(now));
    }
    engine.advance(end, &mut batch);
    let records = batch.messages().map(|message| serde_json::from_slice::<Value>(message.value).expect("it is JSON"));
    let mut records: Vec<_> = records.filter(|record| record["type"] != "stream.gap").collect();
    // A deletion settles from when it is seen, so the start decides whether the Service lives to see its next snapshot.
    let deleted = records.iter().filter(|record| record["type"] == "service.deleted");
    let deleted: Vec<_> = deleted.map(|record| record["object"]["name"].clone()).collect();
    records.retain(|record| record["type"] != "endpoints.snapshot" || !deleted.contains(&record["object"]["name"]));
    (records, engine.snapshot())
}

fn list(cluster: &Cluster, resource: Resource) -> Vec<Frame> {
    let page = cluster.list(resource, None, 0, "").expect("a list without a token");
    let objects = page.items.into_iter().map(|body| Frame::Listed(Object { kind: Kind::Resource(resource), body }));
    [Frame::ListStart(ListCause::Expired)].into_iter().chain(objects).chain([Frame::ListEnd(page.position)]).collect()
}

/// The records whose id only one of two tellings has, a line each.
fn differences(first: &[Value], second: &[Value]) -> String {
    let mut lines = String::new();
    for (sign, own, other) in [('-', first, second), ('+', second, first)] {
        let is_missing = |record: &&Value| other.iter().all(|other| other["id"] != record["id"]);
        lines.extend(own.iter().filter(is_missing).map(|record| format!("{sign} {record}\n")));
    }
    lines
}

/// A write that bears on outages, or one of the world's own.
fn act(world: &mut World, truth: &mut Truth, rng: &mut Rng, now: Time) {
    let routed = service(&format!("shop/{ROUTED_SERVICE}"));
    match rng.u8(..16) {
        0 | 1 => _ = world.cluster.apply(&deployment(&format!("shop/{WORKLOAD}")).replicas(rng.i32(0..2))),
        2 => _ = world.cluster.delete(&routed),
        3 => _ = world.cluster.apply(&routed),
        _ => world.act(truth, rng, now),
    }
}

/// Returns each type of record that was compared, by itself and with its severity and cause.
fn retell(seed: u64) -> BTreeSet<String> {
    let resources = if seed.is_multiple_of(2) { Resource::PUBLISHED } else { Resource::ALL };
    let tell = |state: &[u8], cluster: &Cluster, means, start, end| tell(resources, state, cluster, means, start, end);
    let (mut world, mut truth, mut rng) = (World::new(), Truth::default(), Rng::with_seed(seed));
    let (mut now, mut state, second) = (START, Vec::new(), Duration::from_secs(1));
    for _ in 0..rng.u8(..12) {
        (0..4).for_each(|_| act(&mut world, &mut truth, &mut rng, now));
        state = tell(&state, &world.cluster, Means::Watch, now, now + second).1;
        now = now + second;
    }
    let stored_at = world.cluster.position();
    let acts = if rng.bool() { 1 } else { rng.u8(..16) };
    (0..acts).for_each(|_| act(&mut world, &mut truth, &mut rng, now));
    let is_one_write = world.cluster.position().get() <= stored_at.get() + 1;

    // Every stored window has ended by the first start, or repeats would be folded differently.
    let (soon, later, end) = (now + 3 * WINDOW, now + 4 * WINDOW + second / 7, now + SNAPSHOT_EVERY);
    let [watched, listed] = [Means::Watch, Means::List].map(|means| tell(&state, &world.cluster, means, soon, end).0);
    world.cluster.apply(&namespace("unrelated"));
    // The snapshots of a first start's later rounds count from that start, which is stored with its first records.
    let is_comparable = |record: &Value| !state.is_empty() || record["initial"] == true;
    let comparable = |records: &[Value]| Vec::from_iter(records.iter().filter(|record| is_comparable(record)).cloned());
    for (means, first) in [(Means::Watch, &watched), (Means::List, &listed)] {
        let again = tell(&state, &world.cluster, means, later, end).0;
        assert_eq!(differences(&comparable(first), &comparable(&again)), "", "seed {seed}: told again later");
    }
    if is_one_write {
        assert_eq!(differences(&watched, &listed), "", "seed {seed}: told by a watch and by a list");
    }
    let mut contents = HashMap::new();
    for record in watched.iter().chain(&listed) {
        let said = content(record.clone());
        assert_eq!(*contents.entry(&record["id"]).or_insert_with(|| said.clone()), said, "seed {seed}");
    }
    let names = |record: &Value| {
        let words = [&record["type"], &record["severity"], &record["service"]["cause"]];
        let words: Vec<_> = words.into_iter().filter_map(Value::as_str).collect();
        [words[0].to_owned(), words.join(" ")]
    };
    comparable(&watched).iter().flat_map(names).collect()
}

#[test]
fn the_same_change_from_the_same_state_has_the_same_id_and_different_content_never_does() {
    let compared: BTreeSet<_> = (0..SEEDS).flat_map(retell).collect();
    let types = RecordType::ALL.iter().map(|record_type| record_type.name());
    let types = types.chain(["service.down info scaledToZero", "service.deleted warning"]);
    let missed: Vec<_> = types.filter(|name| !name.starts_with("stream.") && !compared.contains(*name)).collect();
    assert!(missed.is_empty(), "no seed made any of {missed:?}");
}
