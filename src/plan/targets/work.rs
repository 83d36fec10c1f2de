//! What a traffic's probes do.

use serde::{Deserialize, Serialize};

use crate::model::history::{Level, Operation};

/// A probe's work, with one of the [`Levels`](super::Levels) of its target's kind if that has any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Request,
    Write(Option<String>),
    Read(Option<String>),
}

impl Work {
    pub fn level(&self) -> Option<&str> {
        match self {
            Self::Request => None,
            Self::Write(level) | Self::Read(level) => level.as_deref(),
        }
    }

    /// Converts to the history's `Operation`, which keeps only Cassandra's levels.
    pub fn operation(&self) -> Operation {
        let level = self.level().and_then(Level::named);
        match self {
            Self::Request => Operation::Request,
            Self::Write(_) => Operation::Write(level),
            Self::Read(_) => Operation::Read(level),
        }
    }

    /// The level that [`Work::operation`] leaves out.
    pub fn other_level(&self) -> Option<&str> {
        self.level().filter(|level| Level::named(level).is_none())
    }
}
