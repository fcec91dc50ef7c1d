//! Errors that drivers report, and their retries.

use std::time::Duration;

use kubeweir_engine::{Action, Dropped, LeftOut, Settings};
use kubeweir_standin::{START, volume_attachment};
use serde_json::{Value, json};

use crate::feed::{Feed, plain, secs};
use crate::routes::route;

#[test]
fn an_error_on_an_attached_volume_is_told_and_so_is_its_end() {
    let mut feed = Feed::new(plain());
    let attached = volume_attachment("csi-1").attached();
    feed.write(attached.clone());
    feed.take();
    for second in 0..3 {
        feed.write(attached.clone().attach_error("not found").at(START + secs(second)));
        feed.restart();
    }
    feed.advance(secs(600));
    let told: Vec<_> =
        feed.take().iter().map(|r| json!([r["type"], r["volume"]["error"], r["volume"]["seconds"]])).collect();
    assert_eq!(told, [json!(["volume.attachFailed", {"message": "not found"}, null])]);
    assert_eq!(feed.engine.gauges().volumes_failed, [1, 0]);
    feed.write(attached);
    assert_eq!((feed.types(), feed.engine.gauges().volumes_failed), (vec!["volume.attached".to_owned()], [0, 0]));
}

/// The errors that are published when each of `messages` fails a try, ten seconds apart and with a crash after each.
fn failures(window: Duration, is_detach: bool, messages: impl IntoIterator<Item = String>) -> Vec<Value> {
    let mut feed = Feed::new(Settings { window, stuck_after: None, ..plain() });
    for message in messages {
        let attachment = volume_attachment("csi-1").at(feed.now);
        feed.write(if is_detach {
            attachment.deleting(START).detach_error(&message)
        } else {
            attachment.attach_error(&message)
        });
        feed.advance(secs(10));
        feed.restart();
    }
    feed.take().iter().filter_map(|record| record.pointer("/volume/error/message").cloned()).collect()
}

#[test]
fn retries_that_differ_by_a_request_id_or_a_time_are_told_once_a_window() {
    let drivers: [fn(u8) -> String; 5] = [
        |n| format!("rpc error: code = Unavailable desc = [74198c{n:02x}-dff6-4b00-9a2d-f47e379673ae] disk is busy"),
        |n| format!("VolumeInUse\n\tstatus code: 400, request id: xKq{}ZbW", char::from(b'a' + n)),
        |n| format!(r#"{{"code":"Conflict","time":"2027-01-01T00:{n:02}:07.{n}Z"}}"#),
        |n| format!("timed out after {}ms (attempt {n})", 990 + u32::from(n)),
        |n| format!("operation-17987{n}-5f3a/projects/shop is still running"),
    ];
    for (driver, is_detach) in drivers.into_iter().flat_map(|driver| [(driver, false), (driver, true)]) {
        assert_eq!(failures(secs(60), is_detach, (0..14).map(driver)), [0, 6, 12].map(driver));
    }
    assert_eq!(failures(Duration::ZERO, false, (0..3).map(drivers[0])), [0, 1, 2].map(drivers[0]));
}

#[test]
fn another_error_is_told_at_once() {
    let messages = [
        "VolumeInUse, status code: 400, request id: 1",
        "Throttled, status code: 400, request id: 2",
        "Throttled, status code: 503, request id: 3",
        "invalid zone",
        "invalid size",
    ];
    assert_eq!(failures(secs(60), false, messages.map(String::from)), messages);
}

#[test]
fn a_dropped_record_is_no_unchanged_frame() {
    let mut feed = Feed::new(Settings { routes: vec![route("true", Action::Drop)], ..plain() });
    for expected in [(1, 0), (0, 1)] {
        feed.write(volume_attachment("csi-1").label("write", &expected.0.to_string()));
        assert_eq!((feed.tally().dropped(Dropped::Route), feed.tally().left_out(LeftOut::Unchanged)), expected);
    }
}
