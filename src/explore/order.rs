//! Which trial comes next. The same map, seed and outcomes always give the same order.

use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexMap;

use super::aims::{self, FATAL, VictimCandidate};
use super::{AllowedFaults, Map, Move, Promise, moves, odds};
use crate::cluster::error::BadInput;
use crate::model::history::{Explored, Impact};
use crate::model::judge::Verdict;
use crate::plan::sentences::{Pick, Scope, Victim};
use crate::run::vocabulary;

/// How a trial went.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub verdict: Verdict,
    pub closeness: f64,
    /// `None` if it was not played.
    pub took: Option<Duration>,
}

struct Candidate {
    one: Move,
    aim: usize,
    prior: f64,
    /// This shard runs the trials that begin with this move.
    is_ours: bool,
    /// The audit expects it to take down a workload that the promise names.
    is_predicted_to_fail: bool,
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
        let mut candidates = Vec::new();
        for (index, aim @ VictimCandidate { victim, stake, .. }) in aims.iter().enumerate() {
            let weight = moves::weight(victim);
            for &(action, scope) in &means.faults {
                if scope == victim.scope
                    && promise.takes(action)
                    && aim.suits(action, map, promise, means)
                    && weight <= means.zones
                    && (weight == 1 || !action.has_peer())
                {
                    let one = Move { action, victim: victim.clone(), after_heal: false };
                    // Seeded jitter breaks ties between trials with similar scores.
                    let prior = stake * odds::of(action, promise) * (0.9 + 0.2 * rng.f64());
                    let is_ours = shard.is_none_or(|(i, n)| lot(&one) % n == i - 1);
                    let is_predicted_to_fail = weight == 1 && *stake >= FATAL;
                    candidates.push(Candidate {
                        one,
                        aim: index,
                        prior,
                        is_ours,
                        is_predicted_to_fail,
                    });
                }
            }
        }
        if candidates.is_empty() {
            return Err(promise.nothing_fits());
        }
        promote_drains(&mut candidates, &aims, map, promise);
        let heals: &[bool] = if means.zones >= promise.most { &[false, true] } else { &[true] };
        let (tried, lessons, seconds) = Default::default();
        Ok(Self { aims, alike, candidates, most: promise.most, heals, tried, lessons, seconds })
    }

    /// Whether the audit expects one of the trials to fail.
    pub fn has_a_lead(&self) -> bool {
        self.candidates.iter().any(|candidate| candidate.is_ours && candidate.is_predicted_to_fail)
    }

    /// The history event that lists the planned trials.
    pub fn planned(&self) -> Explored {
        let ours = || self.candidates.iter().filter(|candidate| candidate.is_ours);
        let singles = |all: &mut dyn Iterator<Item = &Candidate>| {
            all.filter(|candidate| candidate.one.weight() == 1).count() as u64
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
        let fits = self.open().into_iter().filter(|path| self.cost(path) <= within.as_secs_f64());
        let (_, path) =
            fits.map(|path| (self.score(&path), path)).max_by(|a, b| a.0.total_cmp(&b.0))?;
        let step = |&(index, after_heal): &(usize, bool)| Move {
            after_heal,
            ..self.candidates[index].one.clone()
        };
        let trial = path.iter().map(step).collect();
        self.tried.insert(path, None);
        Some(trial)
    }

    pub fn is_exhausted(&self) -> bool {
        self.open().is_empty()
    }

    /// Updates the scores and the time estimates with the latest trial's outcome.
    pub fn learn(&mut self, outcome: Outcome) {
        let Some((path, known)) = self.tried.last_mut() else { return };
        *known = Some(outcome);
        let path = path.clone();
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
                self.seconds.insert((one.action.name, one.victim.scope), took.as_secs_f64());
            }
        }
    }

    /// The untried trials. Single faults and predicted failures come first; then come moves with several
    /// victims, and passed trials extended by one more fault.
    fn open(&self) -> Vec<Path> {
        let is_new = |path: &Path| !self.tried.contains_key(path);
        let ours = (0..self.candidates.len()).filter(|index| self.candidates[*index].is_ours);
        let lone = ours.map(|index| vec![(index, false)]).filter(is_new);
        let is_early =
            |path: &Path| self.weight(path) == 1 || self.candidates[path[0].0].is_predicted_to_fail;
        let (early, mut rest): (Vec<_>, Vec<_>) = lone.partition(is_early);
        if !early.is_empty() {
            return early;
        }
        let is_harmless = |outcome: &Outcome| outcome.verdict == Verdict::Pass;
        let mut additions = Vec::from_iter(0..self.candidates.len());
        additions.retain(|&index| {
            self.candidates[index].one.weight() == 1
                && self.alone(index).as_ref().is_none_or(is_harmless)
        });
        for (path, outcome) in &self.tried {
            let may_grow = self.weight(path) == path.len() && path.len() < self.most;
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
            timed.copied().unwrap_or_else(|| odds::seconds(one))
        });
        each.sum()
    }

    fn score(&self, path: &Path) -> f64 {
        let lessons = &self.lessons[usize::from(self.weight(path) > 1)];
        let each = path.iter().map(|&(index, after_heal)| {
            let Candidate { one, aim, prior, .. } = &self.candidates[index];
            let learnt = [lessons.faults.get(&one.action.name), lessons.aims.get(aim)];
            let near = self.alone(index).map_or(1.0, |alone| 0.5 + alone.closeness);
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

/// Draining one node cannot expose a missing disruption budget, so this promotes one multi-node drain for
/// each promised workload that lacks a budget.
fn promote_drains(
    candidates: &mut [Candidate],
    aims: &[VictimCandidate],
    map: &Map,
    promise: &Promise,
) {
    let exposed = map.workloads.iter().enumerate();
    for (index, _) in exposed.filter(|(_, one)| one.lacks_budget && one.is_promised(promise)) {
        let drains =
            candidates.iter_mut().filter(|candidate| candidate.one.action.impact == Impact::Evicts);
        let fits =
            drains.filter_map(|one| Some((aims::drain_fit(map, &aims[one.aim], index)?, one)));
        if let Some((_, best)) = fits.max_by(|a, b| a.0.cmp(&b.0)) {
            (best.is_predicted_to_fail, best.prior) =
                (true, FATAL * odds::of(best.one.action, promise));
        }
    }
}

/// Hashes a move to choose its shard. Each shard has its own cluster, where a name may hold other pods, so
/// all trials of one fault on named victims go to one shard and no kind of victim is missed.
fn lot(Move { action, victim, .. }: &Move) -> usize {
    let role = if is_a_place(victim) { String::new() } else { moves::words(victim) };
    let fault = vocabulary().faults.iter().position(|one| one == action).unwrap_or(0);
    fault + victim.scope as usize + role.bytes().map(usize::from).sum::<usize>()
}

fn is_a_place(victim: &Victim) -> bool {
    matches!(victim.pick, Pick::Named(_) | Pick::Fullest(_))
}
