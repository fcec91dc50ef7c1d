//! Folds the repeats of each series into one record a window.
//!
//! A series is open from its first occurrence until a whole window passes without a repeat. An open series is only a
//! digest and a time. It keeps text only while it has repeats to publish. At either of its limits, records are published
//! earlier than they would be: folding suffers, and no count does.

use std::collections::VecDeque;
use std::time::Duration;

use kubeweir_record::RecordType;
use kubeweir_wire::Time;

use super::report::Report;
use crate::context::KeyFilter;
use crate::digest::{DigestMap, DigestSet};
use crate::engine::Pace;
use crate::stored::{self, Repeats};
use crate::turn::Turn;
use crate::{Gauges, Limit, Settings, StateError};

/// Deadlines are rounded up to a multiple of this.
const WAKE_EVERY_MICROS: i64 = 250_000;

#[derive(Debug)]
pub(crate) struct Series {
    window: Duration,
    open: DigestSet,
    /// Each open series once, in the order in which their windows end.
    ends: VecDeque<(Time, u64)>,
    folds: DigestMap<Fold>,
    fold_bytes: usize,
    /// How many at the back of `ends` are not saved yet.
    unsaved_ends: usize,
    unsaved_folds: DigestSet,
    /// Used only during a restore, in which a later window replaces an earlier.
    loaded_ends: DigestMap<Time>,
}

#[derive(Debug)]
struct Fold {
    numbers: Repeats,
    texts: Vec<u8>,
    texts_are_saved: bool,
}

impl Series {
    pub(crate) fn new(window: Duration) -> Self {
        Self {
            // Without folding, there is still the question of what counts as a repeat.
            window: if window.is_zero() { Settings::DEFAULT_WINDOW } else { window },
            open: DigestSet::default(),
            ends: VecDeque::new(),
            folds: DigestMap::default(),
            fold_bytes: 0,
            unsaved_ends: 0,
            unsaved_folds: DigestSet::default(),
            loaded_ends: DigestMap::default(),
        }
    }

    /// Returns whether the series was closed until now.
    pub(super) fn open(&mut self, series: u64, turn: &mut Turn<'_>) -> bool {
        if !self.open.insert(series) {
            return false;
        }
        if self.ends.len() >= turn.settings.limits.open_series
            && let Some((_, oldest)) = self.ends.pop_front()
        {
            self.publish(oldest, turn);
            self.open.remove(&oldest);
            turn.out.tally.count_over_limit(Limit::OpenSeries, 1);
        }
        self.start_window(series, turn.now);
        true
    }

    fn start_window(&mut self, series: u64, start: Time) {
        self.ends.push_back((start + self.window, series));
        self.unsaved_ends += 1;
    }

    /// The common case of a crash loop: one more repeat of the Event that the fold already describes. Returns whether
    /// it was that.
    pub(super) fn add_to_fold(&mut self, series: u64, report: &Report<'_>, turn: &mut Turn<'_>) -> bool {
        let Some(fold) = self.folds.get_mut(&series) else { return false };
        let is_same_event = Report::packed_uid(&fold.texts) == report.uid;
        // Context that was late for the last repeat may have come since.
        if !is_same_event || fold.numbers.initial != report.numbers.initial || fold.numbers.late != 0 {
            return false;
        }
        fold.numbers = sum(fold.numbers, report.numbers);
        self.unsaved_folds.insert(series);
        turn.out.tally.folded += report.numbers.delta;
        true
    }

    /// Adds a repeat to an open series, and describes the fold by this, its latest Event.
    pub(super) fn fold(&mut self, series: u64, report: &Report<'_>, turn: &mut Turn<'_>) {
        // One record is either all about what existed at the first start, or all new. In the first case it is about one
        // Event only, so that a consumer can tell by its count how much of it was published before a reset.
        if self.folds.get(&series).is_some_and(|fold| fold.numbers.initial || report.numbers.initial) {
            self.publish(series, turn);
        }
        let numbers = self.remove(series).map_or(report.numbers, |earlier| sum(earlier.numbers, report.numbers));
        let is_full = self.fold_bytes >= turn.settings.limits.fold_bytes;
        if turn.settings.window.is_zero() || is_full {
            turn.out.tally.count_over_limit(Limit::FoldBytes, is_full.into());
            let mut whole = *report;
            whole.numbers = numbers;
            return whole.publish(RecordType::EventRepeated, turn);
        }
        self.insert(series, Fold { numbers, texts: report.pack_texts(), texts_are_saved: false });
        self.unsaved_folds.insert(series);
        turn.out.tally.folded += report.numbers.delta;
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        // Most windows end in silence. Waking for each would cost more than all the folding.
        let &(end, _) = self.ends.front().filter(|_| !self.folds.is_empty())?;
        Some(end + Duration::from_micros(end.as_micros().wrapping_neg().rem_euclid(WAKE_EVERY_MICROS).unsigned_abs()))
    }

    /// Publishes the repeats of each window that has ended, or closes its series if there were none.
    pub(crate) fn close_windows(&mut self, turn: &mut Turn<'_>, pace: Pace) {
        while let Some(&(end, series)) = self.ends.front() {
            // An end that is over a window away means that the clock was set back, or the window made shorter.
            let is_running = turn.now < end && end <= turn.now + self.window + self.window / 8;
            if is_running || pace.must_pause(turn.out) {
                return;
            }
            self.ends.pop_front();
            if self.publish(series, turn) {
                self.start_window(series, end.min(turn.now));
            } else {
                self.open.remove(&series);
            }
        }
    }

