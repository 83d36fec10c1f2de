//! Waiting for Kubernetes to react, and for a window to close.

use anyhow::{Context, Result};
use tokio::time::sleep;

use super::Play;
use crate::cluster::error::NoEvidence;
use crate::cluster::host::{clock, progress};
use crate::model::checks::Window;
use crate::model::history::{Millis, Traffic};
use crate::plan::sentences::Step;

/// Returns the window of the check that is step `index`. The first such check of a row waits for its end.
pub async fn close(play: &mut Play, index: usize) -> Result<Window> {
    let series =
        play.script.plan.steps[index].window().cloned().context("this check has no window")?;
    if play.windows.current(&series).is_none() {
        let (reacted, row) = (await_reaction(play, index).await?, &play.script.plan.steps[index..]);
        let end = play.windows.open(row, play.clients.calm_since, reacted, clock::now());
        let rest = clock::until(end);
        progress::during(&format!("watching for {} s more", rest.as_secs()), sleep(rest)).await;
        play.disturbances.have_had_time();
        play.changes.expect_faults_to_hold().await?;
        if let Some(fleet) = &play.clients.fleet {
            let inside = play.damage().inside;
            fleet.catch_up(end, |traffic: &Traffic| !inside.contains(&traffic.node)).await;
        }
    }
    play.windows.current(&series).cloned().context("the row has no such check")
}

/// Waits for Kubernetes to react before the checks from step `index` on. After a timeout, the checks still
/// judge what clients saw: the scenario can then fail, but cannot pass.
pub async fn await_reaction(play: &mut Play, index: usize) -> Result<Option<Millis>> {
    match play.disturbances.reacted().await {
        Err(error) if error.is::<NoEvidence>() && can_judge(&play.script.plan.steps[index..]) => {
            play.disturbances.unnoticed = Some(error);
            Ok(None)
        }
        other => other,
    }
}

/// Waits for the reaction before a check of data, which proves nothing if a fault has ended by itself.
pub async fn before_read_back(play: &mut Play, index: usize) -> Result<()> {
    await_reaction(play, index).await?;
    play.changes.expect_faults_to_hold().await
}

/// A check that expects harm cannot be judged without the reaction, which might have caused the harm.
fn can_judge(steps: &[Step]) -> bool {
    let row = steps.iter().take_while(|step| step.window().is_some());
    !row.filter_map(Step::claim).any(|claim| claim.nature.expects_harm)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_checks_that_expect_no_harm_are_judged() {
        let judged = |texts: &[&str]| {
            let steps = texts.iter().map(|text| crate::run::vocabulary().meaning(text).unwrap());
            can_judge(&Vec::from_iter(steps))
        };
        let (serves, down) = (r#""api" never fails"#, r#""api" goes down"#);
        assert!(judged(&[serves]) && judged(&[serves, "everything is healed", down]));
        assert!(!judged(&[down]) && !judged(&[serves, down]));
        assert!(judged(&["no read is stale"]) && !judged(&[serves, "reads are stale"]));
    }
}
