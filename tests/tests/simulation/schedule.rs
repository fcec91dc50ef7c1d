//! One seed's story: the cluster changes, time passes and faults strike, until a calm lets everything come to rest.

use std::rc::Rc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use kubeweir_kafka::model::Committed;
use kubeweir_standin::START;
use kubeweir_wire::Time;

use crate::kafka::{Kafka, Losses};
use crate::link::Surroundings;
use crate::narrate;
use crate::process::Process;
use crate::truth::{Occurrence, Truth};
use crate::weather::{Chance, Setup, Weather};
use crate::world::World;

const STEPS: usize = 40;
const STEP_MILLIS: [u64; 5] = [100, 300, 700, 1500, 4000];
const CALM_STEP: Duration = Duration::from_secs(5);
/// The longest that a silent connection, and then the slowest retry, can take.
const RECOVERY_LIMIT: Duration = Duration::from_secs(150);
pub(crate) const LONGEST_JUMP_SECONDS: i64 = 90;

pub(crate) struct Outcome {
    pub(crate) setup: Setup,
    pub(crate) weather: Weather,
    pub(crate) truth: Truth,
    pub(crate) stored_events: Vec<Occurrence>,
    /// What a `read_committed` consumer gets that is never behind.
    pub(crate) messages: Vec<Committed>,
    pub(crate) losses: Losses,
}

pub(crate) struct Schedule {
    rng: Rng,
    setup: Setup,
    world: World,
    backup: Option<World>,
    truth: Truth,
    kafka: Rc<Kafka>,
    leader: Option<Process>,
    /// A leader that has been replaced, and whether it has woken.
    deposed: Option<(Process, bool)>,
    began: Instant,
    elapsed: Duration,
    /// How far kubeweir's clock is off, now and at its furthest ahead, in seconds.
    skew: i64,
    most_skew: i64,
}

