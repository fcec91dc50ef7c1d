//! `select` and `ignore`: patterns over the object that a record is about.

use std::str::FromStr;

use kubeweir_record::{Body, ObjectRef, Record, SHORT_NAMES};
use kubeweir_wire::Resource;

use super::Glob;
use crate::Dropped;
use crate::context::LateFields;

const CLAIM_KIND: &[u8] = b"PersistentVolumeClaim";

#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// If there are any, only objects that match one are published.
    pub select: Vec<Pattern>,
    /// These win over `select`.
    pub ignore: Vec<Pattern>,
}

impl Filter {
    #[inline]
    fn is_open(&self) -> bool {
        self.select.is_empty() && self.ignore.is_empty()
    }

    #[inline]
    pub(crate) fn admit(&self, object: &ObjectRef<'_>) -> Result<(), Dropped> {
        if self.is_open() { Ok(()) } else { self.admit_as(std::slice::from_ref(object)) }
    }

    /// Records about the stream itself have no object, and always pass.
    #[inline]
    pub(super) fn admit_record(&self, record: &Record<'_>, late: LateFields) -> Result<(), Dropped> {
        match (&record.object, &record.body) {
            (None, _) => Ok(()),
            // People know a volume by its claim.
            (Some(object), Body::Volume(volume)) if !volume.claim.name.is_empty() => {
                let (kind, namespace, name) = (CLAIM_KIND, volume.claim.namespace, volume.claim.name);
                self.admit_as(&[*object, ObjectRef { kind, namespace, name, ..ObjectRef::default() }])
            }
            // Its claim is not known yet, and may be one that is selected.
            (Some(object), Body::Volume(_)) if late.overlaps(LateFields::VOLUME) => match self.admit(object) {
                Err(Dropped::NotSelected) if self.select.iter().any(|pattern| pattern.0[0].matches(CLAIM_KIND)) => {
                    Ok(())
                }
                verdict => verdict,
            },
            (Some(object), _) => self.admit(object),
        }
    }

    fn admit_as(&self, names: &[ObjectRef<'_>]) -> Result<(), Dropped> {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| names.iter().any(|name| pattern.matches(name)));
        if any(&self.ignore) {
            return Err(Dropped::Ignored);
        }
        if self.select.is_empty() || any(&self.select) { Ok(()) } else { Err(Dropped::NotSelected) }
    }
}

/// `Kind:namespace:name`, where `*` is any text and `?` any one character.
#[derive(Debug, Clone)]
pub struct Pattern([Glob; 3]);

/// Each is a pattern that could never match.
#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("{0:?} is not Kind:namespace:name: write it like Pod:ci-*:*, or Node::* where there is no namespace")]
    Malformed(String),
    #[error("{pattern:?} names a resource, not a kind: write {kind}")]
    Resource { pattern: String, kind: &'static str },
    #[error("{0:?} cannot match a kind: write it without its group, like Deployment")]
    Kind(String),
    #[error("{0:?} matches nothing, since an Event goes by what it is about: name that kind, or use watch.resources")]
    Event(String),
    #[error("{0:?} cannot match a namespace, which has only lowercase letters, digits and `-`")]
    Namespace(String),
}

impl Pattern {
    fn matches(&self, object: &ObjectRef<'_>) -> bool {
        self.0.iter().zip([object.kind, object.namespace, object.name]).all(|(part, text)| part.matches(text))
    }
}

impl FromStr for Pattern {
    type Err = PatternError;

    fn from_str(pattern: &str) -> Result<Self, PatternError> {
        // A name may have colons of its own, as RBAC's do.
        let mut parts = pattern.splitn(3, ':').map(str::trim);
        let (kind, namespace, name) = match (parts.next(), parts.next(), parts.next()) {
            (Some(kind), Some(namespace), Some(name)) if !kind.is_empty() && !name.is_empty() => {
                (kind, namespace, name)
            }
            _ => return Err(PatternError::Malformed(pattern.to_owned())),
        };
        let name_of_kind = kind.to_ascii_lowercase();
        match kind_of_resource(&name_of_kind) {
            meant if meant == Some("Event") || name_of_kind == "event" => {
                return Err(PatternError::Event(pattern.to_owned()));
            }
            Some(kind) => return Err(PatternError::Resource { pattern: pattern.to_owned(), kind }),
            None if kind.contains(['.', '/']) => return Err(PatternError::Kind(pattern.to_owned())),
            None => {}
        }
        if !namespace.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-*?".contains(c)) {
            return Err(PatternError::Namespace(pattern.to_owned()));
        }
        Ok(Self([Glob::in_any_case(kind), Glob::new(namespace), Glob::new(name)]))
    }
}

/// The kind that kubectl would take a plural or a short name for.
fn kind_of_resource(name: &str) -> Option<&'static str> {
    let singular = name.strip_suffix('s').unwrap_or_default();
    let listed = SHORT_NAMES.iter().find(|(kind, short)| name == *short || kind.eq_ignore_ascii_case(singular));
    listed.map(|(kind, _)| *kind).or_else(|| Resource::from_name(name).map(Resource::kind))
}
