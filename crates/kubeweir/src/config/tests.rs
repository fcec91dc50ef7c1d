use std::time::Duration;

use kubeweir_kafka::Owner;
use kubeweir_record::Format;

use super::Config;

const CLEAN: &str = "cluster: prod
watch:
  resources: [events, ingresses]
  namespaces: [a, b]
dedup:
  window: 90s
context:
  resources: [pods, nodes]
kafka:
  brokers: [one:9092, two:9092]
  bufferBytes: 67108864
";

/// All that a config decides.
fn meaning(yaml: impl AsRef<[u8]>) -> String {
    let config = Config::parse(yaml.as_ref()).unwrap();
    let owner = Owner { cluster: "c".to_owned(), cluster_uid: None, lease: "l".to_owned() };
    let (engine, kafka) = (config.engine_settings("c", Format::Json, &[]), config.kafka_settings(owner));
    format!("{:?}", (config.cluster_name(), config.mentions_kafka(), config.lease("ns"), engine, kafka))
}

fn complaint(yaml: &str) -> String {
    Config::parse(yaml.as_bytes()).unwrap_err()
}

fn watches(yaml: &str) -> Vec<String> {
    Config::parse(yaml.as_bytes()).unwrap().scopes().iter().map(ToString::to_string).collect()
}

#[test]
fn a_config_means_the_same_however_it_is_saved() {
    let json = r#"{"cluster": "prod", "watch": {"resources": ["events", "ingresses"], "namespaces": ["a", "b"]},
	"dedup": {"window": "90s"}, "context": {"resources": ["pods", "nodes"]}, "signals": null,
	"kafka": {"brokers": ["one:9092", "two:9092"], "bufferBytes": 67108864}}"#;
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved: [Vec<u8>; 6] = [
        CLEAN.replace('\n', "\r\n").into(),
        format!("\u{feff}{CLEAN}").into(),
        format!("# ours\n---\n{}", CLEAN.replace('\n', "  # why\n\n")).into(),
        format!("{CLEAN}signals:\nlease: {{}}\ninstance:\n").into(),
        json.into(),
        utf16,
    ];
    for yaml in saved {
        assert_eq!(meaning(&yaml), meaning(CLEAN), "{}", String::from_utf8_lossy(&yaml));
    }
}

#[test]
fn a_value_means_the_same_however_it_is_typed() {
    let spellings: [(&str, &[&str]); 6] = [
        ("90s", &["1m30s", "1m 30s", "1.5m", "90000ms", "'90 seconds'", "PT90S"]),
        ("[one:9092, two:9092]", &["one:9092,two:9092", "'one, two'", "['PLAINTEXT://one:9092,two:9092']"]),
        (
            "[events, ingresses]",
            &["ing,ev", "[Ingress, Event, events]", "[events.events.k8s.io, ingresses.networking]"],
        ),
        ("[pods, nodes]", &["[no, po]", "Pod, Node", "[pods.v1., nodes]"]),
        ("[a, b]", &["b,a", "[&first a, b, *first]"]),
        ("67108864", &["64Mi", "64 MiB", "65536Ki", "6.7108864e+07"]),
    ];
    for (clean, typed) in spellings {
        for typed in typed {
            assert_eq!(meaning(CLEAN.replace(clean, typed)), meaning(CLEAN), "{typed}");
        }
    }
}

#[test]
fn what_is_left_empty_takes_its_default() {
    for yaml in ["\n", "# nothing yet\n", "---\n", "{}", "kafka:\n", "kafka: {}", "context:\n  resources:\n  labels:\n"]
    {
        assert_eq!(meaning(yaml), meaning(""), "{yaml:?}");
    }
}

