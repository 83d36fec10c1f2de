//! Which trial comes next. The same map, seed and outcomes always give the same order.

use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexMap;

use super::aims::{self, VictimCandidate};
use super::candidates::{self, Candidate, is_a_place};
use super::{AllowedFaults, Map, Move, Promise, moves, odds};
use crate::cluster::error::BadInput;
use crate::model::history::{Cell, Explored};
use crate::model::judge::Verdict;
use crate::plan::sentences::Scope;

/// The seconds that go to short trials before the first long one.
const SHORT_FIRST: f64 = 300.0;

/// How a trial went.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub verdict: Verdict,
    pub closeness: f64,
    /// `None` if it was not played.
    pub took: Option<Duration>,
}

/// A trial, as indices of candidates, each with whether a heal comes before it.
type Path = Vec<(usize, bool)>;

/// Score multipliers for each fault and each victim, learnt from the trials so far.
#[derive(Default)]
struct Lessons {
    faults: BTreeMap<&'static str, f64>,
    aims: BTreeMap<usize, f64>,
}

/// The trials of one promise.
pub struct Order {
    aims: Vec<VictimCandidate>,
    alike: Vec<String>,
    candidates: Vec<Candidate>,
    most: usize,
    /// The allowed values of `after_heal`: a heal between two faults is either optional or required.
    heals: &'static [bool],
    tried: IndexMap<Path, Option<Outcome>>,
    /// For single faults and for combinations: a fault that is harmless alone may not be with others.
    lessons: [Lessons; 2],
    seconds: BTreeMap<(&'static str, Scope), f64>,
    /// The seconds that the short and the long trials so far were expected to take.
    spent: [f64; 2],
}

impl Order {
    /// `shard` is `(I, N)`.
    pub fn new(
        promise: &Promise,
        map: &Map,
        means: &AllowedFaults,
        seed: u64,
        shard: Option<(usize, usize)>,
    ) -> Result<Self, BadInput> {
        promise.expect_zones(map)?;
        let mut rng = promise.rng(seed);
        let (aims, alike) = aims::all(map, promise, &mut rng);
        let candidates = candidates::all(&aims, map, promise, means, &mut rng, shard);
        if candidates.is_empty() {
            return Err(promise.nothing_fits());
        }

        let heals: &[bool] = if means.zones >= promise.most { &[false, true] } else { &[true] };
        let (tried, lessons, seconds, spent) = Default::default();
        Ok(Self {
            aims,
            alike,
            candidates,
            most: promise.most,
            heals,
            tried,
            lessons,
            seconds,
            spent,
        })
    }

    /// Whether the audit expects one of the trials to fail.
    pub fn has_a_lead(&self) -> bool {
        self.candidates.iter().any(|candidate| candidate.is_ours && candidate.is_predicted_to_fail)
    }

    /// The history event that lists the planned trials.
    pub fn planned(&self) -> Explored {
        let ours = || self.candidates.iter().filter(|candidate| candidate.is_ours);
        let singles = |all: &mut dyn Iterator<Item = &Candidate>| {
            all.filter(|candidate| candidate.one.combines()).count() as u64
        };
        let next = singles(&mut self.candidates.iter()) * self.heals.len() as u64;
        let longer = (1..self.most as u32).map(|more| next.saturating_pow(more));
        let longer = longer.fold(0, u64::saturating_add).saturating_mul(singles(&mut ours()));
        Explored::Planned {
            cells: ours().filter_map(|ours| moves::cell(std::slice::from_ref(&ours.one))).collect(),
            trials: longer.saturating_add(ours().count() as u64),
            alike: self.alike.clone(),
        }
    }

    /// The best trial that should end within this time.
    pub fn next(&mut self, within: Duration) -> Option<Vec<Move>> {
        self.next_of(within, |_| true)
    }

