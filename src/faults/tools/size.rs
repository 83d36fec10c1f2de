//! Gives the workers of a kind cluster the size of `cluster.node`, to the scheduler and in fact.

use anyhow::Result;
use futures::future::try_join_all;

use super::{helper, power};
use crate::cluster::Cluster;
use crate::cluster::host::progress;
use crate::faults::on_node::Job;

const SERVICE: &str = "zonefall-size";

/// Is safe to repeat.
pub async fn apply(cluster: &Cluster) -> Result<()> {
    let (size, engine) = (cluster.spec.node, power::engine(cluster)?);
    if !size.is_given() {
        return Ok(());
    }
    let (workers, job) = (cluster.nodes().await?.workers(), Job::KeepSize(size.cpu));
    let apply = async {
        size.announce(cluster, engine).await?;
        helper::put_early(cluster, &workers).await?;
        try_join_all(workers.iter().map(|node| helper::enable(engine, node, SERVICE, &job)))
            .await
            .map(drop)
    };
    progress::during("sizing the workers", apply).await
}
