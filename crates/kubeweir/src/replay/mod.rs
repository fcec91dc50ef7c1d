//! `kubeweir replay`: the engine over saved streams, merged into the order of their writes.
//!
//! Nothing here reads a clock or draws a random number, so the same input gives the same bytes. However long the
//! streams are, it holds a little of each and one batch of records.

mod input;
mod merge;
mod player;
mod stream;
mod summary;

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kubeweir_engine::Source;

use self::input::{Input, InputError};
use self::player::Player;
use self::stream::Stream;
use crate::config::Config;
use crate::error::Error;
use crate::output::printed_format;

const DEFAULT_CLUSTER: &str = "replay";

/// What was wrong with the inputs: one error for each stream that could not be read to its end.
#[derive(Debug, thiserror::Error)]
pub(crate) struct InputErrors(Vec<InputError>);

impl fmt::Display for InputErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\nerror: "))
    }
}

pub(crate) fn replay(config: &Config, paths: &[PathBuf]) -> Result<(), Error> {
    let inputs = input::open_all(paths).map_err(|error| InputErrors(vec![error]))?;
    let cluster = config.cluster_name().unwrap_or(DEFAULT_CLUSTER);
    let mut settings = config.engine_settings(cluster, printed_format(config.format), &[]);
    settings.source = Source::Replay;
    if settings.scopes.iter().any(|scope| !scope.label_selector.is_empty() || !scope.field_selector.is_empty()) {
        tracing::warn!("watch.selectors are applied by the API server, so a replay shows whatever was saved");
    }
    let (scopes, progress) = (settings.scopes.clone(), progress_bar(&inputs));
    let streams = inputs.into_iter().map(|input| Stream::new(input, &scopes, &progress)).collect();
    let (mut errors, summary) = Player::new(settings, &progress).play(streams).map_err(Error::Output)?;
    progress.suspend(|| write!(io::stderr(), "{summary}")).ok();

    // One empty stream among others is a resource that had no objects.
    if progress.position() == 0 && errors.is_empty() {
        errors.push(InputError::Empty(paths.to_vec()));
    }
    if errors.is_empty() && summary.has_no_records() {
        let fix = "include a stream of a published resource, and check --namespace and watch.resources";
        tracing::warn!(fix, "nothing in these streams makes a record");
    }
    if errors.is_empty() { Ok(()) } else { Err(InputErrors(errors).into()) }
}

/// Drawn on standard error if that is a terminal, unless the records themselves are scrolling by.
fn progress_bar(inputs: &[Input]) -> ProgressBar {
    if io::stdout().is_terminal() {
        return ProgressBar::hidden();
    }
    let (bar, template) = match inputs.iter().map(|input| input.size).sum() {
        Some(size) => (ProgressBar::new(size), "{wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes} read"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
