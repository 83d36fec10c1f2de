//! Gathers objects, in any order, into a [`Cluster`].

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use super::cluster::{Cluster, Controlled, Pod, Workload, find};
use super::objects::{
    Autoscaler, Controller, Expression, Labels, Meta, Namespace, Node, NodeSelector, NodeTerm,
    Object, Operator, PodObject, PodSpec, Taint, Text, Volume, ZONE,
};
use super::query::{Index, Query};

type Key = (Controlled, String, String);

/// Takes objects one at a time, so that a large cluster is never held in full. Of two with the
/// same name the later counts, as it would with `kubectl apply`.
#[derive(Default)]
pub struct Builder {
    cluster: Cluster,
    controllers: BTreeMap<Key, Controller>,
    autoscalers: Vec<Autoscaler>,
    labels: HashSet<Arc<Labels>>,
    specs: HashSet<Arc<PodSpec>>,
}

impl Builder {
    /// Adds an object.
    pub fn add(&mut self, object: Object) {
        let cluster = &mut self.cluster;
        match object {
            Object::Pod(pod) => self.add_pod(*pod),
            Object::Deployment(one) => self.add_controller(Controlled::Deployment, *one),
            Object::StatefulSet(one) => self.add_controller(Controlled::StatefulSet, *one),
            Object::ReplicaSet(one) => self.add_controller(Controlled::ReplicaSet, *one),
            Object::DaemonSet(one) => self.add_controller(Controlled::DaemonSet, *one),
            Object::HorizontalPodAutoscaler(autoscaler) => self.autoscalers.push(*autoscaler),
            Object::Node(node) => cluster.nodes.push(with_state_taints(*node)),
            Object::Namespace(namespace) => cluster.namespaces.push(*namespace),
            Object::PodDisruptionBudget(budget) => cluster.budgets.push(*budget),
            Object::Service(service) => cluster.services.push(*service),
            Object::PersistentVolumeClaim(claim) => cluster.claims.push(*claim),
            Object::PersistentVolume(volume) => cluster.volumes.push(with_zone_affinity(*volume)),
            Object::StorageClass(class) => cluster.classes.push(*class),
            Object::ValidatingWebhookConfiguration(hooks) => {
                cluster.webhooks.push(("ValidatingWebhookConfiguration", *hooks));
            }
            Object::MutatingWebhookConfiguration(hooks) => {
                cluster.webhooks.push(("MutatingWebhookConfiguration", *hooks));
            }
        }
    }

    /// Whether nothing so far comes from a running cluster.
    pub fn is_manifests(&self) -> bool {
        self.cluster.nodes.is_empty() && self.cluster.pods.is_empty()
    }

    fn add_controller(&mut self, kind: Controlled, controller: Controller) {
        let Meta { namespace, name, .. } = &controller.metadata;
        self.controllers.insert((kind, namespace.clone(), name.clone()), controller);
    }

    fn add_pod(&mut self, PodObject { metadata, mut spec, status }: PodObject) {
        let owner = metadata.controller().cloned();
        // Such as a chart's test hook.
        let never_created = status.phase.is_empty() && spec.node_name.is_empty() && owner.is_none();
        if never_created || ["Succeeded", "Failed"].contains(&status.phase.as_str()) {
            return;
        }
        let node_name = std::mem::take(&mut spec.node_name);
        spec.volumes.retain(|volume| volume.persistent_volume_claim.is_some());
        let terminating = metadata.deletion_timestamp.is_some();
        let ready = status.ready().unwrap_or(status.phase == "Running");
        self.cluster.pods.push(Pod {
            namespace: metadata.namespace,
            name: metadata.name,
            labels: share(&mut self.labels, metadata.labels),
            spec: share(&mut self.specs, spec),
            owner,
            ready: ready && !terminating && !node_name.is_empty(),
            node_name,
            node: None,
            workload: None,
            terminating,
        });
    }

