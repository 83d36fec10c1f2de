//! `cluster.disk`: on each worker of a kind cluster, an ext4 image that is mounted where its volumes
//! go. The node mounts it at each boot, and the loop device goes when the node's mounts do.

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use k8s_openapi::api::core::v1::PersistentVolumeSpec;

use super::Engine;
use crate::host::Program;

/// Where kind keeps a node's volumes.
pub const FOLDER: &str = "/var/local-path-provisioner";
pub const IMAGE: &str = "/var/zonefall-disk.img";

/// Mounts the image `$1` on the folder `$2`. A container has only the devices that the host had when
/// it started.
pub const MOUNT: &str = r#"
last=$(ls /sys/block | sed -n 's/^loop//p' | sort -n | tail -n 1)
for n in $(seq 0 $((${last:-0} + 16))); do [ -e "/dev/loop$n" ] || mknod "/dev/loop$n" b 7 "$n"; done
mkdir -p "$2"
mount -t ext4 -o loop "$1" "$2"
"#;

/// `$1` and `$2` are those of [`MOUNT`], which is `$3`. The image comes on stdin.
const INSTALL: &str = r#"
tar -x -C "${1%/*}"
printf %s "$3" >/kind/zonefall-mount
sh -eu /kind/zonefall-mount "$1" "$2"
rmdir "$2/lost+found"
cat >/etc/systemd/system/zonefall-disk.service <<END
[Unit]
DefaultDependencies=no
Before=sysinit.target kubelet.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -euc 'mountpoint -q $2 || sh -eu /kind/zonefall-mount $1 $2'
[Install]
WantedBy=sysinit.target
RequiredBy=kubelet.service
END
systemctl enable --quiet --no-reload zonefall-disk.service
"#;

/// Lets writes to the folder `$1` go on. A process that waits for a stalled disk cannot be killed.
/// The kernel answers "invalid argument" for a disk that is not stalled.
const THAW: &str = r#"
mountpoint -q "$1" || exit 0
said=$(LC_ALL=C fsfreeze --unfreeze "$1" 2>&1) && exit 0
case $said in *"Invalid argument") ;; *) echo "$said" >&2; exit 1 ;; esac
"#;

/// Gives each of these nodes a disk.
pub async fn install(engine: Engine, nodes: &[String], bytes: u64) -> Result<()> {
    let archive = empty_image(bytes).await?;
    let each = nodes.iter().map(|node| {
        let exec = engine.program().args(["exec", "--interactive", node, "sh", "-euc", INSTALL]);
        exec.args(["sh", IMAGE, FOLDER, MOUNT]).input(archive.clone()).run()
    });
    Ok(join_all(each).await.into_iter().try_for_each(|done| done.map(drop))?)
}

/// An archive of a sparse image. It is made here, since a node need not have the program for it.
async fn empty_image(bytes: u64) -> Result<Vec<u8>> {
    ensure!(cfg!(target_os = "linux"), "only Linux can make a disk's image");
    let image = tempfile::NamedTempFile::new()?;
    image.as_file().set_len(bytes)?;
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default());
    // No block is kept for root, so that a full disk is full for everyone. The holes read as zeros.
    let options = ["-qF", "-m0", "-b4096", "-E", "lazy_itable_init=1,lazy_journal_init=1"];
    Program::new("mkfs.ext4").env("PATH", path).args(options).arg(image.path()).run().await?;
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_path_with_name(image.path(), IMAGE.rsplit('/').next().context("no name")?)?;
    Ok(archive.into_inner()?)
}

/// Is safe on a node whose disk is not stalled, or that has none.
pub async fn thaw(engine: Engine, node: &str) -> Result<()> {
    engine.script(node, THAW, &[FOLDER]).await.map(drop)
}

/// Where on its node a volume is, if it is a folder there.
pub fn folder_of(volume: &PersistentVolumeSpec) -> Option<&str> {
    let host_path = volume.host_path.as_ref().map(|host| host.path.as_str());
    host_path.or(volume.local.as_ref().map(|local| local.path.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thaw_fails_unless_the_disk_ends_up_thawed() {
        let thaws = |fsfreeze: &str| {
            let script = format!("mountpoint() {{ :; }}; fsfreeze() {{ {fsfreeze}; }}; {THAW}");
            let mut sh = std::process::Command::new("sh");
            sh.args(["-euc", &script, "sh", "/nowhere"]).output().unwrap().status.success()
        };
        assert!(thaws(":") && thaws("echo unfreeze failed: Invalid argument >&2; return 1"));
        assert!(!thaws("echo unfreeze failed: Operation not permitted >&2; return 1"));
    }
}
