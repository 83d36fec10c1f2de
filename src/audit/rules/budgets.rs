//! Rules about disruption budgets.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use indexmap::IndexMap;

use super::{Rule, drains, refused};
use crate::audit::cluster::{Controlled, Workload};
use crate::audit::objects::{Budget, Count};
use crate::audit::operators;
use crate::audit::query::{Index, Query};
use crate::audit::report::{Report, some_of, some_of_all};
use crate::audit::scheduler::Scheduler;
use crate::audit::survey::Survey;
use crate::model::text::count;

/// The pods that a budget covers.
struct Cover<'a, 's> {
    survey: &'s Survey<'a>,
    budget: &'a Budget,
    /// How many pods of each workload the budget covers when all are healthy.
    replicas: BTreeMap<usize, usize>,
    /// The number of covered pods that belong to no workload.
    loose: usize,
    /// The ready pods, as indices into the cluster's pods.
    ready: Vec<usize>,
    /// Some pod is on a node, and is not ready.
    has_unready: bool,
}

pub fn apply<'a>(survey: &Survey<'a>, scheduler: &mut Scheduler<'a>, report: &mut Report) {
    let cluster = survey.cluster;
    let chores = Index::new(cluster.chores.iter().map(|one| (&*one.namespace, &*one.labels)));
    let mut on_template = vec![Vec::new(); cluster.workloads.len()];
    let mut on_pod = vec![Vec::new(); cluster.pods.len()];
    let mut idle = Vec::new();
    // Budgets with one selector cover the same pods, so those are found once.
    let mut by_selector: IndexMap<_, Vec<&Budget>> = IndexMap::new();
    for budget in &cluster.budgets {
        by_selector
            .entry(Query::new(&budget.metadata.namespace, budget.spec.selector.as_ref()))
            .or_default()
            .push(budget);
    }
    for (selector, (query, budgets)) in by_selector.iter().enumerate() {
        let budget = budgets[0];
        let mut cover = Cover {
            survey,
            budget,
            replicas: BTreeMap::new(),
            loose: 0,
            ready: vec![],
            has_unready: false,
        };
        for pod in survey.pods.select(query).filter(|&pod| !cluster.pods[pod].terminating) {
            on_pod[pod].push(selector);
            cover.ready.extend(cluster.pods[pod].ready.then_some(pod));
            cover.has_unready |=
                !cluster.pods[pod].ready && !cluster.pods[pod].node_name.is_empty();
            match cluster.pods[pod].workload {
                Some(workload) => *cover.replicas.entry(workload).or_default() += 1,
                None => cover.loose += 1,
            }
        }
        for workload in survey.templates.select(query) {
            on_template[workload].push(selector);
            cover.replicas.insert(workload, cluster.workloads[workload].replicas);
        }
        let chores: Vec<_> = chores.select(query).collect();
        if cover.replicas.is_empty() && cover.loose == 0 {
            idle.extend(budgets.iter().copied().filter(|_| chores.is_empty()));
            continue;
        }
        // Of several budgets that say the same, one is judged. That they overlap is the error.
        let mut judged = HashSet::new();
        for budget in budgets
            .iter()
            .filter(|one| refused::of_budget(one).is_none() && judged.insert(&one.spec))
        {
            cover.budget = budget;
            cover.unscaled(&chores, report);
            cover.drains(scheduler, report);
            cover.quorums(report);
        }
    }

    let mut unprotected = BTreeSet::new();
    for group in survey.groups.iter().filter(|one| survey.first(one).kind != Controlled::Kubelet) {
        let lists = || {
            let pods = survey.members(group).flat_map(|one| &one.pods).map(|&pod| &on_pod[pod]);
            pods.chain(group.members.iter().map(|&at| &on_template[at]))
        };
        let size =
            |selectors: &[usize]| selectors.iter().map(|&at| by_selector[at].len()).sum::<usize>();
        let overlapping: BTreeSet<_> =
            lists().filter(|selectors| size(selectors) > 1).flatten().copied().collect();
        if !overlapping.is_empty() {
            let first = overlapping
                .iter()
                .flat_map(|&at| by_selector[at].iter().take(3))
                .map(|one| &one.metadata.name);
            let names = some_of_all(BTreeSet::from_iter(first), size(&Vec::from_iter(overlapping)));
            let message = format!("budgets {names} cover the same pod, so every eviction fails");
            survey.report(report, Rule::PdbOverlap, group, message).folding();
        }
        if group.replicas > 1 && lists().all(Vec::is_empty) && !survey.first(group).budgeted {
            let message = format!("a drain may take all {} of its pods at once", group.replicas);
            survey.report(report, Rule::PdbMissing, group, message);
            unprotected.extend((!survey.first(group).is_foreseen()).then(|| group.meta.key()));
        }
    }
    for Budget { metadata: meta, .. } in idle {
        let names = [Some(&*meta.name), meta.name.strip_suffix("-pdb")];
        let meant =
            names.iter().flatten().any(|name| unprotected.contains(&(&meta.namespace, name)));
        let (id, message) = (meta.id("PodDisruptionBudget"), "its selector matches no pod".into());
        report.add(Rule::PdbSelectsNothing, &id, meta, message).warning_if(!meant);
    }
}

