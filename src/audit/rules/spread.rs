//! Rules about what keeps a workload's replicas apart.

use super::Rule;
use crate::audit::cluster::{Cluster, Workload};
use crate::audit::query::Query;
use crate::audit::report::{Report, some_of};
use crate::audit::survey::Survey;

/// An anti-affinity term or a spread constraint.
pub struct Separator<'a> {
    anti_affinity: bool,
    key: &'a str,
    hard: bool,
    query: Query<'a>,
    /// It matches the workload's own pods.
    pub works: bool,
}

/// Everything in a workload's template that is meant to keep pods apart.
pub fn separators<'a>(cluster: &'a Cluster, workload: &'a Workload) -> Vec<Separator<'a>> {
    let (spec, namespace, labels) =
        (workload.pod_spec(), &workload.meta.namespace, &workload.labels);
    let anti = &spec.affinity.pod_anti_affinity;
    let required = anti.required.iter().map(|term| (term, true));
    let preferred = anti.preferred.iter().map(|soft| (&soft.pod_affinity_term, false));
    let terms = required.chain(preferred).map(|(term, hard)| {
        (true, &term.topology_key, hard, Query::term(term, namespace, labels, &cluster.namespaces))
    });
    let spreads = spec.topology_spread_constraints.iter().map(|spread| {
        (false, &spread.topology_key, spread.is_hard(), Query::spread(spread, namespace, labels))
    });
    let all = terms.chain(spreads).map(|(anti_affinity, key, hard, query)| Separator {
        anti_affinity,
        key,
        hard,
        works: query.matches(namespace, labels),
        query,
    });
    all.collect()
}

pub fn apply(survey: &Survey, report: &mut Report) {
    for (at, workload) in survey.cluster.replicated() {
        let mut add = |rule, message| report.add(rule, &workload.id, &workload.meta, message);
        let all = separators(survey.cluster, workload);
        let spread = all.iter().any(|one| one.works);
        let held = all.iter().any(|one| one.works && one.hard)
            || workload.pod_spec().host_ports().next().is_some();
        if workload.replicas > 1 && !held {
            let (rule, what) = if spread {
                (Rule::SoftSpread, "only a preference")
            } else {
                (Rule::NoSpread, "nothing")
            };
            add(rule, format!("{what} keeps its {} replicas apart", workload.replicas));
        }
        for one in &all {
            let others = survey.templates.select(&one.query).filter(|other| *other != at);
            let others = some_of(others.map(|other| &survey.cluster.workloads[other].id));
            let kind = if one.anti_affinity { "anti-affinity" } else { "spread constraint" };
            let subject = format!("the selector of its {kind} on {}", one.key);
            // Keeping away from another workload is a fair use, if nothing is left unspread by it.
            let avoids =
                one.anti_affinity && !others.is_empty() && (spread || workload.replicas < 2);
            if !one.works && !avoids {
                add(Rule::SpreadSelectorMisses, format!("{subject} doesn't match its own pods"));
            } else if one.works && !others.is_empty() {
                add(Rule::SpreadSelectorTooWide, format!("{subject} also matches {others}"));
            }
        }
    }
}
