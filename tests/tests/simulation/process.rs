//! One run of kubeweir: the real engine and the real writer, wired as the daemon wires them.

use std::cell::{Cell, RefCell};
use std::mem;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use fastrand::Rng;
use kubeweir_engine::{Batch, Engine, FORMAT_VERSION, Settings, StreamId};
use kubeweir_kafka::model::{Fault, ModelBroker, ModelLog};
use kubeweir_kafka::protocol::{Stall, Writer};
use kubeweir_kafka::{Message, Owner, Records, Sealed, StateChange};
use kubeweir_wire::{Frame, Resource, Scope, Time};

use crate::link::{Link, Surroundings};
use crate::narrate;
use crate::weather::{Chance, Setup, Weather};
use crate::world::CONTEXT;

/// With this many batches waiting for Kafka, the watches are left unread.
const BUFFERED_BATCHES: usize = 4;

/// The model log, and what decides the faults of all its clients.
#[derive(Default)]
pub(crate) struct Kafka {
    pub(crate) log: ModelLog,
    pub(crate) weather: Cell<Weather>,
    pub(crate) is_away: Cell<bool>,
    /// A writer that was replaced and has woken. It may get a turn in the middle of any other's call.
    rival: RefCell<Weak<RefCell<Outlet>>>,
}

impl Kafka {
    fn fault(&self, rng: &mut Rng) -> Option<Fault> {
        let (weather, rival) = (self.weather.get(), self.rival.borrow().upgrade());
        if let Some(mut rival) = rival.as_ref().and_then(|rival| rival.try_borrow_mut().ok())
            && rng.u8(..6) == 0
        {
            rival.commit();
        }
        if Chance(weather.crash.0 / 8.0).strikes(rng) {
            Some(Fault::Crash)
        } else if self.is_away.get() {
            Some(Fault::Fail)
        } else if weather.broker_fault.strikes(rng) {
            rng.choice([Fault::Fail, Fault::Unknown, Fault::Unknown, Fault::Slow, Fault::Refuse])
        } else {
            None
        }
    }
}

struct EngineBatch(Batch);

impl Records for EngineBatch {
    fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        self.0.messages().map(|message| Message::new(message.key, message.value))
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}

struct Outlet {
    name: u16,
    writer: Writer<EngineBatch>,
    broker: ModelBroker,
    waiting: usize,
    is_superseded: bool,
}

impl Outlet {
    fn commit(&mut self) {
        if self.waiting == 0 || self.is_superseded {
            return;
        }
        let outcome = self.writer.commit(&mut self.broker).map(|commit| commit.batches.len());
        narrate!("  {}: commit {outcome:?}", self.name);
        self.waiting -= outcome.as_ref().unwrap_or(&0);
        self.is_superseded = outcome == Err(Stall::Superseded);
    }
}

struct Running {
    engine: Engine,
    links: Vec<Link>,
    batch: Batch,
    was_paused: bool,
}

pub(crate) struct Process {
    pub(crate) name: u16,
    setup: Setup,
    outlet: Rc<RefCell<Outlet>>,
    running: Option<Running>,
}

impl Process {
    pub(crate) fn new(setup: Setup, kafka: &Rc<Kafka>, rng: &mut Rng) -> Self {
        let owner = Owner { cluster: "model".to_owned(), cluster_uid: None, lease: "ops/kubeweir".to_owned() };
        let mut settings = kubeweir_kafka::Settings::new(Vec::new(), "records".to_owned(), owner, None, FORMAT_VERSION);
        settings.delivery = setup.delivery;
        let (name, writer) = (rng.u16(..), Writer::new(&settings, rng.u64(..)));
        let (mut broker, kafka, mut dice) = (kafka.log.client(setup.delivery), kafka.clone(), rng.fork());
        broker.inject(move |call| kafka.fault(&mut dice).inspect(|fault| narrate!("  {name}: {fault:?} at {call:?}")));
        let outlet = Outlet { name, writer, broker, waiting: 0, is_superseded: false };
        Self { name, setup, outlet: Rc::new(RefCell::new(outlet)), running: None }
    }

    pub(crate) fn has_ended(&self) -> bool {
        let outlet = self.outlet.borrow();
        outlet.is_superseded || outlet.broker.has_crashed()
    }

    /// Whether every watch is current, and all that they have said is committed.
    pub(crate) fn is_at_rest(&self) -> bool {
        let is_done = |running: &Running| {
            !running.was_paused
                && running.links.iter().all(Link::is_really_current)
                && running.engine.gauges().queued_frames == 0
                && running.batch.is_empty()
                && !running.engine.has_unsaved()
        };
        self.running.as_ref().is_some_and(is_done) && self.outlet.borrow().waiting == 0
    }

