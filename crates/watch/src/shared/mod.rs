//! The client for watches that are too many to have a connection each.
//!
//! kube's client speaks only HTTP/1.1, where every open watch takes a descriptor and a large buffer. This one carries
//! many watches on each HTTP/2 connection. Where the server offers no HTTP/2, it uses HTTP/1.1 with small buffers.
//! Either way, a watch that nobody reads leaves only [`WINDOW_BYTES`] waiting in this process.

mod connector;
mod pool;

use std::sync::Arc;

use http::Request;
use http_body_util::BodyExt;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

use self::connector::Connectors;
use self::pool::Pool;

/// How much the server may send for one watch before that is read.
pub(crate) const WINDOW_BYTES: usize = 32 << 10;
/// The HTTP/1.1 connections that are kept between one request and the next.
const IDLE_CONNECTIONS: usize = 64;

/// The extension that sends a request through this client. Such a request has no body, and may be sent twice.
#[derive(Debug, Clone, Copy)]
pub(crate) struct OverSharedConnection;

/// It runs the credential plugin, and so may block.
pub(crate) fn client(config: &Config) -> Result<Client, BoxError> {
    let connectors = Connectors::new(config)?;
    let pool = Arc::new(Pool::new(connectors.offering_http2(), config.cluster_url.clone()));
    let http1 = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_max_idle_per_host(IDLE_CONNECTIONS)
        .http1_max_buf_size(WINDOW_BYTES)
        .build(connectors.for_http1());
    let send = move |request: Request<Body>| {
        let (pool, http1) = (pool.clone(), http1.clone());
        async move {
            match pool.send(request.headers(), request.uri()).await? {
                Some(response) => Ok::<_, BoxError>(response),
                None => Ok(http1.request(request).await?.map(BodyExt::boxed)),
            }
        }
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service_fn(send);
    Ok(Client::new(service, config.default_namespace.clone()))
}
