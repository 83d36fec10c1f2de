//! A fault to which Kubernetes never reacts can fail a scenario, but cannot let it pass.

use anyhow::Result;

use super::play::Play;
use super::refusals::expects_outage;
use super::window::owner;
use crate::error::NoEvidence;
use crate::history::Millis;
use crate::sentences::{Claim, Step};

/// Waits for Kubernetes to react, for the checks from step `index` on. If it never does, they still
/// judge what clients have suffered by then.
pub async fn reacted(play: &mut Play, index: usize) -> Result<Option<Millis>> {
    match play.disturbances.reacted().await {
        Err(error) if error.is::<NoEvidence>() && can_judge(&play.script.plan.steps[index..]) => {
            play.disturbances.unnoticed = Some(error);
            Ok(None)
        }
        other => other,
    }
}

/// Ends such a scenario at the last of those checks.
pub fn stop_after(play: &mut Play, index: usize) -> Result<()> {
    let is_last = play.script.plan.steps.get(index + 1).and_then(owner).is_none();
    play.disturbances.unnoticed.take_if(|_| is_last).map_or(Ok(()), Err)
}

/// Harm that is expected might have come with the reaction, so its absence is no failure.
fn can_judge(steps: &[Step]) -> bool {
    let expects_harm = |step: &Step| {
        expects_outage(step) || matches!(step, Step::Check(Claim::Staleness { expect_stale: true }))
    };
    !steps.iter().take_while(|step| owner(step).is_some()).any(expects_harm)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_checks_that_expect_no_harm_are_judged() {
        let judged = |texts: &[&str]| {
            let steps = texts.iter().map(|text| crate::sentences::meaning(text).unwrap());
            can_judge(&Vec::from_iter(steps))
        };
        let (serves, down) = (r#""api" never fails"#, r#""api" goes down"#);
        assert!(judged(&[serves]) && judged(&[serves, "everything is healed", down]));
        assert!(!judged(&[down]) && !judged(&[serves, down]));
        assert!(judged(&["no read is stale"]) && !judged(&[serves, "reads are stale"]));
    }
}
