//! Judges the scenarios that did not pass beside others, by how they went alone.

use super::{Judgement, ScenarioResult, Verdict, scenario};
use crate::model::checks::Check;
use crate::model::history::Record;

/// A note on a failure that did not repeat alone, if there was one. The error keeps the run from passing.
pub(super) fn judge(
    record: &Record,
    played: &[ScenarioResult],
) -> Result<Option<String>, Judgement> {
    let crowded = scenario(record);
    let is_same = |one: &&ScenarioResult| {
        (&one.name, &one.file, one.line, one.round)
            == (&crowded.name, &crowded.file, crowded.line, crowded.round)
    };
    let (name, why) = (
        &crowded.name,
        crowded.reason.iter().flat_map(|all| all.lines()).next().unwrap_or_default(),
    );
    let Some(alone) = played.iter().rfind(is_same) else {
        return Err(Judgement::inconclusive(format!(
            "\"{name}\" did not pass beside other scenarios, and was never played alone: {why}"
        )));
    };
    if (crowded.verdict, alone.verdict) != (Verdict::Fail, Verdict::Pass) {
        return Ok(None);
    }
    let note = format!("\"{name}\" failed beside other scenarios, and passed alone: {why}");
    let failed =
        record.steps.iter().zip(&crowded.steps).filter(|(_, step)| step.verdict == Verdict::Fail);
    match failed.flat_map(|(ran, _)| &ran.checks).any(|(check, _)| is_of_safety(check)) {
        true => Err(Judgement::inconclusive(note)),
        false => Ok(Some(note)),
    }
}

/// A busy machine may make a sound stack slow, but never makes it lose, double or hide a write.
fn is_of_safety(check: &Check) -> bool {
    matches!(
        check,
        Check::Durability { .. }
            | Check::BoundedLoss { .. }
            | Check::Duplicates { .. }
            | Check::Staleness(_)
            | Check::Replicas { .. }
    )
}
