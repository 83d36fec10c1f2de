//! Chooses the loss to replay, and the workloads to bring along.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail};

use super::Scope;
use crate::audit::cluster::{Controlled, Workload};
use crate::audit::query::Query;
use crate::audit::{Cluster, Domain, Loss, Report};
use crate::cluster::spec::ObjectName;

/// Workloads that nobody named are added only up to this many pods.
const MOST_PODS: usize = 40;

/// What a loss does to a workload, from least to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    None,
    /// The workload loses its only replica, which is expected.
    Paused,
    Stuck,
    NoQuorum,
    Down,
}

/// What to replay.
pub struct Choice<'a> {
    pub loss: &'a Loss,
    pub harm: Harm,
    /// The workloads to replay. Those that suffer `harm` come first.
    pub workloads: Vec<&'a Workload>,
    /// How many of `workloads` suffer `harm`. At least one.
    pub sufferers: usize,
    pub left_out: usize,
}

/// Whether kind has a namespace of this name already, with things in it that it needs.
pub fn is_system(namespace: &str) -> bool {
    namespace.starts_with("kube-") || ["local-path-storage", "zonefall"].contains(&namespace)
}

/// The nodes that a workload's pods are on, once for each pod.
pub fn hosts<'a>(cluster: &'a Cluster, workload: &'a Workload) -> impl Iterator<Item = usize> {
    cluster.pods_of(workload).filter_map(|pod| pod.node)
}

/// The scheduled workloads, except those whose pods an operator creates, which no stand-in can imitate.
fn replayable(cluster: &Cluster) -> impl Iterator<Item = &Workload> {
    cluster.scheduled().map(|(_, one)| one).filter(|one| one.kind != Controlled::Operator)
}

fn is(workload: &Workload, name: &ObjectName) -> bool {
    workload.meta.key() == (&name.namespace, &name.name)
}

impl<'a> Choice<'a> {
    /// Takes the loss that does the worst harm, and a node's loss before a zone's.
    pub fn new(cluster: &'a Cluster, report: &'a Report, scope: &Scope) -> Result<Self> {
        let candidates = candidates(cluster, scope)?;
        let by_id: HashMap<_, _> = candidates.iter().map(|one| (one.id.as_str(), *one)).collect();
        let harms = report.losses.iter().map(|loss| {
            let (harm, sufferers) = worst(loss, &by_id);
            ((harm, loss.domain == Domain::Node, sufferers.len()), loss, sufferers)
        });
        let Some(((harm, ..), loss, mut sufferers)) = harms.rev().max_by_key(|(rank, ..)| *rank)
        else {
            bail!("the snapshot has no node to lose");
        };
        // If no loss does harm, replay the first, which is a zone's if there are zones.
        let loss = if harm == Harm::None { &report.losses[0] } else { loss };
        if sufferers.is_empty() {
            sufferers.push(candidates[0]);
        }

        let named = |workload: &&Workload| scope.workloads.iter().any(|name| is(workload, name));
        let mut choice = Self { loss, harm, workloads: Vec::new(), sufferers: 0, left_out: 0 };
        let mut needed: Vec<_> = sufferers[..1].to_vec();
        needed.extend(candidates.iter().copied().filter(named));
        needed.extend(needed.clone().into_iter().flat_map(|one| companions(cluster, one)));
        let mut nodes: BTreeSet<_> = needed.iter().flat_map(|one| hosts(cluster, one)).collect();
        if nodes.len() > scope.max_nodes {
            let names: BTreeSet<_> = needed.iter().map(|one| one.id.as_str()).collect();
            bail!(
                "the pods of {} are on {} nodes; raise --max-nodes, or choose with --workload",
                Vec::from_iter(names).join(", "),
                nodes.len()
            );
        }
        let mut kept: BTreeSet<_> = needed.iter().map(|one| &one.id).collect();
        let mut pods: usize = needed.iter().map(|one| one.pods.len()).sum();
        let small = cluster.nodes.len() <= scope.max_nodes + 1;
        for (at, workload) in sufferers.iter().chain(&candidates).enumerate() {
            let more: BTreeSet<_> =
                hosts(cluster, workload).filter(|node| !nodes.contains(node)).collect();
            let worth_a_node = small || at < sufferers.len();
            let fits =
                more.is_empty() || (worth_a_node && nodes.len() + more.len() <= scope.max_nodes);
            if fits && pods + workload.pods.len() <= MOST_PODS && kept.insert(&workload.id) {
                pods += workload.pods.len();
                nodes.extend(more);
            }
        }
        choice.left_out = candidates.iter().filter(|one| !kept.contains(&one.id)).count();
        choice.sufferers = sufferers.iter().filter(|one| kept.contains(&one.id)).count();
        let in_order = sufferers.into_iter().chain(candidates).chain(needed);
        choice.workloads = in_order.filter(|one| kept.remove(&one.id)).collect();
        Ok(choice)
    }

