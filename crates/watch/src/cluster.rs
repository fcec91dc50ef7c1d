//! Finds the cluster as kubectl does, and says which cluster it is.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, fmt, io};

use k8s_openapi::api::core::v1::Namespace;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Api, Client, Config};
use kubeweir_wire::Resource;

use crate::backoff::{Backoff, LONGEST_DELAY};
use crate::budget::Budget;
use crate::failure::describe;
use crate::outage::{Need, Outages, Reporter};
use crate::witness::Witness;
use crate::{Failure, Permission, credentials};

pub(crate) const CONNECT_LIMIT: Duration = Duration::from_secs(10);
pub(crate) const ANSWER_LIMIT: Duration = Duration::from_secs(20);
/// A server that has just started denies everything for a moment, and may be another cluster's. So an identity that
/// could be read before counts as hidden only after this long.
const DENIAL_PATIENCE: Duration = Duration::from_secs(60);

/// kubectl's flags of the same names.
#[derive(Debug, Clone, Default)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(
        "no cluster found: {kubeconfig}, and this is not a pod with a service account ({in_cluster})\n\
         fix: pass --kubeconfig FILE or set KUBECONFIG; `kubeweir demo` needs no cluster"
    )]
    NoCluster { kubeconfig: String, in_cluster: String },
    #[error(
        "cannot use the kubeconfig: {0}\nfix: check it with `kubectl config view`, or pass another with --kubeconfig"
    )]
    Kubeconfig(String),
    #[error("the kubeconfig has no {wanted}\nfix: pass --context with one of its contexts: {known:?}")]
    Context { wanted: String, known: Vec<String> },
    #[error("cannot make a client for {server}: {cause}\nfix: check that `kubectl version` works with this kubeconfig")]
    Client { server: String, cause: String },
}

impl From<KubeconfigError> for ConnectError {
    fn from(error: KubeconfigError) -> Self {
        Self::Kubeconfig(match error {
            // The parser's own message quotes the lines around the fault, and with them any token.
            KubeconfigError::Parse(error) => match error.location() {
                Some(at) => format!("it is malformed at line {}, column {}", at.line(), at.column()),
                None => "it is malformed".to_owned(),
            },
            error => error.to_string(),
        })
    }
}

/// One API server and the credentials for it. Clones share their connections, budgets and account of outages.
#[derive(Clone)]
pub struct Cluster {
    config: Arc<Config>,
    client: Client,
    budgets: Arc<[Budget; Resource::ALL.len()]>,
    outages: Arc<Outages>,
    has_shown_identity: Arc<AtomicBool>,
    witness: Option<Arc<Witness>>,
}

impl Cluster {
    /// Uses the kubeconfig if there is one, else the pod's service account. Sends no request.
    pub async fn connect(access: &Access) -> Result<Self, ConnectError> {
        let config = match (&access.kubeconfig, &access.context) {
            (Some(path), context) => select_context(Kubeconfig::read_from(path)?, context.as_deref()).await?,
            (None, context) => match read_default_kubeconfig() {
                Err(missing) if context.is_none() && is_missing(&missing) => Config::incluster().map_err(|error| {
                    ConnectError::NoCluster { kubeconfig: missing.to_string(), in_cluster: error.to_string() }
                })?,
                kubeconfig => select_context(kubeconfig?, context.as_deref()).await?,
            },
        };
        Self::from_config(config).await
    }

    /// A server that asks for no credentials.
    pub async fn at(url: &str) -> Result<Self, ConnectError> {
        let url =
            url.parse().map_err(|error| ConnectError::Client { server: url.to_owned(), cause: describe(&error) })?;
        Self::from_config(Config::new(url)).await
    }

    pub async fn from_config(mut config: Config) -> Result<Self, ConnectError> {
        // kube's own retries can hold one request for minutes, unseen.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_LIMIT);
        // kube insists on the system's CA roots even where no TLS is spoken, and a bare system has none.
        if config.cluster_url.scheme_str() == Some("http") && config.proxy_url.is_none() {
            config.root_cert.get_or_insert_default();
        }
        let user_agent = http::HeaderValue::from_static(concat!("kubeweir/", env!("CARGO_PKG_VERSION")));
        config.headers.push((http::header::USER_AGENT, user_agent));
        let server = without_credentials(&config.cluster_url);
        match credentials::refreshing_client(config.clone()).await {
            Ok(client) => {
                let outages = Arc::new(Outages::new(server));
                let budgets = Arc::new(std::array::from_fn(|_| Budget::new()));
                Ok(Self {
                    config: Arc::new(config),
                    client,
                    budgets,
                    outages,
                    has_shown_identity: Arc::default(),
                    witness: None,
                })
            }
            Err(error) => Err(ConnectError::Client { server, cause: describe(&error) }),
        }
    }

    pub fn server(&self) -> &str {
        &self.outages.server
    }

    /// The pod's namespace, or that of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Builds a client that shares no connection with [`Self::client`], and needs only the runtime that awaits it.
    pub(crate) fn separate_client(&self) -> impl Future<Output = kube::Result<Client>> + use<> {
        credentials::refreshing_client(Config::clone(&self.config))
    }

    pub(crate) fn budget(&self, resource: Resource) -> &Budget {
        &self.budgets[resource as usize]
    }

    /// What is wrong with the server, while something is.
    pub fn problem(&self) -> Option<String> {
        self.outages.problem()
    }

