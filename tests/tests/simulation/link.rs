//! One real watch machine, and the API server's end of its connection.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;
use kubeweir_standin::{Cluster, encode};
use kubeweir_watch::{Failure, Input, Machine, Request};
use kubeweir_wire::{Frame, Position, Resource, Time};

use crate::sightings::Reader;
use crate::truth::Truth;
use crate::weather::{Setup, Weather};

/// All that a process meets outside itself, Kafka aside.
pub(crate) struct Surroundings<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) truth: &'a mut Truth,
    pub(crate) weather: Weather,
    pub(crate) rng: &'a mut Rng,
    pub(crate) now: Instant,
}

enum Connection {
    Asked(Request),
    /// `backlog` counts the writes from before a resumed watch probed the server, which may come slowly.
    Watching {
        read_to: Position,
        unsent: VecDeque<Bytes>,
        backlog: usize,
        opened: Instant,
        ends: Instant,
    },
    /// A 200 that carries nothing, in place of a 410.
    Empty {
        closes: Instant,
    },
    Silent,
}

pub(crate) struct Link {
    resource: Resource,
    expires_in_silence: bool,
    reader: Reader,
    machine: Machine,
    connection: Connection,
    /// What the frames so far have said.
    position: Option<Position>,
    is_current: bool,
    probed: Position,
    /// The latest version among the objects of the list under way.
    newest_listed: Option<Position>,
    frames: Vec<Frame>,
}

impl Link {
    pub(crate) fn new(
        resource: Resource,
        position: Option<Position>,
        setup: Setup,
        around: &mut Surroundings<'_>,
    ) -> Self {
        let machine = Machine::new(resource, position, around.rng.u64(..), around.now);
        Self {
            resource,
            expires_in_silence: setup.expires_in_silence,
            reader: around.truth.sightings.start_reading(resource, position),
            machine,
            connection: Connection::Silent,
            position,
            is_current: false,
            probed: Position::new(0),
            newest_listed: None,
            frames: Vec::new(),
        }
    }

    pub(crate) fn is_really_current(&self) -> bool {
        self.is_current && matches!(self.connection, Connection::Watching { .. })
    }

    pub(crate) fn stalled(&mut self, now: Instant) {
        self.machine.stalled(now);
        self.is_current = false;
    }

    pub(crate) fn cut(&mut self, now: Instant) {
        self.machine.accept(Input::Broken(Failure::Connection("reset".to_owned())), now);
        self.is_current = false;
    }

    /// Lets requests and answers pass until one has to wait, and returns the frames that came of them.
    pub(crate) fn pump(&mut self, around: &mut Surroundings<'_>, clock: Time) -> Vec<Frame> {
        loop {
            if let Some(request) = self.machine.request(around.now) {
                self.connection = Connection::Asked(request);
            }
            if !self.machine.is_in_flight() {
                break;
            }
            if around.weather.silence.strikes(around.rng) {
                self.connection = Connection::Silent;
            }
            match &self.connection {
                Connection::Asked(request) if !self.lags(false, around) => self.answer(request.clone(), around),
                Connection::Watching { .. } => {
                    self.stream(around);
                    if self.machine.is_in_flight() {
                        break;
                    }
                }
                &Connection::Empty { closes } if closes <= around.now => self.end_at(closes, around),
                Connection::Asked(_) | Connection::Empty { .. } | Connection::Silent => break,
            }
        }
        self.machine.tick(around.now);
        self.follow(around);
        let complete_until = self.machine.take_complete_until().map(|instant| clock - (around.now - instant));
        self.frames.extend(complete_until.map(Frame::CompleteUntil));
        std::mem::take(&mut self.frames)
    }

    /// A connection that has caught up has no lag, or no timer could be blamed for a false alarm.
    fn lags(&self, has_backlog: bool, around: &mut Surroundings<'_>) -> bool {
        (has_backlog || !self.is_current) && around.weather.api_delay.strikes(around.rng)
    }

    fn answer(&mut self, request: Request, around: &mut Surroundings<'_>) {
        if around.weather.api_fault.strikes(around.rng) {
            return match around.rng.choice([0, 401, 403, 429, 500, 503]) {
                Some(code @ 1..) => self.respond(code, encode::status(code, "fault"), around),
                _ => self.cut(around.now),
            };
        }
        match request {
            Request::Probe => {
                self.probed = around.cluster.position();
                self.respond(200, encode::list_page(self.resource, around.cluster.position(), "", []), around);
            }
            Request::Page { token, .. } => self.page(token.as_deref(), around),
            Request::Watch { from, .. } if self.expires_in_silence && self.is_forgotten(from, around) => {
                // The first such watch passes for current after a quiet second, which would mislead a timer. Real
                // servers do this only to Events, which have no timers.
                let millis = if self.resource == Resource::Events { around.rng.u64(..9000) } else { 0 };
                self.give(Input::Head { status: 200, retry_after: None }, around);
                self.connection = Connection::Empty { closes: around.now + Duration::from_millis(millis) };
            }
            Request::Watch { from, .. } if self.is_forgotten(from, around) && around.rng.bool() => {
                self.respond(410, encode::status(410, "expired"), around);
            }
            Request::Watch { from, timeout } => {
                let missed = around.cluster.watch(self.resource, None, from).into_iter().flatten();
                let missed = missed.filter(|write| write.position <= self.probed).count();
                let backlog = if self.is_current { 0 } else { missed };
                self.give(Input::Head { status: 200, retry_after: None }, around);
                let (opened, ends) = (around.now, around.now + timeout);
                self.connection =
                    Connection::Watching { read_to: from, unsent: VecDeque::new(), backlog, opened, ends };
            }
        }
    }

