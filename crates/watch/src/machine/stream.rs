//! One open watch: its frames, whether it has caught up, and how long it may stay silent.

use std::time::{Duration, Instant};

use bytes::Bytes;
use kubeweir_wire::{Frame, Framer, FramingError, Position, Status, WatchEvent};

use super::TOLERATED_LAG;
use super::output::{Output, position_of};
use super::suspicion::EMPTY_WITHIN;
use crate::capture;

/// A watch that has been silent for this long has no backlog.
const QUIET: Duration = Duration::from_secs(1);
/// How long past its timeout a watch may stay silent before its connection counts as dead.
const OVERDUE: Duration = Duration::from_secs(10);
/// How far from its timeout a watch may end and still be on time. One that ends later was behind.
const PUNCTUAL: Duration = Duration::from_secs(2);
/// After a stall, the time to read what the socket holds, which the server may no longer have.
const DRAIN: Duration = Duration::from_secs(2);

/// How a watch will know that it has caught up, short of falling quiet.
#[derive(Debug, Clone, Copy)]
enum Goal {
    /// Where the server was when the watch was opened, and until when that can pass for the present.
    Position(Position, Instant),
    /// A stall or a long backlog has made that stale. Open another watch at this time, to learn it afresh.
    Reopen(Instant),
    Reached,
}

#[derive(Debug)]
pub(super) enum Break {
    Status(Status),
    Framing(FramingError),
}

#[derive(Debug)]
pub(super) enum Alarm {
    Reopen,
    Dead,
}

#[derive(Debug)]
pub(super) struct Stream {
    framer: Framer,
    goal: Goal,
    opened: Instant,
    ends: Instant,
    /// When it last carried anything.
    last_read: Option<Instant>,
    /// The watches before it ended empty, so a quiet second does not show that it has caught up.
    is_doubted: bool,
    /// It has delivered a change or stayed open in silence, so it did not open only to fail.
    pub(super) works: bool,
    pub(super) had_undecodable: bool,
}

impl Stream {
    pub(super) fn open(
        from: Position,
        server: Position,
        ends: Instant,
        is_doubted: bool,
        now: Instant,
        out: &mut Output,
    ) -> Self {
        let goal = Goal::Position(server, now + TOLERATED_LAG);
        let mut stream = Self {
            framer: Framer::new(),
            goal,
            opened: now,
            ends,
            last_read: None,
            is_doubted,
            works: false,
            had_undecodable: false,
        };
        if !is_doubted && (from >= server || out.is_current()) {
            stream.caught_up(out);
        }
        stream
    }

    pub(super) fn read(
        &mut self,
        chunk: Bytes,
        now: Instant,
        out: &mut Output,
        raw: &mut Option<Vec<u8>>,
    ) -> Result<(), Break> {
        if !chunk.is_empty() {
            self.last_read = Some(now);
        }
        self.framer.push(chunk);
        while let Some(bytes) = self.framer.next_frame().map_err(Break::Framing)? {
            match WatchEvent::decode(&bytes) {
                Ok(WatchEvent::Frame(frame)) => self.deliver(frame, now, out),
                Ok(WatchEvent::Failed(status)) => return Err(Break::Status(status)),
                Err(error) => {
                    self.had_undecodable = true;
                    out.push(Frame::Undecodable(error));
                }
            }
            if let Some(raw) = raw {
                capture::append_frame(raw, &bytes);
            }
        }
        Ok(())
    }

    #[inline]
    fn deliver(&mut self, frame: Frame, now: Instant, out: &mut Output) {
        self.works = true;
        let Goal::Position(server, fresh_until) = self.goal else { return out.push(frame) };
        let position = position_of(&frame);
        if position >= Some(server) && now > fresh_until {
            self.goal = Goal::Reopen(now);
            return out.push(frame);
        }
        // A change made after the watch opened is seen live, so the engine must know that before it gets it.
        if position > Some(server) {
            self.caught_up(out);
        }
        out.push(frame);
        if position == Some(server) {
            self.caught_up(out);
        }
    }

    fn caught_up(&mut self, out: &mut Output) {
        self.goal = Goal::Reached;
        out.current();
    }

    pub(super) fn stalled(&mut self, now: Instant) {
        self.goal = Goal::Reopen(now + DRAIN);
    }

    pub(super) fn deadline(&self, heard: Instant) -> Instant {
        match self.goal {
            Goal::Reached if self.works => heard.max(self.ends) + OVERDUE,
            Goal::Reached | Goal::Position(..) => self.quiet_at(heard),
            Goal::Reopen(at) => at.min(self.quiet_at(heard)),
        }
    }

    /// When silence will have shown that there is no backlog.
    fn quiet_at(&self, heard: Instant) -> Instant {
        let quiet = heard + QUIET;
        if self.is_doubted && self.last_read.is_none() { quiet.max(self.opened + EMPTY_WITHIN) } else { quiet }
    }

    /// Acts on the deadline, which has passed.
    pub(super) fn expire(&mut self, heard: Instant, now: Instant, out: &mut Output) -> Option<Alarm> {
        if now >= heard.max(self.ends) + OVERDUE {
            return Some(Alarm::Dead);
        }
        if now < self.quiet_at(heard) {
            return Some(Alarm::Reopen);
        }
        self.works = true;
        self.caught_up(out);
        None
    }

    pub(super) fn finish(&self) -> Result<(), FramingError> {
        self.framer.finish()
    }

    /// Whether an end at `now` would make it an empty watch.
    pub(super) fn is_empty(&self, now: Instant) -> bool {
        self.last_read.is_none() && now < self.opened + EMPTY_WITHIN
    }

    /// For a watch that ended on time: when the server had nothing more to send, unless it was busy to the last.
    pub(super) fn idle_at_end(&self, now: Instant) -> Option<Instant> {
        self.last_read.is_none_or(|read| read + QUIET <= now).then(|| now.min(self.ends) - QUIET)
    }

    pub(super) fn is_on_time(&self, now: Instant) -> bool {
        now + PUNCTUAL >= self.ends && now <= self.ends + PUNCTUAL
    }
}
