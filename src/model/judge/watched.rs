//! Selects the probes that an availability or latency check judges: those in its window, and those in the
//! later waits and heals through which its claim must still hold.

use std::ops::Range;

use super::words::{client, moment};
use super::{Judgement, Verdict, inside};
use crate::model::checks::availability::gap;
use crate::model::checks::{Check, Window};
use crate::model::history::{Failed, Millis, Record, Series, StepKind};

/// A percentage over a partial window is taken of at least this time, the length of the shortest window.
const SHORTEST_NS: u64 = 15_000_000_000;

/// One traffic's probes in some time.
pub(crate) struct ProbeWindow<'a> {
    pub name: String,
    pub series: &'a Series,
    /// Starts before the window if a probe that was in flight at the window's start failed.
    pub during: Range<Millis>,
    /// When the last fault or heal began.
    pub disturbed: Millis,
    /// The probes that were due in the time.
    pub due: Range<u64>,
    /// The probes that were in flight at the start.
    carried: Vec<(u64, u32)>,
    /// True for a check's complete window, which closes only once the target should have settled.
    pub is_whole: bool,
    /// It ends early because a fault took its agent, so its end says nothing of how the window ended.
    pub is_cut_short: bool,
}

impl<'a> ProbeWindow<'a> {
    fn new(record: &Record, series: &'a Series, during: Range<Millis>, disturbed: Millis) -> Self {
        let (name, due) = (client(record, &series.traffic), series.due_in(&during));
        Self {
            name,
            series,
            during,
            disturbed,
            due,
            carried: Vec::new(),
            is_whole: false,
            is_cut_short: false,
        }
    }

    /// Adds the probes that were in flight at the start.
    fn carry(mut self) -> Self {
        let (series, opened) = (self.series, self.during.start);
        let earlier = series.due_in(&(inside::unsure_from(opened, &series.traffic)..opened));
        self.carried =
            series.latencies(earlier).filter(|one| series.ended(*one) > opened).collect();
        let first = self.failures().next().map(|failed| series.timetable.due(failed.number));
        self.during.start = first.map_or(opened, |at| at.min(opened));
        self
    }

    /// An outage lasts until the next probe is due. That last moment counts only if a probe here has failed in it.
    fn trim(mut self) -> Self {
        if self.failures().next().is_none_or(|first| first.number > self.due.start) {
            self.during.start = self.series.timetable.due(self.due.start).min(self.during.end);
        }
        self
    }

    /// Drops the probes that were in flight at the end, since they belong to whatever began then.
    fn cut(mut self) -> Self {
        let (series, end) = (self.series, self.during.end);
        let last = series.due_in(&(inside::unsure_from(end, &series.traffic)..end));
        let ended = series.latencies(last.clone()).zip(last.clone());
        let ended = ended.take_while(|(one, number)| one.0 == *number && series.ended(*one) <= end);
        let kept = (last.start + ended.count() as u64).min(series.end());
        self.due.end = kept.max(self.due.start);
        self.during.end = end.min(series.timetable.due(self.due.end));
        self
    }

    /// The number and latency of each probe.
    pub fn probes(&self) -> impl Iterator<Item = (u64, u32)> {
        self.carried.iter().copied().chain(self.series.latencies(self.due.clone()))
    }

    /// The probe count for reports. Probes in flight at the start are included only if one of them failed.
    pub fn count(&self) -> u64 {
        let any_failed = self.carried.iter().any(|(number, _)| self.series.has_failed(*number));
        (self.due.end - self.due.start) + if any_failed { self.carried.len() as u64 } else { 0 }
    }

