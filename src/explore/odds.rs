//! Heuristics that order the trials: how likely a fault is to break a promise, how long it takes, and how
//! near a trial came to failing. They never affect a verdict.

use std::time::Duration;

use super::{Move, Promise};
use crate::model::checks::Availability;
use crate::model::history::Millis;
use crate::model::judge::{ScenarioResult, Totals};
use crate::plan::faults::{Data, FaultType};
use crate::plan::sentences::{Scope, Topic};

/// What the cheapest trial takes: its agents, a baseline, a window and the clean-up.
pub const QUICKEST: Duration = Duration::from_secs(30);

/// How likely this fault is to break the promise, relative to other faults.
pub fn of(action: &'static FaultType, promise: &Promise) -> f64 {
    let [serving, data, speed] = action.odds;
    let each = promise.claims().map(|claim| match claim.nature.topic {
        Topic::Data => data,
        Topic::Speed(..) => speed,
        Topic::Serving(..) | Topic::Cluster | Topic::Chart => serving,
    });
    let (sum, count) = each.fold((0.0, 0.0), |(sum, count), odds| (sum + odds, count + 1.0));
    sum / f64::max(count, 1.0)
}

/// What a trial of this move takes, in seconds, until one has been timed. Kubernetes needs most of
/// a minute to notice a lost node, and a stack that has lost data is deployed again.
pub fn seconds(one: &Move) -> f64 {
    match one.victim.scope {
        _ if one.action.is_rollout() => 45.0,
        Scope::Pod => QUICKEST.as_secs_f64(),
        _ if one.action.data == Data::Erased => 240.0,
        _ if one.action.impact.is_outage() => 100.0,
        _ => 45.0,
    }
}

/// How near a trial that passed came to failing, from 0 to 1.
pub fn closeness(promise: &Promise, result: &ScenarioResult) -> f64 {
    let each = promise.claims().map(|claim| match &claim.nature.topic {
        Topic::Serving(target, claim) => {
            result.targets.get(target).map_or(0.0, |target| used(*claim, &target.totals))
        }
        Topic::Speed(target, within_ms) => {
            let seen = result.targets.get(target).and_then(|one| one.latency_ms);
            seen.map_or(0.0, |latency| latency.p90 / (*within_ms).max(1) as f64)
        }
        // A write with an unknown outcome was in flight when something broke, which is a near miss.
        _ => {
            let mut writes = result.targets.values().filter_map(|target| target.totals.writes);
            if writes.any(|writes| writes.unknown > 0) { 0.25 } else { 0.0 }
        }
    });
    each.fold(0.0, f64::max).min(1.0)
}

/// The fraction of the claim's error budget that a target used.
fn used(claim: Availability, totals: &Totals) -> f64 {
    let share = |used: Millis, allowed: Millis| used as f64 / allowed.max(1) as f64;
    let failed = totals.failed as f64 / totals.probes.max(1) as f64;
    match claim {
        Availability::DownAtMost(limit) => share(totals.down_ms, limit),
        Availability::DegradedAtMost(limit) => share(totals.degraded_ms, limit),
        Availability::RecoversWithin(limit) => share(totals.recovery_ms.unwrap_or(0), limit),
        Availability::AtLeast(percent) => failed * 100.0 / (100.0 - percent).max(0.001),
        _ => failed,
    }
}
