//! One published watch: its queue, its progress, and what it knows of its resource.

use kubeweir_record::{Body, Gap, LostRoute, RecordType, Severity, Text, Workload};
use kubeweir_wire::{Change, DecodeError, Frame, Object, Position, Resource, Scope, Time};

use crate::context::{KeyFilter, LateFields};
use crate::endpoints::Services;
use crate::engine::Pace;
use crate::events::{Ledger, Series};
use crate::inbox::Inbox;
use crate::ingress::Ingresses;
use crate::news::News;
use crate::owed::Owed;
use crate::progress::{ClosedGap, Progress};
use crate::publisher::{Draft, Observation, cause_time, timestamp};
use crate::schedule::{Chore, SnapshotRound};
use crate::turn::{Applied, NotApplied, Turn};
use crate::volumes::Attachments;
use crate::{Gauges, LeftOut, Limits, Notice, Settings, StateError, Tally, stored};

/// What is known of one resource, and how a difference from it becomes records.
pub(crate) trait Tracker: std::fmt::Debug + Send {
    /// Applies a change, or with `None` an object of a list.
    fn apply(&mut self, change: Option<Change>, object: &Object, step: Step<'_, '_>) -> Result<Applied, NotApplied>;
    fn start_list(&mut self);
    /// After a list's last page, takes one more of the objects that only the whole list could decide, and returns
    /// whether that was news; `None` once all are done. The state may be committed between any two calls.
    fn settle_next(&mut self, step: &mut Step<'_, '_>) -> Option<bool>;

    fn next_timer(&self, _: &Settings) -> Option<Time> {
        None
    }
    /// Fires the next timer, which is due.
    fn fire_timer(&mut self, _: Step<'_, '_>) {}
    /// Takes note of what has changed outside it, in `namespace` or with `None` anywhere.
    fn hear(&mut self, _: &News, _namespace: Option<&str>) {}
    fn publish_snapshots(&self, _: &SnapshotRound, _: &mut Turn<'_>) {}
    fn sweep(&mut self, _now: Time, _: &Limits) {}
    fn ledger(&mut self) -> Option<&mut Ledger> {
        None
    }
    /// Adds the routes that lead to a Service.
    fn routes_to<'a>(&'a self, _namespace: Text<'_>, _service: Text<'_>, _: &mut Vec<LostRoute<'a>>) {}
    fn workload_behind(&self, _namespace: Text<'_>, _service: Text<'_>) -> Option<Workload<'_>> {
        None
    }
    fn measure(&self, gauges: &mut Gauges);
    /// Its share of [`Limits::object_bytes`].
    fn object_bytes(&self) -> usize {
        0
    }

    fn take_unsaved(&mut self) -> stored::Objects;
    fn store_all(&self, piece: &mut dyn FnMut(stored::Objects));
    fn load(&mut self, objects: stored::Objects) -> Result<(), StateError>;
    fn finish_loading(&mut self) {}
    /// Drops the stored labels and annotations that are not published. Returns whether there were any.
    fn refilter(&mut self, _: &KeyFilter) -> bool {
        false
    }
}

/// A turn, and what lies outside the tracker that takes it.
pub(crate) struct Step<'s, 't> {
    pub(crate) turn: &'s mut Turn<'t>,
    pub(crate) series: &'s mut Series,
    pub(crate) neighbours: Neighbours<'s>,
    pub(crate) first_start: Time,
}

/// The other streams.
#[derive(Clone, Copy)]
pub(crate) struct Neighbours<'a>([&'a [Stream]; 2]);

impl<'a> Neighbours<'a> {
    pub(crate) fn split(streams: &'a mut [Stream], index: usize) -> (&'a mut Stream, Self) {
        let (before, rest) = streams.split_at_mut(index);
        let (stream, after) = rest.split_first_mut().expect("the index is in range");
        (stream, Self([before, after]))
    }

    pub(crate) fn routes_to(self, namespace: Text<'_>, service: Text<'_>) -> Vec<LostRoute<'a>> {
        let mut routes = Vec::new();
        self.0.into_iter().flatten().for_each(|stream| stream.tracker.routes_to(namespace, service, &mut routes));
        routes.sort_unstable();
        routes.dedup();
        routes
    }

    /// Whether a route that [`Self::routes_to`] gives may have been removed by now.
    pub(crate) fn are_routes_late(self, namespace: Text<'_>) -> bool {
        let covers = |scope: &Scope| scope.namespace.as_ref().is_none_or(|own| own.as_bytes() == namespace);
        let mut ingresses = self.0.into_iter().flatten().filter(|stream| stream.scope.resource == Resource::Ingresses);
        ingresses.any(|stream| covers(&stream.scope) && !(stream.is_caught_up() && stream.inbox.is_empty()))
    }

    pub(crate) fn workload_behind(self, namespace: Text<'_>, service: Text<'_>) -> Option<Workload<'a>> {
        self.0.into_iter().flatten().find_map(|stream| stream.tracker.workload_behind(namespace, service))
    }
}

