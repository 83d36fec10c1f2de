//! Settings of budgets, spreads and rollouts that the API server's validation refuses. A chart
//! renders them without complaint.

use super::Rule;
use crate::audit::cluster::{Cluster, Controlled, Workload};
use crate::audit::objects::{Budget, Count, Spread};
use crate::audit::query::Query;
use crate::audit::report::Report;

pub fn apply(cluster: &Cluster, report: &mut Report) {
    for budget in &cluster.budgets {
        if let Some(cause) = of_budget(budget) {
            let meta = &budget.metadata;
            report.add(Rule::Refused, &meta.id("PodDisruptionBudget"), meta, cause.into());
        }
    }
    for workload in cluster.workloads.iter().filter(|one| !one.inferred) {
        let spreads = &workload.pod_spec().topology_spread_constraints;
        if let Some(cause) = of_controller(workload).or_else(|| of_spreads(spreads)) {
            report.add(Rule::Refused, &workload.id, &workload.meta, cause.into());
        }
    }
}

/// Why a budget can't be created.
pub fn of_budget(budget: &Budget) -> Option<&'static str> {
    match (budget.spec.min_available, budget.spec.max_unavailable) {
        (Some(_), Some(_)) => Some("it sets both minAvailable and maxUnavailable"),
        (Some(Count::Percent(101..)), _) | (_, Some(Count::Percent(101..))) => {
            Some("its share is over 100%")
        }
        _ => None,
    }
}

fn of_controller(workload: &Workload) -> Option<&'static str> {
    let (spec, strategy) = (&workload.spec, &workload.spec.strategy);
    let bounds = [strategy.rolling_update.max_surge, strategy.rolling_update.max_unavailable];
    let is_zero = |bound: &Option<Count>| matches!(bound, Some(Count::Pods(0) | Count::Percent(0)));
    let selects =
        Query::new("", spec.selector.as_ref()).matches("", &spec.template.metadata.labels);
    if spec.selector.is_some() && !selects {
        Some("its selector doesn't match its template's labels")
    } else if workload.kind != Controlled::Deployment {
        None
    } else if strategy.r#type == "Recreate" && bounds.iter().any(Option::is_some) {
        Some("its strategy is Recreate, and also sets rollingUpdate")
    } else {
        bounds.iter().all(is_zero).then_some("its maxSurge and maxUnavailable are both 0")
    }
}

fn of_spreads(all: &[Spread]) -> Option<&'static str> {
    all.iter().enumerate().find_map(|(at, spread)| {
        let same = |other: &Spread| {
            (&other.topology_key, other.is_hard()) == (&spread.topology_key, spread.is_hard())
        };
        if spread.max_skew == 0 {
            Some("a spread constraint's maxSkew is not 1 or more")
        } else if spread.min_domains.is_some() && !spread.is_hard() {
            Some("a spread constraint sets minDomains with ScheduleAnyway")
        } else {
            let cause = "two spread constraints have the same topologyKey and whenUnsatisfiable";
            all[..at].iter().any(same).then_some(cause)
        }
    })
}
