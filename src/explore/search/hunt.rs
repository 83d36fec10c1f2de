//! The search of one promise: first with no fault, and then trial by trial.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::time::Instant;

use super::clean_start::SearchCluster;
use super::{Search, survey};
use crate::cluster::error::{BadInput, NoEvidence};
use crate::explore::{self, Hit, Map, Move, Order, Outcome, Promise};
use crate::model::history::{Cause, Event, Explored, Purpose, Record, TroubleKind};
use crate::model::judge::exploration::{self, Attempt};
use crate::model::judge::{self, Verdict};
use crate::run::{AtHole, Script, Strategy};

/// The search gives up after this many unhealthy starts in a row, which redeploying has not cured.
const FALSE_STARTS: usize = 3;

pub struct PromiseSearch<'a, 'g> {
    pub search: &'a Search,
    pub ground: &'a mut SearchCluster<'g>,
    pub promise: &'a Promise,
    pub map: &'a Map,
    /// The cause and the feature file of each confirmed finding.
    pub known: Vec<(Cause, String)>,
}

/// A scenario with faults in its hole, once it has been played.
pub struct Played {
    pub attempt: Attempt,
    outcome: Outcome,
    pub hit: Vec<Hit>,
    /// The promise as it was played, possibly with a longer fault.
    pub promise: Promise,
    /// The promise with a longer fault, if this one ended too soon to decide a bound.
    longer: Option<Promise>,
}

impl<'g> PromiseSearch<'_, 'g> {
    /// Starts no trial that would end after `time`, and returns how long it all took.
    pub async fn run(
        search: &Search,
        ground: &mut SearchCluster<'g>,
        promise: &Promise,
        time: Duration,
        repeat: usize,
    ) -> Result<Duration> {
        let (map, control) = control(search, ground, promise).await?;
        let (started, limits) = (Instant::now(), &search.limits);
        let spent = || control + started.elapsed();
        let mut order = Order::new(promise, &map, &limits.means, ground.run.seed, limits.shard)?;
        let mut hunt = PromiseSearch { search, ground, promise, map: &map, known: Vec::new() };
        hunt.note(Explored::Mapped { map: serde_json::to_value(&map)? });
        hunt.note(order.planned());
        for tried in 0..limits.trials {
            let Some(trial) = order.next(time.saturating_sub(spent())) else {
                if tried == 0 && !order.is_exhausted() {
                    bail!(promise.problem(&format!(
                        "--for leaves no time for a trial, since the promise alone takes {} s",
                        control.as_secs()
                    )));
                }
                break;
            };
            let played = hunt.try_out(&trial, repeat).await?;
            order.learn(played.outcome);
            if played.attempt.verdict == Verdict::Fail {
                hunt.follow_up(trial, played).await?;
                search.is_over.set(!limits.all);
            }
            if search.is_over() {
                break;
            }
        }
        if order.is_exhausted() {
            hunt.note(Explored::Exhausted);
        }
        Ok(spent())
    }

    pub fn note(&self, note: Explored) {
        self.ground.run.recorder.record(Event::Explored(note));
    }

    /// Plays a trial until it fails, at most `repeat` times.
    async fn try_out(&mut self, trial: &[Move], repeat: usize) -> Result<Played> {
        let mut round = 1;
        loop {
            let played = self.play(self.promise, trial, Purpose::Search, round).await?;
            self.search.trials.update(|trials| trials + 1);
            if played.attempt.verdict == Verdict::Fail || round >= repeat {
                return Ok(played);
            }
            round += 1;
        }
    }

    /// Plays a trial, and retries once if it is inconclusive (only while searching, or if a longer fault
    /// would decide it). An outage that outlasted its window is a near miss, so the retry holds the fault
    /// longer.
    pub async fn play(
        &mut self,
        promise: &Promise,
        trial: &[Move],
        purpose: Purpose,
        round: usize,
    ) -> Result<Played> {
        let played = self.start_clean(promise, trial, purpose, round).await?;
        let is_owed = purpose == Purpose::Search || played.longer.is_some();
        if played.attempt.verdict != Verdict::Inconclusive || !is_owed {
            return Ok(played);
        }
        self.ground.go_on()?;
        self.note(Explored::CutShort);
        self.start_clean(played.longer.as_ref().unwrap_or(promise), trial, purpose, round).await
    }

    async fn start_clean(
        &mut self,
        promise: &Promise,
        trial: &[Move],
        purpose: Purpose,
        round: usize,
    ) -> Result<Played> {
        let label = match purpose {
            Purpose::Search => "",
            Purpose::Shrink => "smaller: ",
            Purpose::Confirm => "again: ",
        };
        let (run, hole) = (self.ground.run.clone(), self.promise.at);
        let mut scenario = promise.fill(trial, label)?;
        scenario.info.round = round;
        for start in 1..=FALSE_STARTS {
            let (steps, cell) = (explore::sentences(trial), explore::cell(trial));
            let note = Some(Explored::Trying { purpose, hole, steps, cell });
            self.ground
                .play(Script { note, ..Script::new(scenario.clone(), None, run.seed) })
                .await?;
            let played = run.recorder.read(|record| self.read(promise, record));
            let is_false_start = played.attempt.is_false_start;
            // One failed probe may be chance, so the first false start does not trigger a redeployment.
            let is_doubtful =
                if is_false_start { start > 1 } else { trial.iter().any(Move::destroys) };
            if is_doubtful {
                self.ground.mark_dirty();
            }
            if !is_false_start {
                return Ok(played);
            }
        }
        self.ground.go_on()?;
        bail!(NoEvidence(format!(
            "the stack was unhealthy before the fault, {FALSE_STARTS} times in a row"
        )))
    }

    fn read(&self, promise: &Promise, record: &Record) -> Played {
        let result = judge::scenario(record);
        let attempt = exploration::attempt(record, &result, self.promise.at);
        let outcome = Outcome {
            verdict: attempt.verdict,
            closeness: explore::closeness(self.promise, &result),
            took: Some(Duration::from_millis(result.duration_ms.unsigned_abs())),
        };
        let failed = attempt.failed.first().map_or("", String::as_str);
        let hit = explore::suspects(self.map, self.promise, (record, &result), failed);
        let longer = promise.held_longer(&result.steps);
        Played { attempt, outcome, hit, promise: promise.clone(), longer }
    }
}

