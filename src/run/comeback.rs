//! Ends a scenario that has traffic: clients keep probing through the final heal until all are served.

use std::time::Duration;

use anyhow::Result;
use futures::TryFutureExt;

use super::ending::blame_the_stack;
use super::play::Play;
use super::steps::heal;
use crate::cluster::deploy::until_healthy;
use crate::cluster::host::clock;
use crate::cluster::host::progress::Activity;
use crate::model::history::{Event, Millis};
use crate::model::judge::comeback::{self, SERVED};

const PAUSE: Duration = Duration::from_millis(500);

/// Whether the scenario had faults and traffic, and was not ended early, by an error or by an abort.
pub fn is_due(play: &Play) -> bool {
    let goes_on = play.trouble.is_none()
        && !play.harness.is_halted()
        && !play.harness.read(|record| record.ended_early);
    goes_on && !play.disturbances.faults.is_empty() && !play.clients.traffic().is_empty()
}

/// Heals all active faults, waits for the stack, and returns the time at which traffic may stop.
pub async fn watch(play: &mut Play) -> Result<Millis> {
    if !play.changes.faulted().is_empty() {
        heal::closing(play).await?;
    }
    let limit = play.harness.config().back_within();
    // A stack that was set up to be unready, or whose rollout is stuck, is mended only by the clean-up.
    let is_stuck = play
        .disturbances
        .faults
        .iter_mut()
        .any(|done| done.is_rollout() && done.reaction_so_far().is_none());
    if play.disturbances.was_ready && !is_stuck {
        let cluster = play.harness.cluster();
        let ready = cluster.until_ready(limit).and_then(|()| until_healthy(cluster, limit)).await;
        blame_the_stack(play, ready).await?;
        if std::mem::take(&mut play.disturbances.unsettled) {
            let whole = play.until_stores_are_whole().await;
            blame_the_stack(play, whole).await?;
        }
    }
    let within_ms = clock::millis(limit);
    let began = play.harness.record(Event::ServiceAwaited { within_ms });
    // The clients of a healed zone count only from the end of its heal.
    let healed =
        play.harness.read(|record| record.faults.iter().filter_map(|one| one.healed).max());
    tokio::time::sleep(clock::until(healed.unwrap_or(0) + SERVED)).await;
    let activity = Activity::new("waiting for every client to be served again");
    let served = async {
        loop {
            let now = clock::now();
            if let Some(fleet) = &play.clients.fleet {
                fleet.catch_up(now, |_| true).await;
            }
            let unserved = play.harness.read(|record| comeback::unserved(record, now));
            if unserved.is_empty() || now - began >= within_ms {
                return now;
            }
            activity.update(&unserved.join(", "));
            tokio::time::sleep(PAUSE).await;
        }
    };
    Ok(activity.show(served).await)
}
