//! Nodes, and the zones that they make up.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::ListParams;

use super::Cluster;
use crate::model::history::NodeState;

/// The cluster's nodes at one moment, in order of name.
pub struct Nodes {
    pub all: Vec<Node>,
    pub zone_label: String,
}

impl Cluster {
    pub async fn nodes(&self) -> Result<Nodes> {
        let mut all = self.select::<Node>(None, ListParams::default()).await?;
        all.sort_by_key(Node::name_any);
        Ok(Nodes { all, zone_label: self.spec.cluster.zone_label.clone() })
    }
}

impl Nodes {
    pub fn get(&self, name: &str) -> Option<&Node> {
        self.all.iter().find(|node| node.metadata.name.as_deref() == Some(name))
    }

    pub fn zone_of(&self, name: &str) -> Option<String> {
        self.get(name)?.labels().get(&self.zone_label).cloned()
    }

    /// The nodes that are no part of the control plane.
    pub fn workers(&self) -> Vec<String> {
        self.all.iter().filter(|node| !is_control_plane(node)).map(Node::name_any).collect()
    }

    /// The zones that hold a worker, in order.
    pub fn zones(&self) -> Vec<String> {
        let zones: BTreeSet<_> =
            self.workers().iter().filter_map(|node| self.zone_of(node)).collect();
        zones.into_iter().collect()
    }

    /// The workers of one zone.
    pub fn in_zone(&self, zone: &str) -> Vec<String> {
        self.workers()
            .into_iter()
            .filter(|node| self.zone_of(node).as_deref() == Some(zone))
            .collect()
    }

    pub fn states(&self) -> Vec<NodeState> {
        let state = |node: &Node| NodeState {
            name: node.name_any(),
            zone: self.zone_of(&node.name_any()),
            control_plane: is_control_plane(node),
        };
        self.all.iter().map(state).collect()
    }
}

pub fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// A node that Kubernetes has lost touch with is not known to have memory.
pub fn may_lack_memory(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|one| one.type_ == "MemoryPressure" && one.status != "False")
}

pub fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().and_then(|spec| spec.unschedulable) == Some(true)
}

pub fn is_control_plane(node: &Node) -> bool {
    ["control-plane", "master"]
        .iter()
        .any(|role| node.labels().contains_key(&format!("node-role.kubernetes.io/{role}")))
}

/// A Fargate node is one pod's own machine, and takes no other.
pub fn is_fargate(node: &Node) -> bool {
    node.labels().get("eks.amazonaws.com/compute-type").is_some_and(|kind| kind == "fargate")
}

pub fn provider_id(node: &Node) -> &str {
    node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref()).unwrap_or_default()
}

/// Its addresses inside the cluster.
pub fn addresses(node: &Node) -> impl Iterator<Item = &String> {
    let all = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    all.filter(|address| address.type_ == "InternalIP").map(|address| &address.address)
}

#[cfg(test)]
impl Nodes {
    /// A control plane named `cp`, and ready workers with their zones.
    pub fn example(workers: &[(&str, &str)]) -> Self {
        let node = |name, label: &str, value| {
            let status = serde_json::json!({"conditions": [{"type": "Ready", "status": "True"}]});
            let node = serde_json::json!({"metadata": {"name": name, "labels": {label: value}}, "status": status});
            serde_json::from_value(node).unwrap()
        };
        let mut all = vec![node("cp", "node-role.kubernetes.io/control-plane", "")];
        all.extend(workers.iter().map(|(name, zone)| node(name, "zone", zone)));
        Self { all, zone_label: "zone".into() }
    }
}
