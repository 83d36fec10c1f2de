//! Typed steps, which are all that the runner sees of a sentence.

use std::path::PathBuf;
use std::time::Duration;

use super::{Claim, Topic};
use crate::cluster::spec::{ObjectName, Subject, Values};
use crate::model::history::StepKind;
use crate::plan::faults::FaultType;
use crate::plan::targets::Work;

/// One step of a scenario.
#[derive(Clone, Debug)]
pub enum Step {
    SetUp(SetUp),
    Traffic {
        target: String,
        work: Work,
        /// The writes that these reads look for, in `takes writes and reads`.
        writes: Option<Work>,
        /// Probes a second from all agents together, if the sentence says.
        rate: Option<u32>,
    },
    Disturb(Disturbance),
    /// `30s pass`
    Wait(Duration),
    Check(Claim),
    Hole(Hole),
}

impl Step {
    pub fn kind(&self) -> StepKind {
        match self {
            Self::SetUp(SetUp::Ready) | Self::Traffic { .. } | Self::Wait(_) => StepKind::Passive,
            Self::SetUp(_) => StepKind::SetUp,
            Self::Disturb(Disturbance::Command(_)) => StepKind::Command,
            Self::Disturb(
                Disturbance::Heal(_)
                | Disturbance::HealLink(_)
                | Disturbance::HealEverything
                | Disturbance::BeginToHeal,
            ) => StepKind::Heal,
            Self::Disturb(_) | Self::Hole(_) => StepKind::Fault,
            Self::Check(claim) => match &claim.nature.topic {
                Topic::Serving(target, claim) if claim.bounds_down_time() => {
                    StepKind::BoundsDownTime(target.clone())
                }
                Topic::Chart => StepKind::ChecksChart,
                _ => StepKind::Check,
            },
        }
    }

    pub fn claim(&self) -> Option<&Claim> {
        if let Self::Check(claim) = self { Some(claim) } else { None }
    }

    /// The series of the window that this step judges: see [`super::Nature::window`].
    pub fn window(&self) -> Option<&String> {
        self.claim()?.nature.window.as_ref()
    }
}

/// The place in a promise where a search puts its faults.
#[derive(Clone, Debug, PartialEq)]
pub enum Hole {
    /// One fault, on a victim of this scope or a smaller one.
    Anything(Scope),
    /// One fault on a pod of this workload.
    PodOf(Subject),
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
    Fault {
        victim: Victim,
        action: &'static FaultType,
        /// For a fault of one link, its far end.
        peer: Option<Victim>,
        dose: Dose,
    },
    Heal(Victim),
    /// Heals the faults of the link between these two, and no other.
    HealLink([Victim; 2]),
    HealEverything,
    /// Heals everything, but does not wait for the stores' members.
    BeginToHeal,
    Restart(Subject),
    Upgrade(Values),
    Command(String),
}

/// A fault's intensity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dose {
    Whole,
    /// The latency added to a round trip.
    Delay(Duration),
    /// The percentage of packets that is lost.
    Loss(f64),
    /// The percentage of its CPU that a victim keeps.
    Left(f64),
}

/// Whom a fault hits.
#[derive(Clone, Debug, PartialEq)]
pub struct Victim {
    pub scope: Scope,
    pub pick: Pick,
}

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
    /// `the zone named by the command "leader"`, the node, and the pod
    ByCommand(String),
    /// `the nodes labelled "rack=1"`
    Labelled { key: String, value: String },
}

/// A member's role in a store.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// The leader of the data that the probes write.
    Leader,
    Follower,
    /// The leader of this stream.
    LeaderOf(String),
    /// The leader of JetStream's meta group, which places streams.
    MetaLeader,
}
