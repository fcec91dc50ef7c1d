//! List, then watch, for ever: what to ask for next, and what each answer means. No I/O and no clock.
//!
//! ```text
//!    ┌──▶ list ──last page──▶ watch ──410, empty watches, or stuck───┐
//!    │                        ▲   │ ends or fails                    │
//!    │                        │   ▼                                  │
//!    ├──ahead of the server── probe ◀── a stored position            │
//!    └───────────────────────────────────────────────────────────────┘
//! ```

mod completeness;
mod failures;
mod interim;
mod list;
mod output;
mod stream;
mod suspicion;

use std::mem;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kubeweir_wire::{Frame, ListCause, Page, Position, Resource};

use self::completeness::Completeness;
use self::failures::refusal;
use self::interim::Interim;
use self::output::Output;
use self::stream::{Alarm, Break, Stream};
use self::suspicion::{Behind, EmptyWatches};
use crate::backoff::Backoff;
use crate::{Counters, Failure, Health, Request};

/// Events get no bookmarks, so the server ending a watch on time is the only proof that its connection was alive.
/// This is short enough to notice a dead one within the 75 s of history that a busy resource has.
const WATCH_SECONDS: RangeInclusive<u64> = 40..=50;
/// How far behind a watch may be and count as current: a renewal, a list or a backlog that takes no longer is no lag.
const TOLERATED_LAG: Duration = Duration::from_secs(1);
/// The server may queue a request for 15 s.
const ANSWER_LIMIT: Duration = Duration::from_secs(20);
/// The server gives itself a minute for a page.
const PAGE_LIMIT: Duration = Duration::from_secs(65);
/// A page past this is asked for again with half as many objects.
const MAX_PAGE_BYTES: usize = 128 << 20;

/// What became of the request in flight: a `Head`, any number of `Chunk`s and an `End`, or `Broken` at any point.
#[derive(Debug, Clone)]
pub enum Input {
    Head { status: u16, retry_after: Option<Duration> },
    Chunk(Bytes),
    End,
    Broken(Failure),
}

#[derive(Debug)]
enum Step {
    List { cause: ListCause, token: Option<String> },
    Probe { from: Position },
    Watch { from: Position, server: Position },
}

#[derive(Debug)]
enum Exchange {
    Due(Instant),
    Sent {
        watch_ends: Instant,
    },
    /// A page, a probe's answer or a refusal, which mean nothing until they are whole.
    Body {
        status: u16,
        retry_after: Option<Duration>,
        body: Vec<u8>,
    },
    Stream(Stream),
    /// A short watch between two pages.
    Interim {
        gives_up: Instant,
    },
}

/// The logic of one watch.
///
/// Send what [`request`](Self::request) returns, and [`accept`](Self::accept) what comes of it for as long as it
/// [`is_in_flight`](Self::is_in_flight). Call [`tick`](Self::tick) when there is nothing to read by the
/// [`deadline`](Self::deadline).
#[derive(Debug)]
pub struct Machine {
    resource: Resource,
    step: Step,
    exchange: Exchange,
    /// When the last request was sent.
    asked: Instant,
    heard: Instant,
    /// When the last list began, until a watch from its end has worked.
    list_began: Option<Instant>,
    listed_at: Option<Position>,
    /// What has changed since the list under way began.
    interim: Option<Interim>,
    page_size: u32,
    strikes: u32,
    empty_watches: EmptyWatches,
    behind: Behind,
    completeness: Completeness,
    backoff: Backoff,
    rng: fastrand::Rng,
    failure: Option<Failure>,
    /// The failure was a watch's, so a list that succeeds does not show that it is over.
    watch_failed: bool,
    out: Output,
    raw: Option<Vec<u8>>,
    counters: Counters,
}

impl Machine {
    /// Carries on from `resume`, or starts with a list. `seed` decides the jitter.
    pub fn new(resource: Resource, resume: Option<Position>, seed: u64, now: Instant) -> Self {
        Self {
            resource,
            step: resume.map_or(Step::List { cause: ListCause::First, token: None }, |from| Step::Probe { from }),
            exchange: Exchange::Due(now),
            asked: now,
            heard: now,
            list_began: None,
            listed_at: None,
            interim: None,
            // Events are small and many, and etcd counts all that remain for every page.
            page_size: if resource == Resource::Events { 2000 } else { 500 },
            strikes: 0,
            empty_watches: EmptyWatches::default(),
            behind: Behind::default(),
            completeness: Completeness::default(),
            backoff: Backoff::default(),
            rng: fastrand::Rng::with_seed(seed),
            failure: None,
            watch_failed: false,
            out: Output::resuming_at(resume),
            raw: None,
            counters: Counters::default(),
        }
    }

