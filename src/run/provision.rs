//! Creating the kind cluster of a run.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::Harness;
use crate::cluster::error::Interrupted;
use crate::cluster::host::{Interrupt, Program, progress};
use crate::cluster::{Cluster, KindCluster, Lease, no_cluster};
use crate::faults::tools::size;
use crate::plan::config::Config;

/// Connects to zonefall's kind cluster, creating it if it is not up. Also returns whether it was created.
pub async fn provision(
    config: &Config,
    topology: &Path,
    interrupt: &Interrupt,
) -> Result<(Cluster, bool)> {
    let kind = KindCluster::named(&config.cluster.name).await?;
    let create = !kind.is_up(topology, config).await?;
    if create {
        expect_tools(config).await?;
        expect_unused(&kind, config).await?;
        if let Err(error) = interrupt.or(kind.create(topology, config)).await {
            // A half-created cluster lacks zonefall's marker, so the next run would refuse to touch it. kind
            // cleans up after its own failures, but not after an interrupt.
            if error.is::<Interrupted>() {
                kind.delete().await?;
            }
            return Err(error);
        }
    }
    let cluster = Cluster::own(kind.clone(), config).await?;
    if let Err(error) = interrupt.or(size::apply(&cluster)).await {
        if create {
            kind.delete().await?;
        }
        return Err(error);
    }
    Ok((cluster, create))
}

/// Replaces a harness whose stack stays broken with one on a new cluster.
pub async fn remake(harness: &mut Rc<Harness>, topology: Option<&Path>) -> Result<()> {
    let run = harness.run.clone();
    progress::say("making the cluster anew, so that the next scenario starts clean");
    harness.cluster().kind.as_ref().context("the cluster is not ours")?.delete().await?;
    let topology = topology.or(run.config.cluster.kind.as_deref()).ok_or_else(no_cluster)?;
    let (cluster, _) = provision(&run.config, topology, &run.interrupt).await?;
    *harness = Rc::new(Harness::open(&run, cluster, harness.name.clone()).await?);
    run.interrupt.or(harness.stack().load_images()).await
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
