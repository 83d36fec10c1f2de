//! Decides which runs of failed probes count as down time.
//!
//! If half of the probes fail at random, a retry gets through. If three in four fail, it rarely does,
//! although lucky successes keep each run short. An agent speeds up while probes fail or hang, so that these
//! cases and an outage can be told apart. With too few probes, the result is unclear.

use std::ops::Range;

use super::Outage;
use crate::model::history::{Millis, Timetable};

/// A run that is longer than this is down time.
const DOWN_AFTER: Millis = 1000;
/// Amid other failures, a run is unclear if sparse probes could hide an outage this long.
const SURELY_DOWN: Millis = 1500;
/// The lowest rate that tells half of the probes failing from most of them.
pub(crate) const LOWEST_RATE: u32 = 5;
/// This many consecutive failures do not occur by chance at a 50% failure rate.
pub(crate) const SURE_RATE: u32 = 17;
/// Chance may explain a shorter run that is at least this likely to follow a success.
const LIKELY: f64 = 1e-5;
/// A few stray failures beside an outage must not look like a target that fails half of the time.
const FEWEST_SUCCESSES: u64 = 20;
/// The log-likelihood ratios of a failure and a success, for 75% failing against 50%: ln(3/2), -ln(1/2).
const FOR: f64 = 0.405;
const AGAINST: f64 = 0.693;
/// The threshold for the sum of those ratios. At a 50% failure rate it is reached once in millions of probes,
/// and at 75% after about a hundred.
const PROVEN: f64 = 13.0;
/// Failures up to this many probes away can affect a run's class.
pub(crate) const REACH: u64 = 200;
/// The probe interval at the default rate, which is the finest resolution needed.
const GRAIN: Millis = 20;

/// What a run of failures was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    /// A retry would have got through.
    Brief,
    /// The probes are too far apart to tell.
    Unclear,
    Down,
}

/// The class of each of these runs, which are those of one traffic, in order.
pub(crate) fn classify(runs: &[Outage], timetable: &Timetable) -> Vec<Class> {
    let mut classes =
        Vec::from_iter((0..runs.len()).map(|index| by_length(runs, index, timetable)));
    let mut next = 0;
    while next < runs.len() {
        let (crowd, evidence) = crowd(runs, next);
        let class = by_share(&runs[crowd.clone()], evidence);
        classes[crowd.clone()].iter_mut().for_each(|own| *own = class.max(*own));
        next = crowd.end;
    }
    classes
}

fn size(run: &Outage) -> u64 {
    run.probes.end - run.probes.start
}

fn by_length(runs: &[Outage], index: usize, timetable: &Timetable) -> Class {
    let run = &runs[index];
    let length = run.during.end - run.during.start;
    // The outage may have begun just after the last success was due.
    let rate = timetable.rate_at(run.probes.start.saturating_sub(1));
    let longest = length.saturating_add(1000 / Millis::from(rate));
    let has_neighbour = |at: usize| {
        runs.get(at..at + 2).is_some_and(|pair| pair[1].probes.start - pair[0].probes.end <= 5)
    };
    match length > DOWN_AFTER {
        true if size(run) >= SURE_RATE.into() => Class::Down,
        _ if timetable.rate_at(run.probes.start) < LOWEST_RATE
            && size(run) <= LOWEST_RATE.into()
            && (has_neighbour(index) || index.checked_sub(1).is_some_and(has_neighbour)) =>
        {
            Class::Unclear
        }
        false if longest <= DOWN_AFTER + GRAIN => Class::Brief,
        _ if may_be_chance(runs, index, rate.into()) => match longest > SURELY_DOWN {
            true => Class::Unclear,
            false => Class::Brief,
        },
        // At the lowest rate, this many probes fill a second. Fewer failures may be bad luck.
        true if size(run) > LOWEST_RATE.into() => Class::Down,
        _ => Class::Unclear,
    }
}

/// Whether nearby failures are frequent enough to produce a run of this length by chance.
///
/// The estimate uses how often a short run follows a success, not the share of failures, so that repeated
/// outages are not mistaken for random failures.
fn may_be_chance(runs: &[Outage], index: usize, rate: u64) -> bool {
    let (run, reach) = (&runs[index], (10 * rate).max(50));
    let from =
        runs.partition_point(|other| other.probes.end.saturating_add(reach) < run.probes.start);
    let to =
        runs.partition_point(|other| other.probes.start <= run.probes.end.saturating_add(reach));
    let around = &runs[from..to];
    let successes: u64 =
        around.windows(2).map(|pair| pair[1].probes.start - pair[0].probes.end).sum();
    let is_short = |other: &&Outage| *other != run && size(other) < rate.max(LOWEST_RATE.into());
    let short = around.iter().filter(is_short).count();
    let failing = (short as f64 / successes.max(FEWEST_SUCCESSES) as f64).min(0.5);
    failing.powf(size(run) as f64) >= LIKELY
}

/// The runs from `first` on that best support a 75% failure rate, and the strength of that evidence. This is
/// Page's cumulative sum (CUSUM).
fn crowd(runs: &[Outage], first: usize) -> (Range<usize>, f64) {
    let (mut sum, mut most, mut last) = (0.0, 0.0, first);
    for (index, run) in runs.iter().enumerate().skip(first) {
        if index > first {
            sum -= (run.probes.start - runs[index - 1].probes.end) as f64 * AGAINST;
            // A long outage must not make down time of the milder failures that follow it.
            let has_eased =
                most - sum > PROVEN / 2.0 && run.during.start - runs[last].during.end > 2000;
            if sum <= 0.0 || has_eased {
                break;
            }
        }
        sum += size(run) as f64 * FOR;
        if sum > most {
            (most, last) = (sum, index);
        }
    }
    (first..last + 1, most)
}

fn by_share(crowd: &[Outage], evidence: f64) -> Class {
    let (first, last) = (&crowd[0], &crowd[crowd.len() - 1]);
    let length = last.during.end - first.during.start;
    let (probes, failed) =
        (last.probes.end - first.probes.start, crowd.iter().map(size).sum::<u64>());
    match length {
        2000.. if evidence >= PROVEN => Class::Down,
        // Three in four failed for long, but there were too few probes to prove it.
        8000.. if failed as f64 >= 0.73 * probes as f64 => Class::Unclear,
        _ => Class::Brief,
    }
}
