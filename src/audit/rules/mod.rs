//! The rules, a file for each thing that they look at.

mod budgets;
mod catalog;
mod drains;
mod drift;
mod guarantee;
mod placement;
mod quorums;
mod refused;
mod rollouts;
mod scheduling;
mod services;
mod spread;
mod storage;
mod stores;

pub use catalog::{Rule, Severity};
pub use stores::{StoreFinding, fatal_loss, store_findings};

use super::Stores;
use super::cluster::Unread;
use super::objects::WAIVER;
use super::report::Report;
use super::scheduler::Scheduler;
use super::survey::Survey;

impl Rule {
    /// The rules that need to query the stores.
    pub const OF_STORES: &[Rule] = {
        use Rule::*;
        &[
            KeyspaceReplication,
            RackNotZone,
            StreamReplication,
            StreamSharesZone,
            MinInSync,
            StandbyZones,
            RaftVoters,
        ]
    };

    /// The rule that has this name in reports and waivers.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|rule| rule.name() == name)
    }
}

/// Applies every rule but those that follow from a predicted loss.
pub fn apply<'a>(
    survey: &Survey<'a>,
    scheduler: &mut Scheduler<'a>,
    stores: Option<&Stores>,
    report: &mut Report,
) {
    use Rule::*;
    if !survey.has_pods() {
        let of_places = [SharedNode, SharedZone, QuorumOnOneNode, NoRoom, WebhookSinglePoint];
        for rules in [&of_places[..], &[PdbSpent, DrainStalls]] {
            report.skip(rules, "the input has no pods");
        }
    }
    if survey.has_nodes() {
        scheduling::apply(survey, scheduler, report);
    } else {
        let of_zones = [SharedZone, QuorumInOneZone, NoRoom, ZoneLabelMissing];
        for rules in [&of_zones[..], &[SpreadUnsatisfiable, RolloutBlocked, Pinned, DrainStalls]] {
            report.skip(rules, "the input has no nodes");
        }
    }
    placement::apply(survey, report);
    quorums::apply(survey, &mut scheduler.topology, report);
    spread::apply(survey, &mut scheduler.topology, report);
    storage::apply(survey, report);
    budgets::apply(survey, scheduler, report);
    services::apply(survey, report);
    rollouts::apply(survey, report);
    for Unread { id, meta, why } in &survey.cluster.unread {
        report.add(Unjudged, id, meta, why.clone()).folding();
    }
    drift::apply(survey.cluster, report);
    refused::apply(survey.cluster, report);
    match stores {
        Some(stores) => stores::apply(stores, report),
        None => report.skip(
            Rule::OF_STORES,
            "the stores were not asked, which takes a live cluster, store targets and --stores",
        ),
    }
    for workload in &survey.cluster.workloads {
        let waived =
            workload.meta.annotations.0.iter().filter_map(|(key, _)| key.strip_prefix(WAIVER));
        for name in waived.filter(|name| Rule::named(name).is_none()) {
            report.notes.push(format!("{} waives `{name}`, which is no rule", workload.id));
        }
    }
}
