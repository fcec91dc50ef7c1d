//! The API server refuses, falls silent or restarts.

use std::time::{Duration, Instant};

use http::StatusCode;
use kubeweir_tests::{Kind, Load, Proxy, Stack, objects};
use serde_json::json;
use tokio::time::sleep;

#[tokio::test]
async fn refused_requests_lose_and_repeat_nothing() {
    let stack = Stack::start().await;
    let proxy = Proxy::start(&stack.cluster).await;
    let (mut load, mut feed) = (Load::new(&stack.cluster.api, "load").await, stack.feed());
    let mut daemon = stack.kubeweir(json!({})).through(&proxy).lead().await;

    for code in [401, 403, 429, 500] {
        load.during(async {
            proxy.refuse_with(StatusCode::from_u16(code).unwrap());
            daemon.unready_because("").await;
            sleep(Duration::from_secs(5)).await;
            proxy.heal();
            daemon.ready_as("leader").await;
        })
        .await;
        load.delivered(&mut feed).await;
    }

    load.conclude(daemon, &mut feed).await.assert_exact();
}

#[tokio::test]
async fn connections_that_go_silent_lose_and_repeat_nothing() {
    let stack = Stack::start().await;
    let api = &stack.cluster.api;
    let proxy = Proxy::start(&stack.cluster).await;
    let (mut load, mut feed) = (Load::new(api, "load").await, stack.feed());
    let daemon = stack.kubeweir(json!({})).through(&proxy).lead().await;

    load.write(300).await;
    proxy.silence_connections();
    let silenced = Instant::now();
    api.apply(&objects::ingress("default", "unheard", "/")).await;
    load.during(feed.expect("ingress.created", "unheard")).await;
    println!("the silence was noticed after {:.1?}", silenced.elapsed());

    load.conclude(daemon, &mut feed).await.assert_exact();
}

#[tokio::test]
async fn an_api_server_restart_repeats_nothing_and_reports_what_it_hid() {
    let mut stack = Stack::start().await;
    let proxy = Proxy::start(&stack.cluster).await;
    let (mut load, mut feed) = (Load::new(&stack.cluster.api, "load").await, stack.feed());
    let daemon = stack.kubeweir(json!({})).through(&proxy).lead().await;

    load.write(300).await;
    // Unseen writes just before the restart are gone from the caches after it, so there is sure to be a 410.
    proxy.refuse_with(StatusCode::SERVICE_UNAVAILABLE);
    load.write(300).await;
    load.during(stack.cluster.restart_apiserver()).await;
    proxy.heal();
    load.during(feed.wait_for("a gap", |record| record["type"] == "stream.gap")).await;
    load.write(300).await;

    let audit = load.conclude(daemon, &mut feed).await;
    audit.assert_exact_across_gap();
    assert!(audit.tally(Kind::Ingress).lost > 0, "the restart hid nothing");
    let gaps = feed.of_type("stream.gap").await;
    let mut resources: Vec<_> = gaps.iter().map(|gap| gap.text("/stream/resource")).collect();
    resources.sort_unstable();
    assert_eq!(resources, ["endpointslices", "ingresses", "volumeattachments"]);
}

#[tokio::test]
async fn a_server_whose_every_answer_takes_four_seconds_keeps_its_leader_and_gets_another() {
    let stack = Stack::start().await;
    let api = &stack.cluster.api;
    let proxy = Proxy::start(&stack.cluster).await;
    let (mut load, mut feed) = (Load::new(api, "load").await, stack.feed());
    let kubeweir = stack.kubeweir(json!({})).through(&proxy);
    let mut first = kubeweir.lead().await;

    proxy.delay_answers(Duration::from_secs(4));
    proxy.close_connections();
    // Twice as long as a Lease lasts.
    load.during(sleep(Duration::from_secs(24))).await;
    load.delivered(&mut feed).await;
    first.ready_as("leader").await;
    assert!(first.terminate().await.log.find("lost the Lease").is_none(), "the Lease was lost");
    let (_, lease) = api.get("/apis/coordination.k8s.io/v1/namespaces/default/leases/kubeweir").await;
    assert_eq!(lease["spec"]["holderIdentity"].as_str().unwrap_or_default(), "");

    load.write(100).await;
    let second = kubeweir.lead().await;
    load.conclude(second, &mut feed).await.assert_exact();
}
