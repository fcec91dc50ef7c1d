//! Every call into librdkafka that the `rdkafka` crate does not wrap, or wraps in a way that does not serve here.
//!
//! Its `AdminClient` takes no events, so it is never handed an OAuth token and cannot say why a connection failed.
//! These requests run on a client that does take them, and their results come on a queue of their own.

#![expect(unsafe_code, reason = "rdkafka has no admin calls on a consumer, and its flush halves a backlog's rate")]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::time::{Duration, Instant};
use std::{fmt, slice};

use rdkafka::bindings::rd_kafka_admin_op_t::*;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::REQUEST_TIMEOUT;
use super::context::Context;
use crate::error::one_line;

/// How often the client's other events are taken while a result is awaited.
const POLL_MILLIS: i32 = 50;

pub(super) type Reply<T> = Result<T, Refusal>;

/// Why a request, or its part about one topic, did not succeed.
#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub(super) code: Code,
    pub(super) message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.message.is_empty() { self.code.fmt(f) } else { write!(f, "{:?} ({})", self.code, self.message) }
    }
}

/// With -1 for `partitions` or `replicas`, the brokers choose.
#[derive(Clone, Debug)]
pub(super) struct NewTopic<'a> {
    pub(super) name: &'a str,
    pub(super) partitions: i32,
    pub(super) replicas: i32,
    pub(super) config: Vec<(&'a str, String)>,
    /// Asks only whether it would be created.
    pub(super) is_rehearsal: bool,
}

pub(super) struct Description {
    /// Zero where the brokers give topics no id.
    pub(super) id: u128,
    /// What this client may do with the topic, by Kafka's numbers. Empty where the brokers do not say.
    pub(super) operations: Vec<u32>,
}

/// What a partition's leader found. Each number is negative where it found nothing, or did not answer.
pub(super) struct Found {
    pub(super) offset: i64,
    pub(super) timestamp: i64,
    pub(super) leader_epoch: i32,
}

/// Sends what is waiting without lingering, and returns when the last delivery report has been taken.
pub(super) fn flush(producer: &Client<Context>, limit: Duration) -> bool {
    // SAFETY: the handle lives as long as `producer`, and librdkafka allows this call on any thread of ours.
    Code::from(unsafe { rd_kafka_flush(producer.native_ptr(), limit.as_millis() as i32) }) == Code::NoError
}

pub(super) struct Admin<'a> {
    pub(super) client: &'a Client<Context>,
    /// Takes the client's own events, unless another thread does.
    pub(super) serve_events: Box<dyn Fn() + 'a>,
}