    /// The same, among the trials whose every move is `wanted`. Long trials get a third of the time at most,
    /// unless no other is left.
    pub fn next_of(
        &mut self,
        within: Duration,
        wanted: impl Fn(&Move) -> bool,
    ) -> Option<Vec<Move>> {
        let ([short, long], within) = (self.spent, within.as_secs_f64());
        let is_long = |path: &Path| !self.candidates[path[0].0].one.lasts.is_zero();
        let is_due = |path: &Path| {
            is_long(path)
                && short >= SHORT_FIRST + 2.0 * long
                && 3.0 * (long + self.cost(path)) <= short + long + within
        };
        let fits = |path: &Path| {
            self.cost(path) <= within
                && path.iter().all(|(index, _)| wanted(&self.candidates[*index].one))
        };
        let ranked = self
            .open()
            .into_iter()
            .filter(fits)
            .map(|path| ((is_due(&path), !is_long(&path)), self.score(&path), path));
        let (.., path) = ranked.max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
        let (trial, length, cost) =
            (self.moves(&path), usize::from(is_long(&path)), self.cost(&path));
        self.spent[length] += cost;
        self.tried.insert(path, None);
        Some(trial)
    }

    fn moves(&self, path: &Path) -> Vec<Move> {
        let step = |&(index, after_heal): &(usize, bool)| Move {
            after_heal,
            ..self.candidates[index].one.clone()
        };
        path.iter().map(step).collect()
    }

    /// Counts as played the trials that would do the same to the same `nodes` under another name, and returns
    /// their cells. `map` has the pods where they were for this trial.
    pub fn cover(
        &mut self,
        trial: &[Move],
        map: &Map,
        nodes: &[String],
        outcome: Outcome,
    ) -> Vec<Cell> {
        let [played] = trial else { return Vec::new() };
        let mut cells = Vec::new();
        for (index, Candidate { one, is_ours, .. }) in self.candidates.iter().enumerate() {
            let path = vec![(index, false)];
            let is_same = Move { victim: played.victim.clone(), ..one.clone() } == *played
                && !one.action.has_peer()
                && map.is_name_of(&one.victim, nodes);
            if is_same && *is_ours && !self.tried.contains_key(&path) {
                self.tried.insert(path, Some(outcome));
                cells.extend(moves::cell(std::slice::from_ref(one)));
            }
        }
        cells
    }

    pub fn is_exhausted(&self) -> bool {
        self.open().is_empty()
    }

    /// Updates the scores and the time estimates with a trial's outcome.
    pub fn learn(&mut self, trial: &[Move], outcome: Outcome) {
        let Some(path) = self.tried.keys().rfind(|path| self.moves(path) == trial).cloned() else {
            return;
        };
        self.tried.insert(path.clone(), Some(outcome));
        let (of_fault, of_aim) = match outcome.verdict {
            Verdict::Pass => (0.6 + outcome.closeness, 0.6 + outcome.closeness),
            // More trials of this victim would mostly find the same failure.
            Verdict::Fail => (1.0, 0.2),
            Verdict::Inconclusive => (0.5, 0.8),
        };
        let lessons = &mut self.lessons[usize::from(self.weight(&path) > 1)];
        for &(index, _) in &path {
            let Candidate { one, aim, .. } = &self.candidates[index];
            for (lesson, factor) in [
                (lessons.faults.entry(one.action.name).or_insert(1.0), of_fault),
                (lessons.aims.entry(*aim).or_insert(1.0), of_aim),
            ] {
                *lesson = (*lesson * factor).clamp(1e-6, 3.0);
            }
            if let (Some(took), 1, Verdict::Pass) = (outcome.took, path.len(), outcome.verdict) {
                self.seconds.insert(
                    (one.action.name, one.victim.scope),
                    took.saturating_sub(one.lasts).as_secs_f64(),
                );
            }
        }
    }

