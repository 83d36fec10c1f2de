//! Checks that a disk is zonefall's own loop device. On any other disk, a shutdown or a fill would hit the
//! machine that runs the cluster.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags, major, minor, openat};

use crate::cluster::disk::Mount;

/// The major number of every loop device.
const LOOP: u32 = 7;

/// An open file or folder, on a loop device whose backing file is zonefall's own. It was checked on
/// this very descriptor, so no later mount or link can change where it leads.
pub struct Disk {
    file: File,
    image: &'static str,
}

impl Disk {
    pub fn open(mount: Mount) -> Result<Self> {
        Self::open_at(mount.folder.as_ref(), mount.image)
    }

    fn open_at(folder: &Path, image: &'static str) -> Result<Self> {
        let shown = folder.display();
        let opened = File::open(folder).with_context(|| format!("opening {shown}"))?;
        Self::checked(opened, image).with_context(|| format!("refusing to touch {shown}"))
    }

    fn checked(file: File, image: &'static str) -> Result<Self> {
        expect_ours(file.metadata()?.dev(), image, "/sys/dev/block".as_ref())?;
        Ok(Self { file, image })
    }

    /// Opens a file in this folder for writing, and creates it if need be.
    pub fn create(&self, name: &str) -> Result<Self> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let opened = openat(&self.file, name, flags, Mode::RUSR | Mode::WUSR);
        let opened = opened.with_context(|| format!("creating {name}"))?;
        Self::checked(opened.into(), self.image)
            .with_context(|| format!("refusing to touch {name}"))
    }

    pub fn file(&self) -> &File {
        &self.file
    }
}

/// `devices` is the kernel's folder of block devices by number.
fn expect_ours(device: u64, image: &str, devices: &Path) -> Result<()> {
    let number = format!("{}:{}", major(device), minor(device));
    ensure!(major(device) == LOOP, "it is on the device {number}, which is no loop device");
    let backing = std::fs::read_to_string(devices.join(&number).join("loop/backing_file"))
        .with_context(|| format!("the loop device {number} does not tell its file"))?;
    let backing = backing.strip_suffix('\n').unwrap_or(&backing);
    ensure!(backing == image, "its loop device holds {backing:?}, and not zonefall's {image}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use rustix::fs::makedev;

    use super::*;

    const IMAGE: &str = crate::cluster::disk::CLAIMS.image;

    /// Whether a call that stands in for the harmful one would have been made.
    fn reaches_the_call(path: &Path) -> bool {
        let mut called = false;
        let _ = Disk::open_at(path, IMAGE).map(|_| called = true);
        called
    }

    #[test]
    fn no_path_of_this_machine_reaches_the_call() {
        let dir = tempfile::tempdir().unwrap();
        let link = dir.path().join("link");
        std::os::unix::fs::symlink("/", &link).unwrap();
        let others = ["/", "/var", "/proc", "/dev", "/dev/loop0", "/none"].map(Path::new);
        for path in others.into_iter().chain([dir.path(), &link]) {
            assert!(!reaches_the_call(path), "{}", path.display());
        }
    }

    #[test]
    fn a_file_is_checked_on_its_own_descriptor_whatever_its_folder_is() {
        let dir = tempfile::tempdir().unwrap();
        let trusted = Disk { file: File::open(dir.path()).unwrap(), image: IMAGE };
        let error = trusted.create("filler").err().unwrap();
        assert_eq!(error.to_string(), "refusing to touch filler");
    }

    #[test]
    fn only_a_loop_device_with_our_own_file_is_ours() {
        let is_ours = |major, backing: Option<&str>| {
            let devices = tempfile::tempdir().unwrap();
            let folder = devices.path().join(format!("{major}:3/loop"));
            std::fs::create_dir_all(&folder).unwrap();
            if let Some(backing) = backing {
                std::fs::write(folder.join("backing_file"), format!("{backing}\n")).unwrap();
            }
            expect_ours(makedev(major, 3), IMAGE, devices.path()).is_ok()
        };
        assert!(is_ours(7, Some(IMAGE)));
        assert!(!is_ours(254, Some(IMAGE)) && !is_ours(7, None));
        for other in ["/var/lib/snapd/core.snap", "{} (deleted)", "/home{}", "{}2", ""] {
            assert!(!is_ours(7, Some(&other.replace("{}", IMAGE))), "{other}");
        }
    }
}
