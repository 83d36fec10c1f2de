//! What Kubernetes does after a fault and after a heal, and waiting for it.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use tokio::time::Instant;

use super::inject::Notice;
use super::tools::{power, routes};
use super::{Journal, JournalEntry, Reaction};
use crate::cluster::deploy::READY;
use crate::cluster::error::describe;
use crate::cluster::{Cluster, Observation, full_name, nodes, nothing_in, pods};

/// How long a ready kubelet may take to report the containers that it has restarted.
const STATUS_LAG: Duration = Duration::from_secs(60);

impl Reaction {
    /// The timeout for the reaction: several node grace periods, or a slow rollout.
    pub fn limit(&self) -> Duration {
        match self {
            Self::Nothing => READY,
            Self::Rollout => READY * 2,
            Self::EndpointsGone { victims, .. } => {
                let wait = |notice: &Notice| match notice {
                    Notice::Perhaps(wait) => *wait + READY,
                    Notice::Surely => READY,
                };
                victims.values().map(wait).max().unwrap_or(READY)
            }
        }
    }

    /// Whether Kubernetes has reacted.
    pub async fn is_over(&self, cluster: &Cluster) -> Result<Observation> {
        let victims = match self {
            Self::Nothing => return Ok(Ok(())),
            Self::Rollout => return Ok(nothing_in(cluster.unfinished().await?)),
            Self::EndpointsGone { victims, since } => {
                let waited = Notice::Perhaps(since.elapsed());
                victims.iter().filter(move |(_, notice)| **notice > waited).map(|(name, _)| name)
            }
        };
        let victims: BTreeSet<_> = victims.collect();
        let mut left = BTreeSet::new();
        for slice in cluster.list::<EndpointSlice>().await? {
            for endpoint in pods::endpoints(&slice) {
                // `ready` stays true for ever where a Service publishes unready addresses.
                let serving =
                    endpoint.conditions.as_ref().and_then(|c| c.serving.or(c.ready)) != Some(false);
                let Some(pod) = endpoint.target_ref.as_ref().filter(|_| serving) else { continue };
                if endpoint.node_name.iter().chain(&pod.uid).any(|name| victims.contains(name)) {
                    left.insert(format!(
                        "{} is still an endpoint",
                        pod.name.as_deref().unwrap_or_default()
                    ));
                }
            }
        }
        Ok(nothing_in(left.into_iter().collect()))
    }
}

