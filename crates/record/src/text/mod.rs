//! The `text` format: when, what, on which object, the details, and then whose it is and where.

mod detail;
mod kinds;
mod line;

use anstyle::{AnsiColor, Style};

pub use self::kinds::SHORT_NAMES;
use self::line::Line;
pub(crate) use self::line::is_unsafe_on_a_terminal;
use crate::format::Allowance;
use crate::{Body, Record, RecordType, Severity};

const WHAT_COLUMN: usize = 10;
const OBJECT_COLUMN: usize = 33;
const DETAIL_COLUMN: usize = 61;
/// A stack trace in a message would otherwise fill the screen.
const MAX_TEXT_BYTES: usize = 1000;

const FAINT: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default();
const WARNING: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default();
const CHANGE: Style = AnsiColor::Cyan.on_default();

/// The line that names the columns.
pub fn text_heading() -> String {
    let mut heading = Vec::new();
    let mut line = Line::new(&mut heading, false, 0);
    line.put("UTC").tab(WHAT_COLUMN).put("  WHAT").tab(OBJECT_COLUMN).put("OBJECT").tab(DETAIL_COLUMN).put("DETAIL");
    String::from_utf8_lossy(&heading).into_owned()
}

pub(crate) fn write(record: &Record<'_>, colour: bool, allowance: Allowance, out: &mut Vec<u8>) {
    let line = &mut Line::new(out, colour, allowance.0.min(MAX_TEXT_BYTES));
    let [hours, minutes, seconds] = record.time.time_of_day();
    line.styled(FAINT, |line| line.put(format_args!("{hours:02}:{minutes:02}:{seconds:02}")));
    what(line.tab(WHAT_COLUMN), record);
    object(line.tab(OBJECT_COLUMN), record);
    detail::write(line.tab(DETAIL_COLUMN), record);
    context(line, record);
}

fn what(line: &mut Line<'_>, record: &Record<'_>) {
    let style = match (record.severity, record.record_type) {
        (Severity::Warning, RecordType::EventOccurred | RecordType::EventRepeated) => WARNING,
        (Severity::Warning, _) => BAD.bold(),
        (Severity::Info, RecordType::EventOccurred | RecordType::EventRepeated) => Style::new(),
        (Severity::Info, RecordType::ServiceRecovered | RecordType::VolumeAttached) => GOOD.bold(),
        (Severity::Info, _) => CHANGE,
    };
    line.styled(style, |line| {
        // The mark carries the severity where there is no colour.
        line.put(if record.severity == Severity::Warning { "! " } else { "  " });
        match record.body {
            Body::Event(event) if event.delta > 1 => line.text(event.reason).put(" ×").put(event.delta),
            Body::Event(event) => line.text(event.reason),
            _ => line.put(record.record_type.name()),
        }
    });
}

fn object(line: &mut Line<'_>, record: &Record<'_>) {
    let Some(object) = record.object else {
        line.styled(FAINT, |line| line.text(record.cluster.as_bytes()));
        return;
    };
    let (namespace, kind, name) = match record.body {
        // People know a volume by its claim; its own name is a random number.
        Body::Volume(volume) if !volume.claim.name.is_empty() => {
            (volume.claim.namespace, b"pvc"[..].into(), volume.claim.name)
        }
        _ => (object.namespace, kinds::brief(&object), object.name),
    };
    line.styled(FAINT, |line| {
        if !namespace.is_empty() {
            line.text(namespace).put(' ');
        }
        line.text(&kind.to_ascii_lowercase()).put('/')
    });
    line.text(name);
}

/// The owning team, the workload and the zone.
fn context(line: &mut Line<'_>, record: &Record<'_>) {
    let context = &record.context;
    let names_owner = |key: &[u8]| matches!(key.rsplit(|&byte| byte == b'/').next(), Some(b"team" | b"owner"));
    let team = context.labels.pairs().chain(context.namespace_labels.pairs()).find(|(key, _)| names_owner(key));
    let names_workload = record.object.is_some_and(|object| object.name.starts_with(context.workload.name));
    let notes = [
        ("team", team.map_or(&b""[..], |(_, team)| team)),
        ("workload", if names_workload { b"" } else { context.workload.name }),
        ("zone", context.node.zone),
    ];
    let mut gap = "  ";
    for (name, value) in notes.into_iter().filter(|(_, value)| !value.is_empty()) {
        line.styled(FAINT, |line| line.put(gap).put(name).put('=').text(value));
        gap = " ";
    }
}
