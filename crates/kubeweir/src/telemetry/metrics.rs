//! Every metric, with its help text and the series that exist from the start.
//!
//! Label values come from closed sets, except where the cluster chooses them: [`super::meter`] caps those.

use std::marker::PhantomData;

use kubeweir_engine::{Dropped, LeftOut, Limit, Operation};
use kubeweir_record::{Cause, RecordType};
use kubeweir_wire::Resource;
use metrics::{Counter, Gauge, Histogram, Label, SharedString};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

/// Stands for every value past a cap.
pub(super) const OTHER: &str = "(other)";

/// For the pipeline's own delays, and for what happens in the cluster.
const SHORT_SECONDS: &[f64] = &[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];
const LONG_SECONDS: &[f64] = &[1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0];

macro_rules! declare {
    ($(#[doc = $help:literal] $constant:ident: $kind:ident $name:literal {$($label:ident: $start:expr),*};)+) => {
        $(
            #[doc = $help]
            pub(crate) const $constant: Metric<$kind, { <[&str]>::len(&[$(stringify!($label)),*]) }> =
                Metric { name: $name, labels: [$(stringify!($label)),*], kind: PhantomData };
        )+

        fn start_at_zero() {
            $($constant.declare($help.trim(), [$($start.into_iter().collect()),*]);)+
        }
    };
}

declare! {
    /// The version of this build; always 1.
    BUILD_INFO: Gauge "kubeweir_build_info" { version: [VERSION] };
    /// 1 while /readyz answers 200.
    READY: Gauge "kubeweir_ready" {};
    /// 1 while this replica holds the Lease.
    LEADER: Gauge "kubeweir_leader" {};
    /// Times that this replica took the Lease.
    LEADER_TERMS: Counter "kubeweir_leader_terms_total" {};
    /// Times that another writer had committed, so that this one started over from the stored state.
    SUPERSEDED: Counter "kubeweir_superseded_total" {};

    /// Objects received in lists and watches.
    FRAMES: Counter "kubeweir_frames_total" { resource: names(Resource::ALL) };
    /// Bytes received in lists and watches.
    WATCH_BYTES: Counter "kubeweir_watch_bytes_total" { resource: WATCHED };
    /// Watches that ended before their time.
    WATCH_RECONNECTS: Counter "kubeweir_watch_reconnects_total" { resource: WATCHED };
    /// Lists made because a watch could not be resumed.
    WATCH_RELISTS: Counter "kubeweir_watch_relists_total" { resource: WATCHED };
    /// List and watch requests that failed.
    WATCH_FAILURES: Counter "kubeweir_watch_failures_total" { resource: WATCHED };
    /// 1 while all the resource's watches are connected and caught up.
    WATCH_CURRENT: Gauge "kubeweir_watch_current" { resource: WATCHED };
    /// 1 while RBAC refuses one of the resource's watches.
    WATCH_DENIED: Gauge "kubeweir_watch_denied" { resource: WATCHED };

    /// Frames that led to no record.
    LEFT_OUT: Counter "kubeweir_frames_left_out_total" { reason: LeftOut::ALL.map(LeftOut::name) };
    /// Records that the config leaves out.
    DROPPED: Counter "kubeweir_records_dropped_total" { reason: Dropped::ALL.map(Dropped::name) };
    /// Records that a route decided on.
    ROUTE_MATCHES: Counter "kubeweir_route_matches_total" { route: [OTHER] };
    /// Records on which a route's expression failed. They are published all the same.
    ROUTE_FAILURES: Counter "kubeweir_route_failures_total" { route: [OTHER] };
    /// Repeats of an Event that were folded into a later record.
    FOLDED: Counter "kubeweir_repeats_folded_total" {};
    /// Events whose count could not be trusted, and whose delta is an estimate.
    ESTIMATED: Counter "kubeweir_events_estimated_total" {};
    /// Things that were let go or turned away, because the cluster has more than kubeweir holds.
    OVER_LIMIT: Counter "kubeweir_over_limit_total" { limit: Limit::ALL.map(Limit::name) };
    /// Frames that went ahead without an object of this context resource.
    CONTEXT_MISSING: Counter "kubeweir_context_missing_total" { resource: names(Resource::CONTEXT) };
    /// Things that the engine holds in memory.
    HELD: Gauge "kubeweir_held_items" { kind: HELD_KINDS };

    /// Records committed to Kafka, or printed.
    PUBLISHED: Counter "kubeweir_records_published_total" { type: RecordType::ALL.iter().map(|each| each.name()) };
    /// Records of which some text was cut to fit a message.
    TRUNCATED: Counter "kubeweir_records_truncated_total" {};
    /// Bytes of record keys and values published, before compression.
    RECORD_BYTES: Counter "kubeweir_record_bytes_total" {};
    /// From the arrival of a batch's first frame until the batch was published.
    LAG: Histogram "kubeweir_publish_lag_seconds" {};
    /// 1 while the watches are paused because the output is not keeping up.
    PAUSED: Gauge "kubeweir_paused" {};

    /// The time that a successful commit took.
    COMMIT_DURATION: Histogram "kubeweir_commit_duration_seconds" {};
    /// Bytes that wait for Kafka.
    BUFFER: Gauge "kubeweir_buffer_bytes" {};
    /// The buffer size at which the watches pause.
    BUFFER_LIMIT: Gauge "kubeweir_buffer_limit_bytes" {};
    /// 1 while a quota slows publishing down.
    KAFKA_THROTTLED: Gauge "kubeweir_kafka_throttled" {};
    /// 1 while Kafka does not answer.
    KAFKA_AWAY: Gauge "kubeweir_kafka_away" {};
    /// 1 while Kafka refuses, until someone fixes the cause.
    PUBLISHING_HALTED: Gauge "kubeweir_publishing_halted" {};
    /// Times that publishing stalled, by cause. Retries are not counted.
    KAFKA_FAILURES: Counter "kubeweir_kafka_failures_total" { reason: kubeweir_kafka::Error::REASONS.iter().copied() };
    /// Times that Kafka was found to have lost records or state that it had acknowledged.
    KAFKA_LOSSES: Counter "kubeweir_kafka_losses_total" {};
    /// Bytes committed to the state topic, before compression.
    STATE_BYTES: Counter "kubeweir_state_bytes_total" {};
    /// Snapshots of the whole state.
    STATE_SNAPSHOTS: Counter "kubeweir_state_snapshots_total" {};
    /// The time from the start of the latest term as leader until its state was restored.
    RESTORE_DURATION: Gauge "kubeweir_restore_duration_seconds" {};

    /// Occurrences of Events in the cluster, by the kind of object that they are about.
    CLUSTER_EVENTS: Counter "kubeweir_cluster_events_total" { type: EVENT_TYPES, reason: [OTHER], kind: [OTHER] };
    /// Services that are down.
    SERVICES_DOWN: Gauge "kubeweir_services_down" { cause: Cause::ALL.map(Cause::name) };
    /// How long the outages that have ended lasted.
    OUTAGE_DURATION: Histogram "kubeweir_service_outage_seconds" { cause: Cause::ALL.map(Cause::name) };
    /// How long attaches and detaches took.
    VOLUME_DURATION: Histogram "kubeweir_volume_operation_seconds" { operation: operations(), attacher: [OTHER] };
    /// Volumes whose attach or detach has taken longer than the limit.
    VOLUMES_STUCK: Gauge "kubeweir_volumes_stuck" { operation: operations() };
    /// Volumes whose latest try to attach or detach failed.
    VOLUMES_FAILED: Gauge "kubeweir_volumes_failed" { operation: operations() };
}

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Every scrape sets these, for the resources that are watched and no others.
const WATCHED: [&str; 0] = [];
pub(super) const EVENT_TYPES: [&str; 2] = ["Normal", "Warning"];
pub(super) const HELD_KINDS: [&str; 9] = [
    "events",
    "series",
    "series_with_repeats",
    "services",
    "endpoints",
    "ingresses",
    "attachments",
    "context",
    "queued_frames",
];

fn names(resources: &[Resource]) -> impl Iterator<Item = &'static str> {
    resources.iter().map(|resource| resource.name())
}

