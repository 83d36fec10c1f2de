//! Which pods keep files on a node's disks. A disk fault or a kill proves nothing about files elsewhere.

use std::path::Path;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{PersistentVolume, Pod, Volume};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::{helper, power};
use crate::cluster::disk::{BOTH, CLAIMS, Mount, PODS, folder_of};
use crate::cluster::error::NoEvidence;
use crate::cluster::host::progress;
use crate::cluster::spec::Spec;
use crate::cluster::{Cluster, NOT_THE_STACK, full_name, nodes, pods};
use crate::faults::Injector;
use crate::faults::on_node::Job;
use crate::faults::victims::Victims;
use crate::plan::config::Config;
use crate::plan::targets::Ability;

const WRITE_BACK: &str = "zonefall-write-back";

/// Prints a word if the kernel keeps dirty pages for longer than 30 s, and the service `$1` is absent.
const LACKS_WRITE_BACK: &str = r#"
[ ! -e "/etc/systemd/system/$1.service" ] || exit 0
cd /proc/sys/vm
if [ "$(cat dirty_expire_centisecs)" -gt 3000 ] || [ "$(cat dirty_writeback_centisecs)" = 0 ]; then echo yes; fi
"#;

/// Whether the config says `cluster.disk: false`.
pub fn are_off(config: &Spec) -> bool {
    config.disk.is_none()
}

/// Whether the workers have disks.
pub async fn are_there(cluster: &Cluster, config: &Spec) -> Result<bool> {
    match &cluster.kind {
        Some(kind) if !are_off(config) => Ok(kind.lack_of_disks().await?.is_none()),
        _ => Ok(false),
    }
}

/// Makes the workers write old data to their disks after 30 s, if the host's kernel would not.
pub async fn ensure_write_back(cluster: &Cluster, config: &Spec) -> Result<()> {
    let Some(kind) = &cluster.kind else { return Ok(()) };
    if !are_there(cluster, config).await? {
        return Ok(());
    }
    let lacks = async |node: String| {
        let said = kind.engine.script(&node, LACKS_WRITE_BACK, &[WRITE_BACK]).await?;
        anyhow::Ok((!said.is_empty()).then_some(node))
    };
    let workers = cluster.nodes().await?.workers().into_iter();
    let lacking = Vec::from_iter(try_join_all(workers.map(lacks)).await?.into_iter().flatten());
    if lacking.is_empty() {
        return Ok(());
    }

    progress::during("preparing the workers' disks", helper::put_early(cluster, &lacking)).await?;
    let enable =
        async |node: &String| helper::enable(kind.engine, node, WRITE_BACK, &Job::WriteBack).await;
    try_join_all(lacking.iter().map(enable)).await.map(drop)
}

/// Why a kill of these nodes would leave unsynced data of the stack in place. It is `None` if the
/// kill would not, or if the config has switched the disks off. Ask before the kill.
pub async fn spared(cluster: &Cluster, config: &Spec, names: &[String]) -> Result<Option<String>> {
    if are_off(config) || names.is_empty() {
        return Ok(None);
    }
    let Some(kind) = &cluster.kind else {
        // The config's `power` commands cut real power, unless the node is a container.
        let all = cluster.nodes().await?;
        let mut victims = names.iter().filter_map(|name| all.get(name));
        let container = victims.find(|node| nodes::provider_id(node).starts_with("kind://"));
        return Ok(container.map(|node| {
            format!("{} is a kind node whose disks zonefall cannot cut", node.name_any())
        }));
    };
    if let Some(lack) = kind.lack_of_disks().await? {
        return Ok(Some(lack));
    }
    let (pods, volumes) = tokio::try_join!(cluster.pods_on(names), volumes(cluster))?;
    // A network plug-in or a log shipper writes to its node, and holds none of the stack's data.
    let named = config.namespaces();
    let is_of_the_stack = |pod: &&Pod| {
        let namespace = pod.namespace().unwrap_or_default();
        let is_service =
            NOT_THE_STACK.contains(&&*namespace) || pods::owner_kind(pod) == Some("DaemonSet");
        !pods::is_finished(pod) && (named.contains(&namespace) || !is_service)
    };
    Ok(pods.iter().filter(is_of_the_stack).find_map(|pod| {
        let (volume, _) = files(pod, &volumes).find(|(_, folder)| !is_on(&BOTH, *folder))?;
        Some(format!(
            "the volume `{volume}` of {} is on no disk of zonefall's; make it an `emptyDir` or a \
             claim of the `standard` class",
            full_name(pod)
        ))
    }))
}

