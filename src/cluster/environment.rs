//! The environment that a run's verdicts apply to: versions, topology and timers.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;

use super::{Cluster, NAMESPACE};
use crate::model::history::Environment;

/// The control plane's flags that decide how soon it reacts to a lost node.
const TIMERS: [&str; 4] = [
    "--node-monitor-grace-period",
    "--node-monitor-period",
    "--default-not-ready-toleration-seconds",
    "--default-unreachable-toleration-seconds",
];

/// Describes the cluster, which the reports will call `name`.
pub async fn describe(
    cluster: &Cluster,
    name: String,
    charts: BTreeMap<String, String>,
) -> Result<Environment> {
    let pods = cluster.list::<Pod>().await?;
    let stack = pods.iter().filter(|pod| {
        !matches!(pod.metadata.namespace.as_deref(), Some("kube-system" | NAMESPACE))
    });
    let containers = stack.flat_map(|pod| &pod.spec).flat_map(|spec| &spec.containers);
    let images: BTreeSet<_> = containers.filter_map(|container| container.image.clone()).collect();
    // A managed control plane does not show its flags, and we may have no right to look.
    let system = cluster.within("kube-system").list::<Pod>().await.unwrap_or_default();
    let containers = system.iter().flat_map(|pod| &pod.spec).flat_map(|spec| &spec.containers);
    let flags = containers.flat_map(|c| c.command.iter().chain(&c.args).flatten());
    let timers =
        flags.filter_map(|flag| flag.split_once('=')).filter(|(flag, _)| TIMERS.contains(flag));
    Ok(Environment {
        cluster: name,
        kubernetes: cluster.backend.version().await?,
        nodes: cluster.nodes().await?.states(),
        charts,
        images: images.into_iter().collect(),
        timers: timers.map(|(flag, value)| (flag.into(), value.into())).collect(),
    })
}
