use super::*;
use crate::model::Call;
use crate::protocol::{Depth, Provenance, inspect, reset, target};
use crate::{Error, Loss, StateError};

fn log_with_state() -> ModelLog {
    let log = ModelLog::new();
    let mut process = Process::opened(&log, Delivery::ExactlyOnce, 1);
    process.publish(b"a").unwrap();
    process.publish(b"b").unwrap();
    log
}

fn as_owner(change: impl FnOnce(&mut Owner)) -> Settings {
    let mut settings = settings(Delivery::ExactlyOnce);
    change(&mut settings.owner);
    settings
}

/// Why `settings` may not open the log. Panics if anyone would have been fenced on the way.
fn refusal(log: &ModelLog, settings: &Settings) -> StateError {
    let mut process = Process::new(log, settings, 2);
    process.broker.inject(|call| {
        assert_ne!(call, Call::Connect);
        None
    });
    match process.open() {
        Err(Stall::Failed(Error::State(error))) => error,
        other => panic!("not refused: {other:?}"),
    }
}

#[test]
fn another_owners_state_is_refused_before_its_writer_is_fenced() {
    let log = log_with_state();
    let replaced = as_owner(|owner| owner.cluster_uid = Some("uid-2".into()));
    assert!(matches!(refusal(&log, &replaced), StateError::OtherCluster { .. }));
    let renamed = as_owner(|owner| owner.cluster = "test".into());
    assert!(matches!(refusal(&log, &renamed), StateError::OtherCluster { .. }));
    let laptop = as_owner(|owner| owner.lease = "default/kubeweir".into());
    assert!(matches!(refusal(&log, &laptop), StateError::OtherLease { .. }));
}

#[test]
fn a_writer_that_cannot_see_the_clusters_uid_keeps_the_stored_one() {
    let log = log_with_state();
    assert_eq!(Process::new(&log, &as_owner(|owner| owner.cluster_uid = None), 3).open().unwrap().state, b"ab");
    let replaced = as_owner(|owner| owner.cluster_uid = Some("uid-2".into()));
    assert!(matches!(refusal(&log, &replaced), StateError::OtherCluster { .. }));
}

#[test]
fn a_newer_format_is_refused() {
    let log = log_with_state();
    let mut newer = Process::new(&log, &Settings { format: 2, ..settings(Delivery::ExactlyOnce) }, 3);
    newer.open().unwrap();
    newer.snapshot(b"new").unwrap();
    let error = refusal(&log, &settings(Delivery::ExactlyOnce));
    assert!(matches!(error, StateError::Newer { found: 2, supported: 1, .. }), "{error}");
}

#[test]
fn any_missing_or_altered_message_is_a_loss_and_gives_way_to_an_empty_state() {
    for (key, value) in log_with_state().state().into_iter().filter(|(key, _)| key != b"barrier") {
        let mut altered = value.clone();
        altered[value.len() / 2] ^= 1;
        for damage in [None, Some(&altered[..]), Some(&value[..value.len() - 1]), Some(b"garbage")] {
            for delivery in DELIVERIES {
                let log = log_with_state();
                log.write_state(&key, damage);
                let found = inspect(&settings(delivery), Depth::Whole, &mut log.client(delivery));
                assert!(matches!(found, Err(Error::State(StateError::Damaged { .. }))));

                let restored = Process::new(&log, &settings(delivery), 3).open().unwrap();
                assert_eq!((&restored.state[..], restored.loss), (&b""[..], Some(Loss { since: None })));
                assert_eq!(log.state().len(), 2, "only the barrier and an empty head remain");
            }
        }
    }
}

#[test]
fn a_reset_frees_the_topic_for_a_replaced_cluster_but_spares_another_lease() {
    let log = log_with_state();
    let laptop = as_owner(|owner| owner.lease = "default/kubeweir".into());
    let refused = reset(&laptop, 2, &mut log.client(laptop.delivery));
    assert!(matches!(refused, Err(Error::State(StateError::OtherLease { .. }))));

    let replaced = as_owner(|owner| owner.cluster_uid = Some("uid-2".into()));
    reset(&replaced, 3, &mut log.client(replaced.delivery)).unwrap();
    assert_eq!(Process::new(&log, &laptop, 4).open().unwrap().state, b"");
}

#[test]
fn a_reset_under_a_name_that_has_no_state_is_no_success() {
    let (log, settings) = (ModelLog::new(), settings(Delivery::ExactlyOnce));
    for id in [1, 2] {
        let refused = reset(&settings, id, &mut log.client(settings.delivery));
        assert!(matches!(refused, Err(Error::State(StateError::Empty { .. }))), "{refused:?}");
    }
}

#[test]
fn a_reset_knows_its_lease_to_guard_the_state_only_where_both_uids_agree() {
    let log = log_with_state();
    let provenance = |uid: Option<&str>| {
        let settings = as_owner(|owner| owner.cluster_uid = uid.map(str::to_owned));
        target(&settings, &mut log.client(settings.delivery)).unwrap().provenance
    };
    assert_eq!([provenance(Some("uid-1")), provenance(None)], [Provenance::ThisCluster, Provenance::Unknown]);
    assert!(matches!(provenance(Some("uid-2")), Provenance::OtherCluster(_)));
    log.write_state(b"head/ffffffff-00000000-00000000", Some(b"garbage"));
    assert_eq!(provenance(Some("uid-1")), Provenance::Unknown);
}

#[test]
fn a_commit_of_nothing_shows_a_reset_that_the_writer_is_alive() {
    let (log, settings) = (ModelLog::new(), settings(Delivery::ExactlyOnce));
    let mut process = Process::opened(&log, settings.delivery, 1);
    let before = target(&settings, &mut log.client(settings.delivery));
    assert_eq!(process.commit(), Ok(0));
    assert_ne!(target(&settings, &mut log.client(settings.delivery)), before);
}

#[test]
fn a_standbys_check_reads_only_the_end_of_the_state() {
    let (log, settings) = (log_with_state(), settings(Delivery::ExactlyOnce));
    let mut process = Process::opened(&log, settings.delivery, 2);
    (0..50).for_each(|_| _ = process.publish(b"+").unwrap());
    let reads = |depth| {
        let (mut broker, reads) = (log.client(settings.delivery), std::rc::Rc::new(std::cell::Cell::new(0)));
        let counter = reads.clone();
        broker.inject(move |call| {
            counter.update(|reads| reads + u32::from(call == Call::Read));
            None
        });
        assert_eq!(inspect(&settings, depth, &mut broker), Ok(true));
        reads.get()
    };
    assert_eq!([reads(Depth::Head), reads(Depth::Whole)], [1, 2]);
}
