//! The cluster forgets: its history is compacted, its Events expire, or it is restored or replaced.

use std::time::Duration;

use http::StatusCode;
use kubeweir_tests::{Cluster, Kind, Kubeweir, Load, Proxy, Stack, objects, until};
use serde_json::json;
use tokio::time::sleep;

/// With no watch cache, every kind's history is etcd's, and as short as this.
const SHORT_HISTORY: [&str; 2] = ["--etcd-compaction-interval=5s", "--watch-cache=false"];

#[tokio::test]
async fn a_stop_longer_than_history_gives_exact_counts_the_net_change_and_a_gap() {
    let stack = Stack::with_apiserver_flags(&SHORT_HISTORY).await;
    let proxy = Proxy::start(&stack.cluster).await;
    let (mut load, mut feed) = (Load::new(&stack.cluster.api, "load").await, stack.feed());
    let kubeweir = stack.kubeweir(json!({})).through(&proxy);
    let daemon = kubeweir.lead().await;
    load.create_events(200).await;
    load.during(daemon.terminate()).await;
    load.write(300).await;
    load.during(stack.cluster.history_compacted()).await;

    // A crash in the middle of the comparison must not disturb it.
    proxy.hold_later_pages();
    let daemon = load
        .during(async {
            let daemon = kubeweir.spawn(&["run"]);
            proxy.later_page_requested().await;
            sleep(Duration::from_secs(1)).await;
            daemon.kill();
            proxy.heal();
            kubeweir.lead().await
        })
        .await;

    let audit = load.conclude(daemon, &mut feed).await;
    audit.assert_exact_across_gap();
    assert!(audit.tally(Kind::Ingress).lost > 0, "compaction hid nothing");
    let gaps = feed.of_type("stream.gap").await;
    for resource in ["events", "endpointslices", "ingresses", "volumeattachments"] {
        let gap = gaps.iter().find(|gap| gap["stream"]["resource"] == resource).expect(resource);
        assert!(gap.number("/stream/recovered") > 0, "{gap:?}");
        assert_eq!((gap.text("/severity"), &gap.key), ("warning", &format!("test///{resource}")));
    }
}

#[tokio::test]
async fn a_quiet_watch_that_ages_out_is_no_gap() {
    let stack = Stack::with_apiserver_flags(&SHORT_HISTORY).await;
    let api = &stack.cluster.api;
    let proxy = Proxy::start(&stack.cluster).await;
    let (mut load, mut feed) = (Load::new(api, "load").await, stack.feed());
    // kubeweir's own Events are in another namespace, so this one is really quiet.
    let watch =
        json!({"namespaces": ["load"], "resources": ["events", "endpointslices", "ingresses", "volumeattachments"]});
    let mut daemon = stack.kubeweir(json!({"watch": watch})).through(&proxy).lead().await;
    load.write(120).await;
    load.delivered(&mut feed).await;

    stack.cluster.history_compacted().await;
    proxy.close_connections();
    let relists = "kubeweir_watch_relists_total{resource=\"events\"";
    until("the Events to be listed again", async || daemon.metric(relists).await > 0.0).await;
    daemon.ready_as("leader").await;
    load.write(120).await;

    load.conclude(daemon, &mut feed).await.assert_exact();
    assert!(feed.of_type("stream.gap").await.is_empty());
}

