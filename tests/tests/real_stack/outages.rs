//! Outages that only the Service, its workload and its routes can explain, under the real controllers.

use kubeweir_tests::{Api, Feed, Kubelet, Record, Stack, objects, until};
use serde_json::{Value, json};

/// The type, severity and cause of each `service.*` record about `name`, once there are `count` of them.
async fn verdicts(feed: &mut Feed, name: &str, count: usize) -> Vec<String> {
    let is_verdict = |record: &Record| record.text("/type").starts_with("service.") && record["object"]["name"] == name;
    until(&format!("{count} records about {name}"), async || feed.select(is_verdict).await.len() >= count).await;
    let verdict = |record: &Record| {
        let words = [&record["type"], &record["severity"], &record["service"]["cause"]];
        Vec::from_iter(words.into_iter().filter_map(Value::as_str)).join(" ")
    };
    feed.select(is_verdict).await.iter().map(verdict).collect()
}

async fn create_service(api: &Api, namespace: &str, name: &str, spec: Option<Value>) {
    api.apply(&objects::namespace(namespace, json!({}))).await;
    let mut service = objects::service(namespace, name);
    if let Some(spec) = spec {
        service["spec"] = spec;
    }
    api.apply(&service).await;
}

async fn wait_until_ready(feed: &mut Feed, name: &str) {
    feed.wait_for("a ready endpoint", |record| record["object"]["name"] == name && record["endpoints"]["ready"] == 1)
        .await;
}

/// Starts the one Pod that a workload is about to make in a namespace of its own.
async fn start_pod(api: &Api, namespace: &'static str) {
    let mut kubelet = Kubelet::register(api, namespace).await;
    until("the Pod", async || !kubelet.report_pods(true).await.is_empty()).await;
}

#[tokio::test]
async fn services_that_do_not_start_are_down_and_those_that_do_raise_nothing() {
    let mut stack = Stack::start().await;
    stack.cluster.start_controllers();
    let (api, mut feed) = (&stack.cluster.api, stack.feed());
    // No kubelet looks after this namespace, so its Pods never get an address.
    create_service(api, "stuck", "broken", None).await;
    api.apply(&objects::deployment("stuck", "broken", 1, "broken:1")).await;
    let daemon = stack.kubeweir(json!({"signals": {"startup": "1h"}})).lead().await;

    let mut kubelet = Kubelet::register(api, "shop").await;
    create_service(api, "shop", "api", None).await;
    create_service(api, "shop", "alias", Some(json!({"type": "ExternalName", "externalName": "db.example.com"}))).await;
    create_service(api, "shop", "unfilled", Some(json!({"ports": [{"name": "http", "port": 8080}]}))).await;
    for name in ["alias", "api", "unfilled"] {
        api.apply(&objects::ingress("shop", name, "/")).await;
    }
    kubelet.roll_out(&objects::deployment("shop", "api", 1, "api:1")).await;
    wait_until_ready(&mut feed, "api").await;
    kubelet.roll_out(&objects::deployment("shop", "api", 1, "api:2")).await;

    // The time to start is cut only now, so that a slow machine cannot make the healthy Service miss it.
    daemon.terminate().await;
    let _daemon = stack.kubeweir(json!({"signals": {"startup": "2s"}})).lead().await;
    let failed = "service.down warning noEndpoints";
    assert_eq!(verdicts(&mut feed, "broken", 1).await, [failed]);
    assert_eq!(
        feed.expect("service.down", "broken").await["workload"],
        json!({"kind": "Deployment", "name": "broken"})
    );
    assert_eq!(verdicts(&mut feed, "unfilled", 1).await, [failed]);

    kubelet.roll_out(&objects::deployment("shop", "api", 0, "api:2")).await;
    verdicts(&mut feed, "api", 1).await;
    api.apply(&objects::deployment("shop", "api", 1, "api:2")).await;
    verdicts(&mut feed, "api", 2).await;
    kubelet.roll_out(&objects::deployment("shop", "api", 1, "api:2")).await;
    verdicts(&mut feed, "api", 3).await;
    api.delete(&objects::service("shop", "api")).await;

    let story = verdicts(&mut feed, "api", 4).await;
    assert_eq!(
        story,
        ["service.down info scaledToZero", failed, "service.recovered info noEndpoints", "service.deleted warning"]
    );
    let routes = json!([{"ingress": "api", "host": "api.example.com", "path": "/"}]);
    assert_eq!(feed.expect("service.deleted", "api").await["service"]["routes"], routes);
    assert_eq!(verdicts(&mut feed, "alias", 0).await, [""; 0]);
}

#[tokio::test]
async fn a_lost_leader_is_an_outage_and_an_operators_scale_to_zero_or_a_finished_job_is_none() {
    let mut stack = Stack::start().await;
    stack.cluster.start_controllers();
    let (api, mut feed) = (&stack.cluster.api, stack.feed());
    let _daemon = stack.kubeweir(json!({"signals": {"settle": "5s"}})).lead().await;

    // Patroni writes its leader's address into Endpoints, which the controller mirrors into a slice.
    create_service(api, "db", "leader", Some(json!({"ports": [{"port": 5432}]}))).await;
    let endpoints = |subsets: Value| json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"namespace": "db", "name": "leader"}, "subsets": subsets});
    let elected = endpoints(json!([{"addresses": [{"ip": "10.244.9.1"}], "ports": [{"port": 5432}]}]));
    api.apply(&elected).await;

    create_service(api, "canary", "rollout", None).await;
    let mut revision = objects::deployment("canary", "rollout", 1, "rollout:1");
    revision["kind"] = json!("ReplicaSet");
    revision["metadata"]["ownerReferences"] = json!([{"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "rollout", "uid": "1", "controller": true}]);
    api.apply(&revision).await;
    start_pod(api, "canary").await;

    create_service(api, "batch", "train", None).await;
    let mut template = objects::deployment("batch", "train", 1, "train:1")["spec"]["template"].take();
    template["spec"]["restartPolicy"] = json!("Never");
    let metadata = json!({"namespace": "batch", "name": "train"});
    api.apply(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}}))
        .await;
    start_pod(api, "batch").await;
    for name in ["leader", "rollout", "train"] {
        wait_until_ready(&mut feed, name).await;
    }

    api.patch(&objects::path(&elected), &json!({"subsets": null})).await;
    revision["spec"]["replicas"] = json!(0);
    api.apply(&revision).await;
    let mut pod = api.list("/api/v1/namespaces/batch/pods").await.remove(0);
    (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
    api.set_status(&pod, json!({"phase": "Succeeded", "conditions": [{"type": "Ready", "status": "False"}]})).await;

    let mut told = Vec::new();
    for name in ["leader", "rollout", "train"] {
        told.extend(verdicts(&mut feed, name, 1).await);
    }
    let intended = "service.down info scaledToZero";
    assert_eq!(told, ["service.down warning noEndpoints", intended, intended]);
    assert_eq!(api.list("/apis/discovery.k8s.io/v1/namespaces/db/endpointslices").await, Vec::<Value>::new());
    api.apply(&elected).await;
    assert_eq!(verdicts(&mut feed, "leader", 2).await[1], "service.recovered info noEndpoints");
}
