//! Checks the order of steps, so that every check has something to judge.

use std::collections::{BTreeMap, HashSet};

use Requirement::*;

use super::StepProblem;
use super::config::Config;
use super::input::ProblemKind;
use super::sentences::{Disturbance, Pick, Requirement, Scope, SetUp, Step, Victim};
use super::targets::{Ability, Work};
use crate::model::history::Impact;

/// What a scenario has done so far.
#[derive(Clone, Default)]
pub struct EarlierSteps {
    each: Option<Scope>,
    /// An earlier step was invalid, so a missing prerequisite is not reported.
    pub unsure: bool,
    pub checked: bool,
    traffic: HashSet<String>,
    /// The targets that take writes.
    writes: HashSet<String>,
    /// The targets of a kind that can count its writes, each with the keys that it lacks for that.
    counting: Option<BTreeMap<String, Option<&'static str>>>,
    paired: bool,
    writes_at_a_level: bool,
    disturbed: bool,
    faulted: bool,
    drained: bool,
    linked: bool,
    pub has_hole: bool,
}

impl EarlierSteps {
    pub fn new(each: Option<Scope>, config: Option<&Config>) -> Self {
        let counting = config.map(|config| {
            let able = config.targets.iter().filter(|(_, one)| one.kind.can(Ability::Counts));
            able.map(|(name, one)| (name.clone(), one.settings.lacks(Ability::Counts))).collect()
        });
        Self { each, counting, ..Self::default() }
    }

    /// Records the next step, and fails if it is out of order.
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
            Step::Traffic { target, work, writes, .. } => {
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
                claim.nature.needs.iter().try_for_each(|need| self.meets(need))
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
                self.drained |= action.impact == Impact::Evicts;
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
            Disturbance::HealEverything | Disturbance::BeginToHeal => {
                self.needs(self.disturbed, ProblemKind::UndefinedStep, NO_FAULT)
            }
            Disturbance::Restart(_) | Disturbance::Upgrade(_) | Disturbance::Command(_) => {
                self.disturbed = true;
                Ok(())
            }
        }
    }

    fn meets(&self, need: &Requirement) -> Result<(), StepProblem> {
        let lack = |has, message: &str| self.needs(has, ProblemKind::UnknownTarget, message);
        let out_of_place = |has, message| self.needs(has, ProblemKind::UndefinedStep, message);
        match need {
            Traffic(target) => {
                let help = format!(
                    "start it earlier with `\"{target}\" takes requests`, `writes` or `reads`"
                );
                lack(self.traffic.contains(target), &format!("`{target}` has no traffic to judge"))
                    .map_err(|problem| problem.with_help(help))
            }
            Writes(None) => {
                lack(!self.writes.is_empty(), "no earlier step starts traffic that writes")
            }
            Writes(Some(target)) => {
                lack(self.writes.contains(target), &format!("no earlier step writes to `{target}`"))
            }
            WritesAtALevel => lack(
                self.writes_at_a_level,
                "a level is for Cassandra, and no earlier step writes to it",
            ),
            CountedWrites => {
                let Some(counting) = &self.counting else { return Ok(()) };
                let written =
                    Vec::from_iter(counting.iter().filter(|(name, _)| self.writes.contains(*name)));
                if let Some((name, Some(keys))) = written.iter().find(|(_, lacks)| lacks.is_some())
                {
                    return lack(
                        false,
                        &format!("`{name}` needs {keys} in the config to count its writes"),
                    );
                }
                let help = "write to a queue, a stream or an application with `read.count`; a database holds a key only once";
                lack(
                    !written.is_empty(),
                    "no earlier step writes to a target that can count its writes",
                )
                .map_err(|problem| problem.with_help(help))
            }
            FollowedWrites(..) => Ok(()),
            PairedReads => {
                let help = "start them with one step, such as `\"kv\" takes writes and reads`";
                lack(self.paired, "no earlier step starts reads that could be stale")
                    .map_err(|problem| problem.with_help(help))
            }
            Drain => out_of_place(self.drained, "no earlier step drains anything"),
            Fault => out_of_place(self.disturbed, "no earlier fault could raise an alert"),
            Able(..) | AnyAble(_) | Pods(_) | Timeout(..) | Command(_) | Chart(_) | Known(..) => {
                Ok(())
            }
        }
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
