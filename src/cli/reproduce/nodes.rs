//! The replay's nodes, and placement rules rewritten to fit them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::{Value, json};

use super::CLUSTER;
use super::choice::hosts;
use crate::audit::Cluster;
use crate::audit::cluster::Workload;
use crate::audit::objects::{HOSTNAME, Labels, Node, NodeTerm, PodSpec, Taint};
use crate::audit::scheduler::Filter;

/// The limit on empty nodes, which give a replacement pod or a fix somewhere to go.
const MOST_SPARES: usize = 3;

/// The snapshot's nodes that become workers, in order.
pub struct Nodes<'a> {
    kept: Vec<&'a Node>,
    /// The labels that some rule reads.
    keys: BTreeSet<&'a str>,
    zone_label: &'a str,
}

/// A label's or a taint's key in the replay. A kubelet may not give itself most of Kubernetes' own
/// labels, and sets others itself, so those get a prefix that is not Kubernetes'.
pub fn key(original: &str) -> String {
    let Some((prefix, name)) = original.split_once('/') else { return original.into() };
    let reserved = prefix.ends_with("kubernetes.io") || prefix.ends_with("k8s.io");
    let allowed = original == HOSTNAME
        || ["topology.kubernetes.io/zone", "topology.kubernetes.io/region"].contains(&original);
    if reserved && !allowed { format!("{prefix}.zonefall/{name}") } else { original.into() }
}

impl<'a> Nodes<'a> {
    /// Keeps the nodes that hold the workloads' pods, and a spare of each sort that they could use.
    pub fn new(cluster: &'a Cluster, workloads: &[&'a Workload], zone_label: &'a str) -> Self {
        let mut kept: BTreeSet<_> = workloads.iter().flat_map(|one| hosts(cluster, one)).collect();
        let filters: Vec<_> = workloads.iter().map(|one| Filter::open_to(one.pod_spec())).collect();
        let zones: BTreeSet<_> =
            kept.iter().map(|&at| cluster.nodes[at].label(zone_label)).collect();
        let mut spares = BTreeMap::new();
        for (at, node) in cluster.nodes.iter().enumerate().filter(|(at, _)| !kept.contains(at)) {
            let barred: Vec<_> = filters.iter().map(|filter| !filter.admits(node)).collect();
            let zone = node.label(zone_label);
            let (useless, known) = (!barred.contains(&false), zones.contains(&zone));
            // A node that no workload can use still shows that its zone exists, and a fix may free it.
            if !useless || (zone.is_some() && !known) {
                spares.entry((useless, known, zone, barred)).or_insert(at);
            }
        }
        kept.extend(spares.into_values().take(MOST_SPARES));

