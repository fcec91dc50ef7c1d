//! The model log, the faults of all its clients, and what becomes of its losses.

use std::cell::{Cell, RefCell};
use std::rc::Weak;

use fastrand::Rng;
use kubeweir_kafka::model::{Fault, ModelLog};

use crate::narrate;
use crate::process::Outlet;
use crate::weather::{Chance, Weather};

#[derive(Default)]
pub(crate) struct Kafka {
    pub(crate) log: ModelLog,
    pub(crate) weather: Cell<Weather>,
    pub(crate) is_away: Cell<bool>,
    /// A writer that was replaced and has woken. It may get a turn in the middle of any other's call.
    pub(crate) rival: RefCell<Weak<RefCell<Outlet>>>,
    /// How many calls have met a fault.
    pub(crate) faults: Cell<usize>,
    pub(crate) losses: RefCell<Losses>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Losses {
    pub(crate) count: usize,
    /// The writer that has last been able to look at the log, and how many losses there had been by then.
    audited: Option<(u16, usize)>,
    /// A loss came, and the writer of the time died before it could look.
    pub(crate) has_gone_unnoticed: bool,
    /// A writer has started from less state than its predecessor had committed.
    pub(crate) has_started_over: bool,
}

impl Losses {
    /// Notes that `writer` has looked at the log undisturbed, and has stored what it found.
    pub(crate) fn audited_by(&mut self, writer: u16) {
        self.passed_to(writer);
        self.audited = Some((writer, self.count));
    }

    /// Notes that `writer` is the one to notice from now on.
    pub(crate) fn passed_to(&mut self, writer: u16) {
        let (last_writer, count) = self.audited.map_or((None, 0), |(writer, count)| (Some(writer), count));
        self.has_gone_unnoticed |= last_writer != Some(writer) && self.count > count;
        self.has_started_over |= self.has_gone_unnoticed;
    }
}

impl Kafka {
    pub(crate) fn fault(&self, rng: &mut Rng) -> Option<Fault> {
        let (weather, rival) = (self.weather.get(), self.rival.borrow().upgrade());
        if let Some(mut rival) = rival.as_ref().and_then(|rival| rival.try_borrow_mut().ok())
            && rng.u8(..6) == 0
        {
            rival.commit();
        }
        if Chance(weather.broker_loss.0 / 16.0).strikes(rng) {
            self.lose(rng);
        }
        let fault = if Chance(weather.crash.0 / 8.0).strikes(rng) {
            Some(Fault::Crash)
        } else if self.is_away.get() {
            Some(Fault::Fail)
        } else if weather.broker_fault.strikes(rng) {
            rng.choice([Fault::Fail, Fault::Unknown, Fault::Unknown, Fault::Slow, Fault::Refuse, Fault::Throttle])
        } else {
            None
        };
        self.faults.update(|faults| faults + usize::from(fault.is_some()));
        fault
    }

    pub(crate) fn lose(&self, rng: &mut Rng) {
        let (records, state) = (rng.usize(..12) * usize::from(rng.bool()), rng.u64(..12) * u64::from(rng.bool()));
        if rng.u8(..8) == 0 {
            narrate!("  Kafka: the state topic is replaced");
            self.log.replace_state_topic();
        } else if self.log.lose_tails(records, state) {
            narrate!("  Kafka: loses {records} records and {state} offsets of the state");
        } else {
            return;
        }
        self.faults.update(|faults| faults + 1);
        self.losses.borrow_mut().count += 1;
    }
}
