//! Tries what a writer needs of Kafka, as far as that can be done without changing a topic or fencing anyone.

use super::diagnosis::{Guarded, denied};
use super::fitness::TopicFacts;
use super::producer::{Producer, Tuning};
use super::reader::StateReader;
use super::topics::Topics;
use super::{KafkaBroker, MAX_BATCH_BYTES, Permit};
use crate::protocol::{self, Depth};
use crate::{Delivery, Error, Operation, Settings, StateError};

#[derive(Debug)]
pub enum Finding {
    Passed(String),
    /// What would work, but could lose data or has. It ends with the fix.
    Warning(String),
    Problem(Error),
    /// What could not be tried, and why.
    Unchecked(String),
}

pub(crate) fn check(settings: Settings, depth: Depth, permit: Permit) -> Vec<Finding> {
    let mut broker = KafkaBroker::new(settings, permit);
    let mut findings = Vec::new();
    if let Err(error) = check_all(&mut broker, depth, &mut findings) {
        findings.push(Finding::Problem(error));
        findings.push(Finding::Unchecked("topics, ACLs and transactions, for want of a connection".into()));
    }
    findings
}

fn check_all(broker: &mut KafkaBroker, depth: Depth, findings: &mut Vec<Finding>) -> Result<(), Error> {
    let settings = std::sync::Arc::clone(&broker.settings);
    let reader = broker.reader()?;
    // A denial is an answer, so it too shows that the connection is good.
    if let Err(error) = reader.locate(&settings.state_topic)
        && !matches!(error, Error::Denied { .. })
    {
        return Err(error);
    }
    findings.push(Finding::Passed(format!("connected to {} with {}", settings.bootstrap_servers(), settings.security)));

    let mut has_state = false;
    for topic in settings.all_topics() {
        match check_topic(reader, topic, findings) {
            Ok(exists) => has_state |= exists && topic == settings.state_topic,
            Err(error) => findings.push(Finding::Problem(error)),
        }
    }
    if has_state {
        findings.push(match protocol::inspect(&settings, depth, broker) {
            Ok(true) if depth == Depth::Head => Finding::Passed("the stored state is this instance's".into()),
            Ok(true) => Finding::Passed("the stored state is whole, and is this instance's".into()),
            Ok(false) => Finding::Passed("no state is stored yet, so the next run is a first start".into()),
            Err(Error::State(damage @ StateError::Damaged { .. })) => Finding::Warning(damage.to_string()),
            Err(error) => Finding::Problem(error),
        });
    }
    if settings.delivery == Delivery::ExactlyOnce {
        let id = settings.check_id();
        findings.push(match Producer::connect(&settings, &id, Tuning::default(), &broker.permit) {
            Ok(_) => Finding::Passed(format!("transactions start, tried as {id}")),
            Err(error) => Finding::Problem(error),
        });
    }
    Ok(())
}

/// Returns whether the topic exists.
fn check_topic(reader: &StateReader, topic: &str, findings: &mut Vec<Finding>) -> Result<bool, Error> {
    let settings = &reader.context().settings;
    let (topics, location) = (Topics::new(reader), reader.locate(topic)?);
    match topics.inspect(&location, topic) {
        Ok(Some(facts)) => check_settings(&facts, settings, findings),
        Ok(None) => {
            let new = topics.create(&location, topic, true)?;
            findings.push(Finding::Passed(format!("topic {topic} does not exist yet, and can be created")));
            findings.extend(
                TopicFacts::to_be(&new).and_then(|facts| facts.judge_durability(settings)).map(Finding::Warning),
            );
            findings.push(Finding::Unchecked(format!("the other ACLs of topic {topic}, which show once it exists")));
            return Ok(false);
        }
        Err(error) => findings.push(Finding::Problem(error)),
    }
    findings.push(match topics.may_write(&location, topic)? {
        Some(true) => Finding::Passed(format!("may write to topic {topic}")),
        Some(false) => Finding::Problem(denied(settings, Guarded::Topic(topic), &[Operation::Write])),
        None => Finding::Unchecked(format!("Write on topic {topic}, since these brokers do not list what is allowed")),
    });
    Ok(true)
}

fn check_settings(facts: &TopicFacts<'_>, settings: &Settings, findings: &mut Vec<Finding>) {
    let topic = facts.name;
    let warnings = match facts.judge(settings) {
        Ok(warnings) => warnings,
        Err(error) => return findings.push(Finding::Problem(error)),
    };
    findings.extend(match facts.batch_limit() {
        _ if topic == settings.state_topic => {
            facts.cleanup_policy().map(|_| Finding::Passed(format!("topic {topic} is compacted")))
        }
        Some(bytes) => Some(Finding::Passed(format!("topic {topic} takes messages of {bytes} bytes"))),
        None => Some(Finding::Unchecked(format!(
            "the settings of topic {topic}, which cannot be read without DescribeConfigs; \
             it must not be compacted, and must take messages of {MAX_BATCH_BYTES} bytes"
        ))),
    });
    findings.extend(warnings.into_iter().map(Finding::Warning));
}
