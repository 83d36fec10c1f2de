//! Taking nodes out of service: by their containers on a cluster of ours, and by the config's
//! commands or a privileged pod on any other.

use std::cmp::Reverse;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::PersistentVolume;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};

use super::holder::Holder;
use super::undo::engine;
use super::{Injector, Undo, node, power};
use crate::cluster::{PRIVILEGED_NAMESPACE, nodes, pods};
use crate::error::BadInput;
use crate::history::Action;

impl Injector<'_> {
    /// Returns what it did, in the words of the report.
    pub(super) async fn on_nodes(
        &mut self,
        names: &[String],
        action: Action,
        chain: &str,
    ) -> Result<&'static str> {
        if self.cluster.kind.is_none() {
            return match action {
                Action::Kill => self.cut_power_by_command(names).await,
                _ => self.hold(names, action, chain).await,
            };
        }
        let engine = engine(self.cluster)?;
        let addresses = try_join_all(names.iter().map(|node| power::address(engine, node))).await?;
        let mut machines: Vec<_> = names.iter().cloned().zip(addresses).collect();
        // Undone newest first, so the lowest address is asked for first and needs no stand-in.
        machines.sort_by_key(|(_, address)| Reverse(*address));
        let each = |undo: &dyn Fn(String, Ipv4Addr) -> Undo| -> Vec<_> {
            machines
                .iter()
                .map(|(node, address)| (node.clone(), undo(node.clone(), *address)))
                .collect()
        };
        let start = each(&|node, address| Undo::StartContainer { node, address });
        match action {
            Action::Kill => {
                self.note(start).await?;
                power::unplug(engine, names).await?;
                power::kill(engine, names).await?;
                Ok("link down, then power off")
            }
            Action::Stop => {
                self.note(start).await?;
                power::stop(engine, names).await?;
                Ok("shut down")
            }
            Action::Remove => {
                self.remove(names, start).await?;
                Ok("power off, volumes emptied, node deleted")
            }
            Action::Freeze => {
                self.note(each(&|node, _| Undo::ThawNode { node })).await?;
                power::freeze(engine, names).await?;
                Ok("every process paused")
            }
            Action::StopKubelet => {
                self.note(each(&|node, _| Undo::StartKubelet { node })).await?;
                try_join_all(names.iter().map(|name| node::kubelet(engine, name, "stop"))).await?;
                Ok("kubelet stopped")
            }
            Action::Partition => {
                let all = self.cluster.nodes().await?;
                let ranges =
                    names.iter().filter_map(|name| all.get(name)?.spec.as_ref()?.pod_cidr.clone());
                let inside: Vec<_> =
                    machines.iter().map(|(_, address)| address.to_string()).chain(ranges).collect();
                self.note(each(&|node, address| Undo::Reconnect {
                    node,
                    chain: chain.into(),
                    address,
                }))
                .await?;
                try_join_all(
                    names.iter().map(|name| node::partition(engine, name, chain, true, &inside)),
                )
                .await?;
                Ok("no answer from outside")
            }
            _ => bail!(BadInput(format!("cannot {action} a node"))),
        }
    }

    async fn cut_power_by_command(&mut self, names: &[String]) -> Result<&'static str> {
        let (all, config) = (self.cluster.nodes().await?, self.config);
        let commands = config.power.as_ref().context("the config has no `power`")?;
        let facts = |node: &String| {
            [
                node.clone(),
                all.zone_of(node).unwrap_or_default(),
                all.get(node).map(nodes::provider_id).unwrap_or_default().into(),
            ]
        };
        let machines: Vec<_> = names.iter().map(facts).collect();
        let undo = |[node, zone, provider_id]: [String; 3]| {
            (node.clone(), Undo::RunStartCommand { node, zone, provider_id })
        };
        self.note(machines.iter().cloned().map(undo)).await?;
        try_join_all(machines.iter().map(|facts| {
            power::command(config, &commands.kill, facts.each_ref().map(String::as_str))
        }))
        .await?;
        Ok("the power command ran, and the node turned unready")
    }

    async fn hold(
        &mut self,
        names: &[String],
        action: Action,
        chain: &str,
    ) -> Result<&'static str> {
        let cluster = self.cluster;
        let (all, pods) = tokio::try_join!(cluster.nodes(), cluster.pods_on(names))?;
        let hosts: Vec<_> = names.iter().filter_map(|name| all.get(name)).collect();
        // Not every network gives a node a range of pod addresses.
        let ranges = hosts.iter().filter_map(|node| node.spec.as_ref()?.pod_cidr.as_ref());
        let inside = hosts
            .iter()
            .flat_map(|node| nodes::addresses(node))
            .chain(ranges)
            .chain(pods.iter().flat_map(pods::addresses));
        let inside: Vec<_> = inside.filter(|address| !address.contains(':')).cloned().collect();
        let holders: Vec<_> = names.iter().map(|node| Holder::new(node)).collect();
        let task = |holder: &Holder| match action {
            Action::Partition => Ok(node::partition_task(chain, holder.port, &inside)),
            Action::StopKubelet => Ok(node::kubelet_task()),
            _ => Err(BadInput(format!("cannot {action} a node of this cluster"))),
        };
        let tasks = holders.iter().map(task).collect::<Result<Vec<_>, _>>()?;
        let image = crate::agents::image::provide(cluster, self.config, &hosts).await?;
        cluster.ensure_namespace(PRIVILEGED_NAMESPACE).await?;
        self.note(
            holders
                .iter()
                .cloned()
                .map(|holder| (holder.node.clone(), Undo::ReleaseHolder { holder })),
        )
        .await?;
        try_join_all(
            holders.iter().zip(&tasks).map(|(holder, task)| holder.launch(cluster, &image, task)),
        )
        .await?;
        try_join_all(holders.iter().map(|holder| holder.begin(cluster))).await?;
        Ok("held by a privileged pod, and the node turned unready")
    }

    async fn remove(&mut self, names: &[String], start: Vec<(String, Undo)>) -> Result<()> {
        let (cluster, engine) = (self.cluster, engine(self.cluster)?);
        let all = cluster.nodes().await?;
        let relabel = names.iter().filter_map(|name| all.get(name)).map(|node| {
            (
                node.name_any(),
                Undo::Relabel {
                    node: node.name_any(),
                    labels: node.labels().clone(),
                    cordoned: nodes::is_cordoned(node),
                },
            )
        });
        self.note(relabel.chain(start)).await?;
        let volumes = Api::<PersistentVolume>::all(cluster.client.clone())
            .list(&ListParams::default())
            .await?;
        // A folder that belongs to another node's volume does not exist on this one.
        let folder = |volume: PersistentVolume| {
            let spec = volume.spec.filter(|spec| spec.node_affinity.is_some())?;
            spec.host_path.map(|host| host.path).or(spec.local.map(|local| local.path))
        };
        let folders: Vec<_> = volumes.into_iter().filter_map(folder).collect();
        let orphans = cluster.pods_on(names).await?;
        power::unplug(engine, names).await?;
        try_join_all(names.iter().map(|name| node::wipe(engine, name, &folders))).await?;
        power::kill(engine, names).await?;
        for name in names {
            cluster.node_api().delete(name, &DeleteParams::default()).await?;
        }
        // Kubernetes collects them after 40 s. Healed sooner, they would resume with their scratch data.
        try_join_all(orphans.iter().map(|pod| cluster.delete_pod(pod, Some(0)))).await.map(drop)
    }
}
