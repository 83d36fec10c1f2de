//! `audit`, `snapshot` and `reproduce`, with no cluster.

mod adoption;
mod drains;
mod dumps;
mod input;
mod losses;
mod operators;
mod owners;
mod quorums;
mod reproduce;
mod rollouts;
mod rules;
#[path = "../mock/server.rs"]
mod server;
mod severity;
mod silence;
mod snapshot;
mod stores;

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};
use zonefall::audit::{self, Cluster, Options, Report};

const ZONE: &str = "topology.kubernetes.io/zone";
const HOST: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const API: &str = "Deployment/shop/api";
const NATS: &str = "StatefulSet/shop/nats";

/// A cluster in the making. Node `a1` is in zone `a`, and everything is in namespace `shop`.
#[derive(Clone, Debug)]
struct World(Vec<Value>);

impl World {
    fn new(nodes: &str) -> Self {
        let nodes = nodes.split_whitespace().map(|name| {
            json!({
                "apiVersion": "v1", "kind": "Node",
                "metadata": {"name": name, "labels": {HOST: name, ZONE: &name[..1]}},
                "status": {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"}},
            })
        });
        Self(nodes.collect())
    }

    fn with(mut self, kind: &str, name: &str, mut body: Value) -> Self {
        merge(&mut body, json!({"kind": kind, "metadata": {"namespace": "shop", "name": name}}));
        self.0.push(body);
        self
    }

    /// Adds a workload with a ready pod on each node named. `-` is a replica with no pod.
    fn workload(mut self, kind: &str, name: &str, nodes: &str, extra: Value) -> Self {
        let mut spec = json!({"containers": [{"name": "main", "image": format!("hub/{name}:1")}]});
        merge(&mut spec, extra);
        let nodes: Vec<_> = nodes.split_whitespace().collect();
        let (owner, labels) = match kind {
            "Deployment" => (
                json!({"kind": "ReplicaSet", "name": format!("{name}-5d8f"), "controller": true}),
                json!({"app": name, "pod-template-hash": "5d8f"}),
            ),
            _ => (json!({"kind": kind, "name": name, "controller": true}), json!({"app": name})),
        };
        for (at, node) in nodes.iter().enumerate().filter(|(_, node)| **node != "-") {
            let status =
                json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            let metadata = json!({"labels": labels, "ownerReferences": [owner]});
            let mut pod = json!({"metadata": metadata, "spec": spec, "status": status});
            pod["spec"]["nodeName"] = json!(node);
            self = self.with("Pod", &format!("{name}-{at}"), pod);
        }
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
        let spec = json!({"replicas": nodes.len(), "selector": app(name), "template": template});
        self.with(kind, name, json!({"apiVersion": "apps/v1", "spec": spec}))
    }

    fn api(self, nodes: &str, spec: Value) -> Self {
        self.workload("Deployment", "api", nodes, spec)
    }

    fn nats(self, nodes: &str, spec: Value) -> Self {
        self.workload("StatefulSet", "nats", nodes, spec)
    }

    fn budget(self, name: &str, of: &str, mut spec: Value) -> Self {
        spec["selector"] = app(of);
        self.with("PodDisruptionBudget", name, json!({"spec": spec}))
    }

    /// Gives each `nats` member a volume that only nodes with that label value can mount.
    fn volumes(mut self, key: &str, values: &str) -> Self {
        for (at, value) in values.split_whitespace().enumerate() {
            let volume = json!({"spec": {"nodeAffinity": {"required": among(key, &[value])}}});
            let claim = json!({"spec": {"volumeName": format!("pv{at}")}});
            self = self.with("PersistentVolume", &format!("pv{at}"), volume);
            self = self.with("PersistentVolumeClaim", &format!("data-nats-{at}"), claim);
        }
        self.edit(
            "nats",
            json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}}),
        )
    }

    /// Merges a patch into the first object of that name.
    fn edit(mut self, name: &str, patch: Value) -> Self {
        merge(self.0.iter_mut().find(|one| one["metadata"]["name"] == name).unwrap(), patch);
        self
    }

    fn json(&self) -> String {
        json!({"apiVersion": "v1", "kind": "List", "items": self.0}).to_string()
    }

    fn cluster(&self) -> Cluster {
        let folder = Folder::with("in.json", self.json());
        zonefall::audit::snapshot::load(&[folder.0.path().join("in.json")], None).unwrap()
    }

    fn audit(&self) -> Report {
        audit::run(&self.cluster(), &Options::default(), None)
    }

    fn report(&self) -> Value {
        serde_json::from_str(&self.audit().json().unwrap()).unwrap()
    }

    /// A line for each finding of a rule: its severity, and its objects.
    fn found(&self, rule: &str) -> Vec<String> {
        let report = self.report();
        let findings = report["findings"].as_array().unwrap().iter();
        let line = |one: &Value| {
            let words = [&one["severity"]].into_iter().chain(one["objects"].as_array().unwrap());
            words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
        };
        findings.filter(|one| one["rule"] == rule).map(line).collect()
    }

    fn unjudged(&self) -> Vec<String> {
        let all = self.report()["unjudged"].as_array().unwrap().clone();
        all.iter().map(|one| one["object"].as_str().unwrap().into()).collect()
    }

    fn without(mut self, kind: &str) -> Self {
        self.0.retain(|one| one["kind"] != kind);
        self
    }
}

