//! A hole that is left empty. A search plays its promise so first, and reads its map there, where
//! the set-up is done and the traffic runs.

use anyhow::{Context, Result};

use crate::cluster::host::clock;
use crate::run::checks;
use crate::run::play::Play;

pub async fn nothing_happens(play: &mut Play) -> Result<()> {
    let mut stores = None;
    if !play.harness.members().stores().await?.is_empty() {
        // They only help to order the trials.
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
