//! `kubeweir check`, and clusters that grant Roles and nothing else.

use futures_util::future::join_all;
use kubeweir_tests::{
    Api, Cluster, Feed, Kubeweir, Listener, Manifests, Proxy, RECORD_TOPIC, STATE_TOPIC, SecuredStack, Stack, objects,
};
use serde_json::{Value, json};

async fn apply_all(api: &Api, yaml: &str) -> Manifests {
    let objects: Vec<Value> = serde_saphyr::from_multiple(yaml).expect("valid YAML");
    join_all(objects.iter().map(|object| api.apply(object))).await;
    Manifests(objects)
}

#[tokio::test]
async fn check_lists_every_problem_and_its_fixes_work_as_pasted() {
    let secured = SecuredStack::start().await;
    let sasl = secured.sasl("plain", "kubeweir");
    let kafka = json!({"brokers": [secured.address(Listener::Sasl)], "tls": secured.tls(), "sasl": sasl});
    let kubeweir = secured.stack.kubeweir(json!({"kafka": kafka})).in_context("limited");

    let problems = [
        "as limited",
        "PROBLEM    may not list or watch events cluster-wide",
        "PROBLEM    may not create leases.coordination.k8s.io in namespace default",
        "warning    may not list or watch pods cluster-wide",
        "denies access to topic kubeweir\n",
        "denies access to topic kubeweir-state-test\n",
        "denies access to transactional id kubeweir-state-test\n",
    ];
    let first = kubeweir.check_until(1, &problems).await;
    eprintln!("{first}");
    let fixes = |report: &str| -> Vec<String> {
        report.lines().filter_map(|line| line.trim().strip_prefix("fix: ")).map(str::to_owned).collect()
    };
    assert_eq!(fixes(&first).len(), first.matches("  PROBLEM ").count() + first.matches("  warning ").count());
    let paste_all = async |report: &str| {
        join_all(fixes(report).iter().filter(|fix| fix.starts_with("kafka-")).map(|fix| secured.paste(fix))).await;
    };
    let roles = first.split_once("<<'EOF'\n").unwrap().1.split_once("\nEOF").unwrap().0;
    tokio::join!(paste_all(&first), apply_all(&secured.stack.cluster.api, roles));

    // Kafka tells only those who may describe a topic that it is missing.
    let missing = ["RBAC allows all", "topic kubeweir does not exist", "topic kubeweir-state-test does not exist"];
    paste_all(&kubeweir.check_until(1, &missing).await).await;
    kubeweir.check_passes_on_one_broker().await;
    let log = kubeweir.lead().await.terminate().await.log;
    // A busy machine can make a server late, which no fix is about.
    let is_lateness = |line: &str| ["no answer in time", "nothing was heard"].iter().any(|words| line.contains(words));
    let mut complaints = log.lines().filter(|line| line.contains("WARN") || line.contains("ERROR"));
    assert!(complaints.all(|line| is_lateness(line) || line.contains(" has 1 replica ")), "{log}");
}

#[tokio::test]
async fn check_creates_nothing_writes_nothing_and_fences_nobody() {
    let stack = Stack::start().await;
    let (api, broker) = (&stack.cluster.api, &stack.broker);
    let kubeweir = stack.kubeweir(json!({"signals": {"heartbeatEvery": "0s"}}));
    let to_be_created = ["topic kubeweir does not exist yet", "topic kubeweir-state-test does not exist yet"];
    for _ in 0..2 {
        kubeweir.check_until(0, &to_be_created).await;
    }
    assert_eq!(api.get("/apis/coordination.k8s.io/v1/namespaces/default/leases/kubeweir").await.0, 404);

    let mut daemon = kubeweir.lead().await;
    let writer = async || {
        let epochs = broker.producer_epochs().await;
        epochs.into_iter().find(|epoch| epoch.starts_with(&format!("{STATE_TOPIC} "))).unwrap()
    };
    let before = writer().await;
    kubeweir.check_until(0, &["the stored state is whole", "may write to topic kubeweir\n"]).await;
    let elsewhere = kubeweir.configured(json!({"lease": {"namespace": "nowhere"}, "watch": {"namespaces": ["tpyo"]}}));
    let problems = ["is written under Lease", "create the namespace nowhere", "namespace tpyo does not exist"];
    elsewhere.check_until(1, &problems).await;
    assert_eq!(writer().await, before);
    daemon.ready_as("leader").await;
    daemon.terminate().await;

    let topics = [RECORD_TOPIC, STATE_TOPIC].map(|topic| Feed::new(broker, topic));
    let ends = async || join_all(topics.iter().map(Feed::settled_ends)).await;
    let before = ends().await;
    kubeweir.check_until(0, &["transactions start"]).await;
    assert_eq!(ends().await, before);

    broker.configure_topic(STATE_TOPIC, &[("cleanup.policy", "delete")]).await;
    kubeweir.check_until(1, &["fix: set cleanup.policy=compact"]).await;
}

