//! Claims, each with the evidence that was gathered for it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    AlertClaim, AlertState, CommandRun, Holding, Keyspace, Member, Millis, Peer, PodSighting,
    PodsClaim, Replication, Samples, Span, StalenessCheck, StandbyClaim, Stream, Term, Workload,
};

/// A claim and its evidence. Where evidence is a `Result`, `Err` says why none could be had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "check", rename_all = "snake_case")]
pub enum Check {
    Availability {
        claim: Availability,
        /// The target's traffic from agents that were outside every fault for the whole window.
        traffic: Vec<usize>,
        window: Window,
    },
    Durability {
        /// True for `acknowledged writes are lost`.
        expect_loss: bool,
        /// One for each traffic that writes.
        read_backs: Vec<ReadBack>,
    },
    Keyspaces {
        which: Which,
        claim: KeyspaceClaim,
        seen: Result<Ring, String>,
        /// The rows that were read, for a claim about zones.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        samples: Option<Samples>,
    },
    Streams {
        which: Which,
        claim: StreamClaim,
        seen: Result<Vec<Stream>, String>,
    },
    Voters {
        expected: usize,
        seen: Result<Vec<Peer>, String>,
    },
    Workload {
        claim: WorkloadClaim,
        seen: Result<Workload, String>,
    },
    /// `refusals` holds the budgets' answers for pods that the last drain could not evict.
    Drain {
        expect_refusal: bool,
        refusals: Vec<String>,
    },
    /// `unfinished` says what each workload that has not rolled out still lacks.
    Rollout {
        expect_finish: bool,
        waited_ms: Millis,
        unfinished: Result<Vec<String>, String>,
    },
    /// `refusal` is what the chart said when it would not render the values.
    ValuesRefused {
        refusal: Option<String>,
    },
    /// `errors` are the audit's error findings.
    Audit {
        errors: Result<Vec<String>, String>,
    },
    /// `findings` are those of one rule about one object.
    AuditFinds {
        findings: Result<Vec<String>, String>,
    },
    Standbys {
        claim: StandbyClaim,
        seen: Result<Replication, String>,
    },
    Command {
        expect_success: bool,
        ran: CommandRun,
    },
    Pods {
        claim: PodsClaim,
        window: Window,
        seen: Vec<Span<Vec<PodSighting>>>,
    },
    Alerts {
        claim: AlertClaim,
        window: Window,
        seen: Vec<Span<AlertState>>,
    },
    /// `traffic` is that of the target's agents outside every fault.
    Latency {
        percent: f64,
        within_ms: Millis,
        traffic: Vec<usize>,
        window: Window,
    },
    Staleness(StalenessCheck),
    BoundedLoss {
        limit_ms: Millis,
        read_backs: Vec<ReadBack>,
    },
    Replicas {
        seen: Result<Vec<Holding>, String>,
    },
    /// The terms at a window's start and end.
    Election {
        before: Result<Term, String>,
        after: Result<Term, String>,
    },
    /// It goes with a check of durability after a kill that could not lose unsynced data.
    UnsyncedKept {
        /// Why a node's kill could not, unless the config asked for that.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unintended: Option<String>,
    },
}

/// The stretch of time that a row of availability checks judges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub during: Range<Millis>,
    /// When the last fault or heal began; with none, when the window opened.
    pub disturbed: Millis,
}

/// What clients of a target should have seen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Availability {
    NeverFails,
    KeepsServing,
    DownAtMost(Millis),
    DegradedAtMost(Millis),
    RecoversWithin(Millis),
    /// A percentage of probes.
    AtLeast(f64),
    GoesDown,
    IsDegraded,
    DoesNotRecoverWithin(Millis),
}

impl Availability {
    /// Whether it says that clients were hurt.
    pub fn expects_harm(self) -> bool {
        matches!(self, Self::GoesDown | Self::IsDegraded | Self::DoesNotRecoverWithin(_))
    }
}

/// Which of one traffic's writes the store still has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadBack {
    pub traffic: usize,
    /// The writes numbered below this had ended before the read-back began.
    pub writes: u64,
    /// The numbers that were read back, ascending.
    pub found: Result<Vec<Range<u64>>, String>,
    /// What more is known of the writes that were not found, if there were any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing: Option<Missing>,
}

/// How writes went on missing while they were looked for again and again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Missing {
    /// For so long, up to the last look, the number that the target lacked had not fallen.
    pub steady_ms: Millis,
    /// The target may show a write long after it has acknowledged it, as one with a queue does.
    pub may_lag: bool,
    /// A write's key is this, and then its number.
    pub key_prefix: String,
    /// What the reads answered.
    pub answer: String,
}

/// One keyspace or stream, or all of the application's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Which {
    Named(String),
    Every,
}

/// Cassandra's keyspaces, without the probes' own, and the members that hold them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ring {
    pub keyspaces: Vec<Keyspace>,
    pub members: Vec<Member>,
}

/// What a keyspace's replication should be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyspaceClaim {
    Factor {
        factor: u32,
        datacenter: String,
    },
    /// The worst-placed row has replicas in exactly this many zones.
    Zones(usize),
}

/// What a stream's replication should be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StreamClaim {
    Replicas(usize),
    Current { replicas: usize, zones: usize },
}

/// What a workload should look like. Nodes and zones are those of its ready pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkloadClaim {
    ReadyPods(usize),
    PendingPods(usize),
    Nodes(usize),
    Zones(usize),
    /// Exactly one budget covers it, and allows this many evictions now.
    MayLose(usize),
    NoBudget,
    /// A Deployment's `maxSurge` and `maxUnavailable`, in pods.
    RollsOut {
        surge: usize,
        unavailable: usize,
    },
    /// It has ready pods, and all of them are on nodes with this label.
    OnNodesLabelled {
        key: String,
        value: String,
    },
}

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