impl<'a> Cover<'a, '_> {
    fn workloads(&self) -> impl Iterator<Item = (&'a Workload, usize)> {
        self.replicas.iter().map(|(&at, &covered)| (&self.survey.cluster.workloads[at], covered))
    }

    /// How many pods the budget covers and how many it requires, if each workload has this size.
    fn sum(&self, size: impl Fn(&Workload) -> usize) -> (usize, usize) {
        let covered =
            self.workloads().map(|(workload, covered)| match covered == workload.replicas {
                true => size(workload),
                false => covered,
            });
        let healthy = self.loose + covered.sum::<usize>();
        // The disruption controller counts a workload's full scale, even if the budget covers only part.
        let expected = self.workloads().map(|(one, _)| size(one)).sum::<usize>();
        let needed = match (self.budget.spec.max_unavailable, self.budget.spec.min_available) {
            // Pods with no controller have no scale to compute from, so none may be evicted.
            (Some(_), _) | (_, Some(Count::Percent(_))) if self.replicas.is_empty() => healthy,
            (Some(spare), _) => expected.saturating_sub(spare.at_least(expected)),
            (None, Some(least)) => least.at_least(expected),
            (None, None) => healthy,
        };
        (healthy, needed)
    }

    /// For `maxUnavailable` or a percentage, the disruption controller needs the scale of each pod's owner. A
    /// Job or a DaemonSet has none, so the budget then allows no eviction.
    fn unscaled(&self, chores: &[usize], report: &mut Report) {
        let (spec, meta) = (&self.budget.spec, &self.budget.metadata);
        if spec.max_unavailable.is_none() && !matches!(spec.min_available, Some(Count::Percent(_)))
        {
            return;
        }
        let chores = chores.iter().map(|&at| &self.survey.cluster.chores[at]);
        let daemons = self.workloads().filter(|(one, _)| one.kind == Controlled::DaemonSet);
        let all =
            chores.map(|one| (&one.id, one.has_pod)).chain(daemons.map(|(one, _)| (&one.id, true)));
        let all: BTreeMap<_, _> = all.collect();
        // A drain leaves a DaemonSet's own pods alone.
        if !all.is_empty() && self.workloads().any(|(one, _)| one.kind != Controlled::DaemonSet) {
            let names = some_of(all.keys());
            let message = format!("it refuses every eviction while a pod of {names} exists");
            let finding =
                report.add(Rule::PdbCoversUnscaled, &meta.id("PodDisruptionBudget"), meta, message);
            finding.warning_if(!all.values().any(|exists| *exists)).touching(all.into_keys());
        }
    }

    fn drains(&self, scheduler: &mut Scheduler<'a>, report: &mut Report) {
        let is_evicted = |one: &Workload| {
            ![Controlled::DaemonSet, Controlled::Kubelet].contains(&one.kind)
                && !operators::lifts_budget(&one.labels)
        };
        if self.loose == 0 && !self.workloads().any(|(one, _)| is_evicted(one)) {
            return;
        }
        let meta = &self.budget.metadata;
        let id = meta.id("PodDisruptionBudget");
        let (healthy, needed) = self.sum(|one| one.replicas);
        let (fewest, needed_then) =
            self.sum(|one| one.floor.unwrap_or(one.replicas).min(one.replicas));
        let ready = self.ready.len();
        let keeps_unready =
            self.has_unready && self.budget.spec.unhealthy_pod_eviction_policy != "AlwaysAllow";
        if healthy == 0 {
            return;
        }
        if needed >= healthy {
            // A budget for one role, such as the primary, holds only until that role has moved.
            let of_role = || self.workloads().filter(|(one, covered)| *covered < one.replicas);
            if !of_role().any(|(one, _)| operators::switches_over(&one.labels)) {
                let managed = meta.controller().is_some()
                    && self.workloads().all(|(one, _)| one.replicas > 1);
                // An operator that makes pods itself may also make their budget, and lift it for a drain.
                let managed = managed
                    || self.workloads().any(|(one, _)| {
                        one.kind == Controlled::Operator
                            && one.inferred
                            && meta.controller().is_none()
                            && meta.name == one.meta.name
                    });
                let all = count(healthy, "pod");
                let message = format!("it needs {needed} of its {all}, so a drain never ends");
                let finding = report.add(Rule::PdbBlocksDrain, &id, meta, message);
                finding.warning_if(managed || of_role().count() > 0);
            }
        } else if needed_then >= fewest {
            let all = count(fewest, "pod");
            let message =
                format!("an autoscaler may leave it {all}, of which it needs {needed_then}");
            report.add(Rule::PdbBlocksDrain, &id, meta, message).warning_if(true);
        } else if (1..=needed).contains(&ready) || (ready < needed && keeps_unready) {
            let message = format!(
                "only {ready} of its {healthy} pods are ready and it needs {needed}, so a drain must wait"
            );
            report.add(Rule::PdbSpent, &id, meta, message);
        }
        if let Some(allowed @ 1..) = ready.checked_sub(needed) {
            drains::apply(self.survey, scheduler, meta, &self.ready, allowed, report);
        }
    }

    fn quorums(&self, report: &mut Report) {
        let (healthy, needed) = self.sum(|one| one.replicas);
        let mut groups: BTreeMap<_, usize> = BTreeMap::new();
        for (&at, covered) in &self.replicas {
            self.survey.group_of[at]
                .into_iter()
                .for_each(|at| *groups.entry(at).or_default() += covered);
        }
        for (at, covered) in groups {
            let (group, gone) =
                (&self.survey.groups[at], healthy.saturating_sub(needed).min(covered));
            if group.quorum && gone >= group.fatal() {
                let message = format!(
                    "budget {} lets {gone} of its {} members go at once",
                    self.budget.metadata.name, group.replicas
                );
                self.survey
                    .report(report, Rule::PdbBreaksQuorum, group, message)
                    .caused_by(self.budget.metadata.id(""));
            }
        }
    }
}
