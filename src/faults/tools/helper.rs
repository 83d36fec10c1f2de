//! zonefall's own program on a node of a kind cluster, to do a [`Job`] there with no kubelet.

use anyhow::Result;
use futures::future::try_join_all;
use kube::ResourceExt;

use super::power;
use crate::cluster::host::ProgramError;
use crate::cluster::{Cluster, Engine, Observation};
use crate::faults::Injector;
use crate::faults::fault::expect;
use crate::faults::on_node::Job;

/// Copies the files of the agent's image, `$1`, to a folder. It mounts the snapshot of a container that never
/// starts, because `ctr images mount` fails on containerd 2.2.0 and 2.2.1 (containerd#12549).
const UNPACK: &str = r#"
tool=/kind/zonefall-tool
[ "$(cat "$tool/image" 2>/dev/null)" != "$1" ] || exit 0
find_image() { ctr -n k8s.io images ls -q | grep -F -m 1 -e "$1"; }
image=$(find_image "$1") || { crictl pull "$1" && image=$(find_image "$1"); }
view=$(mktemp -d)
id=zonefall-${view##*.}
trap 'umount "$view" || true; ctr -n k8s.io containers rm "$id"; rmdir "$view"' EXIT
ctr -n k8s.io containers create "$image" "$id"
mounts=$(ctr -n k8s.io snapshots mounts "$view" "$id")
eval "$mounts"
rm -rf "$tool"
cp -a "$view" "$tool"
mkdir -p "$tool/proc"
printf %s "$1" >"$tool/image"
"#;

/// Runs zonefall in the unpacked image, for its libraries. It then chroots into the node's file system.
const RUN: &str =
    "env LD_LIBRARY_PATH=/lib unshare --root=/kind/zonefall-tool --mount-proc /zonefall on-node";

/// Ends the service `$1`, if it runs.
pub const END: &str = r#"! systemctl is-active --quiet "$1" || systemctl stop "$1""#;

/// Runs the command `$2` as the service `$1`, now and after each boot.
const ENABLE: &str = r#"
cat >"/etc/systemd/system/$1.service" <<END
[Service]
ExecStart=$2
Restart=always
RestartSec=1
[Install]
WantedBy=multi-user.target
END
systemctl enable --quiet --now "$1"
"#;

/// Installs the helper on these nodes.
pub async fn provide(injector: &Injector<'_>, nodes: &[String]) -> Result<()> {
    put(injector.cluster, nodes).await
}

/// As [`provide`], before the config's images have been loaded. The agent's may be among them.
pub async fn put_early(cluster: &Cluster, nodes: &[String]) -> Result<()> {
    let image = cluster
        .spec
        .agent
        .image
        .as_ref()
        .filter(|one| cluster.spec.cluster.load_images.contains(one));
    if let Some((kind, image)) = cluster.kind.as_ref().zip(image) {
        kind.load_image(image).await?;
    }
    put(cluster, nodes).await
}

async fn put(cluster: &Cluster, nodes: &[String]) -> Result<()> {
    let (engine, all) = (power::engine(cluster)?, cluster.nodes().await?);
    let hosts: Vec<_> = all.all.iter().filter(|node| nodes.contains(&node.name_any())).collect();
    let image = crate::cluster::agent_pod::image::provide(cluster, &hosts).await?;
    let unpack = async |node: String| engine.script(&node, UNPACK, &[&image]).await;
    try_join_all(hosts.iter().map(|node| unpack(node.name_any()))).await.map(drop)
}

/// Does a job, and returns its answer.
pub async fn run(engine: Engine, node: &str, job: &Job) -> Result<String> {
    engine.script(node, &format!(r#"exec {RUN} "$1""#), &[&serde_json::to_string(job)?]).await
}

/// Does a job that fails if a fault has not landed.
pub async fn observe(engine: Engine, node: &str, job: &Job) -> Result<Observation> {
    let Err(error) = run(engine, node, job).await else { return Ok(Ok(())) };
    match error.downcast_ref() {
        Some(ProgramError::Failed { said, .. }) => {
            Ok(Err(said.trim_start_matches("error: ").into()))
        }
        _ => Err(error),
    }
}

/// A node that is off or frozen does no work at all, so its service counts as running.
pub async fn expect_running(engine: Engine, node: &str, service: &str) -> Result<Observation> {
    let runs = engine.state(node).await? != "running"
        || engine.script(node, r#"systemctl is-active "$1" || true"#, &[service]).await?
            == "active";
    Ok(expect(runs, format!("{service} has ended on {node}")))
}

/// Starts a job that has no end of its own, as a service with this name.
pub async fn start(engine: Engine, node: &str, service: &str, job: &Job) -> Result<()> {
    // Raise the job's priority, because waiting for a CPU would add to an injected delay.
    let script = format!(r#"systemd-run --quiet --collect --nice=-20 --unit "$1" {RUN} "$2""#);
    engine.script(node, &script, &[service, &serde_json::to_string(job)?]).await.map(drop)
}

/// As [`start`], for a job that belongs to the node and starts again when the node boots.
pub async fn enable(engine: Engine, node: &str, service: &str, job: &Job) -> Result<()> {
    let command = format!("{RUN} '{}'", serde_json::to_string(job)?);
    engine.script(node, ENABLE, &[service, &command]).await.map(drop)
}
