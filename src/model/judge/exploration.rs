//! What a search has shown. Serialized, this is `explore.json`.

use serde::Serialize;

use super::words::list;
use super::{Ending, Judgement, ScenarioResult, Verdict};
use crate::model::checks::baseline;
use crate::model::history::{Cause, Cell, Explored, Millis, Purpose, Record};

const FORMAT: u32 = 1;
/// The name reported as the failed step when no check failed.
const COMES_BACK: &str = "the stack comes back after the heal";

/// A search, or the shards of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Exploration {
    format: u32,
    seed: u64,
    pub untried: u64,
    /// In order, before shrinking.
    pub trials: Vec<Trial>,
    /// The trials that ran during shrinking, and a copy of a trial for each further cell that it covers.
    #[serde(skip)]
    pub others: Vec<Trial>,
    pub findings: Vec<Finding>,
    pub strays: Vec<Stray>,
    pub promises: Vec<Coverage>,
    /// The scenarios that began on an unhealthy stack, and so tested nothing.
    pub false_starts: usize,
    /// The trials after which the stack was unhealthy at two starts in a row.
    #[serde(skip)]
    unsettling: Vec<usize>,
    /// The scenarios whose record is damaged, and the trials that were never played to a verdict.
    #[serde(skip)]
    flaws: Vec<String>,
}

/// What there was to try for one promise.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Coverage {
    pub promise: String,
    pub untried: u64,
    /// The victims that were skipped as equivalent, each with the victim tried in its place.
    pub alike: Vec<String>,
    #[serde(skip)]
    pub cells: Vec<Cell>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Trial {
    pub steps: Vec<String>,
    pub verdict: Verdict,
    pub promise: String,
    pub duration_ms: Millis,
    /// Indexes the scenarios of `result.json`.
    pub scenario: usize,
    #[serde(skip)]
    pub cell: Option<Cell>,
}

/// A smaller trial that failed, but not at the step of the finding that was being shrunk.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Stray {
    /// The trial that was being shrunk, from 1.
    pub trial: usize,
    pub steps: Vec<String>,
    pub failed: String,
    pub scenario: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Finding {
    pub feature: String,
    /// The trial that led to it, from 1.
    pub trial: usize,
    pub steps: Vec<String>,
    #[serde(flatten)]
    pub cause: Cause,
    pub reproduced: usize,
    pub of: usize,
    pub promise: String,
    pub scenario: usize,
    /// The other trials that failed for this cause.
    pub also: Vec<usize>,
}

/// The outcome of one scenario of a search, as far as its injected faults are concerned.
pub struct Attempt {
    pub verdict: Verdict,
    /// The steps that failed, in order.
    pub failed: Vec<String>,
    /// The stack was unhealthy before the hole.
    pub is_false_start: bool,
}

/// Whatever went wrong before step `hole` is not held against the faults that follow.
pub fn attempt(record: &Record, result: &ScenarioResult, hole: usize) -> Attempt {
    let (before, after) = result.steps.split_at(hole.min(result.steps.len()));
    let unhealthy = record.baselines.iter().any(|(step, during)| {
        *step <= Some(hole) && baseline(record, during).verdict != Verdict::Pass
    });
    let is_false_start = unhealthy || before.iter().any(|step| step.verdict != Verdict::Pass);
    let verdict = if is_false_start { Verdict::Inconclusive } else { result.verdict };
    let mut failed = Vec::new();
    if verdict == Verdict::Fail {
        let failing = after.iter().zip(hole..).filter(|(step, _)| step.verdict == Verdict::Fail);
        let name =
            |text: &str, index| if record.is_checked(index) { text } else { COMES_BACK }.to_owned();
        failed.extend(failing.map(|(step, index)| name(&step.text, index)));
        failed.extend(failed.is_empty().then(|| COMES_BACK.into()));
    }
    Attempt { verdict, failed, is_false_start }
}

/// The state kept while reading a search's notes in order.
#[derive(Default)]
struct Reader {
    all: Exploration,
    promise: String,
    /// What the shard that is being read has yet to try for the promise.
    left: u64,
    /// Whether the latest trial has a finding yet. If so, it is the last of `all.findings`.
    is_found: bool,
    false_starts_in_a_row: usize,
    /// The number of the latest trial whose faults were played, even if it has no verdict yet.
    latest: usize,
    /// The steps of a trial that was to be played again, and has not been yet.
    unplayed: Option<Vec<String>>,
    /// The promises and steps of trials that left a stack unhealthy. One that was set aside gets its number later.
    blamed: Vec<(String, Vec<String>)>,
}

