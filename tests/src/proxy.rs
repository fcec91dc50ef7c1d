//! A proxy on loopback in front of the API server, which notes each request and injects faults.

use std::{
    convert::Infallible,
    fs,
    future::pending,
    net::Ipv4Addr,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use http::{Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::broadcast,
    task::JoinSet,
};

use crate::{Api, Cluster, process::Scratch, until};

/// What befalls the connections that are open at one moment.
#[derive(Clone, Copy, Debug)]
enum Fate {
    Closed,
    Silent,
}

#[derive(Debug, Default)]
struct Rules {
    refusal: Option<StatusCode>,
    holds_later_pages: bool,
    holds_renewals: bool,
    delay: Duration,
    page_objects: Option<usize>,
    serves_only_json: bool,
    requests: Vec<String>,
}

#[derive(Debug)]
struct Shared {
    upstream: Api,
    rules: Mutex<Rules>,
    fates: broadcast::Sender<Fate>,
}

/// Clients speak plain HTTP to it, and it speaks to the API server as the administrator.
#[derive(Debug)]
pub struct Proxy {
    shared: Arc<Shared>,
    scratch: Scratch,
    _accepting: JoinSet<()>,
}

impl Proxy {
    pub async fn start(cluster: &Cluster) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a free port");
        let server = format!("http://{}", listener.local_addr().expect("a bound address"));
        let shared =
            Shared { upstream: cluster.api.clone(), rules: Mutex::default(), fates: broadcast::Sender::new(8) };
        let shared = Arc::new(shared);
        let mut accepting = JoinSet::new();
        accepting.spawn(shared.clone().accept(listener));

        let proxy = Self { shared, scratch: Scratch::new(0), _accepting: accepting };
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": {"server": server}}],
            "users": [{"name": "anonymous", "user": {}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "anonymous"}}],
        });
        fs::write(proxy.kubeconfig(), kubeconfig.to_string()).expect("the kubeconfig is written");
        proxy
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.scratch.path().join("kubeconfig")
    }

    /// Closes the open connections, and answers every request with `status` until [`Self::heal`].
    pub fn refuse_with(&self, status: StatusCode) {
        self.shared.rules().refusal = Some(status);
        self.close_connections();
    }

    /// Cuts each list's first page to 100 objects and never answers for the second, until [`Self::heal`].
    pub fn hold_later_pages(&self) {
        self.cut_pages_to(100);
        self.shared.rules().holds_later_pages = true;
    }

    /// Puts no more than so many objects in a page, until [`Self::heal`].
    pub fn cut_pages_to(&self, objects: usize) {
        self.shared.rules().page_objects = Some(objects);
    }

    /// Asks the API server for JSON whatever the client accepts, until [`Self::heal`].
    pub fn serve_only_json(&self) {
        self.shared.rules().serves_only_json = true;
    }

    /// Never answers an update of a Lease, until [`Self::heal`].
    pub fn hold_renewals(&self) {
        self.shared.rules().holds_renewals = true;
    }

    /// Holds back the start of every answer for this long, until [`Self::heal`].
    pub fn delay_answers(&self, delay: Duration) {
        self.shared.rules().delay = delay;
    }

    /// Waits for a new request for a page after a list's first.
    pub async fn later_page_requested(&self) {
        self.take_requests();
        until("a second page", async || self.take_requests().iter().any(|target| is_later_page(target))).await;
    }

    /// Passes new requests on again.
    pub fn heal(&self) {
        let mut rules = self.shared.rules();
        *rules = Rules { requests: std::mem::take(&mut rules.requests), ..Rules::default() };
    }

    pub fn close_connections(&self) {
        self.shared.fates.send(Fate::Closed).ok();
    }

    /// The connections that are open now stay so, and never carry another byte. New ones work.
    pub fn silence_connections(&self) {
        self.shared.fates.send(Fate::Silent).ok();
    }

    /// The path and query of each request since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.rules().requests)
    }
}

impl Shared {
    fn rules(&self) -> MutexGuard<'_, Rules> {
        self.rules.lock().expect("nothing panics with the rules locked")
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            connections.spawn(self.clone().serve(socket, self.fates.subscribe()));
        }
    }

    async fn serve(self: Arc<Self>, socket: TcpStream, mut fates: broadcast::Receiver<Fate>) {
        socket.set_nodelay(true).ok();
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.answer(request).await) });
        let mut connection = std::pin::pin!(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        tokio::select! {
            _ = &mut connection => {}
            fate = fates.recv() => if let Ok(Fate::Silent) = fate {
                pending::<()>().await;
            },
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        let target = request.uri().to_string();
        let (refusal, holds_later_pages, holds_renewals, page_objects, serves_only_json) = {
            let mut rules = self.rules();
            rules.requests.push(target.clone());
            (rules.refusal, rules.holds_later_pages, rules.holds_renewals, rules.page_objects, rules.serves_only_json)
        };
        if let Some(status) = refusal {
            return refusal_with(status);
        }
        if holds_renewals && request.method() == Method::PUT && target.contains("/leases/") {
            pending::<()>().await;
        }
        let (mut head, body) = request.into_parts();
        if holds_later_pages && is_later_page(&target) {
            pending::<()>().await;
        }
        if serves_only_json {
            head.headers.insert(header::ACCEPT, header::HeaderValue::from_static("application/json"));
        }
        if let Some(objects) = page_objects {
            // Of two limits, the server heeds the first.
            head.uri = target.replacen("limit=", &format!("limit={objects}&limit="), 1).parse().expect("still a URL");
        }
        head.headers.remove(header::HOST);
        let Ok(body) = body.collect().await else { return refusal_with(StatusCode::BAD_REQUEST) };
        let forwarded = self.upstream.client.send(Request::from_parts(head, body.to_bytes().into())).await;
        let delay = self.rules().delay;
        tokio::time::sleep(delay).await;
        forwarded.unwrap_or_else(|_| refusal_with(StatusCode::BAD_GATEWAY))
    }
}

fn is_later_page(target: &str) -> bool {
    target.contains("continue=")
}

fn refusal_with(status: StatusCode) -> Response<Body> {
    let response = Response::builder().status(status);
    // Priority and fairness refuses in plain text, and everything else with a Status.
    let (response, body) = if status == StatusCode::TOO_MANY_REQUESTS {
        (response.header(header::RETRY_AFTER, 1), "Too many requests, please try again later.\n".to_owned())
    } else {
        let body = json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure",
            "code": status.as_u16(), "message": "refused by the test's proxy",
        });
        (response.header(header::CONTENT_TYPE, "application/json"), body.to_string())
    };
    response.body(body.into_bytes().into()).expect("a valid response")
}
