//! A private Kafka, of one broker or of three, and what an operator can do to it.

use std::{process::Command, time::Duration};

use rdkafka::{
    ClientConfig,
    admin::{AdminClient, AdminOptions, AlterConfig, NewTopic, ResourceSpecifier, TopicReplication},
    client::DefaultClientContext,
    config::{FromClientConfig, RDKafkaLogLevel},
    metadata::{Metadata, MetadataTopic},
    producer::{FutureProducer, FutureRecord},
};
use rustix::process::Signal;
use tokio::{
    net::TcpStream,
    sync::{Semaphore, SemaphorePermit},
};

use crate::{
    eventually,
    process::{Process, Site, blocking, output_of, script},
    until,
};

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// What the settings for a lone broker take from Kafka's defaults.
const REPLICATED: [&str; 3] = [
    "offsets.topic.replication.factor=3",
    "transaction.state.log.replication.factor=3",
    "transaction.state.log.min.isr=2",
];

/// What an ACL can take away from every client.
#[derive(Clone, Copy, Debug)]
pub enum Denial {
    Topic(&'static str),
    Transactions,
}

#[derive(Debug)]
pub struct Broker {
    /// The brokers, whose ids count from 1.
    nodes: Vec<Node>,
    /// A lone broker is its own.
    _controller: Option<Node>,
    _turn: Option<SemaphorePermit<'static>>,
}

#[derive(Debug)]
struct Node {
    process: Option<Process>,
    settings: Vec<String>,
    site: Site,
}

impl Node {
    fn new(settings: impl FnOnce(u16) -> Vec<String>) -> Self {
        let site = Site::claim();
        // With several partitions, a transaction that was not atomic would show.
        Self { process: None, settings: [vec!["num.partitions=3".into()], settings(site.port)].concat(), site }
    }

    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.site.port)
    }

    async fn start(&mut self) {
        // Starting is most of a broker's work. Many at once on a busy machine would all run out of time.
        static STARTING: Semaphore = Semaphore::const_new(2);
        let _turn = STARTING.acquire().await;
        let address = self.address();
        let process = self.process.insert(self.site.serve("kafka", &self.settings));
        until("the broker to listen", async || {
            assert_eq!(process.exit_status(), None, "the broker ended");
            TcpStream::connect(&address).await.is_ok()
        })
        .await;
    }
}

impl Broker {
    pub async fn start() -> Self {
        Self::with_settings(|_| Vec::new()).await
    }

    /// `settings` is told the port of the plaintext listener.
    pub(crate) async fn with_settings(settings: impl FnOnce(u16) -> Vec<String>) -> Self {
        let mut broker = Self { nodes: vec![Node::new(settings)], _controller: None, _turn: None };
        broker.resume().await;
        broker
    }