/// What became of the frame at the head of the queue.
enum Head {
    Applied,
    /// It waits for context.
    Held,
    /// It ends a list, which is settled an object at a time so that no batch outgrows a transaction.
    Unfinished,
}

#[derive(Debug)]
pub(crate) struct Stream {
    pub(crate) scope: Scope,
    pub(crate) inbox: Inbox,
    tracker: Box<dyn Tracker>,
    progress: Progress,
    owed: Owed,
    /// As of the last frame applied, the watch was connected and caught up.
    is_current: bool,
    has_unsaved: bool,
    snapshots: Chore,
}

impl Stream {
    /// `None` for a resource that is only context.
    pub(crate) fn new(scope: &Scope) -> Option<Self> {
        let tracker: Box<dyn Tracker> = match scope.resource {
            Resource::Events => Box::<Ledger>::default(),
            Resource::EndpointSlices => Box::new(Services::new(scope)),
            Resource::Ingresses => Box::<Ingresses>::default(),
            Resource::VolumeAttachments => Box::<Attachments>::default(),
            _ => return None,
        };
        Some(Self {
            scope: scope.clone(),
            inbox: Inbox::default(),
            tracker,
            progress: Progress::default(),
            owed: Owed::default(),
            is_current: false,
            has_unsaved: false,
            snapshots: Chore::default(),
        })
    }

    pub(crate) fn position(&self) -> Option<Position> {
        self.progress.position()
    }

    pub(crate) fn is_caught_up(&self) -> bool {
        self.is_current && !self.progress.is_listing()
    }

    /// `None` if it has published nothing, and owes nothing.
    pub(crate) fn told_until(&self) -> Option<Time> {
        let seen_until = (!self.progress.is_new()).then_some(self.progress.complete_until);
        seen_until.into_iter().chain(self.owed.gap_from()).min()
    }

    pub(crate) fn declare_loss(&mut self, since: Time, loss: u64) {
        self.owed.lose(since, loss, !self.progress.is_new());
        self.has_unsaved = true;
    }

    pub(crate) fn next_deadline(&self, settings: &Settings, now: Time) -> Option<Time> {
        self.next_work(settings, now).into_iter().chain(self.owed_gap_due(now)).min()
    }

    fn next_work(&self, settings: &Settings, now: Time) -> Option<Time> {
        if !self.inbox.is_empty() {
            return Some(self.inbox.held_until.filter(|_| !self.inbox.is_full()).unwrap_or(now));
        }
        let snapshots = if self.owed.has_snapshots() { Some(now) } else { self.snapshots.due };
        self.tracker.next_timer(settings).into_iter().chain(snapshots).min().filter(|_| self.is_caught_up())
    }

    /// Until a first list has ended, more is being missed.
    fn owed_gap_due(&self, now: Time) -> Option<Time> {
        self.owed.gap_due(now).filter(|_| !self.progress.is_new() && !self.progress.is_first_list())
    }

    /// Applies the queued frames, and then fires the timers that are due.
    pub(crate) fn serve(&mut self, turn: &mut Turn<'_>, series: &mut Series, neighbours: Neighbours<'_>, pace: Pace) {
        self.apply_frames(turn, series, neighbours, pace);
        if self.owed_gap_due(turn.now).is_some_and(|due| due <= turn.now || pace == Pace::Finishing) {
            self.publish_owed_gap(turn);
        }
        // What would cancel a timer may be among the frames that found no room. They get one call to come in.
        if self.inbox.is_empty() && self.is_caught_up() && !std::mem::take(&mut self.inbox.turned_frames_away) {
            self.progress.current_at = turn.now;
            match pace {
                Pace::Running => {
                    self.fire_timers(turn.now, turn, series, neighbours, pace);
                    self.publish_snapshots(turn);
                }
                Pace::Finishing => self.touch(),
            }
        }
    }

    fn apply_frames(&mut self, turn: &mut Turn<'_>, series: &mut Series, neighbours: Neighbours<'_>, pace: Pace) {
        while let Some((_, arrived)) = self.inbox.head() {
            // A saved stream's clock is exact. A live frame may have lain in a socket, so it goes ahead of timers.
            if turn.is_replay() {
                self.fire_timers(arrived, turn, series, neighbours, pace);
            }
            if pace.must_pause(turn.out) {
                return;
            }
            let until = arrived + turn.settings.context.wait;
            turn.may_wait = pace == Pace::Running && (arrived..until).contains(&turn.now) && !self.inbox.is_full();
            let head = self.apply_head(turn, series, neighbours);
            if std::mem::take(&mut turn.has_turned_away) {
                self.owed.pass_over(self.progress.complete_until);
            }
            match head {
                Head::Applied => _ = self.inbox.pop(),
                Head::Unfinished => {}
                Head::Held => {
                    self.inbox.held_until = Some(until);
                    return;
                }
            }
        }
    }

