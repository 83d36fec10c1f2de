//! Waiting for the cluster to reach a state.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, timeout};

use super::Cluster;
use super::error::{BadInput, NoEvidence, describe};
use super::host::progress::Activity;
use super::host::{ProgramError, WaitLog};

/// The least time between polls, so that a burst of changes does not cause a burst of list calls.
const SPACING: Duration = Duration::from_millis(200);
/// Poll after this long even with no change, since not everything is watched and a watch can break.
const PATIENCE: Duration = Duration::from_secs(1);

/// The result of one poll: the awaited value, or a description of what is still missing.
pub type Observation<T = ()> = Result<T, String>;

#[derive(Debug, thiserror::Error)]
#[error("waited {} for {what}: {lacking}", humantime::format_duration(*.limit))]
pub struct Timeout {
    pub what: String,
    pub limit: Duration,
    pub lacking: String,
}

impl Timeout {
    /// Turns a timeout into [`NoEvidence`], for a wait whose failure leaves a scenario merely untested.
    pub fn as_no_evidence(error: anyhow::Error) -> anyhow::Error {
        if error.is::<Self>() { NoEvidence(describe(&error)).into() } else { error }
    }
}

impl Cluster {
    /// Polls `look` at each change, and shows progress, until it succeeds or `limit` has passed. Errors are
    /// retried, except for bad input and a missing right.
    pub async fn until<T, F>(&self, what: &str, limit: Duration, look: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<Observation<T>>>,
    {
        let activity = Activity::new(&format!("waiting for {what}"));
        activity.show(self.poll(what, limit, look, |lacking| activity.update(lacking))).await
    }

    /// Sleeps for one polling interval, which a change in the cluster shortens.
    pub async fn pause(&self) {
        let mut changes = self.changes.subscribe();
        sleep(SPACING).await;
        let _ = timeout(PATIENCE - SPACING, changes.changed()).await;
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
        F: Future<Output = Result<Observation<T>>>,
    {
        let started = Instant::now();
        let mut log = WaitLog::begin(&format!("waiting for {what}"));
        let mut changes = self.changes.subscribe();
        loop {
            changes.mark_unchanged();
            let asked = Instant::now();
            let lacking = match look().await {
                Ok(Ok(found)) => {
                    log.end("done");
                    return Ok(found);
                }
                Ok(Err(lacking)) => {
                    log.lacks(&lacking);
                    lacking
                }
                Err(error) => {
                    log.lacks(&failure(&error));
                    if is_final(&error) {
                        log.end("failed");
                        return Err(error);
                    }
                    describe(&error)
                }
            };
            if started.elapsed() >= limit {
                log.end("ran out");
                return Err(Timeout { what: what.into(), limit, lacking }.into());
            }
            report(&lacking);
            // Back off when a poll is slow, as on a large cluster.
            sleep((asked.elapsed() * 2).clamp(SPACING, PATIENCE * 2)).await;
            let _ = timeout(PATIENCE, changes.changed()).await;
        }
    }
}

/// Summarises an error for the log, since its own text may quote a manifest, an output or a pod's log.
fn failure(error: &anyhow::Error) -> String {
    match (error.downcast_ref::<kube::Error>(), error.downcast_ref::<ProgramError>()) {
        (Some(kube::Error::Api(status)), _) => {
            format!("the API server answered {} {}", status.code, status.reason)
        }
        (Some(_), _) => "the API server gave no usable answer".into(),
        (_, Some(program)) => format!("a program failed ({})", program.end()),
        _ => "the attempt failed".into(),
    }
}

fn is_final(error: &anyhow::Error) -> bool {
    error.is::<BadInput>() || super::error::is_forbidden(error)
}

/// Succeeds if `lacking` is empty, and otherwise lists it.
pub fn nothing_in(lacking: Vec<String>) -> Observation {
    if lacking.is_empty() { Ok(()) } else { Err(lacking.join("; ")) }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::cluster::host::{Program, log};

    #[tokio::test]
    async fn the_log_tells_each_change_in_what_is_lacking_and_quotes_no_error() {
        let cluster = crate::cluster::fake::serve(Default::default(), |_| {
            unreachable!("the looks are made up")
        });
        let failed = Program::new("sh").args(["-c", "echo hunter2; exit 3"]).run().await;
        let looks = RefCell::new(
            vec![
                Ok(Err("a; b".into())),
                Ok(Err("a; b".into())),
                Err(failed.unwrap_err().into()),
                Err(anyhow::anyhow!("log: the password is hunter2")),
                Ok(Ok(())),
            ]
            .into_iter(),
        );
        let look = || {
            cluster.changes.send_replace(());
            std::future::ready(looks.borrow_mut().next().unwrap())
        };
        let log = log::captured(cluster.poll("it", Duration::from_secs(60), look, |_| ())).await;
        let said: Vec<_> = log
            .lines()
            .filter_map(|line| line.split_once("waiting for it"))
            .map(|(_, rest)| rest)
            .collect();
        let lacked = ["", ": a; b", ": a program failed (exit status: 3)", ": the attempt failed"];
        assert_eq!(said[..4], lacked);
        assert!(said[4].starts_with(": done after") && !log.contains("hunter2"), "{log}");
    }
}
