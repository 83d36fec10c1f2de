//! Which runs of failed probes are down time, told so that the probe rate decides nothing.
//!
//! Where half of the probes fail at random, a retry gets through. Yet chance makes runs of seven or
//! eight failures, which at 5 a second last as long as a real outage. And where most probes fail, a
//! fast prober gets a lucky answer every few moments, which cuts the runs short.

use std::ops::Range;

use super::Outage;
use crate::history::Millis;

/// A run that is longer than this is down time, unless chance explains it.
const DOWN_AFTER: Millis = 1000;
/// The lowest rate that tells half of the probes failing from most of them.
pub(crate) const LOWEST_RATE: u32 = 5;
/// The lowest rate at which no run of over a second is ever laid to chance.
pub(crate) const SURE_RATE: u32 = 17;
/// Chance explains a run that is at least this likely to follow a success. With half of the probes
/// failing, that is a run of up to 16.
const LIKELY: f64 = 1e-5;
/// A few stray failures beside an outage must not look like a target that fails half of the time.
const FEWEST_SUCCESSES: u64 = 20;
/// Of this many probes, four in five do not fail by chance where half do on average.
pub(super) const CROWD: u64 = 60;
/// One probe's time at the default rate, which is as finely as anybody asks.
const GRAIN: Millis = 20;

/// What a run of failures was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// A retry would have got through.
    Brief,
    /// The probes are too far apart to tell.
    Unclear,
    Down,
}

/// The class of each of these runs, which are those of one traffic, in order.
pub(super) fn classify(runs: &[Outage], rate: u32) -> Vec<Class> {
    let by_length = |(index, run): (usize, &Outage)| {
        let length = run.during.end - run.during.start;
        let may_be_long = length + 1000 / Millis::from(rate.max(1)) > DOWN_AFTER + GRAIN;
        match length > DOWN_AFTER {
            false if !may_be_long => Class::Brief,
            _ if is_chance(runs, index, rate.into()) => Class::Brief,
            // At the lowest rate it takes as many to fill a second. Fewer may be bad luck.
            true if size(run) > LOWEST_RATE.into() => Class::Down,
            _ => Class::Unclear,
        }
    };
    let mut classes: Vec<_> = runs.iter().enumerate().map(by_length).collect();
    for crowd in crowds(runs, rate.into()) {
        classes[crowd].fill(Class::Down);
    }
    classes
}

fn size(run: &Outage) -> u64 {
    run.probes.end - run.probes.start
}

/// Whether the failures around a run come often enough to make one of its length by chance.
///
/// It counts how often a success is followed by a short run, and not the share of failures, so that
/// a target that goes down again and again does not excuse itself.
fn is_chance(runs: &[Outage], index: usize, rate: u64) -> bool {
    let run = &runs[index];
    if size(run) >= SURE_RATE.into() {
        return false;
    }
    let reach = (10 * rate).max(50);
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
    failing.powi(size(run) as i32) >= LIKELY
}

/// The runs, by index, that lie where four in five probes failed for two seconds or, at a low
/// rate, for a [`CROWD`] of probes.
fn crowds(runs: &[Outage], rate: u64) -> Vec<Range<usize>> {
    let width = CROWD.max(2 * rate);
    let failures = || {
        let each = runs.iter().enumerate();
        each.flat_map(|(index, run)| run.probes.clone().map(move |number| (index, number)))
    };
    let later = failures().skip((width * 4).div_ceil(5) as usize - 1);
    let mut found: Vec<Range<usize>> = Vec::new();
    for ((first, from), (last, to)) in failures().zip(later) {
        match found.last_mut() {
            _ if to - from >= width => {}
            Some(open) if open.end >= first => open.end = last + 1,
            _ => found.push(first..last + 1),
        }
    }
    found
}
