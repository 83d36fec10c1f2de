//! Compares a run with an earlier one to find regressions.

use super::ranks::{self, median};
use super::words::span;
use super::{Rounds, RunResult, ScenarioResult, Totals, Verdict};
use crate::model::history::Millis;

/// Times that differ by less than this count as equal.
const SAME: Millis = 1000;
/// The time that an extra NATS election, or Kubernetes' 5 s node monitor period, can add by chance.
const NOISE: Millis = 9000;

type Figure = fn(&Totals) -> Option<i64>;

const TIMES: [(&str, Figure); 3] = [
    ("recovery", |totals| totals.recovery_ms),
    ("down", |totals| Some(totals.down_ms)),
    ("degraded", |totals| Some(totals.degraded_ms)),
];

/// Something that is not as it was.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// The scenario, or the run.
    pub subject: String,
    pub change: String,
    pub regression: bool,
}

/// The significance level, divided among the targets that saw failures, as each could raise a false alarm.
/// The floor lets five rounds per run still show a regression.
fn chance_for(targets: usize) -> f64 {
    (0.025 / targets.max(1) as f64).max(0.004)
}

/// What changed from `old` to `new`. A median time has regressed if it grew by more than `tolerance` and by
/// more than a quarter and, given enough rounds, the rank test agrees. The default `tolerance` depends on the
/// number of rounds.
pub fn compare(old: &RunResult, new: &RunResult, tolerance: Option<Millis>) -> Vec<Difference> {
    let mut found = Vec::new();
    let mut note = |subject: &str, (change, regression)| {
        found.push(Difference { subject: subject.into(), change, regression });
    };
    if old.verdict != new.verdict {
        note("The run", (format!("{} → {}", old.verdict, new.verdict), new.verdict > old.verdict));
    }
    if old.timers() != new.timers() {
        note("The run", ("Kubernetes' timers differ, and with them the times".into(), false));
    }
    let (mut before, after) = (old.rounds_in_full(), new.rounds_in_full());
    let targets = after.iter().flat_map(|(now, _)| now.targets.values());
    let noisy = targets.filter(|one| one.recovery_ms.is_some_and(|time| time.worst >= SAME));
    let bar = Threshold { tolerance, chance: chance_for(noisy.count()) };
    for (now, new_rounds) in &after {
        let same = |(was, _): &(Rounds, _)| {
            (&was.feature, &was.name, was.namesake) == (&now.feature, &now.name, now.namesake)
        };
        let Some((was, old_rounds)) =
            before.iter().position(same).map(|index| before.remove(index))
        else {
            let expected = if now.known_failure { Verdict::Fail } else { Verdict::Pass };
            note(&now.name, (format!("new: {}", standing(now)), now.verdict != expected));
            continue;
        };
        if was.verdict != now.verdict || was.passed * now.rounds != now.passed * was.rounds {
            let rarer = now.passed * was.rounds < was.passed * now.rounds;
            let change = format!("{} → {}", standing(&was), standing(now));
            note(&now.name, (change, now.verdict > was.verdict || rarer));
        }
        let is_conclusive = new_rounds.iter().any(|one| one.verdict != Verdict::Inconclusive);
        for name in was.targets.keys().filter(|_| is_conclusive) {
            let (was, is) = (totals(&old_rounds, name), totals(new_rounds, name));
            if !was.is_empty() {
                bar.figures(name, &was, &is).into_iter().for_each(|change| note(&now.name, change));
            }
        }
    }
    for (was, _) in before {
        // A complete run omits a scenario on purpose. In an incomplete run, that is a regression.
        note(&was.name, (format!("{} → not run", standing(&was)), !new.problems.is_empty()));
    }
    found
}

fn standing(rounds: &Rounds) -> String {
    match rounds.rounds {
        1 => rounds.verdict.to_string(),
        all => format!("{} ({} of {all} passed)", rounds.verdict, rounds.passed),
    }
}

/// One target in the rounds of a scenario. An inconclusive round measures something other than its
/// fault, and is left out.
fn totals(rounds: &[&ScenarioResult], target: &str) -> Vec<Totals> {
    let conclusive = rounds.iter().filter(|one| one.verdict != Verdict::Inconclusive);
    conclusive.filter_map(|one| Some(one.targets.get(target)?.totals)).collect()
}

/// The thresholds that separate a regression from noise.
#[derive(Clone, Copy)]
struct Threshold {
    tolerance: Option<Millis>,
    /// The significance level of the rank test.
    chance: f64,
}

impl Threshold {
    /// Whether the new values rank above the old ones. `None` if there are too few to tell.
    fn outranks(self, was: &[i64], is: &[i64]) -> Option<bool> {
        let can_tell = ranks::least_chance(was.len(), is.len()) <= self.chance;
        can_tell.then(|| ranks::chance(was, is) <= self.chance)
    }

