//! Whether the clients may still act for their caller. They ask before they fence anyone, and before they send.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::Error;

/// Says when the last successful renewal of the Lease was *sent*, or `None` once the Lease is lost or may be.
///
/// The time of its answer would not do: a process that was frozen in between may have lost the Lease long since.
pub trait LeaseRenewals: Fn() -> Option<Instant> + Send + 'static {}

impl<F: Fn() -> Option<Instant> + Send + 'static> LeaseRenewals for F {}

/// Counts the times that the caller has taken the Lease. Another writer may have come and gone between two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct LeaseTerm(u64);

/// Shared by the caller and the thread that works for it. One that was never given a Lease asks for none.
#[derive(Clone, Default)]
pub(crate) struct Permit(Arc<Shared>);

#[derive(Default)]
struct Shared {
    is_cancelled: AtomicBool,
    lease: Mutex<(LeaseTerm, Option<Box<dyn LeaseRenewals>>)>,
}

impl Permit {
    pub(crate) fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Ordering::Relaxed)
    }

    pub(crate) fn begin_term(&self, renewals: impl LeaseRenewals) {
        let mut lease = self.lease();
        *lease = (LeaseTerm(lease.0.0 + 1), Some(Box::new(renewals)));
    }

    pub(crate) fn lease_renewed_at(&self) -> Option<Instant> {
        self.lease().1.as_ref()?()
    }

    pub(super) fn term(&self) -> LeaseTerm {
        self.lease().0
    }

    /// Passes while the caller is there.
    pub(super) fn check_caller(&self) -> Result<(), Error> {
        if self.is_cancelled() { Err(Error::Client { cause: "it is shutting down".into() }) } else { Ok(()) }
    }

    /// Passes while the caller is there, and has held the Lease throughout `term`.
    pub(super) fn check_term(&self, term: LeaseTerm) -> Result<(), Error> {
        self.check_caller()?;
        let (current, renewals) = &*self.lease();
        let is_held = *current == term && renewals.as_ref().is_none_or(|renewed_at| renewed_at().is_some());
        is_held.ok_or(Error::LeaseLost)
    }

    fn lease(&self) -> MutexGuard<'_, (LeaseTerm, Option<Box<dyn LeaseRenewals>>)> {
        self.0.lease.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").field("is_cancelled", &self.is_cancelled()).finish_non_exhaustive()
    }
}
