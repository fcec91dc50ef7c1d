//! All that kubeweir asks of RBAC, and the means to learn whether it is granted.

use std::fmt;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube::api::{ListParams, ObjectMeta, PostParams};
use kubeweir_wire::Scope;

use crate::cluster::within;
use crate::{Cluster, Failure};

const REVIEW_LIMIT: Duration = Duration::from_secs(10);
const LOOK_UPS_AT_ONCE: usize = 4;
const LOOK_UP_ATTEMPTS: usize = 3;

/// One rule of a Role or, with no namespace, of a ClusterRole.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub namespace: Option<String>,
    pub group: &'static str,
    pub resource: &'static str,
    /// The one object that it is for.
    pub name: Option<String>,
    pub verbs: &'static [&'static str],
}

impl Permission {
    pub fn to_watch(scope: &Scope) -> Self {
        Self {
            namespace: scope.namespace.clone().filter(|_| scope.resource.is_namespaced()),
            group: scope.resource.group(),
            resource: scope.resource.name(),
            name: None,
            verbs: &["list", "watch"],
        }
    }

    /// For [`Cluster::identity`].
    pub fn to_identify() -> Self {
        Self { namespace: None, group: "", resource: "namespaces", name: Some("kube-system".into()), verbs: &["get"] }
    }

    /// Two rules, since RBAC cannot hold `create` to a name.
    pub fn to_lead(namespace: &str, lease: &str) -> [Self; 2] {
        let (namespace, group) = (Some(namespace.to_owned()), "coordination.k8s.io");
        let create = Self { namespace, group, resource: "leases", name: None, verbs: &["create"] };
        let hold = Self { name: Some(lease.to_owned()), verbs: &["get", "list", "watch", "update"], ..create.clone() };
        [create, hold]
    }

    /// For Events about kubeweir itself, in the namespace of its Lease.
    pub fn to_announce(namespace: &str) -> Self {
        let namespace = Some(namespace.to_owned());
        Self { namespace, group: "events.k8s.io", resource: "events", name: None, verbs: &["create"] }
    }

    /// As one line of YAML.
    pub fn rule(&self) -> String {
        let Self { group, resource, name, verbs, .. } = self;
        let names = name.as_ref().map_or_else(String::new, |name| format!(", resourceNames: ['{name}']"));
        format!("{{apiGroups: ['{group}'], resources: [{resource}]{names}, verbs: [{}]}}", verbs.join(", "))
    }

    /// What to do when it is denied.
    pub fn grant(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("bind a Role in {namespace} with the rule {}", self.rule()),
            None => format!("bind a ClusterRole with the rule {}", self.rule()),
        }
    }
}

/// What it is about, as in `leases.coordination.k8s.io/kubeweir in namespace ops`.
impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.resource, if self.group.is_empty() { "" } else { "." }, self.group)?;
        if let Some(name) = &self.name {
            write!(f, "/{name}")?;
        }
        match &self.namespace {
            Some(namespace) => write!(f, " in namespace {namespace}"),
            None => f.write_str(" cluster-wide"),
        }
    }
}

impl Cluster {
    /// The name that the API server knows this client by.
    pub async fn user(&self) -> Result<String, Failure> {
        let reviews = Api::<SelfSubjectReview>::all(self.client());
        let review = within(REVIEW_LIMIT, reviews.create(&PostParams::default(), &Default::default())).await?;
        let name = review.status.and_then(|status| status.user_info?.username);
        name.ok_or_else(|| Failure::Unreadable("it names no user".into()))
    }

    /// The verbs of `permission` that this client lacks.
    pub async fn denied_verbs(&self, permission: &Permission) -> Result<Vec<&'static str>, Failure> {
        let reviews = Api::<SelfSubjectAccessReview>::all(self.client());
        let mut denied = Vec::new();
        for verb in permission.verbs {
            let resource_attributes = Some(ResourceAttributes {
                namespace: permission.namespace.clone(),
                group: Some(permission.group.into()),
                resource: Some(permission.resource.into()),
                name: permission.name.clone(),
                verb: Some((*verb).into()),
                ..Default::default()
            });
            let spec = SelfSubjectAccessReviewSpec { resource_attributes, ..Default::default() };
            let review = SelfSubjectAccessReview { spec, ..Default::default() };
            let review = within(REVIEW_LIMIT, reviews.create(&PostParams::default(), &review)).await?;
            if !review.status.is_some_and(|status| status.allowed) {
                denied.push(*verb);
            }
        }
        Ok(denied)
    }

    /// Those of `namespaces` that are known not to exist. A watch of one would be accepted, and stay empty.
    pub async fn missing_namespaces(&self, namespaces: Vec<String>) -> Vec<String> {
        let look_ups = stream::iter(namespaces).map(|name| async { Ok((self.lacks_namespace(&name).await?, name)) });
        let (mut look_ups, mut missing) = (look_ups.buffered(LOOK_UPS_AT_ONCE), Vec::new());
        // Whatever fails one look-up, such as a denial, would fail the rest.
        while let Some(Ok::<_, Failure>((is_missing, name))) = look_ups.next().await {
            missing.extend(is_missing.then_some(name));
        }
        missing
    }

    async fn lacks_namespace(&self, namespace: &str) -> Result<bool, Failure> {
        let namespaces = Api::<Namespace>::all(self.client());
        // A list, since that is the verb that context is granted.
        let by_name = ListParams::default().fields(&format!("metadata.name={namespace}"));
        let look_up = async || within(REVIEW_LIMIT, namespaces.list_metadata(&by_name)).await;
        let mut found = look_up().await;
        for _ in 1..LOOK_UP_ATTEMPTS {
            if found.as_ref().is_err_and(Failure::is_server_wide) {
                tokio::time::sleep(Duration::from_millis(250)).await;
                found = look_up().await;
            }
        }
        Ok(found?.items.is_empty())
    }

    /// Whether a Lease cannot be made for want of its namespace. Asks by a dry run, which needs no further permission.
    pub async fn lacks_place_for_lease(&self, namespace: &str, lease: &str) -> bool {
        let leases = Api::<Lease>::namespaced(self.client(), namespace);
        let lease = Lease { metadata: ObjectMeta { name: Some(lease.to_owned()), ..Default::default() }, spec: None };
        let dry_run = PostParams { dry_run: true, ..Default::default() };
        within(REVIEW_LIMIT, leases.create(&dry_run, &lease)).await.is_err_and(|failure| failure.code() == Some(404))
    }
}
