//! Finding out what Kafka holds after a failure, and making good what it has lost.
//!
//! A loss is mended in two steps. The next head records it, so that a successor would tell of it too. Then the caller,
//! who still has the state in memory, answers with a snapshot of it, and that batch takes the mark off the head.

use super::{Session, Writer};
use crate::protocol::ledger::Shortfall;
use crate::protocol::scan::Scan;
use crate::protocol::{Broker, Stall};
use crate::state::Head;
use crate::{Loss, Records, StateError};

/// The losses that the feed does not tell of yet.
#[derive(Debug, Default)]
pub(super) struct Mending {
    /// When the earliest of them began, as the head has it.
    lost_since: Option<i64>,
    /// The caller has not been told of the latest.
    is_news: bool,
    /// How many times the caller has been told, less the answers that are committed.
    unanswered: usize,
    /// While the stored state is lost: the keys of what is left of it.
    lost_state_keys: Option<Vec<Vec<u8>>>,
}

impl Mending {
    pub(super) fn add_loss(&mut self, since: i64) {
        self.lost_since = Some(self.lost_since.map_or(since, |earlier| earlier.min(since)));
        self.is_news = true;
    }

    pub(super) fn lost_state_keys(&self) -> Option<&[Vec<u8>]> {
        self.lost_state_keys.as_deref()
    }

    /// What the head says once this many more answers are committed.
    pub(super) fn lost_since_after(&self, answers: usize) -> Option<i64> {
        self.lost_since.filter(|_| self.is_news || self.unanswered > answers)
    }

    pub(super) fn committed(&mut self, answers: usize, replaces_state: bool) {
        self.lost_since = self.lost_since_after(answers);
        self.unanswered = self.unanswered.saturating_sub(answers);
        self.lost_state_keys.take_if(|_| replaces_state);
    }
}

impl<R: Records> Writer<R> {
    /// Asks whether Kafka still has all that it acknowledged. If not, the next commits mend that.
    pub fn audit(&mut self, broker: &mut impl Broker) {
        if self.session == Session::Ready && self.pending.is_none() {
            self.ledger.audit(self.told_until(), broker);
            if self.ledger.has_loss() {
                self.end_session(broker);
            }
        }
    }

    /// A loss that the caller has not been told of. It answers each with one
    /// [`StateChange::Mended`](crate::StateChange::Mended), or if this writer is superseded, the next one does.
    pub fn take_loss(&mut self) -> Option<Loss> {
        let since = self.mending.lost_since.filter(|_| std::mem::take(&mut self.mending.is_news))?;
        self.mending.unanswered += 1;
        Some(Loss::since(since))
    }

    /// Whether a later writer has taken over. It only reads, so it needs no Lease.
    pub fn is_superseded(&self, broker: &mut impl Broker) -> bool {
        let scan = Scan::tail(broker);
        broker.stop_reading();
        scan.is_ok_and(|scan| self.head_unless_superseded(&scan).is_err())
    }

    /// Whether Kafka has lost something that the head does not record yet.
    pub fn has_unstored_loss(&self) -> bool {
        self.ledger.has_loss() || self.mending.lost_since != self.head.lost_since
    }

    /// The committed records tell of every change before this time, or else a committed gap does.
    pub(super) fn told_until(&self) -> i64 {
        self.head.told_until.min(self.mending.lost_since.unwrap_or(i64::MAX))
    }

    /// Connects again, and learns from the head whether the commit in doubt landed, another writer took over, or the
    /// log has gone back.
    pub(super) fn recover(&mut self, barrier: &[u8], broker: &mut impl Broker) -> Result<(), Stall> {
        let outcome = self.fence_and_compare(barrier, broker);
        if outcome == Err(Stall::Superseded) && self.settle(broker).is_some_and(|shortfall| shortfall.includes_state) {
            // The head that was found may be one from several writers ago, and all since then is published again.
            self.mending.add_loss(0);
        }
        outcome
    }

    fn fence_and_compare(&mut self, barrier: &[u8], broker: &mut impl Broker) -> Result<(), Stall> {
        let topic_limits = broker.prepare(&self.settings)?;
        self.ledger.audit(self.told_until(), broker);
        // Batches that were cut for a higher limit might never fit. A new start cuts them again.
        if topic_limits.iter().zip(&self.topic_limits).any(|(now, before)| now < before) {
            return Err(Stall::Superseded);
        }
        let mut scan = Scan::tail(broker)?;
        // Where the answer is plain already, spare the successor its fencing.
        self.head_unless_superseded(&scan)?;
        scan.fence(barrier, &self.settings, broker)?;
        self.ledger.take_receipts(broker);

        let found = self.head_unless_superseded(&scan)?;
        match &mut self.pending {
            Some(pending) if found.as_ref() == Some(&pending.plan.head) => pending.plan.head_landed(),
            Some(pending) if pending.plan.has_head_landed() => self.ledger.note_lost_state(),
            _ if found.as_ref() == Some(&self.head) || self.mending.lost_state_keys.is_some() => {}
            _ => self.ledger.note_lost_state(),
        }
        if self.settle(broker).is_some_and(|shortfall| shortfall.includes_state) {
            let keys = scan.replica.stale_keys(None).into_iter().chain(found.iter().flat_map(Head::keys));
            self.mending.lost_state_keys = Some(keys.collect());
            // The records of a commit whose head is not found are sent again, though they may be there.
            self.pending.take_if(|pending| !pending.plan.has_head_landed());
            self.pending.iter_mut().for_each(|pending| pending.replaces_state = false);
        }
        Ok(())
    }

    fn settle(&mut self, broker: &mut impl Broker) -> Option<Shortfall> {
        self.ledger.settle(self.told_until(), broker).inspect(|shortfall| self.mending.add_loss(shortfall.since))
    }

    /// The head, unless a later writer or a reset has put its own there. A log that has gone back ends in an earlier
    /// head of this writer's, in one of its predecessor's, or in none that can be read.
    fn head_unless_superseded(&self, scan: &Scan) -> Result<Option<Head>, Stall> {
        let is_earlier = |head: &Head| self.predecessor.is_some_and(|predecessor| predecessor.wrote(head));
        match scan.replica.head(&self.settings) {
            Ok(Some(head)) if head.writer == self.id || is_earlier(&head) => Ok(Some(head)),
            Ok(None) | Err(StateError::Damaged { .. }) => Ok(None),
            Ok(Some(_)) | Err(_) => Err(Stall::Superseded),
        }
    }
}
