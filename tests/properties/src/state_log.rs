//! Whatever is done to the state topic, a start finds a state that was once committed, tells of a loss or
//! refuses, and a reset mends it.

use kubeweir_kafka::model::ModelLog;
use kubeweir_kafka::protocol::{Stall, Writer, reset};
use kubeweir_kafka::{Delivery, Error, Message, Owner, Records, Sealed, Settings, StateChange};
use xxhash_rust::xxh3::xxh3_64;

use crate::input::Input;

struct NoRecords;

impl Records for NoRecords {
    fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        std::iter::empty()
    }

    fn size(&self) -> usize {
        0
    }
}

/// The input is a delivery, a number of commits with their states, and then what is done to the topic.
pub fn check(input: &[u8]) {
    let mut input = Input(input);
    let owner = Owner { cluster: "fuzz".into(), cluster_uid: Some("uid".into()), lease: "ops/kubeweir".into() };
    let mut settings = Settings::new(vec!["kafka:9092".into()], "kubeweir".into(), owner, None, 1);
    settings.delivery = input.choose(&[Delivery::ExactlyOnce, Delivery::AtLeastOnce]);
    let log = ModelLog::new();
    // Small messages cut even a short state into several chunks.
    log.limit_messages(256);
    let committed = commit_some(&mut input, &log, &settings);
    let mut is_forged = false;
    while !input.is_empty() {
        is_forged |= tamper(&mut input, &log);
    }

    let open = |id| Writer::<NoRecords>::new(&settings, id).open(&mut log.client(settings.delivery));
    match open(2) {
        Ok(restored) => {
            assert!(is_forged || committed.contains(&restored.state), "this state was never committed");
            restored.growth.wants_snapshot();
            assert_eq!(open(3).expect("what opened once opens again").state, restored.state);
        }
        Err(Stall::Failed(Error::State(_))) => {}
        Err(stall) => panic!("the state is not named as the cause: {stall:?}"),
    }
    match reset(&settings, 4, &mut log.client(settings.delivery)) {
        Ok(()) => assert_eq!(open(5).expect("a reset mends the topic").state, b""),
        Err(error) => assert!(is_forged, "only another owner can refuse a reset: {error}"),
    }
}

/// Returns each state that the topic has had.
fn commit_some(input: &mut Input<'_>, log: &ModelLog, settings: &Settings) -> Vec<Vec<u8>> {
    let (mut writer, mut broker) = (Writer::new(settings, 1), log.client(settings.delivery));
    let mut states = vec![writer.open(&mut broker).expect("an empty topic opens").state];
    for last in 0..input.index(8) {
        let (is_snapshot, bytes) = (input.choose(&[false, true]), input.piece().to_vec());
        states.push(if is_snapshot { bytes.clone() } else { [&states[last][..], &bytes].concat() });
        let state = if is_snapshot { StateChange::Snapshot(bytes) } else { StateChange::Journal(bytes) };
        writer.push(Sealed { records: NoRecords, state, told_until: 0 });
        writer.commit(&mut broker).expect("nothing is wrong yet");
    }
    states
}

/// Returns whether it forged a head's checksum, after which any state may be found.
fn tamper(input: &mut Input<'_>, log: &ModelLog) -> bool {
    let mut messages = log.state();
    messages.push(Default::default());
    let (key, mut value) = input.choose(&messages);
    match input.index(6) {
        0 => log.compact(),
        1 => log.write_state(&key, None),
        2 => log.write_state(&key, Some(input.piece())),
        3 => log.write_state(input.piece(), Some(&value)),
        edit => {
            let at = input.index(value.len() + 1);
            let replaced = at..value.len().min(at + input.index(16));
            value.splice(replaced, input.piece().iter().copied());
            let forged = value.split_last_chunk_mut().filter(|_| edit == 5);
            let is_forged = forged.map(|(head, checksum)| *checksum = xxh3_64(head).to_be_bytes()).is_some();
            log.write_state(&key, Some(&value));
            return is_forged;
        }
    }
    false
}
