//! What many rules need to know about a cluster, worked out once.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster::{Cluster, Controlled, Pod, Workload};
use super::groups::{self, Group};
use super::query::Index;
use super::scheduler::Want;
use super::{Finding, Options, Report, Rule};

/// No cluster holds more pods, so trying to place more would only waste time.
const MOST_PODS: usize = 150_000;

/// A cluster, indexed.
pub struct Survey<'a> {
    pub cluster: &'a Cluster,
    pub options: &'a Options,
    /// Numbered as [`Cluster::pods`].
    pub pods: Index<'a>,
    /// Numbered as [`Cluster::workloads`].
    pub templates: Index<'a>,
    /// Each zone's nodes.
    pub zones: BTreeMap<&'a str, Vec<usize>>,
    /// The zone of each node.
    zone_of: Vec<Option<&'a str>>,
    /// The pods on each node.
    pub residents: Vec<Vec<usize>>,
    /// The lowest priority of any workload that is meant to survive.
    lowest: i32,
    pub groups: Vec<Group<'a>>,
    /// For each workload, its index in `groups`.
    pub group_of: Vec<Option<usize>>,
}

impl<'a> Survey<'a> {
    pub fn new(cluster: &'a Cluster, options: &'a Options) -> Self {
        let zone_of: Vec<_> =
            cluster.nodes.iter().map(|node| node.label(&options.zone_label)).collect();
        let mut zones: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (node, zone) in zone_of.iter().enumerate() {
            zone.iter().for_each(|zone| zones.entry(*zone).or_default().push(node));
        }
        let mut residents = vec![Vec::new(); cluster.nodes.len()];
        for (at, pod) in cluster.pods.iter().enumerate() {
            pod.node.into_iter().for_each(|node| residents[node].push(at));
        }
        let templates =
            Index::new(cluster.workloads.iter().map(|one| (&*one.meta.namespace, &one.labels)));
        let groups = groups::find(cluster, options, &templates);
        let mut group_of = vec![None; cluster.workloads.len()];
        for (at, group) in groups.iter().enumerate() {
            group.members.iter().for_each(|&member| group_of[member] = Some(at));
        }
        Self {
            cluster,
            options,
            pods: Index::new(cluster.pods.iter().map(|pod| (&*pod.namespace, &*pod.labels))),
            templates,
            zones,
            zone_of,
            residents,
            lowest: cluster.scheduled().map(|(_, one)| one.priority).min().unwrap_or_default(),
            groups,
            group_of,
        }
    }

    /// Whether the input has pods, and not just templates for them.
    pub fn has_pods(&self) -> bool {
        !self.cluster.pods.is_empty()
    }

    pub fn has_nodes(&self) -> bool {
        !self.cluster.nodes.is_empty()
    }

    pub fn zone(&self, pod: &Pod) -> Option<&'a str> {
        self.zone_of[pod.node?]
    }

    /// The zones that some nodes are in.
    pub fn zones_of(&self, nodes: &[usize]) -> BTreeSet<&'a str> {
        nodes.iter().filter_map(|&node| self.zone_of[node]).collect()
    }

    /// The one node that all of these pods are on.
    pub fn only_node(&self, pods: &[&'a Pod]) -> Option<&'a str> {
        let first = &pods.first()?.node_name;
        pods.iter().all(|pod| pod.node_name == *first).then_some(first)
    }

    /// The one zone, of several, that all of these pods are in.
    pub fn only_zone(&self, pods: &[&Pod]) -> Option<&'a str> {
        let first = self.zone(pods.first()?).filter(|_| self.zones.len() > 1)?;
        pods.iter().all(|pod| self.zone(pod) == Some(first)).then_some(first)
    }

    /// Whether a workload could get room by preempting another workload.
    pub fn may_preempt(&self, workload: &Workload) -> bool {
        workload.preempts_below > self.lowest
    }

    pub fn members(&self, group: &Group) -> impl Iterator<Item = &'a Workload> {
        group.members.iter().map(|&at| &self.cluster.workloads[at])
    }

    pub fn first(&self, group: &Group) -> &'a Workload {
        &self.cluster.workloads[group.members[0]]
    }

    pub fn ready(&self, group: &Group) -> Vec<&'a Pod> {
        let pods = self.members(group).flat_map(|member| self.cluster.pods_of(member));
        pods.filter(|pod| pod.ready).collect()
    }

    /// Records a finding about a group.
    pub fn report<'r>(
        &self,
        report: &'r mut Report,
        rule: Rule,
        group: &Group,
        message: String,
    ) -> &'r mut Finding {
        let members = self.members(group).map(|member| &member.id);
        report.add(rule, &group.id, group.meta, message).touching(members)
    }

    /// The replicas of a workload that have no node yet.
    pub fn unplaced(&self, at: usize) -> Vec<Want<'a>> {
        let workload = &self.cluster.workloads[at];
        if workload.kind == Controlled::Kubelet {
            return Vec::new();
        }
        let placed = self.cluster.pods_of(workload).filter(|pod| !pod.node_name.is_empty());
        let placed: BTreeSet<_> = placed.map(|pod| pod.name.as_str()).collect();
        let count = workload.replicas.min(MOST_PODS).saturating_sub(placed.len());
        let want =
            |count, pod: &str| Want { workload: at, count, ties: self.cluster.ties(workload, pod) };
        if count == 0 {
            return Vec::new();
        }
        if workload.kind != Controlled::StatefulSet || self.cluster.volumes.is_empty() {
            return vec![want(count, "")];
        }
        let first = u64::from(workload.spec.ordinals.start);
        let names = (first..).map(|ordinal| format!("{}-{ordinal}", workload.meta.name));
        let absent = names.filter(|name| !placed.contains(name.as_str()));
        absent.take(count).map(|name| want(1, &name)).collect()
    }
}
