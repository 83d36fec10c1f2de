//! `zonefall heal`

use std::path::Path;

use anyhow::Result;

use super::place::Place;
use super::{Exit, Outcome, print};
use crate::cluster::{Cluster, Lease};
use crate::config::Config;
use crate::fault::{Journal, recovery};

pub async fn run(place: Place) -> Outcome {
    // Cordons and agents can be undone from a machine that has nothing but the kubeconfig.
    let bare =
        place.context.is_some() && place.config.is_none() && !Path::new("zonefall.yaml").exists();
    let config = if bare { Config::default() } else { place.load()? };
    let Some(cluster) = Cluster::find(&config, place.context.as_deref()).await? else {
        print("nothing to heal: the cluster is not up\n")?;
        return Ok(Exit::Pass);
    };
    let lease = Lease::take(&cluster).await?;
    let healed = heal(&cluster, &config).await;
    let released = lease.release(healed.is_ok()).await;
    print(&healed?)?;
    released?;
    Ok(Exit::Pass)
}

/// Returns what it did.
async fn heal(cluster: &Cluster, config: &Config) -> Result<String> {
    let mut journal = Journal::open(cluster).await?;
    let done: String =
        journal.entries().iter().rev().map(|entry| format!("done: {}\n", entry.undo)).collect();
    let healed = recovery::heal(cluster, config, &mut journal, |_| true).await;
    healed.and(journal.undo(config, |_| true).await)?;
    Ok(if done.is_empty() { "nothing to heal\n".into() } else { done })
}
