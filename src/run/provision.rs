//! Creating the kind cluster of a run.

use std::path::Path;

use anyhow::Result;

use crate::cluster::error::Interrupted;
use crate::cluster::host::{Interrupt, Program};
use crate::cluster::{Cluster, KindCluster, Lease};
use crate::plan::config::Config;

/// Connects to our kind cluster, after creating it if it is not up. Tells whether it did.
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
            // Nothing marks half a cluster as ours, so the next run would refuse to touch it.
            // After a failure of its own, kind cleans up by itself.
            if error.is::<Interrupted>() {
                kind.delete().await?;
            }
            return Err(error);
        }
    }
    Ok((Cluster::own(kind, config).await?, create))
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

/// A missing one should not cost the minute that a cluster takes.
async fn expect_tools(config: &Config) -> Result<()> {
    for tool in tools(config) {
        Program::new(tool).arg("--help").run().await?;
    }
    Ok(())
}
