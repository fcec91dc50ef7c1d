//! Whether the server speaks protobuf. The API server always does, but some proxies in front of it serve only JSON.

use std::time::Duration;

use futures_util::future::try_join_all;
use http::header::CONTENT_TYPE;
use http::{Response, StatusCode};
use kube::client::Body;
use kubeweir_wire::{Page, Scope};

use crate::cluster::{ANSWER_LIMIT, within};
use crate::{Cluster, Failure, Request};

/// Passes on any answer to a request for protobuf, unless it is JSON or says that protobuf cannot be had.
pub(crate) fn unless_only_json(response: Response<Body>) -> Result<Response<Body>, Failure> {
    let content_type = response.headers().get(CONTENT_TYPE);
    let is_json = content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/json"));
    match response.status() {
        StatusCode::NOT_ACCEPTABLE => Err(Failure::OnlyJson),
        // A refusal can come as JSON from any proxy, and means what its code says.
        StatusCode::OK if is_json => Err(Failure::OnlyJson),
        _ => Ok(response),
    }
}

impl Cluster {
    /// Tries an empty list and the start of a watch, for one scope of each resource. Returns how many were allowed.
    pub async fn try_protobuf(&self, mut scopes: Vec<Scope>) -> Result<usize, Failure> {
        scopes.sort_by_key(|scope| scope.resource);
        scopes.dedup_by_key(|scope| scope.resource);
        let tried = try_join_all(scopes.iter().map(|scope| self.try_protobuf_for(scope))).await?;
        Ok(tried.into_iter().filter(|&was_allowed| was_allowed).count())
    }

    async fn try_protobuf_for(&self, scope: &Scope) -> Result<bool, Failure> {
        let Some(list) = self.ask(&Request::Probe, scope).await? else { return Ok(false) };
        let page = Page::decode(within(ANSWER_LIMIT, list.collect_bytes()).await?, scope.resource)
            .map_err(|error| Failure::not_a_list(&error))?;
        let watch = Request::Watch { from: page.position, timeout: Duration::from_secs(1) };
        Ok(self.ask(&watch, scope).await?.is_some())
    }

    /// `None` if it is denied.
    async fn ask(&self, request: &Request, scope: &Scope) -> Result<Option<Body>, Failure> {
        let request = request.to_http(scope).map_err(kube::Error::HttpError)?;
        let response = unless_only_json(within(ANSWER_LIMIT, self.client().send(request)).await?)?;
        let status = response.status();
        let refusal = Failure::refused(status.as_u16(), status.canonical_reason().unwrap_or_default());
        match status {
            StatusCode::OK => Ok(Some(response.into_body())),
            _ if refusal.is_denial() => Ok(None),
            _ => Err(refusal),
        }
    }
}
