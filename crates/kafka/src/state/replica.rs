//! The state topic as a reader has seen it, and the state that this adds up to.

use std::collections::BTreeMap;

use super::chunks::Chunks;
use super::{Generation, HEAD_PREFIX, Head};
use crate::{Settings, StateError};

/// The latest value of each key from some offset on, which is what compaction would leave.
#[derive(Debug, Default)]
pub(crate) struct Replica {
    generations: BTreeMap<Generation, Chunks>,
    /// Heads, and whatever else is not a chunk.
    others: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Replica {
    pub(crate) fn apply(&mut self, key: &[u8], value: Option<&[u8]>) {
        match (Generation::of_chunk(key), value) {
            (Some((generation, index)), Some(value)) => {
                self.generations.entry(generation).or_default().insert(index, value);
            }
            (Some((generation, index)), None) => {
                let chunks = self.generations.entry(generation).or_default();
                chunks.remove(index);
                if chunks.is_empty() {
                    self.generations.remove(&generation);
                }
            }
            (None, Some(value)) => drop(self.others.insert(key.to_vec(), value.to_vec())),
            (None, None) => drop(self.others.remove(key)),
        }
    }

    pub(crate) fn has_head(&self) -> bool {
        self.newest_head().is_some()
    }

    /// The head of the highest generation, or `None` for a topic that never held state.
    pub(crate) fn head(&self, settings: &Settings) -> Result<Option<Head>, StateError> {
        match self.newest_head() {
            Some((key, value)) => Head::decode(key, value, settings).map(Some),
            // A writer's first message after its barrier is a head.
            None if self.generations.is_empty() && self.others.is_empty() => Ok(None),
            None => Err(damaged(settings, "it has messages but no head".into())),
        }
    }

    /// Checks that every chunk that `head` counts is here, and unchanged.
    pub(crate) fn verify(&self, head: &Head, settings: &Settings) -> Result<(), StateError> {
        let chunks = self.generations.get(&head.generation);
        let mut found = Head::default();
        for index in 0..head.chunks {
            let missing = || damaged(settings, format!("chunk {index} of {} is missing", head.chunks));
            found.append(chunks.and_then(|chunks| chunks.get(index)).ok_or_else(missing)?);
        }
        if (found.bytes, found.checksum) != (head.bytes, head.checksum) {
            return Err(damaged(settings, "its chunks do not match their checksum".into()));
        }
        Ok(())
    }

    /// The state of a verified head.
    pub(crate) fn into_state(mut self, head: &Head) -> Vec<u8> {
        self.generations.remove(&head.generation).unwrap_or_default().into_joined(head.chunks)
    }

    /// The keys that are no part of `live`, heads before chunks.
    pub(crate) fn stale_keys(&self, live: Option<&Head>) -> Vec<Vec<u8>> {
        let live_head = live.map(|head| head.generation.head_key());
        let others = self.others.keys().filter(|key| Some(*key) != live_head.as_ref()).cloned();
        let chunks = self.generations.iter().flat_map(|(generation, chunks)| {
            let counted = live.filter(|head| head.generation == *generation).map_or(0, |head| head.chunks);
            chunks.indexes_from(counted).map(|index| generation.chunk_key(index))
        });
        others.chain(chunks).collect()
    }

    /// A term above every one in the topic, including those of chunks whose head may still be on its way.
    pub(crate) fn next_term(&self) -> u32 {
        let heads = self.others.keys().filter_map(|key| Generation::of_head(key));
        let highest = heads.chain(self.generations.keys().copied()).max();
        highest.unwrap_or_default().term.saturating_add(1)
    }

    pub(crate) fn newest_head(&self) -> Option<(&Vec<u8>, &Vec<u8>)> {
        self.others.iter().rfind(|(key, _)| key.starts_with(HEAD_PREFIX))
    }
}

fn damaged(settings: &Settings, damage: String) -> StateError {
    StateError::Damaged { topic: settings.state_topic.clone(), damage }
}
