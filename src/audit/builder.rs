//! Gathers objects, in any order, into a [`Cluster`].

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use super::cluster::{BatchJob, Cluster, Controlled, Pod, find};
use super::objects::{
    Autoscaler, Controller, Digest, Expression, HELM_HOOK, Job, Labels, Meta, Namespace, Node,
    NodeSelector, NodeTerm, OLDER_ZONE, Object, Operator, PodObject, PodSpec, PriorityClass, Taint,
    Text, Volume, ZONE,
};
use super::owners::{self, Controllers, Declared};
use super::priorities;
use super::query::{Index, Query};
use super::replaced::Replaced;
use super::report::Unjudged;

/// Takes objects one at a time, so that a large cluster is never held in full. If two objects have the same
/// name, the later one wins, as with `kubectl apply`, and the report says so.
#[derive(Default)]
pub struct Builder {
    cluster: Cluster,
    controllers: Controllers,
    digests: Vec<Digest>,
    priorities: Vec<PriorityClass>,
    autoscalers: Vec<Autoscaler>,
    labels: HashSet<Arc<Labels>>,
    specs: HashSet<Arc<PodSpec>>,
    replaced: Replaced,
}

impl Builder {
    pub fn add(&mut self, mut object: Object) {
        self.replaced.see(&mut object);
        let cluster = &mut self.cluster;
        match object {
            Object::Pod(pod) => self.add_pod(*pod),
            Object::Deployment(one) => self.add_controller(Controlled::Deployment, *one),
            Object::StatefulSet(one) => self.add_controller(Controlled::StatefulSet, *one),
            Object::ReplicaSet(one) => self.add_controller(Controlled::ReplicaSet, *one),
            Object::DaemonSet(one) => self.add_controller(Controlled::DaemonSet, *one),
            Object::HorizontalPodAutoscaler(one) | Object::ScaledObject(one) => {
                self.autoscalers.push(*one);
            }
            Object::Job(job) => self.add_job("Job", *job),
            Object::CronJob(job) => self.add_job("CronJob", *job),
            Object::PriorityClass(class) => self.priorities.push(*class),
            Object::ZonefallDigest(digest) if digest.thin => cluster.is_thin = true,
            Object::ZonefallDigest(digest) => self.digests.push(*digest),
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

    /// Whether the input so far is only manifests, with no node or pod.
    pub fn is_manifests(&self) -> bool {
        self.cluster.nodes.is_empty() && self.cluster.pods.is_empty()
    }

    fn add_controller(&mut self, kind: Controlled, controller: Controller) {
        let key = owners::key(&format!("{kind:?}"), &controller.metadata);
        self.controllers.insert(key, Declared { kind, controller, budgeted: false });
    }

    fn add_job(&mut self, kind: &str, Job { metadata, spec }: Job) {
        let template = spec.job_template.map_or(spec.template, |job| job.spec.template);
        let (id, labels) = (metadata.id(kind), Arc::new(template.metadata.labels));
        self.cluster.chores.push(BatchJob {
            id,
            namespace: metadata.namespace,
            labels,
            has_pod: false,
        });
    }

    fn add_pod(&mut self, PodObject { metadata, mut spec, status }: PodObject) {
        let owner = metadata.controller().cloned();
        // A budget counts a Job's pod even when it has finished.
        if let Some(job) = owner.as_ref().filter(|owner| owner.kind == "Job") {
            self.cluster.chores.push(BatchJob {
                id: format!("Job/{}/{}", metadata.namespace, job.name),
                namespace: metadata.namespace.clone(),
                labels: share(&mut self.labels, metadata.labels.clone()),
                has_pod: true,
            });
        }
        let never_created = status.phase.is_empty() && spec.node_name.is_empty() && owner.is_none();
        if never_created && metadata.annotations.0.get(HELM_HOOK).is_none() {
            self.cluster.unjudged.push(Unjudged::new(metadata.id("Pod"), owners::BARE));
        }
        if never_created || ["Succeeded", "Failed"].contains(&status.phase.as_str()) {
            return;
        }
        let node_name = std::mem::take(&mut spec.node_name);
        spec.volumes.retain(|volume| volume.persistent_volume_claim.is_some());
        let terminating = metadata.deletion_timestamp.is_some();
        let ready = status.ready().unwrap_or(status.phase == "Running");
        self.cluster.pods.push(Pod {
            votes: metadata.votes(),
            gives_way: None,
            origin: metadata.origin,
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
        let Self {
            mut cluster, controllers, mut digests, priorities, autoscalers, replaced, ..
        } = self;
        cluster.unread.extend(replaced.finish());
        tidy(&mut cluster.nodes, |one| one.metadata.key());
        tidy(&mut cluster.pods, |pod| (&pod.namespace, &pod.name));
        tidy(&mut cluster.budgets, |one| one.metadata.key());
        tidy(&mut cluster.services, |one| one.metadata.key());
        tidy(&mut cluster.claims, |one| one.metadata.key());
        tidy(&mut cluster.volumes, |one| one.metadata.key());
        tidy(&mut cluster.classes, |one| one.metadata.key());
        tidy(&mut cluster.webhooks, |(kind, one)| (kind, &one.metadata.name));
        digests.reverse();
        digests.sort_by_cached_key(|one| one.metadata.id(&one.of));
        digests.dedup_by_key(|one| one.metadata.id(&one.of));
        cluster.chores.sort_by(|a, b| a.id.cmp(&b.id));

        let names = cluster.nodes.iter().map(|node| node.metadata.name.as_str());
        let nodes: HashMap<_, _> = names.zip(0..).collect();
        for pod in &mut cluster.pods {
            pod.node = nodes.get(pod.node_name.as_str()).copied();
            pod.ready &= pod.node.is_none_or(|node: usize| cluster.nodes[node].is_ready());
        }
        let (guards, digests): (Vec<_>, _) =
            digests.into_iter().partition(|one| one.guards.is_some());
        owners::assign(&mut cluster, controllers, digests);
        guard(&mut cluster, &guards);
        autoscalers.into_iter().for_each(|autoscaler| scale(&mut cluster, autoscaler));
        priorities::resolve(&mut cluster, &priorities);
        cluster.unjudged.sort();
        cluster.unjudged.dedup();
        complete_namespaces(&mut cluster);
        cluster
    }
}

/// Marks the workloads whose evictions one of these resources refuses.
fn guard(cluster: &mut Cluster, guards: &[Digest]) {
    if guards.is_empty() {
        return;
    }
    let index = Index::new(cluster.workloads.iter().map(|one| (&*one.meta.namespace, &one.labels)));
    let each = guards.iter().map(|one| {
        Vec::from_iter(index.select(&Query::new(&one.metadata.namespace, one.guards.as_ref())))
    });
    for at in Vec::from_iter(each.flatten()) {
        cluster.workloads[at].budgeted = true;
    }
}

fn scale(cluster: &mut Cluster, Autoscaler { metadata, spec }: Autoscaler) {
    let target = spec.scale_target_ref;
    let kind = if target.kind.is_empty() { "Deployment" } else { &target.kind };
    let id = format!("{kind}/{}/{}", metadata.namespace, target.name);
    let Ok(at) = cluster.workloads.binary_search_by(|one| one.id.cmp(&id)) else { return };
    // A workload scaled to zero has nothing to lose, so the floor is at least one.
    let floor = spec.min_replicas.or(spec.min_replica_count).unwrap_or(1).max(1) as usize;
    let workload = &mut cluster.workloads[at];
    workload.floor = Some(floor);
    if workload.pods.is_empty() && workload.replicas > 0 {
        workload.replicas = workload.replicas.max(floor);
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

/// Sorts by key and removes duplicates, keeping the last.
fn tidy<T>(items: &mut Vec<T>, key: fn(&T) -> (&str, &str)) {
    items.reverse();
    items.sort_by(|a, b| key(a).cmp(&key(b)));
    items.dedup_by(|a, b| key(a) == key(b));
}

/// Adds the taints for a cordoned or unready node, which Kubernetes adds only after a short delay.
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
    let keys = [ZONE, OLDER_ZONE];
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

/// Adds the namespaces that the input omits, and gives each the name label that selectors may use.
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
    cluster.namespaces.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    for Namespace { metadata } in &mut cluster.namespaces {
        metadata.labels.set("kubernetes.io/metadata.name", metadata.name.clone());
    }
}
