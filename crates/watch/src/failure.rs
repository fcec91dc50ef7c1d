//! Why a request to the API server failed, in one line that is safe to log.

use std::error::Error;
use std::io;
use std::time::Duration;

use kube::client::AuthError;
use kubeweir_wire::{DecodeError, Status};

/// A proxy can answer with a whole web page.
const MAX_TEXT_CHARS: usize = 400;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Connection(String),
    #[error("nothing was heard for {} s", .0.as_secs())]
    Silent(Duration),
    #[error("the server answered {code}: {message}")]
    Refused { code: u16, message: String },
    #[error("the server ended the watch with nothing in it")]
    EmptyWatch,
    #[error("it serves only JSON, and kubeweir lists and watches in protobuf")]
    OnlyJson,
    #[error("the answer cannot be read: {0}")]
    Unreadable(String),
    #[error("it may not be the same cluster any more: {0}")]
    Unconfirmed(String),
}

impl Failure {
    /// What to do about [`Self::OnlyJson`].
    pub const ONLY_JSON_FIX: &str = "point the kubeconfig at the API server itself, or let the proxy in front of it pass \
                                     application/vnd.kubernetes.protobuf through";

    pub(crate) fn refused(code: u16, message: &str) -> Self {
        Self::Refused { code, message: one_line(message) }
    }

    pub(crate) fn not_a_list(error: &DecodeError) -> Self {
        Self::Unreadable(format!("not a protobuf list: {error}"))
    }

    /// The HTTP status, if the server gave one.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether this client may not have, or this server does not have, what was asked for.
    pub fn is_denial(&self) -> bool {
        matches!(self.code(), Some(403 | 404))
    }

    /// Whether every other request is likely to fail in the same way.
    pub(crate) fn is_server_wide(&self) -> bool {
        match self {
            Self::Connection(_) | Self::Silent(_) | Self::OnlyJson | Self::Unconfirmed(_) => true,
            Self::Refused { code, .. } => matches!(code, 401 | 429 | 500..),
            Self::EmptyWatch | Self::Unreadable(_) => false,
        }
    }
}

impl From<&Status> for Failure {
    fn from(status: &Status) -> Self {
        Self::refused(status.code, &status.message)
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::refused(status.code, &status.message),
            error => Self::Connection(describe(&error)),
        }
    }
}

/// The innermost cause, which is the one that says what happened. Some of kube's errors quote credentials, so those
/// get words of their own.
pub(crate) fn describe(mut error: &(dyn Error + 'static)) -> String {
    loop {
        if let Some(error) = error.downcast_ref::<AuthError>() {
            return one_line(&describe_auth(error));
        }
        if let Some(kube::Error::ProxyProtocolUnsupported { .. }) = error.downcast_ref() {
            return "the proxy's URL starts with none of http://, https:// and socks5://".to_owned();
        }
        if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::UnexpectedEof) {
            return "the connection was cut".to_owned();
        }
        match error.source() {
            Some(source) => error = source,
            None => return one_line(&error.to_string()),
        }
    }
}

fn describe_auth(error: &AuthError) -> String {
    match error {
        AuthError::AuthExecRun { out, .. } => {
            format!("the credential plugin ended with {} {}", out.status, String::from_utf8_lossy(&out.stderr))
        }
        AuthError::AuthExecParse(_) => "the credential plugin did not print an ExecCredential".to_owned(),
        error => error.to_string(),
    }
}

fn one_line(text: &str) -> String {
    text.trim().chars().take(MAX_TEXT_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
