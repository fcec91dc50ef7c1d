//! Whether a topic's settings let it keep what kubeweir puts in it. No I/O.

use std::collections::BTreeMap;

use super::MAX_BATCH_BYTES;
use super::creation::{CLEANUP, DURABLE_IN_SYNC, DURABLE_REPLICAS, IN_SYNC, UNCLEAN_ELECTION};
use super::diagnosis::tool;
use super::native::NewTopic;
use crate::{Error, Settings, StateError};

/// What the brokers say of a topic.
#[derive(Debug)]
pub(super) struct TopicFacts<'a> {
    pub(super) name: &'a str,
    /// Of the partition that has the fewest.
    pub(super) replicas: i32,
    /// Without those that the brokers do not report, or this client may not read.
    pub(super) config: BTreeMap<String, String>,
}

impl<'a> TopicFacts<'a> {
    /// Those of a topic once it is created, unless the brokers are to choose its replicas.
    pub(super) fn to_be(new: &NewTopic<'a>) -> Option<Self> {
        let config = new.config.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect();
        (new.replicas > 0).then_some(Self { name: new.name, replicas: new.replicas, config })
    }

    /// The largest batch of messages that it takes, if that is known.
    pub(super) fn batch_limit(&self) -> Option<usize> {
        self.get("max.message.bytes")?.parse().ok().map(|limit: usize| limit.min(MAX_BATCH_BYTES))
    }

    pub(super) fn cleanup_policy(&self) -> Option<&str> {
        self.get(CLEANUP)
    }

    /// Refuses settings that are sure to lose data. Returns warnings, each with its fix, of those that might.
    pub(super) fn judge(&self, settings: &Settings) -> Result<Vec<String>, Error> {
        Ok(self.judge_cleanup(settings)?.into_iter().chain(self.judge_durability(settings)).collect())
    }

    fn judge_cleanup(&self, settings: &Settings) -> Result<Option<String>, Error> {
        let (topic, holds_state) = (self.name.to_owned(), self.name == settings.state_topic);
        let Some(policy) = self.cleanup_policy().map(str::to_owned) else {
            return Ok(holds_state.then(|| {
                format!(
                    "the brokers do not say whether state topic {topic} is compacted; if it is not, the state expires\n\
                     fix: make sure that {topic} has cleanup.policy=compact"
                )
            }));
        };
        if holds_state {
            return if policy == "compact" { Ok(None) } else { Err(StateError::NotCompacted { topic, policy }.into()) };
        }
        if !policy.contains("compact") {
            return Ok(None);
        }
        let command = self.alter(settings, "cleanup.policy=delete");
        if settings.topics.first() == Some(&topic) {
            return Err(Error::CompactedRecords { topic, policy, command });
        }
        Ok(Some(format!(
            "topic {topic} has cleanup.policy={policy}, so it keeps only the latest record about each object\n\
             fix: unless that is what its route is for, run {command}"
        )))
    }

    pub(super) fn judge_durability(&self, settings: &Settings) -> Option<String> {
        let (mut faults, mut changes) = (Vec::new(), Vec::new());
        let in_sync = self.get(IN_SYNC).and_then(|count| count.parse().ok());
        let has_too_few = self.replicas < DURABLE_REPLICAS;
        if has_too_few {
            faults.push(format!("{} replica{}", self.replicas, if self.replicas == 1 { "" } else { "s" }));
        }
        if let Some(count @ ..DURABLE_IN_SYNC) = in_sync {
            faults.push(format!("{IN_SYNC}={count}"));
            changes.push(format!("{IN_SYNC}={DURABLE_IN_SYNC}"));
        }
        if self.get(UNCLEAN_ELECTION) == Some("true") {
            faults.push(format!("{UNCLEAN_ELECTION}=true"));
            changes.push(format!("{UNCLEAN_ELECTION}=false"));
        }
        let reassign = has_too_few
            .then(|| "on three brokers or more, give it three replicas with kafka-reassign-partitions.sh".into());
        let alter = (!changes.is_empty()).then(|| self.alter(settings, &changes.join(",")));
        let fix =
            reassign.into_iter().chain(alter).reduce(|first, second| format!("{first}, and then run {second}"))?;
        let (topic, faults) = (self.name, faults.join(" and "));
        Some(format!(
            "topic {topic} has {faults}, so a broker that restarts or fails can lose its messages\nfix: {fix}"
        ))
    }

    fn alter(&self, settings: &Settings, changes: &str) -> String {
        format!("{} --alter --topic {} --add-config {changes}", tool(settings, "kafka-configs.sh"), self.name)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.config.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Owner;

    const DURABLE: &str = "min.insync.replicas=2 unclean.leader.election.enable=false";

    fn judge(name: &str, replicas: i32, config: &str) -> Result<String, Error> {
        let owner = Owner { cluster: "prod".into(), ..Owner::default() };
        let mut settings = Settings::new(vec!["kafka:9092".into()], "records".into(), owner, None, 1);
        settings.topics.push("routed".into());
        let pairs = config.split(' ').filter_map(|pair| pair.split_once('='));
        let config = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        TopicFacts { name, replicas, config }.judge(&settings).map(|warnings| warnings.concat())
    }

    #[test]
    fn only_a_routes_topic_may_be_compacted_beside_the_state() {
        for policy in ["compact", "compact,delete"] {
            let config = format!("{DURABLE} cleanup.policy={policy}");
            assert!(matches!(judge("records", 3, &config), Err(Error::CompactedRecords { .. })));
            assert!(judge("routed", 3, &config).unwrap().contains("keeps only the latest record"));
        }
        assert_eq!(judge("records", 3, &format!("{DURABLE} cleanup.policy=delete")).unwrap(), "");
    }

    #[test]
    fn a_state_topic_of_unknown_policy_is_not_taken_for_compacted() {
        assert!(judge("kubeweir-state-prod", 3, DURABLE).unwrap().contains("do not say whether"));
        assert_eq!(judge("kubeweir-state-prod", 3, "cleanup.policy=compact").unwrap(), "");
    }

    #[test]
    fn each_weak_setting_is_named_with_its_fix() {
        let alter = "kafka-configs.sh --bootstrap-server kafka:9092 --alter --topic records --add-config";
        let unclean = judge("records", 3, "min.insync.replicas=2 unclean.leader.election.enable=true").unwrap();
        assert!(unclean.ends_with(&format!("\nfix: {alter} unclean.leader.election.enable=false")), "{unclean}");
        let single = judge("records", 1, "min.insync.replicas=1").unwrap();
        assert!(single.starts_with("topic records has 1 replica and min.insync.replicas=1, so"), "{single}");
        assert!(single.ends_with(&format!("partitions.sh, and then run {alter} min.insync.replicas=2")), "{single}");
    }
}
