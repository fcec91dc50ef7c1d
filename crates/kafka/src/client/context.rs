//! What librdkafka reports on the side, and the errors that are made of it.
//!
//! A call that fails says little more than "timed out". The cause arrives as an event, and is kept here.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, UNIX_EPOCH};

use rdkafka::client::{Client, OAuthToken};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, Message};

use super::REQUEST_TIMEOUT;
use super::diagnosis::{self, Guarded, Stage, denied, missing_topic};
use crate::Operation::{Describe, DescribeConfigs, IdempotentWrite, Read, Write};
use crate::protocol::{Partition, Receipt};
use crate::security::{Credentials, Token};
use crate::{Error, Settings};

/// A refusal shows within this time, so a first try that is this short spares the rest of the wait.
const FIRST_TRY: Duration = Duration::from_secs(1);
/// How long after the end of a throttle the brokers still count as throttling. Word of the next one comes late.
const THROTTLE_MARGIN: Duration = Duration::from_secs(15);
const LONG_PAUSE_MILLIS: u64 = 1000;

pub(super) struct Context {
    pub(super) settings: Arc<Settings>,
    pub(super) credentials: Credentials,
    /// Got before the client is made, so that a failure is told at once. Later ones are got as they are asked for.
    first_token: Mutex<Option<Token>>,
    is_renewal_failing: AtomicBool,
    lines_logged: AtomicU64,
    reported: Mutex<Reported>,
    acknowledged: Mutex<Acknowledged>,
    /// When the brokers last held this client back for a quota, and for how long.
    throttled: Mutex<Option<(Instant, Duration)>>,
}

#[derive(Default)]
struct Acknowledged {
    messages: u64,
    /// Where they went since that was last asked, in the order of their reports.
    receipts: Vec<Receipt>,
}

#[derive(Default)]
struct Reported {
    /// The latest failure of a connection.
    connection: Option<Error>,
    /// The first message that was not delivered. Later ones only follow from it.
    undelivered: Option<(String, Code)>,
    /// The topic that a transaction was not allowed to include.
    denied_topic: Option<String>,
}

impl Context {
    pub(super) fn new(settings: &Arc<Settings>) -> Result<Self, Error> {
        Ok(Self {
            settings: Arc::clone(settings),
            credentials: settings.security.credentials()?,
            first_token: Mutex::new(settings.security.token()?),
            is_renewal_failing: AtomicBool::new(false),
            lines_logged: AtomicU64::new(0),
            reported: Mutex::default(),
            acknowledged: Mutex::default(),
            throttled: Mutex::default(),
        })
    }

    /// Whether the files now hold other credentials than this client was made with.
    pub(super) fn is_outdated(&self) -> bool {
        self.settings.security.credentials().is_ok_and(|now| now != self.credentials)
    }

    /// Asks where a topic is. `serve_events` lets the client take its token, and tell why it cannot connect.
    pub(super) fn metadata(client: &Client<Self>, topic: &str, serve_events: impl Fn()) -> KafkaResult<Metadata> {
        let (context, deadline) = (client.context(), Instant::now() + REQUEST_TIMEOUT);
        while lock(&context.first_token).is_some() && Instant::now() < deadline {
            serve_events();
        }
        client.fetch_metadata(Some(topic), FIRST_TRY).or_else(|error| {
            serve_events();
            match context.connection_error() {
                Some(cause) if cause.is_about_identity() => Err(error),
                _ => client.fetch_metadata(Some(topic), REQUEST_TIMEOUT),
            }
        })
    }

    pub(super) fn lines_logged(&self) -> u64 {
        self.lines_logged.load(Ordering::Relaxed)
    }

    pub(super) fn clear(&self) {
        *self.reported() = Reported::default();
    }

    pub(super) fn connection_error(&self) -> Option<Error> {
        self.reported().connection.clone()
    }

    pub(super) fn delivery_error(&self) -> Option<Error> {
        let (topic, code) = self.reported().undelivered.clone()?;
        Some(self.explain_code(code, Some(&topic)))
    }

    pub(super) fn delivered(&self) -> u64 {
        lock(&self.acknowledged).messages
    }

