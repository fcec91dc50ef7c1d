//! What kubectl calls the kinds that records are most often about.

use std::borrow::Cow;

use crate::ObjectRef;

/// Each kind, and its short name.
pub const SHORT_NAMES: &[(&str, &str)] = &[
    ("CronJob", "cj"),
    ("DaemonSet", "ds"),
    ("Deployment", "deploy"),
    ("Event", "ev"),
    ("HorizontalPodAutoscaler", "hpa"),
    ("Ingress", "ing"),
    ("Namespace", "ns"),
    ("Node", "no"),
    ("PersistentVolume", "pv"),
    ("PersistentVolumeClaim", "pvc"),
    ("Pod", "po"),
    ("PodDisruptionBudget", "pdb"),
    ("ReplicaSet", "rs"),
    ("Service", "svc"),
    ("StatefulSet", "sts"),
];

/// The kind, or its short name where the kind is long: `node` reads better than `no`. An operator's kind with the name
/// of a built-in one is followed by its group.
pub(super) fn brief<'a>(object: &ObjectRef<'a>) -> Cow<'a, [u8]> {
    let (kind, group) = (object.kind, object.group());
    let short = SHORT_NAMES.iter().find(|(long, _)| long.as_bytes() == kind).map(|(_, short)| short.as_bytes());
    let is_operators = group.contains(&b'.') && !matches!(group, b"networking.k8s.io" | b"events.k8s.io");
    match short {
        _ if is_operators && (short.is_some() || kind == b"Job") => [kind, group].join(&b'.').into(),
        Some(short) if kind.len() > "Event".len() => short.into(),
        _ => kind.into(),
    }
}
