//! The kinds of object that the audit reads.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Count, Labels, Meta, NodeSelector, PodSpec, Resources, Selector, Taint, Webhooks};

shapes! {
    struct Node {
        metadata: Meta,
        spec: NodeSpec,
        status: Status,
    }

    struct NodeSpec {
        unschedulable: bool,
        taints: Vec<Taint>,
    }

    /// The status of a node or a pod.
    struct Status {
        phase: String,
        conditions: Vec<Condition>,
        allocatable: Resources,
    }

    /// A condition, without its message.
    struct Condition {
        r#type: String,
        status: super::Text,
    }

    struct PodObject {
        metadata: Meta,
        spec: PodSpec,
        status: Status,
    }

    /// A Deployment, StatefulSet, ReplicaSet or DaemonSet.
    struct Controller {
        metadata: Meta,
        spec: ControllerSpec,
    }

    /// The spec fields of all four controller kinds.
    struct ControllerSpec {
        replicas: Option<u32>,
        selector: Option<Selector>,
        template: Template,
        strategy: Strategy,
        update_strategy: Strategy,
        min_ready_seconds: u32,
        volume_claim_templates: Vec<Claim>,
        ordinals: Ordinals,
        pod_management_policy: String,
    }

    struct Template {
        metadata: Meta,
        spec: PodSpec,
    }

    /// How a workload replaces its pods.
    struct Strategy {
        r#type: String,
        rolling_update: Rolling,
    }

    /// The bounds of a rolling update.
    struct Rolling {
        max_surge: Option<Count>,
        max_unavailable: Option<Count>,
    }

    /// Where a StatefulSet's numbering starts.
    struct Ordinals {
        start: u32,
    }

    /// A HorizontalPodAutoscaler, or KEDA's ScaledObject.
    struct Autoscaler {
        metadata: Meta,
        spec: AutoscalerSpec,
    }

    struct AutoscalerSpec {
        scale_target_ref: super::Owner,
        min_replicas: Option<u32>,
        min_replica_count: Option<u32>,
    }

    /// A PodDisruptionBudget.
    struct Budget {
        metadata: Meta,
        spec: BudgetSpec,
    }

    struct BudgetSpec {
        selector: Option<Selector>,
        min_available: Option<Count>,
        unhealthy_pod_eviction_policy: String,
        max_unavailable: Option<Count>,
    }

    /// A PersistentVolumeClaim.
    struct Claim {
        metadata: Meta,
        spec: ClaimSpec,
    }

    struct ClaimSpec {
        access_modes: Vec<String>,
        storage_class_name: Option<String>,
        volume_name: String,
    }

    /// A PersistentVolume.
    struct Volume {
        metadata: Meta,
        spec: VolumeSpec,
    }

    struct VolumeSpec {
        node_affinity: VolumeAffinity,
    }

    /// The nodes that can mount a volume.
    struct VolumeAffinity {
        required: Option<NodeSelector>,
    }

    struct StorageClass {
        metadata: Meta,
        volume_binding_mode: String,
        provisioner: String,
        allowed_topologies: Vec<Topologies>,
    }

    /// Places where a StorageClass may make a volume.
    struct Topologies {
        match_label_expressions: Vec<super::Expression>,
    }

    struct Service {
        metadata: Meta,
        spec: ServiceSpec,
    }

    struct ServiceSpec {
        selector: Labels,
        #[serde(rename = "clusterIP")]
        headless: Headless,
        publish_not_ready_addresses: bool,
        internal_traffic_policy: String,
    }

    struct Namespace {
        metadata: Meta,
    }

    struct PriorityClass {
        metadata: Meta,
        value: i32,
        global_default: bool,
        preemption_policy: String,
    }

    /// A Job or a CronJob. Only the labels of its pods matter.
    struct Job {
        metadata: Meta,
        spec: JobSpec,
    }

    /// The spec fields of both a Job and a CronJob.
    struct JobSpec {
        template: Labelled,
        job_template: Option<Box<Job>>,
    }

    /// A pod template without its spec.
    struct Labelled {
        metadata: Meta,
    }

    /// What is kept of a custom resource, whose own fields may hold anything.
    struct Digest {
        metadata: Meta,
        // The resource's kind.
        of: String,
        // Labels that its operator gives to all of its pods.
        marks: Labels,
        // The sets of pods that it asks for, as far as they can be told.
        parts: Vec<Controller>,
        // Its operator makes a disruption budget.
        budgeted: bool,
        // It has a count of pods or a rule for their placement, though no part could be told.
        asks_for_pods: bool,
        // The pods whose evictions it refuses, in place of a PodDisruptionBudget.
        guards: Option<Selector>,
        // The digest stands for an earlier version's snapshot, which lacks probes, hooks and some volumes.
        thin: bool,
        // The digest stands for a whole kind, which the API server refused to list.
        unlisted: bool,
    }
}

