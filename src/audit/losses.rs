//! Takes away each zone and each node in turn, and tries to place their pods again.

use std::collections::BTreeMap;

use super::Departure;
use super::cluster::{Controlled, Pod};
use super::report::{Domain, Loss, Report, Row, some_of};
use super::rules::Rule;
use super::scheduler::{Obstacle, Requests, Scheduler, Want};
use super::survey::Survey;
use crate::text::count;

/// A workload before any loss.
struct Standing<'a> {
    ready: usize,
    placed: usize,
    unplaced: Vec<Want<'a>>,
}

struct Prediction<'a, 's> {
    survey: &'s Survey<'a>,
    scheduler: &'s mut Scheduler<'a>,
    /// By workload.
    standings: Vec<Standing<'a>>,
    /// By node.
    residents: Vec<Vec<usize>>,
    /// By workload, the zones whose loss costs it its majority.
    fatal: BTreeMap<usize, Vec<&'a str>>,
    /// By workload, the zones whose loss leaves it short of room.
    cramped: BTreeMap<usize, Vec<&'a str>>,
}

/// Adds the losses to a report, with the findings that follow from them.
pub fn predict<'a>(survey: &Survey<'a>, scheduler: &mut Scheduler<'a>, report: &mut Report) {
    let cluster = survey.cluster;
    if !survey.has_pods() || !survey.has_nodes() {
        report.notes.push("no loss is predicted, as that needs both pods and nodes".into());
        return;
    }
    let mut residents = vec![Vec::new(); cluster.nodes.len()];
    for (at, pod) in cluster.pods.iter().enumerate() {
        pod.node.into_iter().for_each(|node| residents[node].push(at));
    }
    let standings = cluster.workloads.iter().enumerate().map(|(at, workload)| Standing {
        ready: cluster.pods_of(workload).filter(|pod| pod.ready).count(),
        placed: cluster.pods_of(workload).filter(|pod| !pod.node_name.is_empty()).count(),
        unplaced: survey.unplaced(at),
    });
    let (fatal, cramped) = Default::default();
    let standings = standings.collect();
    let mut prediction = Prediction { survey, scheduler, standings, residents, fatal, cramped };
    for (zone, nodes) in &survey.zones {
        report.losses.push(prediction.lose(Domain::Zone, zone, nodes));
    }
    for (at, node) in cluster.nodes.iter().enumerate() {
        report.losses.push(prediction.lose(Domain::Node, &node.metadata.name, &[at]));
    }
    prediction.conclude(report);
}

impl<'a> Prediction<'a, '_> {
    fn lose(&mut self, domain: Domain, name: &'a str, nodes: &[usize]) -> Loss {
        let (cluster, departure) = (self.survey.cluster, self.survey.options.departure);
        let pods: Vec<_> = nodes.iter().flat_map(|&node| &self.residents[node]).copied().collect();
        let mut hit: BTreeMap<usize, Vec<&Pod>> = BTreeMap::new();
        for pod in pods.iter().map(|&pod| &cluster.pods[pod]) {
            let replicated = |at: &usize| cluster.workloads[*at].kind != Controlled::DaemonSet;
            if let Some(workload) = pod.workload.filter(replicated) {
                hit.entry(workload).or_default().push(pod);
            }
        }

        let (mut down, mut no_quorum, mut stuck, mut wants) = (vec![], vec![], vec![], vec![]);
        for (at, lost) in hit {
            let (workload, before) = (&cluster.workloads[at], &self.standings[at]);
            let left = before.ready - lost.iter().filter(|pod| pod.ready).count();
            if left < before.ready && left == 0 {
                down.push(at);
            }
            if left < before.ready && self.survey.quorum[at] && left < workload.majority() {
                no_quorum.push(at);
            }
            let surplus = before.placed.saturating_sub(workload.replicas);
            // A StatefulSet makes no new pod while the old one of that name is Terminating.
            if departure == Departure::Killed && workload.kind == Controlled::StatefulSet {
                stuck.extend((lost.len() > surplus).then_some(at));
                continue;
            }
            let again = |pod: &&Pod| Want {
                workload: at,
                count: 1,
                ties: cluster.ties(workload, &pod.name),
            };
            wants.extend(
                lost.iter().skip(surplus).map(again).chain(before.unplaced.iter().cloned()),
            );
        }
        self.scheduler.lose(nodes, &pods, departure);
        let left_over = self.scheduler.settle(wants, Requests::Mind);
        self.scheduler.reset();

        if domain == Domain::Zone {
            no_quorum.iter().for_each(|&at| self.fatal.entry(at).or_default().push(name));
            for (&at, _) in left_over.iter().filter(|(_, (_, why))| *why == Obstacle::Room) {
                self.cramped.entry(at).or_default().push(name);
            }
        }
        stuck.extend(left_over.into_keys());
        stuck.sort_unstable();
        let [down, no_quorum, stuck] = [down, no_quorum, stuck]
            .map(|places| places.into_iter().map(|at| cluster.workloads[at].id.clone()).collect());
        Loss { domain, name: name.into(), down, no_quorum, stuck }
    }

    fn conclude(self, report: &mut Report) {
        let (survey, cluster) = (self.survey, self.survey.cluster);
        for (at, zones) in self.fatal {
            let workload = &cluster.workloads[at];
            let message = format!(
                "losing {} leaves fewer than the {} of its {} members that make a majority",
                zones.join(" or "),
                workload.majority(),
                workload.replicas
            );
            report.add(Rule::QuorumInOneZone, &workload.id, &workload.meta, message);
        }
        for (at, zones) in self.cramped {
            let workload = &cluster.workloads[at];
            let zones = zones.join(" or ");
            let message = format!("after losing {zones}, {}", Obstacle::Room.cause());
            report.add(Rule::NoRoom, &workload.id, &workload.meta, message);
        }
        let zones: Vec<_> = survey.zones.keys().copied().collect();
        for (at, workload) in cluster.replicated() {
            let mut ready_by_zone = vec![0; zones.len()];
            for zone in survey.ready(workload).into_iter().filter_map(|pod| survey.zone(pod)) {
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
