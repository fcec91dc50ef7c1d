//! Runs a [`Machine`] against a real server. It only moves data, and does so in batches.

use std::pin::pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant, SystemTime};

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, future};
use http::Response;
use http_body_util::BodyExt;
use kube::client::Body;
use kubeweir_wire::{Frame, ListCause, Scope, Time};
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio::task::{self, AbortHandle};
use tokio::time::{sleep_until, timeout};
use tracing::{debug, warn};

use crate::budget::{Budget, Share};
use crate::outage::{Need, Reporter};
use crate::pace::Pace;
use crate::protobuf::unless_only_json;
use crate::shared::OverSharedConnection;
use crate::{Cluster, Counters, Health, Input, Machine, Permission, Request, WatchStatus};

/// A watch stops reading when its queue is full, or when the queues of its resource have used up their budget.
const QUEUED_BATCHES: usize = 3;
/// A watch that has waited this long for room is no longer current.
const STALL: Duration = Duration::from_secs(1);

/// What a driver hands on.
pub(crate) trait Batch: Sized + Send + 'static {
    fn of(frames: Vec<Frame>, raw: Vec<u8>, scope: &Scope) -> Option<Self>;
}

/// The receiving end of a driver, which stops when this is dropped.
#[derive(Debug)]
pub(crate) struct Running<B> {
    batches: mpsc::Receiver<(B, Option<Share>)>,
    _own_connection: Option<Share>,
    task: AbortHandle,
    status: WatchStatus,
}

impl<B: Batch> Running<B> {
    pub(crate) fn start(cluster: &Cluster, scope: Scope, machine: Machine, status: WatchStatus) -> Self {
        let (sender, batches) = mpsc::channel(QUEUED_BATCHES);
        let need = if scope.resource.is_context() { Need::Context } else { Need::Essential };
        let reporter = cluster.reporter(scope.to_string(), need, Permission::to_watch(&scope).grant());
        let own_connection = cluster.budget(scope.resource).own_connection();
        let (cluster, shares_connection) = (cluster.clone(), own_connection.is_none());
        let driver = Driver { cluster, scope, shares_connection, machine, sender, reporter, status: status.clone() };
        Self { batches, _own_connection: own_connection, task: tokio::spawn(driver.run()).abort_handle(), status }
    }

    pub(crate) fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<B> {
        self.batches.poll_recv(cx).map(|batch| batch.expect("a driver ends only by a panic").0)
    }

    pub(crate) fn try_recv(&mut self) -> Option<B> {
        self.batches.try_recv().ok().map(|(batch, _)| batch)
    }
}

impl<B> Drop for Running<B> {
    fn drop(&mut self) {
        self.task.abort();
        self.status.update(Health::Starting, Counters::default());
    }
}

struct Driver<B> {
    cluster: Cluster,
    scope: Scope,
    shares_connection: bool,
    machine: Machine,
    sender: mpsc::Sender<(B, Option<Share>)>,
    reporter: Reporter,
    status: WatchStatus,
}

impl<B: Batch> Driver<B> {
    async fn run(mut self) {
        let mut turn_to_list = None;
        loop {
            // The waits for a turn come before the request, whose time limit is for the server alone.
            let (mut now, mut opening) = (Instant::now(), None);
            if self.machine.deadline() <= now {
                if !self.machine.is_listing() && self.shares_connection {
                    opening = Some(self.turn_to_open().await);
                } else if self.machine.is_listing() && turn_to_list.is_none() {
                    turn_to_list = Some(self.budget().list().await);
                }
                now = Instant::now();
            }
            match self.machine.request(now) {
                Some(request) => {
                    self.exchange(&request, opening).await;
                    // A list keeps its turn to the end, since the server soon forgets the state that its pages show.
                    turn_to_list.take_if(|_| !self.machine.is_within_list() || self.machine.health().is_denied());
                }
                None => {
                    sleep_until(self.machine.deadline().into()).await;
                    self.machine.tick(Instant::now());
                    self.hand_on().await;
                }
            }
        }
    }

    /// A watch that waits long to be renewed has to say that it is no longer current.
    async fn turn_to_open(&mut self) -> Share {
        let budget = self.budget().clone();
        let mut turn = pin!(budget.opening());
        if let Ok(turn) = timeout(STALL, &mut turn).await {
            return turn;
        }
        self.machine.tick(Instant::now());
        self.hand_on().await;
        turn.await
    }

    async fn exchange(&mut self, request: &Request, opening: Option<Share>) {
        // Lists are few, and a shared connection's small window would slow them.
        let is_shared = self.shares_connection && !matches!(request, Request::Page { .. });
        let mut answer = send(self.cluster.clone(), request, &self.scope, is_shared, opening);
        let mut pace = Pace::new(is_shared, Instant::now());
        while self.machine.is_in_flight() {
            let first = tokio::time::timeout_at(self.machine.deadline().into(), answer.next()).await.ok().flatten();
            let bytes = self.read_ready(first, &mut answer, pace.batch_bytes).await;
            self.machine.tick(Instant::now());
            self.hand_on().await;
            match request {
                Request::Watch { .. } if self.machine.is_in_flight() => {
                    if let Some(next_read) = pace.after_changes(bytes, Instant::now()) {
                        sleep_until(next_read.into()).await;
                    }
                }
                Request::Page { .. } => Pace::keep_awake(Instant::now()),
                Request::Watch { .. } | Request::Probe => {}
            }
        }
    }

