//! One stretch of failures, with the cluster's changes that bear on it.

use std::ops::Range;

use super::outage::{Outage, Outages};
use super::target::ALWAYS;
use super::{Happening, Stretch};
use crate::model::checks::availability::commonest_error;
use crate::model::history::{Change, ChangeKind, FaultRecord, Millis, Record, Series};

/// A change reaches clients a moment after the watch has seen it.
const TAKES_EFFECT: Millis = 3000;
/// The watch can also see a change after the clients do.
const SEEN_LATE: Millis = 1000;
/// The delay in seeing an election: a poll every 1 to 3 s, then a fetch. Stretches are further apart.
const POLLED_LATE: Millis = 4000;
/// A zone's loss makes dozens of changes, which would bury the few that explain a stretch.
const TELLING: usize = 6;
/// The least [`weight`] of a change to a node or to the target itself.
const OWN: u8 = 2;

pub(super) fn stretch(
    record: &Record,
    series: &Series,
    outages: &Outages,
    group: &[Outage],
) -> Stretch {
    let (first, last) = (&group[0], &group[group.len() - 1]);
    let (start_ms, end_ms) = (first.during.start, last.during.end);
    let numbers = first.probes.start..last.probes.end;
    let failures = series.failures(&numbers);
    let times = outages.times_of(group, &ALWAYS);

    let target = &series.traffic.target;
    let changes = meanwhile(record, target, &(start_ms..end_ms));
    let cure = cure(&changes, target, &(start_ms..end_ms), outages.is_down(last));
    let mut drop_partial_pass = changes.clone();
    drop_partial_pass
        .sort_by_key(|one| std::cmp::Reverse((Some(*one) == cure, weight(&one.1, target))));
    if changes.iter().any(|(_, change)| concerns(change, target)) {
        drop_partial_pass.retain(|(_, change)| weight(change, target) >= OWN);
    }
    drop_partial_pass.truncate(TELLING);
    // A member that comes back can force an election, so a heal that is under way may be the cause.
    let earlier =
        record.heals.iter().rfind(|heal| heal.started < start_ms && !heal.faults.is_empty());
    let under_way = earlier.filter(|heal| record.healed(heal).is_none_or(|at| start_ms < at));
    let later = record.heals.iter().filter(|heal| (start_ms..end_ms).contains(&heal.started));
    let heals = under_way.into_iter().chain(later);
    let mut happenings: Vec<_> = (drop_partial_pass.iter())
        .map(|(at, change)| Happening { at_ms: *at, text: change.text.clone() })
        .chain(heals.map(|heal| Happening { at_ms: heal.started, text: "the heal began".into() }))
        .collect();
    happenings.sort_by_key(|happening| happening.at_ms);

    Stretch {
        start_ms,
        end_ms,
        probes: series.recorded(&numbers),
        failed: failures.len() as u64,
        down_ms: times.down,
        degraded_ms: times.degraded,
        error: commonest_error(series, failures).unwrap_or_default().to_owned(),
        until: cure.map(|(_, change)| change.text.clone()),
        changes: happenings,
        other_changes: changes.len() - drop_partial_pass.len(),
        faults: (0..record.faults.len())
            .filter(|index| stood(record, &record.faults[*index], start_ms..end_ms))
            .collect(),
    }
}

/// Whether a fault was active during these failures. A one-off fault counts until just after it ends.
fn stood(record: &Record, one: &FaultRecord, during: Range<Millis>) -> bool {
    let ended = one.step.and_then(|step| record.steps.get(step)?.ended).max(one.reacted);
    let over = if one.fault.lasts() {
        one.healed
    } else {
        ended.map(|at| at.saturating_add(TAKES_EFFECT))
    };
    matches!(one.confirmed, Some((true, _)))
        && one.started < during.end
        && over.is_none_or(|over| during.start < over)
}

/// The changes of that time, and the target's elections that were seen soon after.
fn meanwhile<'a>(
    record: &'a Record,
    target: &str,
    during: &Range<Millis>,
) -> Vec<&'a (Millis, Change)> {
    let from = |at: Millis| record.changes.partition_point(|(earlier, _)| *earlier < at);
    let [watched, polled] =
        [SEEN_LATE, POLLED_LATE].map(|late| from(during.end.saturating_add(late)));
    let elections = record.changes[watched..polled]
        .iter()
        .filter(|(_, change)| change.kind == ChangeKind::LeaderElected && concerns(change, target));
    let first = from(during.start.saturating_sub(SEEN_LATE));
    record.changes[first..watched].iter().chain(elections).collect()
}

/// The history does not say which pods serve a target, but they usually bear its name.
pub(crate) fn bears_name(object: &str, target: &str) -> bool {
    object.rsplit('/').next().is_some_and(|name| name.contains(target))
}

fn concerns(change: &Change, target: &str) -> bool {
    bears_name(&change.object, target)
}

/// How much a change explains of this target's failures.
fn weight(change: &Change, target: &str) -> u8 {
    use ChangeKind::*;
    match (change.kind, concerns(change, target)) {
        (LeaderElected | EndpointRemoved | EndpointAdded | PodPending, true) => 4,
        (NodeUnready | NodeReady, _) => 3,
        (PodUnready | PodReady | PodDeleted, true) => OWN,
        (LeaderElected | EndpointRemoved | EndpointAdded | PodPending, false) => 1,
        (PodUnready | PodReady | PodDeleted, false) => 0,
    }
}

/// The change to the target that most likely ended the failures: the one closest to their end.
fn cure<'a>(
    changes: &[&'a (Millis, Change)],
    target: &str,
    during: &Range<Millis>,
    ended_down: bool,
) -> Option<&'a (Millis, Change)> {
    let cures = changes.iter().copied().filter(|(at, change)| {
        let can_cure = match change.kind {
            ChangeKind::EndpointAdded | ChangeKind::LeaderElected => true,
            // Removing an endpoint steers clients away from a dead pod, but cannot revive a dead target.
            ChangeKind::EndpointRemoved => !ended_down,
            _ => false,
        };
        can_cure
            && concerns(change, target)
            && *at > during.start
            && during.end - at <= TAKES_EFFECT
    });
    cures.min_by_key(|(at, _)| at.abs_diff(during.end))
}
