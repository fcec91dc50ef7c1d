//! An engine between a model cluster and a consumer, under a clock that the test moves.

use std::collections::HashSet;
use std::time::Duration;

use kubeweir_engine::{Batch, Engine, Message, Settings, StreamId, Tally};
use kubeweir_record::Format;
use kubeweir_standin::{Cluster, Draft, START, Spec};
use kubeweir_wire::{Change, Frame, Kind, ListCause, Object, Resource, Scope, Time};
use serde_json::{Value, json};

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Every published resource, and no context.
pub(crate) fn plain() -> Settings {
    watching(Resource::PUBLISHED)
}

pub(crate) fn enriched() -> Settings {
    watching(Resource::ALL)
}

pub(crate) fn watching(resources: &[Resource]) -> Settings {
    let scopes = resources.iter().copied().map(Scope::all).collect();
    Settings { heartbeat_every: None, ..Settings::new("test", scopes) }
}

#[derive(Debug)]
pub(crate) struct Sent {
    pub(crate) topic: usize,
    pub(crate) format: Format,
    pub(crate) key: String,
    pub(crate) value: Vec<u8>,
}

pub(crate) struct Feed {
    /// Writing to it directly is a write that the engine misses.
    pub(crate) cluster: Cluster,
    pub(crate) engine: Engine,
    pub(crate) now: Time,
    /// All that was committed to the state log.
    pub(crate) state: Vec<u8>,
    /// The messages that were not JSON for the default topic.
    pub(crate) others: Vec<Sent>,
    /// Of the latest call to the engine.
    batch: Batch,
    pub(crate) records: Vec<Value>,
    pub(crate) largest_batch: usize,
    ids: HashSet<String>,
    last_seq: u64,
}

impl Feed {
    /// A first start on an empty cluster.
    pub(crate) fn new(settings: Settings) -> Self {
        let mut feed = Self::unstarted(settings);
        feed.start();
        feed
    }

    pub(crate) fn unstarted(settings: Settings) -> Self {
        Self {
            cluster: Cluster::new(),
            engine: Engine::new(settings, [7; 16]),
            now: START,
            state: Vec::new(),
            others: Vec::new(),
            batch: Batch::default(),
            records: Vec::new(),
            largest_batch: 0,
            ids: HashSet::new(),
            last_seq: 0,
        }
    }

    /// Lists whatever has no position, context first, and calls every watch current.
    pub(crate) fn start(&mut self) {
        for scope in self.engine.settings().scopes.clone().iter().rev() {
            match self.engine.position(self.stream(scope.resource)) {
                None => self.list(scope.resource, ListCause::First),
                Some(_) => self.send(scope.resource, Frame::Current),
            }
        }
    }

    /// A crash and a start, with nothing written in between.
    pub(crate) fn restart(&mut self) {
        self.restore(self.engine.settings().clone());
        self.start();
    }

    /// Goes through the journal and through a snapshot, so that a test covers both.
    pub(crate) fn restore(&mut self, settings: Settings) {
        let snapshot = Engine::restore(settings.clone(), [8; 16], &self.state).unwrap().snapshot();
        self.engine = Engine::restore(settings, [9; 16], &snapshot).unwrap();
        self.state = snapshot;
    }

    pub(crate) fn write(&mut self, object: Draft<impl Spec>) {
        self.watch(object.resource(), |cluster| _ = cluster.apply(&object));
    }

    pub(crate) fn delete(&mut self, object: Draft<impl Spec>) {
        self.watch(object.resource(), |cluster| _ = cluster.delete(&object).expect("it exists"));
    }

    /// Delivers whatever `writes` does to the cluster.
    pub(crate) fn watch(&mut self, resource: Resource, writes: impl FnOnce(&mut Cluster)) {
        let from = self.cluster.position();
        writes(&mut self.cluster);
        let frames: Vec<_> = self.cluster.watch(resource, None, from).unwrap().map(|write| write.frame()).collect();
        self.send_all(resource, frames);
    }

    pub(crate) fn list(&mut self, resource: Resource, cause: ListCause) {
        self.queue_list(resource, cause);
        self.advance(Duration::ZERO);
    }

    pub(crate) fn queue_list(&mut self, resource: Resource, cause: ListCause) {
        let page = self.cluster.list(resource, None, 0, "").unwrap();
        let objects = page.items.into_iter().map(|body| Frame::Listed(Object { kind: Kind::Resource(resource), body }));
        let end = [Frame::ListEnd(page.position), Frame::Current, Frame::CompleteUntil(self.now)];
        for frame in [Frame::ListStart(cause)].into_iter().chain(objects).chain(end) {
            self.engine.accept(self.stream(resource), frame, self.now);
        }
    }

