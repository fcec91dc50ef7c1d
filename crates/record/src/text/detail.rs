//! Each body as a short phrase.

use std::fmt;
use std::time::Duration;

use anstyle::Style;

use super::line::Line;
use super::{BAD, FAINT, GOOD, WARNING};
use crate::{
    Backend, Body, Cause, EndpointChange, EndpointState, Endpoints, Ingress, Record, RecordType, Route, Routing,
    Service, Text, Volume,
};

/// The rest of a list is only counted.
const MAX_ITEMS: usize = 3;

pub(super) fn write(line: &mut Line<'_>, record: &Record<'_>) {
    match &record.body {
        Body::Event(event) => {
            line.text(event.message.trim_ascii_end());
            if event.combined {
                // Its count is of all the similar Events, and this message is only the latest.
                line.styled(FAINT, |line| line.put(format_args!(" (latest of {} similar)", event.count)));
            } else if u64::from(event.count) > event.delta && event.count > 1 {
                line.styled(FAINT, |line| line.put(format_args!(" ({} in all)", event.count)));
            }
        }
        Body::Endpoints(body) => endpoints(line, record.record_type, body),
        Body::Service(body) => service(line, record.record_type, body),
        Body::Ingress(body) => ingress(line, record.record_type, body),
        Body::Volume(body) => volume(line, record, body),
        Body::Gap(gap) => {
            let missed = Duration::from_micros((gap.to.as_micros() - gap.from.as_micros()).max(0).unsigned_abs());
            line.put(gap.resource).after(" in ", gap.namespace.as_bytes());
            line.put(format_args!(" unwatched for {}: {} changes recovered", Short(missed), gap.recovered));
        }
        Body::Heartbeat(_) => {
            line.put("every watch is current");
        }
    }
}

fn endpoints(line: &mut Line<'_>, record_type: RecordType, endpoints: &Endpoints<'_>) {
    let style = if endpoints.ready == 0 && endpoints.total > 0 { BAD } else { Style::new() };
    line.styled(style, |line| line.put(format_args!("{}/{} ready", endpoints.ready, endpoints.total)));
    if record_type == RecordType::EndpointsChanged && !endpoints.changes.is_empty() {
        list(line, ": ", endpoints.changes, endpoint_change);
    } else {
        list(line, " on ", endpoints.ports, |line, port| {
            match port.port {
                Some(number) => line.put(number),
                None => line.put("any port"),
            };
            line.after("/", port.protocol);
        });
    }
}

fn endpoint_change(line: &mut Line<'_>, change: &EndpointChange<'_>) {
    let (style, phrase) = match change.to {
        EndpointState::Ready => (GOOD, "ready"),
        EndpointState::NotReady => (WARNING, "not ready"),
        EndpointState::Draining | EndpointState::Terminating => (FAINT, change.to.name()),
        EndpointState::Absent => (FAINT, "gone"),
    };
    line.put(if change.from == EndpointState::Absent { "+" } else { "" });
    line.text(if change.pod.is_empty() { change.address } else { change.pod }).put(' ');
    line.styled(style, |line| line.put(phrase));
}

fn service(line: &mut Line<'_>, record_type: RecordType, service: &Service<'_>) {
    let down_for = Short(service.down_for.unwrap_or_default());
    match (record_type, service.cause) {
        (RecordType::ServiceRecovered, _) => line.put(format_args!("back after {down_for}")),
        (RecordType::ServiceDeleted, None) => line.put("deleted"),
        (RecordType::ServiceDeleted, Some(_)) => line.put(format_args!("deleted, after {down_for} down")),
        (_, Some(Cause::ScaledToZero)) => line.put("scaled to zero"),
        (_, Some(Cause::NoEndpoints)) => line.put("no endpoints"),
        (_, Some(Cause::NoneReady) | None) => line.put("none ready"),
    };
    let opening = match record_type {
        RecordType::ServiceDown => ": takes down ",
        RecordType::ServiceDeleted => ": still routed from ",
        _ => ": ",
    };
    list(line, opening, service.routes, |line, route| {
        line.styled(Style::new().bold(), |line| url(line, route.default, route.host, route.path));
    });
}

fn ingress(line: &mut Line<'_>, record_type: RecordType, ingress: &Ingress<'_>) {
    if record_type != RecordType::IngressChanged {
        list(line, "", ingress.whole.routes, route);
        return;
    }
    line.put("changed").after(" by ", ingress.manager).put(':');
    line.styled(GOOD, |line| difference(line, " +", &ingress.added));
    line.styled(BAD, |line| difference(line, " -", &ingress.removed));
    list(line, " annotation ", ingress.annotations_changed, |line, key| _ = line.text(key));
    if ingress.added.is_empty() && ingress.removed.is_empty() && ingress.annotations_changed.is_empty() {
        line.put(" class ").text(if ingress.class.is_empty() { b"unset" } else { ingress.class });
    }
}

fn difference<'l, 'a>(line: &'l mut Line<'a>, sign: &str, routing: &Routing<'_>) -> &'l mut Line<'a> {
    list(line, sign, routing.routes, route);
    list(line, sign, routing.tls, |line, tls| _ = line.put("TLS").after(" for ", tls.host));
    list(line, sign, routing.addresses, |line, address| _ = line.put("address ").text(address));
    line
}

fn route(line: &mut Line<'_>, route: &Route<'_>) {
    url(line, route.default, route.host, route.path).put(" → ");
    match route.backend {
        Backend::Service { name, port } => line.text(name).after(":", port),
        Backend::Resource { kind, name, .. } => line.text(kind).after("/", name),
    };
}

fn url<'l, 'a>(line: &'l mut Line<'a>, default: bool, host: Text<'_>, path: Text<'_>) -> &'l mut Line<'a> {
    match (default, host) {
        (true, _) => line.put("(default)"),
        (false, b"") => line.put('*').text(path),
        (false, host) => line.text(host).text(path),
    }
}

fn volume(line: &mut Line<'_>, record: &Record<'_>, volume: &Volume<'_>) {
    let is_detach = volume.operation == "detach"
        || matches!(
            record.record_type,
            RecordType::VolumeDetaching | RecordType::VolumeDetachFailed | RecordType::VolumeDetached
        );
    line.put(if is_detach { "from " } else { "to " }).text(record.context.node.name);
    if let Some(taken) = volume.taken {
        line.put(format_args!(" after {}", Short(taken)));
    }
    line.after(": ", volume.error.unwrap_or_default().message);
}

fn list<T>(line: &mut Line<'_>, lead: &str, items: &[T], write: impl Fn(&mut Line<'_>, &T)) {
    for (index, item) in items.iter().take(MAX_ITEMS).enumerate() {
        write(line.put(if index == 0 { lead } else { ", " }), item);
    }
    if items.len() > MAX_ITEMS {
        line.put(format_args!(" and {} more", items.len() - MAX_ITEMS));
    }
}

/// `4.2s`, `3m20s` or `2h05m`.
struct Short(Duration);

impl fmt::Display for Short {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_secs() {
            ..60 => write!(f, "{:.1}s", self.0.as_secs_f64()),
            seconds @ ..3600 => write!(f, "{}m{:02}s", seconds / 60, seconds % 60),
            seconds => write!(f, "{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        }
    }
}
