//! What a Service remembers of its own records, to give the next ones their ids and times.
//!
//! All of it follows from the writes that made records. So a process that carries on from the stored state comes to the
//! same ids as the process before it, whether it learns of those writes from a watch or from a list.

use kubeweir_record::{Packed, Text, pack_into};
use kubeweir_wire::{Position, Time};
use xxhash_rust::xxh3::xxh3_64;

/// The latest change to a Service's endpoints.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct LastChange {
    /// The low bits of the highest resourceVersion behind any change. 0 if none is known.
    version: u64,
    /// The changes since then. They are deletions of slices, whose resourceVersions a list does not show.
    later_changes: u64,
    /// The `time` of its record.
    pub(super) time: Time,
}

impl LastChange {
    /// The change that comes next. `newest` is the highest version among the slices that it wrote.
    ///
    /// The controller dates a change of selector by the Service's creation or by its Pods' readiness, which can be days
    /// ago. So a trigger time counts only if it is not before this change.
    pub(super) fn next(self, newest: Option<Position>, trigger_time: Option<Time>, observed: Time) -> Self {
        let time = trigger_time.filter(|&time| time >= self.time).unwrap_or(observed);
        match newest.map(|position| position.get() as u64) {
            Some(version) if version > self.version => Self { version, later_changes: 0, time },
            _ => Self { later_changes: self.later_changes.wrapping_add(1), time, ..self },
        }
    }

    pub(super) fn is_known(self) -> bool {
        self.version != 0 || self.later_changes != 0
    }

    /// Tells it from the Service's other changes.
    pub(super) fn cause(self) -> [u8; 16] {
        (u128::from(self.version) << 64 | u128::from(self.later_changes)).to_le_bytes()
    }

    pub(super) fn store(self, service: Text<'_>, out: &mut Vec<u8>) {
        let [version, later_changes] = [self.version, self.later_changes].map(u64::to_le_bytes);
        pack_into(out, [service, &version, &later_changes, &self.time.as_micros().to_le_bytes()]);
    }

    /// Each Service's key and change, in the order in which they were stored. `None` stands for one that is damaged.
    pub(super) fn load_all(stored: &[u8]) -> impl Iterator<Item = Option<(Text<'_>, Self)>> {
        Packed(stored).rows().map(|[service, version, later_changes, time]| {
            let number = |bytes: Text<'_>| bytes.try_into().ok().map(u64::from_le_bytes);
            let time = Time::from_micros(number(time)?.cast_signed());
            Some((service, Self { version: number(version)?, later_changes: number(later_changes)?, time }))
        })
    }
}

/// What the id of a Service's next `service.down` is made from. 0 while the Service has a ready endpoint.
///
/// It goes by the change that left no endpoint ready. How many other changes follow before the timer fires depends on
/// the process, so they must not count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct OutageMark(pub(super) u64);

impl OutageMark {
    pub(super) fn after(self, change: LastChange, ready: usize) -> Self {
        match (ready, self.0) {
            (0, 0) => Self(xxh3_64(&change.cause())),
            (0, _) => self,
            _ => Self(0),
        }
    }

    /// The cause of a `service.down`. The mark moves on, so that a second one in the same outage has its own id.
    ///
    /// A Service that has had no slice has no change to go by, and may be found so again after a reset.
    pub(super) fn take_cause(&mut self, first_start: Time) -> [u8; 8] {
        let cause = if self.0 == 0 { first_start.as_micros().to_le_bytes() } else { self.0.to_le_bytes() };
        self.0 = xxh3_64(&cause);
        cause
    }
}
