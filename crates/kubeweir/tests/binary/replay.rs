use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use kubeweir_standin::{Draft, START, encode, endpoint, endpoint_slice, event, ingress, node, pod, volume_attachment};
use kubeweir_wire::Change::{self, Added, Modified};
use kubeweir_wire::Resource;
use tempfile::TempDir;

use crate::process::{Outcome, column, kubeweir, write};

fn frame(change: Change, version: u64, second: u64, draft: Draft) -> Vec<u8> {
    draft.version(version).at(START + Duration::from_secs(second)).watch_frame(change).into()
}

fn occurrence(version: u64, reason: &str) -> Vec<u8> {
    frame(Added, version, 0, event(reason).on_pod("shop/api").erased())
}

fn replay(files: &[(&str, &[u8])], flags: &[&str]) -> Outcome {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, content)| _ = write(&folder, name, content));
    Outcome::of(kubeweir(["replay"]).arg(folder.path()).args(flags))
}

fn reasons(outcome: &Outcome) -> Vec<String> {
    column(&outcome.records(), "/event/reason")
}

#[test]
fn streams_are_merged_by_resource_version_and_may_mix_kinds() {
    let route = frame(Added, 10, 0, ingress("shop/api").route("a.example", "/", "api", "80").erased());
    let mixed = [occurrence(9, "Second"), route, occurrence(100, "Fifth")].concat();
    let events = [occurrence(8, "First"), occurrence(11, "Fourth")].concat();
    let files = [("a.pb", &mixed[..]), ("b.pb", &events), ("empty.pb", b""), ("notes.txt", b"hello")];
    let outcome = replay(&files, &[]).expect(0, &[]);
    assert_eq!(outcome.stderr, "");
    assert_eq!(reasons(&outcome), ["First", "Second", "Fourth", "Fifth"]);
    assert_eq!(outcome.records()[2]["type"], "ingress.created");
    assert_eq!(column(&outcome.records(), "/cluster"), ["replay"; 5]);
}

#[test]
fn events_with_an_etcd_of_their_own_are_merged_by_time() {
    for (events_from, others_from) in [(1, 5000), (5000, 1), (12, 10)] {
        let numbers = 0..3u64;
        let events =
            numbers.clone().map(|n| frame(Added, events_from + n, 10 * n + 5, event(&format!("E{n}")).erased()));
        let routes = numbers.map(|n| frame(Added, others_from + n, 10 * n, ingress(&format!("shop/{n}")).erased()));
        let [events, routes] = [events.collect::<Vec<_>>().concat(), routes.collect::<Vec<_>>().concat()];
        let records = replay(&[("events.pb", &events), ("ingresses.pb", &routes)], &[]).expect(0, &[]).records();
        let expected = [0, 5, 10, 15, 20, 25].map(|second| format!("2027-01-01T00:00:{second:02}.000000Z"));
        assert_eq!(column(&records, "/observedAt"), expected, "Events from version {events_from}");
    }
}

#[test]
fn a_deletion_keeps_its_place_though_it_shows_the_time_of_an_earlier_write() {
    let route = |change, version| frame(change, version, 0, ingress("shop/api").erased());
    let (routes, event) =
        ([route(Added, 1), route(Change::Deleted, 3)].concat(), frame(Added, 2, 30, event("Between").erased()));
    let records = replay(&[("events.pb", &event), ("ingresses.pb", &routes)], &[]).expect(0, &[]).records();
    assert_eq!(column(&records, "/type"), ["ingress.created", "event.occurred", "ingress.deleted"]);
}

#[test]
fn a_stuck_after_of_zero_is_never() {
    let stream =
        [frame(Added, 1, 0, volume_attachment("csi-1").erased()), frame(Added, 2, 600, event("Later").erased())];
    for (limit, is_stuck) in [("0s", false), ("1s", true)] {
        let folder = TempDir::new().unwrap();
        let config = write(&folder, "config.yaml", format!("signals: {{stuckAfter: {limit}}}").as_bytes());
        let outcome = replay(&[("all.pb", &stream.concat())], &["--config", config.to_str().unwrap()]).expect(0, &[]);
        assert_eq!(column(&outcome.records(), "/type").contains(&"volume.stuck".to_owned()), is_stuck);
    }
}