    /// Also keeps every object as a watch frame, for [`take_raw`](Self::take_raw).
    pub(crate) fn keeping_raw(self) -> Self {
        Self { raw: Some(Vec::new()), ..self }
    }

    /// The request to send now, if one is due. It replaces any earlier one.
    pub fn request(&mut self, now: Instant) -> Option<Request> {
        if !matches!(self.exchange, Exchange::Due(at) if at <= now) {
            return None;
        }
        if self.is_within_list()
            && let Some((watch, gives_up)) = self.interim.as_ref().and_then(|interim| interim.request(now))
        {
            self.exchange = Exchange::Interim { gives_up };
            return Some(watch);
        }
        let timeout = Duration::from_secs(self.rng.u64(WATCH_SECONDS));
        self.exchange = Exchange::Sent { watch_ends: now + timeout };
        (self.asked, self.heard) = (now, now);
        if matches!(self.step, Step::List { token: None, .. }) {
            (self.list_began, self.interim) = (Some(now), None);
        }
        Some(match &self.step {
            Step::List { token, .. } => Request::Page { limit: self.page_size, token: token.clone() },
            Step::Probe { .. } => Request::Probe,
            &Step::Watch { from, .. } => Request::Watch { from, timeout },
        })
    }

    /// Whether the next request is for a page of a list.
    pub(crate) fn is_listing(&self) -> bool {
        matches!(self.step, Step::List { .. })
    }

    /// Whether the next request is for a page after the first.
    pub(crate) fn is_within_list(&self) -> bool {
        matches!(self.step, Step::List { token: Some(_), .. })
    }

    /// Whether the last request is still wanted.
    pub fn is_in_flight(&self) -> bool {
        !matches!(self.exchange, Exchange::Due(_))
    }

    pub fn accept(&mut self, input: Input, now: Instant) {
        self.heard = now;
        if let Input::Chunk(chunk) = &input {
            self.counters.bytes += chunk.len() as u64;
        }
        match (input, &mut self.exchange) {
            (Input::Chunk(chunk), Exchange::Stream(stream)) => {
                match stream.read(chunk, now, &mut self.out, &mut self.raw) {
                    Ok(()) if stream.works => self.recover(),
                    Ok(()) => {}
                    Err(Break::Status(status)) => self.watch_refused(&status, status.code == 500, now),
                    Err(Break::Framing(error)) => self.strike(Failure::Unreadable(error.to_string()), now),
                }
            }
            (input, Exchange::Interim { .. }) => {
                if !self.interim.as_mut().is_some_and(|interim| interim.accept(input)) {
                    self.end_interim_watch(now);
                }
            }
            (Input::Chunk(chunk), Exchange::Body { body, .. }) if body.len() + chunk.len() <= MAX_PAGE_BYTES => {
                body.extend_from_slice(&chunk);
            }
            (Input::Chunk(_), Exchange::Body { .. }) => {
                self.page_size = self.page_size.div_ceil(2);
                self.fail(Failure::Unreadable(format!("a page is over {} MiB", MAX_PAGE_BYTES >> 20)), None, now);
            }
            (Input::Head { status, retry_after }, &mut Exchange::Sent { watch_ends }) => {
                self.exchange = match self.step {
                    Step::Watch { from, server, .. } if status == 200 => {
                        let is_doubted = self.empty_watches.casts_doubt();
                        Exchange::Stream(Stream::open(from, server, watch_ends, is_doubted, now, &mut self.out))
                    }
                    _ => Exchange::Body { status, retry_after, body: Vec::new() },
                };
            }
            (Input::End, Exchange::Body { status: 200, body, .. }) => {
                match Page::decode(mem::take(body).into(), self.resource) {
                    Ok(page) => self.page(page, now),
                    Err(error) => self.fail(Failure::not_a_list(&error), None, now),
                }
            }
            (Input::End, Exchange::Body { status, retry_after, body }) => {
                let status = refusal(*status, *retry_after, body);
                self.refused(&status, now);
            }
            (Input::End, Exchange::Stream(stream)) if stream.is_empty(now) => {
                self.ended_empty(Failure::EmptyWatch, now);
            }
            (Input::Broken(failure), Exchange::Stream(stream)) if stream.is_empty(now) => {
                self.ended_empty(failure, now);
            }
            (Input::End, Exchange::Stream(stream)) => match stream.finish() {
                Err(error) => self.strike(Failure::Connection(error.to_string()), now),
                Ok(()) if stream.works => {
                    let on_time = stream.is_on_time(now);
                    if on_time && let Some(idle) = stream.idle_at_end(now) {
                        self.completeness.nothing_missed_at(idle);
                    }
                    self.reopen(on_time, now);
                }
                // The frame may have been an ERROR, which would come again for ever.
                Ok(()) if stream.had_undecodable => {
                    self.strike(Failure::Unreadable("the watch ended on a broken frame".to_owned()), now);
                }
                Ok(()) => self.fail(Failure::EmptyWatch, None, now),
            },
            (Input::Broken(failure), Exchange::Sent { .. } | Exchange::Body { .. } | Exchange::Stream(_)) => {
                self.fail(failure, None, now);
            }
            // The rest of an answer that was given up on.
            _ => {}
        }
    }