impl Admin<'_> {
    pub(super) fn create_topic(&self, topic: &NewTopic<'_>) -> Reply<()> {
        // SAFETY: librdkafka copies every argument, and the result lives as long as `event`.
        unsafe {
            let new = rd_kafka_NewTopic_new(c(topic.name).as_ptr(), topic.partitions, topic.replicas, null_mut(), 0);
            let mut new = Owned::new(new, rd_kafka_NewTopic_destroy);
            for (name, value) in &topic.config {
                rd_kafka_NewTopic_set_config(new.0, c(name).as_ptr(), c(value).as_ptr());
            }
            let event = self.request(RD_KAFKA_ADMIN_OP_CREATETOPICS, |client, options, queue| {
                rd_kafka_AdminOptions_set_validate_only(options, topic.is_rehearsal.into(), null_mut(), 0);
                let broker_limit = REQUEST_TIMEOUT.as_millis() as i32 / 2;
                rd_kafka_AdminOptions_set_operation_timeout(options, broker_limit, null_mut(), 0);
                rd_kafka_CreateTopics(client, &raw mut new.0, 1, options, queue);
            })?;
            let result = only(array(|count| rd_kafka_CreateTopics_result_topics(event.0, count)))?;
            refusal(rd_kafka_topic_result_error(result), rd_kafka_topic_result_error_string(result))
        }
    }

    /// The settings of `topic` as `broker` has them, or with no topic those of the broker itself.
    pub(super) fn config(&self, broker: i32, topic: Option<&str>) -> Reply<BTreeMap<String, String>> {
        let (kind, name) = match topic {
            Some(topic) => (rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC, c(topic)),
            None => (rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_BROKER, c(&broker.to_string())),
        };
        // SAFETY: librdkafka copies every argument, and the result lives as long as `event`.
        unsafe {
            let resource = rd_kafka_ConfigResource_new(kind, name.as_ptr());
            let mut resource = Owned::new(resource, rd_kafka_ConfigResource_destroy);
            let event = self.request(RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, |client, options, queue| {
                rd_kafka_AdminOptions_set_broker(options, broker, null_mut(), 0);
                rd_kafka_DescribeConfigs(client, &raw mut resource.0, 1, options, queue);
            })?;
            let result = only(array(|count| rd_kafka_DescribeConfigs_result_resources(event.0, count)))?;
            refusal(rd_kafka_ConfigResource_error(result), rd_kafka_ConfigResource_error_string(result))?;
            let entries = array(|count| rd_kafka_ConfigResource_configs(result, count)).into_iter();
            Ok(entries.map(|at| (text(rd_kafka_ConfigEntry_name(at)), text(rd_kafka_ConfigEntry_value(at)))).collect())
        }
    }

    pub(super) fn describe_topic(&self, broker: i32, topic: &str) -> Reply<Description> {
        let name = c(topic);
        // SAFETY: librdkafka copies every argument, and the result lives as long as `event`.
        unsafe {
            let names = rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
            let names = Owned::new(names, rd_kafka_TopicCollection_destroy);
            let event = self.request(RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, |client, options, queue| {
                rd_kafka_AdminOptions_set_broker(options, broker, null_mut(), 0);
                // It returns an error only for a request that has no such option.
                rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
                rd_kafka_DescribeTopics(client, names.0, options, queue);
            })?;
            let result = only(array(|count| rd_kafka_DescribeTopics_result_topics(event.0, count)))?;
            let (error, id) = (rd_kafka_TopicDescription_error(result), rd_kafka_TopicDescription_topic_id(result));
            refusal(rd_kafka_error_code(error), rd_kafka_error_string(error))?;
            let halves = [rd_kafka_Uuid_most_significant_bits(id), rd_kafka_Uuid_least_significant_bits(id)];
            let operations = array(|count| rd_kafka_TopicDescription_authorized_operations(result, count));
            Ok(Description {
                id: u128::from(halves[0] as u64) << 64 | u128::from(halves[1] as u64),
                operations: operations.into_iter().map(|operation| operation as u32).collect(),
            })
        }
    }

    /// Asks for an offset in each of `wanted`: a topic, a partition, and a timestamp or one of Kafka's stand-ins for
    /// one. Answers in the same order, and counts what is not committed yet.
    pub(super) fn list_offsets(&self, wanted: &[(&str, i32, i64)]) -> Reply<Vec<Found>> {
        let mut list = TopicPartitionList::with_capacity(wanted.len());
        for &(topic, partition, _) in wanted {
            list.add_partition_offset(topic, partition, Offset::End).expect("the partition was just added");
        }
        // SAFETY: `list` has an element for each of `wanted`. librdkafka copies it, and the results live as long as
        // `event`.
        unsafe {
            // The wrapper has no name for the latest timestamp's stand-in.
            for (index, (.., timestamp)) in wanted.iter().enumerate() {
                (*(*list.ptr()).elems.add(index)).offset = *timestamp;
            }
            let event = self.request(RD_KAFKA_ADMIN_OP_LISTOFFSETS, |client, options, queue| {
                rd_kafka_ListOffsets(client, list.ptr(), options, queue);
            })?;
            let found = |result| {
                let partition = rd_kafka_ListOffsetsResultInfo_topic_partition(result);
                Found {
                    offset: if Code::from((*partition).err) == Code::NoError { (*partition).offset } else { -1 },
                    timestamp: rd_kafka_ListOffsetsResultInfo_timestamp(result),
                    leader_epoch: rd_kafka_topic_partition_get_leader_epoch(partition),
                }
            };
            Ok(array(|count| rd_kafka_ListOffsets_result_infos(event.0, count)).into_iter().map(found).collect())
        }
    }

    /// Has `send` make one request of the kind `operation`, and returns the event with its result.
    fn request(
        &self,
        operation: rd_kafka_admin_op_t,
        send: impl FnOnce(*mut rd_kafka_t, *mut rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
    ) -> Reply<Owned<rd_kafka_event_t>> {
        let (client, deadline) = (self.client.native_ptr(), Instant::now() + 2 * REQUEST_TIMEOUT);
        // SAFETY: the client outlives the options, the queue and the event. A request that is still under way holds
        // a reference to its queue.
        unsafe {
            let options = Owned::new(rd_kafka_AdminOptions_new(client, operation), rd_kafka_AdminOptions_destroy);
            let queue = Owned::new(rd_kafka_queue_new(client), rd_kafka_queue_destroy);
            rd_kafka_AdminOptions_set_request_timeout(options.0, REQUEST_TIMEOUT.as_millis() as i32, null_mut(), 0);
            send(client, options.0, queue.0);
            while Instant::now() < deadline {
                let event = rd_kafka_queue_poll(queue.0, POLL_MILLIS);
                if !event.is_null() {
                    let event = Owned::new(event, rd_kafka_event_destroy);
                    return refusal(rd_kafka_event_error(event.0), rd_kafka_event_error_string(event.0))
                        .map(|()| event);
                }
                (self.serve_events)();
            }
        }
        Err(Refusal { code: Code::OperationTimedOut, message: String::new() })
    }
}

/// An object of librdkafka's, and the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    /// `destroy` is what frees `object`, and nothing else does.
    unsafe fn new(object: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Self {
        assert!(!object.is_null(), "librdkafka refuses only arguments that are out of range");
        Self(object, destroy)
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: as promised to `new`.
        unsafe { (self.1)(self.0) }
    }
}

/// # Safety
/// `get` returns null, or as many elements as it has counted.
unsafe fn array<T: Copy>(get: impl FnOnce(*mut usize) -> *const T) -> Vec<T> {
    let mut count = 0;
    let start = get(&raw mut count);
    // SAFETY: as the caller promises.
    if start.is_null() { Vec::new() } else { unsafe { slice::from_raw_parts(start, count) }.to_vec() }
}

/// # Safety
/// `start` is null or a C string.
unsafe fn text(start: *const c_char) -> String {
    // SAFETY: as the caller promises.
    if start.is_null() { String::new() } else { one_line(&unsafe { CStr::from_ptr(start) }.to_string_lossy()) }
}

/// # Safety
/// `message` is null or a C string.
unsafe fn refusal(code: rd_kafka_resp_err_t, message: *const c_char) -> Reply<()> {
    match Code::from(code) {
        Code::NoError => Ok(()),
        // SAFETY: as the caller promises.
        code => Err(Refusal { code, message: unsafe { text(message) } }),
    }
}

fn only<T>(results: Vec<*const T>) -> Reply<*const T> {
    let result = results.into_iter().next().filter(|result| !result.is_null());
    result.ok_or_else(|| Refusal { code: Code::BadMessage, message: "the answer is empty".into() })
}

fn c(text: &str) -> CString {
    CString::new(text).expect("topics and their settings have no NUL")
}
