//! The body of a protobuf watch.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use kubeweir_wire::{Change, Position, Resource};
use tokio::time::Instant;

use super::response::{Chunks, ending};
use super::{Interruption, Request, Shared, State};
use crate::encode::Type;

/// A backlog goes out in chunks of about this size.
const CHUNK_BYTES: usize = 128 << 10;

/// What the rest of the server knows of a watch.
#[derive(Debug)]
pub(super) struct OpenWatch {
    pub(super) resource: Resource,
    pub(super) allows_bookmarks: bool,
    /// Each is carried out when the writes up to its position have been sent.
    pub(super) commands: VecDeque<(Position, Command)>,
}

#[derive(Clone, Debug)]
pub(super) enum Command {
    Bookmark,
    Interrupt(Interruption),
}

struct Watch {
    shared: Arc<Shared>,
    id: u64,
    resource: Resource,
    namespace: Option<String>,
    served_as: Type,
    sent: Position,
    deadline: Instant,
}

pub(super) fn open(
    shared: Arc<Shared>,
    request: &Request,
    resource: Resource,
    served_as: Type,
    fault: Option<Interruption>,
) -> Chunks {
    let namespace = request.namespace.clone();
    let mut state = shared.lock();
    let from = request.number("resourceVersion").map(|version| Position::new(version.into()));
    let sent = from.unwrap_or(state.cluster.position());
    if fault.is_none() && state.cluster.watch(resource, None, sent).is_err() {
        return ending(state.expiry.clone().unwrap_or(Interruption::Error(410)));
    }
    // A watch from no version begins with everything that exists.
    let existing = from.is_none().then(|| state.cluster.list(resource, namespace.as_deref(), 0, ""));
    let existing = existing.into_iter().flatten().flat_map(|page| page.items);

    state.watches_opened += 1;
    let id = state.watches_opened;
    let commands = fault.map(|fault| (sent, Command::Interrupt(fault))).into_iter().collect();
    state.watches.insert(id, OpenWatch { resource, allows_bookmarks: request.is_set("allowWatchBookmarks"), commands });
    drop(state);

    let watch =
        Watch { shared, id, resource, namespace, served_as, sent, deadline: Instant::now() + request.timeout() };
    let live = stream::unfold(Some(watch), |watch| async move {
        let mut watch = watch?;
        Some(match watch.next().await {
            bytes @ Interruption::Bytes(_) => (ending(bytes), Some(watch)),
            last => (ending(last), None),
        })
    });
    stream::iter(existing.map(move |body| Ok(served_as.watch_frame(Change::Added, &body))))
        .chain(live.flatten())
        .boxed()
}

impl Watch {
    /// The next bytes to send, or how the body ends.
    async fn next(&mut self) -> Interruption {
        let shared = self.shared.clone();
        let mut changed = shared.changed.subscribe();
        loop {
            if let Some(next) = self.poll(&mut shared.lock()) {
                return next;
            }
            if tokio::time::timeout_at(self.deadline, changed.changed()).await.is_err() {
                return Interruption::Close;
            }
        }
    }

    fn poll(&mut self, state: &mut State) -> Option<Interruption> {
        let commands = &mut state.watches.get_mut(&self.id)?.commands;
        let until = commands.front().map_or(state.cluster.position(), |&(position, _)| position);
        if until > self.sent {
            let Ok(writes) = state.cluster.follow(self.resource, self.namespace.as_deref(), self.sent) else {
                return Some(Interruption::Error(410));
            };
            let mut chunk = Vec::new();
            for write in writes.take_while(|write| write.position <= until) {
                // Writes that share a position stay together, since the next chunk starts after it.
                if chunk.len() >= CHUNK_BYTES && write.position > self.sent {
                    break;
                }
                chunk.extend_from_slice(&self.served_as.watch_frame(write.change, &write.body));
                self.sent = write.position;
            }
            if !chunk.is_empty() {
                return Some(Interruption::Bytes(Bytes::from(chunk)));
            }
            self.sent = until;
        }
        Some(match commands.pop_front()?.1 {
            Command::Bookmark => Interruption::Bytes(self.served_as.bookmark_frame(self.sent)),
            Command::Interrupt(interruption) => interruption,
        })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.shared.lock().watches.remove(&self.id);
    }
}