        let mut keys = BTreeSet::from([zone_label]);
        for workload in workloads {
            let spec = workload.pod_spec();
            keys.extend(spec.node_selector.iter().map(|(key, _)| key));
            keys.extend(spec.topology_spread_constraints.iter().map(|one| &*one.topology_key));
            for affinity in [&spec.affinity.pod_affinity, &spec.affinity.pod_anti_affinity] {
                let soft = affinity.preferred.iter().map(|one| &one.pod_affinity_term);
                keys.extend(affinity.required.iter().chain(soft).map(|term| &*term.topology_key));
            }
            let affinity = &spec.affinity.node_affinity;
            let ties = cluster.pods_of(workload).flat_map(|pod| cluster.ties(workload, &pod.name));
            let hard = ties.chain(&affinity.required).flat_map(|one| &one.node_selector_terms);
            let terms = hard.chain(affinity.preferred.iter().map(|one| &one.preference));
            keys.extend(terms.flat_map(|term| &term.match_expressions).map(|one| &*one.key));
        }
        keys.remove(HOSTNAME);
        Self { kept: kept.into_iter().map(|at| &cluster.nodes[at]).collect(), keys, zone_label }
    }

    /// Each node's name in the snapshot, and the one that kind gives it.
    pub fn renamed(&self) -> impl Iterator<Item = (&'a str, String)> {
        self.kept.iter().zip(1..).map(|(node, number)| match number {
            1 => (&*node.metadata.name, format!("{CLUSTER}-worker")),
            _ => (&*node.metadata.name, format!("{CLUSTER}-worker{number}")),
        })
    }

    /// The replay's name for a node or hostname. A dropped node keeps its name, which matches nothing.
    pub fn name(&self, old: &str) -> String {
        let mut all = self.kept.iter().zip(self.renamed());
        let found = all.find(|(node, (name, _))| *name == old || node.label(HOSTNAME) == Some(old));
        found.map_or(old.into(), |(_, (_, new))| new)
    }

    /// How many zones the kept nodes are in.
    pub fn zones(&self) -> usize {
        self.kept
            .iter()
            .filter_map(|node| node.label(self.zone_label))
            .collect::<BTreeSet<_>>()
            .len()
    }

    /// The kind config that makes them.
    pub fn kind_config(&self) -> Result<Value> {
        let mut nodes = vec![json!({"role": "control-plane"})];
        for node in &self.kept {
            let labels = node.metadata.labels.iter().filter(|(name, _)| self.keys.contains(name));
            let labels: Labels = labels.map(|(name, value)| (key(name), value)).collect();
            let mut worker = json!({"role": "worker", "labels": labels});
            let taints = node.spec.taints.iter().map(|taint| {
                ((&taint.key, &taint.effect), Taint { key: key(&taint.key), ..taint.clone() })
            });
            let taints: Vec<_> = taints.collect::<BTreeMap<_, _>>().into_values().collect();
            if !taints.is_empty() {
                let patch =
                    json!({"kind": "JoinConfiguration", "nodeRegistration": {"taints": taints}});
                worker["kubeadmConfigPatches"] = json!([serde_saphyr::to_string(&patch)?]);
            }
            nodes.push(worker);
        }
        Ok(
            json!({"kind": "Cluster", "apiVersion": "kind.x-k8s.io/v1alpha4", "name": CLUSTER, "nodes": nodes}),
        )
    }

    /// Rewrites a node selector term with the replay's label keys and node names.
    pub fn reword(&self, term: &mut NodeTerm) {
        for one in term.match_expressions.iter_mut().chain(&mut term.match_fields) {
            if [HOSTNAME, "metadata.name"].contains(&one.key.as_str()) {
                one.values.iter_mut().for_each(|value| value.0 = self.name(&value.0));
            }
            one.key = key(&one.key);
        }
    }

    /// A pod spec with only the placement rules, rewritten for the replay's nodes.
    pub fn rules(&self, spec: &PodSpec) -> PodSpec {
        let selector = spec.node_selector.iter().map(|(name, value)| {
            (key(name), if name == HOSTNAME { self.name(value) } else { value.into() })
        });
        let mut rules = PodSpec {
            node_name: self.name(&spec.node_name),
            node_selector: selector.collect(),
            affinity: spec.affinity.clone(),
            tolerations: spec.tolerations.clone(),
            topology_spread_constraints: spec.topology_spread_constraints.clone(),
            ..PodSpec::default()
        };
        let affinity = &mut rules.affinity.node_affinity;
        let hard = affinity.required.iter_mut().flat_map(|one| &mut one.node_selector_terms);
        let soft = affinity.preferred.iter_mut().map(|one| &mut one.preference);
        hard.chain(soft).for_each(|term| self.reword(term));
        for affinity in [&mut rules.affinity.pod_affinity, &mut rules.affinity.pod_anti_affinity] {
            let soft = affinity.preferred.iter_mut().map(|one| &mut one.pod_affinity_term);
            for term in affinity.required.iter_mut().chain(soft) {
                term.topology_key = key(&term.topology_key);
            }
        }
        for spread in &mut rules.topology_spread_constraints {
            spread.topology_key = key(&spread.topology_key);
        }
        // Keep the dead-node tolerations as they are, because the replay's nodes get those real taints.
        for one in rules.tolerations.iter_mut().filter(|one| !DEAD_NODE.contains(&&*one.key)) {
            one.key = key(&one.key);
        }
        rules
    }
}

/// The taints of a node that has stopped answering.
pub const DEAD_NODE: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
