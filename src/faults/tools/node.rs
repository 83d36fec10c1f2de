//! A node's containers, and what Kubernetes thinks of the node.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;

use crate::cluster::{Cluster, Engine, Observation, nodes};
use crate::faults::fault::expect;

/// Checks that a node is unready, the only visible effect of a fault on a node that zonefall cannot enter.
pub async fn expect_unready(cluster: &Cluster, node: &str) -> Result<Observation> {
    let found = cluster.get::<Node>(None, node).await?;
    Ok(expect(!found.is_some_and(|node| nodes::is_ready(&node)), format!("{node} is ready")))
}

async fn for_containers(engine: Engine, node: &str, ids: &[String], body: &str) -> Result<()> {
    let ids: Vec<_> = ids.iter().map(String::as_str).collect();
    engine.script(node, &format!("for id; do {body}; done"), &ids).await.map(drop)
}

/// SIGKILL, with no SIGTERM and no preStop hook before it.
pub async fn kill_containers(engine: Engine, node: &str, ids: &[String]) -> Result<()> {
    for_containers(engine, node, ids, r#"ctr -n k8s.io tasks kill --all -s KILL "$id""#).await
}

pub async fn freeze_containers(engine: Engine, node: &str, ids: &[String]) -> Result<()> {
    for_containers(engine, node, ids, r#"ctr -n k8s.io tasks pause "$id""#).await
}

pub async fn thaw_containers(engine: Engine, node: &str, ids: &[String]) -> Result<()> {
    let paused = in_state(engine, node, ids, "PAUSED").await?;
    for_containers(engine, node, &paused, r#"ctr -n k8s.io tasks resume "$id""#).await
}

/// A frozen container may since have been killed for failing its liveness probe, which is fine.
pub async fn none_runs(engine: Engine, node: &str, ids: &[String]) -> Result<bool> {
    Ok(in_state(engine, node, ids, "RUNNING").await?.is_empty())
}

async fn in_state(engine: Engine, node: &str, ids: &[String], state: &str) -> Result<Vec<String>> {
    let tasks = engine.script(node, "ctr -n k8s.io tasks ls", &[]).await?;
    let listed = |id: &&String| {
        tasks.lines().any(|line| line.starts_with(*id) && line.trim_end().ends_with(state))
    };
    Ok(ids.iter().filter(listed).cloned().collect())
}
