//! A pod's spec: where it may run, and what it takes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Container, Expression, Labels, Operator, Quantity, Selector, Text};

/// Amounts by resource name.
pub type Resources = BTreeMap<String, Quantity>;

shapes! {
    /// The spec of a pod or of a pod template.
    struct PodSpec {
        node_name: String,
        node_selector: Labels,
        affinity: Affinity,
        tolerations: Vec<Toleration>,
        topology_spread_constraints: Vec<Spread>,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        resources: Requirements,
        overhead: Resources,
        host_network: bool,
        volumes: Vec<Mount>,
        priority: Option<i32>,
        priority_class_name: String,
        preemption_policy: String,
        restart_policy: String,
        readiness_gates: Vec<super::Present>,
        termination_grace_period_seconds: Option<u64>,
    }

    struct Requirements {
        requests: Resources,
        limits: Resources,
    }

    struct Port {
        container_port: u16,
        host_port: u16,
        protocol: String,
    }

    /// A pod's volume. Only those that can hold its data matter.
    struct Mount {
        name: String,
        persistent_volume_claim: Option<ClaimName>,
        empty_dir: Option<super::Present>,
        host_path: Option<super::Present>,
    }

    /// The claim behind a volume.
    struct ClaimName {
        claim_name: String,
    }

    /// The three affinities.
    struct Affinity {
        node_affinity: NodeAffinity,
        pod_affinity: PodAffinity,
        pod_anti_affinity: PodAffinity,
    }

    /// Affinity to nodes.
    struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<NodePreference>,
    }

    /// A node must match at least one of these terms.
    struct NodeSelector {
        node_selector_terms: Vec<NodeTerm>,
    }

    /// A node must meet all of these requirements.
    struct NodeTerm {
        match_expressions: Vec<Expression>,
        match_fields: Vec<Expression>,
    }

    /// A soft node term.
    struct NodePreference {
        weight: u32,
        preference: NodeTerm,
    }

    /// Affinity or anti-affinity to pods.
    struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<PodTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<PodPreference>,
    }

    /// A pod affinity term: a pod selector and a topology key.
    struct PodTerm {
        topology_key: String,
        label_selector: Option<Selector>,
        namespaces: Vec<String>,
        namespace_selector: Option<Selector>,
        match_label_keys: Vec<String>,
        mismatch_label_keys: Vec<String>,
    }

    /// A soft pod term.
    struct PodPreference {
        weight: u32,
        pod_affinity_term: PodTerm,
    }

    /// A topology spread constraint.
    struct Spread {
        topology_key: String,
        max_skew: u32,
        min_domains: Option<u32>,
        when_unsatisfiable: Option<Unsatisfiable>,
        label_selector: Option<Selector>,
        match_label_keys: Vec<String>,
        node_affinity_policy: Option<Policy>,
        node_taints_policy: Option<Policy>,
    }

    struct Toleration {
        key: String,
        operator: String,
        value: Text,
        effect: String,
        toleration_seconds: Option<i64>,
    }

    struct Taint {
        key: String,
        value: Text,
        effect: String,
    }
}

/// Whether a spread constraint is hard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Unsatisfiable {
    DoNotSchedule,
    ScheduleAnyway,
}

/// Whether a spread constraint leaves out the nodes that the pod can't use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Policy {
    Honor,
    Ignore,
}

impl Spread {
    /// Whether the constraint ignores nodes in this state, such as `unschedulable`.
    pub fn skips(&self, state: &str, of: &PodSpec) -> bool {
        self.node_taints_policy == Some(Policy::Honor)
            && Taint::of_state(state).repels(&of.tolerations)
    }

    /// Whether the scheduler would leave a pod pending rather than break it.
    pub fn is_hard(&self) -> bool {
        self.when_unsatisfiable != Some(Unsatisfiable::ScheduleAnyway)
    }
}

impl Taint {
    /// The taint that Kubernetes gives a node in some state, such as `unschedulable`.
    pub fn of_state(state: &str) -> Self {
        let key = format!("node.kubernetes.io/{state}");
        Self { key, effect: "NoSchedule".into(), ..Self::default() }
    }

