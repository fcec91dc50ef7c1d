//! A [`Cluster`] behind HTTP on loopback. It asks for no credentials and evaluates no selectors.

mod fault;
mod leases;
mod request;
mod response;
mod routes;
mod tls;
mod watch;

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::{fs, io};

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use kubeweir_wire::{Position, Resource};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::{Capture, Cluster, Draft, Spec};
pub use fault::{Fault, Interruption, Reply};
use leases::Leases;
pub use request::{Request, Verb};
pub use tls::Tls;
use watch::{Command, OpenWatch};

/// How many requests, posted Events and Lease writes are remembered. Older ones are forgotten.
const REMEMBERED: usize = 10_000;

/// Runs on a thread of its own, so that it serves synchronous callers too, until it is dropped.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    tls: Option<Tls>,
    shared: Arc<Shared>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

#[derive(Debug, Default)]
struct Shared {
    state: Mutex<State>,
    changed: tokio::sync::watch::Sender<()>,
}

#[derive(Debug, Default)]
struct State {
    cluster: Cluster,
    leases: Leases,
    faults: Vec<Fault>,
    /// What a watch from a forgotten position gets, if not a 410.
    expiry: Option<Interruption>,
    watches: HashMap<u64, OpenWatch>,
    watches_opened: u64,
    connections_accepted: usize,
    requests: VecDeque<Request>,
    posted_events: VecDeque<Value>,
}

/// All that a server stores, as a copy of etcd would have it.
#[derive(Clone, Debug, Default)]
pub struct Backup {
    pub cluster: Cluster,
    leases: Leases,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the state and wakes the watches.
    fn update<T>(&self, update: impl FnOnce(&mut State) -> T) -> T {
        let result = update(&mut self.lock());
        self.changed.send_replace(());
        result
    }
}

fn remember<T>(memory: &mut VecDeque<T>, item: T) {
    if memory.len() == REMEMBERED {
        memory.pop_front();
    }
    memory.push_back(item);
}

impl Server {
    pub fn start(cluster: Cluster) -> io::Result<Self> {
        Self::spawn(cluster, None)
    }

    pub fn start_with_tls(cluster: Cluster, tls: Tls) -> io::Result<Self> {
        Self::spawn(cluster, Some(tls))
    }

