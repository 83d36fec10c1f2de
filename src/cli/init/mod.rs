//! A starting config and features: made from a look at a cluster, or the reference stack's own.

mod command;
mod discover;
mod example;
mod profile;
mod starter;
mod trial;

pub use command::{Args, run};

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::cluster::error::BadInput;
use crate::cluster::host::output::{Draft, cannot_write};

pub use example::example;
pub use profile::nvcf;
pub use starter::starter;

/// The config's name in a project.
pub const CONFIG: &str = "zonefall.yaml";

/// Files to write, by their paths in the project.
pub type Files = Vec<(PathBuf, Vec<u8>)>;

/// Fails if any of these paths is taken.
pub fn expect_free<'a>(dir: &Path, paths: impl Iterator<Item = &'a Path>) -> Result<()> {
    if let Some(taken) =
        paths.map(|path| dir.join(path)).find(|path| path.symlink_metadata().is_ok())
    {
        bail!(BadInput(format!(
            "refusing to overwrite {}, which exists already; choose another folder with --out",
            taken.display()
        )));
    }
    Ok(())
}

/// Writes all of the files, or none if one would overwrite something. A file that already has the right bytes
/// is taken to be from an interrupted attempt, which this call completes.
pub fn write(dir: &Path, files: &Files) -> Result<()> {
    let is_there = |path: &Path, bytes: &[u8]| {
        path.is_file() && std::fs::read(path).is_ok_and(|found| found == bytes)
    };
    let mut missing: Vec<_> =
        files.iter().filter(|(path, bytes)| !is_there(&dir.join(path), bytes)).collect();
    if missing.is_empty() {
        return expect_free(dir, files.iter().map(|(path, _)| path.as_path()));
    }
    expect_free(dir, missing.iter().map(|(path, _)| path.as_path()))?;
    // The config marks a folder as taken, so it comes last.
    missing.sort_by_key(|(path, _)| path == Path::new(CONFIG));
    let mut drafts = Vec::new();
    for (path, bytes) in missing {
        let (path, mode) = (dir.join(path), if bytes.starts_with(b"#!") { 0o777 } else { 0o666 });
        let draft = std::fs::create_dir_all(path.parent().unwrap_or(dir))
            .and_then(|()| Draft::new(path.clone(), bytes, mode));
        drafts.push((draft.with_context(|| BadInput(cannot_write(&path)))?, path));
    }
    for (draft, path) in drafts {
        draft.create().with_context(|| BadInput(cannot_write(&path)))?;
    }
    Ok(())
}