#[tokio::test]
async fn instances_with_roles_alone_split_the_namespaces_and_share_a_topic() {
    const NAMESPACES: [&str; 4] = ["payments", "checkout", "search", "unwatched"];
    let stack = Stack::start().await;
    let api = &stack.cluster.api;
    for namespace in NAMESPACES {
        api.apply(&objects::namespace(namespace, json!({}))).await;
    }
    let mut example: Value = serde_saphyr::from_str(include_str!("../../../config/namespaces.yaml")).unwrap();
    example["kafka"]["brokers"] = json!([stack.broker.address()]);
    let payments = stack.kubeweir(example).in_context("limited");
    let search = json!({"instance": "search", "watch": {"namespaces": ["search"]}, "lease": {"namespace": "search"}});
    let search = payments.configured(search);

    let mut daemons = Vec::new();
    for kubeweir in [&payments, &search] {
        let roles = apply_all(api, &kubeweir.execute(&["rbac", "--user", "limited"]).await.output).await;
        assert!(roles.0.iter().all(|object| object["kind"] == "Role" || object["kind"] == "RoleBinding"));
        kubeweir.check_passes_on_one_broker().await;
        daemons.push(kubeweir.lead().await);
    }
    let standby = payments.stand_by().await;
    payments.configured(json!({"cluster": null})).check_until(1, &["fix: pass --cluster NAME"]).await;

    for namespace in NAMESPACES.iter().rev() {
        api.apply(&objects::event(namespace, "api", 3)).await;
        api.apply(&objects::ingress(namespace, "api", "/")).await;
        api.apply(&objects::endpoint_slice(namespace, "api", &[("10.0.0.1", true)])).await;
    }
    let mut expected = Vec::new();
    for (namespace, instance) in [("checkout", "payments"), ("payments", "payments"), ("search", "search")] {
        let types = ["endpoints.changed", "event.occurred", "ingress.created"];
        expected.extend(types.map(|record_type| format!("{namespace} {instance} {record_type}")));
    }
    let mut feed = stack.feed();
    kubeweir_tests::until("every record", async || about_api(&mut feed).await.len() >= expected.len()).await;
    for daemon in [standby].into_iter().chain(daemons) {
        let log = daemon.terminate().await.log;
        assert!(!log.contains("forbidden"), "{log}");
    }
    assert_eq!(about_api(&mut feed).await, expected);
}

async fn about_api(feed: &mut Feed) -> Vec<String> {
    let records = feed.select(|record| record["object"]["name"] == "api").await;
    let told = records.iter().map(|record| ["/object/namespace", "/instance", "/type"].map(|key| record.text(key)));
    let mut told: Vec<_> = told.map(|fields| fields.join(" ")).collect();
    told.sort();
    told
}

#[tokio::test]
async fn check_and_run_name_a_proxy_that_serves_only_json() {
    let cluster = Cluster::start(&[]).await;
    let proxy = Proxy::start(&cluster).await;
    let kubeweir = Kubeweir::new(&cluster).through(&proxy);
    kubeweir.check_until(0, &["ok         lists and watches come as protobuf"]).await;

    proxy.serve_only_json();
    kubeweir.check_until(1, &["serves only JSON", "fix: point the kubeconfig at the API server itself"]).await;
    let mut daemon = kubeweir.spawn(&["run"]);
    daemon.unready_because("serves only JSON").await;
    proxy.heal();
    daemon.ready_as("printing").await;
}
