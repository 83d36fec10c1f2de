//! One target of a config. It goes to the agent as it is; its secrets are only references.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Ability, Driver, Kind};
use crate::configuration::{Endpoint, SecretRef};

/// Something that takes traffic, or raises alerts.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Sent", try_from = "Sent")]
pub struct Target {
    pub kind: &'static Kind,
    pub driver: Arc<dyn Driver>,
    /// Probes a second, from 1 to 1000.
    pub rate: u32,
    pub timeout: Duration,
}

impl Target {
    pub fn can(&self, ability: Ability) -> bool {
        self.kind.can(ability) && self.driver.lacks(ability).is_none()
    }

    /// Where it listens.
    pub fn endpoint(&self) -> &Endpoint {
        self.driver.endpoint()
    }

    /// Every secret that it needs.
    pub fn secrets(&self) -> Vec<&SecretRef> {
        let tls = self.endpoint().tls.iter().flat_map(|tls| [&tls.ca, &tls.cert, &tls.key]);
        tls.flatten().chain(self.driver.secrets()).collect()
    }
}

/// A target on its way to an agent.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Sent {
    /// One kind's name, with the settings.
    kind: BTreeMap<String, Value>,
    rate: u32,
    timeout: Duration,
}

impl From<Target> for Sent {
    fn from(Target { kind, driver, rate, timeout }: Target) -> Self {
        Self { kind: [(kind.name.into(), (*driver).settings())].into(), rate, timeout }
    }
}

impl TryFrom<Sent> for Target {
    type Error = anyhow::Error;

    fn try_from(Sent { mut kind, rate, timeout }: Sent) -> anyhow::Result<Self> {
        let (name, settings) = kind.pop_first().unwrap_or_default();
        let kind = Kind::named(&name);
        let kind = kind.ok_or_else(|| anyhow::anyhow!("there is no kind of target `{name}`"))?;
        Ok(Self { kind, driver: (kind.decode)(settings)?, rate, timeout })
    }
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        Sent::from(self.clone()) == Sent::from(other.clone())
    }
}

impl std::fmt::Debug for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        Sent::from(self.clone()).fmt(f)
    }
}
