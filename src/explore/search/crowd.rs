//! Plays trials side by side, each job on a cluster of its own, for as long as they pass.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;

use super::clean_start::SearchCluster;
use super::hunt::{Due, Hunt};
use super::trial::{Player, Turn};
use crate::explore::Move;

use crate::model::judge::Verdict;
use crate::plan::sentences::{Pick, Scope};
use crate::run::jobs;

#[derive(Default)]
struct Crowd {
    playing: Cell<usize>,
    /// A trial has not passed, so no other begins until it has been played alone.
    is_stopping: Cell<bool>,
}

/// Returns the trials that did not pass, once no job is playing.
pub async fn play(hunt: &Hunt<'_>, grounds: &mut [SearchCluster<'_>]) -> Result<Vec<Due>> {
    if grounds.len() < 2 || !jobs::may_share(&hunt.promise.scenario) {
        return Ok(Vec::new());
    }
    let crowd = Crowd::default();
    let jobs = grounds.iter_mut().enumerate().map(async |(job, ground)| {
        let due = crowd.work(Player { hunt, ground, map: hunt.map }, job).await;
        crowd.is_stopping.update(|is| is || !matches!(due, Ok(None)));
        due.transpose()
    });
    join_all(jobs).await.into_iter().flatten().collect()
}

impl Crowd {
    async fn work(&self, mut player: Player<'_, '_>, job: usize) -> Result<Option<Due>> {
        let (hunt, recorder) = (player.hunt, player.ground.run.recorder.clone());
        while let Some(trial) = self.next(hunt, job).await {
            for round in 1.. {
                recorder.hold();
                let played = player.once(hunt.promise, &trial, Turn::search(round)).await;
                let passed =
                    played.as_ref().ok().filter(|one| one.attempt.verdict == Verdict::Pass);
                let last = passed.filter(|_| hunt.count_round(round));
                last.inspect(|played| hunt.learn(player.ground, &trial, played, job));
                let (has_passed, is_last) = (passed.is_some(), last.is_some());
                recorder.hand_in(has_passed);
                played.and_then(|_| player.ground.go_on())?;
                if !has_passed {
                    return Ok(Some(Due { job, trial, round }));
                } else if is_last {
                    break;
                }
            }
            self.playing.update(|playing| playing - 1);
        }
        Ok(None)
    }

    /// A job with nothing to play waits for the others, whose trials may open further ones.
    async fn next(&self, hunt: &Hunt<'_>, job: usize) -> Option<Vec<Move>> {
        let names_a_pod = |one: &Move| {
            matches!((&one.victim.pick, one.victim.scope), (Pick::Named(_), Scope::Pod))
        };
        let is_ours = |one: &Move| match one.victim.pick {
            _ if names_a_pod(one) => {
                hunt.of_named_pods.borrow().get(one.action.name).is_none_or(|owner| *owner == job)
            }
            Pick::Named(_) => job == 0,
            _ => true,
        };
        while !self.is_stopping.get() {
            // Half of the time is kept for playing it again alone.
            let time = hunt.time_left() / 2;
            // Only the first job has the nodes and zones that trials name. If it left those to the end, the others would idle.
            let names_a_place = |one: &Move| {
                job == 0
                    && matches!(one.victim.pick, Pick::Named(_))
                    && !names_a_pod(one)
                    && one.lasts.is_zero()
            };
            if let Some(trial) = hunt.next(time, names_a_place).or_else(|| hunt.next(time, is_ours))
            {
                let named = trial.iter().filter(|one| names_a_pod(one));
                hunt.of_named_pods.borrow_mut().extend(named.map(|one| (one.action.name, job)));
                self.playing.update(|playing| playing + 1);
                return Some(trial);
            }
            if self.playing.get() == 0 {
                break;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        None
    }
}
