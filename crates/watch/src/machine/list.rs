//! What a page of a list means, and the answer to a probe, which is one too.

use std::time::Instant;

use kubeweir_wire::{Frame, ListCause, Page};

use super::{Exchange, Machine, Step, TOLERATED_LAG};
use crate::capture;

impl Machine {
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
        // Every page shows the cluster as it was at the first, so a slow list ends behind.
        let began = self.list_began.unwrap_or(self.asked);
        self.completeness.server_was_at(position, began);
        if now > began + TOLERATED_LAG {
            return self.go(Step::Probe { from: position }, now);
        }
        if !self.empty_watches.casts_doubt() {
            self.out.current();
        }
        self.go(Step::Watch { from: position, server: position }, now);
    }
}
