//! The order in which things happen: context, then windows that have ended, then frames, then timers.

use std::time::Duration;

use kubeweir_record::{Body, RecordType, Severity};
use kubeweir_wire::{Frame, LeaseMark, Position, Resource, Time};
use xxhash_rust::xxh3::xxh3_64;

use crate::context::{Context, LateFields, Patience};
use crate::digest::{Digester, Secret};
use crate::events::{Series, keep_within_limits};
use crate::inbox::{Backlog, Backlogs};
use crate::news::News;
use crate::publisher::{Draft, Observation, Publisher, cause_time};
use crate::schedule::Chore;
use crate::state::Unsaved;
use crate::stream::{Neighbours, Stream};
use crate::turn::Turn;
use crate::{Batch, Gauges, Limit, Notice, Settings, Source, Tally};

/// How often what has aged out is let go.
const SWEEP_EVERY: Duration = Duration::from_secs(60);
const NOTICE_EVERY: Duration = Duration::from_secs(60);

/// An index into [`Settings::scopes`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub usize);

#[derive(Debug)]
pub struct Engine {
    pub(crate) settings: Settings,
    /// By [`StreamId`].
    roles: Vec<Role>,
    pub(crate) streams: Vec<Stream>,
    backlogs: Backlogs,
    context: Context,
    patience: Patience,
    /// What the streams have for each other.
    news: News,
    /// Shared by all Event streams, so that repeats outlive a scope that is removed.
    pub(crate) series: Series,
    pub(crate) digester: Digester,
    pub(crate) publisher: Publisher,
    pub(crate) lease_mark: Option<LeaseMark>,
    pub(crate) unsaved: Unsaved,
    /// The stream that is served first. It moves on when one fills a batch, so that a storm starves no other.
    first_served: usize,
    heartbeat: Chore,
    sweep: Chore,
    /// When each [`Limit`] was last the subject of a notice.
    noticed: [Option<Time>; Limit::ALL.len()],
    /// The latest time that it was told.
    now: Time,
}

#[derive(Debug, Clone, Copy)]
enum Role {
    Published(usize),
    Context(usize),
}

