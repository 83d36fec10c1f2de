//! What a step needs of those before it. Without it, a check would have nothing to judge.

use std::collections::HashSet;

use super::StepProblem;
use crate::history::{Action, AlertClaim};
use crate::input::ProblemKind;
use crate::sentences::{Claim, Disturbance, Pick, Scope, SetUp, Step, Victim};
use crate::targets::Work;

/// What a scenario has done so far.
#[derive(Default)]
pub struct EarlierSteps {
    each: Option<Scope>,
    /// A step was reported, so what seems to be missing may be there.
    pub unsure: bool,
    pub checked: bool,
    traffic: HashSet<String>,
    /// The targets that take writes.
    writes: HashSet<String>,
    paired: bool,
    writes_at_a_level: bool,
    disturbed: bool,
    faulted: bool,
    drained: bool,
    linked: bool,
    pub has_hole: bool,
}

impl EarlierSteps {
    pub fn new(each: Option<Scope>) -> Self {
        Self { each, ..Self::default() }
    }

    /// Takes in the next step, and says if it cannot stand here.
    pub fn admit(&mut self, step: &Step) -> Result<(), StepProblem> {
        match step {
            Step::SetUp(SetUp::Ready) | Step::Wait(_) => Ok(()),
            Step::SetUp(_) if self.disturbed => {
                let problem = StepProblem::new(
                    ProblemKind::UndefinedStep,
                    "set-up must come before the first fault",
                );
                Err(problem.with_help(
                    "to change the stack under traffic, write `the stack is upgraded with:`",
                ))
            }
            Step::SetUp(_) => Ok(()),
            Step::Traffic { target, work, writes } => {
                self.traffic.insert(target.clone());
                self.paired |= writes.is_some();
                if let Work::Write(level) = writes.as_ref().unwrap_or(work) {
                    self.writes.insert(target.clone());
                    self.writes_at_a_level |= level.is_some();
                }
                Ok(())
            }
            Step::Disturb(disturbance) => self.disturb(disturbance),
            Step::Hole(_) => self.hole(),
            Step::Check(claim) => {
                self.checked = true;
                self.check(claim)
            }
        }
    }

    fn hole(&mut self) -> Result<(), StepProblem> {
        self.disturbed = true;
        let (message, help) = match (std::mem::replace(&mut self.has_hole, true), self.each) {
            (true, _) => ("a scenario has room for one hole", "write `up to 2 faults happen`"),
            (_, Some(_)) => ("a hole chooses its own victims", "remove the `@each-` tag"),
            _ => return Ok(()),
        };
        Err(StepProblem::new(ProblemKind::UndefinedStep, message).with_help(help))
    }

    fn disturb(&mut self, disturbance: &Disturbance) -> Result<(), StepProblem> {
        const NO_FAULT: &str = "there is no earlier fault to heal";
        match disturbance {
            Disturbance::Fault { victim, action, peer, .. } => {
                (self.disturbed, self.faulted) = (true, true);
                self.drained |= *action == Action::Drain;
                self.linked |= peer.is_some();
                peer.iter().chain([victim]).try_for_each(|end| self.this(end))
            }
            Disturbance::HealLink(ends) => {
                ends.iter().try_for_each(|end| self.this(end))?;
                let message = "no earlier fault is of a link between two victims";
                self.needs(self.linked, ProblemKind::UndefinedStep, message)
            }
            Disturbance::Heal(victim) => self.this(victim).and(self.needs(
                self.faulted,
                ProblemKind::UndefinedStep,
                NO_FAULT,
            )),
            Disturbance::HealEverything => {
                self.needs(self.disturbed, ProblemKind::UndefinedStep, NO_FAULT)
            }
            Disturbance::Restart(_) | Disturbance::Upgrade(_) | Disturbance::Command(_) => {
                self.disturbed = true;
                Ok(())
            }
        }
    }

    fn check(&self, claim: &Claim) -> Result<(), StepProblem> {
        match claim {
            Claim::Availability { target, .. } | Claim::Latency { target, .. } => {
                let message = format!("`{target}` has no traffic to judge");
                let help = format!(
                    "start it earlier with `\"{target}\" takes requests`, `writes` or `reads`"
                );
                let outcome =
                    self.needs(self.traffic.contains(target), ProblemKind::UnknownTarget, &message);
                outcome.map_err(|problem| problem.with_help(help))
            }
            Claim::BoundedLoss(_) => self.writes(),
            Claim::Replicas { target, .. } => {
                let message = format!("no earlier step writes to `{target}`");
                self.needs(self.writes.contains(target), ProblemKind::UnknownTarget, &message)
            }
            Claim::Staleness { .. } => {
                let message = "no earlier step starts reads that could be stale";
                let outcome = self.needs(self.paired, ProblemKind::UnknownTarget, message);
                let help = "start them with one step, such as `\"kv\" takes writes and reads`";
                outcome.map_err(|problem| problem.with_help(help))
            }
            Claim::Durability { level, .. } => {
                self.writes()?;
                let message = "a level is for Cassandra, and no earlier step writes to it";
                self.needs(
                    level.is_none() || self.writes_at_a_level,
                    ProblemKind::UnknownTarget,
                    message,
                )
            }
            Claim::Drain { .. } => self.needs(
                self.drained,
                ProblemKind::UndefinedStep,
                "no earlier step drains anything",
            ),
            Claim::Alerts { claim: AlertClaim::Raises { .. }, .. } => self.needs(
                self.disturbed,
                ProblemKind::UndefinedStep,
                "no earlier fault could raise an alert",
            ),
            Claim::State { .. }
            | Claim::NoElection(_)
            | Claim::Alerts { .. }
            | Claim::Command { .. }
            | Claim::Pods(..)
            | Claim::Rollout { .. }
            | Claim::ValuesRefused(_)
            | Claim::Audit
            | Claim::AuditFinds { .. } => Ok(()),
        }
    }

    fn writes(&self) -> Result<(), StepProblem> {
        let message = "no earlier step starts traffic that writes";
        self.needs(!self.writes.is_empty(), ProblemKind::UnknownTarget, message)
    }

    fn this(&self, victim: &Victim) -> Result<(), StepProblem> {
        if victim.pick != Pick::This || self.each == Some(victim.scope) {
            return Ok(());
        }
        let word = if victim.scope == Scope::Zone { "zone" } else { "node" };
        let problem = StepProblem::new(
            ProblemKind::UnknownTarget,
            format!("`this {word}` needs the tag `@each-{word}`"),
        );
        Err(problem.pointing_at(format!("this {word}")))
    }

    fn needs(&self, has: bool, kind: ProblemKind, message: &str) -> Result<(), StepProblem> {
        if has || self.unsure { Ok(()) } else { Err(StepProblem::new(kind, message)) }
    }
}

/// The first fault or hole that no check follows. A closing heal or command is clean-up, and a chart's
/// refusal of some values says nothing of the cluster.
pub fn unanswered(steps: &[Step]) -> Option<usize> {
    let looks = |step: &Step| matches!(step, Step::Check(claim) if !matches!(claim, Claim::ValuesRefused(_)));
    let is_fault = |step: &Step| {
        use Disturbance::*;
        matches!(step, Step::Hole(_) | Step::Disturb(Fault { .. } | Restart(_) | Upgrade(_)))
    };
    let tail = steps.iter().rposition(looks).map_or(0, |last| last + 1);
    steps[tail..].iter().position(is_fault).map(|index| tail + index)
}