    /// The untried trials. Single faults and predicted failures come first; then come moves with several
    /// victims, and passed trials extended by one more fault. A variant is open once its base has passed.
    fn open(&self) -> Vec<Path> {
        let is_new = |path: &Path| !self.tried.contains_key(path);
        let ours = (0..self.candidates.len()).filter(|index| self.candidates[*index].is_ours);
        let is_harmless = |outcome: &Outcome| outcome.verdict == Verdict::Pass;
        let has_passed = |base| self.alone(base).as_ref().is_some_and(is_harmless);
        let ours = ours.filter(|index| self.candidates[*index].base.is_none_or(has_passed));
        let lone = ours.map(|index| vec![(index, false)]).filter(is_new);
        let first = |path: &Path| &self.candidates[path[0].0];
        let (variants, usual): (Vec<_>, Vec<_>) = lone.partition(|path| first(path).base.is_some());
        let is_early = |path: &Path| self.weight(path) == 1 || first(path).is_predicted_to_fail;
        let (early, mut rest): (Vec<_>, Vec<_>) = usual.into_iter().partition(is_early);
        if !early.is_empty() {
            return [early, variants].concat();
        }
        rest.extend(variants);
        let mut additions = Vec::from_iter(0..self.candidates.len());
        additions.retain(|&index| {
            self.candidates[index].one.combines()
                && self.alone(index).as_ref().is_none_or(is_harmless)
        });
        for (path, outcome) in &self.tried {
            let may_grow = first(path).one.combines() && path.len() < self.most;
            if may_grow && outcome.as_ref().is_some_and(is_harmless) {
                let steps = additions
                    .iter()
                    .flat_map(|&index| self.heals.iter().map(move |&heal| (index, heal)));
                let steps =
                    steps.filter(|&(index, heal)| heal || !self.is_under_a_fault(index, path));
                rest.extend(steps.map(|step| [&path[..], &[step]].concat()).filter(is_new));
            }
        }
        rest
    }

    /// Whether `path` leaves this victim faulted. Only nodes, zones and named pods count: a role may move.
    fn is_under_a_fault(&self, index: usize, path: &Path) -> bool {
        let since_heal = &path[path.iter().rposition(|(_, heal)| *heal).unwrap_or(0)..];
        let Candidate { one, aim, .. } = &self.candidates[index];
        is_a_place(&one.victim)
            && since_heal.iter().any(|(earlier, _)| self.candidates[*earlier].aim == *aim)
    }

    fn alone(&self, index: usize) -> Option<Outcome> {
        self.tried.get(&[(index, false)][..]).copied().flatten()
    }

    fn weight(&self, path: &Path) -> usize {
        path.iter().map(|(index, _)| self.candidates[*index].one.weight()).sum()
    }

    fn cost(&self, path: &Path) -> f64 {
        let each = path.iter().map(|(index, _)| {
            let one = &self.candidates[*index].one;
            let timed = self.seconds.get(&(one.action.name, one.victim.scope));
            timed.copied().unwrap_or_else(|| odds::seconds(one)) + one.lasts.as_secs_f64()
        });
        each.sum()
    }

    fn score(&self, path: &Path) -> f64 {
        let lessons = &self.lessons[usize::from(self.weight(path) > 1)];
        let each = path.iter().map(|&(index, after_heal)| {
            let Candidate { one, aim, prior, base, .. } = &self.candidates[index];
            let learnt = [lessons.faults.get(&one.action.name), lessons.aims.get(aim)];
            let near = self.alone(base.unwrap_or(index)).map_or(1.0, |alone| 0.5 + alone.closeness);
            prior
                * near
                * learnt.into_iter().flatten().product::<f64>()
                * if after_heal { 0.2 } else { 1.0 }
        });
        let held = |(index, _): &(usize, bool)| &self.aims[self.candidates[*index].aim].workloads;
        // Faults add up when they hit the same workload.
        let meet =
            held(&path[0]).iter().any(|one| path.iter().all(|step| held(step).contains(one)));
        let mean = each.product::<f64>().powf(1.0 / path.len() as f64);
        mean * if meet || path.len() == 1 { 1.0 } else { 0.2 } / self.cost(path).sqrt()
    }
}
