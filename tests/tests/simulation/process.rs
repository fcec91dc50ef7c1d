//! One run of kubeweir: the real engine and the real writer, wired as the daemon wires them.

use std::cell::RefCell;
use std::mem;
use std::rc::Rc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use kubeweir_engine::{Batch, Engine, FORMAT_VERSION, Settings, StreamId};
use kubeweir_kafka::model::ModelBroker;
use kubeweir_kafka::protocol::{Stall, Writer};
use kubeweir_kafka::{Loss, Message, Owner, Records, Restored, Sealed, StateChange};
use kubeweir_wire::{Frame, Resource, Scope, Time};

use crate::kafka::Kafka;
use crate::link::{Link, Surroundings};
use crate::narrate;
use crate::weather::Setup;
use crate::world::CONTEXT;

/// With this many batches waiting for Kafka, the watches are left unread.
const BUFFERED_BATCHES: usize = 4;

struct EngineBatch(Batch);

impl Records for EngineBatch {
    fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        self.0.messages().map(|message| Message::new(message.key, message.value))
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}

pub(crate) struct Outlet {
    name: u16,
    writer: Writer<EngineBatch>,
    broker: ModelBroker,
    is_open: bool,
    waiting: usize,
    is_superseded: bool,
    unanswered: Vec<Loss>,
}

impl Outlet {
    pub(crate) fn commit(&mut self) {
        if !self.is_open || self.writer.is_idle() || self.is_superseded {
            return;
        }
        let outcome = self.writer.commit(&mut self.broker).map(|commit| commit.batches.len());
        narrate!("  {}: commit {outcome:?}", self.name);
        self.waiting -= outcome.as_ref().unwrap_or(&0);
        self.is_superseded = outcome == Err(Stall::Superseded);
        self.unanswered.extend(self.writer.take_loss());
    }

    fn audit(&mut self, kafka: &Kafka) {
        let faults = kafka.faults.get();
        self.writer.audit(&mut self.broker);
        if self.writer.is_idle() && kafka.faults.get() == faults {
            kafka.losses.borrow_mut().audited_by(self.name);
        }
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
    kafka: Rc<Kafka>,
    outlet: Rc<RefCell<Outlet>>,
    running: Option<Running>,
}

impl Process {
    pub(crate) fn new(setup: Setup, kafka: &Rc<Kafka>, rng: &mut Rng) -> Self {
        let owner = Owner { cluster: "model".to_owned(), cluster_uid: None, lease: "ops/kubeweir".to_owned() };
        let mut settings = kubeweir_kafka::Settings::new(Vec::new(), "records".to_owned(), owner, None, FORMAT_VERSION);
        settings.delivery = setup.delivery;
        let (name, writer) = (rng.u16(..), Writer::new(&settings, rng.u64(..)));
        let (mut broker, faulty, mut dice) = (kafka.log.client(setup.delivery), kafka.clone(), rng.fork());
        broker.inject(move |call| faulty.fault(&mut dice).inspect(|fault| narrate!("  {name}: {fault:?} at {call:?}")));
        let outlet =
            Outlet { name, writer, broker, is_open: false, waiting: 0, is_superseded: false, unanswered: Vec::new() };
        Self { name, setup, kafka: kafka.clone(), outlet: Rc::new(RefCell::new(outlet)), running: None }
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
        let outlet = self.outlet.borrow();
        self.running.as_ref().is_some_and(is_done) && outlet.writer.is_idle() && outlet.unanswered.is_empty()
    }

    pub(crate) fn renew_lease(&self) {
        self.outlet.borrow_mut().writer.lease_renewed();
    }

    pub(crate) fn wake(&mut self) {
        self.kafka.rival.replace(Rc::downgrade(&self.outlet));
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

    /// Looks whether Kafka still has everything.
    pub(crate) fn audit(&self) {
        self.outlet.borrow_mut().audit(&self.kafka);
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
        let services: &[_] = if self.setup.sees_services { &[Resource::Services] } else { &[] };
        let resources = [Resource::PUBLISHED, context, services].concat();
        let settings = Settings {
            window: self.setup.window,
            settle: Setup::SETTLE,
            startup: Some(Setup::STARTUP),
            stuck_after: Some(Setup::STUCK_AFTER),
            snapshot_every: Some(Duration::from_secs(40)),
            heartbeat_every: Some(Duration::from_secs(30)),
            ..Settings::new("model", resources.iter().copied().map(Scope::all).collect())
        };
        let Restored { state, loss, .. } = restored.ok()?;
        (outlet.is_open, outlet.unanswered) = (true, loss.into_iter().collect());
        let losses = &mut *self.kafka.losses.borrow_mut();
        losses.passed_to(self.name);
        losses.has_started_over |= loss.is_some() && state.is_empty();
        if losses.has_started_over {
            around.truth.started = None;
        }
        let engine = Engine::restore(settings, around.rng.u128(..).to_le_bytes(), &state).expect("its own state");
        let link = |(index, resource)| Link::new(resource, engine.position(StreamId(index)), self.setup, around);
        let links = resources.into_iter().enumerate().map(link).collect();
        Some(Running { engine, links, batch: Batch::default(), was_paused: false })
    }

    fn seal(&mut self, rng: &mut Rng) {
        let Some(Running { engine, batch, .. }) = &mut self.running else { return };
        let mut outlet = self.outlet.borrow_mut();
        let loss = outlet.unanswered.pop();
        if batch.is_empty() && !engine.has_unsaved() && loss.is_none() {
            return;
        }
        narrate!("  {}: seals {} records, answering {loss:?}", self.name, batch.messages().count());
        let state = match loss {
            Some(loss) => {
                engine.declare_loss(loss.since.map(Time::from_micros));
                StateChange::Mended(engine.snapshot())
            }
            // The real rule would wait for a mebibyte of journal.
            None if rng.u8(..8) == 0 => StateChange::Snapshot(engine.snapshot()),
            None => StateChange::Journal(engine.journal()),
        };
        let told_until = engine.told_until().map_or(0, |time| time.as_micros().max(0));
        outlet.writer.push(Sealed { records: EngineBatch(mem::take(batch)), state, told_until });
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
