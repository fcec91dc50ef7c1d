//! TLS, SASL and ACLs, on a broker with the authorizer on.

use std::{collections::BTreeSet, time::Instant};

use futures_util::future::join_all;
use kubeweir_tests::{Daemon, Kubeweir, Listener, Load, PASSWORD, SecuredStack, TokenServer, objects, until};
use serde_json::{Value, json};

const CLIENT_SECRET: &str = "first-client-secret";

/// An instance of its own that watches little, so that many can run at once, and that logs all it can.
fn instance(secured: &SecuredStack, name: &str, listener: Listener, mut kafka: Value) -> Kubeweir {
    kafka["brokers"] = json!([secured.address(listener)]);
    kafka["properties"] = json!({"debug": "security,conf"});
    let watch = json!({"resources": ["events"], "namespaces": ["default"]});
    let config = json!({"instance": name, "watch": watch, "context": {"resources": []}, "kafka": kafka});
    secured.stack.kubeweir(config).with_variable("KUBEWEIR_LOG", "trace")
}

/// Looks in the log, the metrics, the readiness page and the cluster's Events.
async fn assert_kept(secured: &SecuredStack, daemon: &mut Daemon, secrets: &[String]) {
    let events = json!(secured.stack.cluster.api.list("/api/v1/events").await).to_string();
    let shown = [daemon.get("/metrics").await.1, daemon.get("/readyz").await.1, events, daemon.log()].concat();
    let key = secured.vault.read("client.key");
    for secret in
        secrets.iter().map(String::as_str).chain([PASSWORD, CLIENT_SECRET, key.lines().nth(1).expect("a PEM body")])
    {
        assert!(!shown.contains(secret), "{secret} is shown");
    }
}

#[tokio::test]
async fn every_mechanism_publishes_and_shows_no_secret() {
    let secured = SecuredStack::start().await;
    let (vault, tls) = (&secured.vault, secured.tls());
    let tokens = TokenServer::start(vault, CLIENT_SECRET);
    vault.store("secret", CLIENT_SECRET);
    // The broker knows only the root, so the intermediate has to be sent along.
    vault.authority("intermediate", Some("ca")).await;
    vault.certificate("client", "intermediate").await;
    vault.store("client.crt", &(vault.read("client.crt") + &vault.read("intermediate.crt")));
    join_all(["SCRAM-SHA-256", "SCRAM-SHA-512"].map(|scram| secured.set_password(scram, "trusted", PASSWORD))).await;

    let sasl = |mechanism| secured.sasl(mechanism, "trusted");
    let from_variables = json!({"mechanism": "scram-sha-512", "usernameEnv": "NAME", "passwordEnv": "WORD"});
    let with = |name, listener, kafka| (name, instance(&secured, name, listener, kafka));
    let mut ways = [
        with("system-roots", Listener::Tls, json!({"tls": {"enabled": true}})),
        with("variables", Listener::ClearScram, json!({"tls": {"enabled": false}, "sasl": from_variables})),
        with("certificate", Listener::MutualTls, json!({"tls": secured.tls_as("client")})),
        with("plain", Listener::Sasl, json!({"tls": tls, "sasl": sasl("plain")})),
        with("scram-256", Listener::Sasl, json!({"tls": tls, "sasl": sasl("scram-sha-256")})),
        with("scram-512", Listener::Sasl, json!({"tls": tls, "sasl": sasl("scram-sha-512")})),
        with("oauth", Listener::Sasl, json!({"tls": tls, "sasl": tokens.sasl(vault, "secret")})),
    ];
    ways[0].1 = ways[0].1.with_variable("SSL_CERT_FILE", vault.path("ca.crt"));
    ways[1].1 = ways[1].1.with_variable("NAME", "trusted").with_variable("WORD", PASSWORD);
    let mut daemons = join_all(ways.iter().map(|(_, kubeweir)| kubeweir.lead())).await;

    // Only a renewal can use the new client secret.
    vault.store("secret", "second-client-secret");
    tokens.change_secret("second-client-secret");
    let issued = tokens.issued().len();
    until("a token to be renewed", async || tokens.issued().len() > issued).await;

    secured.stack.cluster.api.apply(&objects::event("default", "api", 1)).await;
    let mut feed = secured.stack.feed();
    let secrets = [tokens.issued(), vec!["second-client-secret".into()]].concat();
    for ((name, _), daemon) in ways.iter().zip(&mut daemons) {
        feed.wait_for(name, |record| record.is("event.occurred", "api") && record["instance"] == *name).await;
        assert_kept(&secured, daemon, &secrets).await;
    }
}

