//! Lets changes collect before they are read. At everyday rates, waking up costs more than decoding.

use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{mem, thread};

use crate::shared::WINDOW_BYTES;

/// A batch is handed on at this size, or when there is nothing more to read. A page is one batch whatever its size.
const BATCH_BYTES: usize = 256 << 10;
/// On a shared connection the server stops at the end of the window until half of it has been read. So this much in one
/// pause is already a flood.
const SHARED_BATCH_BYTES: usize = WINDOW_BYTES / 2;
const PAUSE: Duration = Duration::from_millis(40);
/// The pause at rates at which the socket's buffers might not hold a longer one.
const BUSY_PAUSE: Duration = Duration::from_millis(1);
/// How long after a flood or a page the thread stays wide awake, since more is likely to follow.
const STAYS_BUSY: Duration = Duration::from_millis(500);

thread_local! {
    /// When the latest pause of a watch on this thread ends.
    static COLLECTING_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
    static BUSY_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// For the `on_thread_park` of the single-threaded runtime that runs the watches.
///
/// A runtime that waits on its sockets is woken by every packet, even while no task wants to read. This sleeps through
/// a watch's pause instead, which delays whatever else the thread does by that pause at most.
pub fn sleep_while_collecting() {
    let now = Instant::now();
    if let Some(until) = COLLECTING_UNTIL.take()
        && BUSY_UNTIL.get() < Some(now)
    {
        thread::sleep(until.saturating_duration_since(now));
    }
}

/// Tells a trickle from a flood by the bytes that one request has read lately.
pub(crate) struct Pace {
    pub(crate) batch_bytes: usize,
    since: Instant,
    bytes: usize,
    bytes_before: usize,
}

impl Pace {
    pub(crate) fn new(is_shared: bool, now: Instant) -> Self {
        let batch_bytes = if is_shared { SHARED_BATCH_BYTES } else { BATCH_BYTES };
        Self { batch_bytes, since: now, bytes: 0, bytes_before: 0 }
    }

    /// When to read an open watch again, having just read `bytes` of it; `None` is at once.
    pub(crate) fn after_changes(&mut self, bytes: usize, now: Instant) -> Option<Instant> {
        if now >= self.since + PAUSE {
            self.since = now;
            self.bytes_before = mem::take(&mut self.bytes);
        }
        self.bytes += bytes;
        if self.bytes.max(self.bytes_before) >= self.batch_bytes {
            Self::keep_awake(now);
            return (1..self.batch_bytes).contains(&bytes).then_some(now + BUSY_PAUSE);
        }
        if bytes == 0 {
            return None;
        }
        COLLECTING_UNTIL.set(Some(now + PAUSE));
        Some(now + PAUSE)
    }

    /// For a list, whose pages follow one another as fast as they are read.
    pub(crate) fn keep_awake(now: Instant) {
        BUSY_UNTIL.set(Some(now + STAYS_BUSY));
    }
}
