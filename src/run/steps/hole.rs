//! Runs an unfilled hole. A search first plays its promise with no fault, and maps the cluster at this step,
//! when the set-up is done and traffic is running.

use anyhow::{Context, Result};

use crate::cluster::host::clock;
use crate::run::checks;
use crate::run::play::Play;

pub async fn nothing_happens(play: &mut Play) -> Result<()> {
    let mut stores = None;
    if !play.harness.members().stores().await?.is_empty() {
        // The stores' descriptions only help to order the trials, so an error is ignored.
        stores = play.stores().await?.for_audit().await.ok();
    }
    let survey = play.script.at_hole.take().context("the hole has not been filled")?;
    survey(play.harness.bed.clone(), stores).await?;
    // The checks that follow judge a window from here, as they would after a fault.
    play.clients.take_baseline(&play.damage()).await?;
    checks::before_window(play).await?;
    play.windows.disturbed(clock::now());
    Ok(())
}
