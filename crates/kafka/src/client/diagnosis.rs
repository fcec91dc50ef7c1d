//! What a failed connection or a denial means, and what to do about it.
//!
//! librdkafka and OpenSSL tell the causes apart only in words. Words that are not known here still reach the operator,
//! with a more general fix.

use std::time::Duration;

use super::creation::{DURABLE_IN_SYNC, DURABLE_REPLICAS, IN_SYNC, UNCLEAN_ELECTION};
use crate::error::one_line;
use crate::{Error, Operation, Sasl, Settings};

/// A listener that is spoken to in the wrong protocol hangs up within this time.
const AT_ONCE_MS: u32 = 2000;

/// How far a connection came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Transport,
    Tls,
    Sasl,
}

/// What an ACL is about.
#[derive(Clone, Copy, Debug)]
pub(super) enum Guarded<'a> {
    Topic(&'a str),
    Transactions,
    Cluster,
}

pub(super) fn of_connection(settings: &Settings, stage: Stage, cause: &str) -> Error {
    let says = |words: &[&str]| words.iter().any(|words| cause.contains(words));
    let dropped_in =
        |state| says(&["Disconnected"]) && millis_in(state, cause).is_some_and(|millis| millis < AT_ONCE_MS);
    let (has_tls, has_sasl) = (settings.security.tls.is_some(), settings.security.sasl.is_some());
    let brokers = settings.bootstrap_servers();
    let refused = |cause: String, fix| Error::Authentication { brokers: brokers.clone(), cause, fix };
    // A broker that is going down hangs up too, so these are guesses, and no reason to halt.
    let hung_up = |when, fix| Error::HungUp { brokers: brokers.clone(), when, fix };
    let detail = one_line(cause);

    if says(&["certificate verify failed"]) {
        let fix = "set kafka.tls.caFile to the CA that signed the brokers' certificates, which must be in date and \
                   name the hosts that the brokers advertise";
        // The rest is OpenSSL's error code, and advice in librdkafka's terms.
        let broker = detail.split(": ").next().unwrap_or_default();
        refused(format!("{broker}: the broker's certificate could not be verified"), fix)
    } else if says(&["alert certificate", "alert bad certificate", "alert unknown ca"]) {
        refused(detail, "set kafka.tls.certFile and keyFile to a client certificate whose CA the brokers trust")
    } else if !has_tls && (dropped_in("APIVERSION_QUERY") || says(&["Invalid response size"])) {
        hung_up("at the first request", "if this listener uses TLS, set kafka.tls.enabled to true")
    } else if dropped_in("SSL_HANDSHAKE") || says(&["wrong version number"]) {
        hung_up("in the TLS handshake", "if this listener has no TLS, set kafka.tls.enabled to false")
    } else if !has_sasl && dropped_in("UP") {
        hung_up("soon after connecting", "if this listener wants SASL, set kafka.sasl")
    } else if stage == Stage::Transport || says(&["Broker transport failure", "Timed out", "Disconnected"]) {
        Error::Unreachable { brokers, cause: detail }
    } else if stage == Stage::Tls {
        refused(detail, "check kafka.tls against the brokers' listener, and see their log")
    } else if says(&["not valid in current SASL state"]) {
        refused(detail, "this listener takes no SASL: remove kafka.sasl, or use the port of one that does")
    } else if says(&["Unsupported SASL mechanism"]) {
        refused(detail, "set kafka.sasl.mechanism to one that this listener supports")
    } else {
        refused(detail, sign_in_fix(settings))
    }
}

/// librdkafka ends a failure with `(after 3ms in state UP)`.
fn millis_in(state: &str, cause: &str) -> Option<u32> {
    let (millis, rest) = cause.rsplit_once("(after ")?.1.split_once("ms in state ")?;
    millis.parse().ok().filter(|_| rest.starts_with(state))
}

fn sign_in_fix(settings: &Settings) -> &'static str {
    match settings.security.sasl {
        Some(Sasl::Oauth(_)) => "check that the brokers trust this token's issuer, and expect its audience and scope",
        Some(Sasl::AwsMskIam { .. }) => "check kafka.sasl.region, and that the role has kafka-cluster:Connect",
        _ => "check the username and the password in kafka.sasl, and that the user has a password for this mechanism",
    }
}

/// The denial of `operations`, with the command that allows them.
pub(super) fn denied(settings: &Settings, guarded: Guarded<'_>, operations: &[Operation]) -> Error {
    let id = &settings.state_topic;
    let (resource, selector) = match guarded {
        Guarded::Topic(topic) => (format!("topic {topic}"), format!("--topic {topic}")),
        // As a prefix, it also covers the id that `check` uses.
        Guarded::Transactions => {
            (format!("transactional id {id}"), format!("--transactional-id {id} --resource-pattern-type prefixed"))
        }
        Guarded::Cluster => ("the cluster".to_owned(), "--cluster".to_owned()),
    };
    let fix = if let Some(Sasl::AwsMskIam { .. }) = settings.security.sasl {
        format!("allow it in the role's IAM policy, as docs/kafka.md shows for {resource}")
    } else {
        let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c));
        let principal = settings.security.principal().filter(is_plain).unwrap_or("$PRINCIPAL");
        let flags: String = operations.iter().map(|operation| format!(" --operation {operation:?}")).collect();
        format!("{} --add --allow-principal \"User:{principal}\"{flags} {selector}", tool(settings, "kafka-acls.sh"))
    };
    Error::Denied { resource, fix }
}

/// With `is_durable`, its command asks for replicas that take three brokers.
pub(super) fn missing_topic(settings: &Settings, topic: &str, cause: String, is_durable: bool) -> Error {
    let mut command = format!("{} --create --topic {topic}", tool(settings, "kafka-topics.sh"));
    if topic == settings.state_topic {
        command += " --partitions 1 --config cleanup.policy=compact";
    }
    if is_durable {
        command += &format!(
            " --replication-factor {DURABLE_REPLICAS} --config {IN_SYNC}={DURABLE_IN_SYNC} \
             --config {UNCLEAN_ELECTION}=false"
        );
    }
    Error::MissingTopic { topic: topic.into(), cause, command }
}

pub(super) fn throttled(settings: &Settings, pause: Duration) -> Error {
    Error::Throttled { brokers: settings.bootstrap_servers(), millis: pause.as_millis() as u64 }
}

/// The start of a command line for one of Kafka's own tools.
pub(super) fn tool(settings: &Settings, name: &str) -> String {
    let is_secured = settings.security != Default::default();
    let credentials = if is_secured { " --command-config admin.properties" } else { "" };
    format!("{name} --bootstrap-server {}{credentials}", settings.bootstrap_servers())
}
