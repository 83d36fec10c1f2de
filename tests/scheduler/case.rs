//! One seeded placement: a few nodes, one workload with random rules, its neighbours, and a loss.

use fastrand::Rng;
use serde_json::{Value, json};
use zonefall::audit::Departure;

/// Everything that the test makes is in this namespace or has this label.
pub const MARK: &str = "zonefall-scheduler-test";
/// The audit's zone label. Its values differ between cases, so one audit serves them all.
pub const ZONE: &str = "zonefall.test/zone";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub struct Case {
    pub name: String,
    pub nodes: Vec<Value>,
    /// Neighbours' pods, volumes and claims.
    pub others: Vec<Value>,
    /// By replica, the node that it starts on, unless the scheduler is to choose.
    pub start: Vec<Option<String>>,
    pub stateful: bool,
    pub departure: Departure,
    /// Whether a zone is lost, or just a node.
    pub whole_zone: bool,
    spec: Value,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": MARK, "labels": {MARK: ""}});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn among(key: &str, operator: &str, value: &Value) -> Value {
    let expression = json!({"key": key, "operator": operator, "values": [value]});
    json!({"nodeSelectorTerms": [{"matchExpressions": [expression]}]})
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let stateful = rng.u8(..6) == 0;
        // A StatefulSet's wait for a Terminating pod is its controller's doing, not the scheduler's.
        let departures = [Departure::Drained, Departure::Removed, Departure::Killed];
        let mut case = Self {
            name: format!("c{seed}"),
            nodes: Vec::new(),
            others: Vec::new(),
            start: vec![None; rng.usize(2..=4)],
            stateful,
            departure: pick(rng, &departures[..if stateful { 2 } else { 3 }]),
            whole_zone: rng.bool(),
            spec: Value::Null,
        };
        case.add_nodes(rng);
        case.spec = case.base(pick(rng, &["0", "0", "500m", "1", "1500m"]));
        case.add_node_rules(rng);
        case.add_pod_rules(rng);
        for at in 0..rng.usize(..3) {
            case.add_neighbour(rng, at);
        }
        for replica in 0..case.start.len() {
            let node = case.nodes[rng.usize(..case.nodes.len())].clone();
            if replica == 0 || stateful || rng.u8(..3) == 0 {
                case.start[replica] = node["metadata"]["name"].as_str().map(str::to_owned);
            }
            if stateful {
                case.add_volume(replica, &node, pick(rng, &["zone", "zone", "zone", "host"]));
            }
        }
        case
    }

    /// Topology keys are the case's own, so that other cases' nodes are no domain of its.
    fn key(&self, name: &str) -> String {
        format!("{}.zonefall.test/{name}", self.name)
    }

    fn add_nodes(&mut self, rng: &mut Rng) {
        let zones = rng.usize(2..=3);
        for at in 0..rng.usize(3..=6) {
            let name = format!("{MARK}-{}-{at}", self.name);
            let zone =
                format!("{}-{}", self.name, if at < zones { at } else { rng.usize(..zones) });
            let pool = pick(rng, &["main", "main", "main", "other"]);
            let mut labels = json!({MARK: self.name, ZONE: zone, self.key("host"): name, self.key("pool"): pool});
            if at < zones || rng.u8(..8) > 0 {
                labels[self.key("zone")] = json!(zone);
            }
            let mut taints = vec![json!({"key": MARK, "effect": "NoSchedule"})];
            if rng.u8(..6) == 0 {
                let effect = pick(rng, &["NoSchedule", "NoSchedule", "PreferNoSchedule"]);
                taints.push(json!({"key": "dedicated", "value": "batch", "effect": effect}));
            }
            let room = json!({"cpu": pick(rng, &["2", "3", "4"]), "memory": "8Gi", "pods": pick(rng, &["3", "20", "20"])});
            let status = json!({"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]});
            let metadata = json!({"name": name, "labels": labels});
            self.nodes.push(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"taints": taints}, "status": status}));
        }
    }

    fn base(&self, cpu: &str) -> Value {
        json!({
            "serviceAccountName": MARK,
            "automountServiceAccountToken": false,
            "nodeSelector": {MARK: self.name},
            "tolerations": [{"key": MARK, "operator": "Exists"}],
            "containers": [{"name": "main", "image": "never-run", "resources": {"requests": {"cpu": cpu}}}],
        })
    }

    fn add_node_rules(&mut self, rng: &mut Rng) {
        let pool = self.key("pool");
        match rng.u8(..6) {
            0 => self.spec["nodeSelector"][pool] = json!("main"),
            1 => {
                self.spec["affinity"]["nodeAffinity"][REQUIRED] =
                    among(&pool, "NotIn", &json!("other"))
            }
            _ => {}
        }
        if rng.u8(..3) == 0 {
            let dedicated =
                json!({"key": "dedicated", "value": pick(rng, &["batch", "batch", "web"])});
            self.spec["tolerations"] = json!([{"key": MARK, "operator": "Exists"}, dedicated]);
        }
        if rng.u8(..8) == 0 {
            let resources = json!({"limits": {"cpu": "1"}});
            let policy = pick(rng, &[Some("Always"), None]);
            self.spec["initContainers"] = json!([{"name": "init", "image": "never-run", "resources": resources, "restartPolicy": policy}]);
        }
        if rng.u8(..12) == 0 {
            self.spec["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
        }
    }

    /// A term or constraint over the workload's own pods, or over its neighbours' as well.
    fn term(&self, rng: &mut Rng, key: &str) -> Value {
        let label = pick(rng, &["app", "app", "app", "team"]);
        let mut term = json!({"topologyKey": self.key(key), "labelSelector": {"matchLabels": {label: self.name}}});
        if !self.stateful && rng.u8(..3) == 0 {
            term["matchLabelKeys"] = json!(["pod-template-hash"]);
        }
        term
    }

    fn add_pod_rules(&mut self, rng: &mut Rng) {
        if let Some(key) = pick(rng, &[None, None, None, Some("host"), Some("host"), Some("zone")])
        {
            self.spec["affinity"]["podAntiAffinity"][REQUIRED] = json!([self.term(rng, key)]);
        }
        if rng.u8(..12) == 0 {
            let neighbour = json!({"matchLabels": {"beside": self.name}});
            self.spec["affinity"]["podAffinity"][REQUIRED] =
                json!([{"topologyKey": self.key("zone"), "labelSelector": neighbour}]);
        }
        let keys = pick(rng, &[&[][..], &["zone"], &["zone"], &["host"], &["zone", "host"]]);
        let spreads = keys.iter().map(|key| {
            let mut spread = self.term(rng, key);
            let hard = rng.u8(..6) > 0;
            spread["whenUnsatisfiable"] =
                json!(if hard { "DoNotSchedule" } else { "ScheduleAnyway" });
            spread["maxSkew"] = json!(pick(rng, &[1, 1, 1, 2]));
            spread["minDomains"] =
                json!(pick(rng, &[None, None, Some(2), Some(3)]).filter(|_| hard));
            spread["nodeAffinityPolicy"] = json!(pick(rng, &[None, Some("Honor"), Some("Ignore")]));
            spread["nodeTaintsPolicy"] =
                json!(pick(rng, &[None, Some("Honor"), Some("Honor"), Some("Ignore")]));
            spread
        });
        self.spec["topologySpreadConstraints"] = spreads.collect();
    }

    fn add_neighbour(&mut self, rng: &mut Rng, at: usize) {
        let mut spec = self.base(pick(rng, &["0", "1", "2"]));
        spec["nodeName"] = self.nodes[rng.usize(..self.nodes.len())]["metadata"]["name"].clone();
        if rng.u8(..4) == 0 {
            let key = self.key(pick(rng, &["host", "host", "zone"]));
            let term =
                json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": self.name}}});
            spec["affinity"]["podAntiAffinity"][REQUIRED] = json!([term]);
        }
        let mut pod = object("Pod", &format!("{}-neighbour-{at}", self.name), spec);
        pod["metadata"]["labels"] = json!({MARK: "", "team": self.name, "beside": self.name});
        self.others.push(pod);
    }

    fn add_volume(&mut self, replica: usize, node: &Value, key: &str) {
        let (claim, labels) =
            (format!("data-{}-{replica}", self.name), &node["metadata"]["labels"]);
        let key =
            Some(self.key(key)).filter(|key| labels[key].is_string()).unwrap_or(self.key("host"));
        let (name, size) = (format!("{MARK}-{claim}"), json!({"storage": "1Mi"}));
        let volume = json!({
            "accessModes": ["ReadWriteOnce"], "capacity": size, "local": {"path": "/never-mounted"},
            "nodeAffinity": {"required": among(&key, "In", &labels[&key])},
        });
        let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "volumeName": name, "resources": {"requests": size}});
        let mut claim = object("PersistentVolumeClaim", &claim, spec);
        // Spares a wait for the volume controller, which would add this.
        claim["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
        self.others.extend([object("PersistentVolume", &name, volume), claim]);
    }

    /// The workload's name in the audit.
    pub fn id(&self) -> String {
        format!("{}/{MARK}/{}", self.controller()["kind"].as_str().unwrap(), self.name)
    }

    /// The workload. Only the audit sees it: the test makes its pods.
    pub fn controller(&self) -> Value {
        let spec = json!({
            "replicas": self.start.len(),
            "selector": {"matchLabels": {"app": self.name}},
            "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "template": {"metadata": {"labels": {"app": self.name, "team": self.name}}, "spec": self.spec},
            "volumeClaimTemplates": self.stateful.then(|| json!([{"metadata": {"name": "data"}}])),
        });
        let mut controller =
            object(if self.stateful { "StatefulSet" } else { "Deployment" }, &self.name, spec);
        controller["apiVersion"] = json!("apps/v1");
        controller
    }

    /// One of the workload's pods.
    pub fn pod(&self, name: &str, revision: &str, node: Option<&str>) -> Value {
        let mut pod = object("Pod", name, self.spec.clone());
        pod["metadata"]["labels"] =
            json!({MARK: "", "app": self.name, "team": self.name, "pod-template-hash": revision});
        pod["spec"]["nodeName"] = json!(node);
        if self.stateful {
            let claim = json!({"claimName": format!("data-{name}")});
            pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": claim}]);
        }
        pod
    }
}
