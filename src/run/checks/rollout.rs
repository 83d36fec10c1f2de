//! Whether every workload has rolled out in time.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tokio::task::JoinSet;

use super::{Checker, evidence};
use crate::cluster::Timeout;
use crate::cluster::host::clock;
use crate::model::checks::Check;
use crate::model::history::Millis;
use crate::model::judge;
use crate::plan::sentences::{Nature, Sentence, Topic};
use crate::run::disturbances::Injected;
use crate::run::play::Play;

/// A rollout must have been seen unfinished this near to its limit, to count as late.
const NEAR: Millis = 2000;

pub const SENTENCES: &[Sentence] = &[
    Sentence {
        pattern: "the rollout finishes within {duration}",
        example: "the rollout finishes within 2m",
        meaning: "Every pod of every workload is new and ready by then. Old pods that \
                `OnDelete`, a `partition` or a pause holds back fail it.",
        build: |a| Rollout { expect_finish: true, within: a.duration()? }.step(),
    },
    Sentence {
        pattern: "the rollout is stuck for {duration}",
        example: "the rollout is stuck for 30s",
        meaning: "Some workload has not rolled out by then.",
        build: |a| Rollout { expect_finish: false, within: a.duration()? }.step(),
    },
];

#[derive(Debug)]
pub struct Rollout {
    pub expect_finish: bool,
    /// Counts from the restart or the upgrade, not from this step.
    pub within: Duration,
}

#[async_trait(?Send)]
impl Checker for Rollout {
    fn nature(&self) -> Nature {
        Nature { topic: Topic::Cluster, needs: Vec::new(), window: None, expects_harm: false }
    }

    async fn gather(&self, play: &mut Play, _: usize) -> Result<Vec<Check>> {
        let Self { expect_finish, within } = *self;
        let latest = play.disturbances.faults.iter().rposition(Injected::is_rollout);
        let began = latest.map_or(clock::now(), |latest| play.disturbances.faults[latest].at);
        let (last, seen_unfinished) = (RefCell::new(Ok(Vec::new())), Cell::new(began));
        let finished = || async {
            let unfinished = evidence(play.harness.cluster().not_rolled_out().await)?;
            if unfinished.as_ref().is_ok_and(|all| !all.is_empty()) {
                seen_unfinished.set(clock::now());
            }
            let look = unfinished.clone().and_then(crate::cluster::nothing_in);
            drop(last.replace(unfinished));
            Ok(look)
        };
        let limit = clock::until(began.saturating_add(clock::millis(within)));
        match play.harness.cluster().until("the rollout", limit, finished).await {
            Err(error) if !error.is::<Timeout>() => return Err(error),
            _ => {}
        }
        let mut unfinished = last.into_inner();
        let mut waited_ms = clock::now() - began;
        // Earlier steps may have outlasted the limit, so take the rollout's end time from its watcher.
        if let Some(latest) = latest
            && unfinished.as_ref().is_ok_and(Vec::is_empty)
        {
            waited_ms = play.disturbances.faults[latest]
                .reaction_so_far()
                .map_or(waited_ms, |at| at - began);
            if waited_ms > clock::millis(within) {
                unfinished = Ok(vec![format!("it took {}", judge::words::span(waited_ms))]);
                waited_ms = clock::millis(within);
            }
        }
        let by_watcher =
            latest.map_or(began, |latest| play.disturbances.faults[latest].unreacted_at());
        let seen_ms = seen_unfinished.get().max(by_watcher) - began;
        if unfinished.as_ref().is_ok_and(|all| !all.is_empty())
            && seen_ms.saturating_add(NEAR) < clock::millis(within)
        {
            let seen = judge::words::span(seen_ms);
            unfinished = Err(format!(
                "it was last seen unfinished after {seen}, and then the API server did not answer in time"
            ));
        }
        // The rollout has finished or timed out, so later checks need not wait for it.
        for done in play.disturbances.faults.iter_mut().filter(|done| done.is_rollout()) {
            done.reaction = JoinSet::new();
            done.reacted =
                done.reacted.or(unfinished.as_ref().is_ok_and(Vec::is_empty).then(clock::now));
        }
        play.disturbances.reacted_at = Some(clock::now());
        Ok(vec![Check::Rollout { expect_finish, waited_ms, unfinished }])
    }
}