    pub(crate) fn relist(&mut self, resource: Resource) {
        self.send(resource, Frame::Interrupted);
        self.list(resource, ListCause::Expired);
    }

    pub(crate) fn send(&mut self, resource: Resource, frame: Frame) {
        self.send_all(resource, [frame]);
    }

    pub(crate) fn send_all(&mut self, resource: Resource, frames: impl IntoIterator<Item = Frame>) {
        let stream = self.stream(resource);
        frames.into_iter().for_each(|frame| self.engine.accept(stream, frame, self.now));
        self.advance(Duration::ZERO);
    }

    pub(crate) fn send_garbage(&mut self, resource: Resource) {
        let object = Object { kind: Kind::Resource(resource), body: b"\x0a\x7f cut short"[..].into() };
        self.send(resource, Frame::Changed(Change::Added, object));
    }

    /// Moves the clock, and wakes the engine only when it asks to be.
    pub(crate) fn advance(&mut self, by: Duration) {
        let end = self.now + by;
        while let Some(deadline) = self.engine.next_deadline().filter(|&deadline| deadline <= end) {
            self.now = self.now.max(deadline);
            self.commit(Engine::advance);
        }
        self.now = end;
    }

    pub(crate) fn finish(&mut self) {
        self.commit(Engine::finish);
    }

    pub(crate) fn hand_over(&mut self) {
        self.commit(Engine::hand_over);
    }

    pub(crate) fn commit(&mut self, step: fn(&mut Engine, Time, &mut Batch)) {
        self.batch.clear();
        step(&mut self.engine, self.now, &mut self.batch);
        assert!(self.batch.is_empty() || self.engine.has_unsaved());
        self.largest_batch = self.largest_batch.max(self.batch.size());
        self.state.extend(self.engine.journal());
        for message in self.batch.messages() {
            assert!(message.key.len() + message.value.len() <= self.engine.settings().max_record_bytes);
            let Message { key, value, topic, format } = message;
            if (topic, format) != (0, Format::Json) {
                self.others.push(Sent { topic, format, key: str::from_utf8(key).unwrap().into(), value: value.into() });
                continue;
            }
            let mut record: Value = serde_json::from_slice(message.value).unwrap();
            assert!(self.ids.insert(record["id"].as_str().unwrap().into()), "a second record has this id: {record}");
            let seq = record["seq"].as_u64().unwrap();
            assert!(std::mem::replace(&mut self.last_seq, seq) < seq && seq < 1 << 53);
            assert_has_values(&record);
            record["key"] = str::from_utf8(message.key).unwrap().into();
            self.records.push(record);
        }
    }

    pub(crate) fn tally(&self) -> &Tally {
        &self.batch.tally
    }

    /// The records since the last call, each with its Kafka key as `key`.
    pub(crate) fn take(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.records)
    }

    /// The only record of this type since the last call. The others are dropped.
    #[track_caller]
    pub(crate) fn take_one(&mut self, record_type: &str) -> Value {
        let records = self.take();
        let matching: Vec<_> = records.iter().filter(|record| record["type"] == record_type).collect();
        assert_eq!(matching.len(), 1, "expected one {record_type} in {records:#?}");
        matching[0].clone()
    }

    pub(crate) fn types(&mut self) -> Vec<String> {
        self.take().iter().map(|record| record["type"].as_str().unwrap().into()).collect()
    }

    pub(crate) fn stream(&self, resource: Resource) -> StreamId {
        StreamId(self.engine.settings().scopes.iter().position(|scope| scope.resource == resource).unwrap())
    }
}

fn assert_has_values(value: &Value) {
    match value {
        Value::Null => panic!("a record has a null"),
        Value::Array(items) => {
            assert!(!items.is_empty(), "a record has an empty list");
            items.iter().for_each(assert_has_values);
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                // A body is there even with nothing to say.
                assert!(*field != json!({}) || ["service", "ingress"].contains(&name.as_str()), "{name} is empty");
                // A label's value may be empty.
                if !["labels", "namespaceLabels", "annotations", "namespaceAnnotations"].contains(&name.as_str()) {
                    assert_has_values(field);
                }
            }
        }
        Value::String(text) => assert!(!text.is_empty(), "a record has an empty text"),
        Value::Bool(_) | Value::Number(_) => {}
    }
}