#[test]
fn the_clock_is_the_servers_and_the_end_publishes_repeats_but_fires_no_timer() {
    let back_off = |version, second, count| {
        frame(Modified, version, second, event("BackOff").on_pod("shop/api").count(count).erased())
    };
    let slice = |pod| endpoint_slice("shop/api-1").service("api").endpoint(pod).erased();
    let stream = [
        back_off(1, 0, 1),
        back_off(2, 10, 2),
        back_off(3, 20, 3),
        frame(Added, 4, 70, slice(endpoint("10.0.0.1"))),
        back_off(5, 71, 7),
        frame(Modified, 6, 72, slice(endpoint("10.0.0.1").not_ready())),
        frame(Added, 7, 72, volume_attachment("csi-1").erased()),
    ];
    let records = replay(&[("all.pb", &stream.concat())], &[]).expect(0, &[]).records();
    assert_eq!(column(&records, "/event/delta"), ["1", "2", "4"]);
    assert_eq!(records[0]["observedAt"], "2027-01-01T00:00:00.000000Z");
    assert!(!column(&records, "/type").iter().any(|name| ["service.down", "volume.stuck"].contains(&name.as_str())));
    assert!(column(&records, "/initial").is_empty() && column(&records, "/event/estimated").is_empty());
}

#[test]
fn the_clock_is_the_latest_time_that_the_server_itself_wrote() {
    let at = |second| START + Duration::from_secs(second);
    let terminating = pod("shop/b").deleting(at(60)).edit_metadata(|pod| pod.deletion_grace_period_seconds = Some(30));
    let writes = [
        pod("shop/a").created(at(10)).erased(),
        pod("shop/a").created(at(10)).at(at(20)).erased(),
        terminating.erased(),
        pod("shop/c").created(at(5)).erased(),
    ];
    // Their own timestamps are a client's, and move no clock.
    let probe = |n: usize| event(&format!("Probe{n}")).on("Widget", "shop/w").first_seen(at(55)).erased();
    let drafts = writes.into_iter().enumerate().flat_map(|(n, write)| [write, probe(n)]);
    let stream: Vec<_> = (1..).zip(drafts).flat_map(|(n, draft)| draft.version(n).watch_frame(Added)).collect();
    let mut records = replay(&[("all.pb", &stream)], &[]).expect(0, &[]).records();
    records.retain(|record| record["type"] == "event.occurred");
    assert_eq!(column(&records, "/observedAt"), [10, 20, 30, 30].map(|s| format!("2027-01-01T00:00:{s}.000000Z")));
}

#[test]
fn the_same_input_gives_the_same_bytes_from_a_file_or_standard_input() {
    let repeat = |n: u64| event("BackOff").on_pod(&format!("shop/api-{}", n % 500)).count(1 + n as i32 / 500).erased();
    let stream: Vec<u8> = (0..3000).flat_map(|n| frame(Modified, n + 1, n / 20, repeat(n))).collect();
    let folder = TempDir::new().unwrap();
    let path = write(&folder, "events.pb", stream);
    let from_file = Outcome::of(kubeweir(["replay"]).arg(&path)).expect(0, &[]);
    let from_stdin = Outcome::of(kubeweir(["replay", "-"]).stdin(File::open(&path).unwrap()));
    assert!(from_file.stdout == from_stdin.stdout);
    let deltas = column(&from_file.records(), "/event/delta");
    assert_eq!(deltas.iter().map(|delta| delta.parse::<u64>().unwrap()).sum::<u64>(), 3000);
}

