//! What Kafka has acknowledged, held against what it has later, to notice when it loses some.
//!
//! A partition never gets shorter, unless a replica that was behind is made its leader or the topic is created anew.
//! Either shows in its end, in where the next message lands, or in its topic's id. Other writers can fill a shared
//! partition up again before anyone looks, so its latest message is remembered too, and sought after each election.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Broker;
use crate::{Delivery, Settings};

/// A partition of one of the record topics, or of the state topic, which is numbered after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub topic: usize,
    pub index: i32,
}

/// Where acknowledged messages went.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub partition: Partition,
    pub offsets: Range<u64>,
}

/// How far a partition reaches, counting transactions that are open.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub partition: Partition,
    pub topic_id: u128,
    /// It rises with every election.
    pub leader_epoch: Option<u32>,
    pub end: u64,
}

/// A message that can be found again without the right to read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Landmark {
    pub offset: u64,
    pub timestamp: i64,
}

#[derive(Clone, Copy, Debug)]
pub enum Wanted {
    /// The first of the messages with the latest timestamp.
    Latest,
    /// The first message with this timestamp or a later one.
    FirstSince(i64),
}

/// What has been lost, as far as the ledger can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shortfall {
    pub(super) includes_state: bool,
    /// The records that tell of changes before this time are all still there. 0 if that is not known of any.
    pub(super) since: i64,
}

#[derive(Debug)]
pub(super) struct Ledger {
    state: Partition,
    partitions: BTreeMap<Partition, Account>,
    /// For each partition that has lost messages, an offset from which all that it had are gone.
    cuts: BTreeMap<Partition, u64>,
    /// Oldest first, and further apart the older they are: a few dozen after a year.
    checkpoints: Vec<Checkpoint>,
    audits: u64,
    /// The partitions that have had messages since the last commit, and where those end.
    in_transaction: BTreeMap<Partition, u64>,
    /// Whether the end of a transaction takes an offset in each of its partitions, as it does in Kafka. That is seen
    /// in the state topic, where nobody else writes.
    has_markers: bool,
    is_transactional: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Account {
    /// The partition is known to have reached this far.
    end: u64,
    /// A commit's marker follows this offset, if there are markers. It is written late, but before the next message.
    committed_to: Option<u64>,
    topic_id: u128,
    leader_epoch: Option<u32>,
    proof: Proof,
}

/// While `landmark` is in its place, so is all before `end`. An empty partition needs no landmark.
#[derive(Clone, Copy, Debug, Default)]
struct Proof {
    end: u64,
    landmark: Option<Landmark>,
}

/// The record partitions at one moment, which can later be shown to have lost nothing from before it.
#[derive(Debug)]
struct Checkpoint {
    audit: u64,
    told_until: i64,
    proofs: BTreeMap<Partition, Proof>,
}

impl Ledger {
    pub(super) fn new(settings: &Settings) -> Self {
        let (state, is_transactional) = (settings.state_partition(), settings.delivery == Delivery::ExactlyOnce);
        let (partitions, cuts, checkpoints, in_transaction) = Default::default();
        Self { state, partitions, cuts, checkpoints, audits: 0, in_transaction, has_markers: false, is_transactional }
    }

    pub(super) fn has_loss(&self) -> bool {
        !self.cuts.is_empty()
    }

    /// Whatever is sent to the state topic from now on lands at or after this offset.
    pub(super) fn state_end(&self) -> u64 {
        self.partitions.get(&self.state).map_or(0, |account| account.end)
    }

    pub(super) fn take_receipts(&mut self, broker: &mut impl Broker) {
        for Receipt { partition, offsets } in broker.take_receipts() {
            let account = self.account(partition);
            let (end, committed_to) = (account.end, account.committed_to.take());
            self.has_markers |= self.is_transactional && partition == self.state && end > 0 && offsets.start > end;
            // Otherwise the marker of a later abort could stand in for the last record that is lost.
            if self.has_markers && committed_to == Some(offsets.start) {
                self.cut(partition, offsets.start - 1);
            }
            self.reach(partition, offsets.start).end = offsets.end;
            self.in_transaction.insert(partition, offsets.end);
        }
    }

    /// Takes the receipts of a transaction that has just committed.
    pub(super) fn note_commit(&mut self, broker: &mut impl Broker) {
        self.take_receipts(broker);
        for (partition, end) in std::mem::take(&mut self.in_transaction) {
            self.account(partition).committed_to = Some(end);
        }
    }

    /// For a loss that shows in the state topic's messages.
    pub(super) fn note_lost_state(&mut self) {
        self.cut(self.state, 0);
    }

