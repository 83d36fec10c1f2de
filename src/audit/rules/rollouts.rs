//! Rules about how a workload's pods are replaced, and how they stop.

use super::Rule;
use crate::audit::cluster::{Controlled, Workload};
use crate::audit::groups::Group;
use crate::audit::query::Query;
use crate::audit::report::Report;
use crate::audit::survey::Survey;

pub fn apply(survey: &Survey, report: &mut Report) {
    let cluster = survey.cluster;
    let services = cluster.services.iter().filter(|one| !one.spec.selector.is_empty());
    let queries = services.map(|one| Query::labelled(&one.metadata.namespace, &one.spec.selector));
    let mut serves = vec![false; cluster.workloads.len()];
    for query in std::collections::HashSet::<_>::from_iter(queries) {
        survey.templates.select(&query).for_each(|at| serves[at] = true);
    }
    for group in survey.groups.iter().filter(|group| group.replicas > 1) {
        for (at, workload) in group.members.iter().map(|&at| (at, &cluster.workloads[at])) {
            // Only a controller in the input shows these settings.
            if workload.inferred || workload.is_foreseen() || workload.kind == Controlled::Kubelet {
                continue;
            }
            takes_all(group, workload, report);
            if cluster.is_thin {
                let rules = [Rule::NoReadinessProbe, Rule::ShortGrace, Rule::VoterForgets];
                report.skip(&rules, "an earlier version's snapshot lacks what they read");
            } else if serves[at] || workload.kind == Controlled::StatefulSet {
                readiness(workload, report);
                grace(workload, report);
            }
        }
    }
}

fn takes_all(group: &Group, workload: &Workload, report: &mut Report) {
    let (spec, is_deployment) = (&workload.spec, workload.kind == Controlled::Deployment);
    let strategy = if is_deployment { &spec.strategy } else { &spec.update_strategy };
    let (gone, setting) = match (&*strategy.r#type, strategy.rolling_update.max_unavailable) {
        ("Recreate", _) => (workload.replicas, "the strategy Recreate"),
        ("OnDelete", _) | (_, None) => return,
        (_, Some(most)) => {
            (most.at_most(workload.replicas).min(workload.replicas), "maxUnavailable")
        }
    };
    if gone >= group.fatal().max(2) {
        let message = format!(
            "{setting} lets a rollout stop {gone} of its {} replicas at once",
            group.replicas
        );
        // Recreate is chosen for its pause, and a StatefulSet's setting takes a feature gate.
        let is_certain = is_deployment && strategy.r#type != "Recreate";
        report
            .add(Rule::RolloutTakesAll, &workload.id, &workload.meta, message)
            .warning_if(!is_certain);
    }
}

fn readiness(workload: &Workload, report: &mut Report) {
    let spec = workload.pod_spec();
    let mut containers = spec.containers.iter().chain(&spec.init_containers);
    let waits = containers.any(|one| one.readiness_probe.is_some() || one.startup_probe.is_some());
    if !waits && spec.readiness_gates.is_empty() && workload.spec.min_ready_seconds == 0 {
        let message = "it has no readiness probe, so a rollout or a drain takes the next pod while the last one still starts";
        report.add(Rule::NoReadinessProbe, &workload.id, &workload.meta, message.into());
    }
}

fn grace(workload: &Workload, report: &mut Report) {
    let spec = workload.pod_spec();
    let grace = spec.termination_grace_period_seconds.unwrap_or(30);
    let message = match spec.containers.iter().filter_map(|one| one.zonefall_sleeps).max() {
        _ if grace == 0 => {
            "its grace period is 0 s, so a pod is killed while it still gets requests".into()
        }
        Some(sleeps) if sleeps >= grace => format!(
            "its preStop hook sleeps {sleeps} s, which uses up its grace period of {grace} s"
        ),
        _ => return,
    };
    report.add(Rule::ShortGrace, &workload.id, &workload.meta, message);
}
