//! Waiting for Kubernetes to react to a scenario's faults.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::disturb::Done;
use super::scenario::Scenario;
use crate::cluster::Timeout;
use crate::history::Millis;
use crate::host::progress;

/// A rollout that has not moved for this long has done what it can for now.
const STALLED: Duration = Duration::from_secs(5);

impl Scenario {
    /// Waits for Kubernetes to react to every fault that still stands, and returns when it last did.
    pub async fn reacted(&mut self) -> Result<Option<Millis>> {
        self.reacted_to(|_| true).await
    }

    /// The same, but a rollout may also stand still, since a check of state may be about one that is
    /// stuck.
    pub async fn reacted_to_faults(&mut self) -> Result<()> {
        self.reacted_to(|done| !done.is_rollout()).await?;
        let mut seen = None;
        while self.faults.iter_mut().any(Done::is_rolling) {
            let lacking = Some(self.cluster().unfinished().await?);
            if std::mem::replace(&mut seen, lacking) == seen {
                break;
            }
            progress::during("waiting for the rollout to end or stall", sleep(STALLED)).await;
        }
        Ok(())
    }

    async fn reacted_to(&mut self, chosen: fn(&Done) -> bool) -> Result<Option<Millis>> {
        let faults = self.faults.iter_mut().filter(|done| chosen(done));
        for Done { fault, reaction, reacted: known, .. } in faults {
            let what = format!(
                "waiting for Kubernetes to react to the {} of {}",
                fault.action, fault.victim
            );
            if let Some(reacted) = progress::during(&what, reaction.join_next()).await {
                *known = Some(reacted?.map_err(Timeout::as_no_evidence)?);
            }
            self.reacted_at = self.reacted_at.max(*known);
        }
        Ok(self.reacted_at)
    }
}