    /// Sorts what it was given, and ties pods to nodes and workloads.
    pub fn finish(self) -> Cluster {
        let Self { mut cluster, mut controllers, autoscalers, .. } = self;
        tidy(&mut cluster.nodes, |one| one.metadata.key());
        tidy(&mut cluster.pods, |pod| (&pod.namespace, &pod.name));
        tidy(&mut cluster.budgets, |one| one.metadata.key());
        tidy(&mut cluster.services, |one| one.metadata.key());
        tidy(&mut cluster.claims, |one| one.metadata.key());
        tidy(&mut cluster.volumes, |one| one.metadata.key());
        tidy(&mut cluster.classes, |one| one.metadata.key());
        tidy(&mut cluster.webhooks, |(kind, one)| (kind, &one.metadata.name));

        let names = cluster.nodes.iter().map(|node| node.metadata.name.as_str());
        let nodes: HashMap<_, _> = names.zip(0..).collect();
        for pod in &mut cluster.pods {
            pod.node = nodes.get(pod.node_name.as_str()).copied();
            pod.ready &= pod.node.is_none_or(|node: usize| cluster.nodes[node].is_ready());
        }
        for Autoscaler { metadata, spec } in autoscalers {
            let target = spec.scale_target_ref;
            let key = controlled(&target.kind).map(|kind| (kind, metadata.namespace, target.name));
            if let Some(scaled) = key.and_then(|key| controllers.get_mut(&key)) {
                scaled.spec.replicas = scaled.spec.replicas.or(spec.min_replicas);
            }
        }
        cluster.workloads = workloads(controllers, &cluster.pods);
        for (at, workload) in cluster.workloads.iter().enumerate() {
            workload.pods.iter().for_each(|&pod| cluster.pods[pod].workload = Some(at));
        }
        complete_namespaces(&mut cluster);
        cluster
    }
}

fn share<T: Eq + Hash>(seen: &mut HashSet<Arc<T>>, value: T) -> Arc<T> {
    if let Some(shared) = seen.get(&value) {
        return shared.clone();
    }
    let shared = Arc::new(value);
    seen.insert(shared.clone());
    shared
}

/// Sorts by key, keeping the last of equals.
fn tidy<T>(items: &mut Vec<T>, key: fn(&T) -> (&str, &str)) {
    items.reverse();
    items.sort_by(|a, b| key(a).cmp(&key(b)));
    items.dedup_by(|a, b| key(a) == key(b));
}

/// A controller adds these taints a moment after the state changes.
fn with_state_taints(mut node: Node) -> Node {
    if node.spec.unschedulable {
        node.spec.taints.push(Taint::of_state("unschedulable"));
    }
    if !node.is_ready() {
        node.spec.taints.push(Taint::of_state("not-ready"));
    }
    node
}

/// Older volumes name their zones in a label, which the scheduler still obeys.
fn with_zone_affinity(mut volume: Volume) -> Volume {
    let keys = [ZONE, "failure-domain.beta.kubernetes.io/zone"];
    if let Some(zones) = keys.iter().find_map(|key| volume.metadata.labels.get(key)) {
        let values: Vec<_> = zones.split("__").map(|zone| Text(zone.into())).collect();
        let terms = keys.map(|key| {
            let operator = Some(Operator::In);
            let within = Expression { key: key.into(), operator, values: values.clone() };
            NodeTerm { match_expressions: vec![within], ..NodeTerm::default() }
        });
        let selector = NodeSelector { node_selector_terms: terms.into() };
        volume.spec.node_affinity.required.get_or_insert(selector);
    }
    volume
}

/// A namespace selector can name any namespace by this label, listed in the input or not.
fn complete_namespaces(cluster: &mut Cluster) {
    tidy(&mut cluster.namespaces, |one| one.metadata.key());
    let of_pods = cluster.pods.iter().map(|pod| &pod.namespace);
    let of_workloads = cluster.workloads.iter().map(|workload| &workload.meta.namespace);
    let mut unlisted: BTreeSet<_> = of_pods.chain(of_workloads).collect();
    unlisted.retain(|name| find(&cluster.namespaces, |one| &one.metadata, ("", name)).is_none());
    for name in unlisted {
        let metadata = Meta { name: name.clone(), ..Meta::default() };
        cluster.namespaces.push(Namespace { metadata });
    }
    for Namespace { metadata } in &mut cluster.namespaces {
        metadata.labels.set("kubernetes.io/metadata.name", metadata.name.clone());
    }
}

fn controlled(kind: &str) -> Option<Controlled> {
    match kind {
        "Deployment" => Some(Controlled::Deployment),
        "StatefulSet" => Some(Controlled::StatefulSet),
        "ReplicaSet" | "ReplicationController" => Some(Controlled::ReplicaSet),
        "DaemonSet" => Some(Controlled::DaemonSet),
        _ => None,
    }
}

/// The workload that a pod's owner stands for, whether or not it is in the input.
fn owner(pod: &Pod, controllers: &BTreeMap<Key, Controller>) -> Option<Key> {
    let owner = pod.owner.as_ref()?;
    let key = (controlled(&owner.kind)?, pod.namespace.clone(), owner.name.clone());
    if key.0 != Controlled::ReplicaSet {
        return Some(key);
    }
    let deployment = match controllers.get(&key) {
        Some(set) => deployment_of(set),
        None => {
            let hash = pod.labels.get("pod-template-hash");
            hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'))
        }
    };
    Some(
        deployment.map_or(key, |name| (Controlled::Deployment, pod.namespace.clone(), name.into())),
    )
}

