//! What the faults of a disk have in common: they prove something only of data that is on it.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::Api;
use kube::api::ListParams;

use super::{power, tool};
use crate::cluster::disk::{FOLDER, folder_of};
use crate::cluster::{full_name, pods};
use crate::error::NoEvidence;
use crate::faults::Injector;
use crate::faults::victims::Victims;
use crate::targets::Ability;

/// Gets ready to harm the victims' disks. Fails if that would spare the data that it is meant for.
pub async fn prepare(injector: &Injector<'_>, victims: &Victims) -> Result<()> {
    let Injector { cluster, config, .. } = injector;
    cluster.kind.as_ref().context(power::FOREIGN)?.expect_disks().await?;
    let volumes = Api::all(cluster.client.clone()).list(&ListParams::default()).await?.items;
    let stores = config.targets.iter().filter(|(_, target)| target.can(Ability::Members));
    for (name, _) in stores {
        let Some(store) = cluster.deployed_group(config, name).await? else { continue };
        let is_hit = |pod: &&Pod| victims.nodes.iter().any(|node| pods::node(pod) == Some(node));
        let is_spared = |pod: &&Pod| keeps_files(pod) && !is_on_disk(pod, &volumes);
        if let Some(pod) = store.pods.iter().filter(is_hit).find(is_spared) {
            bail!(NoEvidence(format!(
                "{} of \"{name}\" has no volume on its node's disk, so this fault would spare its \
                 files; give it a claim of the `standard` class",
                full_name(pod)
            )));
        }
    }
    if !cluster.pods_on(&victims.nodes).await?.iter().any(|pod| is_on_disk(pod, &volumes)) {
        bail!(NoEvidence(format!("no pod on {} has a volume on its node's disk", victims.label)));
    }
    tool::provide(injector, &victims.nodes).await
}

/// Whether it has a volume that outlasts its containers. Without one, a kill takes all that it had.
fn keeps_files(pod: &Pod) -> bool {
    pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()).any(|volume| {
        let is_file =
            volume.empty_dir.as_ref().is_some_and(|dir| dir.medium.as_deref() != Some("Memory"));
        is_file || volume.host_path.is_some() || volume.persistent_volume_claim.is_some()
    })
}

fn is_on_disk(pod: &Pod, volumes: &[PersistentVolume]) -> bool {
    let own = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let claims: Vec<_> = own
        .filter_map(|volume| Some(&volume.persistent_volume_claim.as_ref()?.claim_name))
        .collect();
    volumes.iter().filter_map(|volume| volume.spec.as_ref()).any(|spec| {
        let is_claimed = spec.claim_ref.as_ref().is_some_and(|claim| {
            claim.namespace == pod.metadata.namespace
                && claim.name.as_ref().is_some_and(|name| claims.contains(&name))
        });
        is_claimed
            && folder_of(spec).is_some_and(|path| std::path::Path::new(path).starts_with(FOLDER))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_a_claim_under_the_disks_folder_is_on_the_disk() {
        let pod = |volume| -> Pod {
            let spec = json!({"containers": [], "volumes": [volume]});
            from_value(json!({"metadata": {"namespace": "ns"}, "spec": spec})).unwrap()
        };
        let volume = |path: &str| {
            let claim = json!({"namespace": "ns", "name": "data"});
            [from_value(json!({"spec": {"claimRef": claim, "hostPath": {"path": path}}})).unwrap()]
        };
        let claimed = pod(json!({"name": "v", "persistentVolumeClaim": {"claimName": "data"}}));
        let scratch = pod(json!({"name": "v", "emptyDir": {}}));
        let ours = volume(&format!("{FOLDER}/pvc-1"));
        assert!(is_on_disk(&claimed, &ours) && !is_on_disk(&claimed, &volume("/mnt/pvc-1")));
        assert!(keeps_files(&scratch) && !is_on_disk(&scratch, &ours));
        assert!(!keeps_files(&pod(json!({"name": "v", "emptyDir": {"medium": "Memory"}}))));
    }
}
