//! Stand-ins: small web servers with a workload's labels, placement rules and present placement.
//!
//! The scheduler can't be told where to put a Deployment's pods without changing the rules that
//! are under test. So the pods are made first, each with its node's name, and then the controller,
//! which adopts them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::choice::is_system;
use super::nodes::{DEAD_NODE, Nodes};
use crate::audit::Cluster;
use crate::audit::cluster::{Controlled, Pod, Workload};
use crate::audit::objects::{Labels, NodeSelector, PodSpec, Toleration};
use crate::audit::query::Query;

/// The label that a stand-in's controller and Service select by.
const LABEL: &str = "zonefall/stand-in";
/// The name of the ConfigMap that holds `/healthz`, and of the ServiceAccount.
const SHARED: &str = "stand-in";
const PORT: u16 = 8080;

/// One workload's stand-in.
pub struct StandIn<'a> {
    /// The name of its target and its Service.
    pub name: String,
    /// The original's pods that have a node.
    pub pods: Vec<&'a Pod>,
    original: &'a Workload,
    cluster: &'a Cluster,
    nodes: &'a Nodes<'a>,
    image: &'a str,
}

/// The replay's namespace. System namespaces get a prefix, so a stand-in cannot replace kind's CoreDNS.
fn namespace(original: &str) -> String {
    if is_system(original) { format!("replay-{original}") } else { original.into() }
}

fn object(api_version: &str, kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// The workloads' namespaces, and what every stand-in needs in them.
pub fn namespaces(cluster: &Cluster, workloads: &[&Workload]) -> Vec<Value> {
    let used = cluster.namespaces.iter().map(|one| &one.metadata);
    let used = used.filter(|meta| workloads.iter().any(|one| one.meta.namespace == meta.name));
    let objects = used.flat_map(|meta| {
        let name = namespace(&meta.name);
        // Kubernetes' own labels would switch on admission rules that stand-ins don't meet.
        let labels: Labels = meta.labels.iter().filter(|(key, _)| !key.contains("kubernetes.io/")).collect();
        let metadata = json!({"namespace": name, "name": SHARED});
        [
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}),
            // A pod needs its ServiceAccount first, and Kubernetes creates `default` only after a delay.
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"healthz": "ok"}}),
        ]
    });
    objects.collect()
}

/// The budgets that cover any of the workloads.
pub fn budgets(cluster: &Cluster, workloads: &[&Workload]) -> Vec<Value> {
    let covering = cluster.budgets.iter().filter(|budget| {
        let query = Query::new(&budget.metadata.namespace, budget.spec.selector.as_ref());
        workloads.iter().any(|one| query.matches(&one.meta.namespace, &one.labels))
    });
    let objects = covering.map(|one| {
        let (namespace, name) = (namespace(&one.metadata.namespace), &one.metadata.name);
        object("policy/v1", "PodDisruptionBudget", &namespace, name, json!(one.spec))
    });
    objects.collect()
}

impl<'a> StandIn<'a> {
    /// A stand-in for each workload, in the same order.
    pub fn all(
        cluster: &'a Cluster,
        workloads: &[&'a Workload],
        nodes: &'a Nodes,
        image: &'a str,
    ) -> Vec<Self> {
        let mut taken = BTreeSet::new();
        let all = workloads.iter().map(|&original| {
            // A Service's name is a DNS label that starts with a letter. A workload's need not be.
            let plain = original
                .meta
                .name
                .to_lowercase()
                .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
            let mut name: String = plain.chars().take(50).collect();
            if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
                name.insert(0, 'w');
            }
            if name.ends_with('-') || name == "kubernetes" || taken.contains(&name) {
                name = format!("{name}-{}", taken.len());
            }
            taken.insert(name.clone());
            let pods = cluster.pods_of(original).filter(|pod| pod.node.is_some()).collect();
            Self { name, pods, original, cluster, nodes, image }
        });
        all.collect()
    }

    /// Its entry under `targets`.
    pub fn target(&self) -> Value {
        let service = format!("{}/{}", namespace(&self.original.meta.namespace), self.name);
        json!({"http": {"service": service, "port": PORT, "path": "/healthz"}, "rate": 20})
    }

