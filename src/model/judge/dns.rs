//! Reports where the cluster's DNS pods ran, which decides whether a fault could have hit them.

use std::collections::BTreeSet;

use super::words::list;
use crate::model::history::{Environment, Record};

/// Whether a pod, named as `namespace/name`, serves the cluster's DNS.
pub(crate) fn is_dns(pod: &str) -> bool {
    let name = pod.strip_prefix("kube-system/").filter(|name| !name.contains("autoscaler"));
    name.is_some_and(|name| name.starts_with("coredns-") || name.starts_with("kube-dns-"))
}

/// Describes where the DNS pods ran in the scenario's first placement.
pub(super) fn place(record: &Record, environment: &Environment) -> Option<String> {
    let (_, pods) = record.placements.first()?;
    let serving = pods.iter().filter(|pod| pod.ready && is_dns(&pod.name));
    let homes: BTreeSet<_> = serving.filter_map(|pod| pod.node.as_ref()).collect();
    match &environment.nodes[..] {
        _ if homes.is_empty() => None,
        nodes @ [_, _, ..] if nodes.iter().all(|node| homes.contains(&node.name)) => Some(
            "a replica on every node, as on a managed cluster with node-local DNS, so a lost \
             node takes its own along"
                .into(),
        ),
        _ => Some(format!("on {}", list(homes, ", "))),
    }
}