fn operations() -> [&'static str; 2] {
    Operation::ALL.map(Operation::name)
}

/// Until this is called, once, every metric is a no-op.
pub(super) fn install() -> PrometheusHandle {
    let long = |name: &str| Matcher::Full(name.to_owned());
    let handle = PrometheusBuilder::new()
        .set_buckets(SHORT_SECONDS)
        .and_then(|builder| builder.set_buckets_for_metric(long(OUTAGE_DURATION.name), LONG_SECONDS))
        .and_then(|builder| builder.set_buckets_for_metric(long(VOLUME_DURATION.name), LONG_SECONDS))
        .and_then(PrometheusBuilder::install_recorder)
        .expect("the buckets are not empty, and there is no other recorder");
    start_at_zero();
    BUILD_INFO.of(VERSION).set(1);
    handle
}

/// A metric of kind `K` with `N` labels.
pub(crate) struct Metric<K, const N: usize> {
    name: &'static str,
    labels: [&'static str; N],
    kind: PhantomData<K>,
}

impl<K: Kind> Metric<K, 0> {
    pub(crate) fn plain(&self) -> K {
        K::series(self.name, Vec::new())
    }
}

impl<K: Kind> Metric<K, 1> {
    pub(crate) fn of(&self, value: &'static str) -> K {
        self.with([value.into()])
    }
}

impl<K: Kind, const N: usize> Metric<K, N> {
    pub(super) fn with(&self, values: [SharedString; N]) -> K {
        K::series(self.name, self.labels.into_iter().zip(values).map(|(key, value)| Label::new(key, value)).collect())
    }

    /// Creates a series for each combination of the starting values.
    fn declare(&self, help: &'static str, start: [Vec<&'static str>; N]) {
        K::describe(self.name, help);
        let mut combinations = vec![Vec::new()];
        for (key, values) in self.labels.into_iter().zip(start) {
            let extend = |labels: &Vec<Label>, value| [&labels[..], &[Label::new(key, value)]].concat();
            combinations =
                values.iter().flat_map(|&value| combinations.iter().map(move |c| extend(c, value))).collect();
        }
        combinations.into_iter().for_each(|labels| drop(K::series(self.name, labels)));
    }
}

pub(crate) trait Kind {
    fn describe(name: &'static str, help: &'static str);
    fn series(name: &'static str, labels: Vec<Label>) -> Self;
}

macro_rules! kinds {
    ($($kind:ident: $describe:ident, $series:ident;)+) => {$(
        impl Kind for $kind {
            fn describe(name: &'static str, help: &'static str) {
                metrics::$describe!(name, help);
            }

            fn series(name: &'static str, labels: Vec<Label>) -> Self {
                metrics::$series!(name, labels)
            }
        }
    )+};
}

kinds! {
    Counter: describe_counter, counter;
    Gauge: describe_gauge, gauge;
    Histogram: describe_histogram, histogram;
}
