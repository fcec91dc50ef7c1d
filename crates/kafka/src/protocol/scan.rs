//! Reading the state topic: no more of it than is live, and provably to its end.

use super::Broker;
use crate::state::{BARRIER_KEY, Head, Replica};
use crate::{Error, Settings, StateError};

/// How far from the end to look for a head at first, and by what factor to widen the search.
const TAIL_OFFSETS: u64 = 8;
/// A broker holds each read briefly when there is nothing new, so these span some seconds.
const BARRIER_READS: usize = 200;

/// A read of the state topic that can be carried on.
#[derive(Debug)]
pub(super) struct Scan {
    pub(super) replica: Replica,
    from: u64,
    next: u64,
}

impl Scan {
    pub(super) fn from(offset: u64, broker: &mut impl Broker) -> Result<Self, Error> {
        let mut scan = Self { replica: Replica::default(), from: offset, next: offset };
        scan.catch_up(broker)?;
        Ok(scan)
    }

    /// Reads just enough of the end to hold a head, if there is one.
    pub(super) fn tail(broker: &mut impl Broker) -> Result<Self, Error> {
        let end = broker.end_offset()?;
        let mut span = TAIL_OFFSETS;
        loop {
            let scan = Self::from(end.saturating_sub(span), broker)?;
            if scan.replica.has_head() || scan.from == 0 {
                return Ok(scan);
            }
            span = span.saturating_mul(TAIL_OFFSETS);
        }
    }

    /// Reads all of the live state and refuses what is not ours to use, without disturbing its writer. Where the
    /// state is damaged, it reads the whole topic.
    pub(super) fn inspect(settings: &Settings, broker: &mut impl Broker) -> Result<Self, Error> {
        let scan = Self::tail(broker)?;
        let start = match scan.own_head(settings) {
            Ok(None) => return Ok(scan),
            Ok(Some(head)) => head.read_from,
            Err(Error::State(StateError::Damaged { .. })) => 0,
            Err(refusal) => return Err(refusal),
        };
        scan.reaching_back_to(start, broker)?.widened_if_damaged(settings, broker)
    }

    /// A topic that was copied has other offsets than its head names, and is whole all the same. Of one that is
    /// damaged, every key has to be known, to be removed.
    pub(super) fn widened_if_damaged(self, settings: &Settings, broker: &mut impl Broker) -> Result<Self, Error> {
        match self.verified_head(settings) {
            Err(Error::State(StateError::Damaged { .. })) => self.reaching_back_to(0, broker),
            verified => verified.map(|_| self),
        }
    }

    fn reaching_back_to(self, start: u64, broker: &mut impl Broker) -> Result<Self, Error> {
        if start >= self.from {
            return Ok(self);
        }
        drop(self);
        Self::from(start, broker)
    }

    /// The head, provided that the state is whole and ours.
    pub(super) fn verified_head(&self, settings: &Settings) -> Result<Option<Head>, Error> {
        let head = self.own_head(settings)?;
        if let Some(head) = &head {
            self.replica.verify(head, settings)?;
        }
        Ok(head)
    }

    /// Fences every other writer, and then reads whatever they committed.
    ///
    /// The end that a `read_committed` reader sees stops at any transaction whose marker is not yet written, so
    /// only the sight of a later message proves that nothing is missing. `barrier` must never have been used before.
    pub(super) fn fence(&mut self, barrier: &[u8], settings: &Settings, broker: &mut impl Broker) -> Result<(), Error> {
        broker.connect()?;
        broker.begin()?;
        broker.send_state(BARRIER_KEY, Some(barrier))?;
        broker.commit()?;
        for _ in 0..BARRIER_READS {
            if self.catch_up_to(Some(barrier), broker)? {
                return Ok(());
            }
        }
        Err(Error::OpenTransaction { topic: settings.state_topic.clone() })
    }

    /// The head, provided that it is ours.
    pub(super) fn own_head(&self, settings: &Settings) -> Result<Option<Head>, Error> {
        let head = self.replica.head(settings)?;
        if let Some(head) = &head {
            head.check_owner(&settings.owner, &settings.state_topic)?;
        }
        Ok(head)
    }

    fn catch_up(&mut self, broker: &mut impl Broker) -> Result<(), Error> {
        self.catch_up_to(None, broker).map(|_| ())
    }

    /// Reads to the end, and says whether `barrier` was on the way.
    fn catch_up_to(&mut self, barrier: Option<&[u8]>, broker: &mut impl Broker) -> Result<bool, Error> {
        let mut seen = false;
        self.next = broker.read(self.next, &mut |key, value| match key {
            BARRIER_KEY => seen |= value == barrier,
            _ => self.replica.apply(key, value),
        })?;
        Ok(seen)
    }
}
