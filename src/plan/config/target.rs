//! The settings that several kinds of target share. Secrets are only references.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::cluster::spec::{ObjectName, SecretRef};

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

impl Endpoint {
    /// The name that the server's certificate must hold.
    pub fn server_name(&self) -> &str {
        let named = self.tls.as_ref().and_then(|tls| tls.server_name.as_ref());
        named.unwrap_or(&self.host).trim_matches(['[', ']'])
    }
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