    fn time(self, what: &str, old: &[Millis], new: &[Millis]) -> Option<(String, bool)> {
        let (was, is) = median(old).zip(median(new))?;
        let grown = is.saturating_sub(was);
        let regression = match (self.outranks(old, new), self.tolerance) {
            (Some(outranks), least) => outranks && grown > least.unwrap_or(SAME).max(was / 4),
            (None, Some(tolerance)) => grown > tolerance.max(was / 4),
            (None, None) => grown > NOISE.max(was / 2),
        };
        let change = format!("{what} {} → {}", span(was), span(is));
        (regression || grown.saturating_abs() >= SAME).then_some((change, regression))
    }

    /// How many writes a fault loses depends on when the last sync was, so it varies widely.
    fn loss(self, name: &str, old: &[i64], new: &[i64]) -> Option<(String, bool)> {
        let most_was = *old.iter().max()?;
        let Some(&most_is) = new.iter().max() else {
            return Some((format!("{name} is no longer checked for lost writes"), true));
        };
        let (was, is) = if most_was == 0 { (0, most_is) } else { median(old).zip(median(new))? };
        let regression = match self.outranks(old, new) {
            _ if most_was == 0 => true,
            Some(outranks) => outranks && is > was.saturating_mul(2),
            // A lone round may have come just after a sync. With three members that sync independently, the
            // next run loses k times as much in 3 of 4k pairs: 2.5% for k = 30, as in the rank test.
            None if old.len() == 1 => is > most_was.saturating_mul(30),
            None => is > most_was.saturating_mul(10),
        };
        (was != is).then(|| (format!("{name} lost writes {was} → {is}"), regression))
    }

    fn figures(self, name: &str, was: &[Totals], is: &[Totals]) -> Vec<(String, bool)> {
        if is.is_empty() {
            return vec![(format!("{name} is no longer probed"), true)];
        }
        let both =
            |figure: Figure| [was, is].map(|all| Vec::from_iter(all.iter().filter_map(figure)));
        let mut found = Vec::new();
        for (what, figure) in TIMES {
            let [was, is] = both(figure);
            found.extend(self.time(&format!("{name} {what}"), &was, &is));
        }
        let [failed, fails] = [was, is].map(|all| all.iter().any(|one| one.still_failing));
        if failed != fails {
            let change = if fails { "no longer recovers" } else { "now recovers" };
            found.push((format!("{name} {change}"), fails));
        }
        let [was, is] = both(|totals| totals.writes?.lost?.try_into().ok());
        found.extend(self.loss(name, &was, &is));
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 400 pairs of runs are flagged. Each has `targets` times of 4 to 9 s, as an
    /// election takes, and in the new run they are `factor` times as long.
    fn flagged(rounds: usize, targets: usize, factor: i64) -> usize {
        let (mut rng, bar) = (
            fastrand::Rng::with_seed(7),
            Threshold { tolerance: None, chance: chance_for(targets) },
        );
        let mut times = |factor| Vec::from_iter((0..rounds).map(|_| rng.i64(4000..9000) * factor));
        let mut regresses = || bar.time("", &times(1), &times(factor)).is_some_and(|(_, is)| is);
        (0..400).filter(|_| (0..targets).any(|_| regresses())).count()
    }

    #[test]
    fn noise_is_seldom_flagged_and_a_doubled_time_nearly_always() {
        for (rounds, targets) in [(1, 10), (3, 10), (5, 1), (5, 10)] {
            assert!(flagged(rounds, targets, 1) <= 20, "{rounds} rounds of {targets}");
        }
        // The old and the doubled times overlap, so about one pair in forty cannot be told apart.
        assert!(flagged(5, 1, 2) >= 380);
    }

    #[test]
    fn writes_lost_since_the_last_sync_are_seldom_flagged() {
        let (mut rng, bar) =
            (fastrand::Rng::with_seed(7), Threshold { tolerance: None, chance: chance_for(1) });
        let mut round = || (0..3).map(|_| rng.i64(1..1000)).min().unwrap();
        for rounds in 1..=5 {
            let mut run = || Vec::from_iter((0..rounds).map(|_| round()));
            let flagged =
                (0..2000).filter(|_| bar.loss("", &run(), &run()).is_some_and(|(_, is)| is));
            assert!(flagged.count() <= 100, "{rounds} rounds");
        }
    }

    #[test]
    fn lost_writes_regress_when_they_begin_or_multiply() {
        let bar = Threshold { tolerance: None, chance: chance_for(1) };
        let regresses = |old: &[i64], new: &[i64]| bar.loss("", old, new).is_some_and(|(_, is)| is);
        assert!(regresses(&[1], &[900]) && regresses(&[0; 3], &[0, 0, 1]) && regresses(&[0], &[]));
        assert!(regresses(&[5, 6, 7, 8, 9], &[20, 21, 22, 23, 24]));
        assert!(!regresses(&[30], &[90]) && !regresses(&[900], &[1]) && !regresses(&[0], &[0]));
        // The extremes of five power cuts of one Cassandra that syncs every ten seconds.
        assert!(!regresses(&[4], &[88]) && regresses(&[4, 4], &[88, 88]));
    }
}
