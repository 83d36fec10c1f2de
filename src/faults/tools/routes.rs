//! The routes of a kind node to the other nodes' pods.
//!
//! A node loses them when its links go down. kindnet restores them only 10 s after it starts, when the node's
//! pods are already ready but cannot answer. Those failures would be blamed on the stack.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::cluster::{Cluster, nodes};

const RESTORE: &str = r#"while [ $# != 0 ]; do ip route replace "$1" via "$2"; shift 2; done"#;

/// Gives these nodes the routes that kindnet would. It leaves any other pod network alone.
pub async fn restore(cluster: &Cluster, restarted: &[String]) -> Result<()> {
    let Some(kind) = cluster.kind.as_ref().filter(|_| !restarted.is_empty()) else { return Ok(()) };
    let all = cluster.nodes().await?.all;
    let usual = kind.engine.script(&kind.control_plane(), "ip route", &[]).await?;
    let is_usual = |(range, address)| usual.contains(&format!("{range} via {address} "));
    if all.iter().filter_map(route).any(is_usual) {
        for node in restarted {
            let others = all.iter().filter(|other| other.name_any() != *node).filter_map(route);
            let args: Vec<_> = others.flat_map(<[&str; 2]>::from).collect();
            kind.engine.script(node, RESTORE, &args).await?;
        }
    }
    Ok(())
}

/// The range of its pods, and its own address.
fn route(node: &Node) -> Option<(&str, &str)> {
    Some((node.spec.as_ref()?.pod_cidr.as_deref()?, nodes::addresses(node).next()?))
}