#[tokio::test]
async fn a_wrong_password_mechanism_or_ca_is_named_by_run_and_by_check() {
    use Listener::{ClearScram, MutualTls, Sasl, Tls};

    let secured = SecuredStack::start().await;
    let (vault, tls, clear) = (&secured.vault, secured.tls(), json!({"enabled": false}));
    let tokens = TokenServer::start(vault, CLIENT_SECRET);
    vault.authority("other-ca", None).await;
    let wrong = |mechanism| json!({"mechanism": mechanism, "username": "trusted", "passwordFile": vault.store("wrong", "wrong-secret")});
    let plain = secured.sasl("plain", "trusted");
    let mistakes = [
        ("password", Sasl, json!({"tls": tls, "sasl": wrong("plain")}), "check the username and the password"),
        ("scram", Sasl, json!({"tls": tls, "sasl": wrong("scram-sha-512")}), "check the username and the password"),
        ("mechanism", ClearScram, json!({"tls": clear, "sasl": plain}), "supported mechanisms: SCRAM-SHA-512"),
        ("ca", Tls, json!({"tls": {"caFile": vault.path("other-ca.crt")}}), "set kafka.tls.caFile"),
        ("private-ca", Tls, json!({"tls": {"enabled": true}}), "set kafka.tls.caFile"),
        ("no-certificate", MutualTls, json!({"tls": tls}), "set kafka.tls.certFile"),
        ("client-secret", Sasl, json!({"tls": tls, "sasl": tokens.sasl(vault, "wrong")}), "invalid_client"),
        ("no-tls", Tls, json!({}), "set kafka.tls.enabled to true"),
        ("needless-tls", ClearScram, json!({"sasl": wrong("scram-sha-512")}), "set kafka.tls.enabled to false"),
        ("no-sasl", Sasl, json!({"tls": tls}), "set kafka.sasl"),
        ("needless-sasl", Tls, json!({"tls": tls, "sasl": plain}), "remove kafka.sasl"),
    ];
    for few in mistakes.chunks(4) {
        join_all(few.iter().map(async |(name, listener, kafka, words)| {
            let (kubeweir, started) = (instance(&secured, name, *listener, kafka.clone()), Instant::now());
            let mut daemon = kubeweir.spawn(&["run"]);
            daemon.unready_because(words).await;
            eprintln!("{name}: named {:.1?} after the start", started.elapsed());
            assert_kept(&secured, &mut daemon, &["wrong-secret".into()]).await;
            daemon.kill();
            kubeweir.check_until(1, &[words]).await;
        }))
        .await;
    }
}

#[tokio::test]
async fn a_password_and_a_certificate_rotate_under_load_with_nothing_lost() {
    let mut secured = SecuredStack::start().await;
    secured.set_password("SCRAM-SHA-512", "trusted", PASSWORD).await;
    let (mut load, mut feed) = (Load::new(&secured.stack.cluster.api, "load").await, secured.stack.feed());
    let kafka = json!({
        "brokers": [secured.address(Listener::MutualTlsAndScram)],
        "tls": secured.tls_as("client"),
        "sasl": secured.sasl("scram-sha-512", "trusted"),
    });
    let mut daemon = secured.stack.kubeweir(json!({"kafka": kafka})).lead().await;

    // Here the Secret changes before the connections break.
    load.during(async {
        secured.set_password("SCRAM-SHA-512", "trusted", "second-password").await;
        secured.vault.store("password", "second-password");
        secured.stack.broker.kill();
        secured.stack.broker.resume().await;
    })
    .await;
    load.delivered(&mut feed).await;

    // And here it comes late.
    load.during(async {
        secured.vault.authority("next-ca", None).await;
        secured.vault.store("clients.crt", &secured.vault.read("next-ca.crt"));
        secured.stack.broker.kill();
        secured.stack.broker.resume().await;
        daemon.unready_because("set kafka.tls.certFile").await;
        secured.vault.certificate("client", "next-ca").await;
        daemon.ready_as("leader").await;
    })
    .await;

    assert_eq!(daemon.metric("kubeweir_leader_terms_total").await, 1.0, "one process led throughout");
    assert_kept(&secured, &mut daemon, &["second-password".into()]).await;
    load.conclude(daemon, &mut feed).await.assert_exact();
}

