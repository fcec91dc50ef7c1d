//! Whose an object is and where it runs, from watches of the objects around it.
//!
//! Context arrives on other connections than the frames that need it, so it can be early or late. Entries outlive
//! their objects, and a frame may be held for a moment. Missing context never costs a record.

mod backing;
mod keys;
mod late;
mod lookup;
mod outage;
mod profile;
mod store;

use std::collections::VecDeque;
use std::time::Duration;

use kubeweir_record::{ObjectRef, Packed, Text};
use kubeweir_wire::{Change, Frame, Object, Position, Resource, Scope, Time};

use self::backing::Backing;
pub(crate) use self::backing::Topic;
pub(crate) use self::keys::{KeyFilter, LAST_APPLIED, MAX_MAP_BYTES};
pub(crate) use self::late::LateFields;
pub(crate) use self::lookup::{Lineage, Lookup, Missing};
pub(crate) use self::outage::{Backers, Demand, Presence};
use self::profile::Reading;
use self::store::{Key, Store};
use crate::digest::{DigestMap, DigestSet};
use crate::inbox::{Backlogs, Inbox};
use crate::news::{News, Subject};
use crate::stream::pass_over;
use crate::{Notice, Settings, Source, Tally};

/// At a start, records wait for the first lists of context: this long in all, and this long for a list that has stalled.
const MAX_WARM_UP: Duration = Duration::from_secs(60);
const MAX_WARM_UP_STALL: Duration = Duration::from_secs(10);
/// Past this, [`Patience`] starts afresh.
const MAX_GIVEN_UP: usize = 10_000;

#[derive(Debug)]
pub(crate) struct Context {
    feeds: Vec<Feed>,
    /// Indexes into `feeds`, of those whose inbox is not empty.
    feeds_with_frames: VecDeque<usize>,
    /// Indexes into `feeds`, by [`Self::scope_key`].
    feeds_by_scope: DigestMap<Vec<usize>>,
    pub(crate) filter: KeyFilter,
    /// A format in use shows Events as they were written, with the direct owners of their objects.
    pub(crate) shows_originals: bool,
    /// Only routes and `select` ask which fields are late.
    notes_lateness: bool,
    store: Store,
    /// Empty unless `judges_outages`.
    backing: Backing,
    judges_outages: bool,
    pub(crate) news: News,
    is_watched: [bool; Resource::ALL.len()],
    /// A watch of it has been past its first list.
    was_followed: [bool; Resource::ALL.len()],
    warm_up: WarmUp,
}

