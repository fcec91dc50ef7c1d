//! How kubeweir and the brokers prove who they are.
//!
//! Settings say only where a secret is. It is read for each new client, so a rotation needs no restart, and no
//! setting, error or `Debug` output can show it.

mod aws;
mod certificates;
mod http;
mod oauth;
mod secret;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::SystemTime;

pub use aws::msk_region;
pub(crate) use certificates::Certificates;
pub(crate) use secret::Secret;
pub use secret::Source;

use crate::Error;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Security {
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tls {
    /// Without it, the system's roots are trusted.
    pub ca_file: Option<PathBuf>,
    pub client: Option<ClientCertificate>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientCertificate {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    pub key_password: Option<Source>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sasl {
    Password { mechanism: PasswordMechanism, username: Username, password: Source },
    Oauth(Oauth),
    AwsMskIam { region: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PasswordMechanism {
    Plain,
    ScramSha256,
    ScramSha512,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Username {
    Named(String),
    /// Kept with the password, and as secret as that.
    Stored(Source),
}

/// OAuth 2.0 client credentials, as OIDC providers take them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Oauth {
    pub token_url: ::http::Uri,
    pub client_id: String,
    pub client_secret: Source,
    pub scope: Option<String>,
    pub audience: Option<String>,
    /// Without it, the system's roots are trusted.
    pub ca_file: Option<PathBuf>,
}

/// What the files and variables held when a client was made.
#[derive(Debug, PartialEq)]
pub(crate) struct Credentials {
    pub(crate) certificates: Option<Certificates>,
    pub(crate) login: Option<Login>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Login {
    pub(crate) username: Secret,
    pub(crate) password: Secret,
}

/// A bearer token for SASL `OAUTHBEARER`.
#[derive(Debug)]
pub(crate) struct Token {
    pub(crate) value: Secret,
    pub(crate) expires: SystemTime,
}

impl Security {
    /// Checks that every file and variable that is named can be used. Contacts nobody.
    pub fn verify(&self) -> Result<(), Error> {
        if let Some(Sasl::Oauth(oauth)) = &self.sasl {
            oauth.read_files()?;
        }
        self.credentials().map(drop)
    }

    pub(crate) fn credentials(&self) -> Result<Credentials, Error> {
        let login = match &self.sasl {
            Some(Sasl::Password { username, password, .. }) => Some(Login {
                username: match username {
                    Username::Named(name) => Secret::new(name.clone()),
                    Username::Stored(source) => source.read("kafka.sasl.username")?,
                },
                password: password.read("kafka.sasl.password")?,
            }),
            _ => None,
        };
        Ok(Credentials { certificates: self.tls.as_ref().map(Certificates::read).transpose()?, login })
    }

    /// A new token, where the mechanism takes one. Blocks for a bounded time, so it is not for an async thread.
    pub(crate) fn token(&self) -> Result<Option<Token>, Error> {
        match &self.sasl {
            Some(Sasl::Oauth(oauth)) => oauth.token().map(Some),
            Some(Sasl::AwsMskIam { region }) => aws::token(region, reqsign_core::OsEnv).map(Some),
            Some(Sasl::Password { .. }) | None => Ok(None),
        }
    }

    /// The name that ACLs know this client by, where the settings tell and it is no secret.
    pub(crate) fn principal(&self) -> Option<&str> {
        match (&self.sasl, &self.tls) {
            (Some(Sasl::Password { username: Username::Named(name), .. }), _) => Some(name),
            (None, None | Some(Tls { client: None, .. })) => Some("ANONYMOUS"),
            _ => None,
        }
    }
}

impl std::fmt::Display for Security {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match &self.tls {
            None => "no TLS",
            Some(Tls { client: None, .. }) => "TLS",
            Some(Tls { client: Some(_), .. }) => "TLS and a client certificate",
        })?;
        match &self.sasl {
            None => Ok(()),
            Some(Sasl::AwsMskIam { region }) => write!(f, ", by AWS IAM in {region}"),
            Some(sasl) => write!(f, ", by SASL {}", sasl.mechanism()),
        }
    }
}

impl Sasl {
    /// The mechanism's name on the wire.
    pub(crate) fn mechanism(&self) -> &'static str {
        match self {
            Self::Password { mechanism: PasswordMechanism::Plain, .. } => "PLAIN",
            Self::Password { mechanism: PasswordMechanism::ScramSha256, .. } => "SCRAM-SHA-256",
            Self::Password { mechanism: PasswordMechanism::ScramSha512, .. } => "SCRAM-SHA-512",
            Self::Oauth(_) | Self::AwsMskIam { .. } => "OAUTHBEARER",
        }
    }
}