    pub(crate) fn renew_lease(&self) {
        self.outlet.borrow_mut().writer.lease_renewed();
    }

    pub(crate) fn wake(&mut self, kafka: &Kafka) {
        kafka.rival.replace(Rc::downgrade(&self.outlet));
        self.running.iter_mut().for_each(|running| running.was_paused = true);
    }

    pub(crate) fn cut_connections(&mut self, now: Instant) {
        self.running.iter_mut().flat_map(|running| &mut running.links).for_each(|link| link.cut(now));
    }

    /// Reads, thinks and writes once. `clock` is this machine's idea of the time.
    pub(crate) fn step(&mut self, around: &mut Surroundings<'_>, clock: Time) {
        if self.running.is_none() {
            self.running = self.open(around);
        }
        let Some(running) = &mut self.running else { return };
        let has_room = self.outlet.borrow().waiting < BUFFERED_BATCHES;
        if has_room {
            running.work(self.name, around, clock);
        } else {
            running.was_paused = true;
        }
        let is_calm = around.weather.is_calm();
        if has_room && (is_calm || around.rng.u8(..3) != 0) {
            self.seal(around.rng);
        }
        if is_calm || around.rng.u8(..4) != 0 {
            self.outlet.borrow_mut().commit();
        }
    }

    /// SIGTERM.
    pub(crate) fn stop(mut self, rng: &mut Rng, clock: Time) {
        if let Some(running) = &mut self.running {
            running.engine.finish(clock, &mut running.batch);
            self.seal(rng);
            self.outlet.borrow_mut().commit();
        }
    }

    fn open(&self, around: &mut Surroundings<'_>) -> Option<Running> {
        let outlet = &mut *self.outlet.borrow_mut();
        let restored = outlet.writer.open(&mut outlet.broker);
        narrate!("  {}: open {restored:?}", self.name);
        assert!(!matches!(&restored, Err(Stall::Failed(error)) if error.is_final()), "refused: {restored:?}");
        let context: &[_] = if self.setup.has_context { &CONTEXT } else { &[] };
        let resources = [Resource::PUBLISHED, context].concat();
        let settings = Settings {
            window: self.setup.window,
            settle: Setup::SETTLE,
            stuck_after: Setup::STUCK_AFTER,
            snapshot_every: Some(Duration::from_secs(40)),
            heartbeat_every: Some(Duration::from_secs(30)),
            ..Settings::new("model", resources.iter().copied().map(Scope::all).collect())
        };
        let state = restored.ok()?.state;
        let engine = Engine::restore(settings, around.rng.u128(..).to_le_bytes(), &state).expect("its own state");
        let link = |(index, resource)| Link::new(resource, engine.position(StreamId(index)), self.setup, around);
        let links = resources.into_iter().enumerate().map(link).collect();
        Some(Running { engine, links, batch: Batch::default(), was_paused: false })
    }

    fn seal(&mut self, rng: &mut Rng) {
        let Some(Running { engine, batch, .. }) = &mut self.running else { return };
        if batch.is_empty() && !engine.has_unsaved() {
            return;
        }
        narrate!("  {}: seals {} records", self.name, batch.messages().count());
        // The real rule would wait for a mebibyte of journal.
        let state = match rng.u8(..8) {
            0 => StateChange::Snapshot(engine.snapshot()),
            _ => StateChange::Journal(engine.journal()),
        };
        let mut outlet = self.outlet.borrow_mut();
        outlet.writer.push(Sealed { records: EngineBatch(mem::take(batch)), state });
        outlet.waiting += 1;
    }
}

impl Running {
    fn work(&mut self, name: u16, around: &mut Surroundings<'_>, clock: Time) {
        if mem::take(&mut self.was_paused) {
            self.links.iter_mut().for_each(|link| link.stalled(around.now));
        }
        for (index, link) in self.links.iter_mut().enumerate() {
            // Context comes on other connections, and may come second.
            if index == Resource::PUBLISHED.len() && around.rng.bool() {
                self.engine.advance(clock, &mut self.batch);
            }
            for frame in link.pump(around, clock) {
                match &frame {
                    Frame::Listed(object) => narrate!("  {name}: stream {index} lists {:?}", object.position()),
                    Frame::Changed(_, object) => narrate!("  {name}: stream {index} has {:?}", object.position()),
                    frame => narrate!("  {name}: stream {index} {frame:?}"),
                }
                self.engine.accept(StreamId(index), frame, clock);
            }
        }
        self.engine.advance(clock, &mut self.batch);
    }
}
