//! Watches share connections wherever the server lets them, and work wherever it does not.

use std::fs;

use k8s_openapi::serde_json::json;
use kubeweir_standin::{Fault, Interruption, Reply, Verb};
use kubeweir_watch::Health;
use kubeweir_wire::{Frame, Resource};

use crate::proxy::Proxy;
use crate::rig::{Rig, Watches, read_until, until};

#[tokio::test]
async fn watches_share_connections_within_the_servers_limit_on_streams() {
    for (streams, most_connections) in [(100, 30), (10, 60)] {
        let rig = Rig::start(Some(streams));
        let mut watches = rig.watch_events(250).await;
        watches.until_current().await;
        rig.expect_a_change_from_each(&mut watches.each).await;
        let connections = rig.server.connections_accepted();
        assert!(connections <= most_connections, "{connections} connections of {streams} streams");
        assert_eq!(watches.failures(), 0);
    }
}

#[tokio::test]
async fn a_watch_that_has_ended_leaves_its_stream_to_the_next() {
    let rig = Rig::start(Some(100));
    let mut watches = rig.watch_events(80).await;
    for _ in 0..6 {
        watches.until_current().await;
        rig.expect_a_change_from_each(&mut watches.each).await;
        rig.server.interrupt(Resource::Events, Interruption::Close);
    }
    let connections = rig.server.connections_accepted();
    assert!(connections <= 20, "{connections} connections");
}

#[tokio::test]
async fn a_server_without_http2_gets_a_connection_for_each_watch() {
    let rig = Rig::start(None);
    let mut watches = rig.watch_events(120).await;
    watches.until_current().await;
    rig.expect_a_change_from_each(&mut watches.each).await;
    assert_eq!(watches.failures(), 0);
}

#[tokio::test]
async fn watches_that_nobody_reads_hold_up_no_other_on_their_connection() {
    const UNREAD: usize = 20;
    let rig = Rig::start(Some(100));
    let mut watches = rig.watch_events(60).await;
    watches.until_current().await;
    let (read, unread) = watches.each.split_at_mut(60 - UNREAD);
    (60 - UNREAD..60).for_each(|namespace| rig.flood(namespace, 100));
    until(|| watches.statuses[60 - UNREAD..].iter().all(|status| status.health() == Health::Stalled)).await;

    rig.expect_a_change_from_each(read).await;
    for watch in unread {
        let mut changes = 0;
        read_until(watch, |frame| {
            changes += usize::from(matches!(frame, Frame::Changed(..)));
            changes == 100
        })
        .await;
    }
}

async fn watch_through(proxy: &Proxy, rig: &Rig) -> Watches {
    let cluster = rig.connect(|kubeconfig| kubeconfig["clusters"][0]["cluster"]["proxy-url"] = json!(proxy.url)).await;
    let mut watches = Watches::start(&cluster, Resource::Events, 60);
    watches.until_current().await;
    rig.expect_a_change_from_each(&mut watches.each).await;
    watches
}

#[tokio::test]
async fn shared_connections_go_through_every_kind_of_proxy() {
    for scheme in ["http", "https", "socks5"] {
        let rig = Rig::start(Some(100));
        let proxy = Proxy::start(scheme, &rig).await;
        watch_through(&proxy, &rig).await;
        let tunnels = proxy.tunnels_opened();
        assert!((rig.server.connections_accepted()..30).contains(&tunnels), "{tunnels} tunnels by {scheme}");
    }
}

#[tokio::test]
async fn a_shared_connection_that_falls_silent_is_replaced_with_nothing_lost() {
    let rig = Rig::start(Some(100));
    let proxy = Proxy::start("http", &rig).await;
    let mut watches = watch_through(&proxy, &rig).await;
    proxy.silence();
    rig.flood(59, 1);
    let frames = read_until(&mut watches.each[59], |frame| matches!(frame, Frame::Changed(..))).await;
    assert_eq!(frames[0], Frame::Interrupted);
    assert_eq!(watches.statuses[59].counters().relists, 0);
}

#[tokio::test]
async fn shared_connections_carry_the_latest_credentials() {
    for is_plugin in [false, true] {
        let rig = Rig::start(Some(100));
        let file = rig.folder.path().join("credential");
        let issue = |token: &str| {
            let credential = if is_plugin { json!({"status": {"token": token}}).to_string() } else { token.to_owned() };
            fs::write(&file, credential).unwrap();
        };
        let plugin = json!({
            "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": "cat", "args": [file],
        });
        let user = if is_plugin { json!({"exec": plugin}) } else { json!({"tokenFile": file}) };
        issue("old");
        let cluster = rig.connect(|kubeconfig| kubeconfig["users"][0]["user"] = user).await;
        let mut watches = Watches::start(&cluster, Resource::Events, 20);
        watches.until_current().await;
        rig.expect_a_change_from_each(&mut watches.each).await;

        let last_watch_showed = |token: &str| {
            let mut requests = rig.server.requests().into_iter();
            let last =
                requests.rfind(|request| request.verb == Verb::Watch && request.namespace.as_deref() == Some("n19"));
            last.unwrap().authorization == Some(format!("Bearer {token}"))
        };
        assert!(last_watch_showed("old"));
        issue("new");
        rig.server.inject(Fault::new(Reply::Status(401)).verb(Verb::Watch).forever());
        rig.server.interrupt(Resource::Events, Interruption::Close);
        until(|| last_watch_showed("new")).await;
    }
}