    /// Three brokers with stock replication and `settings`, and a controller of their own, so that any may fail.
    pub async fn three(settings: &[&str]) -> Self {
        // On two cores, several such clusters at once would starve each other into failing.
        static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);
        let turn = ONE_AT_A_TIME.acquire().await.ok();
        let node = |id: u8, role: &str, listener: &str, controller_port: Option<u16>| {
            Node::new(|port| {
                let own = [
                    format!("node.id={id}"),
                    format!("process.roles={role}"),
                    format!("listeners={listener}://127.0.0.1:{port}"),
                    format!("controller.quorum.voters=9@127.0.0.1:{}", controller_port.unwrap_or(port)),
                ];
                own.into_iter().chain(REPLICATED.iter().chain(settings).map(ToString::to_string)).collect()
            })
        };
        let mut controller = node(9, "controller", "CONTROLLER", None);
        let [mut one, mut two, mut three] =
            [1, 2, 3].map(|id| node(id, "broker", "PLAINTEXT", Some(controller.site.port)));
        controller.start().await;
        tokio::join!(one.start(), two.start(), three.start());
        let brokers = Self { nodes: vec![one, two, three], _controller: Some(controller), _turn: turn };
        brokers.await_metadata("three brokers", |metadata| metadata.brokers().len() == 3).await;
        brokers
    }

    /// Of every broker, with commas between them.
    pub fn address(&self) -> String {
        self.nodes.iter().map(Node::address).collect::<Vec<_>>().join(",")
    }

    pub fn kill(&mut self) {
        self.kill_node(1);
    }

    /// Starts the broker on the data that it has.
    pub async fn resume(&mut self) {
        self.resume_node(1).await;
    }

    pub fn kill_node(&mut self, id: usize) {
        self.nodes[id - 1].process = None;
    }

    /// Stops a broker as a rolling restart does, which lets it hand its partitions over.
    pub async fn stop_node(&mut self, id: usize) {
        let mut process = self.nodes[id - 1].process.take().expect("the broker is running");
        process.signal(Signal::TERM);
        until("the broker to end", async || process.exit_status().is_some()).await;
    }

    pub async fn resume_node(&mut self, id: usize) {
        self.nodes[id - 1].start().await;
        let has_joined = |metadata: &Metadata| metadata.brokers().iter().any(|broker| broker.id() == id as i32);
        self.await_metadata("the broker to join its cluster", has_joined).await;
    }

    /// Waits until every replica of every partition has caught up.
    pub async fn in_sync(&self) {
        self.await_metadata("all replicas to be in sync", |metadata| {
            let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
            partitions.all(|partition| partition.isr().len() == partition.replicas().len())
        })
        .await;
    }

    /// The id of the broker that leads the topic's first partition, and how many replicas that has.
    pub async fn first_partition(&self, topic: &str) -> (usize, usize) {
        let has_leader = |found: &&MetadataTopic| found.partitions().first().is_some_and(|first| first.leader() > 0);
        let find = |metadata: &Metadata| {
            let first =
                &metadata.topics().iter().filter(has_leader).find(|found| found.name() == topic)?.partitions()[0];
            Some((first.leader() as usize, first.replicas().len()))
        };
        find(&self.await_metadata("the topic", |metadata| find(metadata).is_some()).await).expect("it was just found")
    }

    /// Creates a topic with one partition.
    pub async fn create_topic(&self, name: &str, settings: &[(&str, &str)]) {
        self.create_topic_on(&[&[1]], name, settings).await;
    }

    /// Creates a topic with the replicas of each partition on these brokers.
    pub async fn create_topic_on(&self, brokers: &[&[i32]], name: &str, settings: &[(&str, &str)]) {
        let topic = NewTopic::new(name, brokers.len() as i32, TopicReplication::Variable(brokers));
        let topic = NewTopic { config: settings.to_vec(), ..topic };
        let results = self.admin().create_topics([&topic], &AdminOptions::new()).await.expect("the broker answers");
        assert!(results.iter().all(Result::is_ok), "creating {name}: {results:?}");
    }

    pub async fn delete_topic(&self, name: &str) {
        let results = self.admin().delete_topics(&[name], &AdminOptions::new()).await.expect("the broker answers");
        assert!(results.iter().all(Result::is_ok), "deleting {name}: {results:?}");
    }

    pub async fn topic_setting(&self, topic: &str, name: &str) -> String {
        let results = self.admin().describe_configs([&ResourceSpecifier::Topic(topic)], &AdminOptions::new()).await;
        let settings = results.expect("the broker answers").remove(0).expect("the topic exists");
        settings.get(name).and_then(|entry| entry.value.clone()).unwrap_or_default()
    }

    /// Holds kubeweir's clients to so many bytes a second, or with `None` lifts that quota.
    pub async fn set_quota(&self, bytes: Option<u32>) {
        let (change, quota) = match bytes {
            Some(bytes) => ("--add-config", format!("producer_byte_rate={bytes}")),
            None => ("--delete-config", "producer_byte_rate".to_owned()),
        };
        self.tool("ConfigCommand", &["--alter", "--client", "kubeweir", change, &quota]).await;
    }

    /// Replaces all of a topic's settings.
    pub async fn configure_topic(&self, name: &str, settings: &[(&str, &str)]) {
        let change =
            AlterConfig { specifier: ResourceSpecifier::Topic(name), entries: settings.iter().copied().collect() };
        let results = self.admin().alter_configs([&change], &AdminOptions::new()).await.expect("the broker answers");
        assert!(results.iter().all(Result::is_ok), "configuring {name}: {results:?}");
    }

    /// Writes one message, or with no `value` a tombstone.
    pub async fn produce(&self, topic: &str, key: &[u8], value: Option<&[u8]>) {
        let record = FutureRecord { payload: value, ..FutureRecord::to(topic).key(key) };
        let producer: FutureProducer = self.client(&[]);
        producer.send(record, REQUEST_TIMEOUT).await.expect("the broker takes the message");
    }

    pub async fn deny(&self, denial: Denial) {
        self.change_acl("--add", denial).await;
    }

    pub async fn lift(&self, denial: Denial) {
        self.change_acl("--remove", denial).await;
    }

    /// Each transactional id with its producer's id and epoch. Fencing a producer changes these.
    pub async fn producer_epochs(&self) -> Vec<String> {
        let mut epochs = Vec::new();
        for row in self.tool("TransactionsCommand", &["list"]).await.lines().skip(1) {
            let id = row.split_whitespace().next().expect("a transactional id");
            let table = self.tool("TransactionsCommand", &["describe", "--transactional-id", id]).await;
            let row = table.lines().nth(1).expect("a row under the header");
            epochs.push(row.split_whitespace().skip(1).take(3).collect::<Vec<_>>().join(" "));
        }
        epochs
    }

    pub(crate) fn client<C: FromClientConfig>(&self, settings: &[(&str, &str)]) -> C {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.address()).set("reconnect.backoff.max.ms", "500");
        for &(key, value) in settings {
            config.set(key, value);
        }
        config.set_log_level(RDKafkaLogLevel::Emerg).create().expect("valid client settings")
    }

    async fn await_metadata(&self, what: &str, is_wanted: impl Fn(&Metadata) -> bool) -> Metadata {
        eventually(what, async || {
            let admin = self.admin();
            let metadata = blocking(move || admin.inner().fetch_metadata(None, REQUEST_TIMEOUT)).await;
            Some(metadata.map_err(|error| error.to_string())?).filter(&is_wanted).ok_or_else(|| "not yet".to_owned())
        })
        .await
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client(&[])
    }

    async fn change_acl(&self, change: &str, denial: Denial) {
        let (resource, name) = match denial {
            Denial::Topic(name) => ("--topic", name),
            Denial::Transactions => ("--transactional-id", "*"),
        };
        self.tool("AclCommand", &[change, "--force", "--deny-principal", "User:*", resource, name]).await;
    }

    /// Runs one of Kafka's own command-line tools, for what librdkafka's Rust binding cannot do.
    pub(crate) async fn tool(&self, name: &str, arguments: &[&str]) -> String {
        let stack = output_of(script("install")).await;
        let mut java = Command::new("java");
        java.args(["-XX:TieredStopAtLevel=1", "-cp", &format!("{}/kafka/*", stack.trim_end())]);
        java.arg(format!("org.apache.kafka.tools.{name}"));
        java.args(["--bootstrap-server", &self.address()]).args(arguments);
        output_of(java).await
    }
}
