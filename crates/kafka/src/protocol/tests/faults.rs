use fastrand::Rng;

use super::*;
use crate::Error;
use crate::model::{Call, Fault};

fn fail_once(process: &mut Process, at: Call, fault: Fault) {
    let mut fault = Some(fault);
    process.broker.inject(move |call| fault.take_if(|_| call == at));
}

#[test]
fn a_slow_or_aborted_commit_goes_through_once_and_needs_no_lease_renewal() {
    for fault in [Fault::Slow, Fault::Fail] {
        let log = ModelLog::new();
        let mut process = Process::opened(&log, Delivery::ExactlyOnce, 1);
        fail_once(&mut process, Call::Commit, fault);
        assert!(matches!(process.publish(b"ab"), Err(Stall::Failed(_))));
        assert_eq!(process.commit(), Ok(1));
        assert_eq!(published(&log), b"ab");
    }
}

#[test]
fn after_an_unknown_outcome_or_a_refusal_the_writer_awaits_the_lease_and_repeats_nothing() {
    for fault in [Fault::Unknown, Fault::Refuse] {
        let log = ModelLog::new();
        let mut process = Process::opened(&log, Delivery::ExactlyOnce, 1);
        fail_once(&mut process, Call::Commit, fault);
        assert!(matches!(process.publish(b"ab"), Err(Stall::Failed(_))));
        assert_eq!(process.publish(b"c"), Err(Stall::AwaitingLease));
        process.writer.lease_renewed();
        assert_eq!([process.commit(), process.commit()], [Ok(1), Ok(1)]);
        assert_eq!(published(&log), b"abc");
    }
}

#[test]
fn batches_that_were_cut_for_a_higher_limit_do_not_halt_publishing_for_good() {
    let log = ModelLog::new();
    let mut process = Process::opened(&log, Delivery::ExactlyOnce, 1);
    log.limit_messages(2000);
    fail_once(&mut process, Call::Commit, Fault::Refuse);
    assert!(matches!(process.publish(b"a"), Err(Stall::Failed(_))));
    process.writer.lease_renewed();
    assert_eq!(process.commit(), Err(Stall::Superseded));
    assert_eq!(Process::new(&log, &settings(Delivery::ExactlyOnce), 2).open().unwrap().max_record_bytes, 2000);
}

#[test]
fn a_transaction_that_a_quota_timed_out_is_sent_smaller_and_then_given_more_time() {
    let log = ModelLog::new();
    let mut process = Process::opened(&log, Delivery::ExactlyOnce, 1);
    for record in b"abcdefghijklmnop" {
        process.push(&[*record], StateChange::Journal(vec![0; 200 << 10]));
    }
    fail_once(&mut process, Call::Commit, Fault::Throttle);
    assert!(matches!(process.commit(), Err(Stall::Failed(Error::Throttled { .. }))));
    assert_eq!((process.commit(), process.broker.extensions()), (Ok(4), 0));

    for _ in 0..2 {
        fail_once(&mut process, Call::Commit, Fault::Throttle);
        process.commit().unwrap_err();
    }
    process.writer.lease_renewed();
    assert_eq!((process.commit(), process.broker.extensions()), (Ok(1), 1));

    (0..8).for_each(|_| process.writer.commit_took(std::time::Duration::ZERO));
    assert_eq!(process.commit(), Ok(11), "quick commits bring the size back");
    assert_eq!(published(&log), b"abcdefghijklmnop");
}

#[test]
fn a_fenced_writer_commits_nothing_and_leaves_its_successor_alone() {
    let log = ModelLog::new();
    let mut old = Process::opened(&log, Delivery::ExactlyOnce, 1);
    let mut new = Process::opened(&log, Delivery::ExactlyOnce, 2);
    assert_eq!(old.publish(b"x"), Err(Stall::Failed(Error::Fenced)));
    old.writer.lease_renewed();
    assert_eq!(old.commit(), Err(Stall::Superseded));
    assert_eq!(new.publish(b"a"), Ok(1));
    assert_eq!(published(&log), b"a");
}