    /// Whether it keeps a pod with these tolerations off its node.
    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        let tolerated = |toleration: &Toleration| {
            (toleration.effect.is_empty() || toleration.effect == self.effect)
                && (toleration.key.is_empty() || toleration.key == self.key)
                && (toleration.operator == "Exists" || toleration.value == self.value)
        };
        self.effect != "PreferNoSchedule" && !tolerations.iter().any(tolerated)
    }
}

impl Requirements {
    /// A limit with no request is also the request.
    fn effective(&self) -> impl Iterator<Item = (&str, i128)> {
        let limits = self.limits.iter().filter(|(name, _)| !self.requests.contains_key(*name));
        self.requests.iter().chain(limits).map(|(name, amount)| (name.as_str(), amount.0))
    }
}

impl PodSpec {
    /// The pod's effective requests, in thousandths. The `pods` entry is its slot on the node.
    pub fn requests(&self) -> BTreeMap<&str, i128> {
        let mut running = BTreeMap::from([("pods", 1000)]);
        let mut starting = BTreeMap::new();
        for init in &self.init_containers {
            for (name, amount) in init.resources.effective() {
                let sidecars = running.entry(name).or_default();
                let peak = starting.entry(name).or_default();
                *peak = (*sidecars + amount).max(*peak);
                if init.restart_policy == "Always" {
                    *sidecars += amount;
                }
            }
        }
        for (name, amount) in self.containers.iter().flat_map(|one| one.resources.effective()) {
            *running.entry(name).or_default() += amount;
        }
        for (name, amount) in &mut running {
            *amount = starting.get(name).map_or(*amount, |peak: &i128| *peak.max(amount));
        }
        for (name, limit) in &self.resources.limits {
            running.entry(name).or_insert(limit.0);
        }
        running.extend(self.resources.requests.iter().map(|(name, all)| (name.as_str(), all.0)));
        for (name, amount) in &self.overhead {
            *running.entry(name).or_default() += amount.0;
        }
        running.retain(|_, amount| *amount > 0);
        running
    }

    /// The ports that it takes on its node, with their protocols.
    pub fn host_ports(&self) -> impl Iterator<Item = (u16, &str)> {
        let sidecars = self.init_containers.iter().filter(|init| init.restart_policy == "Always");
        self.containers.iter().chain(sidecars).flat_map(|one| &one.ports).filter_map(|port| {
            let number = if self.host_network { port.container_port } else { port.host_port };
            let protocol = if port.protocol.is_empty() { "TCP" } else { &port.protocol };
            (number != 0).then_some((number, protocol))
        })
    }

    /// Whether it is made to end, as a Job's pod is.
    pub fn runs_once(&self) -> bool {
        ["Never", "OnFailure"].contains(&self.restart_policy.as_str())
    }

    /// The pod's node selector and required node affinity.
    pub fn pins(&self) -> (&Labels, Option<&NodeSelector>) {
        (&self.node_selector, self.affinity.node_affinity.required.as_ref())
    }

    /// The values of a node label that the pod's selector or affinity restricts it to, if any.
    pub fn confined_to(&self, key: &str) -> Option<BTreeSet<&str>> {
        if let Some(value) = self.node_selector.get(key) {
            return Some([value].into());
        }
        let mut all = BTreeSet::new();
        for term in &self.affinity.node_affinity.required.as_ref()?.node_selector_terms {
            let lists = |one: &&Expression| one.key == key && one.operator == Some(Operator::In);
            all.extend(term.match_expressions.iter().find(lists)?.values.iter().map(|one| &*one.0));
        }
        Some(all).filter(|all| !all.is_empty())
    }

    /// The claims that it mounts.
    pub fn claims(&self) -> impl Iterator<Item = &str> {
        let claims = self.volumes.iter().flat_map(|volume| &volume.persistent_volume_claim);
        claims.map(|claim| claim.claim_name.as_str())
    }
}
