//! The open watches, as the engine's input.
//!
//! After a pause or a late wake-up, changes are waiting in the sockets of watches that still call themselves current.
//! A timer that fired then could report an outage that is long over, so the engine is told that the streams were
//! interrupted until they have had time to catch up.

use std::collections::BTreeMap;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream::{self, BoxStream, SelectAll, StreamExt};
use kubeweir_engine::{Engine, StreamId};
use kubeweir_watch::Watch;
use kubeweir_wire::{Frame, Time};
use tokio::task::coop::unconstrained;

use crate::telemetry::Status;

const CATCH_UP: Duration = Duration::from_secs(1);

pub(super) struct Streams {
    /// By [`StreamId`].
    streams: Vec<Stream>,
    resources: Vec<ResourceWatches>,
    catching_up_until: Option<Time>,
}

struct Stream {
    id: StreamId,
    has_timers: bool,
    /// What the watch last said of itself.
    is_current: bool,
}

/// The watches of one resource, which share their room in the engine.
struct ResourceWatches {
    first: StreamId,
    /// Only the watches that have a batch are polled, and they take turns.
    batches: SelectAll<BoxStream<'static, (StreamId, Vec<Frame>)>>,
}

impl Streams {
    /// Starts every watch where the engine left off.
    pub(super) fn start(status: &Status, engine: &Engine) -> Self {
        let (mut streams, mut resources) = (Vec::new(), BTreeMap::new());
        for (scope, watch_status) in status.watches() {
            let id = StreamId(streams.len());
            let watch = Watch::start(status.cluster(), scope.clone(), engine.position(id), watch_status.clone());
            // Otherwise tokio would hold back all but 128 batches in one turn, and timers would fire ahead of the rest.
            let batches = stream::unfold(watch, move |mut watch| async move {
                Some(((id, unconstrained(watch.recv()).await), watch))
            });
            let new = || ResourceWatches { first: id, batches: SelectAll::new() };
            resources.entry(scope.resource).or_insert_with(new).batches.push(batches.boxed());
            streams.push(Stream { id, has_timers: !scope.resource.is_context(), is_current: false });
        }
        Self { streams, resources: resources.into_values().collect(), catching_up_until: None }
    }

    /// Hands the engine what has arrived, as far as it has room. Ready if there was anything.
    pub(super) fn poll_into(&mut self, engine: &mut Engine, now: Time, cx: &mut Context<'_>) -> Poll<()> {
        let mut arrived = Poll::Pending;
        for resource in &mut self.resources {
            while engine.has_room(resource.first)
                && let Poll::Ready(Some((id, frames))) = resource.batches.poll_next_unpin(cx)
            {
                let stream = &mut self.streams[id.0];
                let withhold_current = stream.has_timers && self.catching_up_until.is_some();
                arrived = Poll::Ready(());
                for frame in frames {
                    match frame {
                        Frame::Current => stream.is_current = true,
                        Frame::Interrupted | Frame::Denied | Frame::ListStart(_) => stream.is_current = false,
                        _ => {}
                    }
                    if !(withhold_current && matches!(frame, Frame::Current)) {
                        engine.accept(stream.id, frame, now);
                    }
                }
            }
        }
        arrived
    }

    /// Stops the timers, because nothing has been read for a while.
    pub(super) fn fall_behind(&mut self, engine: &mut Engine, now: Time) {
        if self.catching_up_until.replace(now + CATCH_UP).is_none() {
            self.tell_current_streams(engine, &Frame::Interrupted, now);
        }
    }

    /// Lets the timers run again, once it is time.
    pub(super) fn catch_up(&mut self, engine: &mut Engine, now: Time) {
        // The second test is for a clock that was set back.
        if self.catching_up_until.take_if(|until| *until <= now || until.since(now) > CATCH_UP).is_some() {
            self.tell_current_streams(engine, &Frame::Current, now);
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.catching_up_until
    }

    fn tell_current_streams(&self, engine: &mut Engine, frame: &Frame, now: Time) {
        for stream in self.streams.iter().filter(|stream| stream.has_timers && stream.is_current) {
            engine.accept(stream.id, frame.clone(), now);
        }
    }
}
