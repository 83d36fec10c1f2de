//! The probe agents as the runner sees them: pods to start, call and remove.

mod access;
mod door;
pub mod image;
mod pod;

use anyhow::Result;

pub use access::{access, redactor};
pub use pod::{Agent, Link, remove_all};

use crate::cluster::Cluster;
use crate::configuration::Config;
use crate::error::BadInput;
use crate::host::progress;

/// The scratch to name in a call that creates none.
pub const NO_SCRATCH: &str = "zonefall_none";

/// Removes the scratch area that a run which died left in a target.
pub async fn remove_scratch(
    cluster: &Cluster,
    config: &Config,
    target: &str,
    scratch: &str,
) -> Result<()> {
    let store = config.targets.get(target).ok_or_else(|| {
        BadInput(format!("the config has no target `{target}`; pass the run's own with --config"))
    })?;
    // Otherwise the journal of a stack that has been removed could never be emptied.
    if let Some(service) = &store.endpoint().service
        && cluster.service(service).await.is_err_and(|error| error.is::<BadInput>())
    {
        progress::say(&format!(
            "warning: the Service {service} is gone; if its data is not, remove {scratch} from it"
        ));
        return Ok(());
    }
    let access = access(cluster, config, target, scratch).await?;
    // The dead run's agents are still writing, and would make the scratch area again.
    pod::end_all(cluster).await?;
    let removed = Agent::launch_one(cluster, config).await?.remove_scratch(access).await;
    remove_all(cluster).await?;
    removed
}
