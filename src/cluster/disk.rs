//! The two disks of each worker of a kind cluster: ext4 images that are mounted where pods keep their
//! files. The node mounts them at each boot, and the loop devices go when the node's mounts do.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use k8s_openapi::api::core::v1::PersistentVolumeSpec;

use super::Engine;
use super::host::Program;
use super::spec::LARGE_DISK;

/// A disk's image on its node, and the folder that it is mounted on.
#[derive(Clone, Copy)]
pub struct Mount {
    pub image: &'static str,
    pub folder: &'static str,
}

/// Holds the claims of the `standard` class. Only this disk can fill up, stall or be slow.
pub const CLAIMS: Mount =
    Mount { image: "/var/zonefall-disk.img", folder: "/var/local-path-provisioner" };
/// Holds each `emptyDir`. It is a disk of its own, because the kubelet can start no pod without it.
pub const PODS: Mount = Mount { image: "/var/zonefall-pods.img", folder: "/var/lib/kubelet/pods" };
pub const BOTH: [Mount; 2] = [CLAIMS, PODS];

/// The ext4 journal's size. It ends up fully allocated on the host, and a large disk's default is 1 GiB.
const JOURNAL: u64 = 64 << 20;
/// An empty image has about 1 MiB outside its holes.
const LARGEST_ARCHIVE: usize = 32 << 20;

/// Mounts the image `$1` on the folder `$2`. A container has only the devices that the host had when
/// it started. The options keep ext4 from writing gigabytes of empty inode tables, give the space of
/// deleted files back to the host and, from Linux 5.13, keep unused bitmaps out of memory.
pub const MOUNT: &str = r#"
last=$(ls /sys/block | sed -n 's/^loop//p' | sort -n | tail -n 1)
for n in $(seq 0 $((${last:-0} + 16))); do [ -e "/dev/loop$n" ] || mknod "/dev/loop$n" b 7 "$n"; done
mkdir -p "$2"
options=loop,noinit_itable,discard
mount -t ext4 -o "$options,no_prefetch_block_bitmaps" "$1" "$2" 2>/dev/null || mount -t ext4 -o "$options" "$1" "$2"
"#;

/// `$1` and `$2` are the image and folder of [`CLAIMS`], `$3` and `$4` those of [`PODS`], and `$5` is
/// [`MOUNT`]. The images come on stdin.
const INSTALL: &str = r#"
tar -x -C /
printf %s "$5" >/kind/zonefall-mount
sh -eu /kind/zonefall-mount "$1" "$2"
# Kubernetes' own pods may have started on the old folder, so they start again as after a reboot.
trap 'systemctl start --no-block kubelet' EXIT
systemctl stop kubelet
for task in $(ctr -n k8s.io tasks ls -q); do ctr -n k8s.io tasks kill --all -s KILL "$task" || true; done 2>/dev/null
findmnt -rno TARGET | grep "^$4/" | sort -r | xargs -r umount --lazy
sh -eu /kind/zonefall-mount "$3" "$4"
rmdir "$2/lost+found" "$4/lost+found"
cat >/etc/systemd/system/zonefall-disk.service <<END
[Unit]
DefaultDependencies=no
Before=sysinit.target kubelet.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -euc 'mountpoint -q $2 || sh -eu /kind/zonefall-mount $1 $2'
ExecStart=/bin/sh -euc 'mountpoint -q $4 || sh -eu /kind/zonefall-mount $3 $4'
[Install]
WantedBy=sysinit.target
RequiredBy=kubelet.service
END
systemctl enable --quiet --no-reload zonefall-disk.service
"#;

/// The service that makes a node's disk slow, by freezing it again and again.
pub const SLOWING: &str = "zonefall-slow-disk";

/// Ends the service `$2`, and lets writes to the folder `$1` go on. A process that waits for a stalled disk cannot be killed.
/// The kernel answers "invalid argument" for a disk that is not stalled.
const THAW: &str = r#"
mountpoint -q "$1" || exit 0
! systemctl is-active --quiet "$2" || systemctl stop "$2"
said=$(LC_ALL=C fsfreeze --unfreeze "$1" 2>&1) && exit 0
case $said in *"Invalid argument") ;; *) echo "$said" >&2; exit 1 ;; esac
"#;

