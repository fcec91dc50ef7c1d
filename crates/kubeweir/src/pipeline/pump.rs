//! Drives the engine: tells it what arrived and what time it is, and seals its batches for the sink.
//!
//! The pump wakes for frames, for the engine's next deadline and to seal. With none of those it sleeps.

use std::future::poll_fn;
use std::ops::ControlFlow;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use kubeweir_engine::{Batch, Engine, Gauges};
use kubeweir_wire::Time;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Sink;
use super::streams::Streams;
use crate::telemetry::{Meter, Status, count_routes, metrics, show_gauges};

/// A wake-up or a pause longer than this means that the watches may be behind.
const LATE: Duration = Duration::from_millis(500);

pub(crate) struct Pump<'a> {
    engine: Engine,
    streams: Streams,
    meter: &'a mut Meter,
    batch: Batch,
    next_seal: Instant,
    /// When the pump should next be reading, at the latest.
    expected: Option<Time>,
}

/// What the pump waits for besides its sink.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
    /// The engine has more to do.
    Nothing,
    Frames,
    FramesUntil(Instant),
    /// Unread watches stop reading their sockets, and the API server keeps the changes.
    Room,
}

impl<'a> Pump<'a> {
    pub(crate) fn start(engine: Engine, status: &Status, meter: &'a mut Meter) -> Self {
        let streams = Streams::start(status, &engine);
        Self { engine, streams, meter, batch: Batch::default(), next_seal: Instant::now(), expected: None }
    }

    /// Runs until the sink ends, or until `stop`: then all that is pending has been submitted, and the caller drains
    /// the sink. Cancel-safe.
    pub(crate) async fn run<S: Sink>(&mut self, sink: &mut S, stop: &CancellationToken) -> ControlFlow<S::End> {
        let mut stopped = pin!(stop.cancelled());
        let mut alarm = pin!(sleep_until(Instant::now()));
        let paused = metrics::PAUSED.plain();
        loop {
            let wait = self.turn(sink);
            paused.set(u8::from(wait == Wait::Room));
            if let Wait::FramesUntil(deadline) = wait
                && deadline != alarm.deadline()
            {
                alarm.as_mut().reset(deadline);
            }
            tokio::select! {
                biased;
                () = &mut stopped => break,
                progress = sink.progress() => progress?,
                () = poll_fn(|cx| self.poll_frames(cx)), if matches!(wait, Wait::Frames | Wait::FramesUntil(_)) => {}
                () = &mut alarm, if matches!(wait, Wait::FramesUntil(_)) => {}
                () = yield_now(), if wait == Wait::Nothing => {}
            }
        }
        let finish = if S::STORES_STATE { Engine::hand_over } else { Engine::finish };
        finish(&mut self.engine, SystemTime::now().into(), &mut self.batch);
        self.seal(sink);
        ControlFlow::Continue(())
    }

    /// Submits what is pending, and returns the state to carry on from. Frames that are still queued are read again.
    pub(crate) fn suspend(mut self, sink: &mut impl Sink) -> Vec<u8> {
        self.seal(sink);
        self.engine.snapshot()
    }

    fn turn<S: Sink>(&mut self, sink: &mut S) -> Wait {
        if !sink.has_room() {
            let now = Time::from(SystemTime::now());
            self.expected = Some(self.expected.map_or(now, |expected| expected.min(now)));
            return Wait::Room;
        }
        let now = self.now();
        // Whatever woke the pump, what is waiting goes first: it may be the context that a held frame is about to give
        // up on, or the recovery that cancels a timer.
        _ = self.streams.poll_into(&mut self.engine, now, &mut Context::from_waker(Waker::noop()));
        self.streams.catch_up(&mut self.engine, now);
        self.engine.advance(now, &mut self.batch);

        let (instant, is_full) = (Instant::now(), self.batch.is_full());
        let seal_at = Some(self.next_seal).filter(|next_seal| instant < *next_seal);
        if seal_at.is_none() {
            self.next_seal = instant + S::PACE;
            show_gauges(&self.engine.gauges());
        }
        if seal_at.is_none() || is_full {
            self.seal(sink);
        }
        if is_full {
            self.expected = Some(now);
            return Wait::Nothing;
        }
        let deadline = self.engine.next_deadline().into_iter().chain(self.streams.next_deadline()).min();
        self.expected = deadline.map(|deadline| deadline.max(now));
        let timer_at = deadline.map(|deadline| instant + deadline.since(now));
        seal_at.into_iter().chain(timer_at).min().map_or(Wait::Frames, Wait::FramesUntil)
    }

    fn poll_frames(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let now = self.now();
        self.streams.poll_into(&mut self.engine, now, cx)
    }

    /// Reads the clock, and stops the timers if it shows that the pump was held up.
    fn now(&mut self) -> Time {
        let now = Time::from(SystemTime::now());
        if self.expected.take_if(|expected| now.since(*expected) > LATE).is_some() {
            self.streams.fall_behind(&mut self.engine, now);
        }
        now
    }

    fn seal(&mut self, sink: &mut impl Sink) {
        self.meter.count(&self.batch.tally);
        count_routes(&self.batch.tally, &self.engine.settings().routes);
        // A batch with records leaves with its tally. One without may stay, and must not be counted again.
        if self.batch.is_empty() {
            self.batch.clear();
        }
        sink.submit(&mut self.batch, &mut self.engine);
    }
}

impl Drop for Pump<'_> {
    /// A standby must not go on reporting the outages that it knew of as leader.
    fn drop(&mut self) {
        show_gauges(&Gauges::default());
        metrics::PAUSED.plain().set(0);
        metrics::BUFFER.plain().set(0);
    }
}