    /// The UID of the kube-system namespace, or `None` where it is hidden. Waits for as long as the server is away.
    pub async fn identity(&self) -> Option<String> {
        let patience = if self.has_shown_identity.load(Ordering::Relaxed) { DENIAL_PATIENCE } else { Duration::ZERO };
        let mut first_denial = None;
        let read = async || match read_identity(self.client()).await {
            Err(failure)
                if failure.is_denial() && first_denial.get_or_insert_with(Instant::now).elapsed() >= patience =>
            {
                Ok(None)
            }
            read => read,
        };
        let identity = self.persist("namespace kube-system".to_owned(), Permission::to_identify().grant(), read).await;
        self.has_shown_identity.store(identity.is_some(), Ordering::Relaxed);
        identity
    }

    /// Tries until `attempt` succeeds, and reports its failures as those of `subject`.
    pub(crate) async fn persist<T>(
        &self,
        subject: String,
        grant: String,
        mut attempt: impl AsyncFnMut() -> Result<T, Failure>,
    ) -> T {
        let mut reporter = self.reporter(subject, Need::Essential, grant);
        let (mut backoff, mut rng) = (Backoff::default(), fastrand::Rng::new());
        loop {
            match attempt().await {
                Ok(answer) => {
                    reporter.succeeded();
                    return answer;
                }
                Err(failure) => reporter.failed(&failure),
            }
            tokio::time::sleep(backoff.next_delay(LONGEST_DELAY, &mut rng)).await;
        }
    }

    /// This cluster, for watches that must hand on nothing from one whose [identity](Self::identity) is not `uid`.
    pub fn identified_as(&self, uid: String) -> Self {
        let client = self.client();
        self.witnessed_by(Witness::new(move || {
            let (client, uid) = (client.clone(), uid.clone());
            async move {
                let found = read_identity(client).await.map_err(|cause| format!("namespace kube-system: {cause}"))?;
                let replaced = || "kube-system has another UID; start kubeweir again to watch the new one".to_owned();
                (found == Some(uid)).then_some(()).ok_or_else(replaced)
            }
        }))
    }

    pub(crate) fn witnessed_by(&self, witness: Witness) -> Self {
        Self { witness: Some(Arc::new(witness)), ..self.clone() }
    }

    /// Whether the answers that have begun by now may be handed on.
    pub(crate) async fn confirm(&self) -> Result<(), Failure> {
        match &self.witness {
            Some(witness) => witness.confirm().await,
            None => Ok(()),
        }
    }

    pub(crate) fn reporter(&self, subject: String, need: Need, grant: String) -> Reporter {
        Reporter::new(self.outages.clone(), subject, need, grant)
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("server", &self.server()).finish_non_exhaustive()
    }
}

/// kube sets no limit on the wait for an answer.
pub(crate) async fn within<T>(limit: Duration, call: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    Ok(tokio::time::timeout(limit, call).await.map_err(|_| Failure::Silent(limit))??)
}

async fn read_identity(client: Client) -> Result<Option<String>, Failure> {
    Ok(within(ANSWER_LIMIT, Api::<Namespace>::all(client).get("kube-system")).await?.metadata.uid)
}

/// Like kubectl, and unlike kube, passes over the files in `KUBECONFIG` that do not exist.
fn read_default_kubeconfig() -> Result<Kubeconfig, KubeconfigError> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut existing = env::split_paths(&listed).filter(|path| path.exists()).map(Kubeconfig::read_from);
    match existing.next() {
        Some(first) => existing.try_fold(first?, |merged, next| merged.merge(next?)),
        None => Kubeconfig::read(),
    }
}

fn is_missing(error: &KubeconfigError) -> bool {
    match error {
        KubeconfigError::ReadConfig(error, _) => error.kind() == io::ErrorKind::NotFound,
        error => matches!(error, KubeconfigError::FindPath),
    }
}

async fn select_context(kubeconfig: Kubeconfig, context: Option<&str>) -> Result<Config, ConnectError> {
    let known = kubeconfig.contexts.iter().map(|context| context.name.clone()).collect();
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let own_proxy = proxy_of(&kubeconfig, context);
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(|error| match error {
        KubeconfigError::CurrentContextNotSet => ConnectError::Context { wanted: "current context".to_owned(), known },
        KubeconfigError::LoadContext(name) => ConnectError::Context { wanted: format!("context {name:?}"), known },
        error => error.into(),
    })?;
    // Like kubectl, and unlike kube: NO_PROXY does not override the kubeconfig, and HTTPS_PROXY is not for loopback.
    if own_proxy.is_some() || is_loopback(&config.cluster_url) {
        config.proxy_url = own_proxy;
    }
    Ok(config)
}

fn proxy_of(kubeconfig: &Kubeconfig, context: Option<&str>) -> Option<http::Uri> {
    let context = context.or(kubeconfig.current_context.as_deref())?;
    let cluster = &kubeconfig.contexts.iter().find(|each| each.name == context)?.context.as_ref()?.cluster;
    kubeconfig.clusters.iter().find(|each| each.name == *cluster)?.cluster.as_ref()?.proxy_url.as_ref()?.parse().ok()
}

fn is_loopback(url: &http::Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn without_credentials(url: &http::Uri) -> String {
    let port = url.port().map_or_else(String::new, |port| format!(":{port}"));
    let (scheme, host) = (url.scheme_str().unwrap_or("https"), url.host().unwrap_or_default());
    format!("{scheme}://{host}{port}{}", url.path().trim_end_matches('/'))
}
