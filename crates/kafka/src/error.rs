//! What can go wrong, each with its way out.

/// A server can answer with a whole web page.
const MAX_TEXT_CHARS: usize = 400;

/// A failure to publish.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot reach Kafka at {brokers}: {cause}\n\
         fix: check that the brokers are up, and that these and their advertised addresses can be reached from here"
    )]
    Unreachable { brokers: String, cause: String },

    #[error("Kafka at {brokers} hangs up {when}\nfix: {fix}")]
    HungUp { brokers: String, when: &'static str, fix: &'static str },

    #[error("Kafka at {brokers} did not complete a request: {cause}")]
    Interrupted { brokers: String, cause: String },

    #[error(
        "Kafka at {brokers} throttles this client for a quota, with pauses of up to {millis} ms\n\
         fix: raise producer_byte_rate or request_percentage in the quota of its user or client.id, or publish less"
    )]
    Throttled { brokers: String, millis: u64 },

    #[error("the Lease is lost, so nothing is sent until it is taken again")]
    LeaseLost,

    #[error("Kafka ended this writer's session: another writer started, or a transaction timed out")]
    Fenced,

    #[error(
        "state topic {topic} cannot be read to its end, since a transaction on it is still open\n\
         fix: wait for it to time out, or find it with kafka-transactions.sh find-hanging --topic {topic}"
    )]
    OpenTransaction { topic: String },

    #[error("cannot authenticate with Kafka at {brokers}: {cause}\nfix: {fix}")]
    Authentication { brokers: String, cause: String, fix: &'static str },

    /// A certificate, password or token cannot be had.
    #[error("{problem}\nfix: {fix}")]
    Credentials { problem: String, fix: String },

    #[error("Kafka denies access to {resource}\nfix: {fix}")]
    Denied { resource: String, fix: String },

    #[error("topic {topic} does not exist: {cause}\nfix: {command}")]
    MissingTopic { topic: String, cause: String, command: String },

    #[error(
        "Kafka refuses messages for topic {topic}: {cause}\n\
         fix: check the topic's settings, such as max.message.bytes, and the brokers' policies"
    )]
    Rejected { topic: String, cause: String },

    #[error(
        "Kafka refuses the compression or the format of messages for topic {topic}: {cause}\n\
         fix: set compression.type in kafka.properties to a codec that these brokers take, such as gzip, or to none"
    )]
    Compression { topic: String, cause: String },

    #[error(
        "record topic {topic} has cleanup.policy={policy}, so Kafka would erase all but the latest record about each \
         object\nfix: {command}"
    )]
    CompactedRecords { topic: String, policy: String, command: String },

    #[error(
        "Kafka at {brokers} does not start transactions: {cause}\n\
         fix: on fewer than three brokers, lower transaction.state.log.replication.factor and \
         transaction.state.log.min.isr; for a service without transactions, set kafka.delivery to at-least-once"
    )]
    NoTransactions { brokers: String, cause: String },

    #[error(transparent)]
    State(#[from] StateError),

    #[error("{problem}\nfix: {fix}")]
    Settings { problem: String, fix: &'static str },

    #[error("cannot start the Kafka client: {cause}")]
    Client { cause: String },

    #[error("stopped before Kafka confirmed {batches} pending batches; the next start resumes from the last commit")]
    Unpublished { batches: usize },
}

impl Error {
    /// Every value of [`Self::reason`].
    pub const REASONS: &[&str] = &[
        "unreachable",
        "interrupted",
        "throttled",
        "fenced",
        "open_transaction",
        "authentication",
        "credentials",
        "denied",
        "missing_topic",
        "rejected",
        "no_transactions",
        "state",
        "settings",
        "client",
        "unpublished",
    ];

    /// A short name from a closed set, fit for a metric's label.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Unreachable { .. } | Self::HungUp { .. } => "unreachable",
            Self::Interrupted { .. } | Self::LeaseLost => "interrupted",
            Self::Throttled { .. } => "throttled",
            Self::Fenced => "fenced",
            Self::OpenTransaction { .. } => "open_transaction",
            Self::Authentication { .. } => "authentication",
            Self::Credentials { .. } => "credentials",
            Self::Denied { .. } => "denied",
            Self::MissingTopic { .. } => "missing_topic",
            Self::Rejected { .. } | Self::Compression { .. } | Self::CompactedRecords { .. } => "rejected",
            Self::NoTransactions { .. } => "no_transactions",
            Self::State(_) => "state",
            Self::Settings { .. } => "settings",
            Self::Client { .. } => "client",
            Self::Unpublished { .. } => "unpublished",
        }
    }

    /// Whether it can be expected to pass without anyone's help.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. }
                | Self::HungUp { .. }
                | Self::Interrupted { .. }
                | Self::Throttled { .. }
                | Self::LeaseLost
                | Self::Fenced
                | Self::OpenTransaction { .. }
        )
    }

    /// Whether a writer that meets it while starting should give up.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::State(_) | Self::CompactedRecords { .. } | Self::Settings { .. } | Self::Client { .. })
    }

    /// Whether it has the same cause and the same way out, whatever the details.
    pub fn is_like(&self, other: &Self) -> bool {
        let fix = |error: &Self| error.to_string().split_once("\nfix: ").map(|(_, fix)| fix.to_owned());
        self.reason() == other.reason() && fix(self) == fix(other)
    }

    pub(crate) fn credentials(problem: impl Into<String>, fix: &str) -> Self {
        Self::Credentials { problem: problem.into(), fix: fix.into() }
    }

    /// Whether it is about who this client is, which trying another broker or waiting would not change.
    pub(crate) fn is_about_identity(&self) -> bool {
        matches!(self, Self::Authentication { .. } | Self::Credentials { .. })
    }
}

