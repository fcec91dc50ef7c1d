//! The ways in which the server can be told to fail.

use std::time::Duration;

use bytes::Bytes;

use super::{Request, Verb};

/// What a request gets in place of its answer.
#[derive(Clone, Debug)]
pub enum Reply {
    /// This HTTP status, with a Status in the type that the client accepts.
    Status(u16),
    /// The plain-text 429 of API Priority and Fairness, with a Retry-After of so many seconds.
    Throttled(u32),
    /// Not even a response head.
    Silence,
    /// The usual answer, this much later. A write takes effect at once.
    Late(Duration),
    /// An empty list as JSON, whatever the client accepts, as from a proxy that speaks nothing else.
    Json,
    /// A 200 whose body begins with this.
    Stream(Interruption),
}

/// What happens to a response body.
#[derive(Clone, Debug)]
pub enum Interruption {
    /// A clean end, as for a slow watcher.
    Close,
    /// Silence for this long, and then a clean end.
    CloseAfter(Duration),
    /// The connection drops in the middle of the response.
    Reset,
    /// The connection stays open and carries nothing more, even past `timeoutSeconds`.
    Silence,
    /// An ERROR frame with this code, and then a clean end.
    Error(u16),
    /// These bytes, after which a watch goes on.
    Bytes(Bytes),
    /// A frame length of 4 GiB, and then silence.
    BrokenLength,
}

/// A reply, and the requests that get it: by default the next one, whatever it is.
#[derive(Clone, Debug)]
#[must_use]
pub struct Fault {
    reply: Reply,
    resource: Option<String>,
    verb: Option<Verb>,
    authorization: Option<String>,
    spared: usize,
    remaining: usize,
}

impl Fault {
    pub fn new(reply: Reply) -> Self {
        Self { reply, resource: None, verb: None, authorization: None, spared: 0, remaining: 1 }
    }

    /// Only requests for this resource, by its plural name.
    pub fn on(self, resource: &str) -> Self {
        Self { resource: Some(resource.to_owned()), ..self }
    }

    pub fn verb(self, verb: Verb) -> Self {
        Self { verb: Some(verb), ..self }
    }

    /// Only requests of the client that has this token.
    pub fn for_token(self, token: &str) -> Self {
        Self { authorization: Some(format!("Bearer {token}")), ..self }
    }

    /// Lets so many matching requests through first.
    pub fn after(self, spared: usize) -> Self {
        Self { spared, ..self }
    }

    pub fn times(self, remaining: usize) -> Self {
        Self { remaining, ..self }
    }

    pub fn forever(self) -> Self {
        self.times(usize::MAX)
    }

    pub(super) fn strike(&mut self, request: &Request) -> Option<Reply> {
        let matches = self.resource.as_ref().is_none_or(|resource| *resource == request.resource)
            && self.verb.is_none_or(|verb| verb == request.verb)
            && (self.authorization.is_none() || self.authorization == request.authorization);
        if !matches || self.remaining == 0 {
            return None;
        }
        if self.spared > 0 {
            self.spared -= 1;
            return None;
        }
        self.remaining -= 1;
        Some(self.reply.clone())
    }
}
