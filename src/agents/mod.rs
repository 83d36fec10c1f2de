//! The probe agents as the runner sees them: pods to start, call and remove.

mod access;
mod door;
pub mod image;
mod pod;

use anyhow::Result;

pub use access::{access, redactor};
pub use pod::{Agent, Link, remove_all};

use crate::cluster::Cluster;
use crate::config::Config;
use crate::error::BadInput;
use crate::host::progress;
use crate::probe::protocol::Request;

/// The space to name in a call that creates none.
pub const NO_SPACE: &str = "zonefall_none";

/// Removes the keyspace, stream or mount that a run which died left in a target.
pub async fn remove_space(
    cluster: &Cluster,
    config: &Config,
    target: &str,
    space: &str,
) -> Result<()> {
    let store = config.targets.get(target).ok_or_else(|| {
        BadInput(format!("the config has no target `{target}`; pass the run's own with --config"))
    })?;
    // Otherwise the journal of a stack that has been removed could never be emptied.
    if let Some(service) = &store.endpoint().service
        && cluster.service(service).await.is_err_and(|error| error.is::<BadInput>())
    {
        progress::say(&format!(
            "warning: the Service {service} is gone; if its data is not, remove {space} from it"
        ));
        return Ok(());
    }
    let access = access(cluster, config, target, space).await?;
    let removed = Agent::launch_one(cluster, config)
        .await?
        .call(&Request::Remove { access, all: false })
        .await;
    remove_all(cluster).await?;
    removed
}
