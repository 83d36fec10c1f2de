//! Judges availability from the probes in a window.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Window;
use crate::model::history::{Failed, Millis, Record, Series};
use crate::model::judge::down::Class;
use crate::model::judge::outage::{NEAR, Outages};
use crate::model::judge::watched::{self, ProbeWindow};
use crate::model::judge::words::{client, span};
use crate::model::judge::{Judgement, Verdict, inside};
use crate::model::text::count;

/// What clients of a target should have seen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Availability {
    NeverFails,
    KeepsServing,
    DownAtMost(Millis),
    DegradedAtMost(Millis),
    RecoversWithin(Millis),
    /// A percentage of probes.
    AtLeast(f64),
    GoesDown,
    IsDegraded,
    DoesNotRecoverWithin(Millis),
}

impl Availability {
    /// Whether it puts a limit on the down time.
    pub fn bounds_down_time(self) -> bool {
        matches!(self, Self::DownAtMost(_) | Self::KeepsServing | Self::NeverFails)
    }

    /// Whether it says that clients were hurt.
    pub fn expects_harm(self) -> bool {
        matches!(self, Self::GoesDown | Self::IsDegraded | Self::DoesNotRecoverWithin(_))
    }
}

/// A target has recovered only once it has served for this long.
pub(crate) const SETTLED: Millis = 10_000;

/// Judges whether the stack was healthy before the fault: all traffic that had started must have probes in
/// `during`, and all must have succeeded. Agents inside an earlier fault are ignored.
pub fn baseline(record: &Record, during: &Range<Millis>) -> Judgement {
    let begun = record.traffic.values().filter(|series| series.traffic.schedule.start < during.end);
    let outside = |series: &&Series| inside::is_outside(record, series, during);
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
    let all = match watched::in_window(record, traffic, window) {
        Ok(all) => all,
        Err(doubt) => return doubt,
    };
    let judge = |watched: &ProbeWindow| one(watched, claim, down_is_bounded);
    if !claim.expects_harm() {
        return Judgement::worst(all.iter().map(judge).zip(&all).filter_map(drop_partial_pass));
    }
    // One agent is enough to prove harm. An agent that saw only part of the window cannot disprove it.
    let shown = Vec::from_iter(all.iter().map(judge).filter(|one| one.verdict == Verdict::Pass));
    match shown.is_empty() {
        true => Judgement::worst(all.iter().filter(|one| one.is_whole).map(judge)),
        false => Judgement::worst(shown),
    }
}

/// Whether the window so far breaks the claim, so that it would still be broken if the window were longer.
/// Later probes can move the edge of an outage, so a time must be well past its bound.
pub fn is_broken_for_good(
    record: &Record,
    claim: Availability,
    traffic: &[usize],
    window: &Window,
) -> bool {
    const MARGIN: Millis = 2000;
    let looser = match claim {
        Availability::NeverFails | Availability::RecoversWithin(_) => claim,
        Availability::KeepsServing => Availability::DownAtMost(MARGIN),
        Availability::DownAtMost(limit) => Availability::DownAtMost(limit.saturating_add(MARGIN)),
        Availability::DegradedAtMost(limit) => {
            Availability::DegradedAtMost(limit.saturating_add(NEAR))
        }
        Availability::AtLeast(_)
        | Availability::GoesDown
        | Availability::IsDegraded
        | Availability::DoesNotRecoverWithin(_) => return false,
    };
    [looser, claim]
        .into_iter()
        .all(|claim| check(record, claim, traffic, window, true).verdict == Verdict::Fail)
}

/// Drops a passing judgement if its agent saw only part of the window.
pub(crate) fn drop_partial_pass((found, watched): (Judgement, &ProbeWindow)) -> Option<Judgement> {
    (watched.is_whole || found.verdict != Verdict::Pass).then_some(found)
}

/// Returns an inconclusive judgement if `due` is empty or some of its probes were not recorded.
pub(crate) fn gap(name: &str, series: &Series, due: &Range<u64>, when: &str) -> Option<Judgement> {
    let detail = match (series.missing(due), due.end - due.start) {
        (_, 0) => format!("{name} had no probe {when}"),
        (0, _) => return None,
        (missing, all) => {
            format!("the record of {name} lacks {missing} of {} {when}", count(all, "probe"))
        }
    };
    Some(Judgement::inconclusive(detail))
}

