//! Which fields of a record are in doubt, because a watch that would have filled them had not caught up.

use std::ops::{BitOr, BitOrAssign};

use kubeweir_wire::Resource;

/// A set of fields. A fold stores the bits, so their meanings cannot change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LateFields(pub(crate) u32);

impl LateFields {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const WORKLOAD: Self = Self(1);
    pub(super) const NODE_NAME: Self = Self(1 << 1);
    pub(super) const ZONE: Self = Self(1 << 2);
    /// The object's own labels and annotations.
    pub(super) const LABELS: Self = Self(1 << 3);
    const NAMESPACE: Self = Self(1 << 4);
    /// What a PersistentVolume tells: its claim, storage class and handle.
    pub(crate) const VOLUME: Self = Self(1 << 5);

    /// The fields that any record lacks without an object of this resource.
    pub(super) fn filled_by(resource: Resource) -> Self {
        match resource {
            Resource::Namespaces => Self::NAMESPACE,
            Resource::Nodes => Self::ZONE,
            Resource::Services => Self::LABELS,
            Resource::PersistentVolumes => Self::VOLUME | Self::LABELS | Self::WORKLOAD | Self::NAMESPACE,
            _ => Self::WORKLOAD,
        }
    }

    /// The fields that a route reads with this path into the record.
    pub(crate) fn read_by(path: &[String]) -> Self {
        let part = |index: usize| path.get(index).map(String::as_str);
        match (part(0).unwrap_or_default(), part(1)) {
            ("workload", _) => Self::WORKLOAD,
            ("node", Some("name")) => Self::NODE_NAME,
            ("node", Some(_)) => Self::ZONE,
            ("node", None) => Self::NODE_NAME | Self::ZONE,
            ("labels" | "annotations", _) => Self::LABELS,
            ("namespaceLabels" | "namespaceAnnotations", _) => Self::NAMESPACE,
            ("volume", Some("claim" | "storageClass" | "handle")) => Self::VOLUME,
            _ => Self::NONE,
        }
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOr for LateFields {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for LateFields {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}