    pub(super) fn take_receipts(&self) -> Vec<Receipt> {
        std::mem::take(&mut lock(&self.acknowledged).receipts)
    }

    /// The quota that this client is up against, if it is.
    pub(super) fn throttle(&self) -> Option<Error> {
        let (_, pause) = lock(&self.throttled).filter(|(at, pause)| at.elapsed() < *pause + THROTTLE_MARGIN)?;
        Some(diagnosis::throttled(&self.settings, pause))
    }

    /// A quota whose pauses are long enough to explain a request that is late.
    pub(super) fn long_throttle(&self) -> Option<Error> {
        self.throttle().filter(|error| matches!(error, Error::Throttled { millis: LONG_PAUSE_MILLIS.., .. }))
    }

    pub(super) fn timed_out(&self) -> Error {
        self.long_throttle().or_else(|| self.connection_error()).unwrap_or_else(|| Error::Unreachable {
            brokers: self.settings.bootstrap_servers(),
            cause: "no answer in time".into(),
        })
    }

    pub(super) fn interrupted(&self, cause: String) -> Error {
        Error::Interrupted { brokers: self.settings.bootstrap_servers(), cause }
    }

    /// The error for a call that failed, on `topic` if it is known to concern one.
    pub(super) fn explain(&self, error: &KafkaError, topic: Option<&str>) -> Error {
        match error.rdkafka_error_code() {
            Some(code) => self.explain_code(code, topic),
            None => self.interrupted(error.to_string()),
        }
    }

    pub(super) fn explain_code(&self, code: Code, topic: Option<&str>) -> Error {
        let settings = &self.settings;
        let denied_topic = self.reported().denied_topic.clone();
        match (code, topic) {
            (Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch, _) => Error::Fenced,
            (Code::TransactionalIdAuthorizationFailed, _) => denied(settings, Guarded::Transactions, &[Write]),
            (Code::ClusterAuthorizationFailed, _) => denied(settings, Guarded::Cluster, &[IdempotentWrite]),
            // Every message of the transaction fails alike, so `topic` may be an innocent one.
            (Code::TopicAuthorizationFailed, _) if let Some(topic) = &denied_topic => {
                denied(settings, Guarded::Topic(topic), &[Write])
            }
            (Code::TopicAuthorizationFailed, Some(topic)) if topic == settings.state_topic => {
                denied(settings, Guarded::Topic(topic), &[Describe, DescribeConfigs, Read, Write])
            }
            (Code::TopicAuthorizationFailed, Some(topic)) => {
                denied(settings, Guarded::Topic(topic), &[Describe, DescribeConfigs, Write])
            }
            (Code::TopicAuthorizationFailed, None) => {
                Error::Denied { resource: "a topic".into(), fix: "run `kubeweir check`, which names it".into() }
            }
            (Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::UnknownPartition, Some(topic)) => {
                missing_topic(settings, topic, "the brokers do not know it".into(), true)
            }
            (
                Code::MessageSizeTooLarge
                | Code::MessageBatchTooLarge
                | Code::InvalidRecord
                | Code::InvalidTimestamp
                | Code::InvalidTopic
                | Code::PolicyViolation,
                Some(topic),
            ) => Error::Rejected { topic: topic.into(), cause: code.to_string() },
            // Azure Event Hubs answers a codec that it lacks with the second of these.
            (Code::UnsupportedCompressionType | Code::UnsupportedForMessageFormat, Some(topic)) => {
                Error::Compression { topic: topic.into(), cause: code.to_string() }
            }
            (Code::OperationTimedOut | Code::MessageTimedOut | Code::BrokerTransportFailure, _) => self.timed_out(),
            _ => self.connection_error().unwrap_or_else(|| self.interrupted(code.to_string())),
        }
    }

    /// A refusal is followed by failures that say less, so only another refusal replaces it.
    fn note(&self, error: Error) {
        let connection = &mut self.reported().connection;
        if error.is_about_identity() || !connection.as_ref().is_some_and(Error::is_about_identity) {
            *connection = Some(error);
        }
    }

