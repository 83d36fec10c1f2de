//! What the probes aim at. A target goes to the agent as it is; its secrets are only references.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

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
pub(super) fn is_name(text: &str) -> bool {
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

/// Where a target listens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    /// The Service, unless the config gave a URL.
    pub service: Option<ObjectName>,
    /// `name.namespace.svc` for a Service.
    pub host: String,
    pub port: u16,
    pub tls: Option<Tls>,
}

/// TLS settings. Each reference holds PEM text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tls {
    /// Default: the system's roots.
    pub ca: Option<SecretRef>,
    pub cert: Option<SecretRef>,
    pub key: Option<SecretRef>,
    /// The name to expect in the certificate. Default: the host.
    pub server_name: Option<String>,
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

/// A value that is either written in the config or kept secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Text {
    Plain(String),
    Secret(SecretRef),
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

impl Text {
    fn secret(&self) -> Option<&SecretRef> {
        match self {
            Text::Plain(_) => None,
            Text::Secret(reference) => Some(reference),
        }
    }
}
