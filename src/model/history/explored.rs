//! What `zonefall explore` adds to a history. Each note belongs to the scenario that began last.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "note", rename_all = "snake_case")]
pub enum Explored {
    /// The scenario is a control: `promise` with no fault. `promises` lists all that the run will explore.
    Control { promise: String, promises: Vec<String> },
    /// The search's map of the cluster, which lets other seeds be replayed over the same trials.
    Mapped { map: serde_json::Value },
    /// The promise's search space. `trials` includes fault sequences that may never be offered.
    Planned { cells: Vec<Cell>, trials: u64, alike: Vec<String> },
    /// The scenario is that promise with `steps` in its hole, which is step `hole`.
    Trying { purpose: Purpose, hole: usize, steps: Vec<String>, cell: Option<Cell> },
    /// The scenario was inconclusive and will be retried. If it ended during an outage of unknown length, the
    /// retry keeps the fault for longer.
    CutShort,
    /// The scenario hit the victims of these untried cells too, which only name them differently.
    Covers { cells: Vec<Cell> },
    /// The scenario is the smallest so far that breaks the promise as the latest trial did.
    Found { feature: String, cause: Cause },
    /// The latest trial broke the promise for the reason that this feature shows.
    Again { feature: String },
    /// Nothing is left to try.
    Exhausted,
    /// This cluster's stack stayed unhealthy after this trial.
    Unsettled { promise: String, steps: Vec<String> },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Search,
    Shrink,
    /// The smallest trial again, with its victims named as the finding will name them.
    Rename,
    Confirm,
}

/// A fault's action, and a victim in words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    pub fault: String,
    pub victim: String,
}

/// Two findings are duplicates if the same step fails after the same workloads were hit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub failed: String,
    pub workloads: std::collections::BTreeSet<String>,
}
