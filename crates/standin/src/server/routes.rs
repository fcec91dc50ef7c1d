//! Which request gets which answer.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use kubeweir_wire::Resource;
use serde_json::{Value, json};

use super::response::{self, PROTOBUF, PROTOBUF_WATCH, Response, failure};
use super::{Interruption, Reply, Request, Shared, Verb, leases, remember, watch};
use crate::encode::Type;

pub(super) async fn answer(shared: Arc<Shared>, request: http::Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    let request = Request::new(&head);
    let body = body.collect().await.ok().and_then(|body| serde_json::from_slice::<Value>(&body.to_bytes()).ok());
    let reply = {
        let mut state = shared.lock();
        remember(&mut state.requests, request.clone());
        state.faults.iter_mut().find_map(|fault| fault.strike(&request))
    };
    match reply {
        Some(Reply::Status(code)) => failure(&request, code, "injected fault"),
        Some(Reply::Throttled(seconds)) => response::throttled(seconds),
        Some(Reply::Silence) => std::future::pending().await,
        Some(Reply::Late(delay)) => {
            let response = route(shared, request, body, None);
            tokio::time::sleep(delay).await;
            response
        }
        Some(Reply::Json) => response::json(200, &json!({"apiVersion": "v1", "kind": "List", "items": []})),
        Some(Reply::Stream(interruption)) => route(shared, request, body, Some(interruption)),
        None => route(shared, request, body, None),
    }
}

fn route(shared: Arc<Shared>, request: Request, body: Option<Value>, interruption: Option<Interruption>) -> Response {
    let resource = Resource::from_name(&request.resource).filter(|found| found.api_version() == request.api_version);
    if let (Some(resource), Verb::List | Verb::Watch) = (resource, request.verb) {
        return collection(shared, &request, resource, interruption);
    }
    if let Some(interruption) = interruption {
        return response::streamed(response::JSON, response::ending(interruption));
    }
    match (request.resource.as_str(), request.verb, body) {
        ("leases", _, body) => leases::answer(shared, &request, body),
        ("namespaces", Verb::Get, _) if request.name.as_deref() == Some("kube-system") => {
            kube_system(&shared, &request)
        }
        ("events", Verb::Create | Verb::Patch, Some(event)) => {
            remember(&mut shared.lock().posted_events, event.clone());
            response::json(201, &event)
        }
        _ => failure(&request, 404, "the server could not find the requested resource"),
    }
}

fn collection(shared: Arc<Shared>, request: &Request, resource: Resource, fault: Option<Interruption>) -> Response {
    let served_as = match (request.verb, request.accepts_as()) {
        _ if !request.accepts_protobuf() => return failure(request, 406, "the stand-in serves this only as protobuf"),
        (_, None) => Type::whole(resource),
        (Verb::List, Some("PartialObjectMetadataList")) | (Verb::Watch, Some("PartialObjectMetadata")) => {
            Type::METADATA
        }
        (_, Some(other)) => return failure(request, 406, &format!("this request cannot be served as {other}")),
    };
    if request.verb == Verb::Watch {
        return response::streamed(PROTOBUF_WATCH, watch::open(shared, request, resource, served_as, fault));
    }
    if let Some(interruption) = fault {
        return response::streamed(PROTOBUF, response::ending(interruption));
    }
    let limit = request.number("limit").unwrap_or(0) as usize;
    let token = request.query("continue").unwrap_or_default();
    let page = shared.lock().cluster.list(resource, request.namespace.as_deref(), limit, &token);
    match page {
        Ok(page) => response::whole(200, PROTOBUF, served_as.list_page(page.position, &page.next, page.items)),
        Err(expired) => failure(request, 410, &expired.to_string()),
    }
}

fn kube_system(shared: &Shared, request: &Request) -> Response {
    let uid = shared.lock().cluster.uid().to_owned();
    let served_as = if request.accepts_as().is_some() { Type::METADATA } else { Type::whole(Resource::Namespaces) };
    if request.accepts_protobuf() {
        return response::whole(200, PROTOBUF, served_as.envelope(&crate::namespace("kube-system").uid(&uid).body()));
    }
    let metadata = json!({"name": "kube-system", "uid": uid, "resourceVersion": "1"});
    response::json(200, &json!({"apiVersion": served_as.api_version, "kind": served_as.kind, "metadata": metadata}))
}
