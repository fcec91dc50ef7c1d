//! Saved watch streams, read back as writes to a cluster.

use std::path::{Path, PathBuf};
use std::{fs, io};

use bytes::{Buf, Bytes};
use k8s_pb::apimachinery::pkg::apis::meta::v1::WatchEvent;
use kubeweir_wire::{Change, Position, Resource};
use prost::Message;

use crate::encode::{self, Type};
use crate::{Cluster, Draft};

#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    #[error("cannot read {path}: {source}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{path} is not a protobuf watch stream from byte {offset} on")]
    Broken { path: PathBuf, offset: usize },
}

/// The changes in some saved streams, merged by resourceVersion.
#[derive(Clone, Debug, Default)]
pub struct Capture {
    changes: Vec<(Option<Position>, Change, Draft)>,
}

impl Capture {
    /// Reads files, and the `.pb` files of folders. Bookmarks, errors and types that kubeweir never asks for, Events
    /// through events.k8s.io among them, are left out.
    pub fn read(paths: &[impl AsRef<Path>]) -> Result<Self, CaptureError> {
        let mut capture = Self::default();
        for path in paths.iter().map(AsRef::as_ref) {
            let unreadable = |source| CaptureError::Unreadable { path: path.to_owned(), source };
            for file in files_in(path).map_err(unreadable)? {
                capture.add(&file, fs::read(&file).map_err(unreadable)?.into())?;
            }
        }
        capture.changes.sort_by_key(|&(position, ..)| position);
        Ok(capture)
    }

    pub fn changes(&self) -> impl ExactSizeIterator<Item = (Change, &Draft)> {
        self.changes.iter().map(|(_, change, draft)| (*change, draft))
    }

    /// Makes the same changes, under the cluster's own resourceVersions.
    pub fn play(&self, cluster: &mut Cluster) {
        for (change, draft) in self.changes() {
            if change == Change::Deleted {
                cluster.delete(draft);
            } else {
                cluster.apply(draft);
            }
        }
    }

    fn add(&mut self, path: &Path, mut stream: Bytes) -> Result<(), CaptureError> {
        let size = stream.len();
        while !stream.is_empty() {
            let offset = size - stream.len();
            self.add_frame(path, &mut stream).ok_or_else(|| CaptureError::Broken { path: path.to_owned(), offset })?;
        }
        Ok(())
    }

    fn add_frame(&mut self, path: &Path, stream: &mut Bytes) -> Option<()> {
        let length = stream.try_get_u32().ok()? as usize;
        let event = WatchEvent::decode(stream.get(..length)?).ok()?;
        stream.advance(length);
        let change = match event.r#type() {
            "ADDED" => Change::Added,
            "MODIFIED" => Change::Modified,
            "DELETED" => Change::Deleted,
            _ => return Some(()),
        };
        let (named, body) = encode::open(event.object?.raw())?;
        let resource = Resource::ALL.iter().copied().find(|&resource| {
            let is_named = |of: Type| (of.api_version, of.kind) == (named.api_version(), named.kind());
            // A metadata-only frame names no kind, so its file does.
            match is_named(Type::METADATA) {
                true => path.ends_with(format!("{}.meta.pb", resource.name())),
                false => is_named(Type::watched(resource)),
            }
        });
        if let Some(resource) = resource {
            let metadata = encode::metadata_of(&body)?;
            let position = Position::parse(metadata.resource_version().as_bytes());
            let rest = Bytes::copy_from_slice(encode::split(&body).1);
            self.changes.push((position, change, Draft::from_parts(resource, Type::watched(resource), metadata, rest)));
        }
        Some(())
    }
}

fn files_in(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "pb"));
    files.sort();
    Ok(files)
}
