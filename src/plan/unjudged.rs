//! Traffic that no step judges. Its failures are reported, and change no verdict.

use super::Scenario;
use super::sentences::{Requirement, Step};
use super::targets::Work;

/// A warning for each step that starts such traffic.
pub fn warnings(scenario: &Scenario) -> impl Iterator<Item = String> {
    let each = scenario.steps.iter().zip(&scenario.info.steps).enumerate();
    each.filter_map(|(index, (step, written))| {
        let Step::Traffic { target, work, writes, .. } = step else { return None };
        let is_write = matches!(writes.as_ref().unwrap_or(work), Work::Write(_));
        let judges = |need: &Requirement| match need {
            Requirement::Traffic(its) => its == target,
            Requirement::Writes(its) => is_write && its.as_ref().is_none_or(|its| its == target),
            Requirement::PairedReads => writes.is_some(),
            _ => false,
        };
        let later = scenario.steps[index..].iter().filter_map(Step::claim);
        let (file, name) = (&scenario.info.file, &scenario.info.name);
        (!later.flat_map(|claim| &claim.nature.needs).any(judges)).then(|| {
            format!("{file}:{}: no step of \"{name}\" judges `{}`", written.line, written.text)
        })
    })
}