    /// Gives the machine all that has arrived, up to a batch, and returns its size.
    async fn read_ready(
        &mut self,
        mut first: Option<Input>,
        answer: &mut BoxStream<'static, Input>,
        batch_bytes: usize,
    ) -> usize {
        let mut bytes = 0;
        while self.machine.is_in_flight() && bytes < batch_bytes {
            let input = match first.take() {
                Some(input) => Some(input),
                // The connection is another task, which passes on one chunk each time that it runs. A yield ends only
                // once it has had its turn and the socket has been polled.
                None => tokio::select! {
                    biased;
                    input = answer.next() => input,
                    () = task::yield_now() => None,
                },
            };
            let Some(input) = input else { break };
            if let Input::Chunk(chunk) = &input {
                bytes += chunk.len();
            }
            self.machine.accept(input, Instant::now());
        }
        bytes
    }

    async fn hand_on(&mut self) {
        let health = self.machine.health();
        match &health {
            Health::Failing(failure) => self.reporter.failed(failure),
            _ => self.reporter.succeeded(),
        }
        self.status.update(health, self.machine.take_counters());

        let mut frames = self.machine.take_frames();
        // A proof can wait. Sent alone, proofs would fill the queue of a quiet watch that nobody reads, and stall it.
        // Context has no gaps to prove the start of, and thousands of its watches would each wake the engine.
        if !self.scope.resource.is_context() && (!frames.is_empty() || self.sender.capacity() == QUEUED_BATCHES) {
            let as_time = |instant: Instant| Time::from(SystemTime::now()) - instant.elapsed();
            frames.extend(self.machine.take_complete_until().map(as_time).map(Frame::CompleteUntil));
        }
        if let Ok(share) = timeout(STALL, self.room_for(frames.iter().map(Frame::object_bytes).sum())).await {
            return self.send_batch(frames, Some(share));
        }
        // `Interrupted` must be in the queue before that is read again, or its end would pass for the present.
        self.machine.stalled(Instant::now());
        frames.extend(self.machine.take_frames());
        self.send_batch(frames, None);
        self.status.update(Health::Stalled, Counters::default());
        // That batch is outside the budget, so nothing more is read until it has been taken.
        drop(self.sender.reserve_many(QUEUED_BATCHES).await);
        self.machine.stalled(Instant::now());
        self.status.update(self.machine.health(), Counters::default());
    }

    fn budget(&self) -> &Budget {
        self.cluster.budget(self.scope.resource)
    }

    /// Waits for room for a batch besides the one that would report a stall.
    async fn room_for(&self, bytes: usize) -> Share {
        drop(self.sender.reserve_many(2).await);
        self.budget().queue(bytes).await
    }

    fn send_batch(&mut self, frames: Vec<Frame>, share: Option<Share>) {
        match frames.iter().find(|frame| matches!(frame, Frame::ListStart(_))) {
            Some(Frame::ListStart(ListCause::Rewound)) => warn!(
                subject = %self.scope,
                "the API server is behind what was already seen, as after a restore from backup; listing again"
            ),
            Some(Frame::ListStart(cause)) => debug!(subject = %self.scope, ?cause, "listing"),
            _ => {}
        }
        if let Some(batch) = B::of(frames, self.machine.take_raw(), &self.scope) {
            let sent = self.sender.try_send((batch, share));
            assert!(!matches!(sent, Err(TrySendError::Full(_))), "a place in the queue is always kept free");
        }
    }
}

/// A request's whole outcome. Dropping it ends the request. `opening` is given back once the answer begins.
fn send(
    cluster: Cluster,
    request: &Request,
    scope: &Scope,
    is_shared: bool,
    opening: Option<Share>,
) -> BoxStream<'static, Input> {
    let (has_objects, request) = (*request != Request::Probe, request.to_http(scope));
    let response = async move {
        let mut request = request.map_err(kube::Error::HttpError)?;
        if is_shared {
            request.extensions_mut().insert(OverSharedConnection);
        }
        let response = unless_only_json(cluster.client().send(request).await?)?;
        drop(opening);
        // Only a question that is asked after the answer has begun can tell whose it is.
        if has_objects && response.status().is_success() {
            cluster.confirm().await?;
        }
        Ok(response)
    };
    let inputs = stream::once(response).flat_map(|response| match response {
        Ok(response) => receive(response).left_stream(),
        Err(failure) => stream::once(future::ready(Input::Broken(failure))).right_stream(),
    });
    inputs.boxed()
}

fn receive(response: Response<Body>) -> impl stream::Stream<Item = Input> {
    let seconds = response.headers().get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let head = Input::Head { status: response.status().as_u16(), retry_after: seconds.map(Duration::from_secs) };
    let body = response.into_body().into_data_stream();
    let chunks = body.map(|chunk| chunk.map_or_else(|error| Input::Broken(error.into()), Input::Chunk));
    stream::iter([head]).chain(chunks).chain(stream::iter([Input::End]))
}
