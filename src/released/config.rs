//! `zonefall.yaml`, with the kinds of target and the keys of the first release.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::NoRoom;
use crate::auditor::Options;
use crate::configuration;
pub use crate::configuration::{
    Agent, Cluster, Endpoint, Guards, Helm, Helmfile, ObjectName, Power, SecretRef, Text, Tls,
    Values,
};

/// The whole of `zonefall.yaml`.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The folder that the file is in, where commands run.
    pub dir: PathBuf,
    pub cluster: Cluster,
    /// What to deploy, in order.
    pub stack: Vec<Layer>,
    /// Runbook steps: argument lists, run with no shell.
    pub commands: BTreeMap<String, Vec<String>>,
    pub targets: IndexMap<String, Target>,
    pub agent: Agent,
    pub power: Option<Power>,
    pub guards: Guards,
}

/// One part of the stack.
#[derive(Clone, Debug)]
pub enum Layer {
    Helm(Helm),
    Manifests(Vec<PathBuf>),
    Helmfile(Helmfile),
}

/// Something that takes traffic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub kind: TargetKind,
    /// Probes a second, from 1 to 1000. Default: 50 for HTTP, 10 for a store.
    pub rate: u32,
    /// Default: 2 s.
    pub timeout: Duration,
}

/// The protocol, and how to reach the target with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TargetKind {
    Http(Http),
    Cassandra(Cassandra),
    Nats(Nats),
    OpenBao(OpenBao),
}

/// An HTTP endpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Http {
    pub endpoint: Endpoint,
    /// With its query. Default: `/`.
    pub path: String,
    /// Default: `GET`.
    pub method: String,
    pub body: Option<String>,
    pub headers: BTreeMap<String, Text>,
    /// The statuses that count as success. Empty: any 2xx.
    pub status: Vec<u16>,
    /// Reuse connections, as a pooling client does.
    pub keep_alive: bool,
}

/// A Cassandra cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cassandra {
    pub endpoint: Endpoint,
    /// The keyspace whose replication the probes' own keyspace copies.
    pub like: String,
    pub username: Option<Text>,
    pub password: Option<SecretRef>,
    /// How often the driver pings a connection. Default: 1 s.
    pub keepalive_interval: Duration,
    /// How long it waits for the answer. Default: 2 s.
    pub keepalive_timeout: Duration,
}

/// A NATS cluster with JetStream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Nats {
    pub endpoint: Endpoint,
    /// The stream whose replicas, storage and placement the probes' own stream copies.
    pub like: String,
    pub username: Option<Text>,
    pub password: Option<SecretRef>,
    pub token: Option<SecretRef>,
    /// An nkey seed.
    pub nkey: Option<SecretRef>,
    /// The text of a `.creds` file.
    pub creds: Option<SecretRef>,
    /// Default: 1 s.
    pub ping_interval: Duration,
}

/// An OpenBao or Vault cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenBao {
    pub endpoint: Endpoint,
    pub token: SecretRef,
}

impl Target {
    /// Where it listens.
    pub fn endpoint(&self) -> &Endpoint {
        match &self.kind {
            TargetKind::Http(http) => &http.endpoint,
            TargetKind::Cassandra(cassandra) => &cassandra.endpoint,
            TargetKind::Nats(nats) => &nats.endpoint,
            TargetKind::OpenBao(openbao) => &openbao.endpoint,
        }
    }

    /// Every secret that it needs.
    pub fn secrets(&self) -> Vec<&SecretRef> {
        let tls = self.endpoint().tls.iter().flat_map(|tls| [&tls.ca, &tls.cert, &tls.key]);
        let mut all: Vec<_> = tls.flatten().collect();
        match &self.kind {
            TargetKind::Http(http) => all.extend(http.headers.values().filter_map(Text::secret)),
            TargetKind::Cassandra(cassandra) => {
                all.extend(cassandra.username.iter().filter_map(Text::secret));
                all.extend(&cassandra.password);
            }
            TargetKind::Nats(nats) => {
                all.extend(nats.username.iter().filter_map(Text::secret));
                all.extend(
                    [&nats.password, &nats.token, &nats.nkey, &nats.creds].into_iter().flatten(),
                );
            }
            TargetKind::OpenBao(openbao) => all.push(&openbao.token),
        }
        all
    }
}

impl Options {
    /// Takes the zone label and the store targets from a config.
    pub fn from_config(config: &Config) -> Self {
        let stores = config.targets.values().filter(|one| !matches!(one.kind, TargetKind::Http(_)));
        Self::with(&config.cluster.zone_label, stores.map(Target::endpoint))
    }
}

pub(super) fn config(inner: configuration::Config) -> Result<Config, NoRoom> {
    let configuration::Config {
        dir,
        cluster,
        disk,
        stack,
        back_within,
        commands,
        targets,
        agent,
        power,
        guards,
    } = inner;
    if disk.is_some() {
        return Err(NoRoom("the key `cluster.disk`".into()));
    }
    if back_within.is_some() {
        return Err(NoRoom("the key `back_within`".into()));
    }
    let targets = targets.into_iter().map(|(name, inner)| match target(&inner) {
        Some(target) => Ok((name, target)),
        None => Err(NoRoom(format!("the kind or some keys of the target `{name}`"))),
    });
    let targets = targets.collect::<Result<_, _>>()?;
    let stack = stack.into_iter().map(layer).collect::<Result<_, _>>()?;
    Ok(Config { dir, cluster, stack, commands, targets, agent, power, guards })
}

fn layer(inner: configuration::Layer) -> Result<Layer, NoRoom> {
    match inner {
        configuration::Layer::Helm(helm) => Ok(Layer::Helm(helm)),
        configuration::Layer::Helmfile(file) => Ok(Layer::Helmfile(file)),
        configuration::Layer::Manifests(configuration::Manifests {
            paths,
            kustomize: false,
            namespace: None,
            timeout: None,
        }) => Ok(Layer::Manifests(paths)),
        _ => Err(NoRoom("`command`, `kustomize`, `namespace` or `timeout` in `stack`".into())),
    }
}

fn target(inner: &crate::targets::Target) -> Option<Target> {
    let tags = ["Http", "Cassandra", "Nats", "OpenBao"];
    let tag = tags.into_iter().find(|tag| tag.eq_ignore_ascii_case(inner.kind.name))?;
    let settings = serde_json::json!({tag: inner.driver.settings()});
    let kind = TargetKind::deserialize(&settings).ok()?;
    // A later key is left out of the settings unless it is set, and would be lost on the way.
    (serde_json::json!(kind) == settings).then_some(Target {
        kind,
        rate: inner.rate,
        timeout: inner.timeout,
    })
}
