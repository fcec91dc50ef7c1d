//! How long a Lease lasts, and how long a call to it may take. No I/O and no clock.
//!
//! A short Lease makes failover quick, but a leader needs two answers in a row within it. So while the API server is
//! slow, its holder writes a longer one. Every candidate goes by the duration that is written in the Lease.

use std::time::{Duration, Instant};

pub(super) const RENEW_EVERY: Duration = Duration::from_secs(2);
pub(super) const USUAL_DURATION: Duration = Duration::from_secs(12);
const LONG_DURATION: Duration = Duration::from_secs(30);
/// A leader stops this long before anyone can have seen its Lease expire.
const MARGIN: Duration = Duration::from_secs(2);
/// A call that takes this long, answered or not, shows a slow server.
const SLOW_CALL: Duration = Duration::from_secs(2);
const SLOWNESS_REMEMBERED: Duration = Duration::from_secs(30);

/// When a leader must stop. It counts from when the write was sent, which is before any candidate saw it.
pub(super) fn gives_up_at(sent: Instant, duration: Duration) -> Instant {
    sent + duration.saturating_sub(MARGIN)
}

/// What the last calls have shown of the server's speed.
#[derive(Debug, Default)]
pub(super) struct Timing {
    slow_until: Option<Instant>,
}

impl Timing {
    pub(super) fn note_call(&mut self, sent: Instant, now: Instant) {
        if now >= sent + SLOW_CALL {
            self.slow_until = Some(now + SLOWNESS_REMEMBERED);
        }
    }

    /// Leaves time for two calls before a leader must give up.
    pub(super) fn call_limit(&self, now: Instant) -> Duration {
        self.wanted_duration(now).saturating_sub(MARGIN) / 2
    }

    /// The duration for a write that is sent `now`, in whole seconds.
    ///
    /// A write can take effect and never be answered, and then the leader still counts on the one before. So no write
    /// lets the Lease expire sooner than that one `expires`.
    pub(super) fn duration(&self, expires: Option<Instant>, now: Instant) -> Duration {
        let left = expires.map_or(Duration::ZERO, |expires| expires.saturating_duration_since(now));
        self.wanted_duration(now).max(Duration::from_secs(left.as_secs() + u64::from(left.subsec_nanos() > 0)))
    }

    fn wanted_duration(&self, now: Instant) -> Duration {
        if Some(now) < self.slow_until { LONG_DURATION } else { USUAL_DURATION }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_lease_returns_to_the_usual_without_ever_expiring_sooner() {
        let (mut now, mut timing) = (Instant::now(), Timing::default());
        timing.note_call(now, now + Duration::from_secs(1));
        assert_eq!(timing.duration(None, now), USUAL_DURATION);
        timing.note_call(now, now + Duration::from_secs(4));
        assert_eq!(timing.duration(None, now), LONG_DURATION);

        let mut expires = now + LONG_DURATION;
        for _ in 0..30 {
            now += RENEW_EVERY + Duration::from_millis(7);
            let renewed = now + timing.duration(Some(expires), now);
            assert!(renewed >= expires);
            expires = renewed;
        }
        assert_eq!(expires, now + USUAL_DURATION);
    }
}
