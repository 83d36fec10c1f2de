//! What clients saw in a window, held against a claim.

use std::collections::BTreeMap;
use std::ops::Range;

use super::down::{Class, LOWEST_RATE};
use super::outage::{NEAR, Outages};
use super::words::{client, span};
use super::{Judgement, Verdict, inside};
use crate::history::{Availability, Failed, Millis, Record, Schedule, Series, Window};
use crate::text::count;

/// Ends the detail of a bound that the window was too short to decide.
pub(crate) const UNFINISHED: &str =
    "and still failing as the window closed: keep it open longer to learn the total";
/// A target has recovered only once it has served for this long.
const SETTLED: Millis = 10_000;

/// Judges whether the stack was healthy before the fault: each traffic that had begun has probes in
/// this time, and every one of them succeeded. An agent that an earlier fault has hit has no say.
pub fn baseline(record: &Record, during: &Range<Millis>) -> Judgement {
    let begun = record.traffic.values().filter(|series| series.traffic.schedule.start < during.end);
    let outside = |series: &&Series| {
        inside::since(record, &series.traffic).is_none_or(|hit| hit >= during.end)
    };
    let begun: Vec<_> = begun.collect();
    let witnesses = begun.iter().copied().filter(outside);
    if !begun.is_empty() && witnesses.clone().next().is_none() {
        return Judgement::inconclusive("no agent outside an earlier fault saw the stack healthy");
    }
    Judgement::worst(witnesses.map(|series| {
        let name = client(record, &series.traffic);
        let due = series.due_in(during);
        let failures = series.failures(&due);
        if let Some(error) = commonest_error(series, failures) {
            let (failed, all) = (failures.len(), series.recorded(&due));
            return Judgement::inconclusive(format!(
                "{name} was failing before the fault, {failed} of {all} probes: {error}"
            ));
        }
        gap(&name, series, &due, "before the fault").unwrap_or(Judgement::of(true, ""))
    }))
}

pub(super) fn check(
    record: &Record,
    claim: Availability,
    traffic: &[usize],
    window: &Window,
    down_is_bounded: bool,
) -> Judgement {
    let witnesses = match witnesses(record, traffic, window) {
        Ok(witnesses) => witnesses,
        Err(doubt) => return doubt,
    };
    let mut each = Vec::new();
    for (name, series) in witnesses {
        let mut peers = traffic.iter().filter_map(|id| record.traffic.get(id));
        let is_backed = series.traffic.schedule.rate < LOWEST_RATE
            && peers.any(|Series { traffic: peer, .. }| {
                peer.operation == series.traffic.operation && peer.schedule.rate >= LOWEST_RATE
            });
        each.push(one(&name, series, claim, window, Company { down_is_bounded, is_backed }));
    }
    let any_suffices = matches!(
        claim,
        Availability::GoesDown | Availability::IsDegraded | Availability::DoesNotRecoverWithin(_)
    );
    if any_suffices && each.iter().any(|one| one.verdict == Verdict::Pass) {
        each.retain(|one| one.verdict == Verdict::Pass);
    }
    Judgement::worst(each)
}

/// These traffics with their names, if there are any and each has recorded the whole window.
pub(super) fn witnesses<'a>(
    record: &'a Record,
    traffic: &[usize],
    window: &Window,
) -> Result<Vec<(String, &'a Series)>, Judgement> {
    if traffic.is_empty() {
        return Err(Judgement::inconclusive("no agent outside the fault was probing the target"));
    }
    let witness = |id| {
        let Some(series) = record.traffic.get(id) else {
            return Err(Judgement::inconclusive(format!("traffic {id} never started")));
        };
        let name = client(record, &series.traffic);
        if series.traffic.schedule.start > window.during.start {
            let late = format!("probes of {name} began after the window opened");
            return Err(Judgement::inconclusive(late));
        }
        gap(&name, series, &series.due_in(&window.during), "in the window")
            .map_or(Ok((name, series)), Err)
    };
    traffic.iter().map(witness).collect()
}

/// Whether `part` is at least this percentage of `whole`, and the percentage that it is.
pub(super) fn reaches(part: u64, whole: u64, percent: f64) -> (bool, f64) {
    // In whole billionths, since 99.9 times 1000 is more than 99900 in floating point.
    let share = u128::from(part) * 1_000_000_000 / u128::from(whole);
    (share as f64 >= (percent * 1e7).round(), (share / 10_000) as f64 / 1000.0)
}

/// Says so if none of these probes was due, or if some were not recorded.
pub(super) fn gap(name: &str, series: &Series, due: &Range<u64>, when: &str) -> Option<Judgement> {
    let detail = match (series.missing(due), due.end - due.start) {
        (_, 0) => format!("{name} had no probe {when}"),
        (0, _) => return None,
        (missing, all) => {
            format!("the record of {name} lacks {missing} of {} {when}", count(all, "probe"))
        }
    };
    Some(Judgement::inconclusive(detail))
}