#[tokio::test]
async fn a_standby_with_a_wrong_password_is_not_ready_until_it_is_put_right() {
    let secured = SecuredStack::start().await;
    let signing_in_with = |file| {
        let sasl = json!({"mechanism": "plain", "username": "trusted", "passwordFile": file});
        instance(&secured, "rollout", Listener::Sasl, json!({"tls": secured.tls(), "sasl": sasl}))
    };
    let leader = signing_in_with(secured.vault.path("password")).lead().await;

    let mut standby = signing_in_with(secured.vault.store("next-password", "wrong-secret")).spawn(&["run"]);
    standby.unready_because("check the username and the password").await;
    assert_kept(&secured, &mut standby, &["wrong-secret".into()]).await;
    secured.vault.store("next-password", PASSWORD);
    standby.ready_as("standby").await;

    leader.terminate().await;
    standby.ready_as("leader").await;
}

/// The commands in the manual's section on ACLs, each on one line.
fn documented_commands() -> Vec<String> {
    let section = include_str!("../../../docs/kafka.md")
        .split("\n## ")
        .find(|text| text.starts_with("ACLs"))
        .expect("a section on ACLs");
    section.replace("\\\n", "").lines().filter(|line| line.starts_with("kafka-")).map(str::to_owned).collect()
}

#[tokio::test]
async fn the_documented_acls_are_enough_and_a_missing_write_is_named() {
    let secured = SecuredStack::start().await;
    // As the manual says to do with one broker.
    let for_one_broker = |command: String| command.replace("factor 3", "factor 1").replace("replicas=2", "replicas=1");
    let commands: Vec<_> = documented_commands().into_iter().map(for_one_broker).collect();
    join_all(commands.iter().map(|command| secured.paste(command))).await;
    let (mut load, mut feed) = (Load::new(&secured.stack.cluster.api, "load").await, secured.stack.feed());
    let sasl = secured.sasl("plain", "kubeweir");
    let kafka = json!({"brokers": [secured.address(Listener::Sasl)], "tls": secured.tls(), "sasl": sasl});
    let kubeweir = secured.stack.kubeweir(json!({"cluster": "prod-eu", "kafka": kafka}));
    kubeweir.check_passes_on_one_broker().await;

    let first = kubeweir.lead().await;
    load.write(60).await;
    first.terminate().await;
    let mut daemon = kubeweir.lead().await;
    for topic in ["kubeweir", "kubeweir-state-prod-eu"] {
        let acl = format!("--allow-principal \"User:kubeweir\" --operation Write --topic {topic}");
        secured.paste(&format!("kafka-acls.sh --remove --force {acl}")).await;
        let denial = format!("Kafka denies access to topic {topic}\n");
        kubeweir.check_until(1, &[&denial, &acl]).await;
        load.write(6).await;
        daemon.unready_because(&denial).await;
        secured.paste(&format!("kafka-acls.sh --add {acl}")).await;
        daemon.ready_as("leader").await;
    }
    load.conclude(daemon, &mut feed).await.assert_exact();
}

#[test]
fn the_strimzi_user_has_the_documented_acls() {
    let mut documented = BTreeSet::new();
    for command in documented_commands().iter().filter(|command| command.starts_with("kafka-acls.sh")) {
        let words: Vec<_> = command.split_whitespace().collect();
        let values = |flag| words.windows(2).filter(move |pair| pair[0] == flag).map(|pair| pair[1].to_owned());
        let pattern = if command.contains("prefixed") { "prefix" } else { "literal" };
        for (kind, flag) in [("topic", "--topic"), ("transactionalId", "--transactional-id")] {
            for name in values(flag) {
                documented.extend(values("--operation").map(|may| json!([kind, name, pattern, may]).to_string()));
            }
        }
    }

    let recipe: Vec<Value> = serde_saphyr::from_multiple(include_str!("../../../deploy/recipes/strimzi.yaml")).unwrap();
    let user = recipe.iter().find(|object| object["kind"] == "KafkaUser").unwrap();
    let granted = user["spec"]["authorization"]["acls"].as_array().unwrap().iter().flat_map(|acl| {
        let (on, operations) = (&acl["resource"], acl["operations"].as_array().unwrap());
        operations.iter().map(move |may| json!([on["type"], on["name"], on["patternType"], may]).to_string())
    });
    assert!(!documented.is_empty());
    assert_eq!(granted.collect::<BTreeSet<_>>(), documented);
}
