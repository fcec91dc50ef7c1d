//! Responses, whole and streamed.

use std::io;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use serde_json::{Value, json};

use super::{Interruption, Request};
use crate::encode;

pub(super) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub(super) const PROTOBUF_WATCH: &str = "application/vnd.kubernetes.protobuf;stream=watch";
pub(super) const JSON: &str = "application/json";

type Body = UnsyncBoxBody<Bytes, io::Error>;
pub(super) type Response = http::Response<Body>;
pub(super) type Chunks = stream::BoxStream<'static, io::Result<Bytes>>;

fn new(code: u16, content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(super) fn whole(code: u16, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    new(code, content_type, Full::new(body.into()).map_err(io::Error::other).boxed_unsync())
}

pub(super) fn json(code: u16, body: &Value) -> Response {
    whole(code, JSON, body.to_string())
}

pub(super) fn streamed(
    content_type: &'static str,
    chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> Response {
    new(200, content_type, StreamBody::new(chunks.map_ok(hyper::body::Frame::data)).boxed_unsync())
}

pub(super) fn failure(request: &Request, code: u16, message: &str) -> Response {
    if request.accepts_protobuf() {
        whole(code, PROTOBUF, encode::status(code, message))
    } else {
        json(code, &json_status(code, encode::status_reason(code), message))
    }
}

pub(super) fn json_status(code: u16, reason: &str, message: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason, "message": message})
}

pub(super) fn throttled(seconds: u32) -> Response {
    let mut response = whole(429, "text/plain; charset=utf-8", "Too many requests, please try again later.\n");
    response.headers_mut().insert(RETRY_AFTER, seconds.into());
    response
}

/// The rest of a body, from an interruption on.
pub(super) fn ending(interruption: Interruption) -> Chunks {
    let chunk = |bytes| stream::iter([Ok(bytes)]);
    match interruption {
        Interruption::Close => stream::empty().boxed(),
        Interruption::CloseAfter(delay) => {
            stream::once(tokio::time::sleep(delay)).flat_map(|()| stream::empty()).boxed()
        }
        Interruption::Silence => stream::pending().boxed(),
        Interruption::Bytes(bytes) => chunk(bytes).boxed(),
        Interruption::Error(410) => chunk(encode::error_frame(410, &crate::Expired.to_string())).boxed(),
        Interruption::Error(code) => chunk(encode::error_frame(code, "injected fault")).boxed(),
        Interruption::BrokenLength => chunk(Bytes::from_static(&[0xff; 4])).chain(stream::pending()).boxed(),
        Interruption::Reset => stream::once(async {
            // Lets hyper flush what came before, which it would drop with the connection.
            tokio::task::yield_now().await;
            Err(io::ErrorKind::ConnectionReset.into())
        })
        .boxed(),
    }
}