    fn is_forgotten(&self, position: Position, around: &Surroundings<'_>) -> bool {
        around.cluster.watch(self.resource, None, position).is_err()
    }

    /// A server may send fewer objects than were asked for, which makes even these short lists long.
    fn page(&mut self, token: Option<&str>, around: &mut Surroundings<'_>) {
        match around.cluster.list(self.resource, None, around.rng.usize(1..5), token.unwrap_or_default()) {
            Ok(page) if page.position > around.cluster.position() => {
                self.respond(500, encode::status(500, "a future revision"), around);
            }
            Ok(page) => {
                if token.is_none() && !self.resource.is_context() {
                    around.truth.listed(self.resource, self.position, page.position);
                }
                self.respond(200, page.encode(), around);
            }
            Err(_) => self.respond(410, encode::status(410, "expired"), around),
        }
    }

    fn stream(&mut self, around: &mut Surroundings<'_>) {
        let Connection::Watching { read_to, unsent, backlog, opened, ends } = &mut self.connection else { return };
        match around.cluster.watch(self.resource, None, *read_to) {
            Ok(writes) => {
                unsent.extend(writes.map(|write| write.watch_frame()));
                *read_to = around.cluster.position().max(*read_to);
                if self.resource != Resource::Events && around.rng.u8(..32) == 0 {
                    unsent.push_back(encode::bookmark_frame(self.resource, *read_to));
                }
            }
            Err(_) => unsent.push_back(encode::error_frame(410, "expired")),
        }
        // A reader that has been behind for this long is slow, and falls behind on what is new as well.
        if *backlog > 0 && around.now > *opened + Duration::from_secs(1) {
            *backlog = unsent.len();
        }
        let (ends, mut frames, mut left) = (*ends, std::mem::take(unsent), std::mem::take(backlog));
        while let Some(frame) = frames.pop_front() {
            if around.weather.api_fault.strikes(around.rng) {
                return self.break_at(&frame, around);
            }
            let split = around.rng.usize(1..=frame.len());
            self.give(Input::Chunk(frame.slice(..split)), around);
            self.give(Input::Chunk(frame.slice(split..)), around);
            left = left.saturating_sub(1);
            if !frames.is_empty() && self.lags(left > 0, around) {
                if let Connection::Watching { unsent, backlog, .. } = &mut self.connection {
                    (*unsent, *backlog) = (frames, left);
                }
                return;
            }
        }
        if around.now >= ends {
            self.end_at(ends, around);
        }
    }

    /// Ends the watch on time, though a long step has gone past it.
    fn end_at(&mut self, time: Instant, around: &mut Surroundings<'_>) {
        self.machine.accept(Input::End, time);
        self.follow(around);
    }

    fn break_at(&mut self, frame: &Bytes, around: &mut Surroundings<'_>) {
        let last_words = match around.rng.u8(..4) {
            0 => Bytes::new(),
            1 => frame.slice(..frame.len() / 2),
            2 => encode::error_frame(500, "fault"),
            _ => Bytes::from_static(b"\xff\xff\xff\xff"),
        };
        self.give(Input::Chunk(last_words), around);
        self.give(Input::End, around);
    }

    fn respond(&mut self, status: u16, body: Bytes, around: &mut Surroundings<'_>) {
        let retry_after = (status == 429).then_some(Duration::from_secs(1));
        for input in [Input::Head { status, retry_after }, Input::Chunk(body), Input::End] {
            self.give(input, around);
        }
    }

    fn give(&mut self, input: Input, around: &mut Surroundings<'_>) {
        self.machine.accept(input, around.now);
        self.follow(around);
    }

    fn follow(&mut self, around: &mut Surroundings<'_>) {
        for frame in self.machine.take_frames() {
            match &frame {
                Frame::Changed(_, object) => {
                    self.position = object.position().ok();
                    around.truth.sightings.watched(self.reader, self.position.expect("every write has a version"));
                }
                Frame::ListStart(_) => self.newest_listed = None,
                Frame::Listed(object) => self.newest_listed = self.newest_listed.max(object.position().ok()),
                Frame::Bookmark(position) => self.position = Some(*position),
                Frame::ListEnd(position) => {
                    let from = self.position.replace(*position);
                    let differs = from.is_some_and(|from| around.truth.compared(self.resource, from, *position));
                    around.truth.sightings.listed(self.reader, *position, self.newest_listed, differs);
                }
                Frame::Current => self.is_current = true,
                Frame::Interrupted => self.is_current = false,
                _ => {}
            }
            self.frames.push(frame);
        }
    }
}
