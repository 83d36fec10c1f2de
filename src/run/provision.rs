//! Creating the kind cluster of a run.

use std::path::Path;

use anyhow::Result;

use crate::cluster::error::Interrupted;
use crate::cluster::host::{Interrupt, Program};
use crate::cluster::{Cluster, KindCluster, Lease};
use crate::plan::config::Config;

/// Connects to zonefall's kind cluster, creating it if it is not up. Also returns whether it was created.
pub async fn provision(
    config: &Config,
    topology: &Path,
    interrupt: &Interrupt,
) -> Result<(Cluster, bool)> {
    let kind = KindCluster::named(&config.cluster.name).await?;
    let create = !kind.is_up(topology, config.disk).await?;
    if create {
        expect_tools(config).await?;
        expect_unused(&kind, config).await?;
        if let Err(error) = interrupt.or(kind.create(topology, config.disk)).await {
            // A half-created cluster lacks zonefall's marker, so the next run would refuse to touch it. kind
            // cleans up after its own failures, but not after an interrupt.
            if error.is::<Interrupted>() {
                kind.delete().await?;
            }
            return Err(error);
        }
    }
    Ok((Cluster::own(kind, config).await?, create))
}

/// Deletes the further clusters of a run with several jobs.
pub async fn remove_jobs(config: &Config) -> Result<()> {
    for kind in KindCluster::named(&config.cluster.name).await?.jobs().await? {
        expect_unused(&kind, config).await?;
        kind.delete().await?;
    }
    Ok(())
}

/// Fails if another run is using our cluster, which is about to be deleted.
pub async fn expect_unused(kind: &KindCluster, config: &Config) -> Result<()> {
    if kind.existing().await?.is_some()
        && let Ok(cluster) = Cluster::own(kind.clone(), config).await
    {
        Lease::expect_free(&cluster).await?;
    }
    Ok(())
}

/// The programs that deploying the stack takes.
pub fn tools(config: &Config) -> std::collections::BTreeSet<&'static str> {
    use crate::cluster::spec::Layer;
    let needs = |layer: &Layer| match layer {
        Layer::Helm(_) => ["helm"].as_slice(),
        Layer::Manifests(_) => &["kubectl"],
        Layer::Helmfile(_) => &["helm", "helmfile"],
        Layer::Command(..) => &[],
    };
    config.stack.iter().flat_map(needs).copied().collect()
}

/// Checks for missing tools before spending a minute on creating a cluster.
async fn expect_tools(config: &Config) -> Result<()> {
    for tool in tools(config) {
        Program::new(tool).arg("--help").run().await?;
    }
    Ok(())
}
