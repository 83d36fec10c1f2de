//! One run against an earlier one.

use super::words::span;
use super::{Rounds, RunResult, TargetRounds, Verdict};
use crate::history::Millis;

/// Times that moved by less than this are the same from night to night.
const SAME: Millis = 1000;

/// Something that is not as it was.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// The scenario, or the run.
    pub subject: String,
    pub change: String,
    pub regression: bool,
}

/// What changed from `old` to `new`. A median time has regressed when it has grown by more than
/// `tolerance` and by more than a quarter, since Kubernetes notices a loss on a coarse timer.
pub fn compare(old: &RunResult, new: &RunResult, tolerance: Millis) -> Vec<Difference> {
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
    let (mut before, after) = (old.rounds(), new.rounds());
    for now in &after {
        let same = |was: &Rounds| {
            (&was.feature, &was.name, was.namesake) == (&now.feature, &now.name, now.namesake)
        };
        let Some(was) = before.iter().position(same).map(|index| before.remove(index)) else {
            let expected = if now.known_failure { Verdict::Fail } else { Verdict::Pass };
            note(&now.name, (format!("new: {}", standing(now)), now.verdict != expected));
            continue;
        };
        if was.verdict != now.verdict || was.passed * now.rounds != now.passed * was.rounds {
            let rarer = now.passed * was.rounds < was.passed * now.rounds;
            let change = format!("{} → {}", standing(&was), standing(now));
            note(&now.name, (change, now.verdict > was.verdict || rarer));
        }
        // An inconclusive scenario's figures measure something other than its fault.
        if was.verdict != Verdict::Inconclusive && now.verdict != Verdict::Inconclusive {
            for (name, is) in &now.targets {
                let changes = was.targets.get(name).map(|was| figures(name, was, is, tolerance));
                changes.into_iter().flatten().for_each(|change| note(&now.name, change));
            }
        }
    }
    for was in before {
        // A complete run that lacks a scenario was told to; one that stopped short has lost it.
        note(&was.name, (format!("{} → not run", standing(&was)), !new.problems.is_empty()));
    }
    found
}

fn standing(rounds: &Rounds) -> String {
    match rounds.rounds {
        1 => rounds.verdict.to_string(),
        all => format!("{} ({} of {all} passed)", rounds.verdict, rounds.passed),
    }
}

fn figures(
    name: &str,
    was: &TargetRounds,
    is: &TargetRounds,
    tolerance: Millis,
) -> Vec<(String, bool)> {
    let mut found = Vec::new();
    let times = [
        ("recovery", was.recovery_ms.zip(is.recovery_ms)),
        ("down", Some((was.down_ms, is.down_ms))),
    ];
    for (what, pair) in times {
        let Some((was, is)) = pair.map(|(was, is)| (was.median, is.median)) else { continue };
        let grown = is.saturating_sub(was);
        let regression = grown > tolerance && grown > was / 4;
        if regression || grown.saturating_abs() >= SAME {
            found.push((format!("{name} {what} {} → {}", span(was), span(is)), regression));
        }
    }
    if is.still_failing != was.still_failing {
        let change = if is.still_failing { "no longer recovers" } else { "now recovers" };
        found.push((format!("{name} {change}"), is.still_failing));
    }
    if let Some((was, is)) = was.lost.zip(is.lost).filter(|(was, is)| was != is) {
        found.push((format!("{name} lost writes {was} → {is}"), was == 0));
    }
    found
}
