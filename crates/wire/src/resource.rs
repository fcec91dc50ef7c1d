//! The resources that kubeweir watches, and the part of one that a watch covers.

use std::fmt;

macro_rules! resources {
    ($($variant:ident: $name:literal, $api_version:literal, $kind:literal;)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Resource {
            $($variant,)+
        }

        impl Resource {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// The plural name, as in URLs and RBAC rules.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            pub const fn api_version(self) -> &'static str {
                match self { $(Self::$variant => $api_version,)+ }
            }

            pub const fn kind(self) -> &'static str {
                match self { $(Self::$variant => $kind,)+ }
            }
        }
    };
}

resources! {
    Events: "events", "v1", "Event";
    EndpointSlices: "endpointslices", "discovery.k8s.io/v1", "EndpointSlice";
    Ingresses: "ingresses", "networking.k8s.io/v1", "Ingress";
    VolumeAttachments: "volumeattachments", "storage.k8s.io/v1", "VolumeAttachment";
    Pods: "pods", "v1", "Pod";
    PersistentVolumes: "persistentvolumes", "v1", "PersistentVolume";
    Deployments: "deployments", "apps/v1", "Deployment";
    StatefulSets: "statefulsets", "apps/v1", "StatefulSet";
    Namespaces: "namespaces", "v1", "Namespace";
    Nodes: "nodes", "v1", "Node";
    Services: "services", "v1", "Service";
    ReplicaSets: "replicasets", "apps/v1", "ReplicaSet";
    DaemonSets: "daemonsets", "apps/v1", "DaemonSet";
    Jobs: "jobs", "batch/v1", "Job";
    CronJobs: "cronjobs", "batch/v1", "CronJob";
}

impl Resource {
    /// The resources whose changes become records.
    pub const PUBLISHED: &[Self] = Self::ALL.split_at(Self::Pods as usize).0;
    /// The resources that are watched only to enrich records.
    pub const CONTEXT: &[Self] = Self::ALL.split_at(Self::Pods as usize).1;

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|resource| resource.name() == name)
    }

    /// The resource that a reference names. Operators reuse kinds such as `Job`, so the group must match as well; a
    /// reference with no `api_version`, as the kubelet writes for its Node, goes by kind alone.
    #[inline]
    pub fn from_reference(api_version: &[u8], kind: &[u8]) -> Option<Self> {
        let resource = Self::ALL.iter().copied().find(|resource| resource.kind().as_bytes() == kind)?;
        (api_version.is_empty() || api_version == resource.api_version().as_bytes()).then_some(resource)
    }

    /// The API group; empty for the core group.
    pub fn group(self) -> &'static str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub const fn is_namespaced(self) -> bool {
        !matches!(self, Self::VolumeAttachments | Self::PersistentVolumes | Self::Namespaces | Self::Nodes)
    }

    pub const fn is_context(self) -> bool {
        self as usize >= Self::Pods as usize
    }

    /// Whether its metadata is all that records need.
    pub const fn is_metadata_only(self) -> bool {
        matches!(self, Self::Namespaces | Self::Nodes | Self::DaemonSets | Self::CronJobs)
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What one watch covers. Positions and state are kept per scope.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Scope {
    pub resource: Resource,
    /// `None` is the whole cluster.
    pub namespace: Option<String>,
    pub label_selector: String,
    pub field_selector: String,
}

impl Scope {
    /// All of `resource`, in every namespace.
    pub fn all(resource: Resource) -> Self {
        Self { resource, namespace: None, label_selector: String::new(), field_selector: String::new() }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} in {namespace}", self.resource),
            None => self.resource.fmt(f),
        }
    }
}
