//! Outages and context, with the real controllers making the ReplicaSets, Pods and slices.

use kubeweir_tests::{Daemon, Feed, Kubelet, Load, Proxy, Record, Stack, objects, until};
use serde_json::{Value, json};

/// A Deployment `api` with a Service and an Ingress, up and seen to be so.
struct Shop {
    daemon: Daemon,
    feed: Feed,
    kubelet: Kubelet,
    stack: Stack,
}

fn api_deployment(replicas: u32, image: &str) -> Value {
    objects::deployment("shop", "api", replicas, image)
}

impl Shop {
    async fn open() -> Self {
        let mut stack = Stack::start().await;
        stack.cluster.start_controllers();
        let (api, mut feed) = (&stack.cluster.api, stack.feed());
        let mut kubelet = Kubelet::register(api, "shop").await;
        let daemon = stack.kubeweir(json!({})).lead().await;
        api.apply(&objects::namespace("shop", json!({"team": "payments"}))).await;
        api.apply(&objects::service("shop", "api")).await;
        api.apply(&objects::ingress("shop", "api", "/")).await;
        kubelet.roll_out(&api_deployment(3, "api:1")).await;
        feed.expect("ingress.created", "api").await;
        feed.wait_for("three ready endpoints", |record| record["endpoints"]["ready"] == 3).await;
        Self { daemon, feed, kubelet, stack }
    }

    /// Stops the daemon, changes the Pods' readiness if asked to, and starts it again.
    async fn restart(mut self, ready_meanwhile: Option<bool>) -> Self {
        self.daemon.terminate().await;
        if let Some(ready) = ready_meanwhile {
            self.kubelet.report_pods(ready).await;
        }
        self.daemon = self.stack.kubeweir(json!({})).lead().await;
        self
    }

    /// Every `service.*` record about `api`, including any whose settle time is still running.
    async fn alarms(&mut self) -> Vec<Record> {
        // Timers fire in order, so once a later outage is reported no earlier one is still to come.
        let canary = format!("canary-{}", fastrand::u32(..));
        for ready in [true, false] {
            self.stack.cluster.api.apply(&objects::endpoint_slice("default", &canary, &[("10.0.0.1", ready)])).await;
        }
        self.feed.expect("service.down", &canary).await;
        self.feed
            .select(|record| record.text("/type").starts_with("service.") && record["object"]["name"] == "api")
            .await
    }
}

fn types(records: &[Record]) -> Vec<&str> {
    records.iter().map(|record| record.text("/type")).collect()
}

#[tokio::test]
async fn an_outage_names_its_route_and_its_recovery_follows() {
    let mut shop = Shop::open().await;

    shop.kubelet.report_pods(false).await;
    let down = shop.feed.expect("service.down", "api").await;
    assert_eq!((down.text("/severity"), down.text("/service/cause")), ("warning", "noneReady"));
    assert_eq!(down["service"]["routes"], json!([{"ingress": "api", "host": "api.example.com", "path": "/"}]));
    assert_eq!(down["workload"], json!({"kind": "Deployment", "name": "api"}));
    assert_eq!(down["namespaceLabels"], json!({"team": "payments"}));

    shop.kubelet.report_pods(true).await;
    let recovered = shop.feed.expect("service.recovered", "api").await;
    assert_eq!(recovered["service"]["since"], down["service"]["since"]);
    assert!(recovered["service"]["downSeconds"].as_f64().unwrap() >= 2.0, "an outage outlasts the settle time");
    assert_eq!(types(&shop.alarms().await), ["service.down", "service.recovered"]);
}

#[tokio::test]
async fn a_scale_to_zero_is_no_warning() {
    let mut shop = Shop::open().await;

    shop.kubelet.roll_out(&api_deployment(0, "api:1")).await;

    let down = shop.feed.expect("service.down", "api").await;
    assert_eq!((down.text("/severity"), down.text("/service/cause")), ("info", "scaledToZero"));
}

