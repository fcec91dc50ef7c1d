//! HTTP/2 connections to one server, as many as its limit on streams calls for.
//!
//! hyper's own pool puts every request on one connection, and a request past the server's limit then waits until a
//! watch ends. So the streams are counted here.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, Uri};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::client::legacy::connect::Connection as _;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};
use tower::{BoxError, ServiceExt};

use super::WINDOW_BYTES;
use super::connector::Connector;
use crate::cluster::CONNECT_LIMIT;

/// What the API server allows by default. A server that allows more gets no more, so that one lost connection
/// interrupts few watches.
const MAX_STREAMS: usize = 100;
/// More than the windows of all streams together, so that those that are not read can never use it up. It costs no
/// memory, since theirs are the tighter limit.
const CONNECTION_WINDOW_BYTES: usize = 4 * MAX_STREAMS * WINDOW_BYTES;
/// A connection is pinged when it has been quiet for this long, and closed if the answer takes as long again.
/// Otherwise a watch that gave up on a dead connection would be sent over it again.
const PING_AFTER: Duration = Duration::from_secs(10);
/// hyper does not say when the server's settings have come, so it is asked this often.
const SETTINGS_POLL: Duration = Duration::from_millis(2);

pub(super) struct Pool {
    connector: Connector,
    server: Uri,
    /// `None` once it is known that the server offers no HTTP/2. The lock is held while connecting, so that the
    /// requests that wait share the new connection.
    connections: Mutex<Option<Vec<Connection>>>,
}

#[derive(Clone)]
struct Connection {
    sender: SendRequest<Empty<Bytes>>,
    /// A permit for each stream that it may still open. It is closed when a request fails.
    streams: Arc<Semaphore>,
}

impl Pool {
    pub(super) fn new(connector: Connector, server: Uri) -> Self {
        // Without TLS there is no handshake in which a server could offer HTTP/2.
        let connections = Mutex::new((server.scheme_str() == Some("https")).then(Vec::new));
        Self { connector, server, connections }
    }

    /// Sends a GET, unless the server offers no HTTP/2.
    pub(super) async fn send(
        &self,
        headers: &HeaderMap,
        uri: &Uri,
    ) -> Result<Option<Response<BoxBody<Bytes, hyper::Error>>>, BoxError> {
        let mut is_second_try = false;
        loop {
            let Some((mut connection, stream)) = self.free_stream().await? else { return Ok(None) };
            let mut request = Request::get(without_user(uri)?).body(Empty::new())?;
            request.headers_mut().clone_from(headers);
            match connection.sender.send_request(request).await {
                Ok(response) => {
                    let keep_stream = move |frame| {
                        let _until_the_body_is_dropped = &stream;
                        frame
                    };
                    return Ok(Some(response.map(|body| body.map_frame(keep_stream).boxed())));
                }
                // A server that sheds load or shuts down takes no new streams, and only a request finds that out.
                Err(error) => {
                    connection.streams.close();
                    if std::mem::replace(&mut is_second_try, true) {
                        return Err(error.into());
                    }
                }
            }
        }
    }

    async fn free_stream(&self) -> Result<Option<(Connection, OwnedSemaphorePermit)>, BoxError> {
        let mut pool = self.connections.lock().await;
        while let Some(connections) = &mut *pool {
            connections.retain(|connection| !connection.sender.is_closed() && !connection.streams.is_closed());
            if let Some(found) = connections.iter().find_map(Connection::take_stream) {
                return Ok(Some(found));
            }
            match self.connect().await? {
                Some(connection) => {
                    let found = connection.take_stream();
                    connections.push(connection);
                    return Ok(found);
                }
                None => *pool = None,
            }
        }
        Ok(None)
    }

    async fn connect(&self) -> Result<Option<Connection>, BoxError> {
        let socket = self.connector.clone().oneshot(self.server.clone()).await?;
        if !socket.connected().is_negotiated_h2() {
            return Ok(None);
        }
        let (sender, mut running) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .initial_max_send_streams(0)
            .initial_stream_window_size(WINDOW_BYTES as u32)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES as u32)
            .keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PING_AFTER)
            .keep_alive_while_idle(true)
            .handshake(socket)
            .await?;
        let deadline = Instant::now() + CONNECT_LIMIT;
        while running.current_max_send_streams() == 0 {
            if let Ok(ended) = timeout(SETTINGS_POLL, &mut running).await {
                ended?;
                return Err("the connection was closed at once".into());
            }
            if Instant::now() > deadline {
                return Err("the server accepts no requests over HTTP/2".into());
            }
        }
        // The server counts a stream until it has seen it end, which is a moment after it has ended here.
        let allowed = running.current_max_send_streams().min(MAX_STREAMS);
        let streams = Arc::new(Semaphore::new(allowed - allowed / 10));
        tokio::spawn(running);
        Ok(Some(Connection { sender, streams }))
    }
}

impl Connection {
    fn take_stream(&self) -> Option<(Self, OwnedSemaphorePermit)> {
        self.streams.clone().try_acquire_owned().ok().map(|stream| (self.clone(), stream))
    }
}

/// HTTP/1.1 never sends the user and password in a URL. HTTP/2 would, and servers refuse that.
fn without_user(uri: &Uri) -> Result<Uri, BoxError> {
    let mut parts = uri.clone().into_parts();
    if let Some((_, host)) = uri.authority().and_then(|authority| authority.as_str().rsplit_once('@')) {
        parts.authority = Some(host.parse()?);
    }
    Ok(parts.try_into()?)
}