    fn spawn(cluster: Cluster, tls: Option<Tls>) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _context = runtime.enter();
            TcpListener::from_std(listener)?
        };
        let shared = Arc::new(Shared::default());
        shared.lock().cluster = cluster;
        runtime.spawn(accept(listener, tls.clone(), shared.clone()));
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("standin".to_owned()).spawn(move || {
            let _ = runtime.block_on(stopped);
        })?;
        Ok(Self { address, tls, shared, running: Some((stop, thread)) })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// A kubeconfig for this server, in the JSON subset of YAML.
    pub fn kubeconfig(&self) -> String {
        let mut cluster = json!({"server": self.url()});
        if let Some(tls) = &self.tls {
            cluster["certificate-authority"] = tls.certificate().to_string_lossy().into();
        }
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "standin", "cluster": cluster}],
            "users": [{"name": "standin", "user": {"token": "standin"}}],
            "contexts": [{"name": "standin", "context": {"cluster": "standin", "user": "standin"}}],
            "current-context": "standin",
        });
        format!("{config:#}\n")
    }

    pub fn write_kubeconfig(&self, path: impl AsRef<Path>) -> io::Result<()> {
        fs::write(path, self.kubeconfig())
    }

    /// Reads or changes the cluster in one step, which no watch sees the middle of.
    pub fn update<T>(&self, update: impl FnOnce(&mut Cluster) -> T) -> T {
        self.shared.update(|state| update(&mut state.cluster))
    }

    pub fn apply<S: Spec>(&self, draft: &Draft<S>) -> Position {
        self.update(|cluster| cluster.apply(draft))
    }

    pub fn delete<S: Spec>(&self, draft: &Draft<S>) -> Option<Position> {
        self.update(|cluster| cluster.delete(draft))
    }

    pub fn play(&self, capture: &Capture) {
        self.update(|cluster| capture.play(cluster));
    }

    pub fn back_up(&self) -> Backup {
        let state = self.shared.lock();
        Backup { cluster: state.cluster.clone(), leases: state.leases.clone() }
    }

    /// Closes the watches and serves `backup`, in one step. One that was never this server's plays another cluster.
    pub fn restore(&self, backup: Backup) {
        self.shared.update(|state| {
            (state.cluster, state.leases) = (backup.cluster, backup.leases);
            for watch in state.watches.values_mut() {
                watch.commands = [(Position::new(0), Command::Interrupt(Interruption::Close))].into();
            }
        });
    }

    /// Unlike a restore, this does not take the versions of Leases back.
    pub fn delete_leases(&self) {
        self.shared.update(|state| state.leases.delete_all());
    }

    /// Sends a bookmark on every open watch that allows them.
    pub fn bookmark(&self) {
        self.command(|watch| watch.allows_bookmarks, &Command::Bookmark);
    }

    /// Disturbs the resource's open watches, once they have sent what has been written so far.
    pub fn interrupt(&self, resource: Resource, interruption: Interruption) {
        self.command(|watch| watch.resource == resource, &Command::Interrupt(interruption));
    }

    fn command(&self, applies_to: impl Fn(&OpenWatch) -> bool, command: &Command) {
        self.shared.update(|state| {
            for watch in state.watches.values_mut().filter(|watch| applies_to(watch)) {
                watch.commands.push_back((state.cluster.position(), command.clone()));
            }
        });
    }

    /// Answers the requests that the fault matches. Where several match, the first injected wins.
    pub fn inject(&self, fault: Fault) {
        self.shared.lock().faults.push(fault);
    }

    /// From now on, a watch from a forgotten position gets a 200 with this in place of the 410.
    pub fn answer_expired_watches_with(&self, interruption: Interruption) {
        self.shared.lock().expiry = Some(interruption);
    }

    pub fn clear_faults(&self) {
        self.shared.lock().faults.clear();
    }

    pub fn open_watches(&self, resource: Resource) -> usize {
        self.shared.lock().watches.values().filter(|watch| watch.resource == resource).count()
    }

    pub fn connections_accepted(&self) -> usize {
        self.shared.lock().connections_accepted
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.lock().requests.iter().cloned().collect()
    }

    pub fn lease(&self, namespace: &str, name: &str) -> Option<Value> {
        self.shared.lock().leases.get(namespace, name).cloned()
    }

    /// The Events that clients have created. Watches do not see them.
    pub fn posted_events(&self) -> Vec<Value> {
        self.shared.lock().posted_events.iter().cloned().collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic on that thread has been printed already.
            let _ = thread.join();
        }
    }
}

async fn accept(listener: TcpListener, tls: Option<Tls>, shared: Arc<Shared>) {
    loop {
        let Ok((socket, _)) = listener.accept().await else { continue };
        shared.lock().connections_accepted += 1;
        let (tls, shared) = (tls.clone(), shared.clone());
        tokio::spawn(async move {
            socket.set_nodelay(true)?;
            let Some(tls) = tls else { return serve(socket, None, shared).await };
            let socket = tls.acceptor().accept(socket).await?;
            let http2_streams = tls.http2_streams.filter(|_| socket.get_ref().1.alpn_protocol() == Some(b"h2"));
            serve(socket, http2_streams, shared).await
        });
    }
}

async fn serve(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    http2_streams: Option<u32>,
    shared: Arc<Shared>,
) -> io::Result<()> {
    let service = service_fn(|request| {
        let shared = shared.clone();
        async move { Ok::<_, Infallible>(routes::answer(shared, request).await) }
    });
    let socket = TokioIo::new(socket);
    let served = match http2_streams {
        Some(streams) => {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder.max_concurrent_streams(streams).serve_connection(socket, service).await
        }
        None => http1::Builder::new().serve_connection(socket, service).await,
    };
    served.map_err(io::Error::other)
}
