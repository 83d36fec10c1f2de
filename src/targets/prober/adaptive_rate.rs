//! Decides when an agent raises its probe rate. A low rate cannot tell an outage from sporadic failures, and
//! a high rate could overload the target. So the rate is high only while probes fail or hang, and only if
//! that is cheap and informative. Pure.

use std::time::Duration;

/// Times count from the traffic's start.
#[derive(Default)]
pub struct AdaptiveRate {
    /// The rate stays high until this time.
    until: Duration,
    /// A decaying maximum of the latency of recent successes.
    usual: Option<Duration>,
    /// Some success was fast. Speeding up on a target that is always slow would pile up requests.
    is_cheap: bool,
    /// How many probes in a row have failed, or succeeded slowly.
    bad_in_a_row: u32,
}

/// The least time in flight at which a probe counts as hanging.
const LEAST_HANG: Duration = Duration::from_millis(150);
/// How long the rate stays high after a failure, so that a burst of failures is sampled throughout.
const AFTER_A_FAILURE: Duration = Duration::from_secs(5);
/// A probe faster than this counts as cheap for the target.
const CHEAP: Duration = Duration::from_millis(500);
/// This many bad probes in a row prove an outage or an overload, and more load would only keep it up.
const PROOF: u32 = 40;

impl AdaptiveRate {
    pub fn succeeded(&mut self, took: Duration) {
        self.usual = Some(self.usual.map_or(took, |usual| took.max(usual.mul_f64(0.9))));
        self.is_cheap |= took < CHEAP;
        self.bad_in_a_row = if took < CHEAP { 0 } else { self.bad_in_a_row.saturating_add(1) };
    }

    pub fn failed(&mut self, now: Duration) {
        self.until = self.until.max(now + AFTER_A_FAILURE);
        self.bad_in_a_row = self.bad_in_a_row.saturating_add(1);
    }

    /// Whether to use the high rate. `waiting` is the age of the oldest probe in flight.
    pub fn is_due(&self, now: Duration, waiting: Duration) -> bool {
        let hangs = self.usual.is_some_and(|usual| waiting > LEAST_HANG.max(usual * 3));
        let is_dear = self.usual.is_some() && !self.is_cheap;
        (now < self.until || hangs) && !is_dear && self.bad_in_a_row < PROOF
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_or_a_hang_speeds_it_up() {
        let (ms, mut adaptive_rate) = (Duration::from_millis, AdaptiveRate::default());
        assert!(!adaptive_rate.is_due(ms(9000), ms(9000)));
        adaptive_rate.succeeded(ms(5));
        assert!(!adaptive_rate.is_due(ms(0), ms(100)) && adaptive_rate.is_due(ms(0), ms(200)));
        adaptive_rate.succeeded(ms(12_000));
        assert!(!adaptive_rate.is_due(ms(0), ms(12_500)));
        adaptive_rate.failed(ms(1000));
        assert!(adaptive_rate.is_due(ms(5900), ms(0)) && !adaptive_rate.is_due(ms(6000), ms(0)));
    }

    #[test]
    fn it_spares_a_target_that_is_always_slow_or_is_known_to_be_down() {
        let (ms, mut slow, mut down) =
            (Duration::from_millis, AdaptiveRate::default(), AdaptiveRate::default());
        slow.succeeded(ms(12_000));
        slow.failed(ms(0));
        (0..PROOF).for_each(|_| down.failed(ms(0)));
        assert!(!slow.is_due(ms(1), ms(0)) && !down.is_due(ms(1), ms(0)));
        down.succeeded(ms(5));
        assert!(down.is_due(ms(1), ms(0)));
    }

    #[test]
    fn a_few_slow_successes_do_not_keep_it_fast_on_a_target_that_is_overloaded() {
        let (ms, mut rate) = (Duration::from_millis, AdaptiveRate::default());
        rate.succeeded(ms(5));
        for probe in 0..PROOF {
            assert_eq!(rate.is_due(ms(0), ms(0)), probe > 0);
            if probe % 4 == 3 { rate.succeeded(ms(1900)) } else { rate.failed(ms(0)) }
        }
        assert!(!rate.is_due(ms(0), ms(0)));
    }
}
