//! Kubeconfigs and credential plugins, as kubectl takes them.

use std::fs;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kubeweir_standin::{self as standin, Fault, Reply, Server};
use kubeweir_watch::{Access, Cluster, Election};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(60);

fn kubeconfig(folder: &TempDir, server: &str, user: &str) -> Access {
    let path = folder.path().join("kubeconfig");
    let text = format!(
        "clusters: [{{name: c, cluster: {{server: '{server}'}}}}]\n\
         users: [{{name: u, user: {user}}}]\n\
         contexts: [{{name: one, context: {{cluster: c, user: u}}}},\n  \
                    {{name: two, context: {{cluster: c, user: u, namespace: ops}}}}]\n\
         current-context: one\n"
    );
    fs::write(&path, text).expect("a writable folder");
    Access { kubeconfig: Some(path), context: None }
}

fn plugin(script: &str) -> String {
    format!(
        "{{exec: {{apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: sh, \
         args: [-c, '{script}'], env: [{{name: KEY, value: s3cret}}]}}}}"
    )
}

/// What the next request shows the server.
async fn authorization(cluster: &Cluster, server: &Server) -> String {
    timeout(PATIENCE, cluster.identity()).await.expect("an answer");
    server.requests().pop().and_then(|request| request.authorization).unwrap_or_default()
}