#[tokio::test]
async fn a_first_list_that_outlasts_the_watch_history_is_made_once_and_misses_no_change() {
    // The usual timeout, and with it the usual history: the last 100 changes, or more if those span under 75 s.
    let cluster = Cluster::start(&["--request-timeout=60s"]).await;
    let (api, proxy) = (&cluster.api, Proxy::start(&cluster).await);
    for number in 0..14 {
        api.apply(&objects::ingress("default", &format!("idle-{number}"), "/")).await;
    }
    api.apply(&objects::ingress("default", "busy", "/0")).await;
    // With the look at the cluster's identity that follows it, each of the 15 pages takes 8 s.
    proxy.cut_pages_to(1);
    proxy.delay_answers(Duration::from_secs(4));
    let config = json!({"watch": {"resources": ["ingresses"]}, "context": {"resources": []}});
    let mut daemon = Kubeweir::new(&cluster).configured(config).through(&proxy).spawn(&["run"]);
    proxy.later_page_requested().await;

    let mut written = Vec::new();
    let write_every_second = async {
        loop {
            written.push(format!("/{}", written.len() + 1));
            api.apply(&objects::ingress("default", "busy", written.last().unwrap())).await;
            sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        () = daemon.ready_as("printing") => {}
        never = write_every_second => never,
    }
    assert_eq!(daemon.metric("kubeweir_watch_relists_total{resource=\"ingresses\"").await, 0.0);
    // The last write may have been cut off.
    written.pop();
    let told = || -> Vec<_> {
        let changes = daemon.printed().into_iter().filter(|record| record.is("ingress.changed", "busy"));
        changes.map(|change| change.text("/ingress/routes/0/path").to_owned()).collect()
    };
    until("every change", async || told().len() >= written.len()).await;
    assert_eq!(told()[..written.len()], written);
    println!("{} changes were made while the list ran", written.len());
}

#[tokio::test]
async fn events_that_expire_and_are_created_again_keep_exact_counts() {
    let stack = Stack::with_apiserver_flags(&["--event-ttl=3s"]).await;
    let api = &stack.cluster.api;
    let (mut load, mut feed) = (Load::new(api, "load").await, stack.feed());
    let kubeweir = stack.kubeweir(json!({}));
    let expiry = || until("the Events to expire", async || api.list("/api/v1/namespaces/load/events").await.is_empty());

    // After each expiry the load carries on its counts, as a recorder does.
    let daemon = kubeweir.lead().await;
    load.write(300).await;
    expiry().await;
    load.write(300).await;
    expiry().await;
    daemon.terminate().await;
    load.write(300).await;
    expiry().await;
    let daemon = load.during(kubeweir.lead()).await;

    load.conclude(daemon, &mut feed).await.assert_exact();
    assert!(feed.select(|record| record["event"]["estimated"] == true).await.is_empty());
}

#[tokio::test]
async fn a_cluster_restored_from_a_backup_is_listed_again_with_a_gap() {
    let mut stack = Stack::start().await;
    let (api, mut feed) = (stack.cluster.api.clone(), stack.feed());
    api.apply(&objects::ingress("default", "kept", "/before")).await;
    stack.cluster.back_up().await;
    let daemon = stack.kubeweir(json!({})).lead().await;
    // Enough writes that the restored cluster does not reach their versions again during the test.
    let mut load = Load::new(&api, "load").await;
    load.write(1500).await;
    api.apply(&objects::ingress("default", "kept", "/after")).await;
    api.apply(&objects::ingress("default", "undone", "/")).await;
    load.delivered(&mut feed).await;
    feed.expect("ingress.created", "undone").await;

    stack.cluster.restore_backup().await;
    api.apply(&objects::event("default", "restored", 3)).await;

    assert_eq!(feed.expect("event.occurred", "restored").await["event"]["delta"], 3);
    feed.expect("ingress.deleted", "undone").await;
    for resource in ["events", "ingresses"] {
        feed.wait_for("a gap", |record| record["type"] == "stream.gap" && record["stream"]["resource"] == resource)
            .await;
    }
    let changes = feed.select(|record| record.is("ingress.changed", "kept")).await;
    assert_eq!(
        changes.iter().map(|change| change.text("/ingress/routes/0/path")).collect::<Vec<_>>(),
        ["/after", "/before"]
    );
    daemon.terminate().await;
}

#[tokio::test]
async fn a_restored_cluster_that_is_ahead_again_is_noticed_by_its_lease() {
    assert_the_lease_shows_a_restore(false).await;
}

#[tokio::test]
async fn a_restore_is_noticed_by_a_process_that_started_after_it() {
    assert_the_lease_shows_a_restore(true).await;
}

async fn assert_the_lease_shows_a_restore(restarts: bool) {
    let mut stack = Stack::start().await;
    let (api, mut feed) = (stack.cluster.api.clone(), stack.feed());
    let proxy = Proxy::start(&stack.cluster).await;
    let kubeweir = stack.kubeweir(json!({})).through(&proxy);
    let mut daemon = kubeweir.lead().await;
    let version = |object: serde_json::Value| object["metadata"]["resourceVersion"].as_str()?.parse::<u64>().ok();
    let lease = async || version(api.get("/apis/coordination.k8s.io/v1/namespaces/default/leases/kubeweir").await.1);
    stack.cluster.back_up().await;
    // The second write of the Lease is sent once the answer to the first has come.
    for _ in 0..2 {
        let before = lease().await;
        until("a renewal", async || lease().await > before).await;
    }
    daemon.ready_as("leader").await;
    api.apply(&objects::ingress("default", "undone", "/")).await;
    feed.expect("ingress.created", "undone").await;

    proxy.refuse_with(StatusCode::SERVICE_UNAVAILABLE);
    let survivor = if restarts {
        daemon.kill();
        None
    } else {
        Some(daemon)
    };
    let reached = version(api.apply(&objects::namespace("last", json!({}))).await);
    stack.cluster.restore_backup().await;
    api.apply(&objects::event("default", "missed", 3)).await;
    let mut round = 0;
    while version(api.apply(&objects::namespace(&format!("filler-{round}"), json!({}))).await) <= reached {
        round += 1;
    }
    proxy.heal();
    let daemon = survivor.unwrap_or_else(|| kubeweir.spawn(&["run"]));

    assert_eq!(feed.expect("event.occurred", "missed").await["event"]["delta"], 3);
    feed.expect("ingress.deleted", "undone").await;
    feed.wait_for("a gap", |record| record["type"] == "stream.gap" && record["stream"]["resource"] == "events").await;
    daemon.terminate().await.log.find("as its Lease shows").expect("the cause is logged");
}

#[tokio::test]
async fn a_replaced_cluster_is_refused_until_reset() {
    let mut stack = Stack::start().await;
    let (api, mut feed) = (stack.cluster.api.clone(), stack.feed());
    let proxy = Proxy::start(&stack.cluster).await;
    let kubeweir = stack.kubeweir(json!({})).through(&proxy);
    let daemon = kubeweir.lead().await;
    api.apply(&objects::ingress("default", "old", "/")).await;
    let old = feed.expect("ingress.created", "old").await;

    // So the watches meet the new cluster before a renewal does.
    proxy.hold_renewals();
    stack.cluster.replace().await;
    api.apply(&objects::ingress("default", "new", "/")).await;
    let lease = "/apis/coordination.k8s.io/v1/namespaces/default/leases/kubeweir";
    until("a new term", async || api.get(lease).await.0.is_success()).await;
    proxy.heal();

    daemon.exit().await.assert_refusal(&["kubeweir reset"]);
    kubeweir.execute(&["run"]).await.assert_refusal(&["kubeweir reset"]);
    assert_eq!(feed.select(|record| record["object"]["kind"] == "Ingress").await.len(), 1, "the clusters were mixed");
    assert!(feed.of_type("stream.gap").await.is_empty(), "the new cluster was listed");

    kubeweir.execute(&["reset", "--yes"]).await.assert_refusal(&["--replaced-cluster"]);
    kubeweir.execute(&["reset", "--yes", "--replaced-cluster"]).await.assert_success();
    let daemon = kubeweir.lead().await;
    let new = feed.expect("ingress.snapshot", "new").await;
    assert_eq!(new["initial"], true);
    assert!(new.number("/seq") > old.number("/seq"));
    daemon.terminate().await;
}
