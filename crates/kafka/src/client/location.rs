//! Where a topic is, as the brokers' metadata has it.

use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::metadata::Metadata;

pub(super) struct Location {
    /// `None` if the topic does not exist, or is still being created.
    pub(super) layout: Option<Layout>,
    /// The id of a broker that is up. If possible it leads a partition of the topic, and so knows it.
    pub(super) broker: i32,
    /// How many are up.
    pub(super) brokers: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) partitions: i32,
    /// Of the partition that has the fewest.
    pub(super) replicas: i32,
}

impl Location {
    /// From the answer to a request for one topic.
    pub(super) fn of(metadata: &Metadata) -> Result<Self, Code> {
        let partitions = match metadata.topics().first().map(|topic| (topic.error().map(Code::from), topic)) {
            Some((None, topic)) => topic.partitions(),
            Some((Some(Code::UnknownTopicOrPartition | Code::LeaderNotAvailable), _)) | None => &[],
            Some((Some(code), _)) => return Err(code),
        };
        let replicas = partitions.iter().map(|partition| partition.replicas().len() as i32).min();
        let layout = replicas.map(|replicas| Layout { partitions: partitions.len() as i32, replicas });
        let brokers: Vec<_> = metadata.brokers().iter().map(|broker| broker.id()).collect();
        let leaders = partitions.iter().map(|partition| partition.leader());
        let broker = leaders.chain(brokers.iter().copied()).find(|id| brokers.contains(id));
        Ok(Self { layout, broker: broker.ok_or(Code::BrokerNotAvailable)?, brokers: brokers.len() })
    }
}
