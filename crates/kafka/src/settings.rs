//! Where to publish, and as whom.

use xxhash_rust::xxh3::xxh3_64;

use crate::protocol::Partition;
use crate::{Error, Properties, Sasl, Security, client};

const DEFAULT_BUFFER_BYTES: usize = 64 << 20;
/// Kafka's own limit.
const MAX_TOPIC_NAME: usize = 249;
const CHECK_SUFFIX: &str = "-check";

#[derive(Clone, Debug)]
pub struct Settings {
    /// Bootstrap addresses, as `host:port`.
    pub brokers: Vec<String>,
    /// The record topics.
    pub topics: Vec<String>,
    /// Also the `transactional.id`, so that all writers of one state fence each other.
    pub state_topic: String,
    pub delivery: Delivery,
    pub owner: Owner,
    /// The version of the state's format that this build writes, and the newest that it reads.
    pub format: u32,
    /// How much may wait for Kafka before [`Publisher::has_room`](crate::Publisher::has_room) turns false.
    pub buffer_bytes: usize,
    pub security: Security,
    pub properties: Properties,
    /// Nobody relies on these topics, so their settings earn no warning.
    pub is_throwaway: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Delivery {
    /// Records and state commit in one transaction.
    #[default]
    ExactlyOnce,
    /// No transactions and no idempotence. State is written once its records are acknowledged.
    AtLeastOnce,
}

/// Whose state a topic holds. Writers under different Leases would fence each other for ever.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Owner {
    #[prost(string, tag = "1")]
    pub cluster: String,
    /// The UID of the `kube-system` namespace, where it can be read.
    #[prost(string, optional, tag = "2")]
    pub cluster_uid: Option<String>,
    /// As `namespace/name`.
    #[prost(string, tag = "3")]
    pub lease: String,
}

impl Settings {
    /// Exactly-once delivery to one record topic, with the state topic named after the cluster and the instance.
    pub fn new(brokers: Vec<String>, topic: String, owner: Owner, instance: Option<&str>, format: u32) -> Self {
        Self {
            brokers,
            topics: vec![topic],
            state_topic: state_topic(&owner.cluster, instance),
            delivery: Delivery::default(),
            owner,
            format,
            buffer_bytes: DEFAULT_BUFFER_BYTES,
            security: Security::default(),
            properties: Properties::default(),
            is_throwaway: false,
        }
    }

    /// Checks what can be checked without a broker.
    pub fn validate(&self) -> Result<(), Error> {
        let refuse = |problem, fix| Err(Error::Settings { problem, fix });
        if self.brokers.iter().all(|broker| broker.trim().is_empty()) {
            return refuse("no Kafka broker is given".into(), "pass --kafka HOST:PORT, or set kafka.brokers");
        }
        if self.topics.is_empty() {
            return refuse("no record topic is given".into(), "set kafka.topic");
        }
        if let Some(topic) = self.all_topics().find(|topic| !is_topic_name(topic)) {
            let fix = "use 1 to 249 ASCII letters, digits, '.', '_' and '-'";
            return refuse(format!("{topic:?} is not a legal Kafka topic name"), fix);
        }
        if self.topics.contains(&self.state_topic) {
            return refuse(format!("{} is the state topic", self.state_topic), "send records to another topic");
        }
        let is_region_char = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if let Some(Sasl::AwsMskIam { region }) = &self.security.sasl
            && (region.is_empty() || !region.chars().all(is_region_char))
        {
            return refuse("the brokers' AWS region is not known".into(), "set kafka.sasl.region, as in eu-west-1");
        }
        if self.state_topic.ends_with(CHECK_SUFFIX) {
            let problem = format!("{} is the transactional id that another instance's check uses", self.state_topic);
            return refuse(problem, "choose a name for the cluster or the instance that does not end in `check`");
        }
        if self.properties == Properties::default() { Ok(()) } else { client::rehearse(self) }
    }

    /// The state topic and its brokers, in words that do not depend on the brokers' order.
    pub fn destination(&self) -> String {
        let mut brokers = self.brokers.clone();
        brokers.sort_unstable();
        format!("{} at {}", self.state_topic, brokers.join(","))
    }

    /// The transactional id of a check, which must fence no writer.
    pub(crate) fn check_id(&self) -> String {
        format!("{}{CHECK_SUFFIX}", self.state_topic)
    }

    pub(crate) fn state_partition(&self) -> Partition {
        Partition { topic: self.topics.len(), index: 0 }
    }

    /// The record topics, and then the state topic.
    pub(crate) fn all_topics(&self) -> impl Iterator<Item = &str> {
        self.topics.iter().chain([&self.state_topic]).map(String::as_str)
    }

    pub(crate) fn bootstrap_servers(&self) -> String {
        self.brokers.join(",")
    }
}

/// A name that had to be altered ends in a hash of the original, so that two clusters never meet in one topic.
fn state_topic(cluster: &str, instance: Option<&str>) -> String {
    let name = match instance {
        Some(instance) => format!("kubeweir-state-{cluster}-{instance}"),
        None => format!("kubeweir-state-{cluster}"),
    };
    if is_topic_name(&name) {
        return name;
    }
    let suffix = format!("-{:08x}", xxh3_64(name.as_bytes()) as u32);
    let legal = name.chars().map(|c| if is_topic_char(c) { c } else { '-' });
    legal.take(MAX_TOPIC_NAME - suffix.len()).chain(suffix.chars()).collect()
}

fn is_topic_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && name.len() <= MAX_TOPIC_NAME && name.chars().all(is_topic_char)
}

fn is_topic_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_legal_cluster_name_is_kept() {
        assert_eq!(state_topic("prod-eu", None), "kubeweir-state-prod-eu");
        assert_eq!(state_topic("prod-eu", Some("team_a")), "kubeweir-state-prod-eu-team_a");
    }

    #[test]
    fn any_cluster_name_gives_a_legal_topic_of_its_own() {
        let long = "x".repeat(300);
        let clusters =
            ["arn:aws:eks:eu/prod", "arn/aws/eks/eu/prod", "arn-aws-eks-eu-prod", "größe", &long, &long[1..]];
        let topics: std::collections::BTreeSet<_> = clusters.iter().map(|name| state_topic(name, None)).collect();
        assert_eq!(topics.len(), clusters.len());
        assert!(topics.iter().all(|topic| is_topic_name(topic)), "{topics:?}");
    }

    #[test]
    fn bad_topics_are_refused_by_name() {
        for topic in ["", "..", "my topic", "kubeweir-state-prod"] {
            let owner = Owner { cluster: "prod".into(), ..Owner::default() };
            let error = Settings::new(vec!["kafka:9092".into()], topic.into(), owner, None, 1).validate().unwrap_err();
            assert!(matches!(&error, Error::Settings { problem, .. } if problem.contains(topic)), "{error}");
        }
    }

    #[test]
    fn no_writer_can_have_the_id_of_a_check() {
        let owner = Owner { cluster: "prod".into(), ..Owner::default() };
        let named = |instance| Settings::new(vec!["kafka:9092".into()], "records".into(), owner.clone(), instance, 1);
        assert_eq!(named(Some("check")).state_topic, named(None).check_id());
        assert!(named(Some("check")).validate().is_err());
    }
}
