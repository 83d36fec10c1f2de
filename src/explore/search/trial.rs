//! Plays one trial on one cluster, to a verdict if it can.

use std::time::Duration;

use anyhow::{Result, bail};

use super::clean_start::SearchCluster;
use super::hunt::Hunt;
use crate::cluster::error::NoEvidence;
use crate::explore::{self, Hit, Map, Move, Nodes, Outcome, Promise};
use crate::model::history::{Explored, Purpose, Record};
use crate::model::judge::exploration::{self, Attempt};
use crate::model::judge::{self, Verdict};
use crate::plan::faults::Data;
use crate::run::{Script, Until};

/// The search gives up after this many unhealthy starts in a row, which redeploying has not cured.
const FALSE_STARTS: usize = 3;

pub struct Player<'a, 'g> {
    pub hunt: &'a Hunt<'a>,
    pub ground: &'a mut SearchCluster<'g>,
    pub map: &'a Map,
}

/// A scenario with faults in its hole, once it has been played.
pub struct Played {
    pub attempt: Attempt,
    pub outcome: Outcome,
    pub hit: Vec<Hit>,
    pub nodes: Nodes,
    /// The map, with the pods where they were before the faults.
    pub map: Map,
    /// The promise as it was played, possibly with a longer fault.
    pub promise: Promise,
    /// The promise with a longer fault, if this one ended too soon to decide a bound.
    longer: Option<Promise>,
}

/// Why a trial is played, and in which round.
pub type Turn = (Purpose, usize);

impl Player<'_, '_> {
    /// Plays a trial from this round on, until it fails or has had the rounds of `--repeat`.
    pub async fn try_out(&mut self, trial: &[Move], mut round: usize) -> Result<Played> {
        let Hunt { search, promise, .. } = self.hunt;
        loop {
            let played = self.play(promise, trial, (Purpose::Search, round), None).await?;
            search.trials.update(|trials| trials + 1);
            let is_last = round >= search.limits.repeat || self.hunt.time_left().is_zero();
            if played.attempt.verdict == Verdict::Fail || is_last {
                return Ok(played);
            }
            round += 1;
        }
    }

    /// Plays a trial, and retries once if it is inconclusive (only while searching, or if a longer fault
    /// would decide it). An outage that outlasted its window is a near miss, so the retry holds the fault
    /// longer. `failed` is the step whose failure is being followed up.
    pub async fn play(
        &mut self,
        promise: &Promise,
        trial: &[Move],
        turn: Turn,
        failed: Option<&str>,
    ) -> Result<Played> {
        let played = self.start_clean(promise, trial, turn, failed).await?;
        let is_owed = turn.0 == Purpose::Search || played.longer.is_some();
        if played.attempt.verdict != Verdict::Inconclusive
            || !is_owed
            || self.hunt.search.time_left().is_zero()
        {
            return Ok(played);
        }
        self.ground.go_on()?;
        self.ground.note(Explored::CutShort);
        self.start_clean(played.longer.as_ref().unwrap_or(promise), trial, turn, failed).await
    }

    async fn start_clean(
        &mut self,
        promise: &Promise,
        trial: &[Move],
        turn: Turn,
        failed: Option<&str>,
    ) -> Result<Played> {
        for start in 1..=FALSE_STARTS {
            let played = self.once(promise, trial, turn, failed).await?;
            if !played.attempt.is_false_start {
                return Ok(played);
            }
            // One failed probe may be chance, so the first false start does not trigger a redeployment.
            if start > 1 {
                self.ground.mark_dirty();
            }
        }
        self.ground.go_on()?;
        bail!(NoEvidence(format!(
            "the stack was unhealthy before the fault, {FALSE_STARTS} times in a row"
        )))
    }

    pub async fn once(
        &mut self,
        promise: &Promise,
        trial: &[Move],
        (purpose, round): Turn,
        failed: Option<&str>,
    ) -> Result<Played> {
        let label = match purpose {
            Purpose::Search => "",
            Purpose::Shrink => "smaller: ",
            Purpose::Rename | Purpose::Confirm => "again: ",
        };
        let (run, mut scenario) = (self.ground.run.clone(), promise.fill(trial, label)?);
        scenario.info.round = round;
        let (steps, cell) = (explore::sentences(trial), explore::cell(trial));
        let note = Some(Explored::Trying { purpose, hole: promise.at, steps, cell });
        let until = match failed {
            Some(failed) => Until::FailureOf(failed.into()),
            // Whoever asks for every finding wants each step that a trial breaks.
            None if self.hunt.search.limits.all => Until::End,
            None => Until::AnyFailure,
        };
        self.ground.play(Script { note, until, ..Script::new(scenario, None, run.seed) }).await?;
        let played = run.recorder.read(|record| self.read(promise, trial, record));
        if !played.attempt.is_false_start && trial.iter().any(Move::destroys) {
            self.ground.mark_worn();
            // A stack that came through a power cut with every check passing has shown that it is whole.
            if played.attempt.verdict != Verdict::Pass
                || trial.iter().any(|one| one.action.data == Data::Erased)
            {
                self.ground.mark_dirty();
            }
        }
        Ok(played)
    }

    fn read(&self, promise: &Promise, trial: &[Move], record: &Record) -> Played {
        let result = judge::scenario(record);
        let attempt = exploration::attempt(record, &result, promise.at);
        let outcome = Outcome {
            verdict: attempt.verdict,
            closeness: explore::closeness(self.hunt.promise, &result),
            took: Some(Duration::from_millis(result.duration_ms.unsigned_abs())),
        };
        let failed = attempt.failed.first().map_or("", String::as_str);
        let hit = explore::suspects(self.map, self.hunt.promise, (record, &result), failed);
        let faults = record.faults.iter().filter(|one| one.step >= Some(promise.at));
        let nodes = faults.take(trial.len()).map(|one| one.fault.nodes.clone()).collect();
        let (map, longer) =
            (self.map.with_pods(record.pods_before()), promise.held_longer(&result.steps));
        Played { attempt, outcome, hit, nodes, map, promise: promise.clone(), longer }
    }
}
