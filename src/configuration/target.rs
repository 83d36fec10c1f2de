//! What the settings of every kind of target are made of. Secrets are only references.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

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

impl Text {
    pub(crate) fn secret(&self) -> Option<&SecretRef> {
        match self {
            Text::Plain(_) => None,
            Text::Secret(reference) => Some(reference),
        }
    }
}

/// A user and a password.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Login {
    pub username: Option<Text>,
    pub password: Option<SecretRef>,
}

impl Login {
    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.username.iter().filter_map(Text::secret).chain(&self.password)
    }
}

/// HTTP headers, by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Headers(pub BTreeMap<String, Text>);

impl Headers {
    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.0.values().filter_map(Text::secret)
    }
}
