//! The changes that are made while a long list runs.
//!
//! A list shows the cluster as it was at its first page, and the watch must start there. On a busy resource the server
//! forgets that position after 75 s, so a longer list would have to be made again, without end. Short watches between
//! the pages therefore collect the changes, which are handed on after the last page.

use std::time::{Duration, Instant};

use bytes::Bytes;
use kubeweir_wire::{Frame, Framer, Position, WatchEvent};

use super::output::{Output, position_of};
use super::{ANSWER_LIMIT, Input};
use crate::{Request, capture};

/// The time for pages between two watches.
const PAUSE: Duration = Duration::from_secs(20);
/// Long enough for a bookmark, which the server sends 2 s before the end.
const WATCH_LASTS: Duration = Duration::from_secs(5);
/// Past this no more is collected. The watch after the list carries on from the last change kept, if it still can.
const MAX_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub(super) struct Interim {
    /// Each with the bytes that it came as.
    frames: Vec<(Frame, Bytes)>,
    bytes: usize,
    position: Position,
    /// When the next watch is due, unless no more can be collected.
    due: Option<Instant>,
    framer: Framer,
}

impl Interim {
    /// For a list at `position` that `began` then.
    pub(super) fn new(position: Position, began: Instant) -> Self {
        Self { frames: Vec::new(), bytes: 0, position, due: Some(began + PAUSE), framer: Framer::new() }
    }

    /// The watch to make before the next page, if one is due, and when to give up on it.
    pub(super) fn request(&self, now: Instant) -> Option<(Request, Instant)> {
        let watch = Request::Watch { from: self.position, timeout: WATCH_LASTS };
        self.due.is_some_and(|due| due <= now).then(|| (watch, now + WATCH_LASTS + ANSWER_LIMIT))
    }

    /// Returns whether the watch goes on. A failure only ends it, since the pages meet and report the same trouble.
    pub(super) fn accept(&mut self, input: Input) -> bool {
        match input {
            Input::Head { status, .. } => status == 200,
            Input::Chunk(chunk) => self.read(chunk),
            Input::End | Input::Broken(_) => false,
        }
    }

    pub(super) fn end_watch(&mut self, now: Instant) {
        self.framer = Framer::new();
        self.due = self.due.map(|_| now + PAUSE);
    }

    /// Hands on the changes, and returns the position after them.
    pub(super) fn hand_on(self, out: &mut Output, raw: &mut Option<Vec<u8>>) -> Position {
        for (frame, bytes) in self.frames {
            if let Some(raw) = raw {
                capture::append_frame(raw, &bytes);
            }
            out.push(frame);
        }
        self.position
    }

    fn read(&mut self, chunk: Bytes) -> bool {
        self.framer.push(chunk);
        loop {
            // A slice would keep the whole network buffer.
            let bytes = match self.framer.next_frame() {
                Ok(Some(bytes)) => Bytes::copy_from_slice(&bytes),
                Ok(None) => return true,
                Err(_) => return false,
            };
            self.bytes += bytes.len() + size_of::<(Frame, Bytes)>();
            let frame = match WatchEvent::decode(&bytes) {
                Ok(WatchEvent::Frame(frame)) if self.bytes <= MAX_BYTES => frame,
                Ok(WatchEvent::Failed(status)) if status.code != 410 => return false,
                // Whatever stops this watch for good is left to the one after the list, which deals with it.
                _ => {
                    self.due = None;
                    return false;
                }
            };
            self.position = position_of(&frame).unwrap_or(self.position);
            self.frames.push((frame, bytes));
        }
    }
}