/// `None` if these scenarios are no search.
pub(super) fn of<'a>(
    scenarios: impl Iterator<Item = (&'a Record, &'a ScenarioResult)>,
    seed: u64,
) -> Option<Exploration> {
    let mut reader = Reader::default();
    for (index, (record, result)) in scenarios.enumerate() {
        let flaw = record.flaw.iter();
        reader.all.flaws.extend(flaw.map(|flaw| format!("the history is damaged: {flaw}")));
        record.explored.iter().for_each(|note| reader.take(note, record, result, index));
    }
    reader.close();
    for (promise, steps) in &reader.blamed {
        let is_it = |one: &Trial| (&one.promise, &one.steps) == (promise, steps);
        let place = reader.all.trials.iter().rposition(is_it);
        reader.all.unsettling.extend(place.map(|place| place + 1));
    }
    let mut all = Exploration { format: FORMAT, seed, ..reader.all };
    all.untried = all.promises.iter().map(|one| one.untried).fold(0, u64::saturating_add);
    all.merge_findings();
    (!all.promises.is_empty()).then_some(all)
}

fn trying(record: &Record) -> Option<(Vec<String>, Purpose)> {
    record.explored.iter().find_map(|note| match note {
        Explored::Trying { steps, purpose, .. } => Some((steps.clone(), *purpose)),
        _ => None,
    })
}

impl Reader {
    fn coverage(&mut self) -> Option<&mut Coverage> {
        self.all.promises.iter_mut().find(|one| one.promise == self.promise)
    }

    fn close(&mut self) {
        let unplayed = self.unplayed.take().map(|steps| steps.join(", "));
        self.all.flaws.extend(unplayed.map(|steps| format!("a trial reached no verdict: {steps}")));
        let left = std::mem::take(&mut self.left);
        if let Some(coverage) = self.coverage() {
            coverage.untried = coverage.untried.saturating_add(left);
        }
    }

    fn take(&mut self, note: &Explored, record: &Record, result: &ScenarioResult, scenario: usize) {
        match note.clone() {
            Explored::Control { promise, promises } => {
                self.close();
                for promise in promises.into_iter().chain([promise.clone()]) {
                    if self.all.promises.iter().all(|known| known.promise != promise) {
                        self.all.promises.push(Coverage { promise, ..Coverage::default() });
                    }
                }
                (self.promise, self.is_found, self.false_starts_in_a_row) = (promise, false, 0);
            }
            Explored::Planned { cells, trials, alike } => {
                self.left = trials;
                let Some(coverage) = self.coverage() else { return };
                coverage.cells.extend(cells);
                coverage.alike.extend(alike);
                coverage.alike.sort();
                coverage.alike.dedup();
            }
            Explored::Trying { purpose, hole, steps, cell } => {
                let Attempt { verdict, failed, is_false_start } = attempt(record, result, hole);
                self.false_starts_in_a_row =
                    if is_false_start { self.false_starts_in_a_row + 1 } else { 0 };
                self.all.false_starts += usize::from(is_false_start);
                if self.false_starts_in_a_row == 2 {
                    self.all.unsettling.push(self.latest);
                }
                if purpose == Purpose::Search && !is_false_start {
                    self.latest = self.all.trials.len() + 1;
                }
                let (promise, duration_ms) = (self.promise.clone(), result.duration_ms);
                let is_replayed = is_false_start || record.explored.contains(&Explored::CutShort);
                self.unplayed = (is_replayed && purpose == Purpose::Search).then(|| steps.clone());
                let trial = Trial { steps, verdict, promise, duration_ms, scenario, cell };
                match (purpose, self.all.findings.last_mut().filter(|_| self.is_found)) {
                    _ if is_replayed => {}
                    (Purpose::Shrink | Purpose::Rename, finding) => {
                        let is_stray =
                            finding.is_some_and(|one| !failed.contains(&one.cause.failed));
                        if let Some(failed) = failed.into_iter().next().filter(|_| is_stray) {
                            let (steps, trial) = (trial.steps.clone(), self.all.trials.len());
                            self.all.strays.push(Stray { trial, steps, failed, scenario });
                        }
                        self.all.others.push(trial);
                    }
                    (Purpose::Search, _) => {
                        self.all.trials.push(trial);
                        self.left = self.left.saturating_sub((result.round <= 1).into());
                        self.is_found = false;
                    }
                    (Purpose::Confirm, Some(finding)) if result.forced != Ending::Interrupted => {
                        finding.of += 1;
                        finding.reproduced += usize::from(failed.contains(&finding.cause.failed));
                    }
                    _ => {}
                }
            }
            Explored::Found { feature, cause } => {
                let (steps, purpose) = trying(record).unzip();
                let earlier = self.all.findings.pop_if(|_| self.is_found);
                self.is_found = true;
                // Under another name it is the same trial, so its plays still count.
                let renamed = earlier.filter(|_| purpose == Some(Purpose::Rename));
                let (reproduced, of) =
                    renamed.map_or((0, 0), |one| (one.reproduced + 1, one.of + 1));
                self.all.findings.push(Finding {
                    trial: self.all.trials.len(),
                    steps: steps.unwrap_or_default(),
                    promise: self.promise.clone(),
                    feature,
                    cause,
                    scenario,
                    reproduced,
                    of,
                    also: Vec::new(),
                });
            }
            Explored::Again { feature } => {
                if std::mem::take(&mut self.is_found) {
                    self.all.findings.pop();
                }
                let earlier = self.all.findings.iter_mut().rfind(|one| one.feature == feature);
                earlier.into_iter().for_each(|finding| finding.also.push(self.all.trials.len()));
            }
            Explored::Covers { cells } => {
                self.left = self.left.saturating_sub(cells.len() as u64);
                self.all.others.extend(cells.into_iter().map(|cell| Trial {
                    steps: Vec::new(),
                    verdict: result.verdict,
                    promise: self.promise.clone(),
                    duration_ms: result.duration_ms,
                    scenario,
                    cell: Some(cell),
                }));
            }
            Explored::Unsettled { promise, steps } => {
                // With several clusters, the latest trial may be another's.
                if self.false_starts_in_a_row == 2 && trying(record).is_some() {
                    self.all.unsettling.pop();
                }
                self.blamed.push((promise, steps));
            }
            Explored::Mapped { .. } | Explored::CutShort => {}
            Explored::Exhausted => self.left = 0,
        }
    }
}

