//! Saves the engine's state and restores it.
//!
//! Context is not state: it is listed again at every start. Nor are queued frames: they are past the stored positions.

use hashbrown::HashMap;
use kubeweir_wire::{LeaseMark, Position, Scope};
use prost::Message;

use crate::context::KeyFilter;
use crate::digest::{Digester, Secret};
use crate::publisher::LATEST_STORED_SEQ;
use crate::stored::{self, Changes};
use crate::stream::Stream;
use crate::{Engine, Settings};

/// Of [`Engine::journal`] and [`Engine::snapshot`].
pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "the stored state cannot be read: {0}\n\
     fix: run `kubeweir reset`; the next start then publishes what exists as initial"
)]
pub struct StateError(String);

impl StateError {
    pub(crate) fn invalid(what: &str) -> Self {
        Self(format!("it holds an invalid {what}"))
    }
}

/// What the stored state lacks, besides what each stream tracks for itself.
#[derive(Debug, Default)]
pub(crate) struct Unsaved {
    secret_is_saved: bool,
    saved_seq: u64,
    forgotten: Vec<stored::Scope>,
    has_new_lease_mark: bool,
}

impl Engine {
    /// Carries on from `state`: the last snapshot and the journals after it, in order. Empty state is a first start,
    /// and only then is `secret` used.
    pub fn restore(settings: Settings, secret: Secret, mut state: &[u8]) -> Result<Self, StateError> {
        let mut engine = Self::new(settings, secret);
        let scopes = engine.streams.iter().map(|stream| stored::Scope::of(&stream.scope));
        let streams_by_scope = scopes.zip(0..).collect();
        while !state.is_empty() {
            let changes =
                Changes::decode_length_delimited(&mut state).map_err(|error| StateError(error.to_string()))?;
            engine.load(changes, &streams_by_scope)?;
        }
        engine.series.finish_loading(engine.settings.limits.open_series);
        engine.streams.iter_mut().for_each(Stream::finish_loading);
        // The state holds labels and annotations under the config of its time, which may have allowed more.
        let filter = KeyFilter::new(&engine.settings.context);
        engine.series.refilter(&filter);
        engine.streams.iter_mut().for_each(|stream| stream.refilter(&filter));
        Ok(engine)
    }

    /// Whether there is something to commit even if the batch is empty.
    pub fn has_unsaved(&self) -> bool {
        self.publisher.last_seq != self.unsaved.saved_seq
            || !self.unsaved.forgotten.is_empty()
            || self.series.has_unsaved()
            || self.streams.iter().any(Stream::has_unsaved)
    }

    /// What the Lease showed of the cluster that the positions belong to.
    pub fn lease_mark(&self) -> Option<&LeaseMark> {
        self.lease_mark.as_ref()
    }

    /// The mark goes into the next journal or snapshot. It changes with every renewal, so it causes no commit itself.
    pub fn set_lease_mark(&mut self, mark: LeaseMark) {
        self.unsaved.has_new_lease_mark |= self.lease_mark.as_ref() != Some(&mark);
        self.lease_mark = Some(mark);
    }

    /// What has changed since the last journal or snapshot. It must be committed with the records made since then.
    pub fn journal(&mut self) -> Vec<u8> {
        self.take_changes().encode_length_delimited_to_vec()
    }

    /// Forgets what has changed, for a caller that stores nothing.
    pub fn discard_journal(&mut self) {
        self.take_changes();
    }

    /// The whole state, in place of a journal.
    pub fn snapshot(&mut self) -> Vec<u8> {
        self.discard_journal();
        let mut snapshot = Vec::new();
        let mut write =
            |changes: Changes| changes.encode_length_delimited(&mut snapshot).expect("a Vec grows as needed");
        write(Changes {
            secret: self.digester.secret().into(),
            last_seq: self.publisher.last_seq,
            lease_mark: self.lease_mark.as_ref().map(stored::LeaseMark::of),
            ..Changes::default()
        });
        // In pieces, so that only the encoded form is ever held whole.
        self.series.store_all(&mut |piece| write(Changes { series: Some(piece), ..Changes::default() }));
        for stream in &self.streams {
            stream.store_all(&mut |piece| write(Changes { streams: vec![piece], ..Changes::default() }));
        }
        snapshot
    }

    fn take_changes(&mut self) -> Changes {
        let saved = Unsaved { secret_is_saved: true, saved_seq: self.publisher.last_seq, ..Unsaved::default() };
        let unsaved = std::mem::replace(&mut self.unsaved, saved);
        Changes {
            secret: if unsaved.secret_is_saved { Vec::new() } else { self.digester.secret().into() },
            last_seq: self.publisher.last_seq,
            streams: self.streams.iter_mut().filter_map(Stream::take_unsaved).collect(),
            forgotten: unsaved.forgotten,
            series: self.series.has_unsaved().then(|| self.series.take_unsaved()),
            lease_mark: self.lease_mark.as_ref().filter(|_| unsaved.has_new_lease_mark).map(stored::LeaseMark::of),
        }
    }

    fn load(&mut self, changes: Changes, streams_by_scope: &HashMap<stored::Scope, usize>) -> Result<(), StateError> {
        if !self.unsaved.secret_is_saved {
            let secret = Secret::try_from(changes.secret).map_err(|_| StateError::invalid("first entry"))?;
            self.digester = Digester::new(&secret);
            self.unsaved.secret_is_saved = true;
        }
        if changes.last_seq > LATEST_STORED_SEQ {
            return Err(StateError::invalid("seq"));
        }
        self.publisher.last_seq = self.publisher.last_seq.max(changes.last_seq);
        self.unsaved.saved_seq = self.publisher.last_seq;
        if let Some(stored::LeaseMark { uid, version }) = changes.lease_mark {
            let version = Position::parse(version.as_bytes()).ok_or_else(|| StateError::invalid("Lease version"))?;
            self.lease_mark = Some(LeaseMark { uid, version });
        }
        for scope in changes.forgotten {
            self.unsaved.forgotten.retain(|unwatched| *unwatched != scope);
            if let Some(&index) = streams_by_scope.get(&scope) {
                self.streams[index].forget();
            }
        }
        for stored in changes.streams {
            if let Some(&index) = streams_by_scope.get(&stored.scope) {
                self.streams[index].load(stored)?;
            } else if !self.unsaved.forgotten.contains(&stored.scope) {
                self.unsaved.forgotten.push(stored.scope);
            }
        }
        changes.series.map_or(Ok(()), |series| self.series.load(series, self.settings.limits.open_series))
    }
}

impl stored::LeaseMark {
    fn of(mark: &LeaseMark) -> Self {
        Self { uid: mark.uid.clone(), version: mark.version.to_string() }
    }
}

impl stored::Scope {
    pub(crate) fn of(scope: &Scope) -> Self {
        Self {
            resource: scope.resource.name().into(),
            namespace: scope.namespace.clone(),
            label_selector: scope.label_selector.clone(),
            field_selector: scope.field_selector.clone(),
        }
    }
}
