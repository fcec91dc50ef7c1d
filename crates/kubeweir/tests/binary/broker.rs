//! The embedded broker, and a consumer of what the binary publishes to it.

use std::time::Duration;

use kubeweir_kafka::{EmbeddedBroker, Owner, Received, Settings, TopicReader};
use kubeweir_standin::Server;
use serde_json::Value;

use crate::process::{Daemon, eventually};

pub(crate) struct Kafka {
    broker: EmbeddedBroker,
    reader: TopicReader,
}

impl Kafka {
    pub(crate) fn start() -> Self {
        let broker = EmbeddedBroker::start().unwrap();
        let owner = Owner { cluster: "prod".to_owned(), ..Owner::default() };
        let settings = Settings::new(vec![broker.address().to_owned()], "kubeweir".to_owned(), owner, None, 1);
        broker.create_topics(&settings).unwrap();
        Self { reader: TopicReader::open(&settings).unwrap(), broker }
    }

    pub(crate) fn address(&self) -> &str {
        self.broker.address()
    }

    pub(crate) fn command(&self, server: &Server, args: &[&str]) -> Daemon {
        self.command_with_heartbeat(server, args, "0")
    }

    pub(crate) fn command_with_heartbeat(&self, server: &Server, args: &[&str], every: &str) -> Daemon {
        let brokers = self.address();
        let config =
            format!("{{cluster: prod, signals: {{heartbeatEvery: {every}}}, kafka: {{brokers: '{brokers}'}}}}");
        Daemon::start(server, args, &config)
    }

    /// The next record, which must be about the Pod `shop/api`.
    pub(crate) fn next_record(&mut self) -> Value {
        let message = self.next_message();
        assert_eq!(String::from_utf8_lossy(&message.key), "prod/shop/Pod/api");
        serde_json::from_slice(&message.value).unwrap()
    }

    /// Passes over records until one is `wanted`.
    pub(crate) fn find_record(&mut self, wanted: impl FnMut(&Value) -> bool) -> Value {
        std::iter::repeat_with(|| serde_json::from_slice(&self.next_message().value).unwrap()).find(wanted).unwrap()
    }

    pub(crate) fn next_message(&mut self) -> Received {
        eventually("a record", || self.reader.next(Duration::from_millis(100)).unwrap())
    }
}
