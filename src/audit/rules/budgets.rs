//! Rules about disruption budgets.

use std::collections::{BTreeMap, BTreeSet};

use super::Rule;
use crate::audit::objects::{Budget, Count};
use crate::audit::query::Query;
use crate::audit::report::{Report, some_of};
use crate::audit::survey::Survey;
use crate::text::count;

/// The pods that a budget covers once all are healthy.
#[derive(Default)]
struct Cover {
    /// By workload.
    replicas: BTreeMap<usize, usize>,
    /// Pods of no workload.
    loose: usize,
}

pub fn apply(survey: &Survey, report: &mut Report) {
    let cluster = survey.cluster;
    let mut on_template = vec![Vec::new(); cluster.workloads.len()];
    let mut on_pod = vec![Vec::new(); cluster.pods.len()];
    for budget in &cluster.budgets {
        let meta = &budget.metadata;
        let query = Query::new(&meta.namespace, budget.spec.selector.as_ref());
        let mut cover = Cover::default();
        for pod in survey.pods.select(&query).filter(|&pod| !cluster.pods[pod].terminating) {
            on_pod[pod].push(meta.name.as_str());
            match cluster.pods[pod].workload {
                Some(workload) => *cover.replicas.entry(workload).or_default() += 1,
                None => cover.loose += 1,
            }
        }
        for workload in survey.templates.select(&query) {
            on_template[workload].push(meta.name.as_str());
            cover.replicas.insert(workload, cluster.workloads[workload].replicas);
        }
        judge(survey, budget, &cover, report);
    }
    for (at, workload) in cluster.replicated() {
        let mut add = |rule, message| report.add(rule, &workload.id, &workload.meta, message);
        let lists = || workload.pods.iter().map(|&pod| &on_pod[pod]).chain([&on_template[at]]);
        let overlapping: BTreeSet<_> =
            lists().filter(|budgets| budgets.len() > 1).flatten().collect();
        if !overlapping.is_empty() {
            let names = some_of(overlapping);
            add(
                Rule::PdbOverlap,
                format!("budgets {names} cover the same pod, so every eviction fails"),
            );
        }
        if workload.replicas > 1 && lists().all(Vec::is_empty) {
            add(
                Rule::PdbMissing,
                format!("a drain may take all {} of its pods at once", workload.replicas),
            );
        }
    }
}

fn judge(survey: &Survey, budget: &Budget, cover: &Cover, report: &mut Report) {
    let (meta, workloads) = (&budget.metadata, &survey.cluster.workloads);
    let id = meta.id("PodDisruptionBudget");
    if cover.replicas.is_empty() && cover.loose == 0 {
        return report.add(
            Rule::PdbSelectsNothing,
            &id,
            meta,
            "its selector matches no pod".into(),
        );
    }
    let healthy = cover.loose + cover.replicas.values().sum::<usize>();
    // The controller takes shares of its workloads' whole size, even if it covers part of one.
    let expected =
        cover.loose + cover.replicas.keys().map(|&at| workloads[at].replicas).sum::<usize>();
    let needed = match (budget.spec.max_unavailable, budget.spec.min_available) {
        (Some(spare), _) => expected.saturating_sub(Count::at_least(spare, expected)),
        (None, Some(least)) => least.at_least(expected),
        (None, None) => healthy,
    };
    let allowed = healthy.saturating_sub(needed);
    if allowed == 0 && healthy > 0 {
        let message =
            format!("it needs {needed} of its {}, so a drain never ends", count(healthy, "pod"));
        report.add(Rule::PdbBlocksDrain, &id, meta, message);
    }
    for (&at, &covered) in cover.replicas.iter().filter(|(at, _)| survey.quorum[**at]) {
        let (quorum, gone) = (&workloads[at], allowed.min(covered));
        if quorum.replicas.saturating_sub(gone) < quorum.majority() {
            let message = format!(
                "budget {} lets {gone} of its {} members go at once",
                meta.name, quorum.replicas
            );
            report.add(Rule::PdbBreaksQuorum, &quorum.id, &quorum.meta, message);
        }
    }
}
