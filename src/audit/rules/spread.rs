//! Rules about what keeps a workload's replicas apart.

use super::Rule;
use super::guarantee::{Guarantees, Most};
use crate::audit::cluster::{Cluster, Controlled, Workload};
use crate::audit::groups::Group;
use crate::audit::objects::Spread;
use crate::audit::query::Query;
use crate::audit::report::{Report, some_of};
use crate::audit::scheduler::Topology;
use crate::audit::survey::Survey;

/// An anti-affinity term or a spread constraint.
pub struct Separator<'a> {
    /// `None` for an anti-affinity term.
    pub spread: Option<&'a Spread>,
    pub key: &'a str,
    hard: bool,
    query: Query<'a>,
    /// The selector matches the workload's own pods.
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
        (None, &term.topology_key, hard, Query::term(term, namespace, labels, &cluster.namespaces))
    });
    let spreads = spec.topology_spread_constraints.iter().map(|spread| {
        (
            Some(spread),
            &spread.topology_key,
            spread.is_hard(),
            Query::spread(spread, namespace, labels),
        )
    });
    let all = terms.chain(spreads).map(|(spread, key, hard, query)| Separator {
        spread,
        key,
        hard,
        works: query.matches(namespace, labels),
        query,
    });
    all.collect()
}

pub fn apply<'a>(survey: &Survey<'a>, topology: &mut Topology<'a>, report: &mut Report) {
    let mut guarantees = Guarantees::default();
    for group in survey.groups.iter().filter(|one| survey.first(one).kind != Controlled::Kubelet) {
        for &at in &group.members {
            let workload = &survey.cluster.workloads[at];
            let mut all = separators(survey.cluster, workload);
            // A rack's rule may select only the other racks of its group, which also counts.
            for one in &mut all {
                let mut members = survey.members(group);
                one.works = members.any(|own| one.query.matches(&own.meta.namespace, &own.labels));
            }
            selectors(survey, group, workload, &all, report);
            let by_hand = group.pinned_apart || workload.placed_singly;
            if at == group.members[0] && group.replicas > 1 && !by_hand {
                let (spec, own) = (workload.pod_spec(), all.iter().filter(|one| one.works));
                let hard: Vec<_> = own.clone().filter(|one| one.hard).collect();
                if hard.is_empty() && spec.host_ports().next().is_none() {
                    unheld(survey, group, own.count() > 0, report);
                } else {
                    let most = most_together(survey, topology, &mut guarantees, group, &hard);
                    weak(survey, group, &most, report);
                }
            }
        }
    }
}

/// `hard` are the first member's rules. One holds the whole group apart only if every member has its like.
/// Any other holds just its own member, and each member may then bring its most to the same place.
fn most_together<'a>(
    survey: &Survey<'a>,
    topology: &mut Topology<'a>,
    guarantees: &mut Guarantees<'a>,
    group: &Group,
    hard: &[&Separator<'a>],
) -> Most<'a> {
    let mut most = |of: &'a Workload, rules: &[&Separator<'a>], pods| {
        guarantees.most(survey, topology, of.pod_spec(), rules, pods)
    };
    if group.members.len() == 1 {
        return most(survey.first(group), hard, group.replicas);
    }
    let members =
        Vec::from_iter(survey.members(group).map(|one| (one, separators(survey.cluster, one))));
    let is_shared = |rule: &&Separator| {
        members.iter().all(|(member, its)| {
            let others = || survey.members(group).filter(|other| other.id != member.id);
            let selects_others = |one: &Separator| {
                others().all(|other| one.query.matches(&other.meta.namespace, &other.labels))
            };
            its.iter().any(|one| one.hard && one.key == rule.key && selects_others(one))
        })
    };
    let whole = most(
        survey.first(group),
        &Vec::from_iter(hard.iter().copied().filter(is_shared)),
        group.replicas,
    );
    let (mut on_node, mut in_zone) = (0, 0);
    for (member, its) in &members {
        let own = most(
            member,
            &Vec::from_iter(its.iter().filter(|one| one.hard && one.works)),
            member.replicas,
        );
        (on_node, in_zone) =
            (on_node + own.on_node, in_zone + own.in_zone.unwrap_or(member.replicas));
    }
    Most {
        on_node: whole.on_node.min(on_node),
        in_zone: whole.in_zone.map(|pods| pods.min(in_zone)),
        ..whole
    }
}

fn unheld(survey: &Survey, group: &Group, preferred: bool, report: &mut Report) {
    let (rule, what) = if preferred {
        (Rule::SoftSpread, "only a preference")
    } else {
        (Rule::NoSpread, "nothing")
    };
    survey.report(
        report,
        rule,
        group,
        format!("{what} keeps its {} replicas apart", group.replicas),
    );
}

fn weak(survey: &Survey, group: &Group, most: &Most, report: &mut Report) {
    // A quorum of two always has half of its members in one place, so one pod is never a finding.
    let fatal = group.fatal().max(2);
    let (pods, place) = match most.in_zone {
        _ if most.on_node >= fatal => (most.on_node, "onto one node"),
        Some(pods) if pods >= fatal => (pods, "into one zone"),
        _ => return,
    };
    let mut message =
        format!("its hard rules let {pods} of its {} replicas {place}", group.replicas);
    if let Some(key) = most.absent_key {
        message += &format!(", as an anti-affinity binds nothing on a node that lacks {key}");
    }
    survey.report(report, Rule::WeakSpread, group, message);
}

fn selectors<'a>(
    survey: &Survey<'a>,
    group: &Group,
    workload: &Workload,
    all: &[Separator<'a>],
    report: &mut Report,
) {
    let spread = group.pinned_apart || all.iter().any(|one| one.works);
    let held = group.pinned_apart || all.iter().any(|one| one.works && one.hard);
    let alone = group.replicas < 2 && workload.floor.is_none();
    for one in all {
        let others = survey.templates.select(&one.query).filter(|at| !group.members.contains(at));
        let others = some_of(others.map(|other| &survey.cluster.workloads[other].id));
        let kind = if one.spread.is_none() { "anti-affinity" } else { "spread constraint" };
        let subject = format!("the selector of its {kind} on {}", one.key);
        // Anti-affinity to another workload is valid, as long as some rule spreads this one.
        let avoids = one.spread.is_none() && !others.is_empty();
        if !(one.works || alone || (avoids && spread)) {
            let message = format!("{subject} doesn't match its own pods");
            let certain =
                one.hard && !held && !avoids && group.replicas > 1 && !workload.is_foreseen();
            let finding =
                report.add(Rule::SpreadSelectorMisses, &workload.id, &workload.meta, message);
            finding.warning_if(!certain);
        } else if one.works && !others.is_empty() && (one.hard || !alone) {
            let message = format!("{subject} also matches {others}");
            report.add(Rule::SpreadSelectorTooWide, &workload.id, &workload.meta, message);
        }
    }
}
