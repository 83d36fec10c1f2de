//! What each target's clients saw over a whole scenario.

use std::collections::BTreeMap;
use std::ops::{Add, Range};

use indexmap::IndexMap;

use super::outage::Outages;
use super::stretch::{Disturbances, stretch};
use super::{ClientResult, Stretch, TargetResult, Totals, Writes, inside, watched, words};
use crate::model::checks::durability::{self, tallies};
use crate::model::checks::lag;
use crate::model::checks::latency::{self, Percentiles};
use crate::model::history::{Millis, Record, Series};

pub(crate) const ALWAYS: Range<Millis> = Millis::MIN..Millis::MAX;

pub(crate) fn targets(record: &Record) -> IndexMap<String, TargetResult> {
    let mut targets = IndexMap::<_, TargetResult>::new();
    let (mut judged, disturbances) = (BTreeMap::<_, Vec<_>>::new(), &Disturbances::of(record));
    for one in record.checks().flat_map(|check| watched::by(record, check)) {
        let from = one.series.timetable.count_before(one.during.start);
        judged.entry(one.series.traffic.id).or_default().push(from..one.due.end);
    }
    for series in record.traffic.values() {
        let parts = heard(record, series);
        // Ignore what a rejoined client saw before its heal ended.
        let first = parts.first().filter(|_| series.traffic.rejoined).map_or(0, |part| part.start);
        let whole = client(record, disturbances, series, &(first..u64::MAX));
        let counted = if parts.first() == Some(&(first..u64::MAX)) {
            whole.totals
        } else {
            let each = parts.iter().map(|part| totals(record, disturbances, series, part).0);
            Totals { writes: whole.totals.writes, ..each.fold(Totals::default(), add) }
        };
        let target = targets.entry(series.traffic.target.clone()).or_default();
        target.totals = add(target.totals, counted);
        target.unjudged +=
            unjudged(series, &parts, judged.remove(&series.traffic.id).unwrap_or_default());
        target.clients.push(whole);
    }
    for (name, target) in &mut targets {
        let mut checked = record.windows().flat_map(|(traffic, _)| traffic);
        target.unchecked = !checked.any(|id| target.clients.iter().any(|one| one.traffic == *id));
        target.latency_ms = Percentiles::of(latency::of_target(record, name).collect());
        let lags = lag::of_target(record, name).into_iter();
        let lags_us = lags.map(|(_, ms)| ms.saturating_mul(1000).clamp(0, u32::MAX.into()) as u32);
        target.lag_ms = Percentiles::of(lags_us.collect());
    }
    targets
}

/// Counts the failures in `parts` that no check `judged`.
fn unjudged(series: &Series, parts: &[Range<u64>], mut judged: Vec<Range<u64>>) -> u64 {
    judged.sort_by_key(|due| due.start);
    let mut judged = judged.into_iter().peekable();
    let outside = parts.iter().flat_map(|part| series.failures(part)).filter(|failed| {
        while judged.next_if(|due| due.end <= failed.number).is_some() {}
        judged.peek().is_none_or(|due| due.start > failed.number)
    });
    outside.count() as u64
}

/// The probes that count towards the target's figures: those made outside every fault. If a fault later hits
/// the agent, they end with the last window in which the agent was judged.
pub(crate) fn heard(record: &Record, series: &Series) -> Vec<Range<u64>> {
    let own = record.windows().filter(|(traffic, _)| traffic.contains(&series.traffic.id));
    let mut ends = Vec::from_iter(
        own.map(|(_, window)| (window.during.end, series.due_in(&window.during).end)),
    );
    ends.sort_unstable();
    let part = |time: &Range<Millis>| {
        let first = series.timetable.count_before(time.start);
        let last =
            ends[..ends.partition_point(|(end, _)| *end <= time.end)].last().map(|(_, due)| *due);
        first..if time.end == Millis::MAX { u64::MAX } else { last.unwrap_or(0).max(first) }
    };
    inside::outside(record, series).iter().map(part).collect()
}