#[test]
fn every_key_reaches_its_setting() {
    let config = Config::parse(
        b"instance: east
dedup: {window: 0}
signals: {settle: 3s, startup: 5m, stuckAfter: 4m, snapshotEvery: 1d, heartbeatEvery: 0s}
context: {wait: 5ms, labels: {allow: [app], deny: [secret]}, annotations: [owner]}
kafka: {brokers: k, topic: feed, delivery: at-least-once, bufferBytes: 2Mi}",
    )
    .unwrap();
    let engine = config.engine_settings("c", Format::Json, &[]);
    let seconds = Duration::from_secs;
    assert_eq!((engine.window, engine.settle, engine.stuck_after), (seconds(0), seconds(3), Some(seconds(240))));
    assert_eq!((engine.snapshot_every, engine.heartbeat_every), (Some(seconds(86_400)), None));
    assert_eq!(engine.startup, Some(seconds(300)));
    assert_eq!(engine.context.wait, Duration::from_millis(5));
    let lists = [engine.context.allow_labels, engine.context.deny_labels, engine.context.annotations];
    assert_eq!(lists, [["app"], ["secret"], ["owner"]]);
    assert_eq!(config.lease("ns"), ("ns".to_owned(), "kubeweir-east".to_owned()));

    let kafka = config.kafka_settings(Owner { cluster: "c".to_owned(), cluster_uid: None, lease: "l".to_owned() });
    assert_eq!([kafka.brokers, kafka.topics], [["k:9092"], ["feed"]]);
    assert_eq!(kafka.state_topic, "kubeweir-state-c-east");
    assert_eq!((kafka.delivery, kafka.buffer_bytes), (kubeweir_kafka::Delivery::AtLeastOnce, 2 << 20));
}

#[test]
fn a_mistake_is_named_with_its_key_and_line() {
    let mistakes = [
        ("dedup:\n  windwo: 5s", "dedup.windwo", "unknown field"),
        ("dedup:\n  window: 60", "dedup.window", "needs a unit"),
        ("dedup:\n  window: -5s", "dedup.window", "not a duration"),
        ("signals:\n  heartbeatEvery: 1ms", "signals.heartbeatEvery", "too often"),
        ("watch:\n  resources: [events, pods]", "watch.resources", "expected one of events, endpointslices"),
        ("watch:\n  resources: [ingresses.example.com]", "watch.resources", "unknown resource"),
        ("watch:\n  resources: []", "watch.resources", "empty"),
        ("watch:\n  namespaces: [Prod]", "watch.namespaces", "not a Kubernetes name"),
        ("context:\n  resources: [secrets]", "context.resources", "unknown resource"),
        ("kafka:\n  brokers: kafka:http", "kafka.brokers", "HOST:PORT"),
        ("kafka:\n  delivery: once", "kafka.delivery", "exactly-once"),
        ("kafka:\n  bufferBytes: 64", "kafka.bufferBytes", "from 1Mi"),
        ("kafka:\n  topic: prod/eu", "kafka.topic", "letters, digits"),
        ("ignore:\n  - Node:*", "ignore", "Kind:namespace:name"),
        ("routes:\n  - {drop: true}", "routes[0]", "when"),
        ("routes:\n  - {when: 'true', drop: true, topics: [a]}", "routes", "sends them nowhere"),
        ("routes:\n  - {when: 'true', topics: []}", "routes[0].topics", "empty"),
        ("\nroutes: [{name: a, when: true}, {name: a, when: false}]", "routes", "two routes"),
        ("watch:\n  selectors: {pods: {labels: a}}", "watch.selectors.pods", "unknown field"),
        ("watch:\n  selectors: {ingresses: {labels: a in b}}", "ingresses.labels", "not a label selector"),
        ("watch:\n  selectors: {ingresses: {fields: type=a}}", "ingresses.fields", "one of metadata.name"),
        ("watch:\n  selectors: {events: {fields: message=a}}", "events.fields", "involvedObject.kind"),
        ("watch:\n  selectors: {events: {fields: reason in (a)}}", "events.fields", "field=value"),
        ("watch:\n  selectors: {events: {fields: reason=\"a\"}}", "events.fields", "no quotes"),
        ("watch:\n  selectors: {events: {fields: type=warning}}", "events.fields", "write Warning"),
        ("watch:\n  selectors: {events: {labels: {a: b}}}", "events.labels", "one value"),
        ("context:\n  labels: {allow: [team=a]}", "context.labels.allow", "without its value"),
        ("ignore:\n  - *:a:b", "ignore", "in quotes"),
        ("routes:\n  when: 'true'", "routes", "`- ` before each item"),
        ("\ncluster: ${CLUSTER}", "cluster", "not expanded"),
        ("\ncluster: ''", "cluster", "cannot name a cluster"),
        ("\nlisten: 9464", "listen", "127.0.0.1:9464"),
        ("\nkafka: kafka:9092", "kafka", "`key: value`"),
        ("cluster: a\ncluster: b", "cluster", "duplicate"),
    ];
    for (yaml, key, cause) in mistakes {
        let complaint = complaint(yaml);
        assert!([key, cause, "line 2"].iter().all(|part| complaint.contains(part)), "{yaml:?}: {complaint}");
    }
}

