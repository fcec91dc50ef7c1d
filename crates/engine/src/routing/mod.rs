//! Which records are published, and where to: `select` and `ignore` first, and then the first route that matches.

mod compiler;
mod condition;
mod filter;
mod glob;
mod memo;

use std::fmt::Display;

use kubeweir_record::{Format, Record, Selection, Value};

pub use self::compiler::ConditionError;
pub use self::condition::Condition;
use self::condition::Verdict;
pub use self::filter::{Filter, Pattern, PatternError};
pub(crate) use self::glob::Glob;
use self::memo::Memo;
use crate::context::LateFields;
use crate::{Dropped, Notice, Settings, Tally};

/// An error can quote text from the cluster, of any length.
const MAX_CAUSE_CHARS: usize = 200;

#[derive(Debug, Clone)]
pub struct Route {
    /// What logs and metrics call it.
    pub name: String,
    pub when: Condition,
    pub action: Action,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    Drop,
    /// To each of these topics, of which 0 is the default one.
    Send {
        topics: Vec<usize>,
        format: Option<Format>,
    },
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub(crate) topics: &'a [usize],
    pub(crate) format: Format,
}

#[derive(Debug)]
pub(crate) struct Router {
    /// Every field that any route reads.
    selection: Selection,
    /// By route.
    trials: Vec<Trial>,
    key: Vec<u8>,
}

#[derive(Debug)]
struct Trial {
    /// Where in the selection each of the condition's inputs is.
    slots: Vec<usize>,
    /// The context that each of those inputs comes from.
    sources: Vec<LateFields>,
    memo: Memo,
    has_failed: bool,
}

impl Router {
    pub(crate) fn new(routes: &[Route]) -> Self {
        let mut selection = Selection::default();
        let trial = |route: &Route| Trial {
            slots: route.when.paths().map(|path| selection.add(path)).collect(),
            sources: route.when.paths().map(LateFields::read_by).collect(),
            memo: Memo::default(),
            has_failed: false,
        };
        let trials = routes.iter().map(trial).collect();
        Self { selection, trials, key: Vec::new() }
    }

    #[inline]
    pub(crate) fn route<'s>(
        &mut self,
        record: &Record<'_>,
        late: LateFields,
        settings: &'s Settings,
        tally: &mut Tally,
    ) -> Result<Destination<'s>, Dropped> {
        settings.filter.admit_record(record, late)?;
        let action =
            if settings.routes.is_empty() { None } else { self.first_match(record, late, &settings.routes, tally) };
        let destination = match action {
            None => Destination { topics: &[0], format: settings.format },
            Some(Action::Send { topics, format }) => Destination { topics, format: format.unwrap_or(settings.format) },
            Some(Action::Drop) => return Err(Dropped::Route),
        };
        if destination.format.covers(record) { Ok(destination) } else { Err(Dropped::Format) }
    }

    fn first_match<'r>(
        &mut self,
        record: &Record<'_>,
        late: LateFields,
        routes: &'r [Route],
        tally: &mut Tally,
    ) -> Option<&'r Action> {
        let values = self.selection.pick(record);
        let mut is_in_doubt = false;
        for (index, (route, trial)) in routes.iter().zip(&mut self.trials).enumerate() {
            match trial.run(route, &values, late, &mut self.key, tally) {
                Verdict::NoMatch => {}
                Verdict::Failed => {
                    tally.route_mut(index).failures += 1;
                    is_in_doubt = true;
                }
                // The route that failed may have been meant to keep it.
                Verdict::Match if is_in_doubt && route.action == Action::Drop => {}
                Verdict::Match => {
                    tally.route_mut(index).matches += 1;
                    return Some(&route.action);
                }
            }
        }
        None
    }
}

impl Trial {
    #[inline]
    fn run(
        &mut self,
        route: &Route,
        values: &[Option<Value<'_>>],
        late: LateFields,
        key: &mut Vec<u8>,
        tally: &mut Tally,
    ) -> Verdict {
        let inputs = self.slots.iter().map(|&slot| values[slot].as_ref());
        let mut note_failure = |cause: &dyn Display| {
            if !std::mem::replace(&mut self.has_failed, true) {
                let cause = cause.to_string().chars().take(MAX_CAUSE_CHARS).collect();
                tally.notify(Notice::RouteFailed { route: route.name.clone(), cause });
            }
            Verdict::Failed
        };
        let verdict = self.memo.recall(inputs.clone(), key, || {
            route.when.evaluate(inputs.clone(), LateFields::NONE).unwrap_or_else(|error| note_failure(&error))
        });
        if late == LateFields::NONE || !self.sources.iter().any(|&source| late.overlaps(source)) {
            return verdict;
        }
        // A late field can hold a good guess, such as the last owner that is known. That is enough to send a record.
        let mut late_inputs = inputs.clone().zip(&self.sources).filter(|(_, source)| late.overlaps(**source));
        if verdict == Verdict::Match && route.action != Action::Drop && late_inputs.all(|(value, _)| value.is_some()) {
            return verdict;
        }
        match route.when.evaluate(inputs, late) {
            Ok(Verdict::Failed) => note_failure(&"it reads context that is late, because a watch has not caught up"),
            Ok(verdict) => verdict,
            Err(error) => note_failure(&error),
        }
    }
}
