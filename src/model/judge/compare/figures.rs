//! Tells a regression of one target's figures from noise.

use std::collections::BTreeSet;

use crate::model::history::Millis;
use crate::model::judge::TargetResult;
use crate::model::judge::ranks::{self, median};
use crate::model::judge::words::span;

/// Times that differ by less than this count as equal.
pub const SAME: Millis = 1000;
/// The time that an extra NATS election, or Kubernetes' 5 s node monitor period, can add by chance.
const NOISE: Millis = 9000;

/// A figure has grown if it did so by more than this amount, and by more than this percentage.
#[derive(Clone, Copy)]
struct Growth(i64, i64);

impl Growth {
    fn is_passed(self, was: i64, is: i64) -> bool {
        is.saturating_sub(was) > self.0.max(was.saturating_mul(self.1) / 100)
    }
}

struct Figure {
    name: &'static str,
    of: fn(&TargetResult) -> Option<i64>,
    show: fn(i64) -> String,
    /// The growth that counts if the rank test agrees, and the growth that counts with too few rounds for it.
    ranked: Growth,
    unranked: Growth,
    /// `--tolerance` applies to it, and every change of a second is listed.
    is_outage: bool,
}

const fn outage(name: &'static str, of: fn(&TargetResult) -> Option<i64>) -> Figure {
    let (ranked, unranked) = (Growth(SAME, 25), Growth(NOISE, 50));
    Figure { name, of, show: span, ranked, unranked, is_outage: true }
}

const fn latency(
    name: &'static str,
    of: fn(&TargetResult) -> Option<i64>,
    least: [Millis; 2],
) -> Figure {
    let (ranked, unranked) = (Growth(least[0], 100), Growth(least[1], 400));
    Figure { name, of, show: |ms| format!("{ms} ms"), ranked, unranked, is_outage: false }
}

const FIGURES: [Figure; 8] = [
    outage("recovery", |one| one.totals.recovery_ms),
    outage("down", |one| Some(one.totals.down_ms)),
    outage("degraded", |one| Some(one.totals.degraded_ms)),
    outage("p99 lag", |one| Some(one.lag_ms?.p99 as i64)),
    latency("p50 latency", |one| Some(one.latency_ms?.p50.round() as i64), [20, 100]),
    latency("p90 latency", |one| Some(one.latency_ms?.p90.round() as i64), [50, 250]),
    // Whether one probe in a hundred waited for an election, or for a SYN to be sent again, is chance.
    latency("p99 latency", |one| Some(one.latency_ms?.p99.round() as i64), [250, 5000]),
    Figure {
        name: "failed probes",
        of: |one| {
            one.totals.failed.saturating_mul(1000).checked_div(one.totals.probes)?.try_into().ok()
        },
        show: |permille| format!("{}%", permille as f64 / 10.0),
        ranked: Growth(20, 50),
        unranked: Growth(150, 100),
        is_outage: false,
    },
];

/// The significance level, divided among the targets that saw failures, as each could raise a false alarm.
/// The floor lets five rounds per run still show a regression.
pub fn chance_for(targets: usize) -> f64 {
    (0.025 / targets.max(1) as f64).max(0.004)
}

/// The thresholds that separate a regression from noise.
#[derive(Clone, Copy)]
pub struct Threshold {
    pub tolerance: Option<Millis>,
    /// The significance level of the rank test.
    pub chance: f64,
    /// The fault is of one link. Which member then wins an election is chance, and decides the times.
    pub is_erratic: bool,
}

impl Threshold {
    /// Whether the new values rank above the old ones. `None` if there are too few to tell.
    fn outranks(self, was: &[i64], is: &[i64]) -> Option<bool> {
        let can_tell = ranks::least_chance(was.len(), is.len()) <= self.chance;
        can_tell.then(|| ranks::chance(was, is) <= self.chance)
    }

    /// Looks at the median, and then at the rounds that are far worse than any old one.
    fn grown(self, figure: &Figure, old: &[i64], new: &[i64]) -> Option<(String, bool)> {
        let Figure { name, show, mut ranked, mut unranked, is_outage, .. } = *figure;
        let tolerance = self.tolerance.filter(|_| is_outage);
        if let Some(least) = tolerance {
            (ranked, unranked) = (Growth(least, 25), Growth(least, 25));
        }
        let (was, is) = median(old).zip(median(new))?;
        let regression = match self.outranks(old, new) {
            Some(outranks) => outranks && ranked.is_passed(was, is),
            None => unranked.is_passed(was, is) && (!self.is_erratic || tolerance.is_some()),
        };
        let (worst_was, worst_is) = (*old.iter().max()?, *new.iter().max()?);
        let beyond =
            |growth: Growth| new.iter().filter(|one| growth.is_passed(worst_was, **one)).count();
        let Growth(least, percent) = unranked;
        let outliers = beyond(Growth(least, percent.max(100)));
        let has_outliers = match self.is_erratic {
            true => outliers >= 3 && 2 * outliers >= new.len(),
            // A lone round counts only against enough old ones to show their spread.
            false => {
                outliers >= 2
                    || (old.len() >= 3
                        && beyond(Growth(least.saturating_mul(3), percent.max(100) * 3)) > 0)
            }
        };
        if has_outliers && !regression {
            let (was, is, all) = (show(worst_was), show(worst_is), new.len());
            return Some((
                format!(
                    "{name} at worst {was} → {is}, and far worse in {outliers} of {all} rounds"
                ),
                true,
            ));
        }
        let (low, high) = (was.min(is), was.max(is));
        let is_told = if is_outage {
            high.saturating_sub(low) >= SAME
        } else {
            unranked.is_passed(low, high)
        };
        (regression || is_told)
            .then(|| (format!("{name} {} → {}", show(was), show(is)), regression))
    }

