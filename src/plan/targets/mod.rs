//! A config's targets, and what the plan must know of each kind. `crate::targets` has the drivers.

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
pub use work::Work;

/// Something that takes traffic, or raises alerts. Its secrets are only references.
#[derive(Clone)]
pub struct Target {
    pub kind: &'static TargetKind,
    pub settings: Arc<dyn Settings>,
    /// Probes a second, from 1 to 1000.
    pub rate: u32,
    pub timeout: Duration,
}

impl Target {
    pub fn can(&self, ability: Ability) -> bool {
        self.kind.can(ability) && self.settings.lacks(ability).is_none()
    }

    /// Where it listens.
    pub fn endpoint(&self) -> &Endpoint {
        self.settings.endpoint()
    }

    /// Every secret that it needs.
    pub fn secrets(&self) -> Vec<&SecretRef> {
        let tls = self.endpoint().tls.iter().flat_map(|tls| [&tls.ca, &tls.cert, &tls.key]);
        tls.flatten().chain(self.settings.secrets()).collect()
    }
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        let parts = |one: &Self| (one.kind.name, (*one.settings).to_json(), one.rate, one.timeout);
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

    /// The secrets of its login. Those of TLS are the endpoint's.
    fn secrets(&self) -> Vec<&SecretRef>;

    /// The keys that it lacks for something that others of its kind can do.
    fn lacks(&self, _: Ability) -> Option<&'static str> {
        None
    }

    /// The path that its requests ask for. Those with none ask only whether it is healthy.
    fn path(&self) -> Option<&str> {
        None
    }

    /// Whether a write may become readable long after it is acknowledged. Such a target cannot list
    /// its keys either.
    fn may_lag(&self) -> bool {
        false
    }

    /// The application's data whose replication the probes copy.
    fn like(&self) -> Option<&str> {
        None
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

/// Makes the settings from a target's valid keys, and reports those that do not go together.
pub type Read = fn(&Node, &mut Report) -> Arc<dyn Settings>;

pub struct TargetKind {
    /// Its key in the config, and that key's meaning.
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
    /// It tells who its members are, so a heal can wait for them.
    Members,
    /// One member leads, and the others follow.
    Leader,
    /// It stops without a majority of its members.
    Quorum,
    /// Each member can be asked what it holds by itself.
    Replicas,
    Keyspaces,
    Streams,
    Voters,
    Standbys,
    Alerts,
}

/// How many members a write or a read may wait for, in the store's own words.
pub struct Levels {
    pub write: &'static [&'static str],
    pub read: &'static [&'static str],
    /// The one that a sentence means if it names none.
    pub usual: &'static str,
}
