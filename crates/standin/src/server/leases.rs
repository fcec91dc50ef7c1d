//! Leases, as JSON, with the optimistic concurrency that an election rests on.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use futures_util::stream;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::response::{self, JSON, Response, failure, json_status};
use super::{Request, Shared, Verb, remember};

const API_VERSION: &str = "coordination.k8s.io/v1";

#[derive(Clone, Debug, Default)]
pub(super) struct Leases {
    writes: u64,
    stored: BTreeMap<(String, String), Value>,
    /// Watch events, by resourceVersion.
    history: VecDeque<(u64, Value)>,
}

impl Leases {
    pub(super) fn get(&self, namespace: &str, name: &str) -> Option<&Value> {
        self.stored.get(&(namespace.to_owned(), name.to_owned()))
    }

    pub(super) fn delete_all(&mut self) {
        self.writes += 1;
        self.stored.clear();
    }

    /// Never 0, which to a watch means "any".
    fn version(&self) -> u64 {
        self.writes + 1
    }

    fn write(&mut self, request: &Request, mut lease: Value) -> Response {
        let namespace = request.namespace.clone().unwrap_or_default();
        let Some(name) = lease["metadata"]["name"].as_str().map(str::to_owned) else {
            return failure(request, 400, "a Lease needs a name");
        };
        let expected = &lease["metadata"]["resourceVersion"];
        let (code, change) = match (request.verb, self.get(&namespace, &name)) {
            (Verb::Create, Some(_)) => {
                return response::json(409, &json_status(409, "AlreadyExists", "the Lease already exists"));
            }
            (_, Some(stored)) if stored["metadata"]["resourceVersion"] != *expected => {
                return failure(request, 409, "the object has been modified");
            }
            (_, None) if !expected.is_null() => return failure(request, 409, "the UID in the precondition is gone"),
            (_, Some(_)) => (200, "MODIFIED"),
            (_, None) => (201, "ADDED"),
        };
        self.writes += 1;
        lease["metadata"]["namespace"] = namespace.as_str().into();
        lease["metadata"]["uid"] = crate::uid_of("Lease", &format!("{namespace}/{name}")).into();
        lease["metadata"]["resourceVersion"] = self.version().to_string().into();
        let entry = (self.version(), json!({"type": change, "object": lease}));
        remember(&mut self.history, entry);
        let response = response::json(code, &lease);
        self.stored.insert((namespace, name), lease);
        response
    }
}

pub(super) fn answer(shared: Arc<Shared>, request: &Request, body: Option<Value>) -> Response {
    match (request.verb, body) {
        (Verb::Create | Verb::Update, Some(lease)) => shared.update(|state| state.leases.write(request, lease)),
        (Verb::Get, _) => match shared.lock().leases.stored.values().find(|lease| selects(request, lease)) {
            Some(lease) => response::json(200, lease),
            None => failure(request, 404, "the Lease was not found"),
        },
        (Verb::List, _) => {
            let leases = &shared.lock().leases;
            let items: Vec<_> = leases.stored.values().filter(|lease| selects(request, lease)).collect();
            let metadata = json!({"resourceVersion": leases.version().to_string()});
            let list = json!({"apiVersion": API_VERSION, "kind": "LeaseList", "metadata": metadata, "items": items});
            response::json(200, &list)
        }
        (Verb::Watch, _) => watch(shared, request.clone()),
        _ => failure(request, 400, "the stand-in does not do that to a Lease"),
    }
}

fn selects(request: &Request, lease: &Value) -> bool {
    let selected = || Some(request.query("fieldSelector")?.strip_prefix("metadata.name=")?.to_owned());
    request.namespace.as_ref().is_none_or(|namespace| lease["metadata"]["namespace"] == *namespace)
        && request.name.clone().or_else(selected).is_none_or(|name| lease["metadata"]["name"] == name)
}

fn watch(shared: Arc<Shared>, request: Request) -> Response {
    let deadline = Instant::now() + request.timeout();
    let from = request.number("resourceVersion").unwrap_or(0);
    let lines = stream::unfold((shared, request, from), move |(shared, request, sent)| async move {
        let mut changed = shared.changed.subscribe();
        loop {
            let is_due = |(version, event): &&(u64, Value)| *version > sent && selects(&request, &event["object"]);
            let next = shared.lock().leases.history.iter().find(is_due).cloned();
            if let Some((version, event)) = next {
                return Some((Ok(format!("{event}\n").into()), (shared, request, version)));
            }
            tokio::time::timeout_at(deadline, changed.changed()).await.ok()?.ok()?;
        }
    });
    response::streamed(JSON, lines)
}
