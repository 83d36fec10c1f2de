//! A sentence's meaning, which is all that the runner sees of it.

use std::path::PathBuf;
use std::time::Duration;

use crate::configuration::{ObjectName, Values};
use crate::history::{
    Action, AlertClaim, Availability, KeyspaceClaim, Millis, PodsClaim, StandbyClaim, StreamClaim,
    Which, WorkloadClaim,
};
use crate::targets::Work;

/// One step of a scenario.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    SetUp(SetUp),
    Traffic {
        target: String,
        work: Work,
        /// The writes that these reads look for, in `takes writes and reads`.
        writes: Option<Work>,
    },
    Disturb(Disturbance),
    /// `30s pass`
    Wait(Duration),
    Check(Claim),
    Hole(Hole),
}

/// The place in a promise where a search puts its faults.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hole {
    /// One fault, on a victim of at most this size.
    Anything(Scope),
    /// At most this many faults, on any victims.
    UpTo(usize),
}

/// A step whose outcome is the scenario's baseline, and which is undone afterwards.
#[derive(Clone, Debug, PartialEq)]
pub enum SetUp {
    Ready,
    /// Without `wait` (`the stack is applied with:`), pods may stay pending.
    Deployed {
        values: Values,
        wait: bool,
    },
    /// The path is absolute.
    Manifests(PathBuf),
    FreshInstall {
        release: String,
        version: Option<String>,
        values: Values,
    },
    ShareNode(Subject),
}

/// A fault or a heal.
#[derive(Clone, Debug, PartialEq)]
pub enum Disturbance {
    /// `action` is that of one of the listed faults.
    Fault {
        victim: Victim,
        action: Action,
        /// For a fault of one link, its far end.
        peer: Option<Victim>,
        dose: Dose,
    },
    Heal(Victim),
    /// Heals the faults of the link between these two, and no other.
    HealLink([Victim; 2]),
    HealEverything,
    Restart(Subject),
    Upgrade(Values),
    Command(String),
}

impl Disturbance {
    pub fn is_heal(&self) -> bool {
        matches!(self, Self::Heal(_) | Self::HealLink(_) | Self::HealEverything)
    }
}

/// How much of a fault there is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dose {
    Whole,
    /// What is added to a round trip.
    Delay(Duration),
    /// The percentage of packets that is lost.
    Loss(f64),
}

/// A step that passes or fails.
#[derive(Clone, Debug, PartialEq)]
pub enum Claim {
    Availability {
        target: String,
        claim: Availability,
    },
    Durability {
        expect_loss: bool,
        level: Option<String>,
        /// How long a missing write may take to show, if the sentence says.
        within: Option<Duration>,
    },
    /// `at most 15s of acknowledged writes are lost`
    BoundedLoss(Millis),
    /// `every member of "nats" holds every acknowledged write`
    Replicas {
        target: String,
        within: Duration,
    },
    Staleness {
        expect_stale: bool,
    },
    Latency {
        target: String,
        percent: f64,
        within_ms: Millis,
    },
    /// `"kv" holds no election`
    NoElection(String),
    /// Waits up to `within` to come true.
    State {
        claim: StateClaim,
        within: Duration,
    },
    /// `the drain is refused`, or `the drain finishes`.
    Drain {
        expect_refusal: bool,
    },
    /// `the rollout finishes within D`, or `the rollout is stuck for D`.
    Rollout {
        expect_finish: bool,
        within: Duration,
    },
    /// `the stack refuses the values:`
    ValuesRefused(Values),
    /// `the audit finds no errors`
    Audit,
    /// `the audit finds "shared-node" in "Deployment/nvcf/api"`
    AuditFinds {
        rule: String,
        object: String,
    },
    /// `the command "smoke" succeeds`, or `fails`. With `within`, it is run until it does.
    Command {
        name: String,
        expect_success: bool,
        within: Option<Duration>,
    },
    /// Holds throughout a window.
    Pods(Subject, PodsClaim),
    Alerts {
        target: String,
        claim: AlertClaim,
    },
}

/// A claim about replication or placement.
#[derive(Clone, Debug, PartialEq)]
pub enum StateClaim {
    /// Asked of every target that has keyspaces.
    Keyspaces(Which, KeyspaceClaim),
    /// Asked of every target that has streams.
    Streams(Which, StreamClaim),
    Voters {
        target: String,
        voters: usize,
    },
    Standbys {
        target: String,
        claim: StandbyClaim,
    },
    Workload(Subject, WorkloadClaim),
}

/// A quoted name that stands for some pods.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// The pods behind a target's Service.
    Target(String),
    /// The pods of a Deployment, StatefulSet or DaemonSet.
    Workload(ObjectName),
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Subject::Target(name) => name.fmt(f),
            Subject::Workload(name) => name.fmt(f),
        }
    }
}

/// Whom a fault hits.
#[derive(Clone, Debug, PartialEq)]
pub struct Victim {
    pub scope: Scope,
    pub pick: Pick,
}

/// The size of a victim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Pod,
    Node,
    Zone,
}

/// How victims of a scope are chosen.
#[derive(Clone, Debug, PartialEq)]
pub enum Pick {
    /// `zone "zone-a"`, `node "n"`, `pod "ns/p"`
    Named(String),
    /// `this zone`, `this node`
    This,
    /// `a random zone`, `a random node`
    Random,
    /// `another zone`, `another node`: one that no earlier fault of the scenario has hit.
    Another,
    /// `a pod of "api"`, `2 pods of "nats"`, `a node of "api"`, `2 zones of "nats"`
    Of { subject: Subject, count: usize },
    /// `the zone with the most "api" pods`, and the node
    Fullest(Subject),
    /// `the node of the "nats" leader`, `the pod of a "nats" follower`
    Member { target: String, role: Role },
    /// `every pod of "api"`
    Every(Subject),
    /// `the zone of a pod labelled "role=primary"`, the node, and the pod
    PodLabelled { key: String, value: String },
    /// `the zone of pod "ns/p"`, and the node
    HostOf(ObjectName),
    /// `the nodes labelled "rack=1"`
    Labelled { key: String, value: String },
}

/// What a member of a store does.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// It leads what the probes write to.
    Leader,
    Follower,
    /// It leads this stream.
    LeaderOf(String),
    /// It leads the placement of streams.
    MetaLeader,
}
