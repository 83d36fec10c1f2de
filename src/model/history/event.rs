//! The lines of `history.jsonl`.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    Background, Explored, Fault, NodeState, Notes, PodState, RateChange, Schedule, StepInfo,
};
use crate::model::checks::Check;

/// The version of the history and result files that this release writes.
pub const FORMAT: u32 = 1;

/// Unix milliseconds. The runner sets every agent's clock, so one run has one time line.
pub type Millis = i64;

/// One line of the history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Millis,
    #[serde(flatten)]
    pub event: Event,
}

/// Something that happened. Events between `ScenarioStarted` and `ScenarioEnded` belong to that
/// scenario, and those between `StepStarted` and `StepEnded` to that step as well.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// Always the first line.
    RunStarted(RunInfo),
    /// What the scenarios from here on run against.
    Environment(Environment),
    ScenarioStarted(ScenarioInfo),
    /// `step` indexes [`ScenarioInfo::steps`].
    StepStarted {
        step: usize,
    },
    /// The step succeeded, unless `trouble` says why it did not.
    StepEnded {
        trouble: Option<Trouble>,
    },
    TrafficStarted(Traffic),
    Probes(Probes),
    /// The stretch before the first fault in which every probe must have succeeded.
    Baseline {
        during: Range<Millis>,
    },
    FaultStarted(Fault),
    /// The fault was seen to take effect, or `landed` is false and `detail` says what was seen.
    FaultConfirmed {
        fault: usize,
        landed: bool,
        detail: String,
    },
    /// A disruption budget refused to let a pod of this drain go.
    EvictionRefused {
        fault: usize,
    },
    /// Kubernetes has taken the victims' endpoints away.
    Reacted {
        fault: usize,
    },
    HealStarted {
        faults: Vec<usize>,
    },
    Healed {
        faults: Vec<usize>,
    },
    /// Everything was healed, and the runner waited up to this long for every client to be served.
    ServiceAwaited {
        within_ms: Millis,
    },
    Changed(Change),
    /// Where the pods are: recorded before the first fault, before a heal, and at the end.
    Placement {
        moment: Moment,
        pods: Vec<PodState>,
    },
    /// The evidence for the current step, which a judge turns into its verdict.
    Checked(Check),
    /// Time that went to the harness's own work, not to the cluster or to a window.
    Overhead {
        ms: Millis,
        /// What was gathered in that time.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        background: Option<Background>,
    },
    Noted(Notes),
    Explored(Explored),
    /// A check had failed for certain, so the scenario's other steps are left out.
    EndedEarly,
    /// The scenario that has just ended was played beside others and did not pass. It counts for nothing,
    /// and is played again alone.
    SetAside,
    /// All traffic was meant to run until `traffic_until`. `evidence` is a folder beside the
    /// history with events, pod states and logs. `trouble` is what went wrong outside any step.
    ScenarioEnded {
        traffic_until: Millis,
        evidence: Option<String>,
        trouble: Option<Trouble>,
    },
    /// Always the last line of a run that did not crash.
    RunEnded {
        trouble: Option<Trouble>,
    },
}

/// How a run was started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunInfo {
    pub format: u32,
    /// zonefall's own version.
    pub version: String,
    pub seed: u64,
    /// The command that repeats the run, with no Helm value that might be a secret.
    pub command: String,
    /// `(I, N)` of `--shard I/N`.
    pub shard: Option<(usize, usize)>,
}

/// What was certified.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    /// The kind config or the kubeconfig context.
    pub cluster: String,
    pub kubernetes: String,
    pub nodes: Vec<NodeState>,
    /// Release name to chart and version.
    pub charts: BTreeMap<String, String>,
    pub images: Vec<String>,
    /// Failure-detection timers that differ from Kubernetes' defaults, by flag.
    pub timers: BTreeMap<String, String>,
}

/// One scenario as it is run: an outline's row, in one zone, in one repetition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScenarioInfo {
    /// With the zone or node in brackets under `@each-zone` or `@each-node`.
    pub name: String,
    pub feature: String,
    pub file: String,
    pub line: usize,
    /// Without the `@`.
    pub tags: Vec<String>,
    /// Which pass of `--repeat` this is, from 1.
    pub round: usize,
    pub steps: Vec<StepInfo>,
}

impl ScenarioInfo {
    pub fn is_known_failure(&self) -> bool {
        self.tags.iter().any(|tag| tag == "known-failure")
    }
}

/// An error that ended a step, a scenario or a run early.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub kind: TroubleKind,
    pub message: String,
}

/// What caused the error, which decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TroubleKind {
    /// The stack did not do what the step demands, such as come back after a heal: a failure.
    Stack,
    /// A precondition or some evidence is missing: inconclusive.
    Evidence,
    /// The feature or config asks for what this cluster lacks: inconclusive, exit code 2.
    Input,
    /// The harness or its environment broke: inconclusive, exit code 4.
    Harness,
    /// Ctrl-C: inconclusive, exit code 130.
    Interrupted,
}

/// One agent's probes of one kind on one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    /// Counts from 0 in each scenario.
    pub id: usize,
    pub target: String,
    pub operation: Operation,
    /// The consistency level, unless it is a Cassandra level, which `operation` holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub level: Option<String>,
    /// The node that the agent runs on, and its zone.
    pub node: String,
    pub zone: Option<String>,
    pub schedule: Schedule,
    pub timeout_ms: u32,
    /// Client settings that shape the figures, such as `keepalive 1s`.
    pub client: String,
    /// The traffic began during a heal, to replace traffic that a fault had ended or prevented.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rejoined: bool,
    /// The probes only call the target's health check.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub health_check: bool,
}

/// What a probe does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Request,
    /// Only Cassandra has levels.
    Write(Option<Level>),
    Read(Option<Level>),
}

/// Finished probes with consecutive numbers. A number that no batch holds is a gap in the record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Probes {
    pub traffic: usize,
    /// The number of the first probe. A write stores its own number.
    pub first: u64,
    /// How long each probe took, in microseconds.
    pub latency_us: Vec<u32>,
    /// The probes that failed, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failure>,
    /// The rate changes since the previous batch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rates: Vec<RateChange>,
}

/// A probe that ended in an error or at its timeout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub number: u64,
    /// The write's outcome is indeterminate: it may still be applied.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unknown: bool,
    pub error: String,
}

/// Something that the cluster or a store did by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub kind: ChangeKind,
    /// The node, the pod or Service as `namespace/name`, or the target.
    pub object: String,
    /// A whole clause, such as `the endpoint of nvcf/api on worker2 was removed`.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    NodeUnready,
    NodeReady,
    EndpointRemoved,
    EndpointAdded,
    PodUnready,
    PodReady,
    PodPending,
    PodDeleted,
    LeaderElected,
}

/// When a placement was recorded, relative to the faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    Before,
    During,
    After,
}

/// The error of a read that finds nothing where its traffic had written before.
pub const MISSING_ROW: &str = "a row written earlier is missing";

/// A Cassandra consistency level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Level {
    Any,
    One,
    Two,
    Three,
    Quorum,
    All,
    LocalQuorum,
    EachQuorum,
    LocalOne,
    Serial,
    LocalSerial,
}

impl Level {
    /// The level that has this name in CQL.
    pub(crate) fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }
}

impl std::fmt::Display for Level {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}
