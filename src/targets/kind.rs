//! All that the rest of zonefall knows of a kind of target.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::discovery::Discovery;
use super::{Driver, KINDS};
use crate::auditor::{StoreFinding, Stores};
use crate::configuration::shape::Key;
use crate::configuration::yaml::{Node, Report};
use crate::sentences::{Sentence, VictimPhrase};

/// Makes a driver from a target's valid keys, and reports those that do not go together.
type Read = fn(&Node, &mut Report) -> Arc<dyn Driver>;

/// A kind of target.
pub struct Kind {
    /// Its key in the config, and that key's meaning.
    pub name: &'static str,
    pub doc: &'static str,
    pub keys: &'static [Key],
    pub read: Read,
    /// Makes a driver again from its settings, in the agent.
    pub decode: fn(Value) -> serde_json::Result<Arc<dyn Driver>>,
    pub abilities: &'static [Ability],
    pub levels: Levels,
    pub discovery: Discovery,
    /// The checks of replication and the victims that only this kind has.
    pub sentences: &'static [Sentence],
    pub victims: &'static [VictimPhrase],
    /// The audit's rules on what only this kind says of itself.
    pub audit: fn(&Stores) -> Vec<StoreFinding>,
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

impl Kind {
    /// A kind whose driver is a `D`. It has no level, sentence or audit rule of its own.
    pub const fn of<D: Driver + DeserializeOwned + 'static>(
        (name, doc): (&'static str, &'static str),
        keys: &'static [Key],
        read: Read,
        abilities: &'static [Ability],
        discovery: Discovery,
    ) -> Self {
        Self {
            name,
            doc,
            keys,
            read,
            decode: |settings| Ok(Arc::new(serde_json::from_value::<D>(settings)?)),
            abilities,
            levels: Levels { write: &[], read: &[], usual: "" },
            discovery,
            sentences: &[],
            victims: &[],
            audit: |_| Vec::new(),
        }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        KINDS.iter().copied().find(|kind| kind.name == name)
    }

    pub fn can(&self, ability: Ability) -> bool {
        self.abilities.contains(&ability)
    }

    /// The names of the chosen kinds, for a message.
    pub fn names(chosen: impl Fn(&Self) -> bool) -> String {
        let names: Vec<_> =
            KINDS.iter().filter(|kind| chosen(kind)).map(|kind| kind.name).collect();
        match &names[..] {
            [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
            _ => names.concat(),
        }
    }
}
