//! What the config says of the cluster and of the stack on it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::deploy::READY;

/// Helm values in the order given, each as `--set` spells it.
pub type Values = IndexMap<String, String>;

/// The part of `zonefall.yaml` that says where the stack runs, and how it is deployed.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    /// The folder that the file is in, where commands run.
    pub dir: PathBuf,
    pub cluster: Location,
    /// `cluster.disk` in bytes. It is `None` only if the config switches the disks off.
    pub disk: Option<u64>,
    pub node: super::size::NodeSize,
    /// What to deploy, in order.
    pub stack: Vec<Layer>,
    /// How long the stack may take to be ready again after a heal, if not the usual time.
    pub back_within: Option<Duration>,
    /// Runbook steps: argument lists, run with no shell.
    pub commands: BTreeMap<String, Vec<String>>,
    /// The names of the commands that must succeed for the stack to count as ready.
    pub healthy: Vec<String>,
    /// Each target's Service, unless it is reached by URL.
    pub services: IndexMap<String, Option<ObjectName>>,
    /// The secrets that the targets need.
    pub secrets: Vec<SecretRef>,
    pub agent: Agent,
    pub power: Option<Power>,
}

impl Spec {
    /// The namespaces that it names.
    pub fn namespaces(&self) -> BTreeSet<String> {
        let releases = self.stack.iter().filter_map(|layer| match layer {
            Layer::Helm(helm) => Some(helm.namespace.clone()),
            Layer::Manifests(manifests) => manifests.namespace.clone(),
            Layer::Helmfile(_) | Layer::Command(..) => None,
        });
        self.services
            .values()
            .flatten()
            .map(|service| service.namespace.clone())
            .chain(releases)
            .collect()
    }

    /// How long the stack may take to be ready again after a heal.
    pub fn back_within(&self) -> Duration {
        self.back_within.unwrap_or(READY)
    }
}

/// The size of a disk that the config does not size. An image takes only the space that is used.
pub const LARGE_DISK: u64 = 256 << 30;

/// Where scenarios run.
#[derive(Clone, Debug, Default)]
pub struct Location {
    /// A kind config, for a cluster that zonefall creates.
    pub kind: Option<PathBuf>,
    /// A kubeconfig context, for a cluster that exists.
    pub context: Option<String>,
    /// The kind cluster's name. Default: `zonefall`.
    pub name: String,
    /// The node label that makes a zone. Default: `topology.kubernetes.io/zone`.
    pub zone_label: String,
    /// Images to copy from the local engine into the kind cluster.
    pub load_images: Vec<String>,
}

/// One part of the stack.
#[derive(Clone, Debug)]
pub enum Layer {
    Helm(Helm),
    Manifests(Manifests),
    Helmfile(Helmfile),
    /// A program and its arguments, and how long it may take.
    Command(Vec<String>, Option<Duration>),
}

impl Layer {
    pub fn takes_values(&self) -> bool {
        matches!(self, Self::Helm(_) | Self::Helmfile(_))
    }
}

/// What kubectl applies.
#[derive(Clone, Debug, Default)]
pub struct Manifests {
    pub paths: Vec<PathBuf>,
    /// Each path is a folder for kustomize to build.
    pub kustomize: bool,
    /// The namespace for objects that name none.
    pub namespace: Option<String>,
    /// How long to wait for the stack to be ready before the next layer.
    pub timeout: Option<Duration>,
}

/// A Helm release.
#[derive(Clone, Debug, Default)]
pub struct Helm {
    pub release: String,
    /// A path, an `oci://` reference, or a name in `repo`.
    pub chart: String,
    /// Default: `default`.
    pub namespace: String,
    pub values: Vec<PathBuf>,
    pub set: Values,
    pub repo: Option<String>,
    pub version: Option<String>,
    /// How long it may take to become ready. Default: 10 minutes.
    pub timeout: Duration,
}

/// A helmfile to sync.
#[derive(Clone, Debug, Default)]
pub struct Helmfile {
    pub file: PathBuf,
    pub environment: Option<String>,
    /// Environment variables for helmfile.
    pub env: BTreeMap<String, String>,
}

/// The probe agent's pod.
#[derive(Clone, Debug, Default)]
pub struct Agent {
    /// An image built from zonefall's Dockerfile. Default: one made from the running program.
    pub image: Option<String>,
    /// The labels that an agent's node must have.
    pub node_selector: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub image_pull_secrets: Vec<String>,
}

/// Commands that cut and restore a node's power. `{node}`, `{zone}` and `{provider_id}` are filled in.
#[derive(Clone, Debug, Default)]
pub struct Power {
    pub kill: Vec<String>,
    pub start: Vec<String>,
}

/// A namespaced Kubernetes object, spelt `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectName {
    pub namespace: String,
    pub name: String,
}

impl ObjectName {
    /// Reads `namespace/name`, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Self, String> {
        match text.split_once('/') {
            Some((namespace, name)) if is_name(namespace) && is_name(name) => {
                Ok(Self { namespace: namespace.into(), name: name.into() })
            }
            _ => Err(format!("`{text}` is not `namespace/name`, in lower case")),
        }
    }
}

/// Whether Kubernetes could have an object of this name.
pub fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || c == '-' || c == '.')
}

impl std::fmt::Display for ObjectName {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Where a value that must not be shown comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SecretRef {
    /// One of the runner's environment variables.
    Env(String),
    Secret {
        secret: ObjectName,
        key: String,
    },
}

/// A quoted name that stands for some pods.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// The pods behind a target's Service.
    Target(String),
    /// The pods of a Deployment, StatefulSet or DaemonSet.
    Workload(ObjectName),
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Subject::Target(name) => name.fmt(f),
            Subject::Workload(name) => name.fmt(f),
        }
    }
}
