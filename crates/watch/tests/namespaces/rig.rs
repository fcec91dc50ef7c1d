//! A stand-in, and the watches of one resource in namespaces `n0`, `n1` and so on.

use std::fs;
use std::time::Duration;

use futures_util::future::join_all;
use k8s_openapi::serde_json::{self, Value};
use kubeweir_standin::{self as standin, Server, Tls, event};
use kubeweir_watch::{Access, Cluster, Watch, WatchStatus};
use kubeweir_wire::{Frame, Resource, Scope};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Rig {
    pub(crate) server: Server,
    pub(crate) tls: Tls,
    pub(crate) folder: TempDir,
}

impl Rig {
    /// Over TLS, and with HTTP/2 if it is given a number of streams.
    pub(crate) fn start(http2_streams: Option<u32>) -> Self {
        let folder = TempDir::new().unwrap();
        let tls = Tls::self_signed(folder.path()).unwrap();
        let served = http2_streams.map_or_else(|| tls.clone(), |streams| tls.clone().offering_http2(streams));
        Self { server: Server::start_with_tls(standin::Cluster::new(), served).unwrap(), tls, folder }
    }

    pub(crate) async fn watch_events(&self, namespaces: usize) -> Watches {
        Watches::start(&self.connect(|_| {}).await, Resource::Events, namespaces)
    }

    pub(crate) async fn connect(&self, edit: impl FnOnce(&mut Value)) -> Cluster {
        let mut kubeconfig = serde_json::from_str(&self.server.kubeconfig()).unwrap();
        edit(&mut kubeconfig);
        let path = self.folder.path().join("kubeconfig");
        fs::write(&path, kubeconfig.to_string()).unwrap();
        Cluster::connect(&Access { kubeconfig: Some(path), context: None }).await.unwrap()
    }

    /// Writes `count` Events of 10 KB.
    pub(crate) fn flood(&self, namespace: usize, count: usize) {
        self.server.update(|cluster| {
            for number in 0..count {
                cluster.apply(&event("Large").named(&format!("n{namespace}/e{number}")).message("x".repeat(10_000)));
            }
        });
    }

    /// Writes an Event in each namespace, and waits until every watch has handed it on.
    pub(crate) async fn expect_a_change_from_each(&self, watches: &mut [Watch]) {
        let name = fastrand::u64(..).to_string();
        self.server.update(|cluster| {
            for namespace in 0..watches.len() {
                cluster.apply(&event("Pulled").named(&format!("n{namespace}/{name}")));
            }
        });
        let is_it = |frame: &Frame| matches!(frame, Frame::Changed(_, object) if object.metadata().unwrap().name == name.as_bytes());
        join_all(watches.iter_mut().map(|watch| read_until(watch, is_it))).await;
    }
}

pub(crate) struct Watches {
    pub(crate) each: Vec<Watch>,
    pub(crate) statuses: Vec<WatchStatus>,
}

impl Watches {
    pub(crate) fn start(cluster: &Cluster, resource: Resource, namespaces: usize) -> Self {
        let start = |namespace| {
            let scope = Scope { namespace: Some(format!("n{namespace}")), ..Scope::all(resource) };
            let status = WatchStatus::default();
            (Watch::start(cluster, scope, None, status.clone()), status)
        };
        let (each, statuses) = (0..namespaces).map(start).unzip();
        Self { each, statuses }
    }

    /// What each handed on until it was current.
    pub(crate) async fn until_current(&mut self) -> Vec<Vec<Frame>> {
        join_all(self.each.iter_mut().map(|watch| read_until(watch, |frame| *frame == Frame::Current))).await
    }

    pub(crate) fn bytes_read(&self) -> u64 {
        self.statuses.iter().map(|status| status.counters().bytes).sum()
    }

    pub(crate) fn failures(&self) -> u64 {
        self.statuses.iter().map(|status| status.counters().failures).sum()
    }
}

pub(crate) async fn read_until(watch: &mut Watch, mut is_awaited: impl FnMut(&Frame) -> bool) -> Vec<Frame> {
    let mut frames = Vec::new();
    loop {
        let batch = timeout(PATIENCE, watch.recv()).await.expect("more frames");
        let is_done = batch.iter().any(&mut is_awaited);
        frames.extend(batch);
        if is_done {
            return frames;
        }
    }
}

pub(crate) async fn until(condition: impl Fn() -> bool) {
    let polled = async {
        while !condition() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, polled).await.expect("the condition to come true");
}
