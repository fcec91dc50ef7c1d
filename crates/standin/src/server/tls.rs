//! The server's certificate.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

#[derive(Clone, Debug)]
pub struct Tls {
    certificate: PathBuf,
    config: Arc<ServerConfig>,
    /// How many requests one HTTP/2 connection may carry at once, if HTTP/2 is offered.
    pub(super) http2_streams: Option<u32>,
}

impl Tls {
    /// From PEM files. The certificate is self-signed for 127.0.0.1, and the kubeconfig trusts it by its path.
    pub fn load(certificate: &Path, key: &Path) -> io::Result<Self> {
        let chain = vec![CertificateDer::from_pem_file(certificate).map_err(io::Error::other)?];
        let key = PrivateKeyDer::from_pem_file(key).map_err(io::Error::other)?;
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, which loopback can do without")]
        let provider = ring::default_provider();
        let config = ServerConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(io::Error::other)?;
        Ok(Self { certificate: std::path::absolute(certificate)?, config: Arc::new(config), http2_streams: None })
    }

    /// Has the `openssl` program make a certificate in `folder`.
    pub fn self_signed(folder: &Path) -> io::Result<Self> {
        let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem \
            -days 2 -subj /CN=standin -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        let openssl = Command::new("openssl").args(arguments.split(' ')).current_dir(folder).output();
        let openssl = openssl.map_err(|cause| io::Error::other(format!("cannot run openssl: {cause}")))?;
        if !openssl.status.success() {
            return Err(io::Error::other(format!("openssl failed: {}", String::from_utf8_lossy(&openssl.stderr))));
        }
        Self::load(&folder.join("cert.pem"), &folder.join("key.pem"))
    }

    /// Also offers HTTP/2, with so many requests at once on a connection. The real server allows 100.
    pub fn offering_http2(mut self, streams: u32) -> Self {
        Arc::make_mut(&mut self.config).alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Self { http2_streams: Some(streams), ..self }
    }

    pub(super) fn certificate(&self) -> &Path {
        &self.certificate
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.config.clone().into()
    }
}