    /// A target's times are those of its worst client, and would hide that other zones now suffer too.
    fn spread(
        self,
        name: &str,
        old: &[&TargetResult],
        new: &[&TargetResult],
    ) -> Option<(String, bool)> {
        let zones = |rounds: &[&TargetResult], least: Millis| {
            Vec::from_iter(rounds.iter().map(|target| {
                let down = target
                    .clients
                    .iter()
                    .filter(|one| !one.inside_fault && one.totals.down_ms >= least);
                BTreeSet::from_iter(down.map(|one| &one.zone)).len() as i64
            }))
        };
        let (was, is) = (zones(old, 1), zones(new, 1));
        let regression = self.outranks(&was, &is).unwrap_or_else(|| {
            // Which clients spend a few seconds on a dead server is chance, so only a long outage counts.
            let [long_was, long_is] = [old, new].map(|rounds| zones(rounds, NOISE / 2));
            !self.is_erratic
                && median(&long_was) > Some(0)
                && median(&long_is) > was.iter().copied().max()
        });
        let (was, is) = median(&was).zip(median(&is)).filter(|(was, is)| *was > 0 && was != is)?;
        Some((format!("{name} zones whose clients were down {was} → {is}"), regression))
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

    /// Each change of a target, with whether it is a regression.
    pub fn figures(
        self,
        name: &str,
        was: &[&TargetResult],
        is: &[&TargetResult],
    ) -> Vec<(String, bool)> {
        if is.is_empty() {
            return vec![(format!("{name} is no longer probed"), true)];
        }
        let both = |of: fn(&TargetResult) -> Option<i64>| {
            [was, is].map(|all| Vec::from_iter(all.iter().copied().filter_map(of)))
        };
        let grown = FIGURES.iter().filter_map(|figure| {
            let [was, is] = both(figure.of);
            let (change, regression) = self.grown(figure, &was, &is)?;
            Some((format!("{name} {change}"), regression))
        });
        let mut found = Vec::from_iter(grown.chain(self.spread(name, was, is)));
        let mut began = |has: fn(&TargetResult) -> bool, [worse, better]: [&str; 2]| {
            let [had, has] = [was, is].map(|all| all.iter().copied().any(has));
            found.extend(
                (had != has).then(|| (format!("{name} {}", if has { worse } else { better }), has)),
            );
        };
        began(|one| one.totals.still_failing, ["no longer recovers", "now recovers"]);
        began(
            |one| one.totals.writes.is_some_and(|writes| writes.applied_twice > Some(0)),
            ["now applies writes twice", "no longer applies writes twice"],
        );
        let [was, is] = both(|one| one.totals.writes?.lost?.try_into().ok());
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
            Threshold { tolerance: None, chance: chance_for(targets), is_erratic: false },
        );
        let mut times = |factor| Vec::from_iter((0..rounds).map(|_| rng.i64(4000..9000) * factor));
        let mut regresses =
            || bar.grown(&FIGURES[0], &times(1), &times(factor)).is_some_and(|(_, is)| is);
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

    /// After a cut link, NATS takes 3 to 8 s in four rounds of five, and 30 to 50 s in the other.
    #[test]
    fn a_time_that_is_sometimes_long_is_seldom_flagged_after_a_fault_of_a_link() {
        let (mut rng, bar) = (
            fastrand::Rng::with_seed(7),
            Threshold { tolerance: None, chance: chance_for(1), is_erratic: true },
        );
        let mut round =
            || [rng.i64(3000..8000), rng.i64(30_000..50_000)][usize::from(rng.u8(..5) == 0)];
        for rounds in 1..=10 {
            let mut run = || Vec::from_iter((0..rounds).map(|_| round()));
            let flagged = (0..400)
                .filter(|_| bar.grown(&FIGURES[0], &run(), &run()).is_some_and(|(_, is)| is));
            assert!(flagged.count() <= 20, "{rounds} rounds");
        }
        assert!(bar.grown(&FIGURES[0], &[3000; 3], &[80_000; 3]).is_some_and(|(_, is)| is));
    }

    #[test]
    fn writes_lost_since_the_last_sync_are_seldom_flagged() {
        let (mut rng, bar) = (
            fastrand::Rng::with_seed(7),
            Threshold { tolerance: None, chance: chance_for(1), is_erratic: false },
        );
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
        let bar = Threshold { tolerance: None, chance: chance_for(1), is_erratic: false };
        let regresses = |old: &[i64], new: &[i64]| bar.loss("", old, new).is_some_and(|(_, is)| is);
        assert!(regresses(&[1], &[900]) && regresses(&[0; 3], &[0, 0, 1]) && regresses(&[0], &[]));
        assert!(regresses(&[5, 6, 7, 8, 9], &[20, 21, 22, 23, 24]));
        assert!(!regresses(&[30], &[90]) && !regresses(&[900], &[1]) && !regresses(&[0], &[0]));
        // The extremes of five power cuts of one Cassandra that syncs every ten seconds.
        assert!(!regresses(&[4], &[88]) && regresses(&[4, 4], &[88, 88]));
    }
}
