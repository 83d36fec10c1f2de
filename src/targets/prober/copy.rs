//! Whether the probes' scratch is still a true copy of `like`, and whose turn it is to mend it.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::anyhow;

/// How long the copy may take to follow a change.
const CATCH_UP: Duration = Duration::from_secs(30);
/// Traffic that ends sooner than this after a change has hardly tested the wrong thing.
const MOMENT: Duration = Duration::from_secs(5);
/// No round of upkeep takes longer, unless the agent was frozen.
const LONGEST_ROUND: Duration = Duration::from_secs(25);
/// How long a copy that could be mended lies untouched before its maker is given up on.
const ABANDONED: Duration = Duration::from_secs(8);

/// What one comparison with `like` has shown.
pub enum Seen {
    InStep,
    /// The store could not be asked, as under a fault. The probes tell of that.
    Nothing,
    /// The two differ, or the store refuses to show `like`.
    Astray(anyhow::Error),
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
            // What the probes saw meanwhile does not become true by a late repair.
            _ if tally.lasted >= CATCH_UP => {}
            Seen::InStep => *tally = Tally::default(),
            Seen::Nothing => tally.seen_at = None,
            Seen::Astray(why) => {
                let round = tally.seen_at.replace(now).map(|before| now - before);
                tally.lasted += round.unwrap_or_default().min(LONGEST_ROUND);
                tally.why = format!("{why:#}");
            }
        }
    }

    /// Why no further probe says anything about the application's data.
    pub fn given_up(&self) -> Option<anyhow::Error> {
        self.beyond(CATCH_UP)
    }

    /// Why traffic that ends now has not tested the application's replication.
    pub fn at_the_end(&self) -> Option<anyhow::Error> {
        self.beyond(MOMENT)
    }

    fn beyond(&self, limit: Duration) -> Option<anyhow::Error> {
        let Tally { lasted, why, .. } = &*self.tally();
        (*lasted >= limit).then(|| anyhow!("the copy of `like` could not be kept in step: {why}"))
    }
}

/// Several traffics share a scratch, and would undo each other's steps. The one that made it mends
/// it. Another stands in only if the copy lies untouched, as when its maker is inside a fault.
pub struct Turn<T> {
    is_maker: bool,
    stands_in: bool,
    /// The copy as it was last seen, and since when it has been so.
    untouched: Option<(T, Instant)>,
    /// It differs between traffics, so that one stands in before the others.
    patience: Duration,
}

impl<T> Default for Turn<T> {
    fn default() -> Self {
        let patience = ABANDONED.mul_f64(1.0 + fastrand::f64());
        Self { is_maker: false, stands_in: false, untouched: None, patience }
    }
}

impl<T: PartialEq> Turn<T> {
    pub fn made_it(&mut self) {
        self.is_maker = true;
    }

    /// For a copy that needs a step, and could take one now.
    pub fn is_ours(&mut self, copy: T, now: Instant) -> bool {
        match &self.untouched {
            Some((last, since)) if *last == copy => self.stands_in |= now - *since >= self.patience,
            _ => self.untouched = Some((copy, now)),
        }
        self.is_maker || self.stands_in
    }

    /// For a copy that needs no step, or that nobody could mend now.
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
                '=' => Seen::InStep,
                '?' => Seen::Nothing,
                _ => Seen::Astray(anyhow!("no")),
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
        let (mut maker, mut other) = (Turn::default(), Turn::default());
        maker.made_it();
        assert!(maker.is_ours(0, at(0)));
        assert!((0..60).all(|second| !other.is_ours(second / 5, at(second))));
        assert!(other.is_ours(11, at(75)) && other.is_ours(12, at(76)));
        other.rest();
        assert!(!other.is_ours(12, at(200)));
    }
}
