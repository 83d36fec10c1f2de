//! Takes away each zone and each node in turn, and tries to place their pods again.

use std::collections::{BTreeMap, BTreeSet};

use super::Departure;
use super::cluster::{Controlled, Pod};
use super::report::{Domain, Loss, Report, Row, some_of};
use super::rules::Rule;
use super::scheduler::{Obstacle, Requests, Scheduler, Want};
use super::survey::Survey;
use crate::model::text::count;

const LINGERS: &str = "a StatefulSet makes no new pod while the old one is Terminating";

/// A workload before any loss.
struct Standing<'a> {
    ready: usize,
    placed: usize,
    unplaced: Vec<Want<'a>>,
}

struct Prediction<'a, 's> {
    survey: &'s Survey<'a>,
    scheduler: &'s mut Scheduler<'a>,
    /// Indexed by workload.
    standings: Vec<Standing<'a>>,
    /// The number of ready pods in each group.
    ready: Vec<usize>,
    /// The workloads that some zone's loss leaves short of room.
    cramped: BTreeSet<usize>,
    /// The zones whose loss leaves a workload short of room.
    needed: BTreeSet<&'a str>,
}

/// Adds the losses to a report, with the findings that follow from them.
pub fn predict<'a>(survey: &Survey<'a>, scheduler: &mut Scheduler<'a>, report: &mut Report) {
    let cluster = survey.cluster;
    if !survey.has_pods() || !survey.has_nodes() {
        report.notes.push("no loss is predicted, as that needs both pods and nodes".into());
        return;
    }
    let standings = cluster.workloads.iter().enumerate().map(|(at, workload)| Standing {
        ready: cluster.pods_of(workload).filter(|pod| pod.ready).count(),
        placed: cluster.pods_of(workload).filter(|pod| !pod.node_name.is_empty()).count(),
        unplaced: survey.unplaced(at),
    });
    let (cramped, needed) = Default::default();
    let ready = survey.groups.iter().map(|group| survey.ready(group).len()).collect();
    let standings = standings.collect();
    let mut prediction = Prediction { survey, scheduler, standings, ready, cramped, needed };
    for (zone, nodes) in &survey.zones {
        prediction.lose(Domain::Zone, zone, nodes, report);
    }
    for (at, node) in cluster.nodes.iter().enumerate() {
        prediction.lose(Domain::Node, &node.metadata.name, &[at], report);
    }
    prediction.conclude(report);
}

impl<'a> Prediction<'a, '_> {
    fn lose(&mut self, domain: Domain, name: &'a str, nodes: &[usize], report: &mut Report) {
        let (survey, cluster) = (self.survey, self.survey.cluster);
        let pods: Vec<_> =
            nodes.iter().flat_map(|&node| &survey.residents[node]).copied().collect();
        let mut hit: BTreeMap<(usize, usize), Vec<&Pod>> = BTreeMap::new();
        let mut ready_lost: BTreeMap<usize, usize> = BTreeMap::new();
        for pod in pods.iter().map(|&pod| &cluster.pods[pod]) {
            if let Some((at, Some(group))) = pod.workload.map(|at| (at, survey.group_of[at])) {
                hit.entry((at, group)).or_default().push(pod);
                *ready_lost.entry(group).or_default() += usize::from(pod.ready);
            }
        }

        let (mut down, mut no_quorum, mut wants) = (vec![], vec![], vec![]);
        let mut stuck = BTreeMap::new();
        for ((at, group), lost) in hit {
            let (workload, before) = (&cluster.workloads[at], &self.standings[at]);
            let (gone, left) = (ready_lost[&group], self.ready[group] - ready_lost[&group]);
            let group = &survey.groups[group];
            if gone > 0 && left == 0 {
                down.push(workload.id.clone());
            }
            if gone > 0 && group.quorum && left < group.majority() {
                no_quorum.push(workload.id.clone());
            }
            let surplus = before.placed.saturating_sub(workload.replicas);
            match workload.kind {
                Controlled::Kubelet => {}
                Controlled::StatefulSet if survey.options.departure == Departure::Killed => {
                    stuck.extend((lost.len() > surplus).then(|| (workload.id.clone(), LINGERS)));
                }
                _ => {
                    let ties = |pod| cluster.ties_of(workload, pod);
                    let again = |pod: &&'a Pod| Want { workload: at, count: 1, ties: ties(*pod) };
                    wants.extend(lost.iter().skip(surplus).map(again));
                    wants.extend(before.unplaced.iter().cloned());
                }
            }
        }
        self.scheduler.lose(nodes, &pods, survey.options.departure);
        for (at, (_, obstacle)) in self.scheduler.settle(wants, Requests::Respect) {
            stuck.insert(cluster.workloads[at].id.clone(), obstacle.cause());
            if domain == Domain::Zone && obstacle == Obstacle::Room {
                self.cramped.insert(at);
                self.needed.insert(name);
            }
        }
        self.scheduler.reset();
        let names = stuck.keys().cloned().collect();
        report.losses.push(Loss { domain, name: name.into(), down, no_quorum, stuck: names });
        report.obstacles.insert(name.into(), stuck);
    }

    fn conclude(self, report: &mut Report) {
        let (survey, cluster) = (self.survey, self.survey.cluster);
        let needed = Vec::from_iter(self.needed).join(" or ");
        for workload in self.cramped.into_iter().map(|at| &cluster.workloads[at]) {
            let preempts = survey.may_preempt(workload);
            let message = match preempts {
                true => format!("after losing {needed}, it has room only by preempting other pods"),
                false => format!("after losing {needed}, {}", Obstacle::Room.cause()),
            };
            let finding = report.add(Rule::NoRoom, &workload.id, &workload.meta, message);
            finding.warning_if(preempts).folding();
        }
        let zones: Vec<_> = survey.zones.keys().copied().collect();
        for (at, workload) in cluster.replicated() {
            let mut ready_by_zone = vec![0; zones.len()];
            let ready = cluster.pods_of(workload).filter(|pod| pod.ready);
            for zone in ready.filter_map(|pod| survey.zone(pod)) {
                zones.binary_search(&zone).into_iter().for_each(|at| ready_by_zone[at] += 1);
            }
            let (ready, replicas) = (self.standings[at].ready, workload.replicas);
            report.rows.push(Row { workload: workload.id.clone(), ready, replicas, ready_by_zone });
        }

        let dead = report.rows.iter().filter(|row| row.ready == 0 && row.replicas > 0);
        let dead = some_of(dead.map(|row| &row.workload));
        if !dead.is_empty() {
            report
                .notes
                .push(format!("already without a ready pod, so never listed as down: {dead}"));
        }
        let placed = || cluster.pods.iter().filter(|pod| !pod.node_name.is_empty());
        let unknown = |pod: &&Pod| {
            pod.spec.claims().any(|claim| cluster.volume(&pod.namespace, claim).is_none())
        };
        for (pods, note) in [
            (
                placed().filter(unknown).count(),
                "whose volumes are not in the input: they count as free to move",
            ),
            (
                placed().filter(|pod| pod.node.is_none()).count(),
                "on nodes that are not in the input: no loss takes them",
            ),
        ] {
            if pods > 0 {
                report.notes.push(format!("{} {note}", count(pods, "pod")));
            }
        }
    }
}
