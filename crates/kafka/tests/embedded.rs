//! The publisher against the embedded broker, which has no fencing or isolation to test.

use std::io::Read;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use kubeweir_kafka::{
    Delivery, EmbeddedBroker, Error, Message, Owner, Properties, Publisher, Records, Report, Restored, Sealed,
    Settings, StateChange, Status, TopicReader,
};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
struct Line(&'static str);

impl Records for Line {
    fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        self.0.split(' ').map(|word| Message::new(b"line", word.as_bytes()))
    }

    fn size(&self) -> usize {
        self.0.len()
    }
}

fn settings(address: &str) -> Settings {
    let owner = Owner { cluster: "test".into(), cluster_uid: Some("uid".into()), lease: "default/kubeweir".into() };
    Settings::new(vec![address.into()], "kubeweir".into(), owner, None, 1)
}

fn line(text: &'static str) -> Sealed<Line> {
    Sealed { records: Line(text), state: StateChange::Journal(text.into()), told_until: 0 }
}

async fn open(settings: &Settings) -> (Publisher<Line>, Restored) {
    let mut publisher = Publisher::start(settings.clone(), || Some(Instant::now())).expect("the settings are valid");
    match next_step(&mut publisher).await {
        Report::Opened(restored) => (publisher, restored),
        other => panic!("not opened: {other:?}"),
    }
}

/// On a busy machine, the broker can count as away for a while.
async fn next_step(publisher: &mut Publisher<Line>) -> Report<Line> {
    loop {
        match tokio::time::timeout(PATIENCE, publisher.next()).await.expect("a report") {
            Report::Status(Status::Away(_) | Status::Healthy) => {}
            report => return report,
        }
    }
}

#[tokio::test]
async fn drained_records_are_read_back_and_their_state_is_restored() {
    for delivery in [Delivery::ExactlyOnce, Delivery::AtLeastOnce] {
        let broker = EmbeddedBroker::start().unwrap();
        let settings = Settings { delivery, ..settings(broker.address()) };
        broker.create_topics(&settings).unwrap();

        let (mut publisher, _) = open(&settings).await;
        publisher.submit(line("one two"));
        publisher.submit(line("three"));
        let mut record_bytes = 0;
        publisher.drain(PATIENCE, |commit, _| record_bytes += commit.record_bytes).await.unwrap();
        assert_eq!(record_bytes, 23);

        let mut reader = TopicReader::open(&settings).unwrap();
        for word in ["one", "two", "three"] {
            assert_eq!(reader.next(PATIENCE).unwrap().unwrap().value, word.as_bytes());
        }
        assert_eq!(open(&settings).await.1.state, b"one twothree");

        kubeweir_kafka::reset(settings.clone(), false).await.unwrap();
        assert_eq!(open(&settings).await.1.state, b"");
    }
}

#[tokio::test]
async fn a_full_buffer_has_room_again_once_its_batches_are_committed() {
    let broker = EmbeddedBroker::start().unwrap();
    let settings = Settings { buffer_bytes: 10, ..settings(broker.address()) };
    broker.create_topics(&settings).unwrap();
    let (mut publisher, _) = open(&settings).await;

    publisher.submit(line("too long"));
    assert_eq!((publisher.has_room(), publisher.buffered_bytes()), (false, 16 + 2048), "its bytes and its overhead");
    assert!(
        matches!(next_step(&mut publisher).await, Report::Committed(commit, _) if commit.batches[0].0 == "too long")
    );
    assert_eq!((publisher.has_room(), publisher.buffered_bytes()), (true, 0));
}

#[tokio::test]
async fn a_broker_that_never_answers_is_named_and_so_is_a_clearer_cause_that_comes_later() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let mut publisher = Publisher::<Line>::start(settings(&address), || Some(Instant::now())).unwrap();
    let report = publisher.next().await;
    assert!(
        matches!(&report, Report::Status(Status::Away(Error::Unreachable { brokers, .. })) if *brokers == address),
        "{report:?}"
    );

    // As a listener with TLS does.
    thread::spawn(move || silent.incoming().flatten().for_each(|mut socket| drop(socket.read(&mut [0; 1024]))));
    let hang_up =
        async { while !matches!(publisher.next().await, Report::Status(Status::Away(Error::HungUp { .. }))) {} };
    tokio::time::timeout(PATIENCE, hang_up).await.unwrap();
}

