//! A node is gone with its disk, and heals as a new one.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, PersistentVolume};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::fault::{Effect, Fault, FaultParams, ONLY_ON_KIND, Rights, expect};
use super::tools::power;
use super::victims::Victims;
use super::{Injection, Injector, kill};
use crate::cluster::disk::folder_of;
use crate::cluster::{Cluster, Observation, nodes};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::{Data, FaultType, Reach};
use crate::plan::sentences::{Dose, Scope, Sentence};

/// The arguments are the folders of the node's volumes. They stay, empty, as on a new disk.
const WIPE: &str = r#"
systemctl stop kubelet
for task in $(ctr -n k8s.io tasks ls -q); do ctr -n k8s.io tasks kill --all -s KILL "$task" || true; done
for volume; do [ ! -d "$volume" ] || find "$volume" -mindepth 1 -delete; done
# The new node will be given another range of pod addresses.
rm -f /etc/cni/net.d/*
"#;

pub struct Remove;

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Entry {
    /// Restores the labels and the cordon of a node that has registered again.
    Relabel { node: String, labels: BTreeMap<String, String>, cordoned: bool },
}

impl Fault for Remove {
    const TYPE: FaultType = FaultType {
        name: "remove",
        sentence: Sentence {
            pattern: "{victim} is|are removed",
            example: "a random node is removed",
            meaning: "It is gone with its disk, and heals as a new node.",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Ends,
        reach: Reach::Nodes,
        data: Data::Erased,
        odds: [0.5, 0.9, 0.2],
    };

    type Entry = Entry;

    fn rights(_: Scope, _: &Config) -> Rights {
        ONLY_ON_KIND
    }

    async fn inject(
        injector: &mut Injector<'_>,
        victims: &Victims,
        _: &FaultParams,
    ) -> Result<Injection> {
        let (cluster, names) = (injector.cluster, &victims.nodes);
        let (engine, all) = (power::engine(cluster)?, cluster.nodes().await?);
        let relabel = names.iter().filter_map(|name| all.get(name)).map(|node| {
            let (labels, cordoned) = (node.labels().clone(), nodes::is_cordoned(node));
            (node.name_any(), Entry::Relabel { node: node.name_any(), labels, cordoned })
        });
        injector.note(relabel).await?;
        injector.note(kill::entries(cluster, names).await?).await?;
        let volumes = Api::<PersistentVolume>::all(cluster.client.clone())
            .list(&ListParams::default())
            .await?;
        // A folder that belongs to another node's volume does not exist on this one.
        let specs = volumes.iter().filter_map(|volume| volume.spec.as_ref());
        let folders: Vec<_> =
            specs.filter(|spec| spec.node_affinity.is_some()).filter_map(folder_of).collect();
        let orphans = cluster.pods_on(names).await?;
        power::unplug(engine, names).await?;
        try_join_all(names.iter().map(|name| engine.script(name, WIPE, &folders))).await?;
        power::kill(engine, names).await?;
        for name in names {
            Api::<Node>::all(cluster.client.clone()).delete(name, &DeleteParams::default()).await?;
        }
        // Kubernetes deletes orphans only after 40 s. An earlier heal would resume them with their old data.
        try_join_all(orphans.iter().map(|pod| cluster.backend.delete_pod(pod, Some(0)))).await?;
        Ok(Injection::gone("power off, volumes emptied, node deleted", victims))
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        let Entry::Relabel { node, .. } = entry;
        Ok(expect(
            cluster.get::<Node>(None, node).await?.is_none(),
            format!("{node} is still a node"),
        ))
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster) -> Result<()> {
        let Entry::Relabel { node, labels, cordoned } = entry;
        let (metadata, spec) =
            (json!({"labels": labels}), json!({"unschedulable": cordoned.then_some(true)}));
        let patch = Patch::Merge(json!({"metadata": metadata, "spec": spec}));
        Api::<Node>::all(cluster.client.clone())
            .patch(node, &PatchParams::default(), &patch)
            .await?;
        Ok(())
    }

    fn effect(_: &Self::Entry) -> Effect {
        // The separate entry that starts the node reports `Effect::Off`.
        Effect::InService
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self::Relabel { node, .. } = self;
        write!(f, "give the node {node} its labels back")
    }
}