#[test]
fn metadata_is_known_by_its_file_name() {
    let nodes = frame(Added, 1, 0, node("node-a").zone("eu-1a").erased());
    let rest = [frame(Added, 2, 0, pod("shop/api").node("node-a").erased()), occurrence(3, "Pulled")].concat();
    let zones = |outcome: Outcome| column(&outcome.records(), "/node/zone");
    assert_eq!(zones(replay(&[("nodes.meta.pb", &nodes), ("rest.pb", &rest)], &[])), ["eu-1a"]);
    assert!(zones(replay(&[("x.pb", &nodes), ("rest.pb", &rest)], &[]).expect(0, &["<resource>.meta.pb"])).is_empty());
}

#[test]
fn an_event_waits_for_its_pod_in_the_same_file_or_another() {
    let (event, pod) = (occurrence(1, "Scheduled"), frame(Added, 2, 0, pod("shop/api").node("node-a").erased()));
    let together = [&event[..], &pod].concat();
    for files in [&[("all.pb", &together[..])][..], &[("events.pb", &event), ("pods.pb", &pod)]] {
        assert_eq!(column(&replay(files, &[]).records(), "/node/name"), ["node-a"]);
    }
}

#[test]
fn flags_choose_the_namespaces_the_cluster_name_and_the_format() {
    let stream = [occurrence(1, "Ours"), frame(Added, 2, 0, event("Theirs").on_pod("other/api").erased())].concat();
    let records = replay(&[("events.pb", &stream)], &["-n", "shop", "--cluster", "prod"]).records();
    assert_eq!([column(&records, "/event/reason"), column(&records, "/cluster")], [["Ours"], ["prod"]]);
    let text = replay(&[("events.pb", &stream)], &["--format", "text"]).stdout;
    assert!(text.starts_with("00:00:00") && text.lines().count() == 2 && !text.contains('\x1b'), "{text}");
}

#[test]
fn every_namespace_flag_counts_wherever_it_stands() {
    let frames = ["a", "b", "c", "d", "e"].map(|namespace| event("Seen").on("Widget", &format!("{namespace}/w")));
    let folder = TempDir::new().unwrap();
    let path = write(&folder, "events.pb", frames.map(|event| event.watch_frame(Added)).concat());
    let outcome = Outcome::of(kubeweir(["-n", "a", "replay", "-n", "b,c", "--namespace", "d"]).arg(&path));
    assert_eq!(column(&outcome.records(), "/object/namespace"), ["a", "b", "c", "d"]);
    Outcome::of(kubeweir(["replay", "-n", "tpyo"]).arg(&path)).expect(0, &["nothing in these streams", "--namespace"]);
}

#[test]
fn json_in_a_pipe_cannot_drive_the_terminal_at_its_end() {
    let stream = ["\u{7f}", "\u{9b}2J\u{202e}"].map(|text| event("Odd").message(text).watch_frame(Added)).concat();
    for format in ["json", "cloudevents", "otlp", "event-exporter"] {
        let printed = replay(&[("events.pb", &stream)], &["--format", format]).expect(0, &[]).stdout;
        assert!(printed.contains(r"\u007f") && printed.contains(r"\u009b2J\u202e"), "{printed:?}");
    }
}

#[test]
fn what_cannot_be_decoded_is_passed_over_with_a_warning() {
    let (first, garbage) = (occurrence(1, "Before"), [0, 0, 0, 2, 0x0a, 0x7f]);
    let bookmark = encode::bookmark_frame(Resource::Events, kubeweir_wire::Position::new(2));
    let stream =
        [&first[..], &garbage, &bookmark, &encode::error_frame(410, "too old"), &occurrence(3, "After")].concat();
    let outcome = replay(&[("events.pb", &stream)], &[]).expect(0, &[&format!("offset={}", first.len()), "too old"]);
    assert_eq!(reasons(&outcome), ["Before", "After"]);
}

