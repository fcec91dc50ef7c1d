//! Opens connections to the API server by the same route as kube's client: through the proxy, if any, and then TLS.
//!
//! kube makes its own connector in private, and never lets it offer HTTP/2.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::FutureExt;
use http::{HeaderValue, Uri};
use hyper_rustls::{
    DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, MaybeHttpsStream, ResolveServerName,
};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use kube::Config;
use kube::client::ConfigExt;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceExt};

use super::WINDOW_BYTES;
use crate::cluster::CONNECT_LIMIT;

/// A stream of bytes to the server. It has TLS of its own only if it leads through an https proxy.
type Route = MaybeHttpsStream<TokioIo<TcpStream>>;
pub(super) type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<Route>, BoxError>;

pub(super) struct Connectors {
    tls: Arc<ClientConfig>,
    server_name: Arc<dyn ResolveServerName + Send + Sync>,
    /// kube has refused any but http, https and socks5 by now.
    proxy: Option<Uri>,
}

impl Connectors {
    pub(super) fn new(config: &Config) -> Result<Self, BoxError> {
        let server_name: Arc<dyn ResolveServerName + Send + Sync> = match config.tls_server_name.clone() {
            Some(name) => Arc::new(FixedServerNameResolver::new(name.try_into()?)),
            None => Arc::new(DefaultServerNameResolver::default()),
        };
        Ok(Self { tls: Arc::new(config.rustls_client_config()?), server_name, proxy: config.proxy_url.clone() })
    }

    pub(super) fn offering_http2(&self) -> Connector {
        let mut tls = ClientConfig::clone(&self.tls);
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        self.connector(Arc::new(tls), None)
    }

    /// HTTP/1.1 has no window of its own. Left alone, the kernel would hold megabytes for each watch that is not read.
    pub(super) fn for_http1(&self) -> Connector {
        self.connector(self.tls.clone(), Some(4 * WINDOW_BYTES))
    }

    fn connector(&self, tls: Arc<ClientConfig>, socket_bytes: Option<usize>) -> Connector {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_recv_buffer_size(socket_bytes);
        let mut connector = HttpsConnector::new(self.route(tcp), tls, false, self.server_name.clone());
        // Every part of it is always ready, so it is called without asking.
        Connector::new(tower::service_fn(move |server| {
            let connected = tokio::time::timeout(CONNECT_LIMIT, connector.call(server));
            connected.map(|connected| connected.unwrap_or_else(|_| Err("connecting timed out".into())))
        }))
    }

    fn route(&self, tcp: HttpConnector) -> BoxCloneSyncService<Uri, Route, BoxError> {
        let Some(proxy) = self.proxy.clone() else {
            return BoxCloneSyncService::new(tcp.map_response(Route::Http).map_err(BoxError::from));
        };
        if matches!(proxy.scheme_str(), Some("socks5" | "socks5h")) {
            let socks = SocksV5::new(proxy, tcp);
            return BoxCloneSyncService::new(socks.map_response(Route::Http).map_err(BoxError::from));
        }
        let password = proxy_authorization(&proxy);
        let mut tunnel =
            Tunnel::new(proxy, HttpsConnector::new(tcp, self.tls.clone(), false, self.server_name.clone()));
        if let Some(password) = password {
            tunnel = tunnel.with_auth(password);
        }
        BoxCloneSyncService::new(tunnel.map_err(BoxError::from))
    }
}

fn proxy_authorization(proxy: &Uri) -> Option<HeaderValue> {
    let (user_and_password, _) = proxy.authority()?.as_str().split_once('@')?;
    let decoded: Vec<u8> = percent_decode_str(user_and_password).collect();
    HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(decoded))).ok()
}
