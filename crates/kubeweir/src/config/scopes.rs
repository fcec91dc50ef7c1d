//! Works out which watches a config asks for.

use std::collections::BTreeSet;

use kubeweir_wire::{Resource, Scope};

use super::Config;
use crate::error::Error;

/// Each takes up to eleven watches, which the API server must open anew about once a minute.
const MAX_NAMESPACES: usize = 2000;

impl Config {
    /// The watches to open: those that are published, then the context that their records can show.
    pub(crate) fn scopes(&self) -> Vec<Scope> {
        let namespaces = self.namespaces();
        let mut scopes = Vec::new();
        for resource in self.resources() {
            let whole = self.watch.selectors.scope(resource);
            if resource.is_namespaced() && !namespaces.is_empty() {
                scopes.extend(namespaces.iter().map(|name| Scope { namespace: Some(name.clone()), ..whole.clone() }));
            } else {
                scopes.push(whole);
            }
        }
        scopes
    }

    /// Each namespace that is named, once and in a fixed order.
    pub(crate) fn namespaces(&self) -> Vec<String> {
        let names: BTreeSet<_> = self.watch.namespaces.0.iter().map(|name| &name.0).collect();
        names.into_iter().cloned().collect()
    }

    pub(crate) fn check_namespace_count(&self) -> Result<(), Error> {
        match self.namespaces().len() {
            ..=MAX_NAMESPACES => Ok(()),
            named => Err(Error::TooManyNamespaces { named, limit: MAX_NAMESPACES }),
        }
    }

    /// Each resource to watch, once and in a fixed order.
    pub(crate) fn resources(&self) -> Vec<Resource> {
        let mut resources: Vec<_> = Resource::PUBLISHED.iter().copied().filter(|each| self.publishes(*each)).collect();
        let context: Vec<_> = Resource::CONTEXT
            .iter()
            .copied()
            .filter(|context| self.allows(*context) && resources.iter().any(|published| shows(*published, *context)))
            .collect();
        resources.extend(context);
        resources
    }

    fn publishes(&self, resource: Resource) -> bool {
        match &self.watch.resources {
            Some(listed) => listed.0.iter().any(|each| each.0 == resource),
            // Whoever names namespaces seldom may read the whole cluster's attachments.
            None => resource.is_namespaced() || self.watch.namespaces.0.is_empty(),
        }
    }

    fn allows(&self, context: Resource) -> bool {
        self.context.resources.as_ref().is_none_or(|listed| listed.0.iter().any(|each| each.0 == context))
    }
}

/// Whether the records of `published` can show anything that `context` knows.
fn shows(published: Resource, context: Resource) -> bool {
    match (published, context) {
        (_, Resource::Namespaces) => true,
        (Resource::Ingresses, _) => false,
        (Resource::EndpointSlices, Resource::Nodes | Resource::PersistentVolumes) => false,
        (Resource::VolumeAttachments, Resource::Services) => false,
        _ => true,
    }
}
