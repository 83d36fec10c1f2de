//! Decides which time range a check judges. Each target has its own windows, so that checking one target
//! never consumes a fault that another has yet to be checked for.

use std::collections::BTreeMap;

use crate::model::checks::availability::SETTLED;
use crate::model::checks::{Availability, Window};
use crate::model::history::Millis;
use crate::plan::sentences::{Claim, Step, Topic};

/// How long a window stays open after Kubernetes has reacted.
const AFTERMATH: Millis = 15_000;

/// Follows a scenario's disturbances and checks.
#[derive(Default)]
pub struct Windows {
    /// When each fault and heal began.
    disturbances: Vec<Millis>,
    targets: BTreeMap<String, Progress>,
    /// The windows of the row of checks that we are in. They close together.
    current: BTreeMap<String, Window>,
}

/// How far a target has been judged.
#[derive(Clone, Copy, Default)]
struct Progress {
    /// How many disturbances came before its last check or, with none, before its traffic.
    seen: usize,
    closed: Option<Millis>,
}

impl Windows {
    /// A fault or a heal has begun.
    pub fn disturbed(&mut self, at: Millis) {
        self.disturbances.push(at);
    }

    pub fn is_undisturbed(&self) -> bool {
        self.disturbances.is_empty()
    }

    /// Whether a fault or heal has come since this series's last check.
    pub fn is_open(&self, series: &str) -> bool {
        self.targets.get(series).map_or(0, |progress| progress.seen) < self.disturbances.len()
    }

    /// Notes that traffic to `target` has started. Earlier faults are in none of its windows.
    pub fn probed(&mut self, target: &str) {
        let progress = Progress { seen: self.disturbances.len(), closed: None };
        self.targets.entry(target.into()).or_insert(progress);
    }

    /// A step that is no check ends the row.
    pub fn end_row(&mut self) {
        self.current.clear();
    }

    pub fn current(&self, target: &str) -> Option<&Window> {
        self.current.get(target)
    }

    /// Fixes the windows of the row that `steps` begin with, and returns when they close. Time that
    /// has passed stays in them.
    pub fn open(
        &mut self,
        steps: &[Step],
        calm_since: Millis,
        reacted: Option<Millis>,
        now: Millis,
    ) -> Millis {
        let mut end = now;
        for Claim { nature, .. } in steps.iter().map_while(Step::claim) {
            let Some(target) = nature.window.clone() else { continue };
            let start = self.start(&target).unwrap_or(calm_since);
            let disturbed = self.disturbances.last().copied().unwrap_or(start);
            end = end.max(reacted.unwrap_or(start).max(start) + AFTERMATH);
            if let Topic::Serving(
                _,
                Availability::RecoversWithin(limit) | Availability::DoesNotRecoverWithin(limit),
            ) = &nature.topic
            {
                end = end.max(disturbed.saturating_add(*limit).saturating_add(SETTLED));
            }
            self.current.insert(target, Window { during: start..start, disturbed });
        }
        for (target, window) in &mut self.current {
            window.during.end = end;
            let progress = Progress { seen: self.disturbances.len(), closed: Some(end) };
            self.targets.insert(target.clone(), progress);
        }
        end
    }

    /// The window of a check that does its own waiting, and closes the window when it is done.
    pub fn open_ended(&mut self, series: &str, now: Millis) -> Window {
        let start = self.start(series).unwrap_or(now);
        // With no new fault, a second check looks back to the same one.
        let disturbed = self.disturbances.last().copied().unwrap_or(start);
        self.targets
            .insert(series.into(), Progress { seen: self.disturbances.len(), closed: None });
        Window { during: start..now, disturbed }
    }

    /// The target's next window as far as it is known, which is with no end yet.
    pub fn coming(&self, target: &str) -> Option<Window> {
        let (start, disturbed) = (self.start(target)?, *self.disturbances.last()?);
        (!self.current.contains_key(target)).then_some(Window { during: start..start, disturbed })
    }

    /// A window starts at the first disturbance since the target's last check, or else where its last window
    /// closed. Traffic that began after the latest disturbance missed it, which the judge reports.
    fn start(&self, target: &str) -> Option<Millis> {
        let Progress { seen, closed } = self.targets.get(target).copied().unwrap_or_default();
        self.disturbances.get(seen).copied().or(closed).or(self.disturbances.last().copied())
    }
}

#[cfg(test)]
mod tests {
    use crate::run::checks::Checker;
    use crate::run::checks::availability::Serving;

    use std::ops::Range;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn check(target: &str, claim: Availability) -> Step {
        Serving { target: target.into(), claim }.step().unwrap()
    }

    /// The window of a row that checks one target.
    fn row(windows: &mut Windows, target: &str, now: Millis) -> Range<Millis> {
        windows.end_row();
        windows.open(&[check(target, Availability::NeverFails)], 0, None, now);
        windows.current(target).unwrap().during.clone()
    }

    #[test]
    fn it_opens_at_the_first_fault_and_closes_15s_after_the_reaction() {
        let mut windows = Windows::default();
        windows.disturbed(10_000);
        windows.disturbed(20_000);
        windows.open(&[check("api", Availability::KeepsServing)], 0, Some(65_000), 65_100);
        let expected = Window { during: 10_000..80_000, disturbed: 20_000 };
        assert_eq!(windows.current("api"), Some(&expected));
    }

    #[test]
    fn a_recovery_later_in_the_row_keeps_it_open_but_one_in_the_next_row_does_not() {
        let recovers = |ms| check("api", Availability::RecoversWithin(ms));
        let steps = [
            check("api", Availability::NeverFails),
            recovers(60_000),
            Step::Wait(Default::default()),
            recovers(900_000),
        ];
        let mut windows = Windows::default();
        windows.disturbed(1_000);
        assert_eq!(windows.open(&steps, 0, Some(2_000), 2_000), 71_000);
    }

    #[test]
    fn time_that_a_scenario_let_pass_is_judged_and_the_next_window_follows_on() {
        let mut windows = Windows::default();
        windows.disturbed(1_000);
        assert_eq!(row(&mut windows, "api", 300_000), 1_000..300_000);
        assert_eq!(row(&mut windows, "api", 301_000), 300_000..315_000);
        assert_eq!(row(&mut windows, "nats", 316_000), 1_000..316_000);
    }

    #[test]
    fn later_traffic_is_judged_from_the_first_fault_that_it_saw_and_never_for_one_that_it_missed() {
        let mut windows = Windows::default();
        windows.disturbed(1_000);
        windows.probed("api");
        windows.probed("nats");
        assert_eq!(row(&mut windows, "api", 30_000).start, 1_000);
        windows.disturbed(40_000);
        windows.probed("nats");
        assert_eq!(row(&mut windows, "nats", 60_000).start, 40_000);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::with_cases(64)
        })]

        /// The steps are a minute apart, with or without the other target's.
        #[test]
        fn a_check_of_one_target_leaves_the_windows_of_another_alone(steps in prop::collection::vec(0..3, 1..20)) {
            let of_api = |with_nats| {
                let (mut windows, mut found) = (Windows::default(), Vec::new());
                for (step, now) in steps.iter().zip((1..).map(|minute| minute * 60_000)) {
                    match step {
                        0 => windows.disturbed(now),
                        1 => found.push(row(&mut windows, "api", now)),
                        _ if with_nats => drop(row(&mut windows, "nats", now)),
                        _ => {}
                    }
                }
                found
            };
            prop_assert_eq!(of_api(true), of_api(false));
        }
    }
}
