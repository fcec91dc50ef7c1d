//! Changes outside a stream of EndpointSlices that can begin or end an outage.
//!
//! They are collected during a turn and handed over at its end, so that a Service is judged again only when something
//! that bears on it has changed.

use std::collections::BTreeMap;

use kubeweir_record::Text;

use crate::context::Topic;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Subject {
    /// The Service of this name came, went or changed.
    Service(Box<[u8]>),
    /// A route now leads to the Service of this name.
    RouteTo(Box<[u8]>),
    Workload(Topic),
    /// A watch of Services or workloads is no longer late.
    CaughtUp,
    /// A list of Services or workloads has ended, and anything may have changed.
    Listed,
}

/// By namespace. What is under the empty name concerns every namespace.
#[derive(Debug, Default)]
pub(crate) struct News(BTreeMap<Box<[u8]>, Vec<Subject>>);

impl News {
    pub(crate) fn add(&mut self, namespace: Text<'_>, subject: Subject) {
        match self.0.get_mut(namespace) {
            Some(subjects) => subjects.push(subject),
            None => _ = self.0.insert(namespace.into(), vec![subject]),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Calls `hear` with each subject that concerns a watch of `namespace`, or with `None` of the whole cluster.
    pub(crate) fn tell(&self, namespace: Option<&str>, mut hear: impl FnMut(Text<'_>, &Subject)) {
        let mut tell_all = |namespace: Text<'_>, subjects: &[Subject]| {
            subjects.iter().for_each(|subject| hear(namespace, subject));
        };
        match namespace {
            Some(own) => {
                for namespace in [own.as_bytes(), b""] {
                    tell_all(namespace, self.0.get(namespace).map_or(&[], Vec::as_slice));
                }
            }
            None => self.0.iter().for_each(|(namespace, subjects)| tell_all(namespace, subjects)),
        }
    }
}