impl Engine {
    /// A first start. `secret` keys the digests of Events, and should be random unless the input is trusted.
    pub fn new(mut settings: Settings, secret: Secret) -> Self {
        if settings.source == Source::Replay {
            (settings.snapshot_every, settings.heartbeat_every) = (None, None);
        }
        let (mut streams, mut context) = (Vec::new(), Context::new(&settings));
        let roles = settings.scopes.iter().map(|scope| match Stream::new(scope) {
            Some(stream) => {
                streams.push(stream);
                Role::Published(streams.len() - 1)
            }
            None => Role::Context(context.add_feed(scope)),
        });
        let watches_of = |resource| settings.scopes.iter().filter(|scope| scope.resource == resource).count();
        Self {
            roles: roles.collect(),
            streams,
            backlogs: std::array::from_fn(|index| Backlog::new(watches_of(Resource::ALL[index]))),
            context,
            patience: Patience::default(),
            news: News::default(),
            series: Series::new(settings.window),
            digester: Digester::new(&secret),
            publisher: Publisher::new(&settings),
            lease_mark: None,
            unsaved: Unsaved::default(),
            first_served: 0,
            heartbeat: Chore::default(),
            sweep: Chore::default(),
            noticed: [None; _],
            now: Time::default(),
            settings,
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Where the stream's watch resumes. `None` means that it must list.
    pub fn position(&self, stream: StreamId) -> Option<Position> {
        match self.roles[stream.0] {
            Role::Published(index) => self.streams[index].position(),
            Role::Context(_) => None,
        }
    }

    /// Whether the queues of the stream's resource are under the limit that they share. If not, stop reading all its
    /// streams until [`Self::advance`] has run.
    pub fn has_room(&self, stream: StreamId) -> bool {
        !self.backlogs[self.settings.scopes[stream.0].resource as usize].is_full()
    }

    /// Queues a frame that arrived at `now`.
    pub fn accept(&mut self, stream: StreamId, frame: Frame, now: Time) {
        self.now = now;
        let inbox = match self.roles[stream.0] {
            Role::Published(index) => &mut self.streams[index].inbox,
            Role::Context(index) => self.context.inbox_for_frame(index),
        };
        self.backlogs[self.settings.scopes[stream.0].resource as usize].push(inbox, frame, now);
    }

    /// Applies the queued frames and fires the timers due by `now`, until nothing is left to do or `out` is full.
    pub fn advance(&mut self, now: Time, out: &mut Batch) {
        self.now = now;
        self.absorb_context(out);
        if self.context.is_warming_up() {
            return;
        }
        self.serve_streams(out, Pace::Running);
        if !out.is_full() {
            self.beat(out);
        }
        // A storm fills every batch, and is when these matter most.
        self.sweep();
        self.enforce_limits(&mut out.tally);
    }

    /// Publishes all that is pending, however large `out` grows: held frames and folded repeats. It fires no timer.
    pub fn finish(&mut self, now: Time, out: &mut Batch) {
        self.now = now;
        self.context.absorb(&mut self.backlogs, now, &mut out.tally);
        self.serve_streams(out, Pace::Finishing);
        self.publish_folds(out);
    }

    /// As [`Self::finish`], for a caller that stores the state. Frames that still wait for the first lists of context
    /// are left to the next start, which reads them again. A rolling update often stops a leader that has just begun.
    pub fn hand_over(&mut self, now: Time, out: &mut Batch) {
        self.now = now;
        self.absorb_context(out);
        if self.context.is_warming_up() { self.publish_folds(out) } else { self.finish(now, out) }
    }

    /// When [`Self::advance`] next has something to do if no frame arrives. It may be in the past.
    pub fn next_deadline(&self) -> Option<Time> {
        if self.queued_frames(Resource::CONTEXT) > 0 {
            return Some(self.now);
        }
        if self.context.is_warming_up() {
            return self.context.warm_up_deadline().or(self.has_pending().then_some(self.now));
        }
        if self.backlogs.iter().any(Backlog::is_full) {
            return Some(self.now);
        }
        let heartbeat = self.heartbeat.due.filter(|_| self.is_current());
        let streams = self.streams.iter().filter_map(|stream| stream.next_deadline(&self.settings, self.now));
        streams.chain(self.series.next_deadline()).chain(heartbeat).chain(self.sweep.due).min()
    }

    /// The records so far tell of every change before this time, or of a gap around it.
    pub fn told_until(&self) -> Option<Time> {
        // A repeat is folded for up to a window.
        self.streams.iter().filter_map(Stream::told_until).min().map(|until| until - self.settings.window)
    }

    /// Says that published records are lost, though none from before the moment at which [`Self::told_until`] gave
    /// `since`. Every stream then publishes a gap from there, or with `None` from 1970, and new snapshots.
    pub fn declare_loss(&mut self, since: Option<Time>) {
        let since = since.unwrap_or_default();
        // No record has been published between two losses that agree in all of these.
        let moment = [self.publisher.last_seq.to_le_bytes(), cause_time(self.now), cause_time(since)];
        let loss = xxh3_64(moment.as_flattened());
        self.streams.iter_mut().for_each(|stream| stream.declare_loss(since, loss));
    }

    pub fn gauges(&self) -> Gauges {
        let queued_frames = self.queued_frames(Resource::ALL);
        let mut gauges = Gauges { queued_frames, context_objects: self.context.len(), ..Gauges::default() };
        self.series.measure(&mut gauges);
        self.streams.iter().for_each(|stream| stream.measure(&mut gauges));
        gauges
    }

    fn absorb_context(&mut self, out: &mut Batch) {
        self.context.absorb(&mut self.backlogs, self.now, &mut out.tally);
        self.spread_news();
        if self.context.is_warming_up() {
            self.context.check_warm_up(self.has_pending(), self.now, &mut out.tally);
        }
    }

    fn spread_news(&mut self) {
        for news in [&mut self.context.news, &mut self.news].into_iter().filter(|news| !news.is_empty()) {
            let news = std::mem::take(news);
            self.streams.iter_mut().for_each(|stream| stream.hear(&news));
        }
    }

    fn has_pending(&self) -> bool {
        self.series.next_deadline().is_some() || self.queued_frames(Resource::PUBLISHED) > 0
    }

    fn queued_frames(&self, resources: &[Resource]) -> usize {
        resources.iter().map(|&resource| self.backlogs[resource as usize].len()).sum()
    }

    fn publish_folds(&mut self, out: &mut Batch) {
        let (mut turn, series, _) = self.turn(out);
        series.publish_all(&mut turn);
    }

    fn serve_streams(&mut self, out: &mut Batch, pace: Pace) {
        let (first, mut backlogs, mut paused_at) = (self.first_served, self.backlogs, None);
        let (mut turn, series, streams) = self.turn(out);
        // A repeat must not join a window that has already ended.
        series.close_windows(&mut turn, pace);
        turn.others_bytes = streams.iter().map(Stream::object_bytes).sum();
        for index in (first..streams.len()).chain(0..first) {
            let (stream, neighbours) = Neighbours::split(streams, index);
            turn.others_bytes -= stream.object_bytes();
            let backlog = &mut backlogs[stream.scope.resource as usize];
            backlog.begin_turn(&mut stream.inbox);
            stream.serve(&mut turn, series, neighbours, pace);
            backlog.end_turn(&mut stream.inbox);
            turn.others_bytes += stream.object_bytes();
            if pace.must_pause(turn.out) {
                paused_at = Some(index);
                break;
            }
        }
        match paused_at {
            Some(index) => self.first_served = (index + 1) % self.streams.len(),
            None => backlogs.iter_mut().for_each(Backlog::end_round),
        }
        self.backlogs = backlogs;
        self.spread_news();
    }

    fn is_current(&self) -> bool {
        self.streams.iter().all(Stream::is_caught_up)
    }

    fn beat(&mut self, out: &mut Batch) {
        let Some(period) = self.settings.heartbeat_every else { return };
        if !self.is_current() || !self.heartbeat.take_if_due(period, self.now) {
            return;
        }
        let is_watched = |resource: &&Resource| self.streams.iter().any(|stream| stream.scope.resource == **resource);
        let resources: Vec<_> = Resource::PUBLISHED.iter().filter(is_watched).map(|resource| resource.name()).collect();
        let (mut turn, _, streams) = self.turn(out);
        turn.publish(&Draft {
            record_type: RecordType::StreamHeartbeat,
            cause: &[turn.settings.instance.as_deref().unwrap_or_default().as_bytes(), &cause_time(turn.now)],
            time: None,
            severity: Severity::Info,
            object: None,
            context: kubeweir_record::Context::default(),
            late: LateFields::NONE,
            body: Body::Heartbeat(&resources),
        });
        // Stores the time until which each stream is known to be complete, which is where a later gap starts.
        streams.iter_mut().for_each(Stream::touch);
    }

    fn sweep(&mut self) {
        if self.sweep.take_if_due(SWEEP_EVERY, self.now) {
            // A backlog may still need what has been gone for a while.
            let oldest_queued = self.streams.iter().filter_map(|stream| Some(stream.inbox.head()?.1)).min();
            self.context.sweep(oldest_queued.unwrap_or(self.now));
            self.patience = Patience::default();
            self.streams.iter_mut().for_each(|stream| stream.sweep(self.now, &self.settings.limits));
        }
    }

    fn enforce_limits(&mut self, tally: &mut Tally) {
        keep_within_limits(&mut self.streams, &self.settings.limits, self.now, tally);
        for (limit, noticed) in Limit::ALL.into_iter().zip(&mut self.noticed) {
            // A large cluster deletes that many Events in the ordinary way.
            let is_news = tally.over_limit(limit) > 0 && limit != Limit::DeletedEvents;
            if is_news && noticed.is_none_or(|at| !(at..at + NOTICE_EVERY).contains(&self.now)) {
                *noticed = Some(self.now);
                tally.notify(Notice::OverLimit(limit));
            }
        }
    }

    fn turn<'a>(&'a mut self, out: &'a mut Batch) -> (Turn<'a>, &'a mut Series, &'a mut [Stream]) {
        let turn = Turn {
            settings: &self.settings,
            context: &self.context,
            digester: &mut self.digester,
            publisher: &mut self.publisher,
            patience: &mut self.patience,
            news: &mut self.news,
            out,
            now: self.now,
            seen: Observation { at: self.now, ..Observation::default() },
            is_live: false,
            may_wait: false,
            others_bytes: 0,
            has_turned_away: false,
        };
        (turn, &mut self.series, &mut self.streams)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    Running,
    /// There will be no further call, so nothing waits.
    Finishing,
}

impl Pace {
    pub(crate) fn must_pause(self, out: &Batch) -> bool {
        self == Self::Running && out.is_full()
    }
}
