//! A drain that a budget refused has tested nothing, unless the steps after it show otherwise.

use super::play::Play;
use crate::history::{Action, Event};
use crate::judge::{self, Verdict};
use crate::sentences::{Claim, Disturbance, Step};

/// Takes back the landing of each such drain, once the steps have ended.
pub fn withdraw(play: &Play) {
    let steps = &play.script.plan.steps;
    for done in play.disturbances.faults.iter().filter(|done| !done.refusals.is_empty()) {
        let fault = done.fault.id;
        let unproven = play.stage.run.recorder.read(|record| {
            let drain = record.faults.iter().find(|one| one.fault.id == fault)?;
            let later = (drain.step? + 1..steps.len())
                .map(|index| (&steps[index], judge::step(record, index).verdict));
            let (_, seen) = drain.confirmed.clone()?;
            (!counts(&Vec::from_iter(later))).then_some(seen)
        });
        if let Some(seen) = unproven {
            let detail = format!("{seen}; if that is the point, say `the drain is refused`");
            play.stage.record(Event::FaultConfirmed { fault, landed: false, detail });
        }
    }
}

/// Whether the steps after a drain say what became of it, or show that the pods which it did evict
/// were missed. One budget may refuse a drain while the lack of another lets it do harm.
fn counts(later: &[(&Step, Verdict)]) -> bool {
    let until = |ends: fn(&Step) -> bool| later.iter().take_while(move |(step, _)| !ends(step));
    let is_drain = |step: &Step| {
        matches!(step, Step::Disturb(Disturbance::Fault { action: Action::Drain, .. }))
    };
    let is_broken = |(step, verdict): &(&Step, Verdict)| {
        *verdict == Verdict::Fail
            && !expects_outage(step)
            && matches!(step, Step::Check(Claim::Availability { .. } | Claim::Durability { .. }))
    };
    until(is_drain).any(|(step, _)| matches!(step, Step::Check(Claim::Drain { .. })))
        || until(|step| matches!(step, Step::Disturb(_)))
            .any(|(step, verdict)| expects_outage(step) && *verdict == Verdict::Pass)
        || later.iter().any(is_broken)
}

/// Stale reads are left out: a store that copies late has them with no pod missing.
pub fn expects_outage(step: &Step) -> bool {
    matches!(step, Step::Check(Claim::Availability { claim, .. }) if claim.expects_harm())
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Fail, Pass};
    use super::*;

    fn counted(later: &[(&str, Verdict)]) -> bool {
        let steps = later.iter().map(|(text, _)| crate::sentences::meaning(text).unwrap());
        let steps = Vec::from_iter(steps);
        counts(&Vec::from_iter(steps.iter().zip(later.iter().map(|(_, verdict)| *verdict))))
    }

    const SERVES: &str = r#""api" never fails"#;
    const DOWN: &str = r#""api" goes down"#;
    const ANOTHER: (&str, Verdict) = ("a random node is drained", Pass);

    #[test]
    fn a_check_of_a_later_drain_does_not_answer_for_this_one() {
        let refused = ("the drain is refused", Pass);
        assert!(counted(&[(SERVES, Pass), refused]));
        assert!(!counted(&[(SERVES, Pass)]));
        assert!(!counted(&[ANOTHER, refused]));
    }

    #[test]
    fn harm_to_clients_counts_and_its_absence_does_not() {
        assert!(counted(&[(SERVES, Fail)]) && counted(&[ANOTHER, (SERVES, Fail)]));
        assert!(counted(&[(DOWN, Pass)]));
        assert!(!counted(&[(DOWN, Fail)]) && !counted(&[ANOTHER, (DOWN, Pass)]));
        assert!(!counted(&[(r#""api" runs in 2 zones"#, Fail)]));
    }
}
