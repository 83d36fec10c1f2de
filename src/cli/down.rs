//! `zonefall down`

use super::place::Place;
use super::{Exit, Outcome};
use crate::cluster::KindCluster;
use crate::cluster::error::BadInput;
use crate::cluster::host::progress;
use crate::run::provision;

pub async fn run(place: Place) -> Outcome {
    let config = place.load()?;
    if let Some(context) = place.context.as_ref().or(config.cluster.context.as_ref()) {
        return Err(BadInput(format!(
            "zonefall did not create the cluster `{context}`, and will not delete it"
        ))
        .into());
    }
    let kind = KindCluster::named(&config.cluster.name).await?;
    provision::remove_jobs(&config).await?;
    if kind.existing().await?.is_none() {
        progress::say(&format!("there is no kind cluster `{}`", kind.name));
        return Ok(Exit::Pass);
    }
    provision::expect_unused(&kind, &config).await?;
    kind.delete().await?;
    Ok(Exit::Pass)
}
