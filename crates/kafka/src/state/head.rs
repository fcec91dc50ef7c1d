//! The keys of the state topic, and the head's encoding.

use std::fmt;

use prost::Message;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{Owner, Settings, StateError};

/// In every format version, a head's key starts with this, and its value with `MAGIC` and the version.
pub(crate) const HEAD_PREFIX: &[u8] = b"head/";
const MAGIC: &[u8] = b"KWST";

/// Names a snapshot and its journals. Keys are fixed-width, so that they sort as their generations do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Generation {
    /// One above any that the writer found, so that its generations outrank whatever a predecessor still writes.
    pub(crate) term: u32,
    /// Keeps apart two writers that chose the same term.
    pub(crate) writer: u32,
    pub(crate) snapshot: u32,
}

impl Generation {
    pub(crate) fn head_key(self) -> Vec<u8> {
        format!("head/{self}").into_bytes()
    }

    pub(crate) fn chunk_key(self, index: u64) -> Vec<u8> {
        format!("chunk/{self}/{index}").into_bytes()
    }

    pub(super) fn of_head(key: &[u8]) -> Option<Self> {
        Self::parse(str::from_utf8(key.strip_prefix(HEAD_PREFIX)?).ok()?)
    }

    /// The generation and the index in a chunk's key.
    pub(super) fn of_chunk(key: &[u8]) -> Option<(Self, u64)> {
        let (name, index) = str::from_utf8(key.strip_prefix(b"chunk/")?).ok()?.split_once('/')?;
        Self::parse(name).zip(index.parse().ok())
    }

    fn parse(name: &str) -> Option<Self> {
        let mut numbers = name.split('-').map(|hex| u32::from_str_radix(hex, 16).ok());
        Some(Self { term: numbers.next()??, writer: numbers.next()??, snapshot: numbers.next()?? })
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}-{:08x}-{:08x}", self.term, self.writer, self.snapshot)
    }
}

/// Says which chunks are the state, and who wrote it last. Written with every commit.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Head {
    pub(crate) generation: Generation,
    pub(crate) format: u32,
    pub(crate) body: HeadBody,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct HeadBody {
    /// Unset after a reset, when anyone may take the topic.
    #[prost(message, optional, tag = "1")]
    pub(crate) owner: Option<Owner>,
    #[prost(fixed64, tag = "2")]
    pub(crate) writer: u64,
    #[prost(uint64, tag = "3")]
    pub(crate) commit: u64,
    #[prost(uint64, tag = "4")]
    pub(crate) chunks: u64,
    #[prost(uint64, tag = "5")]
    pub(crate) bytes: u64,
    #[prost(uint64, tag = "6")]
    pub(crate) snapshot_bytes: u64,
    /// XXH3 of each chunk in turn, seeded with that of the one before.
    #[prost(fixed64, tag = "7")]
    pub(crate) checksum: u64,
    /// No chunk of this generation lies before this offset.
    #[prost(uint64, tag = "8")]
    pub(crate) offset: u64,
    /// Where a reader starts, so that it is fast however far compaction lags. It trails `offset` until the keys in
    /// between are known to have their tombstones.
    #[prost(uint64, tag = "9")]
    pub(crate) read_from: u64,
    /// That of the last batch.
    #[prost(int64, tag = "10")]
    pub(crate) told_until: i64,
    /// Set from when a loss is noticed until the feed tells of it: when it began, or 0 if that is not known.
    #[prost(int64, optional, tag = "11")]
    pub(crate) lost_since: Option<i64>,
}

impl std::ops::Deref for Head {
    type Target = HeadBody;

    fn deref(&self) -> &HeadBody {
        &self.body
    }
}

impl Head {
    /// Counts one more chunk.
    pub(crate) fn append(&mut self, chunk: &[u8]) {
        self.body.chunks += 1;
        self.body.bytes += chunk.len() as u64;
        self.body.checksum = xxh3_64_with_seed(chunk, self.checksum);
    }

    /// The keys of this generation, the head's first: chunks without a head are harmless, and the reverse is not.
    pub(crate) fn keys(&self) -> impl Iterator<Item = Vec<u8>> {
        let chunks = (0..self.chunks).map(|index| self.generation.chunk_key(index));
        [self.generation.head_key()].into_iter().chain(chunks)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut value = [MAGIC, &self.format.to_be_bytes(), &self.body.encode_to_vec()].concat();
        value.extend(xxh3_64(&value).to_be_bytes());
        value
    }

    pub(super) fn decode(key: &[u8], value: &[u8], settings: &Settings) -> Result<Self, StateError> {
        let topic = || settings.state_topic.clone();
        let damaged = || StateError::Damaged { topic: topic(), damage: "its head cannot be read".into() };

        let (format, rest) = value.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
        let format = u32::from_be_bytes(*format);
        if format > settings.format {
            return Err(StateError::Newer { topic: topic(), found: format, supported: settings.format });
        }
        let (body, checksum) = rest.split_last_chunk().ok_or_else(damaged)?;
        if xxh3_64(&value[..value.len() - checksum.len()]) != u64::from_be_bytes(*checksum) {
            return Err(damaged());
        }
        let generation = Generation::of_head(key).ok_or_else(damaged)?;
        Ok(Self { generation, format, body: HeadBody::decode(body).map_err(|_| damaged())? })
    }

    /// Refuses a state that belongs to anyone but `ours`. A UID counts only where both sides know it.
    pub(crate) fn check_owner(&self, ours: &Owner, topic: &str) -> Result<(), StateError> {
        let Some(theirs) = &self.owner else { return Ok(()) };
        let uids = theirs.cluster_uid.as_ref().zip(ours.cluster_uid.as_ref());
        let topic = topic.to_owned();
        if theirs.cluster != ours.cluster || uids.is_some_and(|(theirs, ours)| theirs != ours) {
            return Err(StateError::OtherCluster { topic, theirs: cluster_of(theirs), ours: cluster_of(ours) });
        }
        if theirs.lease != ours.lease {
            return Err(StateError::OtherLease { topic, theirs: theirs.lease.clone(), ours: ours.lease.clone() });
        }
        Ok(())
    }
}

fn cluster_of(owner: &Owner) -> String {
    match &owner.cluster_uid {
        Some(uid) => format!("{:?} with UID {uid:?}", owner.cluster),
        None => format!("{:?}", owner.cluster),
    }
}