/// Plays the promise with no fault. Returns the map that it read at the hole, and its duration.
async fn control(
    search: &Search,
    ground: &mut SearchCluster<'_>,
    promise: &Promise,
) -> Result<(Map, Duration)> {
    let note =
        Some(Explored::Control { promise: promise.title(), promises: search.titles.clone() });
    let map = Rc::new(Cell::new(None));
    let (slot, own) = (map.clone(), promise.clone());
    let at_hole: AtHole = Box::new(|bed, stores| {
        Box::pin(async move {
            slot.set(Some(survey::map(&bed.cluster, &bed.config, &own, stores.as_ref()).await?));
            Ok(())
        })
    });
    let script = Script {
        note,
        at_hole: Some(at_hole),
        ..Script::new(promise.control(), None, ground.run.seed)
    };
    ground.play(script).await?;
    ground.go_on()?;
    let (result, is_bad_input) = ground.run.recorder.read(|record| {
        let mut troubles = record.steps.iter().filter_map(|step| step.trouble.as_ref());
        (judge::scenario(record), troubles.any(|trouble| trouble.kind == TroubleKind::Input))
    });
    let (title, why) = (promise.title(), result.reason.unwrap_or_default());
    match result.verdict {
        Verdict::Pass => {}
        Verdict::Fail => bail!(BadInput(format!("{title} already fails with no fault: {why}"))),
        _ if is_bad_input => bail!(BadInput(format!("{title} cannot be played: {why}"))),
        _ => bail!(NoEvidence(format!("{title} does not pass even with no fault: {why}"))),
    }
    let map = map.take().context("the hole was never reached")?;
    Ok((map, Duration::from_millis(result.duration_ms.unsigned_abs())))
}
