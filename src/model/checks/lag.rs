//! Judges the lag: the time from a write's acknowledgement until a reader or consumer has it.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Window;
use super::availability::gap;
use crate::model::history::{Millis, Record, Series, WriteId};
use crate::model::judge::words::{client, list, span};
use crate::model::judge::{Judgement, inside};
use crate::model::text::count;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LagCheck {
    pub percent: f64,
    pub within_ms: Millis,
    pub window: Window,
    /// The target's write traffic, each with the prefix of its keys.
    pub traffic: Vec<(usize, String)>,
}

/// What the reads have shown of one write's lag.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    pub more_than: Option<Millis>,
    pub at_most: Option<Millis>,
}

fn bounds(record: &Record) -> BTreeMap<WriteId, Bounds> {
    let mut all = BTreeMap::<_, Bounds>::new();
    for lag in &record.notes.lags {
        let Bounds { more_than, at_most } = all.entry(lag.write).or_default();
        match lag.found {
            true => *at_most = Some(at_most.map_or(lag.ms, |earlier| earlier.min(lag.ms))),
            false => *more_than = Some(lag.ms).max(*more_than),
        }
    }
    all
}

/// Each followed write of a target, as its due time and its lag. One that was never found has the age of its
/// last miss.
pub fn of_target(record: &Record, target: &str) -> Vec<(Millis, Millis)> {
    let one = |((traffic, number), seen): (WriteId, Bounds)| {
        let series = record.traffic.get(&traffic).filter(|one| one.traffic.target == target)?;
        Some((series.timetable.due(number), seen.at_most.or(seen.more_than)?))
    };
    bounds(record).into_iter().filter_map(one).collect()
}

#[derive(Default)]
struct Tally {
    on_time: u64,
    late: u64,
    /// No read has shown on which side of the bound these are.
    undecided: u64,
    late_keys: Vec<String>,
    slowest: Millis,
}

fn tally(record: &Record, check: &LagCheck) -> Tally {
    let (all, mut tally) = (bounds(record), Tally::default());
    let Range { start, end } = check.window.during;
    for (series, prefix) in series(record, check) {
        let outside = inside::outside(record, series);
        for write @ (number, _) in series.successes() {
            let seen = all.get(&(series.traffic.id, number)).copied().unwrap_or_default();
            let acknowledged = series.ended(write);
            let lag = seen.at_most.unwrap_or(Millis::MAX).min(check.within_ms);
            let applied = acknowledged.saturating_add(lag);
            if applied < start || series.timetable.due(number) >= end {
                continue;
            }
            // An agent that a fault took out could not go on reading.
            let was_followed = outside.iter().any(|time| {
                time.start <= acknowledged
                    && applied < inside::unsure_from(time.end, &series.traffic)
            });
            if seen.at_most.is_some_and(|ms| ms <= check.within_ms) {
                tally.on_time += 1;
            } else if seen.more_than >= Some(check.within_ms) {
                tally.late += 1;
                tally.late_keys.extend((tally.late <= 3).then(|| format!("{prefix}{number}")));
            } else if was_followed {
                tally.undecided += 1;
            }
            tally.slowest = tally.slowest.max(seen.at_most.or(seen.more_than).unwrap_or(0));
        }
    }
    tally
}

fn series<'a>(
    record: &'a Record,
    check: &'a LagCheck,
) -> impl Iterator<Item = (&'a Series, &'a String)> {
    check.traffic.iter().filter_map(|(id, prefix)| Some((record.traffic.get(id)?, prefix)))
}

/// Whether more reads could still change the figures.
pub fn is_open(record: &Record, check: &LagCheck) -> bool {
    tally(record, check).undecided > 0
}

pub(super) fn check(record: &Record, check: &LagCheck) -> Judgement {
    let Tally { on_time, late, undecided, late_keys, slowest } = tally(record, check);
    let all = on_time + late + undecided;
    let Some((first, _)) = series(record, check).next().filter(|_| all > 0) else {
        return Judgement::inconclusive("no write was acknowledged in the window");
    };
    // The sum is in whole billionths, since 99.9 times 1000 is more than 99900 in floating point.
    let meets = |good: u64| {
        u128::from(good) * 1_000_000_000 >= u128::from(all) * (check.percent * 1e7).round() as u128
    };
    let mut detail = format!(
        "{} applied {on_time} of {} within {}, and the longest lag seen was {}",
        first.traffic.target,
        count(all, "write"),
        span(check.within_ms),
        span(slowest),
    );
    if late > 0 {
        detail += &format!("; {late} took longer, such as {}", list(late_keys, ", "));
    }
    if !meets(on_time + undecided) {
        return Judgement::of(false, detail);
    } else if !meets(on_time) {
        return Judgement::inconclusive(format!("{detail}; {undecided} could not be read in time"));
    }
    let during = &check.window.during;
    let whole = series(record, check).filter(|(one, _)| inside::is_outside(record, one, during));
    let mut gaps = whole.filter_map(|(one, _)| {
        gap(&client(record, &one.traffic), one, &one.due_in(during), "in the window")
    });
    gaps.next().unwrap_or(Judgement::of(true, detail))
}