    /// When `tick` or `request` next has something to do.
    pub fn deadline(&self) -> Instant {
        let deadline = self.exchange_deadline();
        self.out.renewal_deadline().map_or(deadline, |renewal| renewal.min(deadline))
    }

    /// Tells it that there has been nothing to read until `now`.
    pub fn tick(&mut self, now: Instant) {
        if self.out.renewal_deadline().is_some_and(|deadline| deadline <= now) {
            self.out.interrupted();
        }
        if now < self.exchange_deadline() {
            return;
        }
        let alarm = match &mut self.exchange {
            Exchange::Due(_) => return,
            Exchange::Interim { .. } => return self.end_interim_watch(now),
            Exchange::Sent { .. } | Exchange::Body { .. } => Some(Alarm::Dead),
            Exchange::Stream(stream) => stream.expire(self.heard, now, &mut self.out),
        };
        match alarm {
            Some(Alarm::Dead) => self.fail(Failure::Silent(now - self.heard), None, now),
            Some(Alarm::Reopen) => self.reopen(false, now),
            None => self.recover(),
        }
    }

    /// Tells it that back-pressure has kept anything from being read for a long while, until `now`.
    pub fn stalled(&mut self, now: Instant) {
        self.heard = now;
        self.out.interrupted();
        match (&mut self.exchange, &self.step) {
            (Exchange::Stream(stream), _) => stream.stalled(now),
            (_, &Step::Watch { from, .. }) => self.go(Step::Probe { from }, now),
            _ => {}
        }
    }

    pub fn take_frames(&mut self) -> Vec<Frame> {
        self.out.take()
    }

    /// A new time for a [`Frame::CompleteUntil`], if there is one. That frame goes after all that were taken so far.
    pub fn take_complete_until(&mut self) -> Option<Instant> {
        self.completeness.reached(self.out.position());
        self.completeness.take().filter(|_| !self.resource.is_context())
    }

    pub(crate) fn take_raw(&mut self) -> Vec<u8> {
        self.raw.as_mut().map(mem::take).unwrap_or_default()
    }

    /// What was counted since the last call.
    pub fn take_counters(&mut self) -> Counters {
        mem::take(&mut self.counters)
    }

    pub fn health(&self) -> Health {
        match (&self.failure, &self.step) {
            (Some(failure), _) => Health::Failing(failure.clone()),
            (None, Step::List { .. }) => Health::Listing,
            (None, _) if self.out.is_current() => Health::Current,
            (None, _) => Health::CatchingUp,
        }
    }

    fn exchange_deadline(&self) -> Instant {
        match (&self.exchange, &self.step) {
            (Exchange::Due(at) | Exchange::Interim { gives_up: at }, _) => *at,
            (Exchange::Stream(stream), _) => stream.deadline(self.heard),
            (_, Step::List { .. }) => self.heard + PAGE_LIMIT,
            _ => self.heard + ANSWER_LIMIT,
        }
    }

    fn reopen(&mut self, is_routine: bool, now: Instant) {
        if is_routine {
            self.strikes = 0;
            self.out.renewing(now + TOLERATED_LAG);
        } else {
            self.counters.reconnects += 1;
            self.out.interrupted();
        }
        self.leave_watch(now);
        self.exchange = Exchange::Due(now);
    }

    fn leave_watch(&mut self, now: Instant) {
        if matches!(&self.exchange, Exchange::Stream(stream) if !stream.is_empty(now)) {
            self.empty_watches.clear();
        }
        if let Step::Watch { from, .. } = self.step {
            let reached = self.out.position().unwrap_or(from);
            if reached != from {
                self.strikes = 0;
                self.backoff.reset();
            }
            self.step = Step::Probe { from: reached };
        }
    }

    fn relist(&mut self, cause: ListCause, now: Instant) {
        self.counters.relists += 1;
        self.watch_failed = false;
        self.empty_watches.clear();
        self.out.interrupted();
        self.go(Step::List { cause, token: None }, now);
    }

    #[inline]
    fn recover(&mut self) {
        self.failure = None;
        self.list_began = None;
        self.backoff.reset();
    }

    fn go(&mut self, step: Step, now: Instant) {
        self.step = step;
        self.exchange = Exchange::Due(now);
    }
}