/// What other checks and agents do for one traffic's verdict.
#[derive(Clone, Copy)]
struct Company {
    /// Another check of the row limits the down time.
    down_is_bounded: bool,
    /// It is too slow to tell short outages, and another agent is not.
    is_backed: bool,
}

/// Judges a traffic that has probes in the window, all of them recorded.
fn one(
    name: &str,
    series: &Series,
    claim: Availability,
    window: &Window,
    Company { down_is_bounded, is_backed }: Company,
) -> Judgement {
    let Window { during, disturbed } = window;
    let due = series.due_in(during);
    let failures = series.failures(&due);
    let (probes, failed) = (due.end - due.start, failures.len() as u64);
    let outages = Outages::around(series, during);
    let times = outages.times(during);
    let (down, degraded) = (span(times.down), span(times.degraded));
    let figures = format!("{name} down {down}, degraded {degraded}, {failed} of {probes} failed");
    let with = |remark: &str| format!("{figures}, {remark}");

    let last_failure = failures.last().map(|last| series.traffic.schedule.due(last.number));
    let failed_in_last = |ms| last_failure.is_some_and(|at| during.end.saturating_sub(at) <= ms);
    let last_outage = outages.all.iter().rfind(|outage| outage.probes.start < due.end);
    // An outage that the window cuts short could go on for ever, so no bound on it is proven.
    let still_down = last_outage.is_some_and(|outage| {
        let unended = series.missing(&(outage.probes.end..outage.probes.end.saturating_add(1))) > 0;
        outage.probes.end >= due.end && (outages.is_down(outage) || unended)
    });
    let still_degraded =
        failed_in_last(NEAR) && last_outage.is_some_and(|last| !outages.is_down(last));
    let rate = series.traffic.schedule.rate;
    let unclear = !is_backed
        && outages.all.iter().any(|outage| {
            let in_window = outage.probes.start < due.end && outage.probes.end > due.start;
            in_window && (rate < LOWEST_RATE || outages.class(outage) == Class::Unclear)
        });
    let too_slow = || {
        Judgement::inconclusive(with(&format!(
            "and {} a second cannot tell whether it went down: raise the target's `rate`",
            count(rate, "probe")
        )))
    };
    let bounded = |time, limit, unfinished| match time <= limit {
        true if unfinished => Judgement::inconclusive(with(UNFINISHED)),
        holds => Judgement::of(holds, &figures),
    };

    match claim {
        Availability::NeverFails => Judgement::of(failed == 0, figures),
        Availability::KeepsServing if times.down == 0 && failed_in_last(SETTLED) => {
            Judgement::of(false, with("and still failing in the window's last 10 s"))
        }
        Availability::KeepsServing | Availability::GoesDown if times.down == 0 && unclear => {
            too_slow()
        }
        Availability::KeepsServing => Judgement::of(times.down == 0, figures),
        // Any of its failures may have been down time.
        Availability::DownAtMost(limit)
            if unclear && times.down <= limit && failed_for(failed, rate) > limit =>
        {
            too_slow()
        }
        Availability::DownAtMost(limit) => bounded(times.down, limit, still_down),
        Availability::DegradedAtMost(limit) if down_is_bounded => {
            bounded(times.degraded, limit, still_degraded)
        }
        Availability::DegradedAtMost(limit)
            if times.degraded <= limit && times.degraded + times.down > limit =>
        {
            Judgement::of(false, with("and down time counts as degraded"))
        }
        Availability::DegradedAtMost(limit) => {
            bounded(times.degraded + times.down, limit, failed_in_last(NEAR))
        }
        Availability::RecoversWithin(limit) | Availability::DoesNotRecoverWithin(limit) => {
            let expected = matches!(claim, Availability::RecoversWithin(_));
            let watched = during.end.saturating_sub(*disturbed);
            if watched < limit.saturating_add(SETTLED) {
                let (watched, needed) = (span(watched), span(limit.saturating_add(SETTLED)));
                return Judgement::inconclusive(with(&format!(
                    "watched for {watched} of {needed}"
                )));
            }
            match last_failure.map(|at| at.saturating_sub(*disturbed)).filter(|after| *after >= 0) {
                None => Judgement::of(expected, figures),
                Some(after) => Judgement::of(
                    (after <= limit) == expected,
                    with(&format!("the last after {}", span(after))),
                ),
            }
        }
        Availability::AtLeast(percent) => {
            let (holds, shown) = reaches(probes - failed, probes, percent);
            Judgement::of(holds, with(&format!("{shown}% available")))
        }
        Availability::GoesDown => Judgement::of(times.down > 0, figures),
        Availability::IsDegraded => Judgement::of(times.degraded > 0, figures),
    }
}

/// The time that so many failed probes stand for.
fn failed_for(probes: u64, rate: u32) -> Millis {
    Schedule { start: 0, rate }.due(probes)
}

/// The error that most of these failures had.
pub(super) fn commonest_error<'a>(series: &'a Series, failures: &[Failed]) -> Option<&'a str> {
    let mut counts = BTreeMap::<_, u64>::new();
    for failed in failures {
        *counts.entry(series.error(failed)).or_default() += 1;
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(error, _)| error)
}
