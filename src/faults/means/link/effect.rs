//! Round trips before and after a fault of a link, held against its dose. Pure.

use std::time::Duration;

use crate::cluster::Observation;
use crate::faults::on_node::RoundTrips;
use crate::sentences::Dose;

/// Enough for a median.
pub const FEW: u16 = 25;
/// The most by which a measured loss may be milder than its dose, in points.
const LOSS_TOLERANCE: f64 = 3.0;

/// How many round trips show the dose, and how long to wait for the last.
pub fn sample(dose: Dose, before: RoundTrips) -> (u16, Duration) {
    let patience = before.median * 2 + Duration::from_millis(300);
    match dose {
        Dose::Whole => (FEW, patience),
        Dose::Delay(delay) => (FEW, patience + delay * 2),
        // Chance then misses the tolerance, or loses none, less than once in 50,000 times.
        Dose::Loss(percent) => ((2000.0 / percent).max(5000.0) as u16, patience),
    }
}

pub fn judge(dose: Dose, before: RoundTrips, after: RoundTrips) -> Observation<String> {
    if before.answered == 0 {
        return Err("no echo request was answered even before, so nothing can be measured".into());
    }
    let (holds, seen) = match dose {
        Dose::Whole if after.answered == 0 => (true, "no round trip ends".into()),
        Dose::Whole => (false, "round trips still end".into()),
        Dose::Delay(delay) => {
            let added = after.median.saturating_sub(before.median);
            let most = delay.mul_f64(1.5) + Duration::from_millis(20);
            let seen = format!("a round trip takes {:.1} ms longer", added.as_secs_f64() * 1000.0);
            ((delay.mul_f64(0.9)..=most).contains(&added), seen)
        }
        Dose::Loss(percent) => {
            let lost = 100.0 * f64::from(after.sent - after.answered) / f64::from(after.sent);
            let seen = format!("{lost:.1}% of {} round trips are lost", after.sent);
            // Another fault may add to it, and that is no milder.
            (lost > 0.0 && lost >= percent - LOSS_TOLERANCE, seen)
        }
    };
    if holds { Ok(seen) } else { Err(seen) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trips(answered: u16, ms: u64) -> RoundTrips {
        RoundTrips { sent: 1000, answered, median: Duration::from_millis(ms) }
    }

    #[test]
    fn a_milder_effect_than_the_dose_has_not_landed() {
        let lands = |dose, after| judge(dose, trips(1000, 50), after).is_ok();
        let slow = Dose::Delay(Duration::from_millis(200));
        assert_eq!(
            [50, 220, 251, 450].map(|ms| lands(slow, trips(1000, ms))),
            [false, false, true, false]
        );
        assert_eq!(
            [1000, 840, 800].map(|n| lands(Dose::Loss(20.0), trips(n, 50))),
            [false, false, true]
        );
        assert!(!lands(Dose::Loss(1.0), trips(1000, 50)));
        assert_eq!([1, 0].map(|n| lands(Dose::Whole, trips(n, 50))), [false, true]);
    }

    #[test]
    fn silence_proves_no_cut_if_there_was_silence_before() {
        assert!(judge(Dose::Whole, trips(0, 0), trips(0, 0)).is_err());
    }
}