#[test]
fn broken_framing_ends_only_its_own_stream_and_exits_1() {
    let (first, second) = (occurrence(1, "Before"), occurrence(2, "Lost"));
    for damage in [&[0xff; 8], &second[..20]] {
        let files = [("a.pb", &[&first[..], damage].concat()[..]), ("b.pb", &occurrence(3, "Other"))];
        let outcome = replay(&files, &[]).expect(1, &["a.pb", &format!("byte {}", first.len())]);
        assert_eq!(reasons(&outcome), ["Before", "Other"]);
    }
}

#[test]
fn the_wrong_thing_is_named_with_what_to_do() {
    let wrong: [(&[u8], &str); 8] = [
        (b"\x7fELF\x02\x01", "not a protobuf watch stream"),
        (b"{\n  \"apiVersion\": \"v1\",\n  \"items\": []\n}\n", "is JSON"),
        (b"{}", "is JSON"),
        (b"apiVersion: v1\nitems: []\n", "is YAML"),
        (&[0x1f, 0x8b, 8, 0, 0, 0, 0, 0], "gzip -dc"),
        (&event("Pulled").on_pod("shop/api").enveloped(), "a single protobuf object"),
        (&encode::status(403, "events is forbidden"), "events is forbidden"),
        (b"", "empty"),
    ];
    for (content, found) in wrong {
        assert_eq!(replay(&[("events.pb", content)], &[]).expect(1, &[found, "fix:"]).stdout, "");
    }
    replay(&[("events.json", b"{}")], &[]).expect(1, &["no .pb files", "fix:"]);
    assert_eq!(replay(&[("a.pb", &occurrence(1, "Pulled"))], &["nowhere.pb"]).expect(1, &["nowhere.pb"]).stdout, "");
}

#[test]
fn a_pipe_is_printed_as_it_comes_and_a_closed_output_ends_it_quietly() {
    let mut command = kubeweir(["replay", "-"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(&occurrence(2, "First")).unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(line.contains("First"), "{line}");

    stdin.write_all(&occurrence(4, "Unheard")).unwrap();
    drop(stdin);
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let folder = TempDir::new().unwrap();
    let mut command = kubeweir(["replay"]);
    command.arg(write(&folder, "events.pb", occurrence(1, "Pulled"))).stdout(File::create("/dev/full").unwrap());
    Outcome::of(&mut command).expect(1, &["cannot write to standard output"]);
}

#[test]
fn a_service_that_is_known_by_its_metadata_alone_outlives_its_last_slice() {
    let service = kubeweir_standin::service("shop/db").metadata_only().erased();
    let slice = endpoint_slice("shop/db-1").service("db").endpoint(endpoint("10.0.0.1")).erased();
    let rest = [
        frame(Added, 2, 0, slice.clone()),
        frame(kubeweir_wire::Change::Deleted, 3, 10, slice),
        frame(Added, 4, 20, pod("shop/later").erased()),
    ];
    let streams: [(_, &[u8]); 2] = [("services.meta.pb", &frame(Added, 1, 0, service)), ("rest.pb", &rest.concat())];
    let records = replay(&streams, &[]).expect(0, &[]).records();
    assert_eq!(column(&records, "/type"), ["endpoints.changed", "endpoints.changed", "service.down"]);
    assert_eq!(column(&records, "/service/cause"), ["noEndpoints"]);
}

#[test]
fn a_routed_service_is_not_down_for_the_time_before_the_latest_write_to_its_slice() {
    let stream = [
        frame(Added, 1, 0, kubeweir_standin::service("shop/db").erased()),
        frame(Added, 2, 1000, kubeweir_standin::ingress("shop/front").route("example.com", "/", "db", "80").erased()),
        frame(Added, 3, 5000, endpoint_slice("shop/db-1").service("db").endpoint(endpoint("10.0.0.1")).erased()),
    ];
    let records = replay(&[("all.pb", &stream.concat())], &[]).expect(0, &[]).records();
    assert_eq!(column(&records, "/type"), ["ingress.created", "endpoints.changed"]);
}
