//! Chooses the zones or nodes to try, one from each class. Two places are in the same class if they hold the
//! same number of pods of the same workloads.
//!
//! Pods move during a search, and a fault on a node that they have left would pass and prove nothing. So each
//! promised workload is targeted by role, unless the named places are sure to include one of its pods.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::aims::{FATAL, VictimCandidate, one_of, weight};
use super::moves::words;
use super::{Map, Promise};
use crate::plan::sentences::{Pick, Scope, Victim};

/// The pods of one workload in one zone or node.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Share {
    workload: usize,
    pods: usize,
    is_fatal: bool,
    /// Its first pod there, if no member stands for another.
    member: Option<String>,
}

/// The zones or nodes, grouped by what they hold.
type Kinds<'a> = BTreeMap<Vec<Share>, Vec<&'a str>>;

pub fn aims(
    map: &Map,
    promise: &Promise,
    scope: Scope,
    rng: &mut Rng,
    alike: &mut Vec<String>,
) -> Vec<VictimCandidate> {
    let (kinds, mut aims) = (kinds(map, scope), Vec::new());
    let by_role = |workload: usize| Pick::Fullest(map.workloads[workload].subject.clone());
    let is_promised = |workload: usize| map.workloads[workload].is_promised(promise);
    for (held, places) in &kinds {
        // This place holds only a leader or a follower, and those roles have their own trials.
        if matches!(&held[..], [only] if map.workloads[only.workload].leader.is_some() && !only.is_fatal)
        {
            continue;
        }
        let names = places.iter().map(|place| Pick::Named(place.to_string()));
        let leads_here = |share: &&Share| {
            let rivals = |one: &&Share| one.workload == share.workload && one.pods >= share.pods;
            is_promised(share.workload) && kinds.keys().flatten().filter(rivals).count() == 1
        };
        let pick = match held.iter().find(leads_here) {
            Some(share) => {
                let say = |pick| words(&Victim { scope, pick });
                let like = |name| format!("{} is like {}", say(name), say(by_role(share.workload)));
                alike.extend(names.filter(|_| places.len() > 1).map(like));
                Some(by_role(share.workload))
            }
            None => one_of(names.collect(), scope, rng, alike),
        };
        aims.extend(pick.map(|pick| VictimCandidate {
            victim: Victim { scope, pick },
            stake: stake(map, promise, held),
            workloads: held.iter().map(|share| share.workload).collect(),
        }));
    }
    let named = aims.iter().filter(|aim| matches!(aim.victim.pick, Pick::Named(_))).count();
    for (index, workload) in map.workloads.iter().enumerate() {
        let without = kinds.iter().filter(|(held, _)| held.iter().all(|one| one.workload != index));
        let may_escape = without.map(|(_, places)| places.len()).sum::<usize>() >= named;
        let is_followed =
            workload.leader.is_some() || aims.iter().any(|aim| aim.victim.pick == by_role(index));
        if is_promised(index) && may_escape && !is_followed {
            // The stake is low because this repeats another trial until the pods move.
            let stake = 0.3 * weight(workload, promise);
            aims.push(VictimCandidate {
                victim: Victim { scope, pick: by_role(index) },
                stake,
                workloads: vec![index],
            });
        }
    }
    aims
}

fn kinds(map: &Map, scope: Scope) -> Kinds<'_> {
    let mut kinds = Kinds::new();
    for place in map.places(scope) {
        let nodes = map.nodes_in(scope, place);
        let held = map.workloads.iter().enumerate().filter_map(|(index, workload)| {
            let mut here = workload.pods.iter().filter(|pod| nodes.contains(&&*pod.node));
            let pods = here.clone().count();
            let member =
                here.next().filter(|_| workload.has_unknown_roles).map(|pod| pod.name.clone());
            let is_fatal = pods == workload.pods.len() || workload.fatal.contains(place);
            (pods > 0).then_some(Share { workload: index, pods, is_fatal, member })
        });
        kinds.entry(held.collect()).or_default().push(place);
    }
    kinds
}

fn stake(map: &Map, promise: &Promise, held: &[Share]) -> f64 {
    let stakes = held.iter().map(|share| {
        let workload = &map.workloads[share.workload];
        let part = share.pods as f64 / workload.pods.len() as f64;
        weight(workload, promise) * if share.is_fatal { FATAL } else { 0.5 + 1.5 * part }
    });
    let (top, sum) = stakes.fold((0.02, 0.0), |(top, sum), one: f64| (one.max(top), sum + one));
    top + 0.2 * sum
}
