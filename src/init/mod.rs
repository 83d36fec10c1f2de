//! A starting config and features: made from a look at a cluster, or the reference stack's own.

mod discover;
mod example;
mod starter;
mod stores;

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

pub use example::example;
pub use starter::starter;

use crate::error::BadInput;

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

/// Writes all of the files, or none if one of them exists.
pub fn write(dir: &Path, files: &Files) -> Result<()> {
    expect_free(dir, files.iter().map(|(path, _)| path.as_path()))?;
    for (path, bytes) in files {
        let (path, mode) = (dir.join(path), if bytes.starts_with(b"#!") { 0o777 } else { 0o666 });
        let written = std::fs::create_dir_all(path.parent().unwrap_or(dir)).and_then(|()| {
            OpenOptions::new().write(true).create_new(true).mode(mode).open(&path)?.write_all(bytes)
        });
        written.with_context(|| BadInput(format!("cannot write {}", path.display())))?;
    }
    Ok(())
}