fn deployment_of(set: &Controller) -> Option<&str> {
    let owner = set.metadata.controller().filter(|owner| owner.kind == "Deployment")?;
    Some(&owner.name)
}

fn workloads(mut controllers: BTreeMap<Key, Controller>, pods: &[Pod]) -> Vec<Workload> {
    let mut members: BTreeMap<Key, Vec<usize>> = BTreeMap::new();
    let mut strays = Vec::new();
    for (at, pod) in pods.iter().enumerate().filter(|(_, pod)| !pod.terminating) {
        match owner(pod, &controllers) {
            Some(key) if controllers.contains_key(&key) => members.entry(key).or_default().push(at),
            None if pod.owner.is_some() => {}
            absent => strays.push((at, absent)),
        }
    }
    controllers.retain(|(kind, ..), set| {
        let retired = set.metadata.controller().is_some() && set.spec.replicas == Some(0);
        *kind != Controlled::ReplicaSet || !(retired || deployment_of(set).is_some())
    });

    // A controller adopts the pods that its selector matches and nobody else owns.
    let index =
        Index::new(strays.iter().map(|(at, _)| (&*pods[*at].namespace, &*pods[*at].labels)));
    let mut adopted = vec![false; strays.len()];
    for (key, controller) in &controllers {
        for stray in index.select(&Query::new(&key.1, controller.spec.selector.as_ref())) {
            let (pod, absent) = &strays[stray];
            let free = absent.as_ref().is_none_or(|owner| owner.0 == Controlled::ReplicaSet);
            if free && !std::mem::replace(&mut adopted[stray], true) {
                members.entry(key.clone()).or_default().push(*pod);
            }
        }
    }
    for ((pod, absent), _) in strays.into_iter().zip(adopted).filter(|(_, adopted)| !adopted) {
        absent.into_iter().for_each(|key| members.entry(key).or_default().push(pod));
    }

    let mut all = Vec::new();
    for (key, controller) in controllers {
        all.push(workload(key.0, controller, members.remove(&key).unwrap_or_default(), pods));
    }
    for (key, members) in members {
        let controller = infer(&key, &members, pods);
        all.push(Workload { inferred: true, ..workload(key.0, controller, members, pods) });
    }
    all.sort_by(|a, b| a.id.cmp(&b.id));
    all
}

/// A controller that would have made these pods.
fn infer((_, namespace, name): &Key, members: &[usize], pods: &[Pod]) -> Controller {
    let first = &pods[members[0]];
    let everywhere = |(key, value): &(&str, &str)| {
        members.iter().all(|&pod| pods[pod].labels.get(key) == Some(value))
    };
    let metadata = Meta { namespace: namespace.clone(), name: name.clone(), ..Meta::default() };
    let mut controller = Controller { metadata, ..Controller::default() };
    let spec = &mut controller.spec;
    spec.replicas = u32::try_from(members.len()).ok();
    spec.template.metadata.labels = first.labels.iter().filter(everywhere).collect();
    spec.template.spec = PodSpec::clone(&first.spec);
    // A claim that ends in the pod's name came from a claim template.
    spec.template.spec.volumes.retain(|volume| {
        let mut claims = volume.persistent_volume_claim.iter();
        let stem = claims.find_map(|one| one.claim_name.strip_suffix(&format!("-{}", first.name)));
        spec.volume_claim_templates.extend(stem.map(|stem| super::objects::Claim {
            metadata: Meta { name: stem.into(), ..Meta::default() },
            ..Default::default()
        }));
        stem.is_none()
    });
    controller
}

fn workload(
    kind: Controlled,
    controller: Controller,
    members: Vec<usize>,
    pods: &[Pod],
) -> Workload {
    let Controller { metadata: meta, spec } = controller;
    let replicas = match kind {
        Controlled::DaemonSet => members.len(),
        _ => spec.replicas.unwrap_or(1) as usize,
    };
    let id = meta.id(&format!("{kind:?}"));
    let labels = spec.template.metadata.labels.clone();
    let mut workload =
        Workload { kind, id, meta, spec, replicas, labels, pods: members, inferred: false };
    let key = workload.revision_label();
    // Mid-rollout there are two revisions, and the commoner one stands for both.
    let mut revisions = BTreeMap::new();
    for revision in workload.pods.iter().filter_map(|&pod| pods[pod].labels.get(key)) {
        *revisions.entry(revision).or_insert(0) += 1;
    }
    match revisions.into_iter().max_by_key(|(_, count)| *count) {
        Some((revision, _)) => workload.labels.set(key, revision),
        None if workload.pods.is_empty() => workload.labels.set(key, workload.id.clone()),
        None => {}
    }
    workload
}