#[test]
fn any_slip_in_a_value_is_accepted_or_refused_as_plain_text() {
    let values = [
        ("dedup: {window: VALUE}", "1h30.5m"),
        ("signals: {snapshotEvery: VALUE}", "P1DT2S"),
        ("kafka: {brokers: k, bufferBytes: VALUE}", "6.4e1Mi"),
        ("kafka: {brokers: VALUE}", "[::1]:9092,b"),
        ("listen: VALUE", ":9464"),
        ("watch: {resources: VALUE}", "ing.v1.net"),
        ("ignore: VALUE", "Pod:a*:?"),
        ("watch: {selectors: {events: {labels: VALUE}}}", "!a,b in (c)"),
        ("watch: {selectors: {events: {fields: VALUE}}}", "type!=a,"),
    ];
    let slips = ["", "-", ".", ":", " ", "e999", "99999999999999999999", "\u{e9}", r"\e", r"\0", r"\u009b"];
    for (config, value) in values {
        for (at, slip) in (0..value.len()).flat_map(|at| slips.map(|slip| (at, slip))) {
            for rest in [at, at + 1, value.len()] {
                let yaml = config.replace("VALUE", &format!("\"{}{slip}{}\"", &value[..at], &value[rest..]));
                match Config::parse(yaml.as_bytes()) {
                    Ok(_) => drop(meaning(&yaml)),
                    Err(error) => assert!(!error.contains(char::is_control) && error.contains("line 1"), "{error:?}"),
                }
            }
        }
    }
}

#[test]
fn a_not_that_yaml_would_take_for_a_tag_is_never_dropped() {
    let route = |when: &str| format!("routes:\n  - drop: true\n    when: {when}");
    let selector = |labels: &str| format!("watch:\n  selectors:\n    events: {{labels: {labels} }}");
    let routes = ["!initial && severity == \"info\"", "! initial", "!has(labels.a)", "!(initial) "].map(route);
    for yaml in routes.into_iter().chain(["!quiet", "! quiet"].map(selector)) {
        let complaint = complaint(&yaml);
        assert!(complaint.contains("single quotes") && complaint.contains("line 3"), "{yaml}: {complaint}");
    }
    assert!(meaning(route("'!initial'")).contains("!initial") && meaning(selector("'!quiet'")).contains("!quiet"));
}

#[test]
fn a_port_alone_is_every_address_and_the_default_is_loopback_with_kafka_only() {
    let addresses = |yaml: &str| {
        let config = Config::parse(yaml.as_bytes()).unwrap();
        format!("{:?} {:?}", config.listen(), config.listen_when_publishing())
    };
    assert_eq!(addresses(""), "[] [127.0.0.1:9464]");
    assert_eq!(addresses("listen: ':80'"), "[[::]:80, 0.0.0.0:80] [[::]:80, 0.0.0.0:80]");
    assert_eq!(addresses("listen: '[::1]:80'"), "[[::1]:80] [[::1]:80]");
}

#[test]
fn an_unknown_encoding_is_named() {
    assert!(Config::parse(b"cluster: caf\xe9\n").unwrap_err().contains("save it as UTF-8"));
}

#[test]
fn a_password_in_a_broker_is_not_repeated() {
    assert!(!complaint("kafka: {brokers: 'sasl_ssl://me:hunter2@kafka:9093'}").contains("hunter2"));
}

#[test]
fn names_that_look_like_numbers_or_booleans_stay_names() {
    let yaml = "{watch: {resources: ev, namespaces: [007, no, 1e3]}, context: {resources: []}}";
    assert_eq!(watches(yaml), ["events in 007", "events in 1e3", "events in no"]);
}

