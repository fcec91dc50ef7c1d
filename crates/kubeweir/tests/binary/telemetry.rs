use std::collections::BTreeSet;
use std::io::Write;

use kubeweir_standin::{Fault, Interruption, Reply, endpoint, endpoint_slice, event, volume_attachment};
use kubeweir_wire::Resource;

use crate::process::{Daemon, empty_cluster, eventually};

fn series<'a>(metrics: &'a str, name: &str) -> Vec<(&'a str, u64)> {
    let samples = metrics.lines().filter(|line| line.starts_with(name)).filter_map(|line| line.rsplit_once(' '));
    samples.map(|(series, value)| (series, value.parse().unwrap())).collect()
}

#[test]
#[cfg(target_os = "linux")]
fn every_metric_is_there_from_the_start_with_help_and_in_the_manual() {
    let server = empty_cluster();
    let (_, metrics) = Daemon::start(&server, &["run"], "").ready_as("printing").get("/metrics");
    let names = |prefix| -> BTreeSet<_> {
        metrics.lines().filter_map(|line| line.strip_prefix(prefix)?.split(' ').next()).collect()
    };
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/metrics.md")).unwrap();
    let documented = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split(['`', '{']).next());
    assert_eq!(names("# TYPE "), documented.filter(|name| name.contains('_')).collect());
    assert_eq!(names("# TYPE "), names("# HELP "));
    assert!(series(&metrics, "kubeweir_records_published_total").iter().all(|(_, value)| *value == 0));
    assert!(series(&metrics, "process_resident_memory_bytes")[0].1 > 1 << 20);
}

#[test]
fn the_metrics_follow_the_cluster() {
    let server = empty_cluster();
    let daemon = Daemon::start(&server, &["run"], "signals: {settle: 0, stuckAfter: 1ms}").ready_as("printing");
    let slice = |pod| endpoint_slice("shop/api-1").service("api").endpoint(pod);
    let attachment = volume_attachment("csi-1").attacher("ebs");
    server.apply(&slice(endpoint("10.0.0.1")));
    server.apply(&slice(endpoint("10.0.0.1").not_ready()));
    server.apply(&attachment.clone().attach_error("in use"));
    for count in 1..=3 {
        server.apply(&event("BackOff").on_pod("shop/api").warning().count(count));
    }
    daemon.await_metric(r#"kubeweir_services_down{cause="noneReady"}"#, 1);
    daemon.await_metric(r#"kubeweir_volumes_failed{operation="attach"}"#, 1);
    daemon.await_metric(r#"kubeweir_volumes_stuck{operation="attach"}"#, 1);
    daemon.await_metric(r#"kubeweir_cluster_events_total{type="Warning",reason="BackOff",kind="Pod"}"#, 3);
    daemon.await_metric(r#"kubeweir_frames_total{resource="events"}"#, 3);
    daemon.await_metric(r#"kubeweir_records_published_total{type="event.occurred"}"#, 1);
    daemon.await_metric("kubeweir_repeats_folded_total", 2);

    server.apply(&slice(endpoint("10.0.0.1")));
    server.apply(&attachment.attached());
    server.apply(&event("Completed").on("Job", "shop/unknown"));
    eventually("the watch to be open", || (server.open_watches(Resource::Ingresses) > 0).then_some(()));
    server.interrupt(Resource::Ingresses, Interruption::Reset);
    daemon.await_metric(r#"kubeweir_services_down{cause="noneReady"}"#, 0);
    daemon.await_metric(r#"kubeweir_service_outage_seconds_count{cause="noneReady"}"#, 1);
    daemon.await_metric(r#"kubeweir_volume_operation_seconds_count{operation="attach",attacher="ebs"}"#, 1);
    daemon.await_metric(r#"kubeweir_context_missing_total{resource="jobs"}"#, 1);
    daemon.await_metric(r#"kubeweir_watch_reconnects_total{resource="ingresses"}"#, 1);
}

#[test]
fn labels_that_the_cluster_chooses_are_capped_and_nothing_goes_uncounted() {
    let server = empty_cluster();
    let daemon = Daemon::start(&server, &["run"], "context: {resources: []}").ready_as("printing");
    let awkward = ["a\\", "a\\\\", "a\"} 9\nforged 1", "\x1b[2J"].map(str::to_owned);
    let occur = |n: usize, reason: &str| server.apply(&event(reason).on_pod("shop/api").named(&format!("shop/{n}")));
    awkward.iter().enumerate().for_each(|(n, reason)| _ = occur(n, reason));
    daemon.await_metric(r#"kubeweir_frames_total{resource="events"}"#, 4);
    (4..1500).for_each(|n| _ = occur(n, &format!("Reason{n}")));
    for n in 0..30 {
        let attachment = volume_attachment(&format!("csi-{n}")).attacher(&format!("driver-{n}"));
        server.apply(&attachment);
        server.apply(&attachment.attached());
    }
    daemon.await_metric(r#"kubeweir_records_published_total{type="event.occurred"}"#, 1500);
    daemon.await_metric(r#"kubeweir_volume_operation_seconds_count{operation="attach",attacher="(other)"}"#, 10);

    let (_, metrics) = daemon.get("/metrics");
    let events = series(&metrics, "kubeweir_cluster_events_total");
    assert_eq!(events.iter().map(|(_, value)| value).sum::<u64>(), 1500);
    assert!(events.len() <= 1002);
    assert_eq!(events.iter().map(|(series, _)| series).collect::<BTreeSet<_>>().len(), events.len());
    assert!(!metrics.contains("\nforged") && !metrics.contains('\x1b'));
}

#[test]
fn readiness_needs_the_published_watches_and_not_their_context() {
    let server = empty_cluster();
    for resource in ["ingresses", "pods"] {
        server.inject(Fault::new(Reply::Status(403)).on(resource).forever());
    }
    let daemon = Daemon::start(&server, &["run"], "");
    daemon.await_metric(r#"kubeweir_watch_denied{resource="ingresses"}"#, 1);
    daemon.await_readiness(503, "ingresses");
    assert_eq!(daemon.get("/healthz"), (200, "ok\n".to_owned()));

    let without = Daemon::start(&server, &["run"], "watch: {resources: events}").ready_as("printing");
    without.await_metric(r#"kubeweir_watch_denied{resource="pods"}"#, 1);
}

#[test]
fn idle_and_slow_clients_lock_nobody_out() {
    let server = empty_cluster();
    let daemon = Daemon::start(&server, &["run"], "").ready_as("printing");
    let mut clients: Vec<_> = (0..100).map(|_| daemon.connect()).collect();
    clients[99].write_all(b"GET /metrics HTT").unwrap();
    server.apply(&event("Pulled").on("Widget", "shop/w"));
    daemon.await_metric(r#"kubeweir_records_published_total{type="event.occurred"}"#, 1);
    assert_eq!(daemon.get("/nothing").0, 404);
}
