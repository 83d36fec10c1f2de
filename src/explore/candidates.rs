//! The single moves that a search may make, each with a first guess at how likely it is to break the promise.

use fastrand::Rng;

use super::aims::{self, FATAL, VictimCandidate};
use super::moves::{LONG, Severity};
use super::{AllowedFaults, Map, Move, Promise, moves, odds};
use crate::model::history::Impact;
use crate::plan::sentences::{Pick, Scope, Victim};
use crate::run::vocabulary;

pub struct Candidate {
    pub one: Move,
    pub aim: usize,
    pub prior: f64,
    /// This shard runs the trials that begin with this move.
    pub is_ours: bool,
    /// The audit expects it to take down a workload that the promise names.
    pub is_predicted_to_fail: bool,
    /// The candidate of which it is a longer or harsher form, and which must have passed first.
    pub base: Option<usize>,
}

/// `shard` is `(I, N)`.
pub fn all(
    aims: &[VictimCandidate],
    map: &Map,
    promise: &Promise,
    means: &AllowedFaults,
    rng: &mut Rng,
    shard: Option<(usize, usize)>,
) -> Vec<Candidate> {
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
                let one = Move::new(action, victim.clone());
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
                    base: None,
                });
            }
        }
    }
    promote_drains(&mut candidates, aims, map, promise);
    candidates.extend(variants(&candidates, aims.len()));
    candidates
}

/// A harsh form of each fault that has a dose, and for each victim a long form of its likeliest outage.
fn variants(usual: &[Candidate], aims: usize) -> Vec<Candidate> {
    let singles = || usual.iter().enumerate().filter(|(_, base)| base.one.weight() == 1);
    let harsh = singles().filter(|(_, base)| base.one.dose().is_some());
    let harsh =
        harsh.map(|(index, base)| (index, Move { severity: Severity::Harsh, ..base.one.clone() }));
    // A pod that was ended is replaced at once, so that fault has no length.
    let can_last = |one: &Move| {
        let impact = one.action.impact;
        impact.is_outage()
            && !one.destroys()
            && (impact != Impact::Ends || one.victim.scope > Scope::Pod)
    };
    let long = (0..aims).filter_map(|aim| {
        let outages = singles().filter(|(_, base)| base.aim == aim && can_last(&base.one));
        let (index, base) = outages.max_by(|a, b| a.1.prior.total_cmp(&b.1.prior))?;
        Some((index, Move { lasts: LONG, ..base.one.clone() }))
    });
    let variant = |(index, one): (usize, Move)| {
        let Candidate { aim, prior, is_ours, .. } = usual[index];
        Candidate {
            one,
            aim,
            prior: 0.7 * prior,
            is_ours,
            is_predicted_to_fail: false,
            base: Some(index),
        }
    };
    harsh.chain(long).map(variant).collect()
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

pub fn is_a_place(victim: &Victim) -> bool {
    matches!(victim.pick, Pick::Named(_) | Pick::Fullest(_) | Pick::HostOf(_))
}
