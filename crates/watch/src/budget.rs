//! What all the watches of one resource may use between them, however many namespaces they are in.
//!
//! Each resource has a budget of its own. So context, which the engine always reads, never waits behind records that
//! wait for it, and a long list of Events holds up no other kind. Watches that wait are served in order.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A connection of its own is the fastest. The watches past these share connections.
pub(crate) const OWN_CONNECTIONS: usize = 4;
/// Each holds a whole page, here and in the server.
pub(crate) const LISTS_AT_ONCE: usize = 4;
/// Probes and watches that have no answer yet. The server turns a client away when a few hundred of its requests wait.
const OPENINGS_AT_ONCE: usize = 24;
/// Of the batches that have been handed on and not yet taken.
const QUEUED_BYTES: usize = 8 << 20;

/// A part of a budget, which goes back when this is dropped.
pub(crate) type Share = OwnedSemaphorePermit;

#[derive(Debug, Clone)]
pub(crate) struct Budget {
    own_connections: Arc<Semaphore>,
    lists: Arc<Semaphore>,
    openings: Arc<Semaphore>,
    queued_bytes: Arc<Semaphore>,
}

impl Budget {
    pub(crate) fn new() -> Self {
        let [own_connections, lists, openings, queued_bytes] =
            [OWN_CONNECTIONS, LISTS_AT_ONCE, OPENINGS_AT_ONCE, QUEUED_BYTES].map(Semaphore::new).map(Arc::new);
        Self { own_connections, lists, openings, queued_bytes }
    }

    pub(crate) fn own_connection(&self) -> Option<Share> {
        self.own_connections.clone().try_acquire_owned().ok()
    }

    pub(crate) async fn list(&self) -> Share {
        take(&self.lists, 1).await
    }

    pub(crate) async fn opening(&self) -> Share {
        take(&self.openings, 1).await
    }

    /// A batch that is larger than the whole budget takes all of it.
    pub(crate) async fn queue(&self, bytes: usize) -> Share {
        take(&self.queued_bytes, bytes.min(QUEUED_BYTES) as u32).await
    }
}

async fn take(from: &Arc<Semaphore>, count: u32) -> Share {
    from.clone().acquire_many_owned(count).await.expect("a budget is never closed")
}