    fn reported(&self) -> MutexGuard<'_, Reported> {
        lock(&self.reported)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ClientContext for Context {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    /// Two things are told only in the log: that a broker hung up, and which topic a transaction was denied.
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        tracing::debug!(facility, line, "librdkafka log");
        self.lines_logged.fetch_add(1, Ordering::Relaxed);
        if facility == "FAIL" && matches!(level, RDKafkaLogLevel::Warning | RDKafkaLogLevel::Info) {
            let line = line.split_once("]: ").map_or(line, |(_thread, line)| line);
            self.note(diagnosis::of_connection(&self.settings, Stage::Transport, line));
        } else if facility == "ADDPARTS" && line.ends_with("Topic authorization failed") {
            let topic = self.settings.all_topics().find(|topic| line.contains(&format!("\"{topic}\"")));
            self.reported().denied_topic = topic.map(str::to_owned);
        }
    }

    /// A throttle is told nowhere else.
    fn stats_raw(&self, statistics: &[u8]) {
        if let Some(pause) = longest_throttle(statistics) {
            *lock(&self.throttled) = Some((Instant::now(), pause));
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, reason, "librdkafka error");
        let stage = match error.rdkafka_error_code() {
            // This only repeats what `generate_oauth_token` has noted.
            Some(Code::Authentication) if reason.starts_with("Failed to acquire") => return,
            Some(Code::Authentication) => Stage::Sasl,
            Some(Code::SSL) => Stage::Tls,
            Some(Code::BrokerTransportFailure | Code::Resolve | Code::BadMessage) => Stage::Transport,
            _ => return,
        };
        self.note(diagnosis::of_connection(&self.settings, stage, reason));
    }

    /// librdkafka asks when four fifths of a token's life are over, and again every 10 s after a failure.
    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        let first = lock(&self.first_token).take();
        let token = first.map_or_else(|| self.settings.security.token(), |first| Ok(Some(first)));
        match (self.is_renewal_failing.swap(token.is_err(), Ordering::Relaxed), &token) {
            (false, Err(error)) => tracing::warn!(%error, "cannot renew the token for Kafka; retrying"),
            (true, Ok(_)) => tracing::info!("the token for Kafka is renewed"),
            _ => {}
        }
        let token = token.inspect_err(|error| self.note(error.clone()))?;
        let Token { value, expires } = token.ok_or("this mechanism takes no token")?;
        let lifetime_ms = expires.duration_since(UNIX_EPOCH)?.as_millis().try_into()?;
        Ok(OAuthToken { token: value.expose().to_owned(), principal_name: "kubeweir".into(), lifetime_ms })
    }
}

impl ConsumerContext for Context {}

impl ProducerContext for Context {
    /// The topic's number.
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, topic: usize) {
        match result {
            Ok(message) => {
                let mut acknowledged = lock(&self.acknowledged);
                acknowledged.messages += 1;
                // A broker gives no offset for a message that it had already.
                let Ok(offset) = u64::try_from(message.offset()) else { return };
                let partition = Partition { topic, index: message.partition() };
                match acknowledged.receipts.last_mut() {
                    Some(last) if last.partition == partition && last.offsets.end == offset => last.offsets.end += 1,
                    _ => acknowledged.receipts.push(Receipt { partition, offsets: offset..offset + 1 }),
                }
            }
            Err((error, message)) => {
                let code = error.rdkafka_error_code().unwrap_or(Code::Fail);
                self.reported().undelivered.get_or_insert_with(|| (message.topic().to_owned(), code));
            }
        }
    }
}

/// The longest pause that any broker has imposed since the last statistics.
fn longest_throttle(statistics: &[u8]) -> Option<Duration> {
    #[derive(serde::Deserialize)]
    struct Statistics {
        brokers: BTreeMap<String, Broker>,
    }
    #[derive(serde::Deserialize)]
    struct Broker {
        throttle: Window,
    }
    #[derive(serde::Deserialize)]
    struct Window {
        max: u64,
    }
    let brokers = serde_json::from_slice::<Statistics>(statistics).ok()?.brokers;
    brokers.values().map(|broker| broker.throttle.max).max().filter(|millis| *millis > 0).map(Duration::from_millis)
}
