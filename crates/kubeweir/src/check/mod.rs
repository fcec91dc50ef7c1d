//! `kubeweir check`: tries all that `run` needs, and lists every problem with its fix.
//!
//! It takes no Lease, writes nothing and fences nobody, so it is safe beside a running instance.

mod cluster;
mod report;

use kubeweir_kafka::{Depth, Finding, Owner, StateError};
use kubeweir_watch::Access;
use tokio_util::sync::CancellationToken;

use self::cluster::Found;
use self::report::{Report, Verdict};
use crate::config::Config;
use crate::error::Error;

pub(crate) async fn check(
    config: &Config,
    access: &Access,
    is_offline: bool,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let mut report = Report::default();
    check_config(config, &mut report)?;
    if is_offline {
        report.add(Verdict::Unchecked, "the cluster, Kafka and the files that the config names, as --offline asks");
        return report.conclude();
    }
    let online = async {
        let found = cluster::check(config, access, &mut report).await;
        check_kafka(config, found, &mut report).await
    };
    stop.run_until_cancelled(online).await.ok_or(Error::CheckInterrupted)??;
    report.conclude()
}

/// What can be read at all has been, so this is for what depends on several keys or on flags.
fn check_config(config: &Config, report: &mut Report) -> Result<(), Error> {
    if config.mentions_kafka() {
        if !config.has_brokers() {
            return Err(Error::NoBrokers);
        }
        let owner = Owner { cluster: config.cluster_name().unwrap_or("unnamed").to_owned(), ..Owner::default() };
        config.kafka_settings(owner).validate().map_err(Error::KafkaSettings)?;
    }
    report.heading("Config");
    let destination = if config.has_brokers() { "publishes to Kafka" } else { "prints, since it names no brokers" };
    report.add(Verdict::Passed, format!("it is valid, and {destination}"));
    Ok(())
}

async fn check_kafka(config: &Config, found: Found, report: &mut Report) -> Result<(), Error> {
    if !config.has_brokers() {
        return Ok(());
    }
    report.heading("Kafka");
    let Some(cluster) = config.cluster_name().or(found.uid.as_deref()).map(str::to_owned) else {
        report.add(Verdict::Unchecked, "Kafka, since the state topic is named after the cluster");
        return Ok(());
    };
    let is_lease_known = found.lease.is_some();
    let owner = Owner { cluster, cluster_uid: found.uid, lease: found.lease.unwrap_or_default() };
    for finding in kubeweir_kafka::check(config.kafka_settings(owner), Depth::Whole).await? {
        match finding {
            Finding::Passed(what) => report.add(Verdict::Passed, what),
            Finding::Warning(what) => report.add(Verdict::Warning, what),
            Finding::Problem(kubeweir_kafka::Error::State(StateError::OtherLease { .. })) if !is_lease_known => {
                report.add(Verdict::Unchecked, "the stored state, since the Lease's namespace is not known");
            }
            Finding::Problem(error) => report.add(Verdict::Problem, error),
            Finding::Unchecked(what) => report.add(Verdict::Unchecked, what),
        }
    }
    Ok(())
}