    /// Asks the brokers what they have. No message may be on its way. `told_until` is that of the last commit.
    pub(super) fn audit(&mut self, told_until: i64, broker: &mut impl Broker) {
        let extents = broker.extents();
        let mut elected = Vec::new();
        for &Extent { partition, topic_id, leader_epoch, end } in &extents {
            let account = self.reach(partition, end);
            let old_id = std::mem::replace(&mut account.topic_id, topic_id);
            match account.proof.landmark {
                Some(landmark) if leader_epoch.is_none() || leader_epoch != account.leader_epoch => {
                    elected.push((partition, landmark));
                }
                _ => account.leader_epoch = leader_epoch,
            }
            if old_id != topic_id && old_id != 0 && topic_id != 0 {
                self.cut(partition, 0);
            }
        }
        for (partition, landmark, found) in seek(&elected, broker) {
            // Retention and compaction move the answer forward. Only other messages in its place move it back.
            if found.offset <= landmark.offset && found.timestamp != landmark.timestamp {
                self.cut(partition, landmark.offset);
            }
            let extent = extents.iter().find(|extent| extent.partition == partition);
            self.account(partition).leader_epoch = extent.and_then(|extent| extent.leader_epoch);
        }
        if !self.has_loss() && !extents.is_empty() {
            self.add_checkpoint(&extents, told_until, broker);
            tracing::debug!(partitions = extents.len(), "Kafka has all that it acknowledged");
        }
    }

    /// Says what was lost, if anything was, and takes the partitions as they are from now on.
    pub(super) fn settle(&mut self, told_until: i64, broker: &mut impl Broker) -> Option<Shortfall> {
        let mut cuts = Some(std::mem::take(&mut self.cuts)).filter(|cuts| !cuts.is_empty())?;
        let includes_state = cuts.remove(&self.state).is_some();
        let since = if cuts.is_empty() { told_until } else { self.date(&cuts, broker) };
        // The gap that tells of this loss can be lost in its turn, and the next one must then reach back as far.
        self.checkpoints.iter_mut().for_each(|checkpoint| checkpoint.told_until = checkpoint.told_until.min(since));
        Some(Shortfall { includes_state, since })
    }

    /// The time of the latest checkpoint from which these record partitions have lost nothing, or 0.
    fn date(&mut self, cuts: &BTreeMap<Partition, u64>, broker: &mut impl Broker) -> i64 {
        let intact = self.checkpoints.iter().rposition(|checkpoint| checkpoint.survives(cuts, broker));
        for checkpoint in &mut self.checkpoints[intact.map_or(0, |intact| intact + 1)..] {
            checkpoint.proofs.retain(|partition, _| !cuts.contains_key(partition));
        }
        intact.map_or(0, |intact| self.checkpoints[intact].told_until)
    }

    fn add_checkpoint(&mut self, extents: &[Extent], told_until: i64, broker: &mut impl Broker) {
        let has_grown = |extent: &&Extent| self.partitions[&extent.partition].proof.end != extent.end;
        let grown = extents.iter().filter(|extent| extent.partition != self.state).filter(has_grown);
        let wanted: Vec<_> = grown.map(|extent| (extent.partition, Wanted::Latest)).collect();
        for (partition, landmark) in if wanted.is_empty() { Vec::new() } else { broker.landmarks(&wanted) } {
            let account = self.account(partition);
            account.proof = Proof { end: account.end, landmark: Some(landmark) };
        }
        let proven = self.partitions.iter().filter(|(_, account)| account.proof.end == account.end);
        let proofs = proven.map(|(partition, account)| (*partition, account.proof)).collect();
        let audit = self.audits;
        self.audits += 1;
        self.checkpoints.retain(|old| audit - old.audit < 4 << old.audit.trailing_zeros().min(60));
        self.checkpoints.push(Checkpoint { audit, told_until, proofs });
    }

    /// Notes that the partition ends at `end` just now.
    fn reach(&mut self, partition: Partition, end: u64) -> &mut Account {
        if end < std::mem::replace(&mut self.account(partition).end, end) {
            self.cut(partition, end);
        }
        self.account(partition)
    }

    fn cut(&mut self, partition: Partition, offset: u64) {
        self.cuts.entry(partition).and_modify(|cut| *cut = offset.min(*cut)).or_insert(offset);
        self.in_transaction.remove(&partition);
        let account = self.account(partition);
        (account.proof, account.committed_to) = Default::default();
    }

    fn account(&mut self, partition: Partition) -> &mut Account {
        self.partitions.entry(partition).or_default()
    }
}

impl Checkpoint {
    /// Whether each partition in `cuts` still has all that it had at this checkpoint.
    fn survives(&self, cuts: &BTreeMap<Partition, u64>, broker: &mut impl Broker) -> bool {
        let mut landmarks = Vec::new();
        for (partition, cut) in cuts {
            let Some(proof) = self.proofs.get(partition).filter(|proof| proof.end <= *cut) else { return false };
            landmarks.extend(proof.landmark.map(|landmark| (*partition, landmark)));
        }
        let is_in_place = |(_, landmark, found): &(_, Landmark, Landmark)| found.timestamp == landmark.timestamp;
        seek(&landmarks, broker).into_iter().filter(is_in_place).count() == landmarks.len()
    }
}

/// Each landmark that the brokers answer for, with what they find by its timestamp.
fn seek(landmarks: &[(Partition, Landmark)], broker: &mut impl Broker) -> Vec<(Partition, Landmark, Landmark)> {
    if landmarks.is_empty() {
        return Vec::new();
    }
    let wanted: Vec<_> = landmarks.iter().map(|&(at, landmark)| (at, Wanted::FirstSince(landmark.timestamp))).collect();
    let found: BTreeMap<_, _> = broker.landmarks(&wanted).into_iter().collect();
    landmarks.iter().filter_map(|&(at, landmark)| Some((at, landmark, *found.get(&at)?))).collect()
}