impl Exploration {
    /// Shards know nothing of each other, so several may have found one cause.
    fn merge_findings(&mut self) {
        let mut merged: Vec<Finding> = Vec::new();
        for mut finding in std::mem::take(&mut self.findings) {
            let same = |one: &&mut Finding| {
                (&one.promise, &one.cause) == (&finding.promise, &finding.cause)
            };
            let Some(kept) = merged.iter_mut().find(same) else {
                merged.push(finding);
                continue;
            };
            if finding.reproduced > kept.reproduced {
                std::mem::swap(kept, &mut finding);
            }
            kept.also.extend([finding.trial].into_iter().chain(finding.also));
            kept.also.sort_unstable();
        }
        self.findings = merged;
    }

    pub fn trials_of<'a>(&'a self, promise: &'a str) -> impl Iterator<Item = &'a Trial> {
        self.trials.iter().filter(move |trial| trial.promise == promise)
    }

    /// A failed trial fails the search, even if the failure was never reproduced.
    pub(super) fn verdict(&self) -> Verdict {
        let is_broken = self.trials.iter().any(|trial| trial.verdict == Verdict::Fail);
        if is_broken { Verdict::Fail } else { Verdict::Pass }
    }

    /// What keeps a search with no finding from passing.
    pub(super) fn problems(&self) -> Vec<Judgement> {
        let is_untested = |one: &&Coverage| {
            let mut verdicts = self.trials_of(&one.promise).map(|trial| trial.verdict);
            self.verdict() == Verdict::Pass && !verdicts.any(|verdict| verdict == Verdict::Pass)
        };
        let untested = self.promises.iter().filter(is_untested);
        let untested = untested.map(|one| format!("no trial was conclusive for {}", one.promise));
        let unsettled = self.unsettling.iter().filter_map(|&number| {
            let trial = self
                .trials
                .get(number.checked_sub(1)?)
                .filter(|one| one.verdict != Verdict::Fail)?;
            Some(format!(
                "the stack stayed unhealthy after trial {number}: {}",
                trial.steps.join(", ")
            ))
        });
        let trials = self.trials.iter().zip(1..);
        let open = trials.filter(|(trial, _)| trial.verdict == Verdict::Inconclusive);
        let open =
            open.map(|(trial, number)| format!("trial {number} ({})", trial.steps.join(", ")));
        let open = Some(list(open, ", ")).filter(|all| !all.is_empty());
        let open = open.map(|all| format!("these stayed inconclusive: {all}"));
        untested
            .chain(unsettled)
            .chain(open)
            .chain(self.flaws.clone())
            .map(Judgement::inconclusive)
            .collect()
    }
}