    fn apply_head(&mut self, turn: &mut Turn<'_>, series: &mut Series, neighbours: Neighbours<'_>) -> Head {
        let Some((frame, arrived)) = self.inbox.head() else { return Head::Applied };
        turn.seen =
            Observation { at: arrived, initial: self.progress.is_first_list(), epoch: self.progress.rewound_at };
        turn.is_live = self.is_caught_up();
        // Word of an interruption can come long after it, as when nothing was read while Kafka was away.
        if turn.is_live && matches!(frame, Frame::Changed(..) | Frame::Bookmark(_)) {
            self.progress.current_at = arrived;
        }
        let mut step = Step { turn, series, neighbours, first_start: self.progress.first_start };
        let before = self.progress;
        match frame {
            Frame::Listed(object) | Frame::Changed(_, object) => {
                let change = if let Frame::Changed(change, _) = frame { Some(*change) } else { None };
                let is_expected = object.kind.resource() == Some(self.scope.resource);
                let result = match is_expected {
                    true => self.tracker.apply(change, object, step),
                    false => Err(DecodeError::WrongKind.into()),
                };
                let applied = match result {
                    Ok(applied) => applied,
                    Err(NotApplied::Held) => return Head::Held,
                    Err(NotApplied::Undecodable(error)) => {
                        pass_over(self.scope.resource, Some(object), error, &mut turn.out.tally);
                        Applied { position: object.position().ok(), was_news: false }
                    }
                };
                match (change, applied.position) {
                    (None, _) => self.progress.listed(applied),
                    (Some(_), Some(position)) => self.progress.move_to(position),
                    (Some(_), None) => {}
                }
                turn.out.tally.count_frame(self.scope.resource);
                self.has_unsaved = true;
            }
            Frame::ListStart(cause) => {
                self.is_current = false;
                let follows_loss = self.progress.is_new() && self.owed.gap_from().is_some();
                self.progress.start_list(*cause, arrived);
                // Consumers that drop repeats by id must not take these snapshots for those of an earlier first start.
                if follows_loss && matches!(self.scope.resource, Resource::EndpointSlices | Resource::Ingresses) {
                    self.progress.rewound_at = arrived;
                }
                self.tracker.start_list();
            }
            Frame::ListEnd(position) => {
                if let Some(was_news) = self.tracker.settle_next(&mut step) {
                    self.progress.listed(Applied { position: None, was_news });
                    self.has_unsaved = true;
                    return Head::Unfinished;
                }
                if let Some(gap) = self.progress.end_list(*position, arrived) {
                    publish_gap(&self.scope, gap, &position.get().to_le_bytes(), turn);
                    turn.out.tally.notify(Notice::Gap { scope: self.scope.clone(), recovered: gap.recovered });
                }
            }
            Frame::Bookmark(position) => self.progress.move_to(*position),
            Frame::CompleteUntil(time) => {
                // Every watch has a new proof each minute. It is saved with the next commit, and is not worth its own.
                self.progress.complete_until = *time;
                return Head::Applied;
            }
            Frame::Undecodable(error) => pass_over(self.scope.resource, None, *error, &mut turn.out.tally),
            Frame::Current => self.is_current = true,
            Frame::Interrupted | Frame::Denied => self.is_current = false,
        }
        self.has_unsaved |= self.progress != before;
        Head::Applied
    }

    /// Timers run only while the stream is caught up. Otherwise a restart would report an outage that ended while
    /// nobody was watching.
    fn fire_timers(
        &mut self,
        now: Time,
        turn: &mut Turn<'_>,
        series: &mut Series,
        neighbours: Neighbours<'_>,
        pace: Pace,
    ) {
        while self.is_caught_up()
            && self.tracker.next_timer(turn.settings).is_some_and(|due| due <= now)
            && !pace.must_pause(turn.out)
        {
            turn.seen = Observation { at: now, initial: false, epoch: self.progress.rewound_at };
            self.tracker.fire_timer(Step { turn, series, neighbours, first_start: self.progress.first_start });
            self.has_unsaved = true;
        }
    }