/// Gives each of these nodes its disks. `bytes` is the size of [`CLAIMS`].
pub async fn install(engine: Engine, nodes: &[String], bytes: u64) -> Result<()> {
    let archive = empty_images(bytes).await?;
    let each = nodes.iter().map(|node| {
        let exec = engine.program().args(["exec", "--interactive", node, "sh", "-euc", INSTALL]);
        let exec = exec.args(["sh", CLAIMS.image, CLAIMS.folder, PODS.image, PODS.folder, MOUNT]);
        exec.input(archive.clone()).run()
    });
    Ok(join_all(each).await.into_iter().try_for_each(|done| done.map(drop))?)
}

/// An archive of the sparse images. They are made here, since a node need not have the program for it.
async fn empty_images(claims: u64) -> Result<Vec<u8>> {
    ensure!(cfg!(target_os = "linux"), "only Linux can make a disk's image");
    // The buffer is bounded, because tar copies a whole image if the file system reports no holes.
    let mut archive = tar::Builder::new(Cursor::new(vec![0; LARGEST_ARCHIVE].into_boxed_slice()));
    for (disk, bytes) in [(CLAIMS, claims), (PODS, LARGE_DISK)] {
        let image = tempfile::NamedTempFile::new()?;
        image.as_file().set_len(bytes)?;
        let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default());
        // No block is kept for root, so that a full disk is full for everyone. The holes read as
        // zeros, and nobody will resize the disk or repair it from a spare superblock.
        let mkfs = Program::new("mkfs.ext4").env("PATH", path).args(["-qF", "-m0", "-b4096"]);
        mkfs.args(["-E", "lazy_itable_init=1,lazy_journal_init=1,num_backup_sb=0"])
            .args(["-O", "^resize_inode,sparse_super2"])
            .arg(format!("-Jsize={}", JOURNAL.min(bytes / 16) >> 20))
            .arg(image.path())
            .run()
            .await?;
        archive
            .append_path_with_name(image.path(), disk.image.trim_start_matches('/'))
            .context("packing a sparse image; set TMPDIR to a file system that has holes")?;
    }
    let archive = archive.into_inner()?;
    Ok(archive.get_ref()[..archive.position().try_into()?].to_vec())
}

/// Unfreezes the claims disk. Safe on a node whose disk is not stalled, or that has no disk.
pub async fn thaw(engine: Engine, node: &str) -> Result<()> {
    engine.script(node, THAW, &[CLAIMS.folder, SLOWING]).await.map(drop)
}

/// Where on its node a volume is, if it is a folder there.
pub fn folder_of(volume: &PersistentVolumeSpec) -> Option<&str> {
    let host_path = volume.host_path.as_ref().map(|host| host.path.as_str());
    host_path.or(volume.local.as_ref().map(|local| local.path.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn the_images_are_large_and_their_archive_is_small() {
        for bytes in [64 << 20, LARGE_DISK] {
            let archive = empty_images(bytes).await.unwrap();
            assert!(archive.len() < 4 << 20, "{}", archive.len());
            let mut archive = tar::Archive::new(&archive[..]);
            let sizes = archive.entries().unwrap().map(|entry| entry.unwrap().size());
            assert_eq!(Vec::from_iter(sizes), [bytes, LARGE_DISK]);
        }
    }

    #[test]
    fn a_thaw_fails_unless_the_disk_ends_up_thawed() {
        let thaws = |fsfreeze: &str| {
            let script = format!(
                "mountpoint() {{ :; }}; systemctl() {{ :; }}; fsfreeze() {{ {fsfreeze}; }}; {THAW}"
            );
            let mut sh = std::process::Command::new("sh");
            sh.args(["-euc", &script, "sh", "/nowhere", SLOWING]).output().unwrap().status.success()
        };
        assert!(thaws(":") && thaws("echo unfreeze failed: Invalid argument >&2; return 1"));
        assert!(!thaws("echo unfreeze failed: Operation not permitted >&2; return 1"));
    }
}
