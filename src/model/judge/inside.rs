//! Tracks agents on a node that a fault takes down or degrades. Their probes do not count for availability
//! until the heal ends, but their acknowledged writes must not be lost.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::model::history::{FaultRecord, Impact, Millis, Record, Series, Traffic};

/// How long an agent may hold a finished probe before the runner has it.
const HANDOVER: Millis = 2_000;

/// The nodes that are inside a fault now, of the chosen impacts.
pub(crate) fn nodes(record: &Record, chosen: fn(Impact) -> bool) -> BTreeSet<String> {
    let standing = record.faults.iter().filter(|one| one.healed.is_none()).map(|one| &one.fault);
    let faults = standing.filter(|fault| fault.impact().has_inside() && chosen(fault.impact()));
    faults.flat_map(|fault| fault.nodes.clone()).collect()
}

/// The faults that hit this traffic's node and were not yet healed when the traffic began.
fn faults_on<'a>(record: &'a Record, traffic: &Traffic) -> impl Iterator<Item = &'a FaultRecord> {
    record.faults.iter().filter(|one| {
        one.healed.is_none_or(|at| at > traffic.schedule.start)
            && one.fault.impact().has_inside()
            && one.fault.nodes.contains(&traffic.node)
    })
}

/// When a fault first hit this traffic's node. For rejoined traffic, earlier faults are ignored.
pub(crate) fn since(record: &Record, traffic: &Traffic) -> Option<Millis> {
    let mut starts = faults_on(record, traffic).map(|fault| fault.started);
    starts.find(|at| !traffic.rejoined || *at >= traffic.schedule.start)
}

/// The times in which its agent was outside every fault, ascending. Each ends as a fault begins, or never.
pub(crate) fn outside<'a>(record: &'a Record, series: &Series) -> &'a [Range<Millis>] {
    let each = || {
        record.traffic.iter().map(|(id, series)| (*id, between_faults(record, series))).collect()
    };
    record.outside.get_or_init(each).get(&series.traffic.id).map_or(&[], Vec::as_slice)
}

fn between_faults(record: &Record, series: &Series) -> Vec<Range<Millis>> {
    let (traffic, mut times) = (&series.traffic, Vec::new());
    let mut from = if traffic.rejoined { traffic.schedule.start } else { Millis::MIN };
    for FaultRecord { fault, started, healed, .. } in faults_on(record, traffic) {
        times.extend((from < *started).then_some(from..*started));
        let ends_it = fault.impact() == Impact::Ends && *started >= traffic.schedule.start;
        // Traffic that ended with its node has no more probes, and other traffic takes its place.
        let back =
            healed.filter(|at| !ends_it || series.end() > series.timetable.count_before(*at));
        let Some(back) = back else { return times };
        from = from.max(back);
    }
    times.push(from..Millis::MAX);
    times
}

/// Whether its agent was outside every fault for all of this time.
pub(crate) fn is_outside(record: &Record, series: &Series, during: &Range<Millis>) -> bool {
    outside(record, series).iter().any(|time| time.start <= during.start && during.end <= time.end)
}

/// The time from which probes may be unrecorded, if a fault takes the agent's node down at `fault`.
pub(crate) fn unsure_from(fault: Millis, traffic: &Traffic) -> Millis {
    fault.saturating_sub(Millis::from(traffic.timeout_ms) + HANDOVER)
}

/// The probes that were due while the agent's node was frozen, and may never have been sent. Ascending.
pub(crate) fn slept_through(record: &Record, series: &Series) -> Vec<Range<u64>> {
    let freezes =
        faults_on(record, &series.traffic).filter(|one| one.fault.impact() == Impact::Pauses);
    let mut next = 0;
    let each = freezes.map(|freeze| {
        let woke = freeze.healed.map_or(record.during.end, |at| at.saturating_add(HANDOVER));
        let due = series.due_in(&(unsure_from(freeze.started, &series.traffic)..woke));
        let fresh = due.start.max(next)..due.end.max(next);
        next = fresh.end;
        fresh
    });
    each.collect()
}