/// Whether a Service's `clusterIP` is `None`. An address is not kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Headless(pub bool);

impl Serialize for Headless {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(if self.0 { "None" } else { "" })
    }
}

impl<'de> Deserialize<'de> for Headless {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self(String::deserialize(from)? == "None"))
    }
}

/// A kind, and where the API serves it.
pub struct ObjectType {
    pub name: &'static str,
    pub api_version: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
    /// Reads one from its JSON.
    pub parse: fn(&str) -> serde_json::Result<Object>,
}

macro_rules! kinds {
    ($($kind:ident($type:ty): $version:literal, $plural:literal, $namespaced:literal;)*) => {
        /// An object of a kind that the audit reads.
        #[derive(Clone, Debug, Hash, Serialize)]
        #[serde(tag = "kind")]
        #[expect(clippy::enum_variant_names, reason = "each is named as Kubernetes names it")]
        pub enum Object {
            $($kind(Box<$type>),)*
        }

        /// Every kind that the audit reads.
        pub const OBJECT_TYPES: &[ObjectType] = &[$(ObjectType {
            name: stringify!($kind),
            api_version: $version,
            plural: $plural,
            namespaced: $namespaced,
            parse: |json| serde_json::from_str(json).map(Object::$kind),
        },)*];

        impl Object {
            pub fn meta(&mut self) -> &mut Meta {
                match self {
                    $(Self::$kind(object) => &mut object.metadata,)*
                }
            }

            /// `Kind/namespace/name`, where a digest has the kind of its resource.
            pub fn id(&self) -> String {
                if let Self::ZonefallDigest(digest) = self {
                    return digest.metadata.id(&digest.of);
                }
                match self {
                    $(Self::$kind(object) => object.metadata.id(stringify!($kind)),)*
                }
            }

            pub fn api_version(&self) -> &'static str {
                match self {
                    $(Self::$kind(_) => $version,)*
                }
            }
        }
    };
}

kinds! {
    Namespace(Namespace): "v1", "namespaces", false;
    Node(Node): "v1", "nodes", false;
    Deployment(Controller): "apps/v1", "deployments", true;
    StatefulSet(Controller): "apps/v1", "statefulsets", true;
    DaemonSet(Controller): "apps/v1", "daemonsets", true;
    ReplicaSet(Controller): "apps/v1", "replicasets", true;
    Pod(PodObject): "v1", "pods", true;
    HorizontalPodAutoscaler(Autoscaler): "autoscaling/v2", "horizontalpodautoscalers", true;
    ScaledObject(Autoscaler): "keda.sh/v1alpha1", "scaledobjects", true;
    Job(Job): "batch/v1", "jobs", true;
    CronJob(Job): "batch/v1", "cronjobs", true;
    PriorityClass(PriorityClass): "scheduling.k8s.io/v1", "priorityclasses", false;
    ZonefallDigest(Digest): "zonefall/v1", "zonefalldigests", true;
    PodDisruptionBudget(Budget): "policy/v1", "poddisruptionbudgets", true;
    Service(Service): "v1", "services", true;
    PersistentVolumeClaim(Claim): "v1", "persistentvolumeclaims", true;
    PersistentVolume(Volume): "v1", "persistentvolumes", false;
    StorageClass(StorageClass): "storage.k8s.io/v1", "storageclasses", false;
    ValidatingWebhookConfiguration(Webhooks):
        "admissionregistration.k8s.io/v1", "validatingwebhookconfigurations", false;
    MutatingWebhookConfiguration(Webhooks):
        "admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations", false;
}

impl Status {
    /// Its Ready condition, if it has one.
    pub fn ready(&self) -> Option<bool> {
        let ready = self.conditions.iter().find(|condition| condition.r#type == "Ready")?;
        Some(ready.status.0.eq_ignore_ascii_case("true"))
    }
}

impl Node {
    /// A node that has no status, such as one from a kind config, counts as ready.
    pub fn is_ready(&self) -> bool {
        self.status.ready().unwrap_or(true)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key)
    }
}
