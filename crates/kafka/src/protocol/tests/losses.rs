//! Kafka loses what it had acknowledged.

use super::*;
use crate::model::{Call, Fault};
use crate::protocol::reset;
use crate::{Error, Loss};

/// A writer that has published and audited `a`, `b` and `c` in turn, at the times 1, 2 and 3.
fn having_published(log: &ModelLog, delivery: Delivery) -> Process {
    let mut process = Process::opened(log, delivery, 1);
    for record in [b"a", b"b", b"c"] {
        process.publish(record).unwrap();
        process.writer.audit(&mut process.broker);
    }
    assert!(process.writer.is_idle());
    process
}

impl Process {
    /// Looks, is let to fence, and stores what it found.
    fn notice(&mut self) -> Option<Loss> {
        self.writer.audit(&mut self.broker);
        assert_eq!(self.commit(), Err(Stall::AwaitingLease), "it did not notice, or did not wait for the Lease");
        self.writer.lease_renewed();
        self.commit().unwrap();
        self.writer.take_loss()
    }

    fn mend(&mut self, state: &[u8]) {
        self.push(b"!", StateChange::Mended(state.to_vec()));
        self.commit().unwrap();
        assert!(self.writer.is_idle());
    }
}

fn next_start(log: &ModelLog, delivery: Delivery) -> (Vec<u8>, Option<Loss>) {
    let restored = Process::new(log, &settings(delivery), 9).open().unwrap();
    (restored.state, restored.loss)
}

#[test]
fn lost_records_are_dated_by_the_last_audit_that_they_followed() {
    for (delivery, (lost, since)) in each_delivery([(1, Some(2)), (2, Some(1)), (3, None)]) {
        let log = ModelLog::new();
        let mut process = having_published(&log, delivery);
        log.lose_tails(lost, 0);
        assert_eq!(process.notice(), Some(Loss { since }));
        process.mend(b"abc");
        assert_eq!(next_start(&log, delivery), (b"abc".to_vec(), None));
    }
}

#[test]
fn a_loss_shows_in_where_the_next_commit_lands() {
    for (delivery, (records, state)) in each_delivery([(1, 0), (0, 3)]) {
        let log = ModelLog::new();
        let mut process = having_published(&log, delivery);
        log.lose_tails(records, state);
        assert_eq!(process.publish(b"defg"), Ok(1));
        assert_eq!(process.publish(b"h"), Err(Stall::AwaitingLease));
        process.writer.lease_renewed();
        assert_eq!(process.commit(), Ok(1));
        assert_eq!(process.writer.take_loss(), Some(Loss { since: Some(if records > 0 { 2 } else { 4 }) }));
        process.mend(b"abcdefgh");
        assert!(published(&log).ends_with(b"defgh!"));
        assert_eq!(next_start(&log, delivery), (b"abcdefgh".to_vec(), None));
    }
}

#[test]
fn a_loss_is_found_though_another_writer_has_filled_the_partition_again() {
    let log = ModelLog::new();
    let mut process = having_published(&log, Delivery::ExactlyOnce);
    log.lose_tails(2, 0);
    (0..5).for_each(|_| log.write_record(b"other", b"."));
    assert_eq!(process.notice(), Some(Loss { since: Some(1) }));
}

#[test]
fn the_marker_of_an_abort_does_not_stand_in_for_a_lost_record() {
    let log = ModelLog::new();
    let mut process = having_published(&log, Delivery::ExactlyOnce);
    process.publish(b"d").unwrap();
    log.lose_tails(1, 0);
    log.write_marker();
    process.publish(b"e").unwrap();
    assert_eq!(process.notice(), Some(Loss { since: Some(3) }));
}

#[test]
fn a_clean_election_and_other_writers_are_no_loss() {
    let log = ModelLog::new();
    let mut process = having_published(&log, Delivery::ExactlyOnce);
    log.write_record(b"other", b".");
    log.lose_tails(0, 0);
    process.writer.audit(&mut process.broker);
    assert_eq!((process.publish(b"d"), process.writer.take_loss()), (Ok(1), None));
}

#[test]
fn any_lost_tail_of_the_state_and_a_new_topic_are_mended_from_memory_with_no_litter() {
    for (delivery, lost) in each_delivery((1..16).map(Some).chain([None])) {
        let log = ModelLog::new();
        Process::opened(&log, delivery, 7).publish(b"").unwrap();
        let mut process = having_published(&log, delivery);
        match lost {
            Some(offsets) => _ = log.lose_tails(0, offsets),
            None => log.replace_state_topic(),
        }
        assert_eq!(process.notice(), Some(Loss { since: Some(3) }), "{delivery:?}, {lost:?}");
        process.mend(b"abc");
        assert_eq!(log.state().len(), 3, "a barrier, a chunk and a head: {delivery:?}, {lost:?}");
        assert_eq!(next_start(&log, delivery), (b"abc".to_vec(), None));
    }
}

#[test]
fn a_writer_that_ends_before_it_has_told_of_a_loss_leaves_that_to_the_next() {
    for (delivery, (state_lost, state)) in each_delivery([(0, &b"abcd"[..]), (4, b"")]) {
        let log = ModelLog::new();
        let mut process = having_published(&log, delivery);
        log.lose_tails(1, state_lost);
        process.notice();
        process.publish(b"d").unwrap();
        for _ in 0..2 {
            assert_eq!(next_start(&log, delivery), (state.to_vec(), Some(Loss { since: Some(2) })));
        }
    }
}

#[test]
fn an_answer_to_one_loss_does_not_stand_for_a_later_one() {
    let log = ModelLog::new();
    let mut process = having_published(&log, Delivery::ExactlyOnce);
    log.lose_tails(1, 0);
    process.notice();
    log.lose_tails(1, 0);
    assert_eq!(process.notice(), Some(Loss { since: Some(1) }));
    process.mend(b"abc");
    assert_eq!(next_start(&log, Delivery::ExactlyOnce).1, Some(Loss { since: Some(1) }));
}

#[test]
fn nothing_is_mended_over_a_later_writers_head_or_a_reset() {
    for (delivery, is_reset) in each_delivery([false, true]) {
        let log = ModelLog::new();
        let mut old = having_published(&log, delivery);
        log.lose_tails(1, 4);
        old.writer.audit(&mut old.broker);
        match is_reset {
            true => reset(&settings(delivery), 2, &mut log.client(delivery)).unwrap(),
            false => drop(Process::opened(&log, delivery, 2)),
        }
        let before = log.state();
        old.writer.lease_renewed();
        assert_eq!(old.commit(), Err(Stall::Superseded));
        assert_eq!((log.state(), old.writer.take_loss()), (before, Some(Loss { since: None })));
    }
}

#[test]
fn a_commit_in_doubt_whose_head_is_lost_is_sent_again() {
    let log = ModelLog::new();
    let mut process = having_published(&log, Delivery::ExactlyOnce);
    let mut fault = Some(Fault::Unknown);
    process.broker.inject(move |call| fault.take_if(|_| call == Call::Commit));
    assert!(matches!(process.publish(b"d"), Err(Stall::Failed(Error::Unreachable { .. }))));
    log.lose_tails(1, 3);
    process.writer.lease_renewed();
    assert_eq!(process.commit(), Ok(1));
    assert_eq!((published(&log), process.writer.take_loss()), (b"abcd".to_vec(), Some(Loss { since: Some(3) })));
}

fn each_delivery<T: Copy>(cases: impl IntoIterator<Item = T>) -> impl Iterator<Item = (Delivery, T)> {
    cases.into_iter().flat_map(|case| DELIVERIES.map(|delivery| (delivery, case)))
}
