//! The watch logic against scripted answers and a clock of the test's own.

use std::time::{Duration, Instant};

use bytes::Bytes;
use kubeweir_standin::{encode, event};
use kubeweir_watch::{Failure, Health, Input, Machine, Request};
use kubeweir_wire::{Change, Frame, Position, Resource};

struct Script {
    machine: Machine,
    resource: Resource,
    now: Instant,
}

impl Script {
    fn new(resource: Resource, resume: Option<u128>) -> Self {
        let now = Instant::now();
        Self { machine: Machine::new(resource, resume.map(Position::new), 1, now), resource, now }
    }

    /// A watch of Events from `from`, opened when the server was at `server`.
    fn watching(from: u128, server: u128) -> Self {
        let mut script = Self::new(Resource::Events, Some(from));
        assert_eq!(script.reopen(server), from);
        script
    }

    /// Lets time pass until a request is due.
    fn request(&mut self) -> Request {
        loop {
            if let Some(request) = self.machine.request(self.now) {
                return request;
            }
            self.wait(self.machine.deadline().saturating_duration_since(self.now));
        }
    }

    fn delay(&mut self) -> Duration {
        let start = self.now;
        self.request();
        self.now - start
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        self.machine.tick(self.now);
    }

    fn give(&mut self, input: Input) {
        self.machine.accept(input, self.now);
    }

    fn answer(&mut self, status: u16, retry_after: Option<Duration>, body: Bytes) {
        self.give(Input::Head { status, retry_after });
        self.give(Input::Chunk(body));
        self.give(Input::End);
    }

    fn refuse(&mut self, code: u16) {
        self.answer(code, None, encode::status(code, "no"));
    }

    fn page(&mut self, position: u128, next: &str, versions: &[u64]) {
        let bodies: Vec<_> = versions.iter().map(|&version| event("Pulled").version(version).body()).collect();
        self.answer(200, None, encode::list_page(self.resource, Position::new(position), next, bodies));
    }

    /// Opens the watch that is due, and returns where it starts.
    fn open(&mut self) -> u128 {
        let Request::Watch { from, .. } = self.request() else { panic!("no watch was due") };
        self.give(Input::Head { status: 200, retry_after: None });
        from.get()
    }

    fn reopen(&mut self, server: u128) -> u128 {
        assert_eq!(self.request(), Request::Probe);
        self.page(server, "", &[]);
        self.open()
    }

    /// Gives one request the same answer for as long as it is repeated, and returns the next.
    fn stay_behind_at(&mut self, position: u128) -> Request {
        let repeated = self.request();
        for _ in 0..10 {
            self.page(position, "", &[]);
            let next = self.request();
            if next != repeated {
                return next;
            }
        }
        panic!("{repeated:?} is repeated without end")
    }

    fn change(&mut self, version: u64) {
        self.give(Input::Chunk(event("Pulled").version(version).watch_frame(Change::Modified)));
    }

    fn error(&mut self, code: u16) {
        self.give(Input::Chunk(encode::error_frame(code, "no")));
    }

    fn expect_first_page(&mut self) {
        assert!(matches!(self.request(), Request::Page { token: None, .. }));
    }

