//! Plays the drain of each node an eviction at a time, to see whether a budget stops it halfway.

use std::collections::BTreeMap;

use super::Rule;
use crate::audit::cluster::Controlled;
use crate::audit::objects::Meta;
use crate::audit::report::{Report, some_of};
use crate::audit::scheduler::{Obstacle, Requests, Scheduler, Want};
use crate::audit::survey::Survey;

/// Reports the drains that stall on a budget which covers the `ready` pods and allows `allowed` evictions.
pub fn apply<'a>(
    survey: &Survey<'a>,
    scheduler: &mut Scheduler<'a>,
    budget: &Meta,
    ready: &[usize],
    allowed: usize,
    report: &mut Report,
) {
    let cluster = survey.cluster;
    let mut by_node: BTreeMap<usize, Vec<(usize, usize)>> = BTreeMap::new();
    for &pod in ready {
        let is_evicted = |&at: &usize| {
            survey.group_of[at].is_some() && cluster.workloads[at].kind != Controlled::Kubelet
        };
        let (node, workload) = (cluster.pods[pod].node, cluster.pods[pod].workload);
        if let Some((node, workload)) = node.zip(workload.filter(is_evicted)) {
            by_node.entry(node).or_default().push((pod, workload));
        }
    }
    // Nobody expects to drain a cluster's only node.
    by_node.retain(|_, pods| pods.len() > allowed && cluster.nodes.len() > 1);
    let mut stalled: BTreeMap<_, (Obstacle, Vec<_>)> = BTreeMap::new();
    for (node, pods) in by_node {
        if let Some((workload, obstacle)) = stall(survey, scheduler, node, &pods, allowed) {
            let nodes = &mut stalled.entry(workload).or_insert((obstacle, Vec::new())).1;
            nodes.push(&cluster.nodes[node].metadata.name);
        }
        scheduler.reset();
    }
    for (at, (obstacle, nodes)) in stalled {
        let message = format!(
            "a drain of {} never ends: budget {} waits for an evicted pod, and {}",
            some_of(nodes),
            budget.name,
            obstacle.cause()
        );
        let workload = &cluster.workloads[at];
        // A cluster's autoscaler would add room.
        report
            .add(Rule::DrainStalls, &workload.id, &workload.meta, message)
            .warning_if(obstacle == Obstacle::Room)
            .caused_by(budget.id(obstacle.cause()));
    }
}

/// The workload whose pending pods use the budget up while the node still has one to evict.
fn stall<'a>(
    survey: &Survey<'a>,
    scheduler: &mut Scheduler<'a>,
    node: usize,
    pods: &[(usize, usize)],
    allowed: usize,
) -> Option<(usize, Obstacle)> {
    let cluster = survey.cluster;
    scheduler.cordon(node, &survey.residents[node]);
    let mut pending: Vec<Want> = Vec::new();
    for &(pod, workload) in &pods[..pods.len() - 1] {
        scheduler.evict(pod);
        let ties = cluster.ties_of(&cluster.workloads[workload], &cluster.pods[pod]);
        pending.push(Want { workload, count: 1, ties });
        let mut last = None;
        pending.retain(|want| {
            let left = scheduler.settle(vec![want.clone()], Requests::Respect).pop_first();
            left.inspect(|(at, (_, obstacle))| last = Some((*at, *obstacle))).is_some()
        });
        if pending.len() >= allowed {
            return last;
        }
    }
    None
}
