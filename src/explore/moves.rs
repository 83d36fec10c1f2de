//! The faults of a trial, and their Gherkin steps.

use crate::faults::victims::noun;
use crate::model::history::Cell;
use crate::plan::faults::{Data, FaultType};
use crate::plan::sentences::{Pick, Role, Scope, Victim};

/// One fault on one victim. A trial is a sequence of moves.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub action: &'static FaultType,
    pub victim: Victim,
    /// The earlier faults are healed before this one.
    pub after_heal: bool,
}

impl Move {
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
            "{duration}" => "200ms".into(),
            "{percent}" => "20%".into(),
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
        let pause: &[&str] = match (steps.is_empty(), one.after_heal) {
            (true, _) => &[],
            (false, false) => &["5s pass"],
            (false, true) => &["10s pass", "everything is healed"],
        };
        steps.extend(pause.iter().map(|step| step.to_string()).chain([one.sentence()]));
    }
    steps
}

/// The trial's cell in the report's grid. Only a trial of a single move has one.
pub fn cell(trial: &[Move]) -> Option<Cell> {
    let [only] = trial else { return None };
    Some(Cell { fault: only.action.to_string(), victim: words(&only.victim) })
}
