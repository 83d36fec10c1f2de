//! One stretch of failures, with the cluster's changes that bear on it.

use std::collections::BTreeSet;
use std::ops::Range;

use super::outage::{Outage, Outages};
use super::target::ALWAYS;
use super::{Happening, Stretch};
use crate::model::checks::availability::commonest_error;
use crate::model::history::{Change, ChangeKind, FaultRecord, Millis, Peer, Record, Series};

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

/// When a scenario's faults and heals took place, worked out once for all its stretches.
pub(super) struct Disturbances {
    /// The start of every fault and heal, ascending.
    pub starts: Vec<Millis>,
    /// For each fault, the time by which it and all earlier ones were over.
    all_over: Vec<Millis>,
}

impl Disturbances {
    pub fn of(record: &Record) -> Self {
        let faults = record.faults.iter().map(|fault| fault.started);
        let mut starts = Vec::from_iter(faults.chain(record.heals.iter().map(|heal| heal.started)));
        starts.sort_unstable();
        let all_over = record.faults.iter().scan(Millis::MIN, |latest, one| {
            *latest = over(record, one).max(*latest);
            Some(*latest)
        });
        Self { starts, all_over: all_over.collect() }
    }

    /// The indices of the faults that were active during these failures.
    fn standing(&self, record: &Record, during: Range<Millis>) -> Vec<usize> {
        let first = self.all_over.partition_point(|at| *at <= during.start);
        let begun =
            (first..).zip(&record.faults[first..]).take_while(|(_, one)| one.started < during.end);
        let active = begun.filter(|(_, one)| {
            matches!(one.confirmed, Some((true, _))) && during.start < over(record, one)
        });
        active.map(|(index, _)| index).collect()
    }
}

pub(super) fn stretch(
    (record, disturbances): (&Record, &Disturbances),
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
    let mut telling = changes.clone();
    telling.sort_by_key(|one| std::cmp::Reverse((Some(*one) == cure, weight(&one.1, target))));
    if changes.iter().any(|(_, change)| concerns(change, target)) {
        telling.retain(|(_, change)| weight(change, target) >= OWN);
    }
    telling.truncate(TELLING);
    // A member that comes back can force an election, so a heal that is under way may be the cause.
    let (earlier, later) =
        record.heals.split_at(record.heals.len() - record.heals_from(start_ms).len());
    let earlier = earlier.iter().rfind(|heal| !heal.faults.is_empty());
    let under_way = earlier.filter(|heal| record.healed(heal).is_none_or(|at| start_ms < at));
    let later = later.iter().take_while(|heal| heal.started < end_ms);
    let heals = under_way.into_iter().chain(later);
    let mut happenings: Vec<_> = (telling.iter())
        .map(|(at, change)| Happening { at_ms: *at, text: change.text.clone() })
        .chain(heals.map(|heal| Happening { at_ms: heal.started, text: "the heal began".into() }))
        .collect();
    happenings.sort_by_key(|happening| happening.at_ms);
    let faults = disturbances.standing(record, start_ms..end_ms);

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
        other_changes: changes.len() - telling.len(),
        hit: under_the_fault(record, &faults, target),
        faults,
    }
}

/// Names the target's pods that these faults hit. A hung pod fails clients with no visible cluster change.
fn under_the_fault(record: &Record, standing: &[usize], target: &str) -> Option<String> {
    let faults: Vec<_> = standing.iter().map(|index| record.faults[*index].fault.clone()).collect();
    let hit = record.pods_under(&faults);
    let members = record.background.members_of(target);
    let (what, names): (_, BTreeSet<_>) = if members.is_empty() {
        let own = hit.into_iter().filter(|pod| bears_name(pod, target));
        ("pods that bear the target's name", own.cloned().collect())
    } else {
        let own = hit.into_iter().filter_map(|pod| Some((pod, *members.get(pod)?)));
        // Who led is known only as it was before the first fault.
        let is_first = faults.iter().all(|fault| fault.id == 0);
        let name =
            |(pod, peer): (&String, &Peer)| if is_first { peer.title() } else { pod.clone() };
        ("members of the store", own.map(name).collect())
    };
    let names = Vec::from_iter(names).join(" · ");
    (!names.is_empty()).then(|| format!("the fault stood on these {what}: {names}"))
}

/// When a fault stopped being active. A one-off fault counts until just after it ends.
fn over(record: &Record, one: &FaultRecord) -> Millis {
    let ended = one.step.and_then(|step| record.steps.get(step)?.ended).max(one.reacted);
    let over = if one.fault.lasts() {
        one.healed
    } else {
        ended.map(|at| at.saturating_add(TAKES_EFFECT))
    };
    over.unwrap_or(Millis::MAX)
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
