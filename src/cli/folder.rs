//! A run's folder: one run writes to it at a time, and an earlier run in it is kept.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};

use super::shard_mark;
use crate::cluster::host::{log, progress};
use crate::model::history;

/// The reports that are generated from a history.
pub const REPORTS: [&str; 6] =
    ["explore.json", "result.json", "junit.xml", "cucumber.json", "summary.md", "report.html"];
/// What else a run writes, besides its folders.
const FILES: [&str; 3] = [shard_mark::FILE, log::FILE, history::FILE];
const FOLDERS: [&str; 2] = ["evidence", "found"];

/// A folder that is this run's until the value is dropped, or the process dies.
pub struct Folder {
    pub path: PathBuf,
    _lock: File,
}

impl Folder {
    /// Takes the named folder, or else a new one under `reports/`, and starts the debug log in it.
    pub fn take(named: Option<PathBuf>) -> Result<Self> {
        let path = match named {
            Some(path) => path,
            None => dated()?,
        };
        let name = path.display();
        fs::create_dir_all(&path).with_context(|| format!("cannot create {name}"))?;
        let lock = File::open(&path).with_context(|| format!("cannot open {name}"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "another zonefall run is writing to {name}; wait for it, or give another --out"
                )
            }
            // Some network file systems have no locks.
            Err(TryLockError::Error(error)) => progress::say(&format!(
                "warning: cannot lock {name} ({error}); see that no other run writes to it"
            )),
        }
        let earlier =
            set_aside(&path).with_context(|| format!("cannot keep the earlier run in {name}"))?;
        if let Some(earlier) = earlier {
            progress::say(&format!("moved the earlier run in {name} to {}", earlier.display()));
        }
        let log = path.join(log::FILE);
        File::create(&log)
            .and_then(log::keep_in)
            .with_context(|| format!("cannot write {}", log.display()))?;
        Ok(Self { path, _lock: lock })
    }
}

/// Creates a folder named after the current time, numbered if another run started in the same second.
fn dated() -> Result<PathBuf> {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(':', "-");
    let name = |number| if number == 1 { now.clone() } else { format!("{now}-{number}") };
    create_next(Path::new("reports"), 1, name).context("cannot create a folder in reports")
}

/// Moves an earlier run's files, all or none, and returns where to.
fn set_aside(dir: &Path) -> io::Result<Option<PathBuf>> {
    let is_there = |name: &&str| dir.join(name).symlink_metadata().is_ok();
    // Without a history or an HTML report beside them, folders with these names are not zonefall's.
    let folders = [history::FILE, "report.html"].iter().any(is_there).then_some(FOLDERS);
    let names: Vec<_> =
        folders.into_iter().flatten().chain(REPORTS).chain(FILES).filter(is_there).collect();
    if names.is_empty() {
        return Ok(None);
    }
    let parent = dir.join("earlier");
    // The highest number is the latest run, even if some have been deleted.
    let taken = fs::read_dir(&parent).into_iter().flatten().flatten();
    let last = taken.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok()).max();
    let aside =
        create_next(&parent, last.map_or(1, |last| u64::from(last) + 1), |n| n.to_string())?;
    for (moved, name) in names.iter().enumerate() {
        if let Err(error) = fs::rename(dir.join(name), aside.join(name)) {
            for name in &names[..moved] {
                fs::rename(aside.join(name), dir.join(name))?;
            }
            fs::remove_dir(&aside)?;
            return Err(error);
        }
    }
    Ok(Some(aside))
}

/// Creates the first folder in `parent`, from this number on, whose name is free.
fn create_next(
    parent: &Path,
    mut number: u64,
    name: impl Fn(u64) -> String,
) -> io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    loop {
        let path = parent.join(name(number));
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            created => return created.map(|()| path),
        }
    }
}