    /// The failed probes, in ascending order.
    pub fn failures(&self) -> impl DoubleEndedIterator<Item = &'a Failed> {
        let carried = self.carried.iter().map(|(number, _)| *number..number + 1);
        carried.chain([self.due.clone()]).flat_map(|numbers| self.series.failures(&numbers))
    }

    /// Whether at least this percentage of its probes are good, and the percentage that are.
    pub fn share(&self, percent: f64, is_good: impl Fn(u64, u32) -> bool) -> (bool, f64) {
        let (mut all, mut bad) = (0_u128, 0_u128);
        for (number, latency_us) in self.probes() {
            let weight = u128::from(self.series.timetable.weight(number));
            all += weight;
            bad += if is_good(number, latency_us) { 0 } else { weight };
        }
        let all = all.max(if self.is_whole { 1 } else { SHORTEST_NS.into() });
        // In whole billionths, since 99.9 times 1000 is more than 99900 in floating point.
        let share = (all - bad) * 1_000_000_000 / all;
        (share as f64 >= (percent * 1e7).round(), (share / 10_000) as f64 / 1000.0)
    }
}

/// The probes of a check's own window. Each of `traffic` must have recorded all of it. Any other agent
/// of the target counts for the part in which it was outside every fault.
pub(crate) fn in_window<'a>(
    record: &'a Record,
    traffic: &[usize],
    window: &Window,
) -> Result<Vec<ProbeWindow<'a>>, Judgement> {
    if traffic.is_empty() {
        return Err(Judgement::inconclusive("no agent outside the fault was probing the target"));
    }
    let whole = |id| {
        let Some(series) = record.traffic.get(id) else {
            return Err(Judgement::inconclusive(format!("traffic {id} never started")));
        };
        let one = ProbeWindow::new(record, series, window.during.clone(), window.disturbed);
        if series.traffic.schedule.start > window.during.start {
            let late = format!("probes of {} began after the window opened", one.name);
            return Err(Judgement::inconclusive(late));
        }
        match gap(&one.name, series, &one.due, "in the window") {
            Some(doubt) => Err(doubt),
            None => Ok(ProbeWindow { is_whole: true, ..one.carry().trim() }),
        }
    };
    let mut all = traffic.iter().map(whole).collect::<Result<Vec<_>, _>>()?;
    let others = of_target(record, traffic).filter(|series| {
        !traffic.contains(&series.traffic.id)
            && (series.traffic.rejoined || inside::since(record, &series.traffic).is_some())
    });
    all.extend(others.flat_map(|series| outside_faults(record, series, window)));
    Ok(all)
}

/// All traffic that has the same target as `traffic`.
fn of_target<'a>(record: &'a Record, traffic: &[usize]) -> impl Iterator<Item = &'a Series> {
    let first = traffic.first().and_then(|id| record.traffic.get(id));
    let target = first.map(|series| &series.traffic.target);
    record.traffic.values().filter(move |series| Some(&series.traffic.target) == target)
}

/// The parts of `window` in which the agent was outside every fault. The scenario's judge checks for gaps.
fn outside_faults<'a>(
    record: &'a Record,
    series: &'a Series,
    window: &Window,
) -> Vec<ProbeWindow<'a>> {
    let Window { during, disturbed } = window;
    let stopped = record.ended.as_ref().map(|ended| ended.traffic_until);
    let part = |time: &Range<Millis>| {
        let time = time.start.max(during.start)..time.end.min(during.end);
        let one = ProbeWindow::new(record, series, time.clone(), *disturbed);
        let one = if time.start == during.start { one.carry() } else { one }.trim();
        let one = if Some(time.end) == stopped { one } else { one.cut() };
        let one = ProbeWindow { is_cut_short: time.end < during.end, ..one };
        (!time.is_empty() && one.count() > 0).then_some(one)
    };
    let all = inside::outside(record, series);
    let near = &all[all.partition_point(|time| time.end <= during.start)..];
    near.iter().take_while(|time| time.start < during.end).filter_map(part).collect()
}

/// A time after its window in which a claim must still hold.
pub(crate) struct Period {
    pub window: Window,
    /// True if the period begins with a heal. Otherwise it is the check's window, extended over later steps.
    pub is_heal: bool,
}

