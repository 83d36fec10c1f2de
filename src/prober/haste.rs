//! When an agent speeds up. A slow record cannot tell an outage from some probes failing, and a fast
//! one costs the target, so an agent is fast only while probes fail or hang. Pure.

use std::time::Duration;

/// Times count from the traffic's start.
#[derive(Default)]
pub struct Haste {
    /// It stays fast until then.
    until: Duration,
    /// How long the slower of the latest successes took.
    usual: Option<Duration>,
}

/// No probe hangs that has taken less than this.
const LEAST_HANG: Duration = Duration::from_millis(150);
/// Failures that are nearer than this belong to one stretch, all of which must be seen closely.
const AFTER_A_FAILURE: Duration = Duration::from_secs(5);

impl Haste {
    pub fn succeeded(&mut self, took: Duration) {
        self.usual = Some(self.usual.map_or(took, |usual| took.max(usual.mul_f64(0.9))));
    }

    pub fn failed(&mut self, now: Duration) {
        self.until = self.until.max(now + AFTER_A_FAILURE);
    }

    /// `waiting` is for how long the oldest probe in flight has had no answer.
    pub fn is_due(&self, now: Duration, waiting: Duration) -> bool {
        now < self.until || self.usual.is_some_and(|usual| waiting > LEAST_HANG.max(usual * 3))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_or_a_hang_speeds_it_up_and_a_target_that_is_always_slow_does_not() {
        let (ms, mut haste) = (Duration::from_millis, Haste::default());
        assert!(!haste.is_due(ms(9000), ms(9000)));
        haste.succeeded(ms(5));
        assert!(!haste.is_due(ms(0), ms(100)) && haste.is_due(ms(0), ms(200)));
        haste.succeeded(ms(12_000));
        assert!(!haste.is_due(ms(0), ms(12_500)));
        haste.failed(ms(1000));
        assert!(haste.is_due(ms(5900), ms(0)) && !haste.is_due(ms(6000), ms(0)));
    }
}
