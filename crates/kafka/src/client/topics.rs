//! Creating the topics that are missing, and reading the settings of those that exist.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;

use super::REQUEST_TIMEOUT;
use super::context::Context;
use super::creation::{DURABLE_REPLICAS, IN_SYNC, Order};
use super::diagnosis::{Guarded, denied, missing_topic};
use super::fitness::TopicFacts;
use super::location::Location;
use super::native::{Admin, NewTopic, Refusal};
use super::reader::StateReader;
use crate::{Error, Operation};

const CREATION_CHECKS: Duration = Duration::from_millis(25);

pub(super) struct Topics<'a> {
    /// Asked first, since it finds the brokers and can tell best why they are out of reach.
    reader: &'a StateReader,
    context: &'a Context,
    admin: Admin<'a>,
}

impl<'a> Topics<'a> {
    pub(super) fn new(reader: &'a StateReader) -> Self {
        Self { reader, context: reader.context(), admin: reader.admin() }
    }

    /// Creates the topic if it is missing.
    pub(super) fn prepare<'t>(&self, topic: &'t str) -> Result<TopicFacts<'t>, Error> {
        let location = self.reader.locate(topic)?;
        if let Some(facts) = self.inspect(&location, topic)? {
            return Ok(facts);
        }
        self.create(&location, topic, false)?;
        // The brokers learn of it one after another.
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        while Instant::now() < deadline {
            if let Some(facts) = self.inspect(&self.reader.locate(topic)?, topic)? {
                tracing::info!(topic, replicas = facts.replicas, "created a topic");
                return Ok(facts);
            }
            thread::sleep(CREATION_CHECKS);
        }
        Err(self.context.interrupted(format!("topic {topic} is still being created")))
    }

    /// `None` if the topic does not exist.
    pub(super) fn inspect<'t>(&self, location: &Location, topic: &'t str) -> Result<Option<TopicFacts<'t>>, Error> {
        let Some(layout) = location.layout else { return Ok(None) };
        let settings = &self.context.settings;
        let config = match self.admin.config(location.broker, Some(topic)) {
            Ok(config) => config,
            Err(refusal) => match refusal.code {
                Code::UnknownTopicOrPartition => return Ok(None),
                Code::TopicAuthorizationFailed if topic == settings.state_topic => {
                    return Err(denied(settings, Guarded::Topic(topic), &[Operation::DescribeConfigs]));
                }
                Code::TopicAuthorizationFailed | Code::UnsupportedFeature => BTreeMap::new(),
                _ => return Err(self.failure("describing", topic, &refusal)),
            },
        };
        Ok(Some(TopicFacts { name: topic, replicas: layout.replicas, config }))
    }

    pub(super) fn create<'t>(&self, at: &Location, name: &'t str, is_rehearsal: bool) -> Result<NewTopic<'t>, Error> {
        let settings = &self.context.settings;
        // Reading them takes an ACL on the cluster, which kubeweir does not ask for.
        let defaults = match self.admin.config(at.broker, None) {
            Err(refusal) if is_unanswered(&refusal) => return Err(self.failure("creating", name, &refusal)),
            reply => reply.unwrap_or_default(),
        };
        let default = |setting| defaults.get(setting).and_then(|value| value.parse().ok());
        let order = Order {
            name,
            holds_state: name == settings.state_topic,
            default_replicas: default("default.replication.factor"),
            default_in_sync: default(IN_SYNC),
            is_rehearsal,
        };
        order.place(|topic| self.admin.create_topic(topic)).map_err(|refusal| {
            if is_unanswered(&refusal) {
                return self.failure("creating", name, &refusal);
            }
            // The command must work as it is pasted. If it makes a weak topic, the next check says so.
            let can_be_durable = at.brokers >= DURABLE_REPLICAS as usize;
            missing_topic(settings, name, format!("creating it was refused with {refusal}"), can_be_durable)
        })
    }

    /// `None` if the brokers do not tell.
    pub(super) fn may_write(&self, at: &Location, topic: &str) -> Result<Option<bool>, Error> {
        let operations = match self.admin.describe_topic(at.broker, topic) {
            Err(refusal) if is_unanswered(&refusal) => return Err(self.failure("describing", topic, &refusal)),
            reply => reply.map(|description| description.operations).unwrap_or_default(),
        };
        let may = |operation: Operation| operations.contains(&(operation as u32));
        // The topic was just described, so a list without that is not a true one.
        Ok(may(Operation::Describe).then(|| may(Operation::Write)))
    }

    fn failure(&self, doing: &str, topic: &str, refusal: &Refusal) -> Error {
        match is_unanswered(refusal) {
            true => self.context.explain_code(refusal.code, Some(topic)),
            false => self.context.interrupted(format!("{doing} topic {topic}: {refusal}")),
        }
    }
}

fn is_unanswered(refusal: &Refusal) -> bool {
    matches!(refusal.code, Code::OperationTimedOut | Code::BrokerTransportFailure | Code::NotController)
}