impl Schedule {
    pub(crate) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            setup: Setup::draw(seed, &mut rng),
            rng,
            world: World::new(),
            backup: None,
            truth: Truth::default(),
            kafka: Rc::default(),
            leader: None,
            deposed: None,
            began: Instant::now(),
            elapsed: Duration::ZERO,
            skew: 0,
            most_skew: 0,
        }
    }

    pub(crate) fn run(mut self) -> Outcome {
        let weather = Weather::draw(&mut self.rng);
        narrate!("{:?}\n{weather:?}", self.setup);
        for _ in 0..self.rng.u8(..10) {
            self.change_cluster();
        }
        if self.setup.starts_in_calm {
            self.come_to_rest();
            self.truth.start_is_over(self.time());
        }
        for _ in 0..STEPS {
            let millis = STEP_MILLIS[self.rng.usize(..STEP_MILLIS.len())];
            self.pass(Duration::from_millis(millis));
            for _ in 0..self.rng.u8(..3) {
                self.change_cluster();
            }
            self.strike(weather);
            self.work(weather);
        }

        self.skew = self.most_skew;
        self.come_to_rest();
        // Long enough for every window and timer, and then for what those have set off.
        for _ in 0..2 {
            self.pass(Setup::STUCK_AFTER + CALM_STEP);
            self.work(Weather::default());
        }
        self.come_to_rest();
        let (stored_events, messages) = (self.world.stored_events(), self.kafka.log.committed());
        let losses = *self.kafka.losses.borrow();
        Outcome { setup: self.setup, weather, truth: self.truth, stored_events, messages, losses }
    }

    fn time(&self) -> Time {
        START + self.elapsed
    }

    fn clock(&self) -> Time {
        Time::from_micros(self.time().as_micros() + self.skew * 1_000_000)
    }

    fn pass(&mut self, time: Duration) {
        self.elapsed += time;
        narrate!("at {:?}, with the clock {} s off", self.elapsed, self.skew);
    }

    fn change_cluster(&mut self) {
        let now = self.time();
        self.world.act(&mut self.truth, &mut self.rng, now);
    }

    fn strike(&mut self, weather: Weather) {
        let clock = self.clock();
        let rng = &mut self.rng;
        if let Some(leader) = self.leader.take_if(|_| weather.crash.strikes(rng)) {
            narrate!("  {}: killed", leader.name);
        }
        if let Some(leader) = self.leader.take_if(|_| weather.sigterm.strikes(rng)) {
            narrate!("  {}: SIGTERM", leader.name);
            leader.stop(rng, clock);
        }
        if let Some(leader) = self.leader.take_if(|_| weather.freeze.strikes(rng)) {
            narrate!("  {}: frozen", leader.name);
            self.deposed = Some((leader, false));
        }
        if weather.clock_jump.strikes(rng) {
            self.skew = rng.i64(-LONGEST_JUMP_SECONDS..=LONGEST_JUMP_SECONDS);
            self.most_skew = self.most_skew.max(self.skew);
        }
        let changes_mind = if self.kafka.is_away.get() { Chance(0.15) } else { weather.broker_outage };
        self.kafka.is_away.set(self.kafka.is_away.get() != changes_mind.strikes(rng));
        if weather.compaction.strikes(rng) {
            narrate!("  cluster: compacted");
            self.world.cluster.compact();
        }
        if rng.u8(..16) == 0 {
            self.kafka.log.compact();
        }
        if weather.broker_loss.strikes(rng) {
            self.kafka.lose(rng);
        }
        if weather.restore.strikes(rng) {
            self.back_up_or_restore();
        }
    }

    /// The cluster stays still after a restore until kubeweir has noticed. Once it has made up the versions that it
    /// lost, only the Lease tells it from the old one, and there is none here.
    fn back_up_or_restore(&mut self) {
        let Some(backup) = self.backup.take() else { return self.backup = self.world.backup() };
        narrate!("  cluster: restored to {}", backup.cluster.position());
        let now = self.time();
        self.world.restore(backup, &mut self.truth, now);
        self.leader.iter_mut().for_each(|leader| leader.cut_connections(self.began + self.elapsed));
        self.come_to_rest();
    }

    fn work(&mut self, weather: Weather) {
        self.kafka.weather.set(weather);
        let (clock, now) = (self.clock(), self.began + self.elapsed);
        let (cluster, truth, rng) = (&self.world.cluster, &mut self.truth, &mut self.rng);
        let around = &mut Surroundings { cluster, truth, weather, rng, now };

        if let Some((process, is_awake)) = &mut self.deposed {
            if !*is_awake && around.rng.u8(..4) == 0 {
                *is_awake = true;
                process.wake();
            }
            if *is_awake {
                // Safety must not rest on the Lease, so this one is sometimes told that it still has it.
                if around.rng.u8(..4) == 0 {
                    process.renew_lease();
                }
                process.step(around, clock);
            }
        }
        self.deposed.take_if(|(process, is_awake)| process.has_ended() || (*is_awake && around.rng.u8(..5) == 0));

        if self.leader.is_none() && (weather.is_calm() || around.rng.bool()) {
            self.leader = Some(Process::new(self.setup, &self.kafka, around.rng));
        }
        if let Some(leader) = &mut self.leader {
            leader.renew_lease();
            leader.step(around, clock);
            if weather.is_calm() || around.rng.bool() {
                leader.audit();
            }
        }
        self.leader.take_if(|leader| leader.has_ended());
    }

    fn come_to_rest(&mut self) {
        self.deposed = None;
        self.kafka.is_away.set(false);
        let limit = self.elapsed + RECOVERY_LIMIT;
        loop {
            self.work(Weather::default());
            if self.leader.as_ref().is_some_and(Process::is_at_rest) {
                return;
            }
            assert!(self.elapsed < limit, "kubeweir does not recover, though the faults have stopped");
            self.pass(CALM_STEP);
        }
    }
}
