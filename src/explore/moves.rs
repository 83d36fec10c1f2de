//! The faults of a trial, and their Gherkin steps.

use std::time::Duration;

use crate::faults::victims::noun;
use crate::model::history::Cell;
use crate::plan::faults::{Data, FaultType};
use crate::plan::sentences::{Pick, Role, Scope, Victim};

/// One fault on one victim. A trial is a sequence of moves.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub action: &'static FaultType,
    pub victim: Victim,
    pub timing: Timing,
    pub severity: Severity,
    /// How long it lasts before the promise's own steps go on.
    pub lasts: Duration,
}

/// When a fault comes, as to the earlier faults of its trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Timing {
    /// While they stand. The first fault has this timing too.
    Together,
    /// Once they are undone, while the stack recovers.
    InRecovery,
    /// Once the stack has recovered.
    AfterHeal,
}

/// How much a fault delays, drops or takes of the CPU. Other faults have only the usual one.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Severity {
    Mild,
    Usual,
    Harsh,
}

/// Kubernetes takes up to a minute to notice a lost node, and evicts its pods five minutes later.
pub const LONG: Duration = Duration::from_secs(370);

impl Move {
    pub fn new(action: &'static FaultType, victim: Victim) -> Self {
        Self {
            action,
            victim,
            timing: Timing::Together,
            severity: Severity::Usual,
            lasts: Duration::ZERO,
        }
    }

    pub fn is_usual(&self) -> bool {
        self.severity == Severity::Usual && self.lasts.is_zero()
    }

    /// Whether it may be one of several faults in a trial. A rollout would stall under another fault.
    pub fn combines(&self) -> bool {
        self.weight() == 1 && self.is_usual() && !self.action.is_rollout()
    }

    /// The delay or the share, if its sentence has one.
    pub fn dose(&self) -> Option<&'static str> {
        let doses = [
            ("{duration}", ["50ms", "200ms", "800ms"]),
            ("left with {percent}", ["50%", "20%", "5%"]),
            ("{percent}", ["5%", "20%", "50%"]),
        ];
        let (_, doses) =
            doses.into_iter().find(|(slot, _)| self.action.sentence.pattern.contains(slot))?;
        Some(doses[self.severity as usize])
    }
    /// How many faults it counts as.
    pub fn weight(&self) -> usize {
        weight(&self.victim)
    }

    /// Whether the fault may destroy data, which no heal brings back.
    pub fn destroys(&self) -> bool {
        self.action.data >= Data::UnsyncedGoes
    }

    fn sentence(&self) -> String {
        let word = |word: &str| match word {
            "{victim}" => words(&self.victim),
            "{peer}" => words(&peer(&self.victim)),
            "{duration}" | "{percent}" => self.dose().unwrap_or_default().into(),
            "\"{workload}\"" => match &self.victim.pick {
                Pick::Every(subject) => format!("\"{subject}\""),
                _ => word.into(),
            },
            _ => match (word.split_once('|'), self.weight()) {
                (Some((one, _)), 1) | (Some((_, one)), _) => one.into(),
                (None, _) => word.into(),
            },
        };
        Vec::from_iter(self.action.sentence.pattern.split(' ').map(word)).join(" ")
    }
}

pub fn weight(victim: &Victim) -> usize {
    if let Pick::Of { count, .. } = victim.pick { count } else { 1 }
}

/// The far end of a link fault: another member of the same store, or else another node or zone.
fn peer(near: &Victim) -> Victim {
    match &near.pick {
        Pick::Member { target, role } => {
            let role = if *role == Role::Follower { Role::Leader } else { Role::Follower };
            Victim { pick: Pick::Member { target: target.clone(), role }, ..*near }
        }
        _ => Victim { scope: near.scope.max(Scope::Node), pick: Pick::Another },
    }
}

/// A victim, as a sentence names it.
pub fn words(Victim { scope, pick }: &Victim) -> String {
    let noun = noun(*scope);
    match pick {
        Pick::Named(name) => format!("{noun} \"{name}\""),
        Pick::This => format!("this {noun}"),
        Pick::Random => format!("a random {noun}"),
        Pick::Another => format!("another {noun}"),
        Pick::Of { subject, count: 1 } => format!("a {noun} of \"{subject}\""),
        Pick::Of { subject, count } => format!("{count} {noun}s of \"{subject}\""),
        Pick::Fullest(subject) => format!("the {noun} with the most \"{subject}\" pods"),
        Pick::Member { target, role: Role::Follower } => {
            format!("the {noun} of a \"{target}\" follower")
        }
        Pick::Member { target, .. } => format!("the {noun} of the \"{target}\" leader"),
        Pick::Every(subject) => format!("every pod of \"{subject}\""),
        Pick::PodLabelled { key, value } => {
            format!("the {noun} of a pod labelled \"{key}={value}\"")
        }
        Pick::ByCommand(name) => format!("the {noun} named by the command \"{name}\""),
        Pick::HostOf(pod) => format!("the {noun} of pod \"{pod}\""),
        Pick::Labelled { key, value } => format!("the nodes labelled \"{key}={value}\""),
    }
}

/// The steps of a trial. The pauses let the stack take writes under one fault before the next.
pub fn sentences(trial: &[Move]) -> Vec<String> {
    let mut steps = Vec::new();
    for one in trial {
        let pause: &[&str] = match one.timing {
            _ if steps.is_empty() => &[],
            Timing::Together => &["5s pass"],
            Timing::InRecovery => &["15s pass", "everything begins to heal"],
            Timing::AfterHeal => &["10s pass", "everything is healed"],
        };
        steps.extend(pause.iter().map(|step| step.to_string()).chain([one.sentence()]));
        steps.extend((!one.lasts.is_zero()).then(|| format!("{}s pass", one.lasts.as_secs())));
    }
    steps
}

/// The trial's cell in the report's grid. Only a trial of a single move has one.
pub fn cell(trial: &[Move]) -> Option<Cell> {
    let [only] = trial else { return None };
    let fault = match only.dose() {
        _ if !only.lasts.is_zero() => format!("{} for {}s", only.action, only.lasts.as_secs()),
        Some(dose) if !only.is_usual() => format!("{} {dose}", only.action),
        _ => only.action.to_string(),
    };
    Some(Cell { fault, victim: words(&only.victim) })
}
