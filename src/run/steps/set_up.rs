//! The set-up steps. What they leave is the scenario's baseline.

use anyhow::Result;

use crate::cluster::Timeout;
use crate::cluster::deploy::{READY, until_healthy};
use crate::cluster::host::clock;
use crate::plan::sentences::SetUp;
use crate::run::play::Play;

pub async fn set_up(play: &mut Play, set_up: SetUp) -> Result<()> {
    let is_change = set_up != SetUp::Ready;
    let deploys = matches!(set_up, SetUp::Deployed { .. } | SetUp::FreshInstall { .. });
    // Manifests may leave pods pending on purpose, and a deploy may be told not to wait.
    let waits = !matches!(set_up, SetUp::Deployed { wait: false, .. } | SetUp::Manifests(_));
    let limit = if deploys { READY } else { play.harness.config().back_within() };
    let mut result = match set_up {
        SetUp::Ready => until_ready(play).await,
        SetUp::Deployed { values, wait } => play.changes.deploy_with(values, wait).await,
        SetUp::Manifests(file) => play.changes.apply(file).await,
        SetUp::FreshInstall { release, version, values } => {
            play.changes.install_fresh(&release, version, values).await
        }
        SetUp::ShareNode(subject) => play.changes.share_node(&subject, &mut play.script.rng).await,
    };
    if waits && result.is_ok() {
        result = until_healthy(play.harness.cluster(), limit).await;
    }
    if deploys && play.changes.owns_the_install() {
        play.harness.describe().await?;
    }
    if is_change {
        play.clients.calm_since = clock::now();
    }
    // A stack that never became ready has not been tested.
    result.map_err(Timeout::as_no_evidence)
}

async fn until_ready(play: &mut Play) -> Result<()> {
    play.harness.cluster().until_ready(READY).await?;
    play.until_stores_are_whole().await
}
