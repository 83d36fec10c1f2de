//! A sentence's meaning, which is all that the runner sees of it.

use std::path::PathBuf;
use std::time::Duration;

use crate::config::{ObjectName, Values};
use crate::history::{
    Action, Availability, KeyspaceClaim, Level, Operation, StreamClaim, Which, WorkloadClaim,
};

/// One step of a scenario.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    SetUp(SetUp),
    Traffic {
        target: String,
        operation: Operation,
    },
    Disturb(Disturbance),
    /// `30s pass`
    Wait(Duration),
    Check(Claim),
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
    /// `action` is one of `Cordon` to `StopKubelet`.
    Fault {
        victim: Victim,
        action: Action,
    },
    Heal(Victim),
    HealEverything,
    Restart(Subject),
    Upgrade(Values),
    Command(String),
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
        level: Option<Level>,
    },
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
}

/// A claim about replication or placement.
#[derive(Clone, Debug, PartialEq)]
pub enum StateClaim {
    /// Asked of every Cassandra target.
    Keyspaces(Which, KeyspaceClaim),
    /// Asked of every NATS target.
    Streams(Which, StreamClaim),
    Voters {
        target: String,
        voters: usize,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// `the node of the "nats" leader`, the zone, and the pod
    Leader(String),
    /// `the node of a "nats" follower`, the zone, and the pod
    Follower(String),
    /// `the zone of pod "ns/p"`, and the node
    HostOf(ObjectName),
    /// `the nodes labelled "rack=1"`
    Labelled { key: String, value: String },
}
