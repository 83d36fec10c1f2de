//! The acknowledgements and reads that `takes writes and reads` records beside its probes. The times are
//! measured on the agent's clock, not derived from the schedule.

use serde::{Deserialize, Serialize};

use super::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    pub acks: Vec<Ack>,
    pub lookups: Vec<Lookup>,
}

impl Notes {
    pub fn count(&self) -> usize {
        self.acks.len() + self.lookups.len()
    }

    pub fn extend(&mut self, more: Self) {
        self.acks.extend(more.acks);
        self.lookups.extend(more.lookups);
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
