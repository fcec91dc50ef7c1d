//! Which writes are of one Event.

use kubeweir_engine::{Limits, Settings};
use kubeweir_standin::{Draft, Event, START, event};
use kubeweir_wire::{Resource, Time};

use crate::feed::{Feed, plain, secs};

/// A write by a recorder that gives each repeat a new first timestamp.
pub(crate) fn rewritten(count: i32, now: Time) -> Draft<Event> {
    event("BackOff").on_pod("shop/api-1").count(count).first_seen(now).at(now)
}

impl Feed {
    /// The occurrences since the last call, those that were still folded included.
    pub(crate) fn total(&mut self) -> u64 {
        self.finish();
        self.take().iter().filter_map(|record| record["event"]["delta"].as_u64()).sum()
    }
}

#[test]
fn a_rewritten_first_timestamp_is_the_same_event() {
    let mut feed = Feed::new(plain());
    for count in 1..=5 {
        feed.write(rewritten(count, feed.now));
        feed.advance(secs(20));
        feed.restart();
    }
    feed.cluster.apply(&rewritten(8, feed.now));
    feed.relist(Resource::Events);
    assert_eq!((feed.total(), feed.engine.gauges().events), (8, 1));
}

#[test]
fn an_event_that_comes_back_after_a_namesake_carries_on() {
    let mut feed = Feed::new(plain());
    let incarnation = |uid, second, count| rewritten(count, START + secs(second)).created(START + secs(9)).uid(uid);
    for (write, delta) in [(("a", 1, 5), 5), (("b", 2, 3), 3), (("c", 1, 6), 1), (("d", 2, 7), 4), (("e", 3, 2), 2)] {
        let write = incarnation(write.0, write.1, write.2);
        feed.write(write.clone());
        assert_eq!(feed.total(), delta);
        feed.delete(write);
        feed.restart();
    }
    assert_eq!(feed.engine.gauges().events, 3);
}

#[test]
fn a_forgotten_event_with_a_rewritten_first_timestamp_is_not_counted_again() {
    let mut feed = Feed::new(Settings { limits: Limits { events: 0, ..Limits::default() }, ..plain() });
    feed.write(rewritten(40, feed.now));
    feed.advance(secs(90));
    feed.write(rewritten(41, feed.now));
    assert_eq!(feed.total(), 41);
}

#[test]
fn each_event_of_a_first_list_has_its_own_record() {
    let mut feed = Feed::unstarted(plain());
    for count in 2..=4 {
        feed.cluster.apply(&event("BackOff").named(&format!("default/web.{count}")).count(count));
    }
    feed.start();
    feed.finish();
    assert_eq!(Vec::from_iter(feed.take().iter().map(|record| record["event"]["delta"].clone())), [2, 3, 4]);
}

#[test]
fn only_harmless_types_are_info() {
    let mut feed = Feed::new(plain());
    let types = [
        ("info", ["", "Normal", "normal", "INFO", "Debug"]),
        ("warning", ["Warning", "warning", "Error", "Critical", "Odd"]),
    ];
    for (severity, names) in types {
        for name in names {
            feed.write(event(&format!("Of{name}")).edit(|event| event.fields.r#type = Some(name.into())));
            assert_eq!(feed.take_one("event.occurred")["severity"], severity, "{name}");
        }
    }
}
