//! Atomic file writes. A temporary file is renamed over the destination, so that a full disk or a crash
//! leaves either the old file or the new file.

use std::fs::{self, Metadata, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// Linux's limit on a chain of symbolic links.
const MOST_LINKS: usize = 40;

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_all(&[(path.to_owned(), bytes)])
}

/// Creates or replaces files that belong together. None changes until all have been written.
pub fn write_all(files: &[(PathBuf, impl AsRef<[u8]>)]) -> Result<()> {
    let drafts = files
        .iter()
        .map(|(path, bytes)| replacement(path, bytes.as_ref()).with_context(|| cannot_write(path)));
    for (draft, (path, bytes)) in drafts.collect::<Result<Vec<_>>>()?.into_iter().zip(files) {
        match draft {
            Some(Draft { file, place }) => file.persist(place).map(drop).map_err(io::Error::from),
            None => fs::write(path, bytes),
        }
        .with_context(|| cannot_write(path))?;
    }
    Ok(())
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Whether both are one regular file, by whatever names.
pub fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    one.is_file() && (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// A temporary file that is written but not yet renamed. Dropping it deletes it.
pub struct Draft {
    file: NamedTempFile,
    place: PathBuf,
}

impl Draft {
    /// The umask applies to `mode`, as it does to any new file.
    pub fn new(place: PathBuf, bytes: &[u8], mode: u32) -> io::Result<Self> {
        let mut file = tempfile::Builder::new()
            .prefix(".zonefall-")
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder(&place))?;
        file.as_file_mut().write_all(bytes)?;
        // Some file systems report a full disk no sooner than this.
        file.as_file().sync_all()?;
        Ok(Self { file, place })
    }

    /// Renames the file to its destination, which must not exist.
    pub fn create(self) -> io::Result<()> {
        Ok(self.file.persist_noclobber(self.place).map(drop)?)
    }
}

/// A draft that can stand in for the file at `path`. A pipe, a device or an open descriptor has none.
fn replacement(path: &Path, bytes: &[u8]) -> io::Result<Option<Draft>> {
    let Some(place) = follow(path)? else { return Ok(None) };
    let old = match place.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Draft::new(place, bytes, 0o666).map(Some);
        }
        other => other?,
    };
    if !old.is_file() && !old.is_dir() {
        return Ok(None);
    }
    // Check for write access first, because a rename would replace even a read-only file.
    OpenOptions::new().write(true).open(&place)?;
    let draft = Draft::new(place, bytes, old.mode() & 0o777)?;
    // Only root may give a file away, and some file systems have neither owners nor modes.
    let _ = fchown(draft.file.as_file(), Some(old.uid()), Some(old.gid()));
    let _ = draft.file.as_file().set_permissions(old.permissions());
    Ok(Some(draft))
}

/// Resolves symbolic links, even to a missing file. `None` if they lead to a file descriptor, as
/// `/dev/stdout` does: the process that holds it open would not see a replacement file.
fn follow(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let folder = folder(&path).canonicalize()?;
        if folder.starts_with("/proc") || folder.starts_with("/dev/fd") {
            return Ok(None);
        }
        if !path.is_symlink() {
            return Ok(Some(path));
        }
        path = folder.join(path.read_link()?);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
