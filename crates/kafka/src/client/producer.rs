//! One producer session: sending, and learning how a transaction ended.

use std::cell::Cell;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _, PurgeConfig, ThreadedProducer};

use super::context::Context;
use super::native::{self, Admin};
use super::permit::LeaseTerm;
use super::{FRAMING_BYTES, MAX_BATCH_BYTES, Permit, REQUEST_TIMEOUT, config};
use crate::protocol::{Failure, Receipt};
use crate::{Delivery, Error, Message, Settings};

/// Generous, since a cluster creates its transaction log when the first producer asks for it.
const INIT_TIMEOUT: Duration = Duration::from_secs(15);
/// How soon a cancellation or the loss of the Lease is noticed during a wait.
const WAIT_SLICE: Duration = Duration::from_millis(250);
/// Without transactions, giving up on a burst repeats the records before it.
const UNFENCED_BURST_LIMIT: Duration = Duration::from_secs(15);
const EVENT_CHECKS: Duration = Duration::from_millis(2);
/// More than librdkafka reckons for a message beside its key and value, a header included.
const MESSAGE_OVERHEAD: usize = 96;

/// What has been learned of the brokers, for the next producer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tuning {
    pub(super) batch_bytes: usize,
    /// Also how long the transaction of a writer that died can hold up readers.
    pub(super) transaction_timeout: Duration,
    /// The brokers take the default compression.
    pub(super) compresses: bool,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { batch_bytes: MAX_BATCH_BYTES, transaction_timeout: Duration::from_secs(15), compresses: true }
    }
}

pub(super) struct Producer {
    /// Its thread takes the delivery reports, so that a flush returns at the last of them.
    inner: ThreadedProducer<Context>,
    settings: Arc<Settings>,
    permit: Permit,
    term: LeaseTerm,
    /// How many bytes of messages surely fit one request.
    burst_limit: usize,
    /// The bytes sent since all were last acknowledged; `None` while they are not paced.
    burst: Cell<Option<usize>>,
    transaction_timeout: Duration,
    /// When the latest transaction began.
    began: Cell<Instant>,
}

impl Producer {
    pub(super) fn connect(
        settings: &Arc<Settings>,
        transactional_id: &str,
        tuning: Tuning,
        permit: &Permit,
    ) -> Result<Self, Error> {
        let producer = Self {
            // A transactional producer asks for its id only in `init_transactions`, so this fences nobody yet.
            inner: config::create(config::producer(settings, transactional_id, tuning), settings)?,
            settings: Arc::clone(settings),
            permit: permit.clone(),
            term: permit.term(),
            burst_limit: tuning.batch_bytes.saturating_sub(FRAMING_BYTES),
            burst: Cell::new(None),
            transaction_timeout: tuning.transaction_timeout,
            began: Cell::new(Instant::now()),
        };
        // Without a connection and the topics' leaders, librdkafka would wait for its next periodic scan.
        for topic in settings.all_topics() {
            let metadata = Context::metadata(producer.inner.client(), topic, || producer.await_events());
            metadata.map_err(|error| producer.explain(&error, Some(topic)))?;
        }
        if producer.is_transactional() {
            producer.init_transactions()?;
        }
        Ok(producer)
    }

    fn init_transactions(&self) -> Result<(), Error> {
        let deadline = Instant::now() + INIT_TIMEOUT;
        let refused = |cause| Error::NoTransactions { brokers: self.settings.bootstrap_servers(), cause };
        loop {
            self.permit.check_term(self.term)?;
            let Err(error) = self.inner.init_transactions(WAIT_SLICE) else { return Ok(()) };
            let retriable = matches!(&error, KafkaError::Transaction(error) if error.is_retriable());
            match error.rdkafka_error_code() {
                _ if retriable && Instant::now() < deadline => {}
                Some(Code::OperationTimedOut | Code::CoordinatorNotAvailable) => {
                    let cause = "no transaction coordinator answers".into();
                    return Err(self.context().connection_error().unwrap_or_else(|| refused(cause)));
                }
                Some(Code::UnsupportedFeature | Code::UnsupportedVersion | Code::InvalidTransactionTimeout) => {
                    return Err(refused(error.to_string()));
                }
                _ => return Err(self.explain(&error, None)),
            }
        }
    }

