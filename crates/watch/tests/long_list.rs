//! A list that takes longer than the server remembers, of a resource that is written once a second.

use std::time::{Duration, Instant};

use bytes::Bytes;
use kubeweir_standin::{encode, event, ingress};
use kubeweir_watch::{Input, Machine, Request};
use kubeweir_wire::{Change, Frame, Position, Resource};

/// Whatever its size, as when the server's queue and not the network is what takes the time.
const PAGE_SECONDS: u64 = 10;
/// How long etcd keeps what a continue token or a watch of Events needs.
const ETCD_HISTORY: u64 = 300;
const WATCH_CACHE_HISTORY: u64 = 75;
const PATIENCE_SECONDS: u64 = 3600;

/// Its position is the number of seconds since it started.
struct BusyServer {
    resource: Resource,
    objects: u64,
    padding: String,
    started: Instant,
    second: u64,
    machine: Machine,
    lists: usize,
    /// Where the last list ended, and then the version of each change.
    versions: Vec<u128>,
}

impl BusyServer {
    fn new(resource: Resource, objects: u64, change_bytes: usize) -> Self {
        let started = Instant::now();
        let (machine, padding) = (Machine::new(resource, None, 1, started), "x".repeat(change_bytes));
        Self { resource, objects, padding, started, second: 1, machine, lists: 0, versions: Vec::new() }
    }

    fn now(&self) -> Instant {
        self.started + Duration::from_secs(self.second)
    }

    fn run_until_current(mut self) -> Self {
        while !self.machine.health().is_current() {
            assert!(self.second < PATIENCE_SECONDS, "still not current after {} lists", self.lists);
            match self.machine.request(self.now()) {
                Some(Request::Page { limit, token }) => self.page(limit.into(), token.as_deref()),
                Some(Request::Probe) => self.answer(200, self.empty_page(self.second, "")),
                Some(Request::Watch { from, timeout }) => self.watch(from.get() as u64, timeout.as_secs()),
                None => self.second += 1,
            }
        }
        assert!(self.versions.array_windows().all(|[earlier, later]| *later == earlier + 1), "{:?}", self.versions);
        assert_eq!(self.versions.last(), Some(&self.second.into()));
        self
    }

    /// The objects themselves do not matter here, so the pages leave them out.
    fn page(&mut self, limit: u64, token: Option<&str>) {
        let number = |text: &str| text.parse::<u64>().expect("a number");
        let resumed = token.and_then(|token| token.split_once(':'));
        let (position, sent) = resumed.map_or((self.second, 0), |(position, sent)| (number(position), number(sent)));
        if self.second > position + ETCD_HISTORY {
            return self.answer(410, encode::status(410, "expired"));
        }
        self.second += PAGE_SECONDS;
        let next = if sent + limit < self.objects { format!("{position}:{}", sent + limit) } else { String::new() };
        self.answer(200, self.empty_page(position, &next));
    }

    fn empty_page(&self, position: u64, next: &str) -> Bytes {
        encode::list_page(self.resource, Position::new(position.into()), next, [])
    }

    fn watch(&mut self, from: u64, seconds: u64) {
        let history = if self.resource == Resource::Events { ETCD_HISTORY } else { WATCH_CACHE_HISTORY };
        if self.second > from + history {
            return self.answer(200, encode::error_frame(410, "expired"));
        }
        self.give(Input::Head { status: 200, retry_after: None });
        for version in from + 1..=self.second + seconds {
            if !self.machine.is_in_flight() || self.machine.health().is_current() && version > self.second {
                return;
            }
            self.second = self.second.max(version);
            self.give(Input::Chunk(match self.resource {
                Resource::Events => event("Busy").version(version).watch_frame(Change::Modified),
                _ => ingress("shop/busy").annotation("a", &self.padding).version(version).watch_frame(Change::Modified),
            }));
        }
        self.give(Input::End);
    }

    fn answer(&mut self, status: u16, body: Bytes) {
        for input in [Input::Head { status, retry_after: None }, Input::Chunk(body), Input::End] {
            self.give(input);
        }
    }

    fn give(&mut self, input: Input) {
        self.machine.accept(input, self.now());
        for frame in self.machine.take_frames() {
            match frame {
                Frame::ListStart(_) => self.lists += 1,
                Frame::ListEnd(position) => self.versions = vec![position.get()],
                Frame::Changed(_, object) => self.versions.push(object.position().expect("a version").get()),
                _ => {}
            }
        }
    }
}

#[test]
fn a_list_that_outlasts_the_watch_history_is_made_once_and_misses_no_change() {
    let server = BusyServer::new(Resource::Ingresses, 10_000, 100).run_until_current();
    assert_eq!(server.lists, 1);
    assert!(server.versions.len() as u64 > 2 * WATCH_CACHE_HISTORY);
}

#[test]
fn a_list_with_more_changes_than_can_be_kept_is_made_again_in_larger_pages() {
    assert_eq!(BusyServer::new(Resource::Ingresses, 10_000, 1 << 20).run_until_current().lists, 2);
}

#[test]
fn a_list_that_outlasts_its_continue_token_is_made_again_in_larger_pages() {
    assert_eq!(BusyServer::new(Resource::Events, 100_000, 0).run_until_current().lists, 2);
}