fn words(settings: &Settings) -> Vec<String> {
    let mut reader = TopicReader::open(settings).expect("the topic exists");
    let messages = std::iter::from_fn(|| reader.next(PATIENCE).expect("the topic can be read"));
    let words = messages.map(|message| String::from_utf8_lossy(&message.value).into_owned());
    words.take_while(|word| word != "end").collect()
}

#[tokio::test]
async fn without_the_lease_nothing_is_sent_and_the_buffer_waits_for_its_return() {
    for has_successor in [false, true] {
        let broker = EmbeddedBroker::start().unwrap();
        let settings = Settings { delivery: Delivery::AtLeastOnce, ..settings(broker.address()) };
        broker.create_topics(&settings).unwrap();
        let (is_held, asked_in_vain) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicUsize::new(0)));
        let renewals = {
            let (is_held, asked_in_vain) = (is_held.clone(), asked_in_vain.clone());
            move || {
                let renewed_at = is_held.load(Ordering::Relaxed).then(Instant::now);
                asked_in_vain.fetch_add(renewed_at.is_none().into(), Ordering::Relaxed);
                renewed_at
            }
        };
        let mut old = Publisher::start(settings.clone(), renewals).unwrap();
        assert!(matches!(next_step(&mut old).await, Report::Opened(_)));

        is_held.store(false, Ordering::Relaxed);
        old.submit(line("kept end"));
        let turned_back = async {
            while asked_in_vain.load(Ordering::Relaxed) < 3 {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            () = turned_back => {}
            report = next_step(&mut old) => panic!("without the Lease: {report:?}"),
        }
        if has_successor {
            let (mut new, _) = open(&settings).await;
            new.submit(line("successor end"));
            new.drain(PATIENCE, |_, _| ()).await.unwrap();
        }
        old.resume(|| Some(Instant::now()));
        let report = next_step(&mut old).await;
        assert_eq!(matches!(report, Report::Superseded), has_successor, "{report:?}");
        assert_eq!(words(&settings), [if has_successor { "successor" } else { "kept" }]);
    }
}

#[tokio::test]
async fn a_refused_default_compression_is_given_up_and_a_chosen_one_is_named() {
    for (delivery, is_chosen) in
        [(Delivery::ExactlyOnce, false), (Delivery::AtLeastOnce, false), (Delivery::ExactlyOnce, true)]
    {
        let broker = EmbeddedBroker::start().unwrap();
        let chosen = is_chosen.then(|| ("compression.codec".to_owned(), "zstd".to_owned()));
        let settings =
            Settings { delivery, properties: Properties::new(chosen).unwrap(), ..settings(broker.address()) };
        broker.create_topics(&settings).unwrap();
        let (mut publisher, _) = open(&settings).await;

        // The first refusal is explained by the compression, and so the second is not.
        for was_given_up in [false, true] {
            broker.refuse_next_messages_format().unwrap();
            publisher.submit(line("word"));
            if is_chosen || was_given_up {
                let Report::Status(Status::Halted(error)) = next_step(&mut publisher).await else { panic!("no halt") };
                assert!(error.to_string().contains("fix: set compression.type in kafka.properties"), "{error}");
            }
            assert!(matches!(next_step(&mut publisher).await, Report::Committed(..)));
        }
    }
}

#[test]
fn properties_that_no_client_could_start_with_are_refused_without_a_broker() {
    let with = |name: &str, value: &str| {
        let properties = Properties::new([(name.to_owned(), value.to_owned())]).unwrap();
        Settings { properties, ..settings("127.0.0.1:1") }.validate().map_err(|error| error.to_string())
    };
    assert_eq!(with("socket.timeout.ms", "10000"), Ok(()));
    assert!(with("socket.timeout.ms", "60000").unwrap_err().contains("`socket.timeout.ms` must be"));
    assert!(with("reconnect.backoff.ms", "60000").unwrap_err().contains("`reconnect.backoff.max.ms` must be"));
    assert!(with("fetch.max.bytes", "1000").unwrap_err().contains("`fetch.max.bytes` must be"));
}
