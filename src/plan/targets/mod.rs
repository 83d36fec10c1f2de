//! A config's targets, and what the plan must know of each kind. `crate::targets` has the drivers.

mod client;
mod work;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::config::Endpoint;
use super::config::shape::Key;
use super::config::yaml::{Node, Report};
use super::sentences::VictimPhrase;
use crate::cluster::spec::SecretRef;
pub use client::{CLIENT, ClientSettings};
pub use work::Work;

/// Something that takes traffic, or raises alerts. Its secrets are only references.
#[derive(Clone)]
pub struct Target {
    pub kind: &'static TargetKind,
    pub settings: Arc<dyn Settings>,
    /// Probes a second, up to [`MAX_RATE`](crate::model::history::MAX_RATE).
    pub rate: u32,
    /// The timeout of one attempt.
    pub timeout: Duration,
    pub client: ClientSettings,
}

impl Target {
    /// How long a probe may take with all its retries.
    pub fn longest_probe(&self) -> Duration {
        self.timeout.saturating_mul(self.client.retries.unwrap_or(0) + 1)
    }

    pub fn can(&self, ability: Ability) -> bool {
        self.kind.can(ability) && self.settings.lacks(ability).is_none()
    }

    pub fn endpoint(&self) -> &Endpoint {
        self.settings.endpoint()
    }

    pub fn secrets(&self) -> Vec<&SecretRef> {
        let tls = self.endpoint().tls.iter().flat_map(|tls| [&tls.ca, &tls.cert, &tls.key]);
        tls.flatten().chain(self.settings.secrets()).collect()
    }
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        let parts = |one: &Self| {
            (one.kind.name, (*one.settings).to_json(), one.rate, one.timeout, one.client)
        };
        parts(self) == parts(other)
    }
}

impl std::fmt::Debug for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.kind.name, (*self.settings).to_json())
    }
}

/// What the config says of one target.
pub trait Settings: ToJson + Any + Send + Sync {
    fn endpoint(&self) -> &Endpoint;

    /// The login's secrets. The endpoint holds the TLS secrets.
    fn secrets(&self) -> Vec<&SecretRef>;

    /// The config keys that this target would need for an ability of its kind, if they are missing.
    fn lacks(&self, _: Ability) -> Option<&'static str> {
        None
    }

    /// The request path. A target with no path is only probed for health.
    fn path(&self) -> Option<&str> {
        None
    }

    /// Whether a write may become readable long after it is acknowledged. Such a target cannot list
    /// its keys either.
    fn may_lag(&self) -> bool {
        false
    }

    /// The application's keyspace or stream whose replication the scratch area copies.
    fn like(&self) -> Option<&str> {
        None
    }

    /// The key of a write is this prefix and then its number.
    fn key_prefix(&self, scratch: &str, traffic: usize) -> String {
        format!("{scratch}/{traffic}/")
    }
}

pub trait ToJson {
    fn to_json(&self) -> Value;
}

impl<S: Serialize> ToJson for S {
    fn to_json(&self) -> Value {
        serde_json::json!(self)
    }
}

/// Builds the settings from a target's validated keys, and reports conflicting keys.
pub type Read = fn(&Node, &mut Report) -> Arc<dyn Settings>;

pub struct TargetKind {
    /// The kind's key in the config. `doc` documents that key.
    pub name: &'static str,
    pub doc: &'static str,
    pub keys: &'static [Key],
    pub read: Read,
    pub abilities: &'static [Ability],
    pub levels: Levels,
    /// The victims that only this kind has.
    pub victims: &'static [VictimPhrase],
}

impl TargetKind {
    pub fn can(&self, ability: Ability) -> bool {
        self.abilities.contains(&ability)
    }
}

/// Something that a target can do. Sentences ask for these, and never for a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ability {
    Requests,
    Writes,
    Reads,
    /// The store lists its members, so a heal can wait for them.
    Members,
    /// One member leads, and the others follow.
    Leader,
    /// It stops without a majority of its members.
    Quorum,
    /// Each member's local copy can be read.
    Replicas,
    Keyspaces,
    Streams,
    Voters,
    Standbys,
    Alerts,
    /// It can tell how many times a write was applied.
    Counts,
    /// Its readers or consumers get a write some time after it is acknowledged.
    Lags,
    /// Its driver takes connections from a pool of ours, so it can hold them as `client` says.
    Pools,
    /// Its driver has retries and a read timeout of its own, which `client` sets.
    Resends,
}

/// The consistency levels of a store, under the store's own names.
pub struct Levels {
    pub write: &'static [&'static str],
    pub read: &'static [&'static str],
    /// The default level.
    pub usual: &'static str,
}