#[tokio::test]
async fn a_context_is_chosen_by_name_and_a_wrong_one_lists_the_others() {
    let (folder, server) = (TempDir::new().unwrap(), Server::start(standin::Cluster::new()).unwrap());
    let access = kubeconfig(&folder, &server.url(), "{token: t}");
    let named = |context: &str| Access { context: Some(context.to_owned()), ..access.clone() };
    assert_eq!(Cluster::connect(&named("two")).await.unwrap().default_namespace(), "ops");
    let error = Cluster::connect(&named("three")).await.unwrap_err().to_string();
    assert!(error.contains(r#"no context "three""#) && error.contains(r#"["one", "two"]"#), "{error}");
}

#[tokio::test]
async fn errors_name_the_cause_and_never_a_credential() {
    let (folder, server) = (TempDir::new().unwrap(), Server::start(standin::Cluster::new()).unwrap());
    let users = [
        ("{token: s3cret, {]".to_owned(), "line 2"),
        (plugin("echo $KEY; echo log in first >&2; exit 3"), "log in first"),
        (plugin("echo [ $KEY"), "ExecCredential"),
    ];
    for (user, cause) in users {
        let error = Cluster::connect(&kubeconfig(&folder, &server.url(), &user)).await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("s3cret"), "{error}");
    }
}

#[tokio::test]
async fn a_rejected_token_is_fetched_again_from_its_plugin() {
    let (folder, server) = (TempDir::new().unwrap(), Server::start(standin::Cluster::new()).unwrap());
    let credential = folder.path().join("credential");
    let issue = |token| fs::write(&credential, format!(r#"{{"status": {{"token": "{token}"}}}}"#)).unwrap();
    issue("old");
    let access = kubeconfig(&folder, &server.url(), &plugin(&format!("cat {}", credential.display())));
    let cluster = Cluster::connect(&access).await.unwrap();
    issue("new");
    server.inject(Fault::new(Reply::Status(401)));
    let sends_it = async {
        while authorization(&cluster, &server).await != "Bearer new" {
            sleep(Duration::from_millis(200)).await;
        }
    };
    timeout(PATIENCE, sends_it).await.unwrap();
}

#[tokio::test]
async fn a_plugins_token_is_replaced_before_it_expires_and_no_sooner() {
    let (folder, server) = (TempDir::new().unwrap(), Server::start(standin::Cluster::new()).unwrap());
    let credential = folder.path().join("credential");
    let issue = |token, seconds| {
        let expires = Timestamp::now() + Duration::from_secs(seconds);
        let status = format!(r#"{{"token": "{token}", "expirationTimestamp": "{expires}"}}"#);
        fs::write(&credential, format!(r#"{{"status": {status}}}"#)).unwrap();
    };
    issue("expiring", 30);
    let access = kubeconfig(&folder, &server.url(), &plugin(&format!("cat {}", credential.display())));
    let cluster = Cluster::connect(&access).await.unwrap();
    issue("lasting", 3600);
    assert_eq!(authorization(&cluster, &server).await, "Bearer lasting");
    issue("needless", 3600);
    assert_eq!(authorization(&cluster, &server).await, "Bearer lasting");
}

#[tokio::test]
async fn a_token_file_may_end_in_a_newline_and_be_rotated_or_removed() {
    let (folder, server) = (TempDir::new().unwrap(), Server::start(standin::Cluster::new()).unwrap());
    let file = folder.path().join("token");
    let access = kubeconfig(&folder, &server.url(), "{tokenFile: token}");
    let error = Cluster::connect(&access).await.unwrap_err().to_string();
    assert!(error.contains(file.to_str().unwrap()), "{error}");

    fs::write(&file, "first\n").unwrap();
    let cluster = Cluster::connect(&access).await.unwrap();
    assert_eq!(authorization(&cluster, &server).await, "Bearer first");
    fs::write(&file, "second\r\n").unwrap();
    assert_eq!(authorization(&cluster, &server).await, "Bearer second");
    fs::remove_file(&file).unwrap();
    assert_eq!(authorization(&cluster, &server).await, "Bearer second");
}

/// An HTTP proxy that leads to one server, whichever is asked for.
struct Tunnels {
    url: String,
    /// The head of each CONNECT.
    opened: watch::Receiver<Vec<String>>,
    /// At each change, the open tunnels stop carrying bytes.
    silence: watch::Sender<()>,
}

impl Tunnels {
    async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://me:p%40ss@{}", listener.local_addr().expect("an address"));
        let ((heads, opened), silence) = (watch::channel(Vec::new()), watch::Sender::new(()));
        let (upstream, silences) = (server.url().replace("http://", ""), silence.clone());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (heads, upstream, mut silence) = (heads.clone(), upstream.clone(), silences.subscribe());
                tokio::spawn(async move {
                    let (mut client, mut head) = (BufReader::new(socket), String::new());
                    while client.read_line(&mut head).await? > 2 {}
                    heads.send_modify(|heads| heads.push(head));
                    let mut server = TcpStream::connect(upstream).await?;
                    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                    tokio::select! {
                        biased;
                        _ = silence.changed() => std::future::pending().await,
                        copied = copy_bidirectional(&mut client, &mut server) => copied,
                    }
                });
            }
        });
        Self { url, opened, silence }
    }

    async fn cluster(&self, folder: &TempDir, server: &Server) -> Cluster {
        let access = kubeconfig(folder, &format!("{}', proxy-url: '{}", server.url(), self.url), "{token: t}");
        Cluster::connect(&access).await.expect("a client")
    }
}

#[tokio::test]
async fn the_kubeconfigs_proxy_is_used_with_its_password() {
    let (folder, server) = (TempDir::new().unwrap(), Server::start(standin::Cluster::new()).unwrap());
    let tunnels = Tunnels::to(&server).await;
    assert_eq!(authorization(&tunnels.cluster(&folder, &server).await, &server).await, "Bearer t");
    let head = tunnels.opened.borrow()[0].clone();
    assert!(head.starts_with(&server.url().replace("http://", "CONNECT ")), "{head}");
    assert!(head.contains("Basic bWU6cEBzcw=="), "{head}");
}

#[tokio::test]
async fn one_silent_connection_discards_the_idle_ones() {
    const IDLE: usize = 10;
    let (folder, server) = (TempDir::new().unwrap(), Server::start(standin::Cluster::new()).unwrap());
    let tunnels = Tunnels::to(&server).await;
    let cluster = tunnels.cluster(&folder, &server).await;
    futures_util::future::join_all((0..IDLE).map(|_| cluster.identity())).await;
    assert!(tunnels.opened.borrow().len() >= IDLE);

    tunnels.silence.send_replace(());
    timeout(Duration::from_secs(3), cluster.identity()).await.unwrap_err();
    // A client is kept for 15 s at least. After that, a try on each idle connection would take far too long.
    sleep(Duration::from_secs(13)).await;
    timeout(Duration::from_secs(1), cluster.identity()).await.ok();
    timeout(PATIENCE, cluster.identity()).await.unwrap();
}

#[tokio::test]
async fn a_leader_keeps_the_lease_when_all_its_connections_go_silent() {
    let (folder, server) = (TempDir::new().unwrap(), Server::start(standin::Cluster::new()).unwrap());
    let tunnels = Tunnels::to(&server).await;
    let election = Election::new(&tunnels.cluster(&folder, &server).await, "ops", "kubeweir");
    // Calls that overlap leave idle connections behind, and a leader has no time for a try on each.
    let (one, other) = tokio::join!(election.try_acquire(), election.try_acquire());
    drop((one.unwrap(), other.unwrap()));
    let leadership = election.try_acquire().await.unwrap();

    tunnels.silence.send_replace(());
    let (tenure, silenced) = (leadership.tenure(), std::time::Instant::now());
    while tenure.renewed_at() < silenced || tenure.is_lost() {
        assert!(!tenure.is_lost());
        sleep(Duration::from_millis(50)).await;
    }
}
