//! Prints the records of three starts from nothing: a first start, one after a reset, and one after a damaged state.
//!
//! Each Deployment's Events show one way in which the later starts could count them wrongly.

use std::io::{self, Write};
use std::time::Duration;

use kubeweir_engine::{Batch, Engine, Settings, StreamId};
use kubeweir_standin::{Cluster, Draft, Event, START, event};
use kubeweir_wire::{Frame, Kind, ListCause, Object, Resource, Scope, Time};

fn main() -> io::Result<()> {
    let (mut cluster, mut batch) = (Cluster::new(), Batch::default());
    let mut engine = start(&cluster, at(0), false, &mut batch);
    let mut watch = |cluster: &mut Cluster, engine: &mut Engine, second, writes: &[Draft<Event>]| {
        for write in writes {
            let from = cluster.position();
            cluster.apply(&write.clone().at(at(second)));
            let seen = cluster.watch(Resource::Events, None, from).expect("nothing is compacted");
            seen.for_each(|write| engine.accept(StreamId(0), write.frame(), at(second)));
        }
        engine.advance(at(second), &mut batch);
    };
    let early = [("steady", 5), ("rising", 3), ("expired", 4), ("recreated", 5), ("rewritten", 2), ("unsent", 1)];
    watch(&mut cluster, &mut engine, 1, &early.map(|(workload, count)| failure(workload, 0, count)));
    // The second of these is folded into the record of the third.
    watch(&mut cluster, &mut engine, 2, &[0, 1, 2].map(|number| failure("several", number, number + 2)));
    watch(&mut cluster, &mut engine, 70, &[failure("unsent", 0, 3)]);
    watch(&mut cluster, &mut engine, 71, &[failure("unsent", 0, 6)]);

    cluster.delete(&failure("expired", 0, 4));
    cluster.delete(&failure("recreated", 0, 5));
    let unwatched = [
        failure("rising", 0, 8),
        failure("recreated", 0, 7).uid("second"),
        failure("rewritten", 0, 6).first_seen(at(100)),
        failure("several", 3, 5),
        failure("new", 0, 2),
    ];
    unwatched.into_iter().for_each(|write| _ = cluster.apply(&write.at(at(100))));
    start(&cluster, at(200), false, &mut batch);
    cluster.apply(&failure("rising", 0, 10).at(at(86_000)));
    start(&cluster, at(90_000), true, &mut batch);

    let mut out = io::stdout().lock();
    batch.messages().try_for_each(|message| out.write_all(&[message.value, b"\n"].concat()))
}

fn at(second: u64) -> Time {
    START + Duration::from_secs(second)
}

fn failure(workload: &str, number: i32, count: i32) -> Draft<Event> {
    event("Failed")
        .on("Deployment", &format!("shop/{workload}"))
        .named(&format!("shop/{workload}.{number}"))
        .count(count)
}

fn start(cluster: &Cluster, now: Time, is_damaged: bool, batch: &mut Batch) -> Engine {
    let mut engine = Engine::new(Settings::new("test", vec![Scope::all(Resource::Events)]), [0; 16]);
    if is_damaged {
        engine.declare_loss(None);
    }
    let page = cluster.list(Resource::Events, None, 0, "").expect("a list without a token");
    let kind = Kind::Resource(Resource::Events);
    let listed = page.items.into_iter().map(|body| Frame::Listed(Object { kind, body }));
    let frames = [Frame::ListStart(ListCause::First)]
        .into_iter()
        .chain(listed)
        .chain([Frame::ListEnd(page.position), Frame::Current]);
    frames.for_each(|frame| engine.accept(StreamId(0), frame, now));
    engine.finish(now, batch);
    engine
}