    /// A note if replicas with no node were left out, because a scenario must start from a healthy stack.
    pub fn shortfall(&self) -> Option<String> {
        let (placed, wanted) = (self.pods.len(), self.original.replicas);
        let id = &self.original.id;
        (placed != wanted).then(|| {
            format!("{id} wants {wanted} replicas; the replay has the {placed} that had a node")
        })
    }

    fn is_stateful(&self) -> bool {
        self.original.kind == Controlled::StatefulSet
    }

    fn object(&self, api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
        object(api_version, kind, &namespace(&self.original.meta.namespace), name, spec)
    }

    fn labels(&self) -> Labels {
        let own = self.original.spec.template.metadata.labels.iter();
        own.filter(|(key, _)| *key != self.original.revision_label())
            .chain([(LABEL, &*self.name)])
            .collect()
    }

    /// Where a claim's volume can be mounted, if that is not everywhere.
    fn tie(&self, claim: &str) -> Option<&'a NodeSelector> {
        self.cluster
            .volume(&self.original.meta.namespace, claim)?
            .spec
            .node_affinity
            .required
            .as_ref()
    }

    /// The claim templates whose volumes hold the pods in place.
    fn claim_templates(&self) -> impl Iterator<Item = &'a str> {
        let names = self.original.spec.volume_claim_templates.iter().map(|one| &*one.metadata.name);
        names.filter(|name| {
            self.pods.iter().all(|pod| self.tie(&format!("{name}-{}", pod.name)).is_some())
        })
    }

    /// The names of volumes and their claims: the template's, and a given pod's own.
    fn claims(&self, pod: Option<&Pod>) -> Vec<(String, String)> {
        let shared = self.original.pod_spec().claims().filter(|claim| self.tie(claim).is_some());
        let shared = shared.enumerate().map(|(at, claim)| (format!("claim-{at}"), claim.into()));
        let own = self
            .claim_templates()
            .filter_map(|name| Some((name.into(), format!("{name}-{}", pod?.name))));
        shared.chain(own).collect()
    }

    fn pod_spec(&self, rules: &PodSpec, pod: Option<&Pod>) -> Value {
        let claims = self.claims(pod).into_iter();
        let claims = claims.map(
            |(name, claim)| json!({"name": name, "persistentVolumeClaim": {"claimName": claim}}),
        );
        let page = json!({"name": SHARED, "configMap": {"name": SHARED}});
        let ports = self.original.pod_spec().host_ports().map(|(port, protocol)| {
            json!({"containerPort": port, "hostPort": port, "protocol": protocol})
        });
        let mut spec = json!(rules);
        spec["volumes"] = claims.chain([page]).collect();
        spec["serviceAccountName"] = json!(SHARED);
        spec["automountServiceAccountToken"] = json!(false);
        // The server ignores SIGTERM, so it serves for this long while its endpoint is removed.
        spec["terminationGracePeriodSeconds"] = json!(5);
        spec["containers"] = json!([{
            "name": SHARED,
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["python3", "-m", "http.server", "--bind=0.0.0.0", "--directory=/srv", PORT.to_string()],
            "volumeMounts": [{"name": SHARED, "mountPath": "/srv"}],
            "readinessProbe": {"httpGet": {"path": "/healthz", "port": PORT}, "periodSeconds": 2, "timeoutSeconds": 2},
        }]);
        if let ports @ [_, ..] = &ports.collect::<Vec<_>>()[..] {
            spec["containers"][0]["ports"] = json!(ports);
        }
        spec
    }

    fn controller(&self, kind: &str, name: &str, labels: &Labels, selector: Value) -> Value {
        let spec = self.pod_spec(&self.nodes.rules(self.original.pod_spec()), None);
        let template = json!({"metadata": {"labels": labels}, "spec": spec});
        let spec = json!({"replicas": self.pods.len(), "selector": {"matchLabels": selector}, "template": template});
        let mut controller = self.object("apps/v1", kind, name, spec);
        // A Deployment adopts a ReplicaSet by the set's own labels.
        controller["metadata"]["labels"] = json!(labels);
        controller
    }

    /// Its controller and its Service.
    pub fn workload(&self) -> [Value; 2] {
        let (selector, given) = (json!({LABEL: self.name}), &self.original.spec);
        let ports = json!([{"port": PORT}]);
        let service =
            self.object("v1", "Service", &self.name, json!({"selector": selector, "ports": ports}));
        let kind = if self.is_stateful() { "StatefulSet" } else { "Deployment" };
        let mut controller =
            self.controller(kind, &self.original.meta.name, &self.labels(), selector);
        let spec = &mut controller["spec"];
        if self.is_stateful() {
            let templates = self
                .claim_templates()
                .map(|name| json!({"metadata": {"name": name}, "spec": claim_spec()}));
            spec["volumeClaimTemplates"] = templates.collect();
            spec["serviceName"] = json!(self.name);
            spec["ordinals"] = json!(given.ordinals);
            spec["podManagementPolicy"] = json!("Parallel");
            // Adopted pods have no revision, so a rolling update would replace them at once.
            spec["updateStrategy"] = json!({"type": "OnDelete"});
        } else {
            spec["strategy"] = json!(given.strategy);
        }
        [controller, service]
    }

    /// Its volumes, its pods on their nodes, and the ReplicaSet that a Deployment would own.
    pub fn placement(&self) -> Vec<Value> {
        let claims = self.pods.iter().flat_map(|pod| self.claims(Some(pod)));
        let claims: BTreeSet<_> = claims.map(|(_, claim)| claim).collect();
        let mut objects: Vec<_> = claims.iter().flat_map(|claim| self.volume(claim)).collect();
        let key = self.original.revision_label();
        let revision = self.original.labels.get(key).unwrap_or("replay");
        let set = format!("{}-{revision}", self.original.meta.name);
        let mut labels = self.labels();
        if !self.is_stateful() {
            labels.set(key, revision);
        }
        for (at, original) in self.pods.iter().enumerate() {
            let name =
                if self.is_stateful() { original.name.clone() } else { format!("{set}-{at}") };
            let mut pod = self.object(
                "v1",
                "Pod",
                &name,
                self.pod_spec(&self.pinned(original), Some(original)),
            );
            pod["metadata"]["labels"] = json!(labels);
            objects.push(pod);
        }
        if !self.is_stateful() {
            objects.push(self.controller(
                "ReplicaSet",
                &set,
                &labels,
                json!({LABEL: self.name, key: revision}),
            ));
        }
        objects
    }

    /// The spec of a pod that is already bound to its node. It must leave the API server nothing to default,
    /// or a second apply would change the pod, which Kubernetes refuses.
    fn pinned(&self, pod: &Pod) -> PodSpec {
        let rules = self.nodes.rules(self.original.pod_spec());
        let mut spec = PodSpec {
            node_name: self.nodes.name(&pod.node_name),
            tolerations: rules.tolerations,
            ..PodSpec::default()
        };
        let mut terms = rules.affinity.pod_anti_affinity.required;
        terms
            .retain(|term| term.match_label_keys.is_empty() && term.mismatch_label_keys.is_empty());
        spec.affinity.pod_anti_affinity.required = terms;
        for key in DEAD_NODE {
            let covers = |one: &Toleration| {
                ["", key].contains(&&*one.key) && ["", "NoExecute"].contains(&&*one.effect)
            };
            if !spec.tolerations.iter().any(covers) {
                let (key, operator, effect) = (key.into(), "Exists".into(), "NoExecute".into());
                let toleration_seconds = Some(300);
                spec.tolerations.push(Toleration {
                    key,
                    operator,
                    effect,
                    toleration_seconds,
                    ..Toleration::default()
                });
            }
        }
        spec
    }

    /// A claim, bound to an empty volume that the same nodes can mount.
    fn volume(&self, claim: &str) -> [Value; 2] {
        let namespace = namespace(&self.original.meta.namespace);
        let name = format!("{namespace}.{claim}");
        let mut tie = self.tie(claim).cloned().unwrap_or_default();
        tie.node_selector_terms.iter_mut().for_each(|term| self.nodes.reword(term));
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Mi"},
            "claimRef": {"namespace": namespace, "name": claim},
            "hostPath": {"path": "/var/lib/zonefall-replay", "type": "DirectoryOrCreate"},
            "nodeAffinity": {"required": tie},
        });
        let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec});
        let mut spec = claim_spec();
        spec["volumeName"] = json!(name);
        [volume, self.object("v1", "PersistentVolumeClaim", claim, spec)]
    }
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1Mi"}}})
}