/// Judges one traffic. With `down_is_bounded`, another check of the row limits the down time.
///
/// A partial window can end at any moment, so only the failures that it contains can break a claim.
pub(crate) fn one(watched: &ProbeWindow, claim: Availability, down_is_bounded: bool) -> Judgement {
    let ProbeWindow { name, series, during, disturbed, due, is_whole, .. } = watched;
    let (probes, failed) = (watched.count(), watched.failures().count());
    let outages = Outages::around(series, during);
    let times = outages.times(during);
    let (down, degraded) = (span(times.down), span(times.degraded));
    let figures = format!("{name} down {down}, degraded {degraded}, {failed} of {probes} failed");
    let with = |remark: &str| format!("{figures}, {remark}");

    let last_failure = watched.failures().next_back().map(|last| series.timetable.due(last.number));
    let failed_in_last = |ms| last_failure.is_some_and(|at| during.end.saturating_sub(at) <= ms);
    let last_outage = outages.all.iter().rfind(|outage| outage.probes.start < due.end);
    // An outage that the window cuts short could go on for ever, so no bound on it is proven.
    let still_down = last_outage.is_some_and(|outage| {
        let unended = series.missing(&(outage.probes.end..outage.probes.end.saturating_add(1))) > 0;
        outage.probes.end >= due.end && (outages.is_down(outage) || unended)
    });
    let still_degraded =
        failed_in_last(NEAR) && last_outage.is_some_and(|last| !outages.is_down(last));
    let is_unsettled = if *is_whole {
        failed_in_last(SETTLED)
    } else {
        let last = outages.stretches().filter(|one| one[0].probes.start < due.end).last();
        !watched.is_cut_short
            && failed_in_last(2000)
            && last.is_some_and(|one| outages.times_of(one, during).degraded >= SETTLED)
    };
    let unclear = outages.all.iter().filter(|outage| {
        let overlaps = outage.during.start < during.end && outage.during.end > during.start;
        overlaps && outages.class(outage) == Class::Unclear
    });
    // An unclear outage may have begun just after the previous probe.
    let unclear = Vec::from_iter(unclear.map(|outage| {
        let before = series.timetable.due(outage.probes.start.saturating_sub(1));
        (series.timetable.rate_at(outage.probes.start), outage.during.end - before)
    }));
    let too_slow = || {
        Judgement::inconclusive(with(&format!(
            "and {} a second cannot tell whether it went down: raise the target's `rate`",
            count(unclear[0].0, "probe")
        )))
    };
    let may_be_down = times.down + unclear.iter().map(|(_, length)| length).sum::<Millis>();
    let bounded = |time, limit, unfinished: bool| match time <= limit {
        true if unfinished && *is_whole => Judgement {
            undecided_bound: Some(limit),
            ..Judgement::inconclusive(with(
                "and still failing as the window closed: keep it open longer to learn the total",
            ))
        },
        holds => Judgement::of(holds, &figures),
    };

    match claim {
        Availability::NeverFails => Judgement::of(failed == 0, figures),
        Availability::KeepsServing if times.down == 0 && is_unsettled => {
            Judgement::of(false, with("and still failing in the window's last 10 s"))
        }
        Availability::KeepsServing | Availability::GoesDown
            if times.down == 0 && may_be_down > 0 =>
        {
            too_slow()
        }
        Availability::KeepsServing => Judgement::of(times.down == 0, figures),
        Availability::DownAtMost(limit) if times.down <= limit && may_be_down > limit.max(0) => {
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
            let after = last_failure.map(|at| at.saturating_sub(*disturbed));
            // No later probe can make up for a failure past the limit.
            let is_late = expected && after > Some(limit);
            if *is_whole && !is_late && watched < limit.saturating_add(SETTLED) {
                let (watched, needed) = (span(watched), span(limit.saturating_add(SETTLED)));
                return Judgement::inconclusive(with(&format!(
                    "watched for {watched} of {needed}"
                )));
            }
            match after.filter(|after| *after >= 0) {
                None => Judgement::of(expected, figures),
                Some(after) => Judgement::of(
                    (after <= limit) == expected,
                    with(&format!("the last after {}", span(after))),
                ),
            }
        }
        Availability::AtLeast(percent) => {
            let (holds, shown) = watched.share(percent, |number, _| !series.has_failed(number));
            Judgement::of(holds, with(&format!("{shown}% available")))
        }
        Availability::GoesDown => Judgement::of(times.down > 0, figures),
        Availability::IsDegraded => Judgement::of(times.degraded > 0, figures),
    }
}

/// The most common error among these failures.
pub(crate) fn commonest_error<'a>(series: &'a Series, failures: &[Failed]) -> Option<&'a str> {
    let mut counts = BTreeMap::<_, u64>::new();
    for failed in failures {
        *counts.entry(series.error(failed)).or_default() += 1;
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(error, _)| error)
}
