//! Writes a node's old data to its disks, on a host whose kernel would leave it in memory for longer
//! than the usual 30 s. Without this, a power cut would take files that any real node has long written.
//!
//! A timed `sync` would not do: a cut that came just after it would lose nothing.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use rustix::fs::{Mode, OFlags};
use walkdir::WalkDir;

use super::guard::Disk;
use crate::cluster::disk::Mount;

/// Linux's defaults for `vm.dirty_expire_centisecs` and `vm.dirty_writeback_centisecs`.
const AGE: Duration = Duration::from_secs(30);
const INTERVAL: Duration = Duration::from_secs(5);

const PAGE: u64 = 4096;

pub fn serve(mounts: &[Mount]) -> Result<()> {
    let started = Instant::now();
    let mut disks = Vec::new();
    for mount in mounts {
        disks.push((mount.folder, Disk::open(*mount)?.file().metadata()?.dev(), HashMap::new()));
    }
    // Files that predate this service may already be older than the limit.
    let mut old = SystemTime::now().checked_sub(AGE);
    loop {
        for (folder, device, files) in &mut disks {
            *files = look(folder.as_ref(), *device, std::mem::take(files), started.elapsed(), old);
        }
        old = None;
        std::thread::sleep(INTERVAL);
    }
}

/// Writes back the due part of each file, and returns the files by inode. A file unmodified since `old` is
/// due at once. Unreadable files are skipped, because pods delete files meanwhile.
fn look(
    folder: &Path,
    device: u64,
    mut known: HashMap<u64, Changes>,
    now: Duration,
    old: Option<SystemTime>,
) -> HashMap<u64, Changes> {
    let mut files = HashMap::new();
    for entry in WalkDir::new(folder).same_file_system(true).into_iter().flatten() {
        let Some(file) = entry.path().symlink_metadata().ok().filter(|file| file.is_file()) else {
            continue;
        };
        let mut changes = known.remove(&file.ino()).unwrap_or_default();
        let due = changes.due(now, (file.ctime(), file.ctime_nsec()), file.len());
        let is_old = old.is_some_and(|old| file.modified().is_ok_and(|time| time < old));
        if let Some(length) = due.or(is_old.then_some(file.len())) {
            let _ = write(entry.path(), device, length);
        }
        files.entry(file.ino()).or_insert(changes);
    }
    files
}

/// The changes of one file that have not been written.
#[derive(Default)]
struct Changes {
    /// The inode's ctime at the latest scan.
    stamp: (i64, i64),
    /// When a change was seen, and how long the file was then.
    waiting: VecDeque<(Duration, u64)>,
}

impl Changes {
    /// How much of the file's start is to be written now. A file that is still growing keeps its
    /// last 30 s in memory, which is the most that a real kernel does, so every cut is as harsh.
    fn due(&mut self, now: Duration, stamp: (i64, i64), length: u64) -> Option<u64> {
        if std::mem::replace(&mut self.stamp, stamp) != stamp {
            self.waiting.push_back((now, length));
        }
        let mut then = None;
        while self.waiting.front().is_some_and(|(seen, _)| now >= *seen + AGE) {
            then = self.waiting.pop_front().map(|(_, length)| length.next_multiple_of(PAGE));
        }
        if then? >= length {
            self.waiting.clear();
        }
        then
    }
}

/// Starts to write a file's first `length` bytes. As the kernel's own write-back, it waits for nothing.
#[expect(unsafe_code, reason = "rustix does not wrap this call")]
fn write(path: &Path, device: u64, length: u64) -> Result<()> {
    // SAFETY: this is the C library's signature, and the call takes no pointer.
    unsafe extern "C" {
        safe fn sync_file_range(file: i32, from: i64, length: i64, flags: u32) -> i32;
    }
    const SYNC_FILE_RANGE_WRITE: u32 = 2;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    // A length of 0 would stand for the whole file.
    if length > 0 && file.metadata()?.dev() == device {
        sync_file_range(file.as_raw_fd(), 0, length.try_into()?, SYNC_FILE_RANGE_WRITE);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which something is written in 70 s, and how much. `file` gives a file's time
    /// of change and its length at each second.
    fn written(file: impl Fn(u64) -> (u64, u64)) -> Vec<(u64, u64)> {
        let mut changes = Changes::default();
        let look = |second| {
            let (changed, length) = file(second);
            Some((second, changes.due(Duration::from_secs(second), (changed as i64, 0), length)?))
        };
        (5..=70).step_by(5).filter_map(look).collect()
    }

    #[test]
    fn a_file_that_rests_is_written_once_when_it_is_old() {
        assert_eq!(written(|_| (1, 10)), [(35, PAGE)]);
    }

    #[test]
    fn a_log_that_grows_always_keeps_its_newest_part_in_memory() {
        let expected = (35..=70).step_by(5).map(|second| (second, (second - 30) * PAGE));
        assert_eq!(written(|second| (second, second * PAGE)), Vec::from_iter(expected));
    }

    #[test]
    fn a_file_that_is_changed_in_place_is_written_no_more_often_than_by_a_real_kernel() {
        assert_eq!(written(|second| (second, PAGE)), [(35, PAGE), (70, PAGE)]);
    }
}
