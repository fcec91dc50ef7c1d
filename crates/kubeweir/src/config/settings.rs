//! Lays a config over the defaults of the engine and the publisher.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

use kubeweir_engine::ContextSettings;
use kubeweir_record::Format;

use super::values::{Interval, KeyPattern, List};
use super::{Config, Kafka};

const DEFAULT_LEASE: &str = "kubeweir";
const DEFAULT_LISTEN: &[SocketAddr] = &[SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 9464))];

impl Config {
    pub(crate) fn cluster_name(&self) -> Option<&str> {
        self.cluster.as_ref().map(|name| name.0.as_str())
    }

    pub(super) fn instance(&self) -> Option<&str> {
        self.instance.as_ref().map(|name| name.0.as_str())
    }

    /// The addresses to try in order. With none, nothing is served.
    pub(crate) fn listen(&self) -> &[SocketAddr] {
        self.listen.as_ref().map_or(&[], |addresses| &addresses.0)
    }

    pub(crate) fn listen_when_publishing(&self) -> &[SocketAddr] {
        if self.listen.is_some() { self.listen() } else { DEFAULT_LISTEN }
    }

    pub(crate) fn mentions_kafka(&self) -> bool {
        self.kafka != Kafka::default()
    }

    pub(crate) fn has_brokers(&self) -> bool {
        self.kafka.brokers.is_some()
    }

    /// The Lease's namespace and name.
    pub(crate) fn lease(&self, default_namespace: &str) -> (String, String) {
        let namespace = self.lease.namespace.as_ref().map_or(default_namespace, |namespace| &namespace.0);
        let name = match (&self.lease.name, self.instance()) {
            (Some(name), _) => name.0.clone(),
            (None, Some(instance)) => format!("{DEFAULT_LEASE}-{instance}"),
            (None, None) => DEFAULT_LEASE.to_owned(),
        };
        (namespace.to_owned(), name)
    }

    /// `topics` are the publisher's, and there are none when printing.
    pub(crate) fn engine_settings(
        &self,
        cluster: &str,
        format: Format,
        topics: &[String],
    ) -> kubeweir_engine::Settings {
        let every = |set: &Option<Interval>, default: Option<Duration>| {
            set.as_ref().map_or(default, |period| Some(period.0).filter(|period| !period.is_zero()))
        };
        let mut settings = kubeweir_engine::Settings::new(cluster, self.scopes());
        settings.instance = self.instance().map(str::to_owned);
        settings.format = format;
        settings.filter = self.filter();
        settings.routes = self.routes(topics);
        settings.window = or(&self.dedup.window, settings.window);
        settings.settle = or(&self.signals.settle, settings.settle);
        settings.startup = every(&self.signals.startup, settings.startup);
        settings.stuck_after = every(&self.signals.stuck_after, settings.stuck_after);
        settings.snapshot_every = every(&self.signals.snapshot_every, settings.snapshot_every);
        settings.heartbeat_every = every(&self.signals.heartbeat_every, settings.heartbeat_every);
        settings.context = self.context_settings();
        settings
    }

    pub(super) fn context_settings(&self) -> ContextSettings {
        let patterns = |list: &List<KeyPattern>| list.0.iter().map(|pattern| pattern.0.clone()).collect();
        ContextSettings {
            wait: or(&self.context.wait, ContextSettings::default().wait),
            allow_labels: patterns(&self.context.labels.allow),
            deny_labels: patterns(&self.context.labels.deny),
            annotations: patterns(&self.context.annotations),
        }
    }
}

fn or(set: &Option<Interval>, default: Duration) -> Duration {
    set.as_ref().map_or(default, |interval| interval.0)
}
