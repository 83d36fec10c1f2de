//! Finds the pods that may have caused a failure, and tells whether two failures share a cause.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{Hit, Map, Move, Promise, Workload, sentences};
use crate::model::history::{Cause, Impact, Record};
use crate::model::judge::ScenarioResult;

/// The pods that the faults in the hole hit, the likeliest culprit first.
pub fn suspects(
    map: &Map,
    promise: &Promise,
    (record, result): (&Record, &ScenarioResult),
    failed: &str,
) -> Vec<Hit> {
    let faults = record.faults.iter().filter(|one| one.step >= Some(promise.at));
    let faults: Vec<_> = faults.map(|one| one.fault.clone()).collect();
    let pods = record.pods_under(&faults);
    let has_failed = |target: &String| {
        let lost = result.targets.get(target).and_then(|one| one.totals.writes?.lost);
        failed.contains(&format!("\"{target}\"")) || lost > Some(0)
    };
    let is_restarted = |workload: &&Workload| {
        let name = format!("\"{}\"", workload.subject);
        faults.iter().any(|one| one.action.impact == Impact::Restart && one.victim == name)
    };
    let rolled = map.workloads.iter().filter(is_restarted).flat_map(|workload| &workload.pods);
    let mut all: Vec<_> = pods
        .into_iter()
        .chain(rolled.map(|pod| &pod.name))
        .filter_map(|pod| map.hit(pod))
        .collect();
    all.sort_by_key(|hit| {
        let workload = &map.workloads[hit.workload];
        Reverse((
            workload.targets.iter().any(has_failed),
            workload.flagged,
            workload.is_promised(promise),
        ))
    });
    all
}

/// The failed step and the workloads to blame: those that the faults name, or else all that were hit.
pub fn cause(map: &Map, failed: &str, trial: &[Move], hit: &[Hit]) -> Cause {
    let said = sentences(trial).join(" ");
    let is_named = |hit: &&Hit| {
        let workload = &map.workloads[hit.workload];
        let mut names = [workload.subject.to_string(), hit.pod.clone()]
            .into_iter()
            .chain(workload.leader.clone());
        names.any(|name| said.contains(&format!("\"{name}\"")))
    };
    let stem = |hit: &Hit| map.workloads[hit.workload].stem.clone();
    let mut workloads: BTreeSet<_> = hit.iter().filter(is_named).map(stem).collect();
    if workloads.is_empty() {
        workloads.extend(hit.iter().map(stem));
    }
    Cause { failed: failed.into(), workloads }
}

/// Whether `new` failed at the same step as `known`, and hit every workload that `known` blames.
pub fn explains(known: &Cause, new: &Cause) -> bool {
    known.failed == new.failed
        && known.workloads.is_subset(&new.workloads)
        && known.workloads.is_empty() == new.workloads.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::history::Fault;
    use crate::model::history::{Moment, PodState, ScenarioInfo};

    #[test]
    fn the_pods_at_the_far_end_of_a_link_are_suspects_too() {
        let all = ["a", "b", "c"].map(|node| PodState {
            name: format!("ns/on-{node}"),
            node: Some(node.into()),
            ..PodState::default()
        });
        let mut record = Record::new(0, ScenarioInfo::default());
        record.placements.push((Moment::Before, all.into()));
        for (peer, hit) in [("b", "ns/on-b"), ("ns/far", "ns/far")] {
            let (nodes, peers) = (vec!["a".into()], vec![peer.into()]);
            let (victim, pods) = Default::default();
            let cut =
                [Fault { id: 0, action: "cut-link".parse().unwrap(), victim, nodes, pods, peers }];
            assert_eq!(record.pods_under(&cut), ["ns/on-a", hit]);
        }
    }
}