/// One context watch.
#[derive(Debug)]
struct Feed {
    inbox: Inbox,
    scope: Scope,
    status: FeedStatus,
    /// It is connected, and not in the middle of a list.
    is_current: bool,
    position: Option<Position>,
    /// How many lists it has started.
    lists: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum FeedStatus {
    FirstList,
    Following,
    Denied,
}

#[derive(Debug, Clone, Copy)]
enum WarmUp {
    NotStarted,
    Running { started: Time, progressed: Time },
    Over,
}

impl Context {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            feeds: Vec::new(),
            feeds_with_frames: VecDeque::new(),
            feeds_by_scope: DigestMap::default(),
            filter: KeyFilter::new(&settings.context),
            shows_originals: settings.shows_originals(),
            notes_lateness: !settings.routes.is_empty() || !settings.filter.select.is_empty(),
            store: Store::new(settings.limits, settings.shows_originals()),
            backing: Backing::default(),
            judges_outages: settings.scopes.iter().any(|scope| scope.resource == Resource::EndpointSlices),
            news: News::default(),
            is_watched: [false; _],
            was_followed: [false; _],
            warm_up: if settings.source == Source::Replay { WarmUp::Over } else { WarmUp::NotStarted },
        }
    }

    /// Returns its index in `feeds`.
    pub(crate) fn add_feed(&mut self, scope: &Scope) -> usize {
        self.is_watched[scope.resource as usize] = true;
        let key = self.scope_key(scope.resource, scope.namespace.as_deref().unwrap_or_default().as_bytes());
        self.feeds_by_scope.entry(key).or_default().push(self.feeds.len());
        let (inbox, scope) = (Inbox::default(), scope.clone());
        self.feeds.push(Feed {
            inbox,
            scope,
            status: FeedStatus::FirstList,
            is_current: false,
            position: None,
            lists: 0,
        });
        self.feeds.len() - 1
    }

    /// Stands for the objects of one resource in one namespace. With no namespace, it stands for all of them.
    fn scope_key(&self, resource: Resource, namespace: Text<'_>) -> Key {
        self.store.key(resource, namespace, b"")
    }

    /// The watches that would show an object in the scope with this key.
    fn covering(&self, resource: Resource, scope: Key) -> impl Iterator<Item = &Feed> {
        let keys = [scope, self.scope_key(resource, b"")];
        let feeds = keys.into_iter().filter_map(|key| self.feeds_by_scope.get(&key)).flatten();
        feeds.map(|&index| &self.feeds[index])
    }

    /// Those of [`Self::covering`] that are past their first list.
    fn following(&self, resource: Resource, scope: Key) -> impl Iterator<Item = &Feed> {
        self.covering(resource, scope).filter(|feed| feed.status == FeedStatus::Following)
    }

    /// Whether an allowed watch of the scope has not caught up: it is listing or away, or is short of `version`.
    fn is_behind(&self, resource: Resource, scope: Key, version: Option<Position>) -> bool {
        self.covering(resource, scope)
            .any(|feed| feed.status != FeedStatus::Denied && (!feed.is_current || feed.position < version))
    }

    pub(crate) fn lookup(&self) -> Lookup<'_> {
        Lookup::new(self)
    }

    /// An object's direct owners, and whether it is gone or on its way. Of a kind that is not watched, neither is known.
    pub(crate) fn standing(&self, object: &ObjectRef<'_>) -> (Packed<'_>, bool) {
        let Some(resource) = Resource::from_reference(object.api_version, object.kind) else {
            return Default::default();
        };
        match self.store.get_referred(self.store.key(resource, object.namespace, object.name), object.uid) {
            Some(entry) => (entry.profile().owners(), entry.is_terminating || entry.is_deleted()),
            None => {
                let would_know = self.following(resource, self.scope_key(resource, object.namespace)).next().is_some();
                // The kubelet gives its Node's name for a UID.
                (Packed::default(), resource != Resource::Nodes && would_know)
            }
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.store.len()
    }

    /// The inbox of a feed that is about to get a frame.
    pub(crate) fn inbox_for_frame(&mut self, index: usize) -> &mut Inbox {
        if self.feeds[index].inbox.is_empty() {
            self.feeds_with_frames.push_back(index);
        }
        &mut self.feeds[index].inbox
    }

    /// Applies every queued frame.
    pub(crate) fn absorb(&mut self, backlogs: &mut Backlogs, now: Time, tally: &mut Tally) {
        while let Some(index) = self.feeds_with_frames.pop_front() {
            let backlog = &mut backlogs[self.feeds[index].scope.resource as usize];
            backlog.begin_turn(&mut self.feeds[index].inbox);
            while let Some((frame, _)) = self.feeds[index].inbox.pop() {
                self.apply(index, &frame, now, tally);
            }
            backlog.end_turn(&mut self.feeds[index].inbox);
        }
    }

    fn apply(&mut self, index: usize, frame: &Frame, now: Time, tally: &mut Tally) {
        // Lists take turns, so one that ends is progress even if it was empty.
        if let (Frame::Listed(_) | Frame::ListEnd(_), WarmUp::Running { progressed, .. }) = (frame, &mut self.warm_up) {
            *progressed = now;
        }
        let feed = &mut self.feeds[index];
        match frame {
            Frame::Listed(object) => _ = self.observe(index, Change::Added, object, now, tally),
            Frame::Changed(change, object) => {
                let position = self.observe(index, *change, object, now, tally);
                self.feeds[index].position = position;
            }
            Frame::ListStart(_) => (feed.lists, feed.position) = (feed.lists + 1, None),
            Frame::ListEnd(position) => {
                (feed.status, feed.position) = (FeedStatus::Following, Some(*position));
                if feed.lists > 1 {
                    self.store.retire_unlisted(store::Origin { feed: index as u32, list: feed.lists }, now);
                }
            }
            Frame::Bookmark(position) => feed.position = Some(*position),
            Frame::Undecodable(error) => pass_over(feed.scope.resource, None, *error, tally),
            Frame::Current => feed.status = FeedStatus::Following,
            Frame::Denied => feed.status = FeedStatus::Denied,
            Frame::Interrupted | Frame::CompleteUntil(_) => {}
        }
        let feed = &mut self.feeds[index];
        match frame {
            Frame::ListStart(_) | Frame::Interrupted => feed.is_current = false,
            Frame::ListEnd(_) | Frame::Current => feed.is_current = true,
            _ => {}
        }
        self.was_followed[feed.scope.resource as usize] |= feed.status == FeedStatus::Following;
        let subject = match frame {
            Frame::ListEnd(_) => Subject::Listed,
            Frame::Current | Frame::Denied => Subject::CaughtUp,
            _ => return,
        };
        if Backing::RESOURCES.contains(&feed.scope.resource) {
            self.news.add(feed.scope.namespace.as_deref().unwrap_or_default().as_bytes(), subject);
        }
    }

    fn observe(
        &mut self,
        index: usize,
        change: Change,
        object: &Object,
        now: Time,
        tally: &mut Tally,
    ) -> Option<Position> {
        let Feed { scope: Scope { resource, .. }, lists, .. } = self.feeds[index];
        let origin = store::Origin { feed: index as u32, list: lists };
        tally.count_frame(resource);
        let result = Reading::of(resource, object).and_then(|reading| {
            self.store.observe(&reading, store::Arrival { resource, change, origin, now }, &self.filter, tally)?;
            if self.judges_outages && Backing::RESOURCES.contains(&resource) {
                self.backing.observe(resource, &reading, &self.store, &mut self.news)?;
            }
            Ok(reading.metadata.position().ok())
        });
        result.inspect_err(|&error| pass_over(resource, Some(object), error, tally)).ok()?
    }

    /// Whether records should wait, because they would lack context that is about to come.
    pub(crate) fn is_warming_up(&self) -> bool {
        !matches!(self.warm_up, WarmUp::Over)
    }

    pub(crate) fn warm_up_deadline(&self) -> Option<Time> {
        match self.warm_up {
            WarmUp::Running { started, progressed } => {
                Some((started + MAX_WARM_UP).min(progressed + MAX_WARM_UP_STALL))
            }
            WarmUp::NotStarted | WarmUp::Over => None,
        }
    }

    /// Its time runs only once something `is_waiting`, or a server that is away at the start would use it all up.
    pub(crate) fn check_warm_up(&mut self, is_waiting: bool, now: Time, tally: &mut Tally) {
        match self.warm_up {
            WarmUp::Over => return,
            WarmUp::NotStarted if !is_waiting => return,
            WarmUp::Running { progressed, .. } if progressed <= now => {}
            // The second is a clock that was set back.
            WarmUp::NotStarted | WarmUp::Running { .. } => {
                self.warm_up = WarmUp::Running { started: now, progressed: now }
            }
        }
        let mut late = self.feeds.iter().filter(|feed| feed.status == FeedStatus::FirstList).peekable();
        if late.peek().is_none() || self.warm_up_deadline() <= Some(now) {
            late.for_each(|feed| tally.notify(Notice::ContextLate(feed.scope.clone())));
            self.warm_up = WarmUp::Over;
        }
    }

    /// Lets go of what was deleted well before `now`.
    pub(crate) fn sweep(&mut self, now: Time) {
        self.store.sweep(now);
        self.backing.sweep(&self.store);
    }
}

/// Decides what is worth waiting for. Nothing is waited for twice.
#[derive(Debug, Default)]
pub(crate) struct Patience {
    given_up: DigestSet,
}

impl Patience {
    pub(crate) fn awaits(&self, missing: Missing, context: &Context) -> bool {
        // A watch that is past the version which the Event cites has already shown all it will of that object.
        let may_bring_it = |feed: &Feed| missing.version.is_none_or(|version| feed.position < Some(version));
        !self.given_up.contains(&missing.key) && context.following(missing.resource, missing.scope).any(may_bring_it)
    }

    pub(crate) fn give_up(&mut self, missing: Missing, context: &Context) {
        // Where a resource is denied, every record misses it.
        if !context.was_followed[missing.resource as usize] {
            return;
        }
        if self.given_up.len() >= MAX_GIVEN_UP {
            self.given_up.clear();
        }
        self.given_up.insert(missing.key);
    }
}
