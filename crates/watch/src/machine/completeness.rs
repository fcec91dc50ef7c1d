//! Until when a watch is proven to have missed nothing, which is where a gap must start.
//!
//! Silence proves nothing, and nor does the arrival of a change, which may have been long on its way. But if the server
//! was at some position when it was asked, every later position was written after that question.

use std::time::{Duration, Instant};

use kubeweir_wire::Position;

/// How far a healthy server's answers and watches may trail its writes. k3s's datastore polls for them once a second.
pub(super) const SERVER_LAG: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub(super) struct Completeness {
    /// The server's position, and when it was asked for that.
    awaited: Option<(Position, Instant)>,
    unreported: Option<Instant>,
}

impl Completeness {
    pub(super) fn server_was_at(&mut self, position: Position, asked: Instant) {
        self.awaited = Some((position, asked));
    }

    pub(super) fn reached(&mut self, position: Option<Position>) {
        if let Some((_, asked)) = self.awaited.take_if(|(server, _)| position >= Some(*server)) {
            self.nothing_missed_at(asked);
        }
    }

    /// Notes that all which the server knew of at `time` has come.
    pub(super) fn nothing_missed_at(&mut self, time: Instant) {
        self.unreported = self.unreported.max(time.checked_sub(SERVER_LAG));
    }

    pub(super) fn take(&mut self) -> Option<Instant> {
        self.unreported.take()
    }
}