fn add(a: Totals, b: Totals) -> Totals {
    let writes = a.writes.into_iter().chain(b.writes).reduce(|a, b| Writes {
        acknowledged: a.acknowledged + b.acknowledged,
        unknown: a.unknown + b.unknown,
        checked: a.checked + b.checked,
        applied_anyway: a.applied_anyway.into_iter().chain(b.applied_anyway).reduce(Add::add),
        applied_twice: a.applied_twice.into_iter().chain(b.applied_twice).reduce(Add::add),
        lost: match (a.lost, b.lost) {
            (Some(a), Some(b)) => Some(a + b),
            // A partial read-back can prove a loss, but cannot prove that nothing was lost.
            (a, b) => a.or(b).filter(|lost| *lost > 0),
        },
    });
    Totals {
        probes: a.probes + b.probes,
        failed: a.failed + b.failed,
        down_ms: a.down_ms.max(b.down_ms),
        degraded_ms: a.degraded_ms.max(b.degraded_ms),
        recovery_ms: a.recovery_ms.max(b.recovery_ms),
        still_failing: a.still_failing || b.still_failing,
        writes,
    }
}

/// The figures of these probes, but for those of writes, and their stretches of failures.
fn totals(
    record: &Record,
    disturbances: &Disturbances,
    series: &Series,
    numbers: &Range<u64>,
) -> (Totals, Vec<Stretch>) {
    let outages = Outages::among(series, numbers);
    let stretches: Vec<_> = outages
        .stretches()
        .map(|group| stretch((record, disturbances), series, &outages, group))
        .collect();
    let end = series.spans().last().map(|span| span.end.min(numbers.end));
    let totals = Totals {
        probes: series.recorded(numbers),
        failed: series.failures(numbers).len() as u64,
        down_ms: stretches.iter().map(|stretch| stretch.down_ms).sum(),
        degraded_ms: stretches.iter().map(|stretch| stretch.degraded_ms).sum(),
        recovery_ms: recovery(&disturbances.starts, &stretches),
        still_failing: stretches.last().zip(end).is_some_and(|(last, end)| {
            // Between the failures of a degraded target, a few successes prove nothing.
            let served = series.timetable.due(end) - last.end_ms;
            served == 0 || (served < 1000 && last.degraded_ms > 0)
        }),
        writes: None,
    };
    (totals, stretches)
}

fn client(
    record: &Record,
    disturbances: &Disturbances,
    series: &Series,
    numbers: &Range<u64>,
) -> ClientResult {
    let (traffic, (mut totals, stretches)) =
        (&series.traffic, totals(record, disturbances, series, numbers));
    totals.writes = durability::writes(series).then(|| writes(record, series));
    let settings = [
        format!("{}, {} a second", words::work(traffic), traffic.schedule.rate),
        format!("timeout {}", words::span(traffic.timeout_ms.into())),
        traffic.client.clone(),
    ];
    let worst = tallies(record, series).max_by_key(|tally| tally.lost);
    ClientResult {
        name: words::client(record, traffic),
        traffic: traffic.id,
        node: traffic.node.clone(),
        zone: traffic.zone.clone(),
        settings: words::list(settings.iter().filter(|setting| !setting.is_empty()), ", "),
        totals,
        stretches,
        inside_fault: inside::since(record, traffic).is_some(),
        rejoined: traffic.rejoined,
        lost_between_ms: worst.and_then(|tally| tally.lost_during),
        latency_ms: Percentiles::of(latency::of_successes(series, Series::ALL).collect()),
    }
}

fn writes(record: &Record, series: &Series) -> Writes {
    let tallies: Vec<_> = tallies(record, series).collect();
    let failures = series.failures(&Series::ALL);
    let own = record.read_backs().flatten().filter(|one| one.traffic == series.traffic.id);
    Writes {
        acknowledged: series.recorded(&Series::ALL) - failures.len() as u64,
        unknown: failures.iter().filter(|failed| failed.unknown).count() as u64,
        checked: tallies.iter().map(|tally| tally.acknowledged).max().unwrap_or(0),
        lost: tallies.iter().map(|tally| tally.lost).max(),
        applied_anyway: tallies.iter().filter_map(|tally| tally.applied_anyway).max(),
        applied_twice: own.filter_map(|one| Some(one.repeats.as_ref()?.times.len() as u64)).max(),
    }
}

/// Failures that outlast a later heal are still attributed to the fault that began them.
fn recovery(starts: &[Millis], stretches: &[Stretch]) -> Option<Millis> {
    starts.first()?;
    let each = stretches.iter().map(|stretch| {
        let latest = starts.partition_point(|at| *at <= stretch.start_ms).saturating_sub(1);
        stretch.end_ms.saturating_sub(starts[latest])
    });
    Some(each.fold(0, Millis::max))
}