    fn told(&mut self) -> String {
        let word = |frame| match frame {
            Frame::ListStart(cause) => format!("list:{cause:?}"),
            Frame::Listed(object) | Frame::Changed(_, object) => format!("{}", object.position().expect("a version")),
            Frame::ListEnd(position) => format!("end:{position}"),
            Frame::Bookmark(position) => format!("bookmark:{position}"),
            Frame::Undecodable(_) => "undecodable".to_owned(),
            frame => format!("{frame:?}"),
        };
        self.machine.take_frames().into_iter().map(word).collect::<Vec<_>>().join(" ")
    }
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[test]
fn a_paged_list_is_followed_by_a_watch_from_its_position() {
    let mut script = Script::new(Resource::Events, None);
    script.expect_first_page();
    script.page(9, "more", &[4, 2]);
    assert!(matches!(script.request(), Request::Page { token: Some(token), .. } if token == "more"));
    assert_eq!(script.machine.health(), Health::Listing);
    script.page(9, "", &[7]);
    assert_eq!(script.open(), 9);
    script.change(10);
    assert_eq!(script.told(), "list:First 4 2 7 end:9 Current 10");
}

#[test]
fn a_slow_list_is_not_current_until_the_watch_has_made_up_for_it() {
    let mut script = Script::new(Resource::Events, None);
    script.request();
    script.wait(secs(5));
    script.page(9, "", &[4]);
    assert_eq!(script.reopen(10), 9);
    script.change(10);
    assert_eq!(script.told(), "list:First 4 end:9 10 Current");
}

#[test]
fn an_expired_page_starts_the_list_again_and_a_failed_one_is_asked_for_again() {
    let mut script = Script::new(Resource::Events, None);
    script.request();
    script.page(9, "more", &[4]);
    let second = script.request();
    script.refuse(503);
    assert_eq!(script.request(), second);
    script.refuse(410);
    script.expect_first_page();
    script.page(12, "", &[11]);
    assert_eq!(script.told(), "list:First 4 list:First 11 end:12 Current");
    assert_eq!(script.machine.health(), Health::Current);
}

#[test]
fn a_resumed_watch_is_current_before_the_first_live_change() {
    let mut script = Script::watching(5, 20);
    [6, 19, 21].into_iter().for_each(|version| script.change(version));
    assert_eq!(script.told(), "6 19 Current 21");
}

#[test]
fn a_resumed_watch_is_current_at_the_servers_position_or_after_a_quiet_second() {
    let mut reached = Script::watching(5, 20);
    reached.change(20);
    assert_eq!(reached.told(), "20 Current");

    let mut quiet = Script::watching(5, 20);
    quiet.wait(Duration::from_millis(900));
    quiet.change(6);
    quiet.wait(Duration::from_millis(900));
    assert_eq!(quiet.told(), "6");
    quiet.wait(Duration::from_millis(100));
    assert_eq!(quiet.told(), "Current");
}

#[test]
fn a_backlog_that_took_long_is_followed_by_another_look_at_the_server() {
    let mut script = Script::watching(5, 9);
    for version in 6..=9 {
        script.wait(Duration::from_millis(900));
        script.change(version);
    }
    assert_eq!(script.reopen(10), 9);
    script.change(10);
    assert_eq!(script.told(), "6 7 8 9 10 Current");
}

#[test]
fn a_broken_connection_resumes_at_the_last_change_or_bookmark() {
    let mut script = Script::watching(5, 5);
    script.change(6);
    script.give(Input::Broken(Failure::Connection("reset".into())));
    assert_eq!(script.reopen(9), 6);
    script.give(Input::Chunk(encode::bookmark_frame(Resource::Events, Position::new(8))));
    script.give(Input::End);
    assert_eq!(script.reopen(9), 8);
    assert_eq!(script.told(), "Current 6 Interrupted bookmark:8");
    assert_eq!(script.machine.take_counters().reconnects, 2);
}

#[test]
fn both_forms_of_410_list_again_at_once() {
    let mut in_stream = Script::watching(5, 20);
    in_stream.error(410);
    let mut as_status = Script::new(Resource::Events, Some(5));
    as_status.request();
    as_status.page(20, "", &[]);
    as_status.request();
    as_status.refuse(410);
    for mut script in [in_stream, as_status] {
        assert_eq!(script.delay(), Duration::ZERO);
        script.page(20, "", &[]);
        assert_eq!(script.told(), "list:Expired end:20 Current");
    }
}

#[test]
fn a_server_that_expires_every_fresh_list_is_asked_less_and_less_often() {
    let mut script = Script::new(Resource::Events, None);
    let mut delay = Duration::ZERO;
    for _ in 0..8 {
        delay = script.delay();
        script.page(9, "", &[]);
        script.open();
        script.error(410);
    }
    assert!(delay >= secs(4), "{delay:?}");
}

#[test]
fn a_position_ahead_of_the_server_lists_again() {
    let mut script = Script::watching(5, 5);
    script.change(50);
    script.give(Input::End);
    assert!(matches!(script.stay_behind_at(30), Request::Page { token: None, .. }));
    script.page(30, "", &[3]);
    assert_eq!(script.open(), 30);
    script.wait(secs(20));
    script.give(Input::End);
    assert_eq!(script.reopen(30), 30);
    assert_eq!(script.told(), "Current 50 Interrupted list:Rewound 3 end:30 Current Interrupted Current");
}

#[test]
fn a_restore_in_the_middle_of_a_list_is_noticed() {
    let mut script = Script::watching(5, 20);
    script.error(410);
    script.request();
    script.page(20, "more", &[]);
    script.request();
    script.refuse(410);
    assert!(matches!(script.stay_behind_at(12), Request::Watch { .. }));
    assert_eq!(script.told(), "list:Expired list:Rewound end:12 Current");
}

#[test]
fn no_frame_can_hold_a_watch_at_one_position_for_ever() {
    let half_a_frame = event("Pulled").version(6).watch_frame(Change::Added).slice(..20);
    let poisons = [
        encode::error_frame(500, "PrevKv=nil"),
        Bytes::from_static(b"\xff\xff\xff\xff"),
        Bytes::from_static(b"\0\0\0\x01\xff"),
        half_a_frame,
    ];
    for poison in poisons {
        let mut script = Script::new(Resource::Events, Some(5));
        for _ in 0..5 {
            assert_eq!(script.reopen(20), 5);
            script.give(Input::Chunk(poison.clone()));
            script.give(Input::End);
        }
        script.expect_first_page();
    }
}

#[test]
fn failures_that_are_not_tied_to_a_position_never_list_again() {
    let mut script = Script::new(Resource::Events, Some(5));
    for version in 6..20 {
        script.reopen(20);
        script.change(version);
        script.error(500);
    }
    for code in [401, 403, 429, 500, 503].repeat(6) {
        assert_eq!(script.request(), Request::Probe);
        script.page(20, "", &[]);
        script.request();
        script.refuse(code);
    }
    assert_eq!(script.reopen(20), 19);
}

#[test]
fn an_undecodable_frame_is_passed_on_and_the_watch_goes_on() {
    let mut script = Script::watching(5, 5);
    script.give(Input::Chunk(Bytes::from_static(b"\0\0\0\x01\xff")));
    script.change(6);
    assert_eq!(script.told(), "Current undecodable 6");
}

#[test]
fn retries_back_off_to_a_limit_and_respect_retry_after() {
    let mut script = Script::new(Resource::Events, None);
    script.request();
    script.answer(429, Some(secs(20)), Bytes::from_static(b"Too many requests\x1b[2J\n"));
    assert_eq!(script.machine.health().to_string(), "the server answered 429: Too many requests [2J");
    assert!((secs(20)..secs(21)).contains(&script.delay()));
    let mut failed = || {
        script.refuse(503);
        script.delay()
    };
    let delays: Vec<_> = (0..40).map(|_| failed()).collect();
    assert!(delays[0] <= Duration::from_millis(500));
    assert!(delays[5..].iter().all(|delay| (secs(4)..=secs(8)).contains(delay)));
    assert_ne!(delays[5], delays[6]);
}

#[test]
fn denied_context_is_told_once_and_retried_slowly() {
    let mut script = Script::new(Resource::Pods, None);
    let mut delay = Duration::ZERO;
    for _ in 0..12 {
        delay = script.delay();
        script.refuse(403);
    }
    assert!(delay >= secs(30) && script.machine.health().is_denied());
    script.request();
    script.page(9, "", &[]);
    assert_eq!(script.told(), "Denied list:First end:9 Current");
}

#[test]
fn a_silent_connection_is_given_up_within_a_minute() {
    let mut script = Script::watching(5, 5);
    assert!((secs(50)..secs(61)).contains(&script.delay()));
    assert!(matches!(script.machine.health(), Health::Failing(Failure::Silent(_))));
    assert_eq!(script.told(), "Current Interrupted");
    // Nor is the probe answered.
    assert!((secs(20)..secs(21)).contains(&script.delay()));
}

#[test]
fn a_routine_renewal_is_no_interruption_unless_it_is_slow() {
    let mut script = Script::new(Resource::Events, Some(5));
    for renewal_takes in [Duration::from_millis(50), secs(2)] {
        script.request();
        script.page(9, "", &[]);
        let Request::Watch { timeout, .. } = script.request() else { panic!("no watch was due") };
        script.give(Input::Head { status: 200, retry_after: None });
        script.wait(timeout);
        script.give(Input::End);
        script.wait(renewal_takes);
    }
    assert_eq!(script.told(), "Current Interrupted");
    assert_eq!(script.machine.take_counters().reconnects, 0);
}

#[test]
fn a_busy_watch_that_stalled_is_current_again_only_once_it_has_caught_up() {
    let mut script = Script::watching(5, 5);
    script.now += secs(10);
    script.machine.stalled(script.now);
    for version in 6..10 {
        script.change(version);
        script.wait(Duration::from_millis(500));
    }
    assert_eq!(script.reopen(11), 9);
    [10, 12].into_iter().for_each(|version| script.change(version));
    assert_eq!(script.told(), "Current Interrupted 6 7 8 9 10 Current 12");
}

#[test]
fn a_page_that_is_not_a_list_is_a_failure_and_not_an_empty_list() {
    let mut script = Script::new(Resource::Events, None);
    script.request();
    script.answer(200, None, Bytes::from_static(b"<html>Sign in</html>"));
    assert_eq!(script.told(), "");
    assert!(matches!(script.machine.health(), Health::Failing(Failure::Unreadable(_))));
}

#[test]
fn three_watches_in_a_row_that_end_empty_lead_to_a_list() {
    let reset = Input::Broken(Failure::Connection("reset".into()));
    for (lasts, end) in [(0, Input::End), (2, Input::End), (9, Input::End), (2, reset)] {
        let mut script = Script::new(Resource::Events, Some(5));
        for round in 0..3 {
            assert_eq!(script.reopen(20), 5);
            script.wait(secs(lasts));
            assert!(round == 0 || !script.machine.health().is_current(), "current after an empty watch");
            script.give(end.clone());
        }
        script.told();
        script.expect_first_page();
        script.page(20, "", &[9]);
        assert_eq!(script.told(), "list:EmptyWatches 9 end:20 Current");
        script.open();
        script.wait(secs(1));
        assert_eq!(script.machine.health(), Health::Current);
    }
}

#[test]
fn a_watch_that_delivers_or_lasts_ends_a_row_of_empty_ones() {
    let mut script = Script::new(Resource::Events, Some(5));
    for version in 6..12 {
        for _ in 0..2 {
            script.reopen(20);
            script.give(Input::End);
        }
        script.reopen(20);
        if version % 2 == 0 {
            script.change(version);
            script.wait(secs(1));
        } else {
            script.wait(secs(10));
        }
        assert_eq!(script.machine.health(), Health::Current);
        script.give(Input::End);
    }
}

#[test]
fn a_quiet_watch_behind_a_proxy_with_an_idle_timeout_never_lists() {
    for end in [Input::End, Input::Broken(Failure::Connection("reset".into()))] {
        let mut script = Script::new(Resource::Events, Some(5));
        for _ in 0..10 {
            assert_eq!(script.reopen(20), 5);
            script.wait(secs(1));
            assert_eq!(script.machine.health(), Health::Current);
            script.wait(secs(29));
            script.give(end.clone());
        }
    }
}

#[test]
fn a_server_that_ends_every_watch_empty_is_listed_slowly_and_is_never_current() {
    let mut script = Script::new(Resource::Events, Some(5));
    let mut delay = Duration::ZERO;
    for list in 0..4 {
        for watch in 0..3 {
            if list > 0 && watch == 0 {
                script.open()
            } else {
                script.reopen(20)
            };
            script.wait(secs(2));
            script.give(Input::End);
        }
        assert!(list < 2 || !script.told().contains("Current"));
        script.told();
        delay = script.delay();
        script.page(20, "", &[]);
    }
    assert!(delay >= secs(4), "{delay:?}");
}

#[test]
fn an_answer_that_is_behind_for_a_moment_is_no_restore() {
    let mut probed = Script::new(Resource::Events, Some(50));
    for _ in 0..5 {
        assert_eq!(probed.request(), Request::Probe);
        probed.page(48, "", &[]);
        assert_eq!(probed.reopen(50), 50);
        probed.wait(secs(20));
        probed.give(Input::End);
    }
    assert!(!probed.told().contains("list"));

    let mut listed = Script::watching(50, 60);
    listed.error(410);
    listed.expect_first_page();
    listed.page(48, "", &[3]);
    listed.expect_first_page();
    listed.page(60, "", &[55]);
    assert_eq!(listed.told(), "list:Expired 55 end:60 Current");
}

#[test]
fn only_the_servers_position_or_a_punctual_end_proves_that_nothing_was_missed() {
    let mut script = Script::new(Resource::Events, Some(5));
    let probed = script.now;
    script.reopen(7);
    script.change(6);
    script.wait(secs(20));
    assert_eq!(script.machine.take_complete_until(), None);
    // However late they come, changes say nothing of what was written after the probe.
    (7..=8).for_each(|version| script.change(version));
    assert_eq!(script.machine.take_complete_until(), Some(probed - secs(3)));

    // The connection goes silent, and the next is closed by a proxy.
    script.reopen(20);
    script.wait(secs(30));
    script.give(Input::End);
    assert_eq!(script.machine.take_complete_until(), None);

    script.request();
    script.page(20, "", &[]);
    let Request::Watch { timeout, .. } = script.request() else { panic!("no watch was due") };
    script.give(Input::Head { status: 200, retry_after: None });
    script.wait(timeout);
    script.give(Input::End);
    assert_eq!(script.machine.take_complete_until(), Some(script.now - secs(4)));
}
