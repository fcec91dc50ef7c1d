//! The findings of a check, printed as they come.

use std::fmt::{self, Display};
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use crate::error::Error;

const LABEL_WIDTH: usize = 11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Passed,
    /// kubeweir runs, but does less or could lose data.
    Warning,
    Problem,
    Unchecked,
}

#[derive(Debug, Default)]
pub(super) struct Report {
    problems: usize,
    warnings: usize,
    appendix: Option<String>,
    /// Kept for the end, since the exit code must still tell of the problems.
    unwritten: Option<io::Error>,
}

impl Report {
    pub(super) fn heading(&mut self, title: &str) {
        let bold = Style::new().bold();
        self.print(format_args!("{bold}{title}{bold:#}"));
    }

    pub(super) fn add(&mut self, verdict: Verdict, finding: impl Display) {
        self.problems += usize::from(verdict == Verdict::Problem);
        self.warnings += usize::from(verdict == Verdict::Warning);
        let (label, style) = match verdict {
            Verdict::Passed => ("ok", AnsiColor::Green.on_default()),
            Verdict::Warning => ("warning", AnsiColor::Yellow.on_default()),
            Verdict::Problem => ("PROBLEM", AnsiColor::Red.on_default().bold()),
            Verdict::Unchecked => ("unchecked", Style::new().dimmed()),
        };
        // A user's name, for one, is whatever the server says.
        let text = finding.to_string().replace(|c: char| c.is_control() && c != '\n', " ");
        let text = text.replace('\n', &format!("\n  {:LABEL_WIDTH$}", ""));
        self.print(format_args!("  {style}{label:LABEL_WIDTH$}{style:#}{text}"));
    }

    /// Text for after the findings, with no indent, so that it can be pasted.
    pub(super) fn append(&mut self, text: String) {
        self.appendix = Some(text);
    }

    pub(super) fn conclude(mut self) -> Result<(), Error> {
        if let Some(appendix) = self.appendix.take() {
            self.print(format_args!("\n{appendix}"));
        }
        match (self.problems, self.warnings) {
            (0, 0) => self.print(format_args!("\nNo problems found.")),
            (0, _) => self.print(format_args!("\nkubeweir can run, but see the warnings.")),
            (problems, _) => return Err(Error::Problems(problems)),
        }
        self.unwritten.map_or(Ok(()), |cause| Err(Error::Output(cause)))
    }

    fn print(&mut self, line: fmt::Arguments<'_>) {
        if let Err(cause) = writeln!(anstream::stdout(), "{line}") {
            self.unwritten = Some(cause);
        }
    }
}
