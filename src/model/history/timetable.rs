//! When each probe of a traffic is due. The time follows from the probe's number, so it cannot drift.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Millis;

/// The most probes a second that one agent makes for one traffic.
pub const MAX_RATE: u32 = 10_000;

/// Probes at one rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    pub start: Millis,
    /// Probes a second, from 1 to [`MAX_RATE`].
    pub rate: u32,
}

impl Schedule {
    /// When the probe with this number is due.
    pub fn due(self, number: u64) -> Millis {
        self.start
            .saturating_add_unsigned(number.saturating_mul(1000) / u64::from(self.rate.max(1)))
    }

    /// How many probes are due before `at`.
    pub fn count_before(self, at: Millis) -> u64 {
        let elapsed = u64::try_from(at.saturating_sub(self.start)).unwrap_or(0);
        elapsed.saturating_mul(self.rate.into()).div_ceil(1000)
    }
}

/// A change of rate: the probe numbered `from` is the first of this schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RateChange {
    pub from: u64,
    #[serde(flatten)]
    pub schedule: Schedule,
}

/// A traffic's first schedule and its changes of rate, which ascend in number and in time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timetable {
    first: Schedule,
    changes: Vec<RateChange>,
}

impl From<Schedule> for Timetable {
    fn from(first: Schedule) -> Self {
        Self { first, changes: Vec::new() }
    }
}

impl Timetable {
    /// Changes may come in any order, and more than once.
    pub fn change(&mut self, change: RateChange) -> Result<(), &'static str> {
        let place = self.changes.partition_point(|other| other.from < change.from);
        let (before, next) = (self.after(place), self.changes.get(place));
        let RateChange { from, schedule: Schedule { start, rate } } = change;
        let fits = before.schedule.start <= start
            && next.is_none_or(|next| from < next.from && start <= next.schedule.start);
        match next {
            Some(next) if *next == change => {}
            _ if !(1..=MAX_RATE).contains(&rate) => return Err("a `rate` is not from 1 to 10000"),
            _ if !fits => return Err("a change of rate is out of order"),
            _ => self.changes.insert(place, change),
        }
        Ok(())
    }

    /// The schedule in effect after the first `changes` rate changes.
    fn after(&self, changes: usize) -> RateChange {
        let first = RateChange { from: 0, schedule: self.first };
        changes.checked_sub(1).map_or(first, |last| self.changes[last])
    }

    fn changes_up_to(&self, number: u64) -> usize {
        self.changes.partition_point(|change| change.from <= number)
    }

    /// When the probe with this number is due.
    pub fn due(&self, number: u64) -> Millis {
        let made = self.changes_up_to(number);
        let RateChange { from, schedule } = self.after(made);
        let next = self.changes.get(made).map_or(Millis::MAX, |next| next.schedule.start);
        schedule.due(number - from).min(next)
    }

    /// How many probes are due before `at`.
    pub fn count_before(&self, at: Millis) -> u64 {
        let made = self.changes.partition_point(|change| change.schedule.start < at);
        let RateChange { from, schedule } = self.after(made);
        let next = self.changes.get(made).map_or(u64::MAX, |next| next.from);
        from.saturating_add(schedule.count_before(at)).min(next)
    }

    /// The rate from this probe to the next.
    pub fn rate_at(&self, number: u64) -> u32 {
        self.after(self.changes_up_to(number)).schedule.rate.max(1)
    }

    /// The rate changes that take effect within `numbers`.
    pub fn changes(&self, numbers: &Range<u64>) -> &[RateChange] {
        let from = &self.changes[self.changes.partition_point(|one| one.from < numbers.start)..];
        &from[..from.partition_point(|one| one.from < numbers.end)]
    }

    /// The time that a probe represents, in nanoseconds. Percentages are weighted by it, because an agent
    /// probes faster during failures.
    pub fn weight(&self, number: u64) -> u64 {
        1_000_000_000 / u64::from(self.rate_at(number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(from: u64, start: Millis, rate: u32) -> RateChange {
        RateChange { from, schedule: Schedule { start, rate } }
    }

    #[test]
    fn numbers_and_times_agree_across_changes_that_come_in_any_order() {
        let mut table = Timetable::from(Schedule { start: 0, rate: 5 });
        for one in [change(35, 3000, 5), change(10, 2000, 25), change(35, 3000, 5)] {
            table.change(one).unwrap();
        }
        assert_eq!([9, 10, 11, 35, 36].map(|n| table.due(n)), [1800, 2000, 2040, 3000, 3200]);
        for number in 0..60 {
            let at = table.due(number);
            assert_eq!([table.count_before(at), table.count_before(at + 1)], [number, number + 1]);
        }
        assert_eq!(table.weight(9), 5 * table.weight(10));
        for wrong in [change(20, 1000, 5), change(10, 2000, 7), change(50, 9000, 0)] {
            assert!(table.change(wrong).is_err(), "{wrong:?}");
        }
    }
}