/// Gets ready to harm these disks of the victims.
pub async fn prepare(injector: &Injector<'_>, victims: &Victims, disks: &[Mount]) -> Result<()> {
    expect_files(injector, victims, disks).await?;
    helper::provide(injector, &victims.nodes).await
}

/// Fails if a fault on these disks of the victims would miss the data that it is meant to hit.
pub async fn expect_files(
    injector: &Injector<'_>,
    victims: &Victims,
    disks: &[Mount],
) -> Result<()> {
    let Injector { cluster, config, .. } = injector;
    match why_harmless(cluster, config, victims, disks).await? {
        Some(why) => bail!(NoEvidence(why)),
        None => Ok(()),
    }
}

/// The workers on which every fault of a disk would hit data, and so is worth a trial.
pub async fn worth_harming(cluster: &Cluster, config: &Config) -> Result<Vec<String>> {
    let mut fit = Vec::new();
    if are_there(cluster, config).await? {
        for node in cluster.nodes().await?.workers() {
            let victims = Victims { label: node.clone(), nodes: vec![node], pods: Vec::new() };
            if why_harmless(cluster, config, &victims, &[CLAIMS]).await?.is_none() {
                fit.extend(victims.nodes);
            }
        }
    }
    Ok(fit)
}

async fn why_harmless(
    cluster: &Cluster,
    config: &Config,
    victims: &Victims,
    disks: &[Mount],
) -> Result<Option<String>> {
    if let Some(lack) = cluster.kind.as_ref().context(power::FOREIGN)?.lack_of_disks().await? {
        return Ok(Some(lack));
    }
    let volumes = volumes(cluster).await?;
    let is_on_disk = |pod: &Pod| files(pod, &volumes).any(|(_, folder)| is_on(disks, folder));
    let stores = config.targets.iter().filter(|(_, target)| target.can(Ability::Members));
    for (name, _) in stores {
        let Some(store) = cluster.deployed_group(name).await? else { continue };
        let is_hit = |pod: &&Pod| victims.nodes.iter().any(|node| pods::node(pod) == Some(node));
        let is_spared = |pod: &&Pod| files(pod, &volumes).next().is_some() && !is_on_disk(pod);
        if let Some(pod) = store.pods.iter().filter(is_hit).find(is_spared) {
            return Ok(Some(format!(
                "{} of \"{name}\" has no volume on its node's disk, so this fault would spare its \
                 files; give it a claim of the `standard` class",
                full_name(pod)
            )));
        }
    }
    let is_used = cluster.pods_on(&victims.nodes).await?.iter().any(is_on_disk);
    Ok((!is_used).then(|| format!("no pod on {} has a volume on its node's disk", victims.label)))
}

async fn volumes(cluster: &Cluster) -> Result<Vec<PersistentVolume>> {
    Ok(Api::all(cluster.client.clone()).list(&ListParams::default()).await?.items)
}

fn is_on(disks: &[Mount], folder: Option<&str>) -> bool {
    folder.is_some_and(|folder| disks.iter().any(|disk| Path::new(folder).starts_with(disk.folder)))
}

