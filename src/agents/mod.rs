//! The probe agents as the runner sees them: pods to start, call and remove.

mod access;
pub mod image;
mod pod;

use anyhow::{Context, Result};

pub use access::{access, redactor};
pub use pod::{Agent, Link, remove_all};

use crate::cluster::Cluster;
use crate::config::Config;
use crate::error::BadInput;
use crate::probe::protocol::Request;

/// Removes the keyspace, stream or mount that a run which died left in a target.
pub async fn remove_space(
    cluster: &Cluster,
    config: &Config,
    target: &str,
    space: &str,
) -> Result<()> {
    if !config.targets.contains_key(target) {
        return Err(BadInput(format!(
            "the config has no target `{target}`; pass the run's own with --config"
        ))
        .into());
    }
    let access = access(cluster, config, target, space).await?;
    let agents = Agent::launch(cluster, config, false).await?;
    let removed = agents
        .first()
        .context("no agent started")?
        .call(&Request::Remove { access, all: false })
        .await;
    remove_all(cluster).await?;
    removed
}
