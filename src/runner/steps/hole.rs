//! A hole that is left empty. A search plays its promise so first, and reads its map there, where
//! the set-up is done and the traffic runs.

use anyhow::{Context, Result};

use super::election;
use crate::explore::Promise;
use crate::host::clock;
use crate::runner::play::Play;
use crate::runner::search::survey;

pub async fn nothing_happens(play: &mut Play) -> Result<()> {
    let mut stores = None;
    if !play.stage.members().stores().await?.is_empty() {
        play.ensure_agents().await?;
        // They only help to order the trials.
        stores = play.stage.members().for_audit(play.agent()?, &play.changes.lost()).await.ok();
    }
    let promise = Promise::of(&play.script.plan).context("the scenario has no hole")?;
    let map =
        survey::map(play.stage.cluster(), play.stage.config(), &promise, stores.as_ref()).await?;
    play.script.map.set(Some(map));
    // The checks that follow judge a window from here, as they would after a fault.
    play.clients.take_baseline(&play.damage()).await?;
    election::look_before_a_window(play).await?;
    play.windows.disturbed(clock::now());
    Ok(())
}
