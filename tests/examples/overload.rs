//! The program past its limits and under a cap on memory, between the stand-in API server and a real broker.
//!
//! ```sh
//! cargo build --release && cargo run --release -p kubeweir-tests --example overload -- flood EVENTS | list SERVICES
//! ```
use std::{
    env, fs,
    time::{Duration, SystemTime},
};

use kubeweir_standin::{Cluster, Interruption, Server, endpoint, endpoint_slice, event};
use kubeweir_tests::{Broker, Daemon, Feed, Kubeweir, RECORD_TOPIC, until};
use kubeweir_wire::{Change, Resource};
use rustix::process::{Pid, Resource as Allowance, Rlimit, prlimit};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::time::{sleep, timeout};

const MEMORY_CAP: u64 = 1 << 30;
const ENDPOINTS_PER_SERVICE: usize = 15;
const BYSTANDERS: usize = 1000;
const EVENTS_PER_CHUNK: usize = 50_000;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (scenario, size) = (env::args().nth(1), env::args().nth(2).and_then(|size| size.parse().ok()));
    match (scenario.as_deref(), size) {
        (Some("flood"), Some(events)) => flood(events).await,
        (Some("list"), Some(services)) => list(services).await,
        _ => panic!("expected `flood EVENTS` or `list SERVICES`"),
    }
}

/// One namespace floods. The Events of another, half of them deleted, recur afterwards and must be counted exactly.
async fn flood(events: usize) {
    let rig = Rig::start(Cluster::new()).await;
    let aside = json!({"routes": [{"when": "object.namespace == 'noisy'", "topics": ["noisy"]}]});
    let mut daemon = capped(&rig.kubeweir.configured(aside));
    daemon.ready_as("leader").await;
    // An unknown Event from before the first start would be estimated, flood or no flood.
    let now = SystemTime::now().into();
    let bystander = |number: usize| event("BackOff").on("Widget", &format!("shop/{number}")).created(now);
    (0..BYSTANDERS).for_each(|number| _ = rig.server.apply(&bystander(number).count(5)));
    (0..BYSTANDERS / 2).for_each(|number| _ = rig.server.delete(&bystander(number)));

    let version = rig.server.update(|cluster| cluster.position().get()) as u64;
    let noise = event("Noise")
        .on("Widget", "noisy/w")
        .named("noisy/NNNNNNNNN")
        .message("MMMMMMMMM")
        .version(version)
        .created(now);
    let mut frame = noise.watch_frame(Change::Added).to_vec();
    let [name, message] = [b"NNNNNNNNN", b"MMMMMMMMM"].map(|mark| frame.windows(9).position(|text| text == mark));
    let (name, message) = name.zip(message).expect("the frame has both marks");
    let received =
        async |daemon: &mut Daemon| daemon.metric("kubeweir_frames_total{resource=\"events\"}").await as usize;
    for first in (0..).step_by(EVENTS_PER_CHUNK) {
        let before = received(&mut daemon).await;
        if before >= events {
            break;
        }
        let mut chunk = Vec::new();
        for number in first..first + EVENTS_PER_CHUNK {
            // Every second Event repeats the one before, so that folds fill up too.
            frame[name..name + 9].copy_from_slice(format!("{number:09}").as_bytes());
            frame[message..message + 9].copy_from_slice(format!("{:09}", number / 2).as_bytes());
            chunk.extend_from_slice(&frame);
        }
        // Raw bytes spare the stand-in from storing the flood. Those sent between two watches are lost, and not missed.
        rig.server.interrupt(Resource::Events, Interruption::Bytes(chunk.into()));
        let taken = until("the chunk", async || received(&mut daemon).await >= before + EVENTS_PER_CHUNK);
        timeout(Duration::from_secs(10), taken).await.ok();
    }

    (0..BYSTANDERS).for_each(|number| _ = rig.server.apply(&bystander(number).count(8)));
    rig.server.apply(&event("Last").on("Widget", "shop/last"));
    let mut feed = Feed::new(&rig.broker, RECORD_TOPIC);
    feed.expect("event.occurred", "last").await;
    report(&mut daemon, &["kubeweir_frames_total{resource=\"events\"}", "kubeweir_over_limit_total"]).await;
    println!("{} warnings", daemon.terminate().await.log.matches("past a limit").count());
    let records = feed.select(|record| record["event"]["reason"] == "BackOff").await;
    let total: u64 = records.iter().map(|record| record.number("/event/delta")).sum();
    println!("{total} occurrences in the other namespace");
    assert!(total == 8 * BYSTANDERS as u64 && records.iter().all(|record| record["event"]["estimated"].is_null()));
}

/// A first list, which ends in a snapshot of every Service at once.
async fn list(services: usize) {
    let member = |number| endpoint(&format!("10.244.100.{number}")).pod(&format!("api-7d9c6b5f48-x{number:04}"));
    let members = (0..ENDPOINTS_PER_SERVICE).map(|number| member(number).node("ip-10-0-7-41").zone("eu-west-1b"));
    let slice = endpoint_slice("shop/api").port("http", 8080).endpoints(members).erased();
    let mut cluster = Cluster::new();
    for name in (0..services).map(|number| format!("api-{number}")) {
        cluster.apply(&slice.clone().named(&format!("shop/{name}")).label("kubernetes.io/service-name", &name));
    }
    let rig = Rig::start(cluster).await;
    let mut daemon = capped(&rig.kubeweir);
    let snapshots = "kubeweir_records_published_total{type=\"endpoints.snapshot\"}";
    let turned_away = "kubeweir_over_limit_total{limit=\"object_bytes\"}";
    while daemon.metric(snapshots).await + daemon.metric(turned_away).await < services as f64 {
        sleep(Duration::from_millis(500)).await;
    }
    report(&mut daemon, &[snapshots, turned_away, "kubeweir_record_bytes_total", "kubeweir_state_bytes_total"]).await;
}

struct Rig {
    server: Server,
    broker: Broker,
    kubeweir: Kubeweir,
    _kubeconfig: NamedTempFile,
}

impl Rig {
    async fn start(cluster: Cluster) -> Self {
        let (server, broker) = (Server::start(cluster).expect("a free port"), Broker::start().await);
        let kubeconfig = NamedTempFile::new().expect("a temporary file");
        server.write_kubeconfig(&kubeconfig).expect("the kubeconfig is written");
        let publishing = json!({"kafka": {"brokers": [broker.address()]}});
        let kubeweir = Kubeweir::with_kubeconfig(kubeconfig.path().into()).configured(publishing);
        Self { server, broker, kubeweir, _kubeconfig: kubeconfig }
    }
}

fn capped(kubeweir: &Kubeweir) -> Daemon {
    let daemon = kubeweir.spawn(&["run"]);
    let cap = Rlimit { current: Some(MEMORY_CAP), maximum: Some(MEMORY_CAP) };
    prlimit(Pid::from_raw(daemon.process_id().cast_signed()), Allowance::Data, cap).expect("a limit can be lowered");
    daemon
}

async fn report(daemon: &mut Daemon, metrics: &[&str]) {
    let always = ["kubeweir_commit_duration_seconds_", "kubeweir_leader_terms_total", "process_cpu_seconds_total"];
    let (_, page) = daemon.get("/metrics").await;
    let status = fs::read_to_string(format!("/proc/{}/status", daemon.process_id())).expect("the process is there");
    let is_wanted =
        |line: &&str| metrics.iter().chain(&always).chain(&["VmHWM", "VmRSS"]).any(|name| line.starts_with(name));
    page.lines().chain(status.lines()).filter(is_wanted).for_each(|line| println!("{line}"));
}
