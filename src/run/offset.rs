//! How far an agent's clock can be from the runner's. Pure.

use std::ops::Range;

use crate::model::history::Millis;

/// Two clocks drift apart by at most 1 ms in this many, given NTP's limit on slewing each.
const DRIFT: Millis = 1000;

/// Bounds on how far the agent's clock is ahead. Both ends are included.
#[derive(Clone, Default)]
pub struct Offset {
    /// When it was last read, and the bounds at that time.
    latest: Option<(Millis, Range<Millis>)>,
    /// Bounds that cover every period in which the agent recorded timestamps.
    pub ever: Option<Range<Millis>>,
}

impl Offset {
    /// Updates the bounds: the agent's clock read `shown` at some moment of `call`. `matters` means that the
    /// agent has recorded timestamps since the last call.
    pub fn read(&mut self, shown: Millis, call: Range<Millis>, matters: bool) {
        // Widen by 1 ms, because the timestamps were rounded down.
        let seen = shown - call.end - 1..shown - call.start + 1;
        let meanwhile = self.latest.take().map_or(seen.clone(), |(at, bounds)| {
            let drift = (call.end - at) / DRIFT + 1;
            bounds.start - drift..bounds.end + drift
        });
        let both = seen.start.max(meanwhile.start)..seen.end.min(meanwhile.end);
        // If the two disagree the clock has jumped, as that of a paused machine does.
        let now = if both.start <= both.end { both } else { seen };
        if matters {
            let all = self.ever.iter().chain([&meanwhile, &now]).cloned();
            self.ever = all.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        }
        self.latest = Some((call.start, now));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn one_slow_call_costs_only_the_drift_in_its_time() {
        let mut offset = Offset::default();
        offset.read(1002, 1000..1004, false);
        offset.read(2000, 1400..9400, true);
        assert_eq!(offset.ever, Some(-12..12));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(15),
            failure_persistence: None,
            ..ProptestConfig::with_cases(64)
        })]

        /// The clock drifts, and may jump by more than any call takes.
        #[test]
        fn the_true_offset_is_always_within_the_bounds(
            first in -5000..5000i64,
            ppm in -900..900i64,
            calls in prop::collection::vec((0..60_000i64, 0..300i64, 0..300i64, 0..20i64), 1..40),
        ) {
            let (mut offset, mut now, mut jumps, mut truths) = (Offset::default(), 0, 0, Vec::new());
            for (pause, there, back, chance) in calls {
                let start = now + pause;
                now = start + there + back;
                jumps += i64::from(chance == 0);
                let ahead = first + (start + there) * ppm / 1_000_000 - jumps * 10_000;
                offset.read(start + there + ahead, start..now, true);
                truths.push(ahead);
            }
            let bounds = offset.ever.unwrap();
            prop_assert!(truths.iter().all(|ahead| (bounds.start..=bounds.end).contains(ahead)));
        }
    }
}
