//! The cluster as the audit sees it: objects sorted by name, with pods tied to their workloads.

use std::sync::Arc;

use super::objects::{
    Budget, Claim, ControllerSpec, Labels, Meta, Namespace, Node, NodeSelector, Origin, Owner,
    PodSpec, Service, StorageClass, Volume, Webhooks,
};
use super::report::Unjudged;
use crate::cluster::spec::ObjectName;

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
    /// Each webhook configuration, with its Kubernetes kind.
    pub(crate) webhooks: Vec<(&'static str, Webhooks)>,
    pub(crate) chores: Vec<BatchJob>,
    pub(crate) unjudged: Vec<Unjudged>,
    pub(crate) unread: Vec<Unread>,
    /// Some of it is from a snapshot that lacks probes, hooks and `emptyDir`s.
    pub(crate) is_thin: bool,
}

/// An object that is unjudged though it surely matters, so that the audit cannot pass.
#[derive(Debug)]
pub struct Unread {
    pub id: String,
    pub meta: Meta,
    pub why: String,
}

/// A Job or a CronJob, whose pods a budget may cover by mistake.
#[derive(Debug)]
pub struct BatchJob {
    pub id: String,
    pub namespace: String,
    pub labels: Arc<Labels>,
    /// The job has a pod now, running or finished.
    pub has_pod: bool,
}

/// A pod that has not finished. Replicas share their labels and their spec.
#[derive(Debug)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub labels: Arc<Labels>,
    pub spec: Arc<PodSpec>,
    pub owner: Option<Owner>,
    /// Empty while the pod is unscheduled.
    pub node_name: String,
    /// An index into [`Cluster::nodes`].
    pub node: Option<usize>,
    /// An index into [`Cluster::workloads`]. A terminating pod belongs to no workload.
    pub workload: Option<usize>,
    /// Ready, not terminating, and on a node that is ready too.
    pub ready: bool,
    pub terminating: bool,
    /// The value of the pod's `zonefall/quorum` annotation.
    pub votes: Option<bool>,
    /// The pod's priority, if it is a placeholder or in no workload, and so may be preempted at no cost.
    pub gives_way: Option<i32>,
    pub origin: Option<Origin>,
}

/// What runs a workload's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Controlled {
    Deployment,
    StatefulSet,
    ReplicaSet,
    DaemonSet,
    /// An operator that creates the pods directly, or has not created anything yet.
    Operator,
    /// The kubelet of each pod's node.
    Kubelet,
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
    /// Indices into [`Cluster::pods`].
    pub pods: Vec<usize>,
    /// The input has its pods but not the controller, so `spec` is a pod's.
    pub inferred: bool,
    /// The pods have differing node selectors or node affinities, which `spec` leaves out.
    pub placed_singly: bool,
    /// Its operator will make a budget, or refuses evictions itself.
    pub budgeted: bool,
    /// The fewest replicas that its autoscaler allows.
    pub floor: Option<usize>,
    /// Its pods preempt those of a lower priority than this.
    pub preempts_below: i32,
    pub priority: i32,
    /// The pods only reserve capacity, and are meant to be preempted.
    pub placeholder: bool,
}

impl Workload {
    pub fn pod_spec(&self) -> &PodSpec {
        &self.spec.template.spec
    }

    /// The label that tells one revision's pods from another's.
    pub fn revision_label(&self) -> &'static str {
        match self.kind {
            Controlled::Deployment | Controlled::ReplicaSet => "pod-template-hash",
            _ => "controller-revision-hash",
        }
    }

    /// Whether this is predicted from a custom resource. The operator may give the real pods more labels.
    pub fn is_foreseen(&self) -> bool {
        self.kind == Controlled::Operator && !self.inferred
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

    /// Whether it has nothing to judge, and nothing to list as unjudged.
    pub(crate) fn is_empty(&self) -> bool {
        self.workloads.is_empty() && self.unjudged.is_empty()
    }

    /// Whether a namespace has a workload, or something unjudged.
    pub(crate) fn has_work_in(&self, namespace: &str) -> bool {
        let ids = self.workloads.iter().map(|one| &one.id);
        let mut ids = ids.chain(self.unjudged.iter().map(|one| &one.object));
        ids.any(|id| id.split('/').nth(1) == Some(namespace))
    }

    /// The workloads whose replicas are meant to survive, with their indices.
    pub(crate) fn replicated(&self) -> impl Iterator<Item = (usize, &Workload)> {
        let all = self.workloads.iter().enumerate();
        all.filter(|(_, one)| one.kind != Controlled::DaemonSet && !one.placeholder)
    }

    /// The replicated workloads that the scheduler places, which excludes static pods.
    pub(crate) fn scheduled(&self) -> impl Iterator<Item = (usize, &Workload)> {
        self.replicated().filter(|(_, one)| one.kind != Controlled::Kubelet)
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

    /// The node affinities of the volumes that the workload's pod of this name mounts.
    pub(crate) fn ties(&self, workload: &Workload, pod: &str) -> Vec<&NodeSelector> {
        let templates = workload.spec.volume_claim_templates.iter();
        let own = templates.map(|claim| format!("{}-{pod}", claim.metadata.name));
        let claims = own.chain(workload.pod_spec().claims().map(str::to_owned));
        self.reach(&workload.meta.namespace, claims)
    }

    /// The node affinities of the volumes that this pod's replacement would mount.
    pub(crate) fn ties_of(&self, workload: &Workload, pod: &Pod) -> Vec<&NodeSelector> {
        match workload.kind {
            Controlled::Operator => self.reach(&pod.namespace, pod.spec.claims()),
            _ => self.ties(workload, &pod.name),
        }
    }

    fn reach(
        &self,
        namespace: &str,
        claims: impl Iterator<Item = impl AsRef<str>>,
    ) -> Vec<&NodeSelector> {
        let volumes = claims.filter_map(|claim| self.volume(namespace, claim.as_ref()));
        volumes.flat_map(|volume| &volume.spec.node_affinity.required).collect()
    }
}
