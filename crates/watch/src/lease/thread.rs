//! A thread and a client for the Lease alone.
//!
//! The main thread can be busy for longer than a Lease lasts, as when it restores a large state, and its connections
//! can all be taken by watches. Renewals wait for neither.

use std::sync::Arc;
use std::{future, io, panic, thread};

use kube::Client;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::JoinSet;

use crate::{Cluster, Failure};

/// Runs until it is dropped.
pub(super) struct LeaseThread {
    runtime: Handle,
    client: watch::Receiver<Client>,
    reconnect: Arc<Notify>,
    _stop: oneshot::Sender<()>,
}

impl LeaseThread {
    pub(super) async fn start(cluster: &Cluster) -> Result<Self, Failure> {
        let (stop, stopped) = oneshot::channel();
        let runtime = spawn_runtime(stopped)
            .map_err(|cause| Failure::Connection(format!("cannot start the thread that holds the Lease: {cause}")))?;
        let (clients, client) = watch::channel(run_on(&runtime, cluster.separate_client()).await?);
        let reconnect = Arc::<Notify>::default();
        runtime.spawn(replace_client(cluster.clone(), clients, reconnect.clone()));
        Ok(Self { runtime, client, reconnect, _stop: stop })
    }

    /// Has the client replaced, to be rid of its idle connections. What silenced one has likely done so to the others,
    /// and a leader has time for only one more call.
    pub(super) fn reconnect(&self) {
        self.reconnect.notify_one();
    }

    pub(super) fn runtime(&self) -> &Handle {
        &self.runtime
    }

    /// A connection is served by the runtime that opened it, so even the main thread's calls are made here.
    pub(super) async fn call<F>(&self, call: impl FnOnce(Client) -> F) -> F::Output
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let client = self.client.borrow().clone();
        run_on(&self.runtime, call(client)).await
    }
}

impl std::fmt::Debug for LeaseThread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LeaseThread").finish_non_exhaustive()
    }
}

/// The old client serves until the new one is built, so no call waits for a credential plugin that may hang.
async fn replace_client(cluster: Cluster, clients: watch::Sender<Client>, reconnect: Arc<Notify>) {
    loop {
        reconnect.notified().await;
        if let Ok(client) = cluster.separate_client().await {
            clients.send_replace(client);
        }
    }
}

fn spawn_runtime(stopped: oneshot::Receiver<()>) -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new().name("lease".to_owned()).spawn(move || {
        runtime.block_on(stopped).ok();
        // A credential plugin that hangs is not waited for.
        runtime.shutdown_background();
    })?;
    Ok(handle)
}

/// Dropping this cancels the work.
async fn run_on<F: Future<Output: Send> + Send + 'static>(runtime: &Handle, work: F) -> F::Output {
    let mut task = JoinSet::new();
    task.spawn_on(work, runtime);
    match task.join_next().await {
        Some(Ok(output)) => output,
        Some(Err(error)) if error.is_panic() => panic::resume_unwind(error.into_panic()),
        // Only the thread's end cancels the task, and the caller has been dropped by then.
        _ => future::pending().await,
    }
}