#[test]
fn what_the_predecessor_commits_just_before_it_is_fenced_is_restored() {
    let log = ModelLog::new();
    let mut old = Process::opened(&log, Delivery::ExactlyOnce, 1);
    let mut new = Process::new(&log, &settings(Delivery::ExactlyOnce), 2);
    new.broker.inject(move |call| {
        if call == Call::Connect {
            old.publish(b"late").unwrap();
        }
        None
    });
    assert_eq!(new.open().unwrap().state, b"late");
}

#[test]
fn without_transactions_a_woken_predecessor_cannot_damage_the_state() {
    let log = ModelLog::new();
    let mut old = Process::opened(&log, Delivery::AtLeastOnce, 1);
    old.publish(b"a").unwrap();
    let mut new = Process::opened(&log, Delivery::AtLeastOnce, 2);
    new.publish(b"b").unwrap();
    for _ in 0..20 {
        old.publish(b"x").unwrap();
    }
    log.compact();
    assert_eq!(restored(&log, Delivery::AtLeastOnce), b"ab");
}

/// A process that publishes the numbers from 0 in order. Its state is the numbers so far.
struct Counter {
    process: Process,
    state: Option<Vec<u8>>,
}

impl Counter {
    fn start(log: &ModelLog, delivery: Delivery, rng: &mut Rng) -> Self {
        let mut process = Process::new(log, &settings(delivery), rng.u64(..));
        let mut rng = rng.fork();
        let faults = [Fault::Fail, Fault::Unknown, Fault::Slow, Fault::Slow, Fault::Refuse, Fault::Crash];
        process.broker.inject(move |_| faults.get(rng.usize(..100)).copied());
        Self { process, state: None }
    }

    fn step(&mut self, rng: &mut Rng) -> Result<(), Stall> {
        if rng.bool() {
            self.process.writer.lease_renewed();
        }
        let Some(state) = &mut self.state else {
            self.state = Some(self.process.open()?.state);
            return Ok(());
        };
        let numbers = [state.len() as u8, state.len() as u8 + 1];
        state.extend(numbers);
        let change = match rng.u8(..5) {
            0 => StateChange::Snapshot(state.clone()),
            _ => StateChange::Journal(numbers.to_vec()),
        };
        self.process.push(&numbers, change);
        self.process.commit().map(drop)
    }
}

#[test]
fn two_writers_with_faults_at_every_call_lose_nothing() {
    let mut total = 0;
    for (seed, delivery) in (0..1000).flat_map(|seed| DELIVERIES.map(|delivery| (seed, delivery))) {
        let (log, mut rng) = (ModelLog::new(), Rng::with_seed(seed));
        let mut counters = [(); 2].map(|()| Counter::start(&log, delivery, &mut rng));
        for _ in 0..100 {
            let counter = &mut counters[usize::from(rng.u8(..5) == 0)];
            let outcome = counter.step(&mut rng);
            assert!(!matches!(&outcome, Err(Stall::Failed(error)) if error.is_final()), "seed {seed}: {outcome:?}");
            if outcome == Err(Stall::Superseded) || counter.process.broker.has_crashed() {
                *counter = Counter::start(&log, delivery, &mut rng);
            }
            if rng.u8(..10) == 0 {
                log.compact();
            }
        }

        let state = restored(&log, delivery);
        assert!(state.iter().copied().eq(0..state.len() as u8), "seed {seed}, {delivery:?}");
        let mut records = published(&log);
        if delivery == Delivery::AtLeastOnce {
            let mut seen = std::collections::HashSet::new();
            records.retain(|number| seen.insert(*number));
            records.truncate(state.len());
        }
        assert_eq!(records, state, "seed {seed}, {delivery:?}");
        total += state.len();
    }
    assert!(total > 50_000, "the faults left room for only {total} records");
}
