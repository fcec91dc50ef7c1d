//! Hundreds of namespaces in one instance.

use std::time::Instant;

use futures_util::{StreamExt, stream};
use kubeweir_tests::{Stack, objects, until};
use serde_json::{Value, json};

const NAMESPACES: usize = 200;

#[tokio::test]
async fn two_hundred_namespaces_with_roles_alone_fit_in_1024_descriptors() {
    // As servers behind a load balancer do, it asks a shared connection to move now and then.
    let stack = Stack::with_apiserver_flags(&["--goaway-chance=0.002"]).await;
    let api = &stack.cluster.api;
    let apply_all = async |objects: Vec<Value>| {
        stream::iter(&objects).for_each_concurrent(16, async |object| _ = api.apply(object).await).await;
    };
    let names: Vec<_> = (0..NAMESPACES).map(|number| format!("team-{number:03}")).collect();
    let context = ["pods", "replicasets", "deployments", "statefulsets", "daemonsets", "jobs", "cronjobs", "services"];
    let config =
        json!({"watch": {"namespaces": names}, "context": {"resources": context}, "lease": {"namespace": names[0]}});
    let kubeweir = stack.kubeweir(config).in_context("limited").with_descriptor_limit(1024);

    apply_all(names.iter().map(|name| objects::namespace(name, json!({}))).collect()).await;
    let roles = kubeweir.execute(&["rbac", "--user", "limited"]).await.output;
    let roles: Vec<Value> = roles.split("---\n").skip(1).map(|role| serde_saphyr::from_str(role).unwrap()).collect();
    assert!(roles.iter().all(|object| object["kind"] == "Role" || object["kind"] == "RoleBinding"));
    apply_all(roles).await;
    apply_all(names.iter().map(|name| objects::event(name, "before", 1)).collect()).await;

    let started = Instant::now();
    let mut daemon = kubeweir.lead().await;
    let ready_after = started.elapsed();

    apply_all(names.iter().map(|name| objects::event(name, "after", 1)).collect()).await;
    let mut feed = stack.feed();
    for name in ["before", "after"] {
        let is_it = |record: &kubeweir_tests::Record| record["object"]["name"] == name;
        until("an Event from each namespace", async || feed.select(is_it).await.len() == NAMESPACES).await;
    }
    let (descriptors, failures) =
        (daemon.metric("process_open_fds").await, daemon.metric("kubeweir_watch_failures_total").await);
    println!("ready after {ready_after:.1?}, with {descriptors} descriptors and {failures} failed requests");
    assert_eq!(daemon.metric("process_max_fds").await, 1024.0);
    assert!(descriptors < 256.0 && failures <= 10.0, "{descriptors} descriptors, {failures} failed requests");
    daemon.terminate().await;
}