/// Undoes the chosen entries of faults, and returns when their nodes are back.
///
/// A node that is healed within its grace period never stopped being `Ready`, and its pods neither.
/// So we wait for a heartbeat that is new, and after a reboot for containers that are new.
pub async fn heal(journal: &mut Journal, chosen: impl Fn(&JournalEntry) -> bool) -> Result<()> {
    let cluster = &journal.bed.cluster.clone();
    let chosen = |entry: &JournalEntry| entry.victim.is_some() && chosen(entry);
    let nodes_where = |wanted: fn(&super::Undo) -> bool| -> Vec<String> {
        let entries = journal.entries().iter().filter(|entry| chosen(entry) && wanted(&entry.undo));
        entries
            .filter_map(|entry| entry.victim.clone())
            .filter(|victim| !victim.contains('/'))
            .collect()
    };
    let (down, off) = (nodes_where(super::Undo::is_harm), nodes_where(super::Undo::is_reboot));
    let out = nodes_where(super::Undo::is_outage);
    // The undo goes ahead even if the API server is away.
    let old_pods = cluster.pods_on(&off).await.unwrap_or_default();
    let old_containers: BTreeSet<_> = old_pods.iter().flat_map(pods::running).collect();
    let mut old_beats = Vec::new();
    for node in &down {
        // A node that was only impaired needs no new heartbeat, as long as it is ready.
        let beat =
            if out.contains(node) { heartbeat(cluster, node).await.ok().flatten() } else { None };
        old_beats.push(beat);
    }
    let began = if cluster.is_own || down.is_empty() { None } else { journal.began().await };
    let undone = journal.undo(chosen).await;
    // The nodes that could be healed are still waited for, since later undos may need them.
    let healed = |node: &String| !journal.holds(node);
    let down: Vec<_> = down.iter().zip(old_beats).filter(|(node, _)| healed(node)).collect();
    let off: Vec<_> = off.into_iter().filter(healed).collect();
    if down.is_empty() {
        return undone;
    }

    if let Err(error) = routes::restore(cluster, &off).await {
        tracing::warn!("the pod network must restore its own routes: {}", describe(&error));
    }

    // A node that had already rebooted is not restarted again, so its containers count as new.
    let mut new_containers = BTreeSet::new();
    for node in &off {
        let Some(boot) = power::boot_time(cluster, node).await else { continue };
        let here = old_pods.iter().filter(|pod| pods::node(pod) == Some(node.as_str()));
        new_containers.extend(here.flat_map(|pod| pods::started_after(pod, boot.clone())));
    }
    let old_containers = &old_containers - &new_containers;

    let in_service_since = Cell::new(None);
    let back = || async {
        let (all, mut lacking) = (cluster.nodes().await?, Vec::new());
        let mut new_nodes = younger(&all.all, began.as_ref());
        for (node, old) in &down {
            if all.get(node).is_none() {
                lacking.extend(
                    new_nodes
                        .next()
                        .is_none()
                        .then(|| format!("{node} is gone, and no new node has taken its place")),
                );
                continue;
            }
            let beat = heartbeat(cluster, node).await?;
            if beat.is_none() || beat == *old || !all.get(node).is_some_and(is_in_service) {
                lacking.push(format!("{node} is not ready"));
            }
        }
        in_service_since
            .set(lacking.is_empty().then(|| in_service_since.get().unwrap_or_else(Instant::now)));
        // A kubelet that has reported no restart by now never went down, as when the kill was interrupted.
        if in_service_since.get().is_some_and(|since| since.elapsed() > STATUS_LAG) {
            return Ok(Ok(()));
        }
        let pods = cluster.pods_on(&off).await?;
        let stale =
            pods.iter().filter(|pod| pods::running(pod).any(|id| old_containers.contains(id)));
        lacking.extend(stale.map(|pod| format!("{} has not been restarted", full_name(pod))));
        Ok(nothing_in(lacking))
    };
    undone.and(cluster.until("the nodes to come back", READY, back).await)
}

/// The nodes in service that have joined since this time, as auto-repair's replacements do.
fn younger<'a>(nodes: &'a [Node], since: Option<&'a Time>) -> impl Iterator<Item = &'a Node> {
    nodes.iter().filter(move |node| {
        since.is_some() && node.metadata.creation_timestamp.as_ref() > since && is_in_service(node)
    })
}

async fn heartbeat(cluster: &Cluster, node: &str) -> Result<Option<String>> {
    let lease = cluster.get::<Lease>(Some("kube-node-lease"), node).await?;
    Ok(lease.and_then(|lease| lease.resource_version()))
}

/// Whether a node is ready and has lost the taints of its fault, which takes a few seconds longer.
fn is_in_service(node: &Node) -> bool {
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    nodes::is_ready(node)
        && !taints.any(|taint| {
            matches!(
                taint.key.as_str(),
                "node.kubernetes.io/unreachable"
                    | "node.kubernetes.io/not-ready"
                    | "node.kubernetes.io/memory-pressure"
            )
        })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_a_ready_node_that_joined_after_the_fault_replaces_one() {
        let node = |(name, hour, ready)| {
            let metadata =
                json!({"name": name, "creationTimestamp": format!("2026-01-01T{hour}:00:00Z")});
            from_value(json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": ready}]}})).unwrap()
        };
        let nodes = [("old", 10, "True"), ("booting", 12, "False"), ("new", 12, "True")].map(node);
        let since = from_value(json!("2026-01-01T11:00:00Z")).unwrap();
        assert_eq!(Vec::from_iter(younger(&nodes, Some(&since)).map(Node::name_any)), ["new"]);
        assert_eq!(younger(&nodes, None).count(), 0);
    }
}
