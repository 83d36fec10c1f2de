//! One traffic's probes, held compactly: four bytes for each, and sixteen more for a failure.

use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::IndexSet;

use super::{Failure, Millis, Probes, Timetable, Traffic};

/// Caps the distinct errors kept in memory, since a port or an id can make every message unique.
const DISTINCT_ERRORS: usize = 1000;
const OTHER_ERRORS: &str = "various errors, which the history lists";

/// The probes of one [`Traffic`], by number.
#[derive(Clone, Debug)]
pub struct Series {
    pub traffic: Traffic,
    pub timetable: Timetable,
    /// The latencies of consecutive probes, by the number of the first. Runs never overlap.
    runs: BTreeMap<u64, Vec<u32>>,
    /// Ascending by number.
    failures: Vec<Failed>,
    errors: IndexSet<String>,
}

/// A failed probe. [`Series::error`] gives its error.
#[derive(Clone, Copy, Debug)]
pub struct Failed {
    pub number: u64,
    /// The write's outcome is indeterminate: it may still be applied.
    pub unknown: bool,
    error: u32,
}

impl Series {
    /// Every probe number there can be.
    pub const ALL: Range<u64> = 0..u64::MAX;

    pub(super) fn new(traffic: Traffic) -> Self {
        Self {
            timetable: traffic.schedule.into(),
            traffic,
            runs: BTreeMap::new(),
            failures: Vec::new(),
            errors: IndexSet::new(),
        }
    }

    /// Batches may come in any order. A probe that comes twice counts once, as failed if either
    /// copy says so.
    pub(super) fn add(&mut self, batch: &Probes) -> Result<(), &'static str> {
        let end = batch.first.checked_add(batch.latency_us.len() as u64);
        let numbers = batch.first..end.ok_or("its probe numbers are too large")?;
        if batch.failures.iter().any(|failure| !numbers.contains(&failure.number)) {
            return Err("it lists a failure that is not among its probes");
        }
        batch.rates.iter().try_for_each(|change| self.timetable.change(*change))?;
        for (number, &latency) in numbers.zip(&batch.latency_us) {
            match self.runs.range_mut(..=number).next_back() {
                Some((first, run)) if number - first < run.len() as u64 => {}
                Some((first, run)) if number - first == run.len() as u64 => run.push(latency),
                _ => drop(self.runs.insert(number, vec![latency])),
            }
        }
        batch.failures.iter().for_each(|failure| self.add_failure(failure));
        Ok(())
    }

    fn add_failure(&mut self, failure: &Failure) {
        let Err(place) = self.failures.binary_search_by_key(&failure.number, |f| f.number) else {
            return;
        };
        let error = self.errors.get_index_of(&failure.error).unwrap_or_else(|| {
            let room = self.errors.len() < DISTINCT_ERRORS;
            self.errors.insert_full(if room { &failure.error } else { OTHER_ERRORS }.to_owned()).0
        });
        let Failure { number, unknown, .. } = *failure;
        self.failures.insert(place, Failed { number, unknown, error: error as u32 });
    }

    /// Frees the series, shrinking its vectors first. Once glibc has freed a large block, it grows vectors up
    /// to that size by copying, and the next series would cost twice as much.
    pub(crate) fn release(mut self) {
        fn shrink<T>(vector: &mut Vec<T>) {
            vector.truncate(1);
            vector.shrink_to_fit();
        }
        shrink(&mut self.failures);
        self.runs.values_mut().for_each(shrink);
    }

    /// The numbers of the probes that were due in this time.
    pub fn due_in(&self, during: &Range<Millis>) -> Range<u64> {
        let first = self.timetable.count_before(during.start);
        first..self.timetable.count_before(during.end).max(first)
    }

    /// The number and the latency, in microseconds, of each of these probes that was recorded.
    pub fn latencies(&self, numbers: Range<u64>) -> impl Iterator<Item = (u64, u32)> {
        let first = self.runs.range(..=numbers.start).next_back().map_or(0, |(first, _)| *first);
        let each = self.runs.range(first..).flat_map(move |(&first, run)| {
            let skipped = numbers.start.saturating_sub(first).min(run.len() as u64);
            (first + skipped..).zip(run[skipped as usize..].iter().copied())
        });
        each.take_while(move |(number, _)| *number < numbers.end)
    }

    /// When a probe with this latency ended.
    pub fn ended(&self, (number, latency_us): (u64, u32)) -> Millis {
        self.timetable.due(number).saturating_add(Millis::from(latency_us / 1000))
    }

    /// One past the number of the last recorded probe.
    pub fn end(&self) -> u64 {
        self.runs.last_key_value().map_or(0, |(first, run)| first + run.len() as u64)
    }

    pub fn has_failed(&self, number: u64) -> bool {
        self.failures.binary_search_by_key(&number, |failed| failed.number).is_ok()
    }

    /// The stretches of numbers that were recorded, ascending.
    pub fn spans(&self) -> impl Iterator<Item = Range<u64>> {
        self.runs.iter().map(|(&first, run)| first..first + run.len() as u64)
    }

    /// How many of these probes were recorded.
    pub fn recorded(&self, numbers: &Range<u64>) -> u64 {
        let shared = |span: Range<u64>| {
            span.end.min(numbers.end).saturating_sub(span.start.max(numbers.start))
        };
        self.spans().map(shared).sum()
    }

    /// How many of these probes were not recorded.
    pub fn missing(&self, numbers: &Range<u64>) -> u64 {
        numbers.end.saturating_sub(numbers.start) - self.recorded(numbers)
    }

    /// Those of these probes that failed, ascending.
    pub fn failures(&self, numbers: &Range<u64>) -> &[Failed] {
        let from = &self.failures[self.failures.partition_point(|f| f.number < numbers.start)..];
        &from[..from.partition_point(|f| f.number < numbers.end)]
    }

    /// What one of this series' failures said.
    pub fn error(&self, failed: &Failed) -> &str {
        &self.errors[failed.error as usize]
    }

    /// The number and the latency, in microseconds, of each probe that succeeded.
    pub fn successes(&self) -> impl Iterator<Item = (u64, u32)> {
        let mut failures = self.failures.iter().peekable();
        let all = self.spans().flatten().zip(self.runs.values().flatten().copied());
        all.filter(move |(number, _)| failures.next_if(|f| f.number == *number).is_none())
    }
}
