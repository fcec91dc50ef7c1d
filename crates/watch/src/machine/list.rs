//! What a page of a list means, and the answer to a probe, which is one too.

use std::time::{Duration, Instant};

use kubeweir_wire::{Frame, ListCause, Page, Resource};

use super::interim::Interim;
use super::{Exchange, Machine, Step, TOLERATED_LAG};
use crate::capture;

/// A list that has expired after this long was too slow. One that expires sooner met a restart or a compaction.
const SLOW_LIST: Duration = Duration::from_secs(60);
const MAX_PAGE_OBJECTS: u32 = 8000;

impl Machine {
    /// After a list that the server forgot too soon. Each page waits in the server's queue, so fewer take less time.
    pub(super) fn hasten_next_list(&mut self, now: Instant) {
        if self.list_began.is_some_and(|began| now >= began + SLOW_LIST) {
            self.page_size = (self.page_size * 2).min(MAX_PAGE_OBJECTS);
        }
    }

    pub(super) fn end_interim_watch(&mut self, now: Instant) {
        self.interim.iter_mut().for_each(|interim| interim.end_watch(now));
        self.exchange = Exchange::Due(now);
    }

    pub(super) fn page(&mut self, page: Page, now: Instant) {
        let is_behind = match self.step {
            Step::List { token: Some(_), .. } | Step::List { cause: ListCause::Rewound, .. } => false,
            // A restore can come between a 410 and its list, or between two tries of a list.
            Step::List { token: None, .. } => Some(page.position) < self.listed_at.max(self.out.position()),
            // The server would accept the watch, and say nothing until it had come that far again.
            Step::Probe { from } | Step::Watch { from, .. } => page.position < from,
        };
        if is_behind && let Some(recheck) = self.behind.recheck_at(self.asked, now) {
            self.exchange = Exchange::Due(recheck);
            return;
        }
        self.behind.clear();

        match self.step {
            Step::List { cause, token: None } => {
                let cause = if is_behind { ListCause::Rewound } else { cause };
                self.listed_at = Some(page.position);
                // Events are watched straight from etcd, which remembers a position for as long as a continue token.
                self.interim = (self.resource != Resource::Events).then(|| Interim::new(page.position, self.asked));
                self.out.allowed();
                self.out.push(Frame::ListStart(cause));
                self.listed(page, cause, now);
            }
            Step::List { cause, .. } => self.listed(page, cause, now),
            _ if is_behind => self.relist(ListCause::Rewound, now),
            Step::Probe { from } | Step::Watch { from, .. } => {
                // What the last watch proved must not be lost to the new question.
                self.completeness.reached(Some(from));
                self.completeness.server_was_at(page.position, self.asked);
                self.go(Step::Watch { from, server: page.position }, now);
            }
        }
    }

    fn listed(&mut self, Page { position, next, items }: Page, cause: ListCause, now: Instant) {
        self.strikes = 0;
        self.failure.take_if(|_| !self.watch_failed);
        for object in items {
            if let Some(raw) = &mut self.raw {
                capture::append_added(raw, self.resource, &object);
            }
            self.out.push(Frame::Listed(object));
        }
        if next.is_some() {
            return self.go(Step::List { cause, token: next }, now);
        }
        self.out.push(Frame::ListEnd(position));
        let from = self.interim.take().map_or(position, |interim| interim.hand_on(&mut self.out, &mut self.raw));
        // Every page shows the cluster as it was at the first, so a slow list ends behind.
        let began = self.list_began.unwrap_or(self.asked);
        self.completeness.server_was_at(position, began);
        if now > began + TOLERATED_LAG {
            return self.go(Step::Probe { from }, now);
        }
        if !self.empty_watches.casts_doubt() {
            self.out.current();
        }
        self.go(Step::Watch { from, server: position }, now);
    }
}
