//! A traffic's probes, gathered into as many columns as a timeline has room for.

use std::ops::Range;

use crate::model::history::{Millis, Series};

/// The stretch of time that a timeline shows, cut into columns.
pub struct Axis {
    pub during: Range<Millis>,
    pub columns: usize,
}

/// The probes that were due in one column's time.
#[derive(Clone, Default)]
pub struct Column {
    pub failed: u64,
    pub succeeded: u64,
    /// Some probes were due but not recorded.
    pub gap: bool,
    /// The latency of the slowest successful probe.
    pub slowest_us: u32,
}

impl Axis {
    pub fn length(&self) -> Millis {
        self.during.end.saturating_sub(self.during.start).max(1)
    }

    /// How far along a time is, from 0 to 1.
    pub fn fraction(&self, at: Millis) -> f64 {
        (at.saturating_sub(self.during.start) as f64 / self.length() as f64).clamp(0.0, 1.0)
    }

    /// Every time has a column: one beyond the axis gets the nearest.
    pub fn column(&self, at: Millis) -> usize {
        ((self.fraction(at) * self.columns as f64) as usize).min(self.columns - 1)
    }

    /// `until` is when the traffic was meant to stop.
    pub fn gather(&self, series: &Series, until: Millis) -> Vec<Column> {
        let timetable = &series.timetable;
        let of = |number| self.column(timetable.due(number));
        let mut columns = vec![Column::default(); self.columns];
        for failed in series.failures(&Series::ALL) {
            columns[of(failed.number)].failed += 1;
        }
        for (number, latency) in series.successes() {
            let column = &mut columns[of(number)];
            column.succeeded += 1;
            column.slowest_us = column.slowest_us.max(latency);
        }
        let (mut next, due) = (0, timetable.count_before(until));
        for span in series.spans().chain(std::iter::once(due..due)) {
            if next < span.start {
                columns[of(next)..=of(span.start - 1)].iter_mut().for_each(|one| one.gap = true);
            }
            next = span.end;
        }
        columns
    }
}