#[tokio::test]
async fn a_rolling_update_a_restart_and_a_deletion_raise_no_alarm() {
    let mut shop = Shop::open().await;

    for pod in shop.kubelet.roll_out(&api_deployment(3, "api:2")).await {
        let is_up = |change: &Value| change["pod"] == pod && change["to"] == "ready";
        let brings_it_up =
            |record: &Record| record["endpoints"]["changes"].as_array().is_some_and(|all| all.iter().any(is_up));
        shop.feed.wait_for("a new Pod's endpoint", brings_it_up).await;
    }
    let mut shop = shop.restart(None).await;
    shop.stack.cluster.api.delete(&objects::service("shop", "api")).await;
    shop.feed.expect("service.deleted", "api").await;

    assert_eq!(types(&shop.alarms().await), ["service.deleted"]);
}

#[tokio::test]
async fn an_outage_that_spans_restarts_is_reported_once_and_so_is_its_end() {
    let mut shop = Shop::open().await;
    shop.kubelet.report_pods(false).await;
    let down = shop.feed.expect("service.down", "api").await;

    let mut shop = shop.restart(None).await;
    assert_eq!(types(&shop.alarms().await), ["service.down"]);
    let mut shop = shop.restart(Some(true)).await;

    assert_eq!(shop.feed.expect("service.recovered", "api").await["service"]["since"], down["service"]["since"]);
    assert_eq!(types(&shop.alarms().await), ["service.down", "service.recovered"]);
}

#[tokio::test]
async fn context_that_rbac_denies_drops_no_record() {
    let stack = Stack::start().await;
    let api = &stack.cluster.api;
    let published = ["events", "endpointslices", "ingresses", "volumeattachments"];
    let rules = json!([
        {"apiGroups": ["*"], "resources": published, "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["*"]},
    ]);
    for object in objects::grant_to_limited(rules).into_iter().chain([objects::node()]) {
        api.apply(&object).await;
    }
    let (mut load, mut feed) = (Load::new(api, "load").await, stack.feed());
    let mut daemon = stack.kubeweir(json!({})).in_context("limited").lead().await;

    load.write(300).await;
    load.delivered(&mut feed).await;

    let warnings = daemon.log().lines().filter(|line| line.contains("WARN") && line.contains("pods")).count();
    assert_eq!(warnings, 1);
    assert_eq!(daemon.metric("kubeweir_watch_denied{resource=\"pods\"").await, 1.0);
    load.conclude(daemon, &mut feed).await.assert_exact();
    // A starting API server sometimes writes an Event of its own, which has no node.
    let events =
        feed.select(|record| record["type"] == "event.occurred" && record["object"]["namespace"] == "load").await;
    assert!(!events.is_empty());
    assert!(events.iter().all(|event| event["node"]["zone"] == objects::ZONE), "the allowed context is still used");
}

#[tokio::test]
async fn requests_to_the_api_server_do_not_grow_with_the_number_of_events() {
    let stack = Stack::start().await;
    let proxy = Proxy::start(&stack.cluster).await;
    let (mut load, mut feed) = (Load::new(&stack.cluster.api, "load").await, stack.feed());
    let mut daemon = stack.kubeweir(json!({})).through(&proxy).lead().await;
    until("the context to be listed too", async || {
        let (_, metrics) = daemon.get("/metrics").await;
        metrics.lines().filter(|line| line.starts_with("kubeweir_watch_current")).all(|line| line.ends_with(" 1"))
    })
    .await;
    proxy.take_requests();

    // Each is about a Pod that kubeweir has never seen, which is when a look-up would be tempting.
    load.create_events(2000).await;
    load.delivered(&mut feed).await;

    // Renewals follow the clock: of the Lease, and of each watch, which checks its position first. So do
    // kubeweir's own Events, such as that of a slow broker.
    let by_the_clock = ["/leases", "watch=true", "position-probe", "/events.k8s.io/"];
    let is_renewal = |request: &String| by_the_clock.iter().any(|words| request.contains(words));
    let (renewals, others): (Vec<_>, Vec<_>) = proxy.take_requests().into_iter().partition(is_renewal);
    println!("{} renewals and {} other requests", renewals.len(), others.len());
    assert_eq!(others, [""; 0]);
    assert!(renewals.len() < 1000, "renewals follow the Events");
    load.conclude(daemon, &mut feed).await.assert_exact();
}