/// The volumes in which a pod can keep files across a reboot, each with its folder on the node, if any. A
/// kill destroys the pod's other files.
fn files<'a>(
    pod: &'a Pod,
    volumes: &'a [PersistentVolume],
) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    let claimed = move |name: &str| {
        let mut specs = volumes.iter().filter_map(|volume| volume.spec.as_ref());
        let bound = specs.find(|spec| {
            spec.claim_ref.as_ref().is_some_and(|claim| {
                claim.namespace == pod.metadata.namespace && claim.name.as_deref() == Some(name)
            })
        });
        bound.and_then(folder_of)
    };
    let own = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    own.filter(|volume| is_written(pod, &volume.name)).filter_map(move |volume| {
        let folder = match volume {
            Volume { empty_dir: Some(dir), .. } => {
                dir.medium.as_deref().unwrap_or_default().is_empty().then_some(Some(PODS.folder))?
            }
            Volume { host_path: Some(host), .. } => {
                let holds_files = !matches!(host.type_.as_deref(), Some("Socket" | "CharDevice"));
                holds_files.then_some(Some(host.path.as_str()))?
            }
            Volume { persistent_volume_claim: Some(claim), .. } => claimed(&claim.claim_name),
            Volume { ephemeral: Some(_), .. } => {
                claimed(&format!("{}-{}", pod.name_any(), volume.name))
            }
            // The kubelet fills these, and no container can write to them.
            Volume { config_map: Some(_), .. }
            | Volume { secret: Some(_), .. }
            | Volume { projected: Some(_), .. }
            | Volume { downward_api: Some(_), .. }
            | Volume { image: Some(_), .. } => return None,
            Volume { csi: Some(csi), .. } if csi.read_only == Some(true) => return None,
            _ => None,
        };
        Some((volume.name.as_str(), folder))
    })
}

/// Whether a container mounts this volume for writing, or takes it as a device.
fn is_written(pod: &Pod, volume: &str) -> bool {
    pods::container_specs(pod).any(|container| {
        let mut mounts = container.volume_mounts.iter().flatten();
        mounts.any(|mount| mount.name == volume && mount.read_only != Some(true))
            || container.volume_devices.iter().flatten().any(|device| device.name == volume)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::cluster::fake;

    /// Whether a pod's one volume is on the claims' disk, and on either. `None` if it keeps no files.
    fn place(mut volume: Value, read_only: bool) -> Option<[bool; 2]> {
        volume["name"] = json!("v");
        let mount = json!({"name": "v", "mountPath": "/v", "readOnly": read_only});
        let spec =
            json!({"containers": [{"name": "c", "volumeMounts": [mount]}], "volumes": [volume]});
        let pod = from_value(json!({"metadata": {"namespace": "ns", "name": "p"}, "spec": spec}))
            .unwrap();
        let ours = format!("{}/pvc-1", CLAIMS.folder);
        let volumes =
            [("ours", &*ours), ("p-v", &ours), ("other", "/mnt/pvc-2")].map(|(name, path)| {
                let claim = json!({"namespace": "ns", "name": name});
                from_value(json!({"spec": {"claimRef": claim, "hostPath": {"path": path}}}))
                    .unwrap()
            });
        let (_, folder) = files(&pod, &volumes).next()?;
        Some([is_on(&[CLAIMS], folder), is_on(&BOTH, folder)])
    }

    #[test]
    fn each_kind_of_volume_is_on_a_disk_or_elsewhere_or_keeps_no_files() {
        let claim = |name| json!({"persistentVolumeClaim": {"claimName": name}});
        for (volume, expected) in [
            (claim("ours"), Some([true, true])),
            (json!({"ephemeral": {}}), Some([true, true])),
            (json!({"emptyDir": {}}), Some([false, true])),
            (claim("other"), Some([false, false])),
            (json!({"hostPath": {"path": "/data"}}), Some([false, false])),
            (json!({"nfs": {"server": "s", "path": "/"}}), Some([false, false])),
            (json!({"emptyDir": {"medium": "Memory"}}), None),
            (json!({"hostPath": {"path": "/run/a.sock", "type": "Socket"}}), None),
            (json!({"configMap": {"name": "c"}}), None),
        ] {
            assert_eq!(place(volume.clone(), false), expected, "{volume}");
            assert_eq!(place(volume, true), None);
        }
    }

    #[tokio::test]
    async fn on_somebody_elses_cluster_only_a_container_keeps_its_cache() {
        let node = |name, id| json!({"metadata": {"name": name}, "spec": {"providerID": id}});
        let items = [node("real", "aws:///a/i-1"), node("fake", "kind://docker/k/fake")];
        let cluster =
            fake::serve(Spec::default(), move |_| (200, json!({"metadata": {}, "items": items})));
        let why = async |disk, node: &str| {
            spared(&cluster, &Spec { disk, ..Spec::default() }, &[node.into()]).await.unwrap()
        };
        assert!(why(Some(1), "fake").await.unwrap().starts_with("fake is a kind node"));
        assert_eq!([why(Some(1), "real").await, why(None, "fake").await], [None, None]);
    }
}