    /// Publishes every fold, and leaves the windows running.
    pub(crate) fn publish_all(&mut self, turn: &mut Turn<'_>) {
        for index in 0..self.ends.len() {
            self.publish(self.ends[index].1, turn);
        }
    }

    /// Returns whether the series had repeats.
    fn publish(&mut self, series: u64, turn: &mut Turn<'_>) -> bool {
        let Some(fold) = self.remove(series) else { return false };
        Report::unpack(fold.numbers, &fold.texts).publish(RecordType::EventRepeated, turn);
        true
    }

    fn insert(&mut self, series: u64, fold: Fold) {
        self.fold_bytes += fold.texts.len();
        self.folds.insert(series, fold);
    }

    fn remove(&mut self, series: u64) -> Option<Fold> {
        let fold = self.folds.remove(&series)?;
        self.fold_bytes -= fold.texts.len();
        self.unsaved_folds.insert(series);
        Some(fold)
    }

    pub(crate) fn measure(&self, gauges: &mut Gauges) {
        (gauges.series, gauges.series_with_repeats) = (self.open.len(), self.folds.len());
    }

    pub(crate) fn has_unsaved(&self) -> bool {
        self.unsaved_ends > 0 || !self.unsaved_folds.is_empty()
    }

    pub(crate) fn take_unsaved(&mut self) -> stored::Series {
        let saved_ends = self.ends.len().saturating_sub(std::mem::take(&mut self.unsaved_ends));
        let mut stored = store_windows(self.ends.range(saved_ends..));
        for series in self.unsaved_folds.drain() {
            match self.folds.get_mut(&series) {
                Some(fold) => {
                    let is_saved = std::mem::replace(&mut fold.texts_are_saved, true);
                    let texts = if is_saved { Vec::new() } else { fold.texts.clone() };
                    stored.folds.push(stored::Fold { series, repeats: fold.numbers, texts });
                }
                None => stored.published.push(series),
            }
        }
        stored
    }

    pub(crate) fn store_all(&self, piece: &mut dyn FnMut(stored::Series)) {
        piece(store_windows(self.ends.iter()));
        for (&series, fold) in &self.folds {
            let folds = vec![stored::Fold { series, repeats: fold.numbers, texts: fold.texts.clone() }];
            piece(stored::Series { folds, ..stored::Series::default() });
        }
    }

    pub(crate) fn load(&mut self, stored: stored::Series, max_open: usize) -> Result<(), StateError> {
        let mut end = 0i64;
        for (series, step) in stored.opened.into_iter().zip(stored.until) {
            end = end.wrapping_add(step);
            self.loaded_ends.insert(series, Time::from_micros(end));
        }
        for stored::Fold { series, repeats, texts } in stored.folds {
            let earlier = self.remove(series).map(|fold| fold.texts);
            let texts = if texts.is_empty() { earlier.ok_or_else(|| StateError::invalid("fold"))? } else { texts };
            self.insert(series, Fold { numbers: repeats, texts, texts_are_saved: true });
        }
        stored.published.into_iter().for_each(|series| _ = self.remove(series));
        self.unsaved_folds.clear();
        if self.loaded_ends.len() > 2 * max_open {
            self.drop_closed_windows(max_open);
        }
        Ok(())
    }

    /// Closing is not journalled, so a restore meets windows that ended long ago.
    fn drop_closed_windows(&mut self, max_open: usize) {
        let mut ends: Vec<_> = self.loaded_ends.iter().map(|(&series, &end)| (end, series)).collect();
        let surplus = ends.len().saturating_sub(max_open.max(1));
        if surplus > 0 {
            let (closed, ..) = ends.select_nth_unstable(surplus);
            for (_, series) in closed.iter().filter(|(_, series)| !self.folds.contains_key(series)) {
                self.loaded_ends.remove(series);
            }
        }
    }

    /// Takes from the stored folds the labels and annotations that the config has stopped allowing.
    pub(crate) fn refilter(&mut self, filter: &KeyFilter) {
        for (&series, fold) in &mut self.folds {
            let texts = Report::refilter(fold.numbers, &fold.texts, filter);
            if texts != fold.texts {
                self.fold_bytes = self.fold_bytes + texts.len() - fold.texts.len();
                (fold.texts, fold.texts_are_saved) = (texts, false);
                self.unsaved_folds.insert(series);
            }
        }
    }

    pub(crate) fn finish_loading(&mut self, max_open: usize) {
        self.drop_closed_windows(max_open);
        // A fold with no window would never be published.
        self.folds.keys().for_each(|&series| _ = self.loaded_ends.entry(series).or_default());
        self.ends = std::mem::take(&mut self.loaded_ends).into_iter().map(|(series, end)| (end, series)).collect();
        self.ends.make_contiguous().sort_unstable();
        self.open = self.ends.iter().map(|&(_, series)| series).collect();
    }
}

fn sum(earlier: Repeats, latest: Repeats) -> Repeats {
    Repeats { delta: earlier.delta + latest.delta, estimated: earlier.estimated || latest.estimated, ..latest }
}

fn store_windows<'a>(ends: impl Iterator<Item = &'a (Time, u64)>) -> stored::Series {
    let mut previous = 0;
    let step = |&(end, series): &(Time, u64)| {
        (series, end.as_micros().wrapping_sub(std::mem::replace(&mut previous, end.as_micros())))
    };
    let (opened, until) = ends.map(step).unzip();
    stored::Series { opened, until, ..stored::Series::default() }
}