#[test]
fn naming_namespaces_makes_volume_attachments_opt_in() {
    let pods = "context: {resources: pods}";
    assert!(watches(pods).contains(&"volumeattachments".to_owned()));
    assert_eq!(
        watches(&format!("{pods}\nwatch: {{namespaces: a}}")),
        ["events in a", "endpointslices in a", "ingresses in a", "pods in a"]
    );
    assert_eq!(
        watches(&format!("{pods}\nwatch: {{namespaces: [a, b], resources: volumeattachments}}")),
        ["volumeattachments", "pods in a", "pods in b"]
    );
}

#[test]
fn routes_share_the_publishers_topics_and_have_none_when_printing() {
    let yaml = "{kafka: {topic: feed}, routes: [{when: true, topics: [a, feed, a], format: otlp}, {when: true, topics: 'b,a'}]}";
    let config = Config::parse(yaml.as_bytes()).unwrap();
    let topics = config.kafka_settings(Owner { cluster: "c".into(), cluster_uid: None, lease: "l".into() }).topics;
    assert_eq!(topics, ["feed", "a", "b"]);
    let actions = |topics| config.routes(topics).into_iter().map(|route| route.action).collect::<Vec<_>>();
    let send = |topics: &[usize], format| kubeweir_engine::Action::Send { topics: topics.into(), format };
    assert_eq!(actions(&topics), [send(&[0, 1], Some(Format::Otlp)), send(&[1, 2], None)]);
    assert_eq!(actions(&[]), [send(&[0], None), send(&[0], None)]);
}

#[test]
fn selectors_apply_to_their_own_resource_in_every_namespace() {
    let yaml = b"watch: {namespaces: [a, b], selectors: {events: {fields: type=Warning, labels: 'x,y'}}}";
    for scope in Config::parse(yaml).unwrap().scopes() {
        let expected =
            if scope.resource == kubeweir_wire::Resource::Events { ["x,y", "type=Warning"] } else { [""; 2] };
        assert_eq!([scope.label_selector, scope.field_selector], expected);
    }
}

#[test]
fn only_context_that_records_can_show_is_watched() {
    assert_eq!(watches("watch: {resources: ingresses}"), ["ingresses", "namespaces"]);
    assert_eq!(watches("").len(), kubeweir_wire::Resource::ALL.len());
}

#[test]
fn the_examples_load_and_the_full_one_shows_the_defaults() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../config");
    let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    let files = std::fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().unwrap() == "yaml").for_each(|path| _ = Config::load(&path).unwrap());
    assert_eq!(meaning(read("full.yaml")), meaning(read("minimal.yaml")));
    assert_eq!(watches(&read("namespaces.yaml"))[..2], ["events in checkout", "events in payments"]);
}

#[test]
fn an_empty_tls_section_is_tls() {
    let with = |tls: &str| meaning(format!("kafka:\n  brokers: [one:9092]\n  {tls}\n"));
    assert_eq!(with("tls:\n    # caFile: ca.crt"), with("tls: {enabled: true}"));
    assert_ne!(with("tls:"), with(""));
}

#[test]
fn a_password_that_slipped_into_a_key_is_not_repeated() {
    for slip in ["sasl: {mechanism: plain, username: a, password:hunter2}", "properties: {sasl.password=hunter2}"] {
        let complaint = complaint(&format!("kafka:\n  {slip}\n"));
        assert!(complaint.contains("password: expected `key: value`") && !complaint.contains("hunter2"), "{complaint}");
    }
}

#[test]
fn a_client_secret_is_not_sent_in_the_clear() {
    let oauth = "{tokenUrl: 'http://sso.example.com/token', clientId: a, clientSecretEnv: B}";
    assert!(complaint(&format!("kafka: {{sasl: {{mechanism: oauthbearer, oauth: {oauth}}}}}")).contains("https://"));
}

#[test]
fn a_route_or_a_pattern_that_can_never_match_is_refused() {
    let route = |when: &str| format!("routes: [{{when: '{when}', drop: true}}]\n");
    assert!(complaint(&route("annotations.team == \"a\"")).contains("add it to context.annotations"));
    assert!(complaint(&(route("has(labels.app)") + "context: {labels: {allow: [team]}}")).contains("labels.allow"));
    assert!(Config::parse((route("has(annotations.team)") + "context: {annotations: ['*']}").as_bytes()).is_ok());
    for kind in ["Event", "pvc", "PersistentVolumeClaims", "Deployment.apps"] {
        assert!(complaint(&format!("select: ['{kind}:*:*']")).contains(kind));
    }
}
