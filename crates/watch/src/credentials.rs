//! A client whose credentials and connections stay fresh.
//!
//! kube refreshes tokens that say when they expire. A client certificate is part of its TLS setup, and a token can be
//! revoked early, so for those the client is built again, which runs the credential plugin or reads the files anew.
//! That is also the only way to be rid of its idle connections.

use std::panic;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response, StatusCode};
use k8s_openapi::jiff::Timestamp;
use kube::client::Body;
use kube::{Client, Config};
use tokio::sync::{Mutex, OnceCell};
use tokio::task::spawn_blocking;

use crate::failure::describe;
use crate::shared::{self, OverSharedConnection};
use crate::token_file::TokenFile;

const EXPIRY_MARGIN: Duration = Duration::from_secs(30);
/// Keeps a plugin whose credentials do not work from being run for every request.
const REBUILD_INTERVAL: Duration = Duration::from_secs(5);
/// A request that is given up after this long has met silence, and was not just no longer wanted.
const SILENCE: Duration = Duration::from_secs(2);
/// Longer, since a server that is only slow gains nothing from new connections.
const RECONNECT_INTERVAL: Duration = Duration::from_secs(15);

struct Refresher {
    credentials: Mutex<Credentials>,
    /// What silenced one connection has likely done so to the idle ones, and each would cost a timeout of its own.
    met_silence: AtomicBool,
}

struct Credentials {
    clients: Arc<Clients>,
    token_file: Option<TokenFile>,
    built: Instant,
    is_rejected: bool,
}

/// They are replaced together.
struct Clients {
    config: Config,
    unshared: Client,
    /// Built when a request first asks for it, since that runs the credential plugin again and most setups never do.
    shared: OnceCell<Result<Client, String>>,
}

/// Notes the silence if it is dropped before the answer.
struct Unanswered<'a> {
    since: Option<Instant>,
    met_silence: &'a AtomicBool,
}

pub(crate) async fn refreshing_client(mut config: Config) -> kube::Result<Client> {
    let namespace = config.default_namespace.clone();
    let token_file = config.auth_info.token_file.take().map(|path| TokenFile::read(path.into()));
    let token_file = token_file.transpose().map_err(kube::Error::Auth)?;
    if token_file.is_some() {
        // As with kubectl, the file comes first.
        (config.auth_info.token, config.auth_info.exec) = (None, None);
    }
    let clients = Clients::build(config).await?;
    let credentials = Credentials { clients, token_file, built: Instant::now(), is_rejected: false };
    let refresher = Arc::new(Refresher { credentials: Mutex::new(credentials), met_silence: AtomicBool::new(false) });
    Ok(Client::new(tower::service_fn(move |request| send(refresher.clone(), request)), namespace))
}

async fn send(refresher: Arc<Refresher>, mut request: Request<Body>) -> kube::Result<Response<Body>> {
    // A task of its own, so that a request that times out does not throw away the work of a slow plugin.
    let is_shared = request.extensions().get::<OverSharedConnection>().is_some();
    let (client, token) = joined(tokio::spawn(refresher.clone().client(is_shared))).await?;
    request.headers_mut().extend(token.map(|token| (AUTHORIZATION, token)));
    let mut unanswered = Unanswered { since: Some(Instant::now()), met_silence: &refresher.met_silence };
    let response = client.send(request).await;
    unanswered.since = None;
    if response.as_ref().is_ok_and(|response| response.status() == StatusCode::UNAUTHORIZED) {
        refresher.credentials.lock().await.is_rejected = true;
    }
    response
}

impl Refresher {
    async fn client(self: Arc<Self>, is_shared: bool) -> kube::Result<(Client, Option<HeaderValue>)> {
        let (clients, token) = self.current().await?;
        Ok((if is_shared { clients.shared().await? } else { clients.unshared.clone() }, token))
    }

    async fn current(self: Arc<Self>) -> kube::Result<(Arc<Clients>, Option<HeaderValue>)> {
        let held = &mut *self.credentials.lock().await;
        let age = held.built.elapsed();
        if (held.clients.are_spent() || held.is_rejected) && age >= REBUILD_INTERVAL {
            let rebuilt = Clients::build(held.clients.config.clone()).await;
            held.built = Instant::now();
            held.clients = rebuilt?;
            held.is_rejected = false;
        } else if age >= RECONNECT_INTERVAL && self.met_silence.swap(false, Ordering::Relaxed) {
            // The credentials are good, so no request waits for a plugin that may hang.
            held.built = Instant::now();
            let (refresher, old) = (self.clone(), held.clients.clone());
            tokio::spawn(async move {
                if let Ok(new) = Clients::build(old.config.clone()).await
                    && (!old.shared.initialized() || new.shared().await.is_ok())
                {
                    refresher.credentials.lock().await.clients = new;
                }
            });
        }
        Ok((held.clients.clone(), held.token_file.as_mut().map(TokenFile::latest)))
    }
}

impl Clients {
    /// Building a client waits for its credential plugin, so it has a thread of its own.
    async fn build(config: Config) -> kube::Result<Arc<Self>> {
        let build = || Ok(Self { unshared: config.clone().try_into()?, config, shared: OnceCell::new() });
        joined(spawn_blocking(build)).await.map(Arc::new)
    }

    /// A failure is kept until the clients are replaced, or every watch would run the plugin in turn.
    async fn shared(&self) -> kube::Result<Client> {
        let build = async || {
            let config = self.config.clone();
            let built = joined(spawn_blocking(move || shared::client(&config).map_err(kube::Error::Service))).await;
            built.map_err(|error| describe(&error))
        };
        self.shared.get_or_init(build).await.clone().map_err(|cause| kube::Error::Service(cause.into()))
    }

    /// The shared client got its certificate after the other, so it does not expire first.
    fn are_spent(&self) -> bool {
        self.unshared.valid_until().is_some_and(|until| until <= Timestamp::now() + EXPIRY_MARGIN)
            || self.shared.get().is_some_and(Result::is_err)
    }
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.met_silence.fetch_or(self.since.is_some_and(|since| since.elapsed() >= SILENCE), Ordering::Relaxed);
    }
}

async fn joined<T>(task: tokio::task::JoinHandle<kube::Result<T>>) -> kube::Result<T> {
    task.await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(payload) => panic::resume_unwind(payload),
        Err(cancelled) => Err(kube::Error::Service(cancelled.into())),
    })
}
