//! Which labels and annotations are published.

use kubeweir_record::{Packed, Text, pack_into};
use kubeweir_wire::DecodeError;
use kubeweir_wire::meta::Map;

use crate::ContextSettings;
use crate::routing::Glob;

/// Hashes and names that controllers add. They say nothing new, and would make every Pod's labels differ.
const GENERATED_LABELS: &[&str] = &[
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-completion-index",
    "batch.kubernetes.io/job-name",
    "controller-revision-hash",
    "controller-uid",
    "job-name",
    "kubernetes.io/metadata.name",
    "pod-template-generation",
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "statefulset.kubernetes.io/pod-name",
];

/// A copy of the whole object, environment variables and all. No wildcard publishes it.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// For one object's labels, and again for its annotations. A namespace's are on every record of all that is in it.
pub(crate) const MAX_MAP_BYTES: usize = 16 << 10;
/// Stands for the entries that had no room, with their number as its value. No real key can be spelled so.
const OMITTED: &[u8] = b"(omitted)";

#[derive(Debug)]
pub(crate) struct KeyFilter {
    allow_labels: Vec<Glob>,
    deny_labels: Vec<Glob>,
    annotations: Vec<Glob>,
}

impl KeyFilter {
    pub(crate) fn new(settings: &ContextSettings) -> Self {
        let compile = |patterns: &[String]| patterns.iter().map(|pattern| Glob::new(pattern)).collect();
        Self {
            allow_labels: compile(&settings.allow_labels),
            deny_labels: compile(&settings.deny_labels),
            annotations: compile(&settings.annotations),
        }
    }

    /// Appends the published labels that fit in `room` bytes, as packed keys and values.
    pub(crate) fn pack_labels(&self, labels: &Map<'_>, room: usize, out: &mut Vec<u8>) -> Result<(), DecodeError> {
        pack_where(labels, room, out, |key| self.publishes_label(key))
    }

    pub(crate) fn pack_annotations(
        &self,
        annotations: &Map<'_>,
        room: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        if self.annotations.is_empty() {
            return Ok(());
        }
        pack_where(annotations, room, out, |key| self.publishes_annotation(key))
    }

    /// Those that are published, of labels that were packed under another config.
    pub(crate) fn retain_labels(&self, labels: Packed<'_>) -> Vec<u8> {
        retain(labels, |key| self.publishes_label(key))
    }

    pub(crate) fn retain_annotations(&self, annotations: Packed<'_>) -> Vec<u8> {
        retain(annotations, |key| self.publishes_annotation(key))
    }

    pub(crate) fn publishes_label(&self, key: Text<'_>) -> bool {
        let is_allowed = match GENERATED_LABELS.iter().any(|generated| generated.as_bytes() == key) {
            true => spell_out(&self.allow_labels, key),
            false => self.allow_labels.is_empty() || matches_any(&self.allow_labels, key),
        };
        is_allowed && !matches_any(&self.deny_labels, key)
    }

    pub(crate) fn publishes_annotation(&self, key: Text<'_>) -> bool {
        if key == LAST_APPLIED.as_bytes() {
            spell_out(&self.annotations, key)
        } else {
            matches_any(&self.annotations, key)
        }
    }
}

fn pack_where(
    map: &Map<'_>,
    mut room: usize,
    out: &mut Vec<u8>,
    is_wanted: impl Fn(Text<'_>) -> bool,
) -> Result<(), DecodeError> {
    let mut omitted = 0;
    for entry in map.iter() {
        let entry = entry?;
        match room.checked_sub(entry.key.len() + entry.value.len()) {
            _ if !is_wanted(entry.key) => {}
            Some(left) => {
                room = left;
                pack_into(out, [entry.key, entry.value]);
            }
            None => omitted += 1,
        }
    }
    if omitted > 0 {
        pack_into(out, [OMITTED, omitted.to_string().as_bytes()]);
    }
    Ok(())
}

/// The count of omitted entries stays only if all the others do, since it may be of keys that are no longer wanted.
fn retain(map: Packed<'_>, is_wanted: impl Fn(Text<'_>) -> bool) -> Vec<u8> {
    if map.pairs().all(|(key, _)| key == OMITTED || is_wanted(key)) {
        return map.0.into();
    }
    let mut kept = Vec::new();
    pack_into(&mut kept, map.rows::<2>().filter(|&[key, _]| key != OMITTED && is_wanted(key)).flatten());
    kept
}

fn spell_out(patterns: &[Glob], key: Text<'_>) -> bool {
    patterns.iter().any(|pattern| pattern.spells_out(key))
}

fn matches_any(patterns: &[Glob], key: Text<'_>) -> bool {
    patterns.iter().any(|pattern| pattern.matches(key))
}
