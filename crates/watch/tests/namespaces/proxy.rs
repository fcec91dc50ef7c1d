//! A proxy of each kind that a kubeconfig can name. It leads to one server, whichever is asked for.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::rig::Rig;

pub(crate) struct Proxy {
    pub(crate) url: String,
    route: Arc<Route>,
}

struct Route {
    is_socks: bool,
    upstream: String,
    opened: AtomicUsize,
    silence: watch::Sender<()>,
}

impl Proxy {
    /// Over `http` and `https` it insists on the password in its URL.
    pub(crate) async fn start(scheme: &str, rig: &Rig) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let is_socks = scheme == "socks5";
        let url = format!("{scheme}://{}{}", if is_socks { "" } else { "me:p%40ss@" }, listener.local_addr().unwrap());
        let upstream = rig.server.url().replace("https://", "");
        let route =
            Arc::new(Route { is_socks, upstream, opened: AtomicUsize::new(0), silence: watch::Sender::new(()) });
        let (served, tls) = (route.clone(), (scheme == "https").then(|| rig.tls.acceptor()));
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (route, tls) = (served.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => route.carry(tls.accept(socket).await?).await,
                        None => route.carry(socket).await,
                    }
                });
            }
        });
        Self { url, route }
    }

    pub(crate) fn tunnels_opened(&self) -> usize {
        self.route.opened.load(Ordering::Relaxed)
    }

    /// The tunnels that are open stay so, and carry nothing more.
    pub(crate) fn silence(&self) {
        self.route.silence.send_replace(());
    }
}

impl Route {
    async fn carry(&self, client: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let (mut client, mut silence) = (BufReader::new(client), self.silence.subscribe());
        if self.is_socks {
            // A greeting with one method, and then a request for an IPv4 address.
            client.read_exact(&mut [0; 3]).await?;
            client.write_all(&[5, 0]).await?;
            client.read_exact(&mut [0; 10]).await?;
            client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
        } else {
            let mut head = String::new();
            while client.read_line(&mut head).await? > 2 {}
            assert!(head.contains("Basic bWU6cEBzcw=="), "{head}");
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        }
        self.opened.fetch_add(1, Ordering::Relaxed);
        let mut server = TcpStream::connect(&self.upstream).await?;
        tokio::select! {
            biased;
            _ = silence.changed() => std::future::pending().await,
            copied = copy_bidirectional(&mut client, &mut server) => copied.map(drop),
        }
    }
}
