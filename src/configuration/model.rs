//! The config once it is loaded: valid, with its profile applied and its paths absolute.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;

use crate::targets::Target;

/// Helm values in the order given, each as `--set` spells it.
pub type Values = IndexMap<String, String>;

/// The whole of `zonefall.yaml`.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The folder that the file is in, where commands run.
    pub dir: PathBuf,
    pub cluster: Cluster,
    /// `cluster.disk` in bytes. It is `None` only if the config switches the disks off.
    pub disk: Option<u64>,
    /// What to deploy, in order.
    pub stack: Vec<Layer>,
    /// How long the stack may take to be ready again after a heal, if not the usual time.
    pub back_within: Option<Duration>,
    /// Runbook steps: argument lists, run with no shell.
    pub commands: BTreeMap<String, Vec<String>>,
    /// The names of the commands that must succeed for the stack to count as ready.
    pub healthy: Vec<String>,
    pub targets: IndexMap<String, Target>,
    pub agent: Agent,
    pub power: Option<Power>,
    pub guards: Guards,
}

/// Where scenarios run.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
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
    /// For the objects that name none.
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
}

/// Commands that cut and restore a node's power. `{node}`, `{zone}` and `{provider_id}` are filled in.
#[derive(Clone, Debug, Default)]
pub struct Power {
    pub kill: Vec<String>,
    pub start: Vec<String>,
}

/// Limits on a cluster that zonefall did not create.
#[derive(Clone, Debug, Default)]
pub struct Guards {
    /// How many zones may be under a fault at once. Default: 1.
    pub max_zones: usize,
    /// Heal and stop as soon as a target has failed every probe for this long.
    pub abort_if_down_for: BTreeMap<String, Duration>,
}
