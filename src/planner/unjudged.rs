//! Traffic that no step judges. Its failures are reported, and change no verdict.

use super::Scenario;
use crate::sentences::{Claim, Step};
use crate::targets::Work;

/// A warning for each step that starts such traffic.
pub fn warnings(scenario: &Scenario) -> impl Iterator<Item = String> {
    let each = scenario.steps.iter().zip(&scenario.info.steps).enumerate();
    each.filter_map(|(index, (step, written))| {
        let Step::Traffic { target, work, writes } = step else { return None };
        let judges = |later: &Step| match later {
            Step::Check(
                Claim::Availability { target: its, .. } | Claim::Latency { target: its, .. },
            ) => its == target,
            Step::Check(Claim::Replicas { target: its, .. }) if its != target => false,
            Step::Check(
                Claim::Durability { .. } | Claim::BoundedLoss(_) | Claim::Replicas { .. },
            ) => {
                matches!(writes.as_ref().unwrap_or(work), Work::Write(_))
            }
            Step::Check(Claim::Staleness { .. }) => writes.is_some(),
            _ => false,
        };
        let (file, name) = (&scenario.info.file, &scenario.info.name);
        (!scenario.steps[index..].iter().any(judges)).then(|| {
            format!("{file}:{}: no step of \"{name}\" judges `{}`", written.line, written.text)
        })
    })
}