fn three() -> World {
    World::new("a1 b1 c1")
}

fn none() -> Value {
    json!({})
}

fn objects(world: &World, rule: &str) -> Vec<String> {
    world.found(rule).iter().map(|line| line.split(' ').nth(1).unwrap().into()).collect()
}

#[track_caller]
fn tells(rule: &str, object: &str, wrong: World, right: World) {
    assert_eq!(objects(&wrong, rule), [object], "{rule} should fire");
    assert_eq!(objects(&right, rule), [""; 0], "{rule} should be silent");
}

fn both(mut one: Value, other: Value) -> Value {
    merge(&mut one, other);
    one
}

fn unready() -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
}

fn merge(into: &mut Value, patch: Value) {
    match patch {
        Value::Object(entries) if into.is_object() => {
            entries.into_iter().for_each(|(key, value)| merge(&mut into[key], value));
        }
        other => *into = other,
    }
}

fn app(name: &str) -> Value {
    json!({"matchLabels": {"app": name}})
}

fn among(key: &str, values: &[&str]) -> Value {
    json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]})
}

fn anti(key: &str, selector: Value) -> Value {
    json!({"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": key, "labelSelector": selector}]}}})
}

fn spread(key: &str, of: &str, extra: Value) -> Value {
    let mut one = json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": app(of)});
    merge(&mut one, extra);
    json!({"topologySpreadConstraints": [one]})
}

fn cpu(amount: &str) -> Value {
    json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": amount}}}]})
}

/// Two pods on one node, pinned to two of nine, and kept apart only by a preference.
fn colocated() -> World {
    let mut spec = spread(HOST, "api", json!({"whenUnsatisfiable": "ScheduleAnyway"}));
    spec["affinity"] = json!({"nodeAffinity": {REQUIRED: among(HOST, &["b2", "c1"])}});
    let world = World::new("a1 a2 a3 b1 b2 b3 c1 c2 c3").api("b2 b2", spec);
    world.budget("api-budget", "api", json!({"minAvailable": "50%"}))
}

/// A folder to run the program in.
struct Folder(tempfile::TempDir);

impl Folder {
    fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write(name, content);
        folder
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_zonefall"));
        command
            .args(arguments.split(' '))
            .current_dir(self.0.path())
            .env("KUBECONFIG", "kubeconfig");
        command
    }

    /// Runs the program, expecting an exit code. Returns stdout, or stderr for bad input.
    #[track_caller]
    fn run(&self, arguments: &str, code: i32) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(status.code(), Some(code), "{stdout}{stderr}");
        if code < 2 { stdout } else { stderr }
    }
}