    pub(super) fn admin(&self) -> Admin<'_> {
        Admin { client: self.inner.client(), serve_events: Box::new(|| ()) }
    }

    pub(super) fn take_receipts(&self) -> Vec<Receipt> {
        self.context().take_receipts()
    }

    pub(super) fn throttle(&self) -> Option<Error> {
        self.context().throttle()
    }

    pub(super) fn begin(&self) -> Result<(), Failure> {
        self.permit.check_term(self.term).map_err(Failure::Fatal)?;
        self.context().clear();
        self.burst.set(Some(0));
        self.began.set(Instant::now());
        if self.is_transactional() {
            self.inner.begin_transaction().map_err(|error| self.failure(&error))
        } else {
            Ok(())
        }
    }

    pub(super) fn send_record(&self, message: Message<'_>) -> Result<(), Failure> {
        let topic = &self.settings.topics[message.topic];
        let mut record = BaseRecord::with_opaque_to(topic, message.topic).key(message.key).payload(message.value);
        if let Some(value) = message.content_type {
            let header = Header { key: "content-type", value: Some(value) };
            record = record.headers(OwnedHeaders::new_with_capacity(1).insert(header));
        }
        self.send(record)
    }

    pub(super) fn send_state(&self, key: &[u8], value: Option<&[u8]>) -> Result<(), Failure> {
        let (topic, number) = (&self.settings.state_topic, self.settings.state_partition().topic);
        self.send(BaseRecord { payload: value, ..BaseRecord::with_opaque_to(topic, number).partition(0).key(key) })
    }

    fn send(&self, record: BaseRecord<'_, [u8], [u8], usize>) -> Result<(), Failure> {
        self.pace(
            [record.key, record.payload].into_iter().flatten().map(<[u8]>::len).sum::<usize>() + MESSAGE_OVERHEAD,
        )?;
        self.inner.send(record).map_err(|(error, record)| self.undelivered(self.explain(&error, Some(record.topic))))
    }

    /// An idempotent librdkafka spins on a core for as long as a partition has a request in flight and more messages
    /// waiting. So messages go in bursts of one request, each once the last is acknowledged. Where nothing fences a
    /// process that was frozen past its Lease, one burst is also the most that it sends when it wakes.
    fn pace(&self, bytes: usize) -> Result<(), Failure> {
        let burst = match self.burst.get() {
            Some(burst) if burst + bytes > self.burst_limit => self.end_burst()?.then_some(0),
            burst => burst,
        };
        self.burst.set(burst.map(|burst| burst + bytes));
        Ok(())
    }

    /// Returns whether all is acknowledged. In a transaction, a broker that does not answer is for the commit to report.
    fn end_burst(&self) -> Result<bool, Failure> {
        let began = Instant::now();
        while !self.await_acknowledgements()? {
            if self.is_transactional() {
                return Ok(false);
            }
            if began.elapsed() >= UNFENCED_BURST_LIMIT && self.context().long_throttle().is_none() {
                return Err(Failure::Fatal(self.context().timed_out()));
            }
        }
        Ok(true)
    }

    /// Connections that work are kept through a rotation, since the brokers may not know the new credentials yet.
    /// Once they stop working, this producer would go on with the old ones for ever, so it is given up.
    pub(super) fn commit(&self) -> Result<(), Failure> {
        self.try_commit().map_err(|failure| match failure {
            Failure::Retriable(_) if self.context().is_outdated() => {
                Failure::Fatal(self.context().interrupted("connecting again, with the new credentials".into()))
            }
            failure => failure,
        })
    }

    fn try_commit(&self) -> Result<(), Failure> {
        if !self.await_acknowledgements()? {
            return Err(match self.context().delivery_error() {
                Some(error) => self.undelivered(error),
                None => Failure::Retriable(self.context().timed_out()),
            });
        }
        if self.is_transactional() {
            return self.inner.commit_transaction(REQUEST_TIMEOUT).map_err(|error| self.failure(&error));
        }
        self.context().delivery_error().map_or(Ok(()), |error| Err(Failure::Fatal(error)))
    }

    pub(super) fn abort(&self) -> Result<(), Error> {
        self.inner.purge(PurgeConfig::default().queue().non_blocking());
        if !native::flush(self.inner.client(), REQUEST_TIMEOUT) {
            return Err(self.context().timed_out());
        }
        self.inner.abort_transaction(REQUEST_TIMEOUT).map_err(|error| self.explain(&error, None))
    }

    /// Returns whether every message has its report. It waits for as long as reports keep coming.
    fn await_acknowledgements(&self) -> Result<bool, Failure> {
        let (mut deadline, mut delivered) = (Instant::now() + REQUEST_TIMEOUT, self.context().delivered());
        loop {
            self.check_term()?;
            if native::flush(self.inner.client(), WAIT_SLICE) {
                // The process may have been frozen during the wait.
                return self.check_term().map(|()| true);
            }
            if std::mem::replace(&mut delivered, self.context().delivered()) != delivered {
                deadline = Instant::now() + REQUEST_TIMEOUT;
            } else if Instant::now() >= deadline {
                return Ok(false);
            }
        }
    }

    fn check_term(&self) -> Result<(), Failure> {
        self.permit.check_term(self.term).map_err(|error| self.undelivered(error))
    }

    fn failure(&self, error: &KafkaError) -> Failure {
        let explained = self.explain(error, None);
        match error {
            KafkaError::Transaction(error) if error.is_fatal() => Failure::Fatal(explained),
            KafkaError::Transaction(error) if error.txn_requires_abort() => Failure::Abortable(explained),
            KafkaError::Transaction(error) if error.is_retriable() => Failure::Retriable(explained),
            _ => Failure::Fatal(explained),
        }
    }

    fn undelivered(&self, error: Error) -> Failure {
        if self.is_transactional() { Failure::Abortable(error) } else { Failure::Fatal(error) }
    }

    /// Prefers the refusal of a message, which names its topic, to the failure of the call that it caused.
    fn explain(&self, error: &KafkaError, topic: Option<&str>) -> Error {
        self.await_events();
        let context = self.context();
        let explained = context.delivery_error().filter(|error| !error.is_transient()).unwrap_or_else(|| {
            match self.inner.client().fatal_error() {
                Some((code, _)) => context.explain_code(code, topic),
                None => context.explain(error, topic),
            }
        });
        // A transaction that a quota has held past its timeout fails in many ways.
        let has_timed_out = self.began.get().elapsed() + REQUEST_TIMEOUT >= self.transaction_timeout;
        context.long_throttle().filter(|_| has_timed_out && explained.is_transient()).unwrap_or(explained)
    }

    /// The cause of a failure comes as an event, which the producer's thread may not have taken yet.
    fn await_events(&self) {
        let deadline = Instant::now() + WAIT_SLICE;
        loop {
            thread::sleep(EVENT_CHECKS);
            if self.inner.in_flight_count() == 0 || Instant::now() >= deadline {
                return;
            }
        }
    }

    fn is_transactional(&self) -> bool {
        self.settings.delivery == Delivery::ExactlyOnce
    }

    fn context(&self) -> &Context {
        self.inner.context()
    }
}
