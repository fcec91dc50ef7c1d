//! Who kubeweir is in the cluster, and whether RBAC allows each verb that it needs.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use kubeweir_watch::{Access, Cluster, Failure, Permission};
use tokio::time::timeout;

use super::report::{Report, Verdict};
use crate::config::Config;
use crate::error::Error;
use crate::rbac::{self, Need};

const REVIEWS_AT_ONCE: usize = 32;
const IDENTITY_LIMIT: Duration = Duration::from_secs(10);

/// What the check of Kafka needs to know of the cluster.
#[derive(Default)]
pub(super) struct Found {
    pub(super) uid: Option<String>,
    /// As `namespace/name`.
    pub(super) lease: Option<String>,
}

pub(super) async fn check(config: &Config, access: &Access, report: &mut Report) -> Found {
    report.heading("Cluster");
    let cluster = match Cluster::connect(access).await {
        Ok(cluster) => cluster,
        Err(error) => {
            report.add(Verdict::Problem, error);
            report.add(Verdict::Unchecked, "RBAC, for want of a cluster");
            return Found::default();
        }
    };
    let (namespace, lease) = config.lease(cluster.default_namespace());
    let mut found = Found { uid: None, lease: Some(format!("{namespace}/{lease}")) };
    if let Err(failure) = check_access(config, &cluster, &namespace, &lease, report).await {
        let fix = match failure.code() {
            Some(401) => "log in again, or check the credentials in the kubeconfig",
            _ => "check that `kubectl auth whoami` works with this kubeconfig",
        };
        report.add(Verdict::Problem, format!("API server {}: {failure}\nfix: {fix}", cluster.server()));
        report.add(Verdict::Unchecked, "RBAC, for want of an answer");
        return found;
    }
    check_protobuf(config, &cluster, report).await;
    found.uid = timeout(IDENTITY_LIMIT, cluster.identity()).await.ok().flatten();
    if config.cluster_name().is_none() && found.uid.is_none() {
        report.add(Verdict::Problem, Error::NoClusterName);
    }
    for namespace in cluster.missing_namespaces(config.namespaces()).await {
        let fix = "correct it in watch.namespaces or --namespace, or create it";
        report.add(Verdict::Problem, format!("namespace {namespace} does not exist\nfix: {fix}"));
    }
    match timeout(IDENTITY_LIMIT, cluster.make_room_for(&config.scopes())).await {
        Ok(Ok(())) => {}
        Ok(Err(too_many)) => report.add(Verdict::Problem, too_many),
        Err(_) => report.add(Verdict::Unchecked, "whether the watches fit in the limit on open files"),
    }
    if config.has_brokers() && cluster.lacks_place_for_lease(&namespace, &lease).await {
        let fix = format!("create the namespace {namespace}, or name another in lease.namespace");
        report.add(Verdict::Problem, format!("the namespace of Lease {namespace}/{lease} does not exist\nfix: {fix}"));
    }
    found
}

async fn check_protobuf(config: &Config, cluster: &Cluster, report: &mut Report) {
    let server = cluster.server();
    match cluster.try_protobuf(config.scopes()).await {
        Ok(0) => report.add(Verdict::Unchecked, "whether lists and watches come as protobuf, since none is allowed"),
        Ok(_) => report.add(Verdict::Passed, "lists and watches come as protobuf"),
        Err(failure @ (Failure::OnlyJson | Failure::Unreadable(_))) => {
            report.add(Verdict::Problem, format!("API server {server}: {failure}\nfix: {}", Failure::ONLY_JSON_FIX));
        }
        Err(failure) => {
            report.add(Verdict::Unchecked, format!("whether lists and watches come as protobuf: {failure}"));
        }
    }
}

async fn check_access(
    config: &Config,
    cluster: &Cluster,
    namespace: &str,
    lease: &str,
    report: &mut Report,
) -> Result<(), Failure> {
    let user = cluster.user().await?;
    report.add(Verdict::Passed, format!("connected to {} as {user}", cluster.server()));

    let mut needs = rbac::needs(config, namespace, lease);
    // Naming the cluster is a smaller fix than a ClusterRole, and is the one that `run` gives.
    needs.retain(|need| need.otherwise.is_some() || need.permission != Permission::to_identify());
    let reviews = stream::iter(&needs).map(|need| cluster.denied_verbs(&need.permission));
    let denials: Vec<_> = reviews.buffered(REVIEWS_AT_ONCE).try_collect().await?;
    let mut lacking = BTreeSet::new();
    for (Need { permission, otherwise }, verbs) in needs.iter().zip(&denials).filter(|(_, verbs)| !verbs.is_empty()) {
        let (verdict, cost) =
            otherwise.map_or((Verdict::Problem, String::new()), |cost| (Verdict::Warning, format!(", so {cost}")));
        report.add(verdict, format!("may not {} {permission}{cost}\nfix: {}", verbs.join(" or "), permission.grant()));
        lacking.insert(&permission.namespace);
    }
    if lacking.is_empty() {
        let verbs: usize = needs.iter().map(|need| need.permission.verbs.len()).sum();
        report.add(Verdict::Passed, format!("RBAC allows all {verbs} requests that this config needs"));
        return Ok(());
    }
    // Whole roles, since they replace any that an earlier check gave.
    let whole = needs.iter().map(|need| &need.permission).filter(|each| lacking.contains(&each.namespace));
    let roles = rbac::manifests(whole, namespace, lease, &user);
    report.append(format!("To grant what RBAC lacks:\n\nkubectl apply -f - <<'EOF'\n{roles}EOF"));
    Ok(())
}