/// What an ACL can allow, by Kafka's names and numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Read = 3,
    Write = 4,
    Describe = 8,
    DescribeConfigs = 10,
    IdempotentWrite = 12,
}

/// Another party's words, made safe for a log or a terminal.
pub(crate) fn one_line(text: &str) -> String {
    text.trim().chars().take(MAX_TEXT_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// Why a state topic is refused. Names that were read from the topic are quoted, since anyone may have written them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StateError {
    #[error(
        "state topic {topic} has cleanup.policy={policy}, so Kafka would expire live state\n\
         fix: set cleanup.policy=compact on {topic}, or delete it if it is still empty"
    )]
    NotCompacted { topic: String, policy: String },

    #[error(
        "state topic {topic} is damaged: {damage}\n\
         fix: the next leader publishes a gap for each watch, and what exists as initial; to keep this from \
         happening again, give the topic three replicas and let nothing else write to it"
    )]
    Damaged { topic: String, damage: String },

    #[error(
        "state topic {topic} has format version {found}, newer than this build's {supported}\n\
         fix: run the newer kubeweir that wrote it, or run `kubeweir reset` to forget the state"
    )]
    Newer { topic: String, found: u32, supported: u32 },

    #[error(
        "state topic {topic} belongs to another cluster: {theirs}, and this is {ours}\n\
         fix: give each cluster its own name with --cluster; if this cluster replaces that one under the same \
         name, run `kubeweir reset --replaced-cluster`"
    )]
    OtherCluster { topic: String, theirs: String, ours: String },

    #[error(
        "state topic {topic} is written under Lease {theirs:?}, and this instance uses {ours:?}\n\
         fix: set `instance` to run beside it, or set lease.namespace and lease.name to that Lease to replace it; \
         `kubeweir reset` under that Lease frees the topic"
    )]
    OtherLease { topic: String, theirs: String, ours: String },

    #[error(
        "state topic {topic} is still being written, so nothing was reset\n\
         fix: check that the kubeconfig is that of the cluster you mean, and stop every replica that uses this topic"
    )]
    InUse { topic: String },

    #[error(
        "state topic {topic} has never held state, so nothing was reset\n\
         fix: give `kubeweir reset` the same config, --cluster and brokers as `kubeweir run`"
    )]
    Empty { topic: String },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_alike_only_if_their_fixes_are() {
        let refused = |cause: &str, fix| Error::Authentication { brokers: "kafka".into(), cause: cause.into(), fix };
        assert!(refused("after 3 ms", "set a password").is_like(&refused("after 5 ms", "set a password")));
        assert!(!refused("after 3 ms", "set a password").is_like(&refused("after 3 ms", "set a certificate")));
    }
}
