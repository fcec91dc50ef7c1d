use kubeweir_engine::{Batch, Engine, Settings, StreamId};
use kubeweir_record::Format;
use kubeweir_standin::{START, endpoint_slice, event, ingress, volume_attachment};
use kubeweir_wire::{Frame, Resource};

use crate::api_groups::{KNATIVE, about};
use crate::endpoints::{pod, slice};
use crate::feed::plain;

fn lines(colour: bool, frames: impl IntoIterator<Item = Frame>) -> Vec<String> {
    let (mut engine, mut batch) =
        (Engine::new(Settings { format: Format::Text { colour }, ..plain() }, [0; 16]), Batch::default());
    for frame in frames {
        let Frame::Changed(_, object) = &frame else { panic!("only changes") };
        let stream = Resource::PUBLISHED.iter().position(|&resource| Some(resource) == object.kind.resource());
        engine.accept(StreamId(stream.unwrap()), frame, START);
        engine.advance(START, &mut batch);
    }
    batch.messages().map(|message| String::from_utf8(message.value.into()).unwrap()).collect()
}

#[test]
fn records_are_aligned_lines() {
    let frames = [
        event("BackOff").on_pod("shop/api-1").warning().count(12).message("Back-off restarting\n").added(),
        event("起動").on("Node", "ノード").added(),
        slice!("a").endpoints((1..=5).map(pod)).added(),
        ingress("shop/api").route("api.example.com", "/", "api", "80").added(),
        volume_attachment("csi-1").volume("pv-1").node("node-1").added(),
    ];
    let expected = [
        "00:00:00  ! BackOff ×12          shop pod/api-1              Back-off restarting",
        "00:00:00    起動                 node/ノード                 起動",
        "00:00:00    endpoints.changed    shop svc/api                5/5 ready: +api-1 ready, +api-2 ready, +api-3 ready and 2 more",
        "00:00:00    ingress.created      shop ing/api                api.example.com/ → api:80",
        "00:00:00    volume.attaching     pv/pv-1                     to node-1",
    ];
    assert_eq!(lines(false, frames), expected);
}

#[test]
fn text_from_the_cluster_cannot_drive_a_terminal() {
    let odd = "\x1b[2J\u{9b}2J\r\n\x07\u{202e}";
    let frames = [event(odd).on(odd, &format!("{odd}/{odd}")).message(format!("{odd}.")).added()];
    let [plain, coloured] = [false, true].map(|colour| lines(colour, frames.clone()).remove(0));
    assert!(plain.is_ascii() && !plain.contains(char::is_control), "{plain:?}");
    assert!(coloured.contains("\x1b[2m") && !coloured.contains("\x1b[2J"), "{coloured:?}");
}

#[test]
fn a_combined_message_does_not_seem_to_have_come_as_often_as_its_event() {
    let combined = |count, port| {
        event("Unhealthy").count(count).message(format!("(combined from similar events): port {port}")).added()
    };
    let lines = lines(false, [combined(3, 80), combined(4, 81)]);
    assert!(lines[1].ends_with("  port 81 (latest of 4 similar)"), "{lines:?}");
}

#[test]
fn an_operators_kind_with_a_built_in_name_shows_its_group() {
    let lines = lines(false, [about("v1", "Service").added(), about(KNATIVE, "Service").added()]);
    assert!(lines[0].contains(" svc/api ") && lines[1].contains(" service.serving.knative.dev/api "), "{lines:?}");
}

#[test]
fn a_deleted_service_shows_the_routes_that_still_lead_to_it() {
    let route = ingress("shop/api").route("api.example.com", "/", "api", "80");
    let lines = lines(false, [route.added(), slice!("a").added(), slice!("a").deleted()]);
    assert!(lines[3].ends_with("  deleted: still routed from api.example.com/"), "{lines:?}");
}
