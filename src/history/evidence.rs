//! What is gathered for the checks of consistency, commands, pods and alerts.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Millis, Peer, ReadBack, Window};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StalenessCheck {
    pub expect_stale: bool,
    /// The reads that began before this were judged by an earlier check.
    pub since: Millis,
    pub window: Window,
    /// Each traffic of a pair, and how many of its probes must be on record.
    pub traffic: Vec<(usize, u64)>,
    /// By node, the least and the most by which its agent's clock was ever ahead of the runner's.
    pub clocks: BTreeMap<String, Range<Millis>>,
}

/// What one member of a store had, when it was asked on its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    pub member: String,
    pub read_backs: Vec<ReadBack>,
}

/// A leader's time in office.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub leader: String,
    /// What changes with every election, if the store tells of any such thing.
    pub mark: Option<String>,
}

/// A primary and its standbys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Replication {
    pub members: Vec<Peer>,
    /// How many standbys must have a write before it is acknowledged.
    pub synchronous: usize,
    /// Why the standbys' states are not known.
    pub hidden: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StandbyClaim {
    All(usize),
    Synchronous(usize),
}

/// The last run of a command that is a check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandRun {
    pub end: CommandEnd,
    pub last_line: String,
    /// The file with all its output, beside the history.
    pub output: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandEnd {
    Exited(i32),
    Signalled,
    /// zonefall ended it after this long.
    TimedOut(Millis),
}

/// What some looks in a row all saw, from the first of them to the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span<T> {
    pub during: Range<Millis>,
    pub state: T,
}

/// For so long at most nobody may have looked, in a window that is to pass.
pub const LONGEST_GAP: Millis = 10_000;

/// What must be true of some pods throughout a window.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PodsClaim {
    ReadyAtLeast(usize),
    NoRestart,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodSighting {
    /// As `namespace/name`.
    pub name: String,
    pub uid: String,
    pub node: Option<String>,
    /// When it turned ready, by the cluster's clock, if it is ready.
    pub ready_since: Option<String>,
    /// Of all its containers.
    pub restarts: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertClaim {
    Raises { alert: String, within_ms: Millis },
    Quiet,
}

/// What a target's alerting rules say at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AlertState {
    pub firing: BTreeSet<Alert>,
    /// Their condition holds, but has not for long enough.
    pub pending: BTreeSet<Alert>,
    /// The rules that could not be evaluated.
    pub broken: BTreeSet<String>,
    /// From the rule that was evaluated longest ago to the latest, by the target's own clock.
    /// `None` if there is no rule.
    pub evaluated: Option<Range<Millis>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Alert {
    pub name: String,
    /// What tells it from the others of its rule, such as `job=web`.
    pub labels: String,
}
