//! A stream's frames, between their arrival and their turn.
//!
//! The inboxes of one resource have one limit between them, so a thousand namespaces queue no more than one watch of the
//! whole cluster. Each resource has its own, so frames that wait for context never keep that context out.

use std::collections::VecDeque;

use kubeweir_wire::{Frame, Resource, Time};

/// Full inboxes take no more, and the fullest no longer wait for context: waiting must not slow a storm.
const LIMIT: Size = Size { bytes: 4 << 20, frames: 8192 };

#[derive(Debug, Clone, Copy, Default)]
struct Size {
    bytes: usize,
    frames: usize,
}

impl Size {
    fn reaches(self, limit: Self) -> bool {
        self.bytes >= limit.bytes || self.frames >= limit.frames
    }

    fn combine(self, other: Self, each: impl Fn(usize, usize) -> usize) -> Self {
        Self { bytes: each(self.bytes, other.bytes), frames: each(self.frames, other.frames) }
    }
}

/// All the inboxes of one resource.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Backlog {
    size: Size,
    /// The limit, split equally.
    share: Size,
    /// The last frame filled it, so more may be waiting outside, for any of the inboxes.
    turned_frames_away: bool,
}

impl Backlog {
    pub(crate) fn new(inboxes: usize) -> Self {
        let part = |limit: usize| (limit / inboxes.max(1)).max(1);
        let share = Size { bytes: part(LIMIT.bytes), frames: part(LIMIT.frames) };
        Self { size: Size::default(), share, turned_frames_away: false }
    }

    pub(crate) fn len(&self) -> usize {
        self.size.frames
    }

    pub(crate) fn is_full(&self) -> bool {
        self.size.reaches(LIMIT)
    }

    pub(crate) fn push(&mut self, inbox: &mut Inbox, frame: Frame, arrived: Time) {
        let bytes = frame.object_bytes();
        self.size = Size { bytes: self.size.bytes + bytes, frames: self.size.frames + 1 };
        self.turned_frames_away = self.is_full();
        inbox.turned_frames_away = self.turned_frames_away;
        inbox.bytes += bytes;
        inbox.frames.push_back((frame, arrived));
    }

    /// Call this before frames are taken from `inbox`, and [`Self::end_turn`] after.
    pub(crate) fn begin_turn(&mut self, inbox: &mut Inbox) {
        self.size = self.size.combine(inbox.size(), usize::strict_sub);
        // When the backlog is full, some inbox has at least its share. The others may go on waiting for context.
        inbox.limit = LIMIT.combine(self.size, usize::saturating_sub).combine(self.share, usize::max);
        inbox.turned_frames_away |= self.turned_frames_away;
    }

    pub(crate) fn end_turn(&mut self, inbox: &mut Inbox) {
        self.size = self.size.combine(inbox.size(), usize::strict_add);
        // Otherwise every namespace would keep the room that its list took.
        if inbox.is_empty() {
            inbox.frames.shrink_to(2 * self.share.frames);
        }
    }

    /// Every inbox has had its turn.
    pub(crate) fn end_round(&mut self) {
        self.turned_frames_away = false;
    }
}

#[derive(Debug)]
pub(crate) struct Inbox {
    frames: VecDeque<(Frame, Time)>,
    bytes: usize,
    /// What the other inboxes left to it at its last turn.
    limit: Size,
    /// The head is waiting for context, until this time at the latest.
    pub(crate) held_until: Option<Time>,
    /// The backlog was full, so more frames may be waiting outside.
    pub(crate) turned_frames_away: bool,
}

impl Default for Inbox {
    fn default() -> Self {
        Self { frames: VecDeque::new(), bytes: 0, limit: LIMIT, held_until: None, turned_frames_away: false }
    }
}

impl Inbox {
    pub(crate) fn head(&self) -> Option<(&Frame, Time)> {
        self.frames.front().map(|(frame, arrived)| (frame, *arrived))
    }

    pub(crate) fn pop(&mut self) -> Option<(Frame, Time)> {
        self.held_until = None;
        self.frames.pop_front().inspect(|(frame, _)| self.bytes -= frame.object_bytes())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.size().reaches(self.limit)
    }

    fn size(&self) -> Size {
        Size { bytes: self.bytes, frames: self.frames.len() }
    }
}

/// The [`Backlog`] of each resource, by its number.
pub(crate) type Backlogs = [Backlog; Resource::ALL.len()];
