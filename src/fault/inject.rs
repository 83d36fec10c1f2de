//! Doing a fault: write its undo, act on all victims at once, and see that it took effect.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};

use super::holder::Holder;
use super::undo::{RESTARTED_AT, engine};
use super::victims::Victims;
use super::{Entry, Journal, Undo, drain, node, power};
use crate::cluster::workloads::Controller;
use crate::cluster::{
    Cluster, Look, PRIVILEGED_NAMESPACE, Timeout, full_name, nodes, nothing_in, pods,
};
use crate::config::Config;
use crate::error::{BadInput, NoEvidence};
use crate::history::Action;
use crate::host::progress;

/// Long enough for a pod's grace period, and for Kubernetes to notice a dead node.
const CONFIRMATION: Duration = Duration::from_secs(180);

/// What a fault needs to be done.
pub struct Injector<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a Config,
    pub journal: &'a mut Journal,
}

/// A fault that has been done.
pub struct Landing {
    /// What was seen of its effect, or else what was seen instead.
    pub seen: Look<String>,
    pub reaction: Reaction,
    /// For a drain, the budgets that said no.
    pub refusals: Vec<String>,
}

/// What Kubernetes has yet to do about a fault.
#[derive(Clone)]
pub enum Reaction {
    Nothing,
    /// Stop sending traffic to these nodes, or to the pods with these uids.
    EndpointsGone(BTreeSet<String>),
    /// Replace the old pods.
    Rollout,
}

impl Injector<'_> {
    /// Does the fault numbered `id` in its scenario.
    pub async fn inject(
        &mut self,
        id: usize,
        victims: &Victims,
        action: Action,
    ) -> Result<Landing> {
        let before = self.journal.entries().len();
        let chain = format!("ZONEFALL-{id}");
        let what = format!("{action} {}", victims.label);
        let mut landing =
            Landing { seen: Ok(String::new()), reaction: Reaction::Nothing, refusals: Vec::new() };
        let mut leaving = Vec::new();
        if !victims.pods.is_empty() {
            landing.seen = Ok(progress::during(&what, self.on_pods(&victims.pods, action, &chain))
                .await?
                .into());
            if matches!(action, Action::Kill | Action::Stop) {
                leaving.clone_from(&victims.pods);
            }
            // Only a readiness probe takes a pod that merely hangs out of its Services.
            let noticed =
                victims.pods.iter().filter(|pod| !leaving.is_empty() || has_readiness_probe(pod));
            landing.reaction = Reaction::EndpointsGone(noticed.filter_map(Pod::uid).collect());
        } else if matches!(action, Action::Cordon | Action::Drain) {
            self.cordon(&victims.nodes).await?;
            landing.seen = Ok("cordoned".into());
            if action == Action::Drain {
                let drained =
                    progress::during(&what, drain::drain(self.cluster, &victims.nodes)).await?;
                let refused =
                    drained.refusals.iter().map(|refusal| format!("; refused for {refusal}"));
                landing.seen =
                    Ok(format!("{} evicted{}", drained.evicted.len(), refused.collect::<String>()));
                (leaving, landing.refusals) = (drained.evicted, drained.refusals);
            }
        } else {
            landing.seen =
                Ok(progress::during(&what, self.on_nodes(&victims.nodes, action, &chain))
                    .await?
                    .into());
            landing.reaction = Reaction::EndpointsGone(victims.nodes.iter().cloned().collect());
        }
        let (cluster, entries) = (self.cluster, &self.journal.entries()[before..]);
        let landed = || async {
            Ok(in_effect(cluster, entries)
                .await?
                .and(nothing_in(cluster.remaining(&leaving).await?)))
        };
        if let Err(error) =
            cluster.until(&format!("the {action} to land"), CONFIRMATION, landed).await
        {
            landing.seen = Err(error.downcast::<Timeout>()?.to_string());
        }
        Ok(landing)
    }

    /// Starts a rolling restart.
    pub async fn restart(&mut self, controllers: &[Controller]) -> Result<()> {
        let now = k8s_openapi::jiff::Timestamp::now().to_string();
        for Controller { kind, name, template, .. } in controllers {
            let annotations = template.metadata.as_ref().and_then(|meta| meta.annotations.as_ref());
            let previous =
                annotations.and_then(|annotations| annotations.get(RESTARTED_AT)).cloned();
            self.journal
                .note_set_up(Undo::AbandonRestart {
                    kind: (*kind).into(),
                    workload: name.clone(),
                    previous,
                })
                .await?;
            self.cluster.annotate_pods(kind, name, RESTARTED_AT, Some(&now)).await?;
        }
        Ok(())
    }

    /// A node that was cordoned before gets no undo, and so stays cordoned.
    pub(super) async fn cordon(&mut self, names: &[String]) -> Result<()> {
        let all = self.cluster.nodes().await?;
        let open: Vec<_> =
            names.iter().filter(|name| !all.get(name).is_some_and(nodes::is_cordoned)).collect();
        self.note(open.iter().map(|&node| (node.clone(), Undo::Uncordon { node: node.clone() })))
            .await?;
        try_join_all(open.iter().map(|node| self.cluster.set_cordon(node, true))).await?;
        Ok(())
    }

    async fn note(&mut self, undos: impl IntoIterator<Item = (String, Undo)>) -> Result<()> {
        self.journal
            .note(undos.into_iter().map(|(victim, undo)| Entry { victim: Some(victim), undo }))
            .await
    }

    async fn on_nodes(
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

    async fn on_pods(
        &mut self,
        victims: &[Pod],
        action: Action,
        chain: &str,
    ) -> Result<&'static str> {
        let cluster = self.cluster;
        let delete =
            |grace| try_join_all(victims.iter().map(move |pod| cluster.delete_pod(pod, grace)));
        let mut homes = Vec::new();
        for pod in victims {
            let ids: Vec<_> = pods::running(pod).map(String::from).collect();
            let node = pods::node(pod).filter(|_| !ids.is_empty());
            let node = node
                .ok_or_else(|| NoEvidence(format!("the pod {} is not running", full_name(pod))))?;
            homes.push((full_name(pod), node.to_owned(), ids));
        }
        match action {
            Action::Stop => {
                delete(None).await?;
                Ok("deleted gracefully")
            }
            Action::Kill if cluster.kind.is_none() => {
                delete(Some(0)).await?;
                Ok("deleted with no grace period")
            }
            Action::Kill => {
                let engine = engine(cluster)?;
                try_join_all(
                    homes.iter().map(|(_, node, ids)| node::kill_containers(engine, node, ids)),
                )
                .await?;
                delete(Some(0)).await?;
                Ok("SIGKILL, then deleted")
            }
            Action::Freeze => {
                let engine = engine(cluster)?;
                self.note(
                    homes
                        .iter()
                        .cloned()
                        .map(|(pod, node, ids)| (pod, Undo::ThawContainers { node, ids })),
                )
                .await?;
                try_join_all(
                    homes.iter().map(|(_, node, ids)| node::freeze_containers(engine, node, ids)),
                )
                .await?;
                Ok("every process paused")
            }
            Action::Partition => {
                let engine = engine(cluster)?;
                let addresses = victims.iter().map(own_address).collect::<Result<Vec<_>, _>>()?;
                let inside: Vec<_> = addresses.iter().map(Ipv4Addr::to_string).collect();
                // A chain for each pod, so that each can be healed by itself.
                let chains: Vec<_> =
                    (0..victims.len()).map(|index| format!("{chain}-{index}")).collect();
                let cuts = || homes.iter().zip(&chains);
                let undos = cuts().zip(addresses).map(|(((pod, node, _), chain), address)| {
                    (
                        pod.clone(),
                        Undo::Reconnect { node: node.clone(), chain: chain.clone(), address },
                    )
                });
                self.note(undos).await?;
                try_join_all(cuts().map(|((_, node, _), chain)| {
                    node::partition(engine, node, chain, false, &inside)
                }))
                .await?;
                Ok("no answer from outside")
            }
            _ => bail!(BadInput(format!("cannot {action} a pod"))),
        }
    }
}

