//! Creating a topic that is as durable as the brokers allow. No I/O.
//!
//! Only a refusal makes it ask for less. The brokers that are up prove nothing, since one may be restarting.

use rdkafka::error::RDKafkaErrorCode as Code;

use super::native::{NewTopic, Reply};

pub(super) const DURABLE_REPLICAS: i32 = 3;
pub(super) const DURABLE_IN_SYNC: i32 = 2;
pub(super) const IN_SYNC: &str = "min.insync.replicas";
pub(super) const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";
pub(super) const CLEANUP: &str = "cleanup.policy";
/// Stands for the brokers' own number of partitions or replicas.
const BROKERS_CHOICE: i32 = -1;
/// Kafka compacts only closed segments, and by default closes one after a week or a gigabyte.
const SHORT_SEGMENTS: [(&str, &str); 3] =
    [("segment.ms", "600000"), ("segment.bytes", "67108864"), ("delete.retention.ms", "3600000")];

/// A topic to be created.
#[derive(Clone, Copy, Debug)]
pub(super) struct Order<'a> {
    pub(super) name: &'a str,
    pub(super) holds_state: bool,
    /// The brokers' defaults, where they could be read. They count only where they ask for more.
    pub(super) default_replicas: Option<i32>,
    pub(super) default_in_sync: Option<i32>,
    pub(super) is_rehearsal: bool,
}

