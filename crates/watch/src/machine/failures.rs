//! What each kind of failure leads to: the same request after a delay, or a new list.

use std::time::{Duration, Instant};

use kubeweir_wire::{ListCause, Status};

use super::{Exchange, Machine, Step};
use crate::Failure;
use crate::backoff::LONGEST_DELAY;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
/// Denied context is usually meant to stay so.
const DENIED_CONTEXT_DELAY: Duration = Duration::from_secs(60);
/// How often the server may fail at one position or page before a new list gets round it.
const MAX_STRIKES: u32 = 5;

impl Machine {
    pub(super) fn refused(&mut self, status: &Status, now: Instant) {
        match (&self.step, status.code) {
            (Step::Watch { .. }, _) => self.watch_refused(status, false, now),
            // The token that comes with a 410 would carry on from a later state, and miss what changed in between.
            (&Step::List { cause, token: Some(_) }, 400 | 410) => {
                self.hasten_next_list(now);
                self.relist(cause, now);
                self.fail(status.into(), None, now);
            }
            (Step::List { token: Some(_), .. }, 500 | 504) => self.strike(status.into(), now),
            _ => self.fail(status.into(), status.retry_after, now),
        }
    }

    pub(super) fn watch_refused(&mut self, status: &Status, is_strike: bool, now: Instant) {
        let worked = matches!(&self.exchange, Exchange::Stream(stream) if stream.works);
        match status.code {
            // Listing again at once would be a loop of the most costly request there is.
            410 if !worked && self.list_began.is_some() => {
                self.hasten_next_list(now);
                self.fail(status.into(), None, now);
                self.list_after_delay(ListCause::Expired);
            }
            410 => self.relist(ListCause::Expired, now),
            // etcd fails a watch on a change whose previous value is compacted, every time.
            _ if is_strike => self.strike(status.into(), now),
            _ => self.fail(status.into(), status.retry_after, now),
        }
    }

    /// A failure that may be tied to the position or the page, so that asking again would never get past it.
    pub(super) fn strike(&mut self, failure: Failure, now: Instant) {
        self.fail(failure, None, now);
        self.strikes += 1;
        if self.strikes >= MAX_STRIKES {
            let cause = if let Step::List { cause, .. } = self.step { cause } else { ListCause::Expired };
            self.list_after_delay(cause);
        }
    }

    pub(super) fn ended_empty(&mut self, failure: Failure, now: Instant) {
        self.fail(failure, None, now);
        if self.empty_watches.count() {
            self.list_after_delay(ListCause::EmptyWatches);
        }
    }

    /// Makes the retry after a failure a new list.
    fn list_after_delay(&mut self, cause: ListCause) {
        self.step = Step::List { cause, token: None };
        self.counters.relists += 1;
    }

    pub(super) fn fail(&mut self, failure: Failure, retry_after: Option<Duration>, now: Instant) {
        self.counters.failures += 1;
        self.counters.reconnects += u64::from(matches!(self.exchange, Exchange::Stream(_)));
        self.watch_failed = matches!(self.step, Step::Watch { .. });
        self.leave_watch(now);
        let mut longest = LONGEST_DELAY;
        self.out.interrupted();
        if failure.is_denial() {
            self.out.denied();
            // A server that has just started denies everything for a moment, so the first retries are quick even here.
            if self.resource.is_context() {
                longest = DENIED_CONTEXT_DELAY;
            }
        }
        let delay = self.backoff.next_delay(longest, &mut self.rng);
        self.exchange = Exchange::Due(now + delay + retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER));
        self.failure = Some(failure);
    }
}

/// The API server explains a refusal in a Status; its rate limiter, and proxies, in text.
pub(super) fn refusal(code: u16, retry_after: Option<Duration>, body: &[u8]) -> Status {
    let status = Status::decode(body)
        .unwrap_or_else(|_| Status { message: String::from_utf8_lossy(body).into_owned(), ..Status::default() });
    Status { code, retry_after: retry_after.or(status.retry_after), ..status }
}
