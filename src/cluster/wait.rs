//! Waiting for the cluster to reach a state.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, timeout};

use super::Cluster;
use crate::error::{BadInput, NoEvidence, describe};
use crate::host::progress::Activity;

/// Looks are this far apart at least, so that a burst of changes is not a burst of lists.
const SPACING: Duration = Duration::from_millis(200);
/// Not everything that we wait for is watched, and a watch can break.
const PATIENCE: Duration = Duration::from_secs(1);

/// What one look found: the thing that was waited for, or what is still lacking.
pub type Look<T = ()> = Result<T, String>;

/// A wait that ran out.
#[derive(Debug, thiserror::Error)]
#[error("waited {} for {what}: {lacking}", humantime::format_duration(*.limit))]
pub struct Timeout {
    pub what: String,
    pub limit: Duration,
    pub lacking: String,
}

impl Timeout {
    /// For a wait whose end leaves a scenario untested, and nothing broken. Other errors stay.
    pub fn as_no_evidence(error: anyhow::Error) -> anyhow::Error {
        if error.is::<Self>() { NoEvidence(describe(&error)).into() } else { error }
    }
}

impl Cluster {
    /// Looks again at each change, and shows progress, until `look` finds it or `limit` has passed.
    /// A look that fails is tried again, unless it is bad input or a missing right.
    pub async fn until<T, F>(&self, what: &str, limit: Duration, look: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<Look<T>>>,
    {
        let activity = Activity::new(&format!("waiting for {what}"));
        activity.show(self.poll(what, limit, look, |lacking| activity.update(lacking))).await
    }

    /// As [`Cluster::until`], but it tells `report` what is lacking and shows nothing.
    pub async fn poll<T, F>(
        &self,
        what: &str,
        limit: Duration,
        look: impl Fn() -> F,
        report: impl Fn(&str),
    ) -> Result<T>
    where
        F: Future<Output = Result<Look<T>>>,
    {
        let started = Instant::now();
        let mut changes = self.changes.subscribe();
        loop {
            changes.mark_unchanged();
            let asked = Instant::now();
            let lacking = match look().await {
                Ok(Ok(found)) => return Ok(found),
                Ok(Err(lacking)) => lacking,
                Err(error) if is_final(&error) => return Err(error),
                Err(error) => describe(&error),
            };
            if started.elapsed() >= limit {
                return Err(Timeout { what: what.into(), limit, lacking }.into());
            }
            report(&lacking);
            // A look that is dear, as on a large cluster, is taken less often.
            sleep((asked.elapsed() * 2).clamp(SPACING, PATIENCE * 2)).await;
            let _ = timeout(PATIENCE, changes.changed()).await;
        }
    }
}

fn is_final(error: &anyhow::Error) -> bool {
    error.is::<BadInput>()
        || matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.is_forbidden())
}

/// A look that is content when nothing is lacking.
pub fn nothing_in(lacking: Vec<String>) -> Look {
    if lacking.is_empty() { Ok(()) } else { Err(lacking.join("; ")) }
}
