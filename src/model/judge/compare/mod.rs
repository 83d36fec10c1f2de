//! Compares a run with an earlier one to find regressions.

mod figures;

use super::{Rounds, RunResult, ScenarioResult, TargetResult, Verdict};
use crate::model::history::Millis;
use figures::{SAME, Threshold, chance_for};

/// Something that is not as it was.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// The scenario, or the run.
    pub subject: String,
    pub change: String,
    pub regression: bool,
}

/// A scenario, and each of its rounds.
type Group<'a> = (Rounds, Vec<&'a ScenarioResult>);

/// What changed from `old` to `new`. `tolerance` is the least growth of a time that counts.
pub fn compare(old: &RunResult, new: &RunResult, tolerance: Option<Millis>) -> Vec<Difference> {
    let mut found = Vec::new();
    let mut note = |subject: &str, (change, regression)| {
        found.push(Difference { subject: subject.into(), change, regression });
    };
    if old.verdict != new.verdict {
        note("The run", (format!("{} → {}", old.verdict, new.verdict), new.verdict > old.verdict));
    }
    if old.timers() != new.timers() {
        note("The run", ("Kubernetes' timers differ, and with them the times".into(), false));
    }
    let (mut before, after) = (old.rounds_in_full(), new.rounds_in_full());
    let targets = after.iter().flat_map(|(now, _)| now.targets.values());
    let noisy = targets.filter(|one| one.recovery_ms.is_some_and(|time| time.worst >= SAME));
    let chance = chance_for(noisy.count());
    for ((now, new_rounds), earlier) in after.iter().zip(counterparts(&mut before, &after)) {
        let Some((was, old_rounds)) = earlier else {
            let expected = if now.known_failure { Verdict::Fail } else { Verdict::Pass };
            note(&now.name, (format!("new: {}", standing(now)), now.verdict != expected));
            continue;
        };
        if was.name != now.name {
            note(&now.name, (format!("was named \"{}\"", was.name), false));
        }
        if was.verdict != now.verdict || was.passed * now.rounds != now.passed * was.rounds {
            let rarer = now.passed * was.rounds < was.passed * now.rounds;
            let change = format!("{} → {}", standing(&was), standing(now));
            note(&now.name, (change, now.verdict > was.verdict || rarer));
        }
        let is_conclusive = new_rounds.iter().any(|one| one.verdict != Verdict::Inconclusive);
        let mut faults = new_rounds.iter().flat_map(|one| &one.faults);
        let bar =
            Threshold { tolerance, chance, is_erratic: faults.any(|one| !one.peers.is_empty()) };
        for name in was.targets.keys().filter(|_| is_conclusive) {
            let (was, is) = (target(&old_rounds, name), target(new_rounds, name));
            if !was.is_empty() {
                bar.figures(name, &was, &is).into_iter().for_each(|change| note(&now.name, change));
            }
        }
    }
    for (was, _) in before {
        // A complete run omits a scenario on purpose. In an incomplete run, that is a regression.
        note(&was.name, (format!("{} → not run", standing(&was)), !new.problems.is_empty()));
    }
    found
}

/// Takes the earlier self of each new scenario out of `before`. Every scenario is matched by its name
/// before any is matched by what it does, so that a renamed one cannot take another's place.
fn counterparts<'a>(before: &mut Vec<Group<'a>>, after: &[Group]) -> Vec<Option<Group<'a>>> {
    type Key = fn(&Rounds, &ScenarioResult) -> Vec<String>;
    fn steps(one: &ScenarioResult) -> impl Iterator<Item = String> {
        one.steps.iter().map(|step| step.text.clone())
    }
    fn faults(one: &ScenarioResult) -> impl Iterator<Item = String> {
        one.faults.iter().map(|fault| format!("{} {}", fault.action, fault.victim))
    }
    let keys: [Key; 4] = [
        |all, _| vec![all.feature.clone(), all.name.clone(), all.namesake.to_string()],
        |_, one| steps(one).chain(faults(one)).collect(),
        |_, one| steps(one).collect(),
        |_, one| faults(one).chain(one.targets.keys().cloned()).chain([one.file.clone()]).collect(),
    ];
    let mut matched = Vec::from_iter(after.iter().map(|_| None));
    for key in keys {
        let key = |(all, each): &Group| each.first().map(|one| key(all, one));
        let mut open = Vec::from_iter(before.iter().map(key));
        for (now, slot) in after.iter().zip(&mut matched).filter(|(_, slot)| slot.is_none()) {
            // A key of one part says too little, as a file does of a scenario with no fault and no traffic.
            let wanted = key(now).filter(|parts| parts.len() > 1);
            if let Some(index) = open.iter().position(|other| wanted.is_some() && *other == wanted)
            {
                open.remove(index);
                *slot = Some(before.remove(index));
            }
        }
    }
    matched
}

fn standing(rounds: &Rounds) -> String {
    match rounds.rounds {
        1 => rounds.verdict.to_string(),
        all => format!("{} ({} of {all} passed)", rounds.verdict, rounds.passed),
    }
}

/// One target in the rounds of a scenario. An inconclusive round measures something other than its
/// fault, and is left out.
fn target<'a>(rounds: &[&'a ScenarioResult], name: &str) -> Vec<&'a TargetResult> {
    let conclusive = rounds.iter().filter(|one| one.verdict != Verdict::Inconclusive);
    conclusive.filter_map(|one| one.targets.get(name)).collect()
}
