//! The configuration: what a file may say, and what it means for the watches and the engine.
//!
//! Every key is optional, and a key or section left empty means the same as one left out. Defaults live with the
//! code that uses them, so a value here is `None` until somebody sets it.

mod file;
mod kafka;
mod routes;
mod schema;
mod scopes;
mod selectors;
mod settings;
#[cfg(test)]
mod tests;
mod values;

use kubeweir_record::Format;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

pub(crate) use self::file::FileError;
use self::kafka::Kafka;
use self::routes::Route;
use self::selectors::Selectors;
pub(crate) use self::values::{Broker, ClusterName, DnsLabel, ListenAddress};
use self::values::{ContextResource, Interval, KeyPattern, List, ObjectName, ObjectPattern, PublishedResource};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "kubeweir's configuration")]
pub(crate) struct Config {
    /// The cluster's name in records, keys and the state topic. By default the UID of the kube-system namespace.
    pub(crate) cluster: Option<ClusterName>,
    /// Tells apart several instances in one cluster.
    instance: Option<DnsLabel>,
    /// Where to serve /metrics, /healthz and /readyz.
    pub(crate) listen: Option<ListenAddress>,
    pub(crate) format: Option<FormatName>,
    /// The broker is the demo's own.
    #[serde(skip)]
    pub(crate) is_demo: bool,
    #[serde(deserialize_with = "section")]
    pub(crate) watch: Watch,
    /// Publish only records about these objects, each Kind:namespace:name with wildcards.
    select: List<ObjectPattern>,
    /// Publish no records about these objects. It wins over select.
    ignore: List<ObjectPattern>,
    /// The first route that matches a record decides what becomes of it.
    #[serde(deserialize_with = "routes::distinct")]
    routes: Vec<Route>,
    #[serde(deserialize_with = "section")]
    dedup: Dedup,
    #[serde(deserialize_with = "section")]
    signals: Signals,
    #[serde(deserialize_with = "section")]
    context: Context,
    #[serde(deserialize_with = "section")]
    lease: Lease,
    #[serde(deserialize_with = "section")]
    pub(crate) kafka: Kafka,
}

/// How records are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FormatName {
    Json,
    Text,
    Cloudevents,
    Otlp,
    EventExporter,
}

impl FormatName {
    /// As it goes to Kafka.
    pub(crate) fn published(self) -> Format {
        match self {
            Self::Json => Format::Json,
            Self::Text => Format::Text { colour: false },
            Self::Cloudevents => Format::CloudEvents,
            Self::Otlp => Format::Otlp,
            Self::EventExporter => Format::EventExporter,
        }
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Watch {
    /// What to publish.
    #[serde(deserialize_with = "values::not_empty")]
    resources: Option<List<PublishedResource>>,
    /// By default all of them.
    pub(crate) namespaces: List<DnsLabel>,
    /// What the API server leaves out before it sends anything.
    #[serde(deserialize_with = "section")]
    selectors: Selectors,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Dedup {
    /// Repeats of an Event fold into one record for each window. 0s publishes each at once.
    window: Option<Interval>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Signals {
    /// How long a Service has no ready endpoint before service.down.
    settle: Option<Interval>,
    /// How long a Service that is new or scaled up from zero may take to get a ready endpoint. 0s is for ever.
    startup: Option<Interval>,
    /// How long an attach or detach takes before volume.stuck. 0s is never.
    stuck_after: Option<Interval>,
    /// Between snapshots of each Service and Ingress. 0s is never.
    #[serde(deserialize_with = "values::period")]
    snapshot_every: Option<Interval>,
    /// Between stream.heartbeat records. 0s is never.
    #[serde(deserialize_with = "values::period")]
    heartbeat_every: Option<Interval>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Context {
    /// What to watch for workloads, zones, labels and claims. [] turns enrichment off.
    resources: Option<List<ContextResource>>,
    /// How long a change waits for context that is still on its way.
    wait: Option<Interval>,
    #[serde(deserialize_with = "section")]
    labels: Labels,
    /// Annotation keys whose values are published; * is any text.
    annotations: List<KeyPattern>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Labels {
    /// Label keys to publish; * is any text. By default all but those that controllers generate.
    allow: List<KeyPattern>,
    /// Label keys to leave out. It wins over allow.
    deny: List<KeyPattern>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Lease {
    namespace: Option<DnsLabel>,
    name: Option<ObjectName>,
}

/// Reads a section, which may be a bare `name:` once its keys are commented out.
fn section<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
