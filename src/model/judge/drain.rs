//! A drain that a budget refused has tested nothing, unless the steps after it show otherwise.

use super::Verdict;
use crate::model::checks::Check;
use crate::model::history::{FaultRecord, Impact, Record, StepKind};

/// Whether a fault took effect, and what was seen. A refused drain is judged only after the last step.
pub(super) fn confirmation(record: &Record, fault: &FaultRecord) -> Option<(bool, String)> {
    let (landed, seen) = fault.confirmed.clone()?;
    let is_over =
        record.ended.is_some() || record.steps.last().is_some_and(|last| last.ended.is_some());
    if landed
        && fault.was_refused
        && is_over
        && !fault.step.is_some_and(|step| counts(record, step))
    {
        return Some((false, format!("{seen}; if that is the point, say `the drain is refused`")));
    }
    Some((landed, seen))
}

/// Whether later steps check the drain's outcome, or show that its evictions did harm. One disruption budget
/// may refuse a drain while pods with no budget are still evicted.
fn counts(record: &Record, drain: usize) -> bool {
    let (mut is_last_drain, mut is_last_fault) = (true, true);
    record.steps.iter().zip(&record.info.steps).enumerate().skip(drain + 1).any(
        |(step, (ran, info))| {
            let mut faults = record.faults.iter().filter(|one| one.step == Some(step));
            is_last_drain &= !faults.any(|one| one.fault.impact() == Impact::Evicts);
            is_last_fault &=
                ![StepKind::Fault, StepKind::Command, StepKind::Heal].contains(&info.kind);
            let is = |verdict| super::step(record, step).verdict == verdict;
            ran.checks.iter().any(|(check, _)| match check {
                Check::Drain { .. } => is_last_drain,
                // Stale reads do not count, because replication lag causes them with no pod missing.
                Check::Availability { claim, .. } if claim.expects_harm() => {
                    is_last_fault && is(Verdict::Pass)
                }
                Check::Availability { .. } | Check::Durability { .. } => is(Verdict::Fail),
                _ => false,
            })
        },
    )
}
