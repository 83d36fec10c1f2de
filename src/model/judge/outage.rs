//! From failed probes to outages, down time and degraded time.

use std::ops::Range;

use super::down::{self, Class, REACH};
use crate::model::history::{Millis, Series, Timetable};

/// The time between failures that are closer than this is degraded.
pub(crate) const NEAR: Millis = 5000;

/// A run of failed probes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    /// Their numbers.
    pub probes: Range<u64>,
    /// From when the first was due until the probe after the last was due.
    pub during: Range<Millis>,
}

/// The outages that these failed probes make. Their numbers must ascend.
pub fn outages(timetable: &Timetable, failed: impl IntoIterator<Item = u64>) -> Vec<Outage> {
    let mut found: Vec<Outage> = Vec::new();
    for number in failed {
        let next = number.saturating_add(1);
        let end = timetable.due(next);
        match found.last_mut() {
            Some(open) if open.probes.end == number => {
                (open.probes.end, open.during.end) = (next, end)
            }
            _ => found.push(Outage { probes: number..next, during: timetable.due(number)..end }),
        }
    }
    found
}

/// A traffic's outages.
pub(crate) struct Outages<'a> {
    timetable: &'a Timetable,
    pub all: Vec<Outage>,
    /// One for each of `all`.
    classes: Vec<Class>,
}

/// Time that clients were not served well.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Times {
    pub down: Millis,
    pub degraded: Millis,
}

impl<'a> Outages<'a> {
    /// The outages near `during`. Distant failures cannot change their class, and skipping those keeps a long
    /// scenario with many windows from taking quadratic time.
    pub fn around(series: &'a Series, during: &Range<Millis>) -> Self {
        let wider = during.start.saturating_sub(3 * NEAR)..during.end.saturating_add(3 * NEAR);
        let due = series.due_in(&wider);
        Self::among(series, &(due.start.saturating_sub(REACH)..due.end.saturating_add(REACH)))
    }

    /// The outages among the probes in `numbers` only.
    pub fn among(series: &'a Series, numbers: &Range<u64>) -> Self {
        let timetable = &series.timetable;
        let all = outages(timetable, series.failures(numbers).iter().map(|failed| failed.number));
        Self { timetable, classes: down::classify(&all, timetable), all }
    }

    /// The class of one of its outages.
    pub fn class(&self, outage: &Outage) -> Class {
        self.classes[self.all.partition_point(|other| other.probes.start < outage.probes.start)]
    }

    pub fn is_down(&self, outage: &Outage) -> bool {
        self.class(outage) == Class::Down
    }

    /// Groups outages whose failures are less than [`NEAR`] apart. No group is empty.
    pub fn stretches(&self) -> impl Iterator<Item = &[Outage]> {
        self.all.chunk_by(|one, next| next.during.start - self.last_failure(one) < NEAR)
    }

    /// The part of one stretch's time that lies in `window`. An outage is classed by its whole
    /// length, wherever the window cuts it.
    pub fn times_of(&self, stretch: &[Outage], window: &Range<Millis>) -> Times {
        let inside = |from: Millis, to: Millis| {
            to.min(window.end).saturating_sub(from.max(window.start)).max(0)
        };
        let mut times = Times::default();
        for (index, outage) in stretch.iter().enumerate() {
            let mut rest = outage.during.start;
            if self.is_down(outage) {
                times.down += inside(outage.during.start, outage.during.end);
                rest = outage.during.end;
            }
            let next = stretch.get(index + 1).map(|next| next.during.start);
            times.degraded += inside(rest, next.unwrap_or(self.last_failure(outage)));
        }
        times
    }

    pub fn times(&self, window: &Range<Millis>) -> Times {
        let each = self.stretches().map(|stretch| self.times_of(stretch, window));
        each.fold(Times::default(), |sum, one| Times {
            down: sum.down + one.down,
            degraded: sum.degraded + one.degraded,
        })
    }

    fn last_failure(&self, outage: &Outage) -> Millis {
        self.timetable.due(outage.probes.end - 1)
    }
}
