//! Which trial comes next. The same map, seed and outcomes always give the same order.

use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexMap;

use super::aims::{self, VictimCandidate};
use super::candidates::{self, Candidate, is_a_place};
use super::moves::Timing;
use super::shares::{Shape, Shares};
use super::{AllowedFaults, Map, Move, Promise, moves, odds};
use crate::cluster::error::BadInput;
use crate::model::history::{Cell, Explored, Impact};
use crate::model::judge::Verdict;
use crate::plan::sentences::{Pick, Scope};

/// How a trial went.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub verdict: Verdict,
    pub closeness: f64,
    /// `None` if it was not played.
    pub took: Option<Duration>,
}

/// A trial, as indices of candidates, each with its timing.
type Path = Vec<(usize, Timing)>;

/// Score multipliers for each fault, victim and timing, learnt from the trials so far.
#[derive(Default)]
struct Lessons {
    faults: BTreeMap<&'static str, f64>,
    aims: BTreeMap<usize, f64>,
    timings: BTreeMap<Timing, f64>,
}

/// The trials of one promise.
pub struct Order {
    aims: Vec<VictimCandidate>,
    alike: Vec<String>,
    candidates: Vec<Candidate>,
    most: usize,
    /// Where only so many zones may be under a fault, each fault waits for a heal.
    timings: &'static [Timing],
    /// How many pods each workload has.
    members: Vec<usize>,
    tried: IndexMap<Path, Option<Outcome>>,
    /// For single faults and for combinations: a fault that is harmless alone may not be with others.
    lessons: [Lessons; 2],
    seconds: BTreeMap<(&'static str, Scope), f64>,
    shares: Shares,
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

        let timings: &[_] = match means.zones >= promise.most {
            true => &[Timing::Together, Timing::InRecovery, Timing::AfterHeal],
            false => &[Timing::AfterHeal],
        };
        let (tried, lessons, seconds, shares) = Default::default();
        Ok(Self {
            aims,
            alike,
            candidates,
            most: promise.most,
            timings,
            members: map.workloads.iter().map(|workload| workload.pods.len()).collect(),
            tried,
            lessons,
            seconds,
            shares,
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
        let next = singles(&mut self.candidates.iter()) * self.timings.len() as u64;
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

    /// The same, among the trials whose every move is `wanted`.
    pub fn next_of(
        &mut self,
        within: Duration,
        wanted: impl Fn(&Move) -> bool,
    ) -> Option<Vec<Move>> {
        let within = within.as_secs_f64();
        let fits = |path: &Path| {
            self.cost(path) <= within
                && path.iter().all(|(index, _)| wanted(&self.candidates[*index].one))
        };
        let shape = |path: &Path| Shape::of(&self.candidates[path[0].0].one, path.len());
        let rank = |path: &Path| match self.candidates[path[0].0].is_predicted_to_fail {
            // It competes with the single faults, whatever its shape.
            true if path.len() == 1 => self.shares.rank(Shape::Single, 0.0, within).min(0.0),
            _ => self.shares.rank(shape(path), self.cost(path), within),
        };
        let open = self.open().into_iter().filter(fits);
        let ranked = open.map(|path| (-rank(&path), self.score(&path), path));
        let (.., path) = ranked.max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
        let trial = self.moves(&path);
        self.shares.spend(shape(&path), self.cost(&path));
        self.tried.insert(path, None);
        Some(trial)
    }

    fn moves(&self, path: &Path) -> Vec<Move> {
        let step = |&(index, timing): &(usize, Timing)| Move {
            timing,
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
            let path = vec![(index, Timing::Together)];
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
        for (_, timing) in &path[1..] {
            let lesson = lessons.timings.entry(*timing).or_insert(1.0);
            *lesson = (*lesson * of_fault).min(3.0);
        }
        for &(index, _) in &path {
            let Candidate { one, aim, .. } = &self.candidates[index];
            for (lesson, factor) in [
                (lessons.faults.entry(one.action.name).or_insert(1.0), of_fault),
                (lessons.aims.entry(*aim).or_insert(1.0), of_aim),
            ] {
                *lesson = (*lesson * factor).min(3.0);
            }
            if let (Some(took), 1, Verdict::Pass) = (outcome.took, path.len(), outcome.verdict) {
                self.seconds.insert(
                    (one.action.name, one.victim.scope),
                    took.saturating_sub(one.lasts).as_secs_f64(),
                );
            }
        }
    }

    /// The untried trials: single moves, and passed trials with one more fault. A variant is open once its base
    /// has passed.
    fn open(&self) -> Vec<Path> {
        let is_new = |path: &Path| !self.tried.contains_key(path);
        let ours = (0..self.candidates.len()).filter(|index| self.candidates[*index].is_ours);
        let is_harmless = |outcome: &Outcome| outcome.verdict == Verdict::Pass;
        let has_passed = |base| self.alone(base).as_ref().is_some_and(is_harmless);
        let ours = ours.filter(|index| self.candidates[*index].base.is_none_or(has_passed));
        let mut open =
            Vec::from_iter(ours.map(|index| vec![(index, Timing::Together)]).filter(is_new));
        let first = |path: &Path| &self.candidates[path[0].0];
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
                    .flat_map(|&index| self.timings.iter().map(move |&timing| (index, timing)));
                let steps = steps.filter(|&(index, timing)| {
                    timing != Timing::Together || self.is_left(index, path)
                });
                open.extend(steps.map(|step| [&path[..], &[step]].concat()).filter(is_new));
            }
        }
        open
    }

    /// Whether the faults that `path` leaves standing spare this victim. A role moves to another member, but
    /// only while most members are up, and not away from a disk that hangs.
    fn is_left(&self, index: usize, path: &Path) -> bool {
        let healed = path.iter().rposition(|(_, timing)| *timing != Timing::Together);
        let standing = || path[healed.unwrap_or(0)..].iter().map(|step| &self.candidates[step.0]);
        let Candidate { one, aim, .. } = &self.candidates[index];
        let lacks_a_majority = |workload: &usize| {
            let down = standing().filter(|earlier| {
                let Move { action, victim, .. } = &earlier.one;
                let is_replaced = action.impact == Impact::Ends && victim.scope == Scope::Pod;
                // Two members that cannot reach each other have one vote between them.
                let is_cut = action.has_peer() && earlier.one.dose().is_none();
                let harms =
                    (action.impact.is_outage() && !is_replaced) || action.needs_disk() || is_cut;
                harms && self.aims[earlier.aim].workloads.contains(workload)
            });
            2 * down.count() >= self.members[*workload]
        };
        let is_role = matches!(one.victim.pick, Pick::Member { .. });
        let is_on_a_bad_disk = |earlier: &Candidate| {
            earlier.one.action.needs_disk() && earlier.one.action.impact != Impact::Ends
        };
        let is_taken = standing().any(|earlier| {
            earlier.aim == *aim && (is_a_place(&one.victim) || is_on_a_bad_disk(earlier))
        });
        !(is_taken || (is_role && self.aims[*aim].workloads.iter().any(lacks_a_majority)))
    }

    fn alone(&self, index: usize) -> Option<Outcome> {
        self.tried.get(&[(index, Timing::Together)][..]).copied().flatten()
    }

    fn weight(&self, path: &Path) -> usize {
        path.iter().map(|(index, _)| self.candidates[*index].one.weight()).sum()
    }

    fn cost(&self, path: &Path) -> f64 {
        path.iter().map(|(index, _)| self.seconds_of(&self.candidates[*index].one)).sum()
    }

    /// What a move is expected to add to its trial.
    pub fn seconds_of(&self, one: &Move) -> f64 {
        let timed = self.seconds.get(&(one.action.name, one.victim.scope));
        timed.copied().unwrap_or_else(|| odds::seconds(one)) + one.lasts.as_secs_f64()
    }

    fn score(&self, path: &Path) -> f64 {
        let lessons = &self.lessons[usize::from(self.weight(path) > 1)];
        let each = path.iter().enumerate().map(|(place, &(index, timing))| {
            let Candidate { one, aim, prior, base, .. } = &self.candidates[index];
            let learnt = [
                lessons.faults.get(&one.action.name),
                lessons.aims.get(aim),
                lessons.timings.get(&timing).filter(|_| place > 0),
            ];
            let near = self.alone(base.unwrap_or(index)).map_or(1.0, |alone| 0.5 + alone.closeness);
            prior
                * near
                * learnt.into_iter().flatten().product::<f64>()
                * if timing == Timing::AfterHeal { 0.05 } else { 1.0 }
        });
        let held = |(index, _): &(usize, Timing)| &self.aims[self.candidates[*index].aim].workloads;
        // Faults add up when they hit the same workload.
        let meet =
            held(&path[0]).iter().any(|one| path.iter().all(|step| held(step).contains(one)));
        let mean: f64 = each.map(|score| score.powf(1.0 / path.len() as f64)).product();
        mean * if meet || path.len() == 1 { 1.0 } else { 0.2 } / self.cost(path).sqrt()
    }
}
