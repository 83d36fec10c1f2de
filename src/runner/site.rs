//! A cluster that a run holds: leased, watched, and with the stack on it.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Error, Result};

use super::Runner;
use crate::agents::Agent;
use crate::cluster::{Cluster, KindCluster, Lease, Timeout, Watch};
use crate::configuration::Config;
use crate::deploy::{READY, back_within, until_healthy};
use crate::error::{Interrupted, NoEvidence, StaysBroken};
use crate::faults::means::disk;
use crate::faults::{Journal, Undo};
use crate::history::Event;
use crate::host::{Interrupt, Program};

/// The cluster of a run's scenarios.
pub struct Site {
    pub cluster: Cluster,
    pub lease: Lease,
    /// What the reports call it.
    pub name: String,
    stack: Cell<StackState>,
    halted: Cell<bool>,
    _watch: Watch,
}

#[derive(Clone, Copy, PartialEq)]
enum StackState {
    /// It may be absent, or as some earlier config had it.
    Unknown,
    /// A scenario has deployed other values.
    Drifted,
    Deployed,
}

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

/// Lends an agent to `work`, outside any run, and leaves nothing behind.
pub async fn with_agent<T>(
    cluster: &Cluster,
    config: &Config,
    work: impl AsyncFnOnce(&Agent) -> Result<T>,
) -> Result<T> {
    let lease = Lease::take(cluster).await?;
    let mut journal = Journal::open(cluster).await?;
    let result = async {
        journal.expect_empty()?;
        journal.note_set_up(Undo::RemoveAgents).await?;
        let result = async { work(&Agent::launch_one(cluster, config).await?).await }.await;
        journal.undo(config, |_| true).await.and(result)
    };
    let result = result.await;
    lease.release(journal.entries().is_empty()).await.and(result)
}

/// The programs that deploying the stack takes.
pub fn tools(config: &Config) -> std::collections::BTreeSet<&'static str> {
    use crate::configuration::Layer;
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

/// Gives a cluster of ours what a real one has and kind lacks.
async fn furnish(cluster: &Cluster, config: &Config) -> Result<()> {
    tokio::try_join!(cluster.spread_dns(), disk::ensure_write_back(cluster, config)).map(drop)
}

fn unhealthy(error: Error) -> NoEvidence {
    NoEvidence(format!("refusing to start on an unhealthy stack: {error}"))
}

impl Site {
    /// Takes the cluster's lease. Fails if an earlier run has left something to heal.
    pub async fn open(run: &Runner, cluster: Cluster, name: String) -> Result<Self> {
        let lease = run.interrupt.or(Lease::take(&cluster)).await?;
        if let Err(error) = Journal::open(&cluster).await.and_then(|journal| journal.expect_empty())
        {
            lease.release(false).await?;
            return Err(error);
        }
        if cluster.kind.is_some()
            && let Err(error) = run.interrupt.or(furnish(&cluster, &run.config)).await
        {
            lease.release(true).await?;
            return Err(error);
        }
        let recorder = run.recorder.clone();
        let watch = cluster.watch(move |change| {
            recorder.record(Event::Changed(change));
        });
        Ok(Self {
            cluster,
            lease,
            name,
            stack: Cell::new(StackState::Unknown),
            halted: Cell::new(false),
            _watch: watch,
        })
    }

    /// Deploys the stack if it may have changed, and waits for it to be ready and healthy.
    pub async fn prepare(&self, run: &Runner) -> Result<()> {
        self.deploy(run).await?;
        let limit = if self.cluster.kind.is_some() || run.deploy { READY } else { READY / 10 };
        let healthy = until_healthy(&self.cluster, &run.config, limit).await;
        healthy.map_err(|error| if error.is::<Timeout>() { unhealthy(error).into() } else { error })
    }

    async fn deploy(&self, run: &Runner) -> Result<()> {
        if self.stack.get() == StackState::Deployed {
            return Ok(());
        }
        if self.cluster.kind.is_some() || (run.deploy && self.stack.get() == StackState::Unknown) {
            run.stack(&self.cluster).sync().await?;
        } else {
            let limit = if self.stack.get() == StackState::Unknown { READY / 10 } else { READY };
            self.cluster.until_ready(limit).await.map_err(unhealthy)?;
        }
        if self.stack.replace(StackState::Deployed) == StackState::Unknown {
            self.describe(run).await?;
        }
        Ok(())
    }

    /// Records what the scenarios from here on run against.
    pub async fn describe(&self, run: &Runner) -> Result<()> {
        let charts = run.stack(&self.cluster).charts().await;
        run.recorder
            .record(Event::Environment(self.cluster.environment(self.name.clone(), charts).await?));
        Ok(())
    }

    /// After a scenario: puts the config's values back, and waits for the stack.
    pub async fn settle(&self, run: &Runner) -> Result<()> {
        let limit = back_within(&run.config);
        match self.stack.get() {
            StackState::Drifted => self.deploy(run).await?,
            _ => self.cluster.until_ready(limit).await?,
        }
        // It was healthy when the scenario began, so the scenario fails even if it did no fault.
        match until_healthy(&self.cluster, &run.config, limit).await {
            Err(error) if error.is::<Timeout>() => {
                Err(StaysBroken(format!("the stack did not come back: {error}")).into())
            }
            other => other,
        }
    }

    /// Whether the stack is on the cluster, with whatever values.
    pub fn is_deployed(&self) -> bool {
        self.stack.get() != StackState::Unknown
    }

    pub fn has_drifted(&self) {
        self.stack.set(StackState::Drifted);
    }

    pub fn needs_deploying(&self) {
        self.stack.set(StackState::Unknown);
    }

    /// An abort condition was met, so no further scenario starts.
    pub fn halt(&self) {
        self.halted.set(true);
    }

    pub fn is_halted(&self) -> bool {
        self.halted.get()
    }
}
