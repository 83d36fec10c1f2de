//! What many rules need to know about a cluster, worked out once.

use std::collections::{BTreeMap, BTreeSet};

use super::Options;
use super::cluster::{Cluster, Controlled, Pod, Workload};
use super::query::{Index, Query};
use super::scheduler::Want;

/// A StatefulSet that runs one of these, or a build of one such as `bitnami-etcd`, is a quorum.
pub const QUORUM_IMAGES: [&str; 14] = [
    "cassandra",
    "cockroach",
    "consul",
    "etcd",
    "mongo",
    "mongodb",
    "nats",
    "nats-server",
    "openbao",
    "rabbitmq",
    "redpanda",
    "scylla",
    "vault",
    "zookeeper",
];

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
    /// By node.
    zone_of: Vec<Option<&'a str>>,
    /// By workload: whether it has several members, and needs most of them.
    pub quorum: Vec<bool>,
}

impl<'a> Survey<'a> {
    /// Indexes a cluster.
    pub fn new(cluster: &'a Cluster, options: &'a Options) -> Self {
        let zone_of: Vec<_> =
            cluster.nodes.iter().map(|node| node.label(&options.zone_label)).collect();
        let mut zones: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (node, zone) in zone_of.iter().enumerate() {
            zone.iter().for_each(|zone| zones.entry(*zone).or_default().push(node));
        }
        let workloads = || cluster.workloads.iter();
        Self {
            cluster,
            options,
            pods: Index::new(cluster.pods.iter().map(|pod| (&*pod.namespace, &*pod.labels))),
            templates: Index::new(workloads().map(|one| (&*one.meta.namespace, &one.labels))),
            zones,
            zone_of,
            quorum: workloads().map(|workload| is_quorum(cluster, options, workload)).collect(),
        }
    }

    /// Whether the input has pods, and not just templates for them.
    pub fn has_pods(&self) -> bool {
        !self.cluster.pods.is_empty()
    }

    /// Whether the input has nodes.
    pub fn has_nodes(&self) -> bool {
        !self.cluster.nodes.is_empty()
    }

    /// The zone that a pod is in.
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

    /// A workload's ready pods.
    pub fn ready(&self, workload: &'a Workload) -> Vec<&'a Pod> {
        self.cluster.pods_of(workload).filter(|pod| pod.ready).collect()
    }

    /// The replicas of a workload that have no node yet.
    pub fn unplaced(&self, at: usize) -> Vec<Want<'a>> {
        let workload = &self.cluster.workloads[at];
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

fn is_quorum(cluster: &Cluster, options: &Options, workload: &Workload) -> bool {
    if workload.kind != Controlled::StatefulSet || workload.replicas < 2 {
        return false;
    }
    let mut named = options.quorums.iter().chain(&options.stores);
    let mut services =
        options.stores.iter().filter_map(|one| cluster.service(&one.namespace, &one.name));
    named.any(|one| workload.meta.key() == (&one.namespace, &one.name))
        || services.any(|service| {
            let behind = Query::labelled(&service.metadata.namespace, &service.spec.selector);
            !service.spec.selector.is_empty()
                && behind.matches(&workload.meta.namespace, &workload.labels)
        })
        || workload.pod_spec().containers.iter().any(|container| is_quorum_image(&container.image))
}

fn is_quorum_image(image: &str) -> bool {
    let name =
        image.rsplit('/').next().and_then(|last| last.split([':', '@']).next()).unwrap_or("");
    let stems = QUORUM_IMAGES.iter().filter_map(|known| name.strip_suffix(known));
    stems.into_iter().any(|stem| stem.is_empty() || stem.ends_with('-'))
}
