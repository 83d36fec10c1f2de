//! Rules that ask where the scheduler could put a pod, with nothing lost.

use std::collections::HashMap;

use super::Rule;
use crate::audit::cluster::{Controlled, Workload};
use crate::audit::objects::Count;
use crate::audit::report::Report;
use crate::audit::scheduler::{Filter, Obstacle, Requests, Scheduler};
use crate::audit::survey::Survey;
use crate::model::text::count;

pub fn apply<'a>(survey: &Survey<'a>, scheduler: &mut Scheduler<'a>, report: &mut Report) {
    let cluster = survey.cluster;
    let wants = cluster.scheduled().flat_map(|(at, _)| survey.unplaced(at)).collect();
    for (at, (left, obstacle)) in scheduler.settle(wants, Requests::Ignore) {
        let workload = &cluster.workloads[at];
        let mut spreads = workload.pod_spec().topology_spread_constraints.iter();
        let is_absent = |key: &str| cluster.nodes.iter().all(|node| node.label(key).is_none());
        if let Some(spread) = spreads.find(|one| one.is_hard() && is_absent(&one.topology_key)) {
            let key = &spread.topology_key;
            let message =
                format!("its pods can't be placed: no node has {key}, which a hard spread needs");
            report.add(Rule::SpreadUnsatisfiable, &workload.id, &workload.meta, message).folding();
            continue;
        }
        let all = count(workload.replicas, "replica");
        let message = format!("{left} of its {all} can't be placed: {}", obstacle.cause());
        report.add(Rule::SpreadUnsatisfiable, &workload.id, &workload.meta, message);
    }
    // Every replica that can have a node now has one, as it will when a rollout starts.
    for (at, workload) in cluster.scheduled() {
        if workload.inferred && workload.kind == Controlled::Deployment {
            report.skip(&[Rule::RolloutBlocked], "some pods' controllers are not in the input");
        } else if must_surge(workload)
            && let Some(obstacle) = scheduler.surge(at)
        {
            let cause = obstacle.cause();
            let message =
                format!("no old pod may go first, and a new one can't be placed: {cause}");
            let preempts = obstacle == Obstacle::Room && survey.may_preempt(workload);
            report
                .add(Rule::RolloutBlocked, &workload.id, &workload.meta, message)
                .warning_if(preempts);
        }
    }
    scheduler.reset();
    choice_of_nodes(survey, scheduler, report);
}

/// Whether a rollout keeps every old pod until a new one is ready.
pub fn must_surge(workload: &Workload) -> bool {
    let strategy = &workload.spec.strategy;
    let or_default = |count: Option<Count>| count.unwrap_or(Count::Percent(25));
    // With no surge either, the controller lets one pod go after all.
    workload.kind == Controlled::Deployment
        && strategy.r#type != "Recreate"
        && workload.replicas > 0
        && or_default(strategy.rolling_update.max_unavailable).at_most(workload.replicas) == 0
        && or_default(strategy.rolling_update.max_surge).at_least(workload.replicas) > 0
}

fn choice_of_nodes<'a>(survey: &Survey<'a>, scheduler: &mut Scheduler<'a>, report: &mut Report) {
    let topology = &mut scheduler.topology;
    let mut zones_by_pool = HashMap::new();
    for (at, workload) in survey.cluster.scheduled() {
        // A rack is meant to stay in its zone.
        if survey.group_of[at].is_some_and(|group| survey.groups[group].pinned_apart) {
            continue;
        }
        let open = Filter::open_to(workload.pod_spec());
        let tolerated =
            topology.pool(Filter { tolerations: open.tolerations, ..Filter::default() });
        let chosen = topology.pool(open);
        let (nodes, all) = (topology.members(chosen), topology.members(tolerated).len());
        let zones = *zones_by_pool.entry(chosen).or_insert_with(|| survey.zones_of(nodes).len());
        let narrowed = (1..all).contains(&nodes.len());
        if narrowed && (nodes.len() <= workload.replicas || (zones == 1 && survey.zones.len() > 1))
        {
            let message = format!(
                "its node selector and affinity leave {} of {all} nodes, in {}, for {}",
                nodes.len(),
                count(zones, "zone"),
                count(workload.replicas, "replica")
            );
            report.add(Rule::Pinned, &workload.id, &workload.meta, message);
        }
    }
}
