use kubeweir_engine::Engine;
use kubeweir_standin::{endpoint_slice, event, ingress, volume_attachment};
use kubeweir_wire::{Frame, LeaseMark, Position, Resource};

use crate::endpoints::{pod, slice};
use crate::feed::{Feed, plain, secs};

fn busy() -> Feed {
    let mut feed = Feed::new(plain());
    feed.write(event("Once").message("a secret message"));
    (1..=2).for_each(|count| feed.write(event("BackOff").count(count)));
    feed.write(slice!("a", pod(1), pod(2)));
    feed.write(slice!("a", pod(2).draining()));
    feed.write(ingress("shop/api").route("api.example.com", "/", "api", "80").annotation("auth", "a secret value"));
    feed.write(volume_attachment("csi-1").attach_error("in use"));
    feed
}

fn lease_mark(version: u128) -> LeaseMark {
    LeaseMark { uid: "lease".to_owned(), version: Position::new(version) }
}

#[test]
fn the_last_lease_mark_comes_back_through_journals_and_snapshots() {
    let mut feed = busy();
    for version in [9, 4] {
        feed.engine.set_lease_mark(lease_mark(version));
        (1..=2).for_each(|count| feed.write(event(&format!("At{version}")).count(count)));
    }
    feed.restart();
    assert_eq!(feed.engine.lease_mark(), Some(&lease_mark(4)));
}

#[test]
fn events_with_no_pending_repeat_and_unlisted_annotations_are_stored_without_text() {
    assert!(!String::from_utf8_lossy(&busy().state).contains("a secret"));
}

#[test]
fn an_idle_engine_has_nothing_to_commit() {
    let mut feed = busy();
    feed.advance(secs(600));
    feed.now = feed.now + secs(60);
    feed.engine.set_lease_mark(lease_mark(7));
    feed.engine.accept(feed.stream(Resource::Events), Frame::CompleteUntil(feed.now), feed.now);
    feed.engine.advance(feed.now, &mut kubeweir_engine::Batch::default());
    assert!(!feed.engine.has_unsaved());
}

#[test]
fn one_change_to_a_large_service_is_a_small_journal_entry() {
    let mut feed = Feed::new(plain());
    feed.write(slice!("a").endpoints((0..1000).map(pod)));
    let before = feed.state.len();
    feed.write(
        slice!("a").endpoints((0..1000).map(|number| if number == 500 { pod(number).draining() } else { pod(number) })),
    );
    assert!(feed.state.len() - before < 300, "{} bytes", feed.state.len() - before);
}

#[test]
fn damaged_state_is_an_error_or_opens_but_never_panics() {
    let state = busy().state;
    let mut refused = 0;
    for index in 0..state.len() {
        for flipped in [0x01, 0x80] {
            let mut damaged = state.clone();
            damaged[index] ^= flipped;
            match Engine::restore(plain(), [0; 16], &damaged) {
                Ok(mut engine) => engine.finish(kubeweir_standin::START, &mut kubeweir_engine::Batch::default()),
                Err(error) => refused += usize::from(error.to_string().contains("fix: run `kubeweir reset`")),
            }
        }
    }
    assert!(refused > 0);
}

#[test]
fn a_stored_seq_that_json_readers_would_round_is_refused() {
    // One more entry, whose only field is a `last_seq` of 2^53.
    let entry = [9, 0x10, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x10];
    let error = Engine::restore(plain(), [0; 16], &[&busy().state[..], &entry].concat()).unwrap_err();
    assert!(error.to_string().contains("an invalid seq"), "{error}");
}