impl<'a> Order<'a> {
    /// Returns the request that the brokers took, or else their first refusal that fewer replicas would not cure.
    pub(super) fn place(self, mut ask: impl FnMut(&NewTopic<'_>) -> Reply<()>) -> Reply<NewTopic<'a>> {
        let mut ask = |topic: &NewTopic<'_>| match ask(topic) {
            // The brokers carry on with a creation that outlasts its request.
            Err(refusal) if matches!(refusal.code, Code::TopicAlreadyExists | Code::RequestTimedOut) => Ok(()),
            reply => reply,
        };
        let higher_default = self.default_replicas.filter(|&replicas| replicas > DURABLE_REPLICAS);
        let mut refusals = Vec::new();
        for replicas in higher_default.into_iter().chain((1..=DURABLE_REPLICAS).rev()).chain([BROKERS_CHOICE]) {
            match self.place_with(replicas, &mut ask) {
                Err(refusal) if refusal.code == Code::InvalidReplicationFactor || is_about_policy(refusal.code) => {
                    refusals.push(refusal);
                }
                reply => return reply,
            }
        }
        let telling = refusals.iter().position(|refusal| refusal.code != Code::InvalidReplicationFactor);
        Err(refusals.swap_remove(telling.unwrap_or(0)))
    }

    /// Managed services refuse some settings and do not say which, so after a refusal each is tried by itself.
    fn place_with(self, replicas: i32, ask: &mut impl FnMut(&NewTopic<'_>) -> Reply<()>) -> Reply<NewTopic<'a>> {
        let [required, wanted] = self.settings(replicas);
        let partitions = if self.holds_state { 1 } else { BROKERS_CHOICE };
        let topic = |config, is_rehearsal| NewTopic { name: self.name, partitions, replicas, config, is_rehearsal };

        let whole = topic([&required[..], &wanted].concat(), self.is_rehearsal);
        match ask(&whole) {
            Err(refusal) if is_about_policy(refusal.code) => {}
            reply => return reply.map(|()| whole),
        }
        let mut accepted = required;
        ask(&topic(accepted.clone(), true))?;
        for setting in wanted {
            accepted.push(setting);
            match ask(&topic(accepted.clone(), true)) {
                Err(refusal) if is_about_policy(refusal.code) => drop(accepted.pop()),
                reply => reply?,
            }
        }
        let reduced = topic(accepted, self.is_rehearsal);
        ask(&reduced).map(|()| reduced)
    }

    /// Those that the topic must have, and those that it should.
    fn settings(self, replicas: i32) -> [Vec<(&'static str, String)>; 2] {
        let mut wanted = vec![(UNCLEAN_ELECTION, "false".to_owned())];
        if replicas != BROKERS_CHOICE {
            // One replica must be free to restart without stopping all writes.
            let in_sync = self.default_in_sync.unwrap_or(0).max(DURABLE_IN_SYNC).min(replicas - 1).max(1);
            wanted.push((IN_SYNC, in_sync.to_string()));
        }
        if !self.holds_state {
            // The brokers' default may be to compact.
            wanted.push((CLEANUP, "delete".to_owned()));
            return [Vec::new(), wanted];
        }
        wanted.extend(SHORT_SEGMENTS.map(|(name, value)| (name, value.to_owned())));
        [vec![(CLEANUP, "compact".to_owned())], wanted]
    }
}

fn is_about_policy(code: Code) -> bool {
    matches!(code, Code::PolicyViolation | Code::InvalidConfig | Code::InvalidRequest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::native::Refusal;

    const STATE: Order<'_> =
        Order { name: "state", holds_state: true, default_replicas: None, default_in_sync: None, is_rehearsal: false };

    /// The replicas and settings of the one topic that is created, by brokers that `refuse` some requests.
    fn created(order: Order<'_>, refuse: impl Fn(&NewTopic<'_>) -> Option<Code>) -> Result<(i32, String), Code> {
        let mut created = Vec::new();
        let reply = order.place(|topic| {
            if let Some(code) = refuse(topic) {
                return Err(Refusal { code, message: String::new() });
            }
            let config: Vec<_> = topic.config.iter().map(|(name, value)| format!("{name}={value}")).collect();
            created.extend((!topic.is_rehearsal).then(|| (topic.replicas, config.join(" "))));
            Ok(())
        });
        assert_eq!(created.len(), usize::from(reply.is_ok()));
        reply.map(|_| created.remove(0)).map_err(|refusal| refusal.code)
    }

    fn brokers(count: i32) -> impl Fn(&NewTopic<'_>) -> Option<Code> {
        move |topic| (topic.replicas > count).then_some(Code::InvalidReplicationFactor)
    }

    #[test]
    fn replicas_step_down_only_as_far_as_they_are_refused() {
        let records = Order { holds_state: false, ..STATE };
        let cautious = Order { default_replicas: Some(5), default_in_sync: Some(3), ..records };
        let careless = Order { default_replicas: Some(1), default_in_sync: Some(1), ..records };
        for (order, count, replicas, in_sync) in [
            (records, 9, 3, 2),
            (careless, 3, 3, 2),
            (cautious, 5, 5, 3),
            (cautious, 4, 3, 2),
            (records, 2, 2, 1),
            (records, 1, 1, 1),
        ] {
            let config = format!("{UNCLEAN_ELECTION}=false {IN_SYNC}={in_sync} cleanup.policy=delete");
            assert_eq!(created(order, brokers(count)), Ok((replicas, config)));
        }
    }

    #[test]
    fn a_setting_that_a_service_refuses_costs_no_other_and_no_replica() {
        let is_refused = |(name, _): &(&str, String)| name.starts_with("segment.") || *name == UNCLEAN_ELECTION;
        let service = |topic: &NewTopic<'_>| topic.config.iter().any(is_refused).then_some(Code::PolicyViolation);
        let config = "cleanup.policy=compact min.insync.replicas=2 delete.retention.ms=3600000";
        assert_eq!(created(STATE, service), Ok((3, config.to_owned())));
    }

    #[test]
    fn a_policy_that_wants_the_default_replicas_gets_them() {
        let policy = |topic: &NewTopic<'_>| (topic.replicas != BROKERS_CHOICE).then_some(Code::PolicyViolation);
        assert_eq!(created(STATE, policy).unwrap().0, BROKERS_CHOICE);
    }

    #[test]
    fn a_passing_failure_or_a_denial_is_no_reason_to_ask_for_less() {
        for code in [Code::NotController, Code::OperationTimedOut, Code::TopicAuthorizationFailed] {
            assert_eq!(created(STATE, |topic| (topic.replicas == 3).then_some(code)), Err(code));
        }
    }
}
