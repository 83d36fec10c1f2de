//! Which stretch of time a row of availability checks judges.

use crate::history::{Availability, Millis, Window};
use crate::steps::{Claim, Step};

/// How long a window stays open after Kubernetes has reacted.
const AFTERMATH: Millis = 15_000;
/// How long `recovers within D` looks on after D.
const CONFIRMATION: Millis = 10_000;

/// Follows a scenario's disturbances and checks.
#[derive(Default)]
pub struct Windows {
    /// The first disturbance that no window has covered.
    unjudged: Option<Millis>,
    latest: Option<Millis>,
    previous_close: Option<Millis>,
    /// The window of the row of checks that we are in.
    current: Option<Window>,
}

impl Windows {
    /// A fault or a heal has begun.
    pub fn disturbed(&mut self, at: Millis) {
        self.unjudged.get_or_insert(at);
        self.latest = Some(at);
    }

    pub fn is_undisturbed(&self) -> bool {
        self.latest.is_none()
    }

    /// A step that is no check ends the row.
    pub fn end_row(&mut self) {
        self.current = None;
    }

    pub fn current(&self) -> Option<&Window> {
        self.current.as_ref()
    }

    /// Fixes the window of the row that `steps` begin with. With no disturbance to open it, it
    /// opens where the last one closed, or else at `calm_since`. Time that has passed stays in it.
    pub fn open(
        &mut self,
        steps: &[Step],
        calm_since: Millis,
        reacted: Option<Millis>,
        now: Millis,
    ) -> Window {
        let start = self.unjudged.take().or(self.previous_close).unwrap_or(calm_since);
        let disturbed = self.latest.unwrap_or(start);
        let row = steps.iter().take_while(|step| matches!(step, Step::Check(_)));
        let recoveries = row.filter_map(|step| match step {
            Step::Check(Claim::Availability {
                claim:
                    Availability::RecoversWithin(limit) | Availability::DoesNotRecoverWithin(limit),
                ..
            }) => Some(disturbed.saturating_add(*limit).saturating_add(CONFIRMATION)),
            _ => None,
        });
        let end =
            recoveries.fold(now.max(reacted.unwrap_or(start).max(start) + AFTERMATH), Millis::max);
        self.previous_close = Some(end);
        self.current.insert(Window { during: start..end, disturbed }).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(claim: Availability) -> Step {
        Step::Check(Claim::Availability { target: "api".into(), claim })
    }

    #[test]
    fn it_opens_at_the_first_fault_and_closes_15s_after_the_reaction() {
        let mut windows = Windows::default();
        windows.disturbed(10_000);
        windows.disturbed(20_000);
        let window = windows.open(&[check(Availability::KeepsServing)], 0, Some(65_000), 65_100);
        assert_eq!(window, Window { during: 10_000..80_000, disturbed: 20_000 });
    }

    #[test]
    fn a_recovery_later_in_the_row_keeps_it_open_but_one_in_the_next_row_does_not() {
        let recovers = |ms| check(Availability::RecoversWithin(ms));
        let steps = [
            check(Availability::NeverFails),
            recovers(60_000),
            Step::Wait(Default::default()),
            recovers(900_000),
        ];
        let mut windows = Windows::default();
        windows.disturbed(1_000);
        assert_eq!(windows.open(&steps, 0, Some(2_000), 2_000).during, 1_000..71_000);
    }

    #[test]
    fn time_that_a_scenario_let_pass_is_judged_and_the_next_window_follows_on() {
        let steps = [check(Availability::NeverFails)];
        let mut windows = Windows::default();
        windows.disturbed(1_000);
        assert_eq!(windows.open(&steps, 0, Some(2_000), 300_000).during, 1_000..300_000);
        windows.end_row();
        assert_eq!(
            windows.open(&steps, 0, None, 301_000),
            Window { during: 300_000..315_000, disturbed: 1_000 }
        );
    }
}