    fn publish_owed_gap(&mut self, turn: &mut Turn<'_>) {
        let Some(from) = self.owed.take_gap(turn.now) else { return };
        turn.seen = Observation { at: turn.now, initial: false, epoch: self.progress.rewound_at };
        let gap = ClosedGap { from: from.min(turn.now), recovered: 0 };
        publish_gap(&self.scope, gap, &turn.publisher.last_seq.to_le_bytes(), turn);
        self.has_unsaved = true;
    }

    fn publish_snapshots(&mut self, turn: &mut Turn<'_>) {
        turn.seen = Observation { at: turn.now, initial: false, epoch: self.progress.rewound_at };
        while !turn.out.is_full()
            && let Some(round) = self.owed.take_snapshots(turn.now)
        {
            self.tracker.publish_snapshots(&round, turn);
            self.has_unsaved = true;
        }
        let Some(period) = turn.settings.snapshot_every else { return };
        if self.snapshots.take_if_due(SnapshotRound::interval(period), turn.now) {
            let round = self.progress.next_snapshots(period, turn.now);
            if round.until < turn.now {
                self.snapshots.due = Some(turn.now);
            }
            let last_seq = turn.publisher.last_seq;
            self.tracker.publish_snapshots(&round, turn);
            self.has_unsaved |= turn.publisher.last_seq != last_seq;
        }
    }

    pub(crate) fn hear(&mut self, news: &News) {
        self.tracker.hear(news, self.scope.namespace.as_deref());
    }

    pub(crate) fn sweep(&mut self, now: Time, limits: &Limits) {
        self.tracker.sweep(now, limits);
    }

    pub(crate) fn ledger(&mut self) -> Option<&mut Ledger> {
        self.tracker.ledger()
    }

    pub(crate) fn measure(&self, gauges: &mut Gauges) {
        self.tracker.measure(gauges);
    }

    pub(crate) fn object_bytes(&self) -> usize {
        self.tracker.object_bytes()
    }

    /// Has its progress saved with the next commit.
    pub(crate) fn touch(&mut self) {
        self.has_unsaved = true;
    }

    pub(crate) fn has_unsaved(&self) -> bool {
        self.has_unsaved
    }

    pub(crate) fn take_unsaved(&mut self) -> Option<stored::Stream> {
        let objects = std::mem::take(&mut self.has_unsaved).then(|| self.tracker.take_unsaved())?;
        Some(self.store(objects))
    }

    pub(crate) fn store_all(&self, piece: &mut dyn FnMut(stored::Stream)) {
        piece(self.store(stored::Objects::default()));
        self.tracker.store_all(&mut |objects| piece(self.store(objects)));
    }

    fn store(&self, objects: stored::Objects) -> stored::Stream {
        stored::Stream {
            scope: stored::Scope::of(&self.scope),
            progress: self.progress.store(),
            objects,
            owed: self.owed.store(),
        }
    }

    pub(crate) fn load(&mut self, stored: stored::Stream) -> Result<(), StateError> {
        self.progress = Progress::load(&stored.progress).ok_or_else(|| StateError::invalid("position"))?;
        self.owed = Owed::load(stored.owed);
        self.tracker.load(stored.objects)
    }

    pub(crate) fn finish_loading(&mut self) {
        self.tracker.finish_loading();
    }

    pub(crate) fn refilter(&mut self, filter: &KeyFilter) {
        self.has_unsaved |= self.tracker.refilter(filter);
    }

    pub(crate) fn forget(&mut self) {
        *self = Self::new(&self.scope).expect("it was made from this scope");
    }
}

/// `cause` tells it from any other gap of the stream at that time.
fn publish_gap(scope: &Scope, gap: ClosedGap, cause: &[u8], turn: &mut Turn<'_>) {
    let (resource, namespace) = (scope.resource.name(), scope.namespace.as_deref().unwrap_or_default());
    let (to, recovered) = (turn.seen.at, gap.recovered);
    turn.publish(&Draft {
        record_type: RecordType::StreamGap,
        cause: &[resource.as_bytes(), namespace.as_bytes(), cause, &cause_time(to)],
        time: None,
        severity: Severity::Warning,
        object: None,
        context: kubeweir_record::Context::default(),
        late: LateFields::NONE,
        body: Body::Gap(Gap { resource, namespace, from: timestamp(gap.from), to: timestamp(to), recovered }),
    });
}

/// Counts an object that cannot be read, and has it logged.
pub(crate) fn pass_over(resource: Resource, object: Option<&Object>, error: DecodeError, tally: &mut Tally) {
    let metadata = object.and_then(|object| object.metadata().ok());
    let name = metadata.map(|meta| String::from_utf8_lossy(&[meta.namespace, meta.name].join(&b'/')).into_owned());
    tally.leave_out(LeftOut::Undecodable);
    tally.notify(Notice::Undecodable { resource, name, error });
}
