//! Two kinds of answer that mean nothing once, and something when they keep coming.

use std::time::{Duration, Instant};

use super::completeness::SERVER_LAG;

/// A watch that ends sooner than this with nothing in it may be a 410 in disguise. Proxies let idle ones live longer.
pub(super) const EMPTY_WITHIN: Duration = Duration::from_secs(10);
const EMPTY_WATCHES_BEFORE_LIST: u64 = 3;
const SHORTEST_RECHECK: Duration = Duration::from_millis(250);
const LONGEST_RECHECK: Duration = Duration::from_secs(1);

/// How many watches in a row have ended empty. Some servers answer a forgotten position so, and never with a 410.
#[derive(Debug, Default)]
pub(super) struct EmptyWatches(u64);

impl EmptyWatches {
    /// Counts one more, and returns whether it is time for a list.
    pub(super) fn count(&mut self) -> bool {
        self.0 += 1;
        self.0.is_multiple_of(EMPTY_WATCHES_BEFORE_LIST)
    }

    pub(super) fn clear(&mut self) {
        self.0 = 0;
    }

    /// Whether the next watch must deliver or last before it counts as current. The first list is expected to cure
    /// the trouble. If it does not, the server ends every watch so, and later lists are not believed either.
    pub(super) fn casts_doubt(&self) -> bool {
        !matches!(self.0, 0 | EMPTY_WATCHES_BEFORE_LIST)
    }
}

/// Since when the server has answered with a position that is behind what was already seen.
#[derive(Debug, Default)]
pub(super) struct Behind(Option<Instant>);

impl Behind {
    /// Notes one more such answer, to a request sent at `asked`. Returns when to ask again, or `None` once it has
    /// lasted too long for a lag, so that the cluster must have been restored.
    pub(super) fn recheck_at(&mut self, asked: Instant, now: Instant) -> Option<Instant> {
        let lasted = asked.saturating_duration_since(*self.0.get_or_insert(now));
        (lasted < SERVER_LAG).then(|| now + lasted.clamp(SHORTEST_RECHECK, LONGEST_RECHECK))
    }

    pub(super) fn clear(&mut self) {
        self.0 = None;
    }
}
