//! What the engine is told once, with its defaults.

use std::time::Duration;

use kubeweir_record::Format;
use kubeweir_wire::Scope;

use crate::{Action, Filter, Limits, Route};

#[derive(Debug, Clone)]
pub struct Settings {
    pub cluster: String,
    pub instance: Option<String>,
    /// Every watch, published and context. A [`StreamId`](crate::StreamId) is an index into this.
    pub scopes: Vec<Scope>,
    pub source: Source,
    pub filter: Filter,
    /// The first that matches decides. Without one, a record goes to topic 0 in `format`.
    pub routes: Vec<Route>,
    pub format: Format,
    /// The limit on a message's key and value together, for a topic that has none in `topic_limits`.
    pub max_record_bytes: usize,
    /// By topic.
    pub topic_limits: Vec<usize>,
    /// How long repeats of an Event are folded. Zero publishes each at once.
    pub window: Duration,
    /// How long a Service has no ready endpoint before it is down.
    pub settle: Duration,
    /// The same for a Service that is new or scaled up from zero. With `None`, it may take any time.
    pub startup: Option<Duration>,
    pub stuck_after: Option<Duration>,
    pub snapshot_every: Option<Duration>,
    pub heartbeat_every: Option<Duration>,
    pub context: ContextSettings,
    pub limits: Limits,
}

impl Settings {
    pub const DEFAULT_WINDOW: Duration = Duration::from_secs(60);

    pub fn new(cluster: impl Into<String>, scopes: Vec<Scope>) -> Self {
        Self {
            cluster: cluster.into(),
            instance: None,
            scopes,
            source: Source::Live,
            filter: Filter::default(),
            routes: Vec::new(),
            format: Format::Json,
            // Under the 1,000,000 that librdkafka and most brokers take, with room for Kafka's own framing.
            max_record_bytes: 990_000,
            topic_limits: Vec::new(),
            window: Self::DEFAULT_WINDOW,
            settle: Duration::from_secs(2),
            startup: Some(Duration::from_secs(120)),
            stuck_after: Some(Duration::from_secs(120)),
            snapshot_every: Some(Duration::from_secs(6 * 3600)),
            heartbeat_every: Some(Duration::from_secs(60)),
            context: ContextSettings::default(),
            limits: Limits::default(),
        }
    }

    /// What a message must fit, to go to all of `topics`.
    #[inline]
    pub(crate) fn limit_for(&self, topics: &[usize]) -> usize {
        let limit = |&topic: &usize| self.topic_limits.get(topic).copied().unwrap_or(self.max_record_bytes);
        topics.iter().map(limit).min().unwrap_or(self.max_record_bytes)
    }

    /// Whether a format in use shows more of an Event than its record has.
    pub(crate) fn shows_originals(&self) -> bool {
        let routed = self.routes.iter().filter_map(|route| match route.action {
            Action::Send { format, .. } => format,
            Action::Drop => None,
        });
        routed.chain([self.format]).any(Format::shows_original)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Live,
    /// Saved streams. Nothing is estimated, and there are no snapshots or heartbeats.
    Replay,
}

#[derive(Debug, Clone)]
pub struct ContextSettings {
    /// How long after its arrival a frame may wait for context that has not come yet.
    pub wait: Duration,
    /// Label keys to publish, where `*` stands for any text. Empty means all but those that controllers generate.
    pub allow_labels: Vec<String>,
    pub deny_labels: Vec<String>,
    /// Annotation keys whose values are published, with `*` as above.
    pub annotations: Vec<String>,
}

impl Default for ContextSettings {
    fn default() -> Self {
        Self {
            wait: Duration::from_secs(1),
            allow_labels: Vec::new(),
            deny_labels: Vec::new(),
            annotations: Vec::new(),
        }
    }
}
