//! The cluster as the audit sees it: objects sorted by name, with pods tied to their workloads.

use std::sync::Arc;

use super::objects::{
    Budget, Claim, ControllerSpec, Labels, Meta, Namespace, Node, NodeSelector, Owner, PodSpec,
    Service, StorageClass, Volume, Webhooks,
};
use crate::configuration::ObjectName;

/// The shape of a cluster, or of the manifests meant for one.
#[derive(Debug, Default)]
pub struct Cluster {
    pub(crate) nodes: Vec<Node>,
    pub(crate) pods: Vec<Pod>,
    pub(crate) workloads: Vec<Workload>,
    pub(crate) namespaces: Vec<Namespace>,
    pub(crate) budgets: Vec<Budget>,
    pub(crate) services: Vec<Service>,
    pub(crate) claims: Vec<Claim>,
    pub(crate) volumes: Vec<Volume>,
    pub(crate) classes: Vec<StorageClass>,
    /// Each with its kind.
    pub(crate) webhooks: Vec<(&'static str, Webhooks)>,
}

/// A pod that has not finished. Replicas share their labels and their spec.
#[derive(Debug)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub labels: Arc<Labels>,
    pub spec: Arc<PodSpec>,
    pub owner: Option<Owner>,
    /// Empty while it is pending.
    pub node_name: String,
    /// Its place in [`Cluster::nodes`].
    pub node: Option<usize>,
    /// Its place in [`Cluster::workloads`]. A terminating pod belongs to none.
    pub workload: Option<usize>,
    /// Ready, not terminating, and on a node that is ready too.
    pub ready: bool,
    pub terminating: bool,
}

/// What runs a workload's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Controlled {
    Deployment,
    StatefulSet,
    ReplicaSet,
    DaemonSet,
}

/// A controller and its pods.
#[derive(Debug)]
pub struct Workload {
    pub kind: Controlled,
    /// `Kind/namespace/name`.
    pub id: String,
    pub meta: Meta,
    pub spec: ControllerSpec,
    pub replicas: usize,
    /// The labels of its next pod: the template's, and the present revision's.
    pub labels: Labels,
    /// Places in [`Cluster::pods`].
    pub pods: Vec<usize>,
    /// The input has its pods but not the controller, so `spec` is a pod's.
    pub inferred: bool,
}

impl Workload {
    /// The spec of its pods.
    pub fn pod_spec(&self) -> &PodSpec {
        &self.spec.template.spec
    }

    /// The label that tells one revision's pods from another's.
    pub fn revision_label(&self) -> &'static str {
        match self.kind {
            Controlled::Deployment | Controlled::ReplicaSet => "pod-template-hash",
            Controlled::StatefulSet | Controlled::DaemonSet => "controller-revision-hash",
        }
    }

    /// How many members make a majority.
    pub fn majority(&self) -> usize {
        self.replicas / 2 + 1
    }
}

/// Finds an object in a list that is sorted by namespace and name.
pub fn find<T>(sorted: &[T], meta: fn(&T) -> &Meta, key: (&str, &str)) -> Option<usize> {
    sorted.binary_search_by(|item| meta(item).key().cmp(&key)).ok()
}

impl Cluster {
    /// Whether there is anything to audit.
    pub fn has_workloads(&self) -> bool {
        !self.workloads.is_empty()
    }

    /// Whether it has this StatefulSet.
    pub fn has_stateful_set(&self, name: &ObjectName) -> bool {
        self.workloads.iter().any(|workload| workload.id == format!("StatefulSet/{name}"))
    }

    /// The workloads that have replicas to place, with their places. A DaemonSet has none.
    pub(crate) fn replicated(&self) -> impl Iterator<Item = (usize, &Workload)> {
        self.workloads.iter().enumerate().filter(|(_, one)| one.kind != Controlled::DaemonSet)
    }

    pub(crate) fn pods_of<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Pod> {
        workload.pods.iter().map(|&pod| &self.pods[pod])
    }

    pub(crate) fn service(&self, namespace: &str, name: &str) -> Option<&Service> {
        find(&self.services, |one| &one.metadata, (namespace, name)).map(|at| &self.services[at])
    }

    pub(crate) fn claim(&self, namespace: &str, name: &str) -> Option<&Claim> {
        find(&self.claims, |one| &one.metadata, (namespace, name)).map(|at| &self.claims[at])
    }

    /// The volume that a claim is bound to.
    pub(crate) fn volume(&self, namespace: &str, claim: &str) -> Option<&Volume> {
        let name = &self.claim(namespace, claim)?.spec.volume_name;
        find(&self.volumes, |one| &one.metadata, ("", name)).map(|at| &self.volumes[at])
    }

    /// Where the volumes of a workload's pod of this name can be mounted.
    pub(crate) fn ties(&self, workload: &Workload, pod: &str) -> Vec<&NodeSelector> {
        let templates = workload.spec.volume_claim_templates.iter();
        let own = templates.map(|claim| format!("{}-{pod}", claim.metadata.name));
        let claims = own.chain(workload.pod_spec().claims().map(str::to_owned));
        let volumes = claims.filter_map(|claim| self.volume(&workload.meta.namespace, &claim));
        volumes.flat_map(|volume| &volume.spec.node_affinity.required).collect()
    }
}
