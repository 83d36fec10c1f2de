//! Tracks whether the scratch area (the "copy") still matches `like`, and which traffic repairs it.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::anyhow;

/// How long the copy may take to follow a change.
const CATCH_UP: Duration = Duration::from_secs(30);
/// Drift shorter than this at the end of a traffic is too brief to invalidate the traffic.
const MOMENT: Duration = Duration::from_secs(5);
/// No round of upkeep takes longer, unless the agent was frozen.
const LONGEST_ROUND: Duration = Duration::from_secs(25);
/// The least time that a repairable copy must stay unchanged before another traffic takes over.
const ABANDONED: Duration = Duration::from_secs(8);

/// What one comparison with `like` has shown.
pub enum Seen {
    InSync,
    /// The store did not answer, as under a fault. The probes record the outage.
    Nothing,
    /// The two differ, or the store refuses to show `like`.
    Drifted(anyhow::Error),
}

/// How long the copy has been seen to differ from `like`.
#[derive(Default)]
pub struct Drift(Mutex<Tally>);

#[derive(Default)]
struct Tally {
    lasted: Duration,
    /// When the last comparison ended, if it found a difference.
    seen_at: Option<Instant>,
    why: String,
}

impl Drift {
    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note(&self, seen: Seen, now: Instant) {
        let mut tally = self.tally();
        match seen {
            // A late repair does not make the probes of the drift period valid.
            _ if tally.lasted >= CATCH_UP => {}
            Seen::InSync => *tally = Tally::default(),
            Seen::Nothing => tally.seen_at = None,
            Seen::Drifted(why) => {
                let round = tally.seen_at.replace(now).map(|before| now - before);
                tally.lasted += round.unwrap_or_default().min(LONGEST_ROUND);
                tally.why = format!("{why:#}");
            }
        }
    }

    /// Returns an error once the drift has lasted so long that further probes prove nothing.
    pub fn given_up(&self) -> Option<anyhow::Error> {
        self.beyond(CATCH_UP)
    }

    /// Returns an error if traffic that ends now has not tested the application's replication.
    pub fn at_the_end(&self) -> Option<anyhow::Error> {
        self.beyond(MOMENT)
    }

    fn beyond(&self, limit: Duration) -> Option<anyhow::Error> {
        let Tally { lasted, why, .. } = &*self.tally();
        (*lasted >= limit).then(|| anyhow!("the copy of `like` could not be kept in step: {why}"))
    }
}

/// Decides which traffic repairs a shared scratch area, so that they do not undo each other's steps. The
/// creator does. Another takes over only if the copy stays unchanged, as when the creator is down.
pub struct RepairLease<T> {
    is_maker: bool,
    stands_in: bool,
    /// The copy's last seen state, and when that state was first seen.
    untouched: Option<(T, Instant)>,
    /// The takeover timeout. It is randomized, so that one traffic takes over before the others.
    patience: Duration,
}

impl<T> Default for RepairLease<T> {
    fn default() -> Self {
        let patience = ABANDONED.mul_f64(1.0 + fastrand::f64());
        Self { is_maker: false, stands_in: false, untouched: None, patience }
    }
}

impl<T: PartialEq> RepairLease<T> {
    pub fn made_it(&mut self) {
        self.is_maker = true;
    }

    /// Whether this traffic should repair the copy. Call it only if a step is needed and possible now.
    pub fn is_ours(&mut self, copy: T, now: Instant) -> bool {
        match &self.untouched {
            Some((last, since)) if *last == copy => self.stands_in |= now - *since >= self.patience,
            _ => self.untouched = Some((copy, now)),
        }
        self.is_maker || self.stands_in
    }

    /// Ends any takeover. Call it if the copy needs no repair, or cannot be repaired now.
    pub fn rest(&mut self) {
        (self.stands_in, self.untouched) = (false, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One round a second: `=` in step, `?` no answer, `x` astray.
    fn after(rounds: &[(char, u64)]) -> (bool, bool) {
        let (drift, mut now) = (Drift::default(), Instant::now());
        for round in rounds.iter().flat_map(|&(round, times)| (0..times).map(move |_| round)) {
            now += Duration::from_secs(1);
            let seen = match round {
                '=' => Seen::InSync,
                '?' => Seen::Nothing,
                _ => Seen::Drifted(anyhow!("no")),
            };
            drift.note(seen, now);
        }
        (drift.given_up().is_some(), drift.at_the_end().is_some())
    }

    #[test]
    fn only_a_difference_that_was_seen_to_last_counts() {
        assert_eq!(after(&[('?', 600)]), (false, false));
        assert_eq!(after(&[('x', 2), ('?', 600), ('x', 2)]), (false, false));
        assert_eq!(after(&[('x', 20), ('=', 1), ('x', 20), ('=', 1)]), (false, false));
        assert_eq!(after(&[('x', 10)]), (false, true));
        assert_eq!(after(&[('x', 20), ('?', 5), ('x', 20), ('=', 9)]), (true, true));
    }

    #[test]
    fn the_maker_mends_the_copy_and_another_only_once_it_lies_untouched() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let (mut maker, mut other) = (RepairLease::default(), RepairLease::default());
        maker.made_it();
        assert!(maker.is_ours(0, at(0)));
        assert!((0..60).all(|second| !other.is_ours(second / 5, at(second))));
        assert!(other.is_ours(11, at(75)) && other.is_ours(12, at(76)));
        other.rest();
        assert!(!other.is_ours(12, at(200)));
    }
}