/// A claim lasts until the next fault, or until the window of its target's next check opens.
pub(crate) fn periods(record: &Record, traffic: &[usize], window: &Window) -> Vec<Period> {
    let closed = window.during.end;
    let own = Vec::from_iter(of_target(record, traffic).map(|series| series.traffic.id));
    // Events are in time order, so a search spares a long scenario from taking quadratic time.
    let over = record.steps.partition_point(|ran| ran.ended.is_some_and(|at| at < closed));
    let check = record
        .windows_from(over)
        .find(|(its, other)| other.during.end > closed && its.iter().any(|id| own.contains(id)));
    let fault = record.faults.get(record.faults.partition_point(|fault| fault.started < closed));
    // A set-up can follow a check only before the first fault.
    let is_calm = record.faults.first().is_none_or(|first| first.started >= closed);
    let steps = record.steps.iter().zip(&record.info.steps).take_while(|_| is_calm);
    let set_ups = steps.filter(|(_, info)| info.kind == StepKind::SetUp);
    let set_ups = set_ups.filter_map(|(ran, _)| ran.started.filter(|at| *at >= closed));
    let stopped = record.ended.as_ref().map_or(record.during.end, |ended| ended.traffic_until);
    let ends = set_ups
        .chain(check.map(|(_, next)| next.during.start))
        .chain(fault.map(|next| next.started));
    let end = ends.fold(stopped, Millis::min);

    let heals =
        record.heals_from(closed).iter().map(|heal| heal.started).take_while(|at| *at < end);
    let heals = Vec::from_iter(heals.filter(|at| *at > window.disturbed));
    let until = |heal: usize| heals.get(heal).copied().unwrap_or(end);
    let longer = Window { during: window.during.start..until(0), ..*window };
    let longer = (until(0) > closed).then_some(Period { window: longer, is_heal: false });
    let of_heal = |(index, &at): (usize, &Millis)| Period {
        window: Window { during: at..until(index + 1), disturbed: at },
        is_heal: true,
    };
    longer.into_iter().chain(heals.iter().enumerate().map(of_heal)).collect()
}

pub(crate) fn in_period<'a>(
    record: &'a Record,
    traffic: &[usize],
    period: &Period,
) -> Vec<ProbeWindow<'a>> {
    let each = of_target(record, traffic);
    each.flat_map(|series| outside_faults(record, series, &period.window)).collect()
}

/// Judges a claim in the periods after its window. Returns `None` if it held.
pub(crate) fn later(
    record: &Record,
    traffic: &[usize],
    window: &Window,
    judge: impl Fn(&ProbeWindow) -> Judgement,
) -> Option<Judgement> {
    let each = periods(record, traffic, window).into_iter().map(|period| {
        let Judgement { verdict, detail, .. } =
            Judgement::worst(in_period(record, traffic, &period).iter().map(&judge));
        let Range { start, end } = period.window.during;
        let when = match period.is_heal {
            true => format!("during the heal that began at {}", moment(record, start)),
            false => format!("by {}, after its window had closed", moment(record, end)),
        };
        // A check that never ran might have taken this time into its own window, under another bound.
        let mut steps = record.info.steps.iter().enumerate();
        let is_unsure = period.is_heal
            && verdict == Verdict::Fail
            && steps.any(|(step, info)| info.kind.is_check() && !record.is_checked(step));
        let verdict = if is_unsure { verdict.min(Verdict::Inconclusive) } else { verdict };
        let how = if verdict == Verdict::Fail { "it broke" } else { "it may have broken" };
        Judgement { verdict, ..Judgement::inconclusive(format!("{how} {when}: {detail}")) }
    });
    Some(Judgement::worst(each)).filter(|found| found.verdict != Verdict::Pass)
}

/// All the probes that a check judges. Empty unless it checks availability or latency.
pub(crate) fn by<'a>(record: &'a Record, check: &Check) -> Vec<ProbeWindow<'a>> {
    let (traffic, window, lasts) = match check {
        Check::Availability { claim, traffic, window } => (traffic, window, !claim.expects_harm()),
        Check::Latency { traffic, window, .. } => (traffic, window, true),
        _ => return Vec::new(),
    };
    let mut all = in_window(record, traffic, window).unwrap_or_default();
    if lasts {
        let periods = periods(record, traffic, window);
        all.extend(periods.iter().flat_map(|period| in_period(record, traffic, period)));
    }
    all
}