/// Whether the faults that these entries undo are all in effect.
pub async fn in_effect(cluster: &Cluster, entries: &[Entry]) -> Result<Look> {
    let looks = try_join_all(entries.iter().map(|entry| entry.undo.is_needed(cluster))).await?;
    Ok(nothing_in(looks.into_iter().filter_map(Result::err).collect()))
}

/// Reminds the pods that hold these faults to go on, for ever.
pub async fn keep_holding(cluster: &Cluster, entries: Vec<Entry>) -> std::convert::Infallible {
    loop {
        for entry in &entries {
            if let Undo::ReleaseHolder { holder } = &entry.undo {
                // If it has let go, the next look at the faults will say so.
                let _ = holder.holds(cluster).await;
            }
        }
        tokio::time::sleep(super::holder::REMINDER).await;
    }
}

fn has_readiness_probe(pod: &Pod) -> bool {
    pod.spec
        .iter()
        .flat_map(|spec| &spec.containers)
        .any(|container| container.readiness_probe.is_some())
}

/// The one address by which a pod can be cut off, and its node left alone.
fn own_address(pod: &Pod) -> Result<Ipv4Addr, BadInput> {
    let shared = pod.spec.as_ref().and_then(|spec| spec.host_network) == Some(true);
    match pods::addresses(pod).collect::<Vec<_>>().as_slice() {
        [only] if !shared => only.parse().ok(),
        _ => None,
    }
    .ok_or_else(|| {
        BadInput(format!(
            "cannot partition {}: it needs one IPv4 address of its own",
            full_name(pod)
        ))
    })
}
