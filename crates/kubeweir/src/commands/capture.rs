//! `kubeweir capture`: saves the watches that `run` would open, as `replay` reads them.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use futures_util::future::try_join_all;
use kubeweir_watch::{Access, Capture, Cluster};
use kubeweir_wire::Resource;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::error::Error;
use crate::telemetry::{self, Role, Status};

#[derive(Debug, thiserror::Error)]
pub(crate) enum CaptureError {
    #[error("{0:?} already exists, and capture overwrites nothing\nfix: name a new folder")]
    Exists(PathBuf),
    #[error("cannot create {path:?}: {cause}\nfix: name a folder in a place where you may write")]
    Create { path: PathBuf, cause: io::Error },
    #[error(
        "cannot write to {path:?}: {cause}; what was saved so far can be replayed\nfix: capture where there is more room, or less with --namespace"
    )]
    Write { path: PathBuf, cause: io::Error },
}

pub(crate) async fn capture(
    config: &Config,
    access: &Access,
    folder: &Path,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let cluster = Cluster::connect(access).await?;
    let status = Status::new(&cluster, config.scopes(), None);
    telemetry::serve(config.listen(), &status).await?;
    stop.run_until_cancelled(cluster.make_room_for(&config.scopes())).await.transpose()?;
    let files = create_files(folder, &config.resources())?;
    status.set_role(Role::Capturing);
    tracing::info!(?folder, "capturing until interrupted");

    let watches = status.watches().iter().filter_map(|(scope, watch_status)| {
        let file = files.iter().find(|file| file.resource == scope.resource)?;
        Some(file.save(Capture::start(&cluster, scope.clone(), watch_status.clone()), stop))
    });
    let bytes: usize = try_join_all(watches).await?.into_iter().sum();
    tracing::info!(?folder, bytes, "captured");
    Ok(())
}

fn create_files(folder: &Path, resources: &[Resource]) -> Result<Vec<StreamFile>, CaptureError> {
    let paths = |resource: Resource| [".pb", ".meta.pb"].map(|ending| folder.join(format!("{resource}{ending}")));
    let path = |resource: Resource| {
        let [whole, metadata] = paths(resource);
        if resource.is_metadata_only() { metadata } else { whole }
    };
    // Any stream counts, also one that this capture would not write: a replay of the folder would mix the two.
    if let Some(taken) = Resource::ALL.iter().copied().flat_map(paths).find(|path| path.symlink_metadata().is_ok()) {
        return Err(CaptureError::Exists(taken));
    }
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.map_err(|cause| CaptureError::Create { path: folder.into(), cause })?;
    resources.iter().map(|&resource| StreamFile::create(resource, path(resource))).collect()
}

/// One resource's stream, shared by the watches of all its namespaces. It only ever holds whole frames.
struct StreamFile {
    resource: Resource,
    path: PathBuf,
    file: File,
}

impl StreamFile {
    fn create(resource: Resource, path: PathBuf) -> Result<Self, CaptureError> {
        // Whole objects are saved, and a Pod's environment can hold credentials.
        match File::options().append(true).create_new(true).mode(0o600).open(&path) {
            Ok(file) => Ok(Self { resource, path, file }),
            Err(cause) => Err(CaptureError::Create { path, cause }),
        }
    }

    /// Saves what arrives until `stop`, and tells how many bytes that was.
    async fn save(&self, mut watch: Capture, stop: &CancellationToken) -> Result<usize, CaptureError> {
        let mut saved = 0;
        while let Some(frames) = stop.run_until_cancelled(watch.recv()).await.or_else(|| watch.try_recv()) {
            self.append(&frames).map_err(|cause| CaptureError::Write { path: self.path.clone(), cause })?;
            saved += frames.len();
        }
        Ok(saved)
    }

    fn append(&self, frames: &[u8]) -> io::Result<()> {
        let whole = self.file.metadata()?.len();
        // A full disk takes part of a write, and half a frame would end the replay with an error.
        (&self.file).write_all(frames).or_else(|cause| self.file.set_len(whole).and(Err(cause)))
    }
}
