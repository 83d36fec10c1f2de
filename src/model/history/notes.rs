//! What agents note beside their probes, for the checks of stale reads and of lag. The times are by the
//! agent's own clock and are exact, unlike those of a schedule.

use serde::{Deserialize, Serialize};

use super::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    pub acks: Vec<Ack>,
    pub lookups: Vec<Lookup>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lags: Vec<Lag>,
}

impl Notes {
    pub fn count(&self) -> usize {
        self.acks.len() + self.lookups.len() + self.lags.len()
    }

    pub fn extend(&mut self, more: Self) {
        self.acks.extend(more.acks);
        self.lookups.extend(more.lookups);
        self.lags.extend(more.lags);
    }
}

/// A write, as its traffic and its number.
pub type WriteId = (usize, u64);

/// A write that had been acknowledged by this time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ack {
    pub write: WriteId,
    pub at: Millis,
}

/// A read of one write that got an answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lookup {
    /// The traffic whose agent read. It reads its own writes only once they are acknowledged.
    pub by: usize,
    pub began: Millis,
    pub write: WriteId,
    pub found: bool,
}

/// An agent's read of its own write, which began `ms` after the write was acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lag {
    pub write: WriteId,
    pub ms: Millis,
    pub found: bool,
}