    /// What the audit expects the replay to show.
    pub fn prediction(&self) -> String {
        let names: Vec<_> = self.workloads[..self.sufferers].iter().map(|one| &*one.id).collect();
        let outcome = match self.harm {
            Harm::None => {
                return "the audit predicts no harm from any loss, so this should pass".into();
            }
            Harm::Paused | Harm::Down => "with no ready pod",
            Harm::NoQuorum => "without a majority",
            Harm::Stuck => "unable to get back to full strength",
        };
        let (domain, name) = (self.domain(), &self.loss.name);
        format!(
            "the audit predicts that losing {domain} {name} leaves {} {outcome}",
            names.join(", ")
        )
    }

    pub fn domain(&self) -> &'static str {
        match self.loss.domain {
            Domain::Zone => "zone",
            Domain::Node => "node",
        }
    }
}

fn candidates<'a>(cluster: &'a Cluster, scope: &Scope) -> Result<Vec<&'a Workload>> {
    let all = replayable(cluster);
    let mut running: Vec<_> = all.filter(|one| hosts(cluster, one).next().is_some()).collect();
    if let Some(name) = scope.workloads.iter().find(|name| !running.iter().any(|one| is(one, name)))
    {
        bail!("--workload {name}: the snapshot has no such workload with a pod on a node");
    }
    let is_empty = |name: &&String| running.iter().all(|one| one.meta.namespace != **name);
    if let Some(name) = scope.namespaces.iter().find(is_empty) {
        bail!("--namespace {name}: the snapshot has no workload there with a pod on a node");
    }
    running.retain(|one| match (&scope.workloads[..], &scope.namespaces[..]) {
        ([], []) => !is_system(&one.meta.namespace),
        (names, namespaces) => {
            namespaces.contains(&one.meta.namespace) || names.iter().any(|name| is(one, name))
        }
    });
    if running.is_empty() {
        bail!(
            "there is nothing to replay: that takes nodes, and a workload outside the system's \
             namespaces with pods on them, as `zonefall snapshot` saves"
        );
    }
    Ok(running)
}

/// The worst harm that a loss does to any candidate, and those that suffer it.
fn worst<'a>(loss: &Loss, candidates: &HashMap<&str, &'a Workload>) -> (Harm, Vec<&'a Workload>) {
    let lists =
        [(Harm::Down, &loss.down), (Harm::NoQuorum, &loss.no_quorum), (Harm::Stuck, &loss.stuck)];
    let mut all = Vec::new();
    for (harm, ids) in lists {
        for &workload in ids.iter().filter_map(|id| candidates.get(id.as_str())) {
            match (harm, workload.replicas) {
                (Harm::Down, 0 | 1) => all.push((Harm::Paused, workload)),
                (_, 2..) => all.push((harm, workload)),
                _ => {}
            }
        }
    }
    let harm = all.iter().map(|(harm, _)| *harm).max().unwrap_or(Harm::None);
    (harm, all.into_iter().filter(|one| one.0 == harm).map(|one| one.1).collect())
}

/// The workloads that this workload's required pod affinity needs.
fn companions<'a>(cluster: &'a Cluster, workload: &'a Workload) -> Vec<&'a Workload> {
    let terms = workload.pod_spec().affinity.pod_affinity.required.iter();
    let found = terms.filter_map(|term| {
        let query =
            Query::term(term, &workload.meta.namespace, &workload.labels, &cluster.namespaces);
        let mut all = replayable(cluster);
        all.find(|other| {
            query.matches(&other.meta.namespace, &other.labels)
                && hosts(cluster, other).next().is_some()
        })
    });
    found.collect()
}
