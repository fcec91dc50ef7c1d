//! Which faults a schedule has, and how often. Most are absent from any one, so that none hides the others.

use std::time::Duration;

use fastrand::Rng;
use kubeweir_kafka::Delivery;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Chance(pub(crate) f32);

impl Chance {
    pub(crate) fn strikes(self, rng: &mut Rng) -> bool {
        self.0 > 0.0 && rng.f32() < self.0
    }

    pub(crate) fn is_nil(self) -> bool {
        self.0 == 0.0
    }
}

/// The default is a calm.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Weather {
    /// `kill -9`, between two steps or at any call to the broker.
    pub(crate) crash: Chance,
    pub(crate) sigterm: Chance,
    /// The leader stops for long enough to be replaced, and later wakes.
    pub(crate) freeze: Chance,
    pub(crate) clock_jump: Chance,
    /// One call to the broker fails, or its answer is lost.
    pub(crate) broker_fault: Chance,
    pub(crate) broker_outage: Chance,
    /// Kafka loses the end of a topic, or the whole state topic, between two steps or at any call.
    pub(crate) broker_loss: Chance,
    /// A request is refused, or a watch breaks.
    pub(crate) api_fault: Chance,
    /// An answer, or the rest of a backlog, is left for the next step.
    pub(crate) api_delay: Chance,
    /// A connection stays open and says no more.
    pub(crate) silence: Chance,
    /// The API server forgets its history, which expires positions and pages.
    pub(crate) compaction: Chance,
    /// The cluster is put back from a backup.
    pub(crate) restore: Chance,
}

impl Weather {
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        if rng.u8(..10) == 0 {
            return Self::default();
        }
        let mut sometimes = |one_in: u8, most: f32| Chance(if rng.u8(..one_in) == 0 { most * rng.f32() } else { 0.0 });
        Self {
            crash: sometimes(2, 0.15),
            sigterm: sometimes(4, 0.1),
            freeze: sometimes(3, 0.1),
            clock_jump: sometimes(5, 0.1),
            broker_fault: sometimes(2, 0.08),
            broker_outage: sometimes(3, 0.1),
            api_fault: sometimes(2, 0.2),
            api_delay: sometimes(2, 0.6),
            silence: sometimes(8, 0.02),
            compaction: sometimes(2, 0.4),
            restore: sometimes(6, 0.3),
            broker_loss: sometimes(4, 0.1),
        }
    }

    pub(crate) fn is_calm(&self) -> bool {
        *self == Self::default()
    }

    /// Whether kubeweir can know the time and the present state, as its timers assume.
    pub(crate) fn is_honest(&self) -> bool {
        self.clock_jump.is_nil() && self.silence.is_nil() && self.restore.is_nil()
    }
}

/// How kubeweir and its API server are set up for a schedule.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Setup {
    pub(crate) delivery: Delivery,
    pub(crate) window: Duration,
    pub(crate) has_context: bool,
    /// The Services themselves are watched. They are never deleted, so one that has no slices is down.
    pub(crate) sees_services: bool,
    /// The first start is over before the faults begin.
    pub(crate) starts_in_calm: bool,
    /// The API server answers a forgotten position with an empty 200, and never with a 410. A calm does not end that.
    pub(crate) expires_in_silence: bool,
}

impl Setup {
    pub(crate) const SETTLE: Duration = Duration::from_secs(3);
    pub(crate) const STARTUP: Duration = Duration::from_secs(6);
    pub(crate) const STUCK_AFTER: Duration = Duration::from_secs(8);

    pub(crate) fn draw(seed: u64, rng: &mut Rng) -> Self {
        Self {
            // A further draw would give the seeds that once failed other stories.
            sees_services: seed % 5 == 2,
            delivery: if rng.u8(..6) == 0 { Delivery::AtLeastOnce } else { Delivery::ExactlyOnce },
            window: Duration::from_secs(if rng.u8(..4) == 0 { 0 } else { 6 }),
            has_context: rng.u8(..3) == 0,
            starts_in_calm: rng.u8(..4) != 0,
            expires_in_silence: rng.u8(..4) == 0,
        }
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.delivery == Delivery::ExactlyOnce
    }
}
