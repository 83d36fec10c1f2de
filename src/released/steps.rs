//! What the sentences of the first release mean.

use std::time::Duration;

use crate::configuration::{ObjectName, Values};
use crate::history::{
    Action, Availability, KeyspaceClaim, Level, Operation, StreamClaim, Which, WorkloadClaim,
};
use crate::sentences::{self as inner, Role};
pub use crate::sentences::{Scope, SetUp, Subject};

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

/// Whom a fault hits.
#[derive(Clone, Debug, PartialEq)]
pub struct Victim {
    pub scope: Scope,
    pub pick: Pick,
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

/// `None` for a later sentence.
pub(super) fn step(step: inner::Step) -> Option<Step> {
    Some(match step {
        inner::Step::SetUp(set_up) => Step::SetUp(set_up),
        inner::Step::Traffic { target, work, writes: None } if work.other_level().is_none() => {
            Step::Traffic { target, operation: work.operation() }
        }
        inner::Step::Disturb(inner) => Step::Disturb(disturbance(inner)?),
        inner::Step::Wait(duration) => Step::Wait(duration),
        inner::Step::Check(inner) => Step::Check(claim(inner)?),
        _ => return None,
    })
}

fn disturbance(disturbance: inner::Disturbance) -> Option<Disturbance> {
    use inner::Disturbance::*;
    Some(match disturbance {
        Fault { victim: whom, action, .. } => {
            Disturbance::Fault { victim: victim(whom)?, action: action.released()? }
        }
        HealLink(_) => return None,
        Heal(whom) => Disturbance::Heal(victim(whom)?),
        HealEverything => Disturbance::HealEverything,
        Restart(subject) => Disturbance::Restart(subject),
        Upgrade(values) => Disturbance::Upgrade(values),
        Command(name) => Disturbance::Command(name),
    })
}

fn claim(claim: inner::Claim) -> Option<Claim> {
    use inner::Claim::*;
    Some(match claim {
        Availability { target, claim } => Claim::Availability { target, claim },
        Durability { expect_loss, level: None } => Claim::Durability { expect_loss, level: None },
        Durability { expect_loss, level: Some(name) } => {
            Claim::Durability { expect_loss, level: Some(Level::named(&name)?) }
        }
        State { claim, within } => Claim::State { claim: state(claim)?, within },
        Drain { expect_refusal } => Claim::Drain { expect_refusal },
        Rollout { expect_finish, within } => Claim::Rollout { expect_finish, within },
        ValuesRefused(values) => Claim::ValuesRefused(values),
        Audit => Claim::Audit,
        AuditFinds { rule, object } => Claim::AuditFinds { rule, object },
        _ => return None,
    })
}

fn state(claim: inner::StateClaim) -> Option<StateClaim> {
    use inner::StateClaim::*;
    Some(match claim {
        Keyspaces(which, claim) => StateClaim::Keyspaces(which, claim),
        Streams(which, claim) => StateClaim::Streams(which, claim),
        Voters { target, voters } => StateClaim::Voters { target, voters },
        Workload(subject, claim) => StateClaim::Workload(subject, claim),
        _ => return None,
    })
}

fn victim(inner::Victim { scope, pick }: inner::Victim) -> Option<Victim> {
    use inner::Pick::*;
    let pick = match pick {
        Named(name) => Pick::Named(name),
        This => Pick::This,
        Random => Pick::Random,
        Another => Pick::Another,
        Of { subject, count } => Pick::Of { subject, count },
        Fullest(subject) => Pick::Fullest(subject),
        Member { target, role: Role::Leader } => Pick::Leader(target),
        Member { target, role: Role::Follower } => Pick::Follower(target),
        HostOf(pod) => Pick::HostOf(pod),
        Labelled { key, value } => Pick::Labelled { key, value },
        _ => return None,
    };
    Some(Victim { scope, pick })
}
