//! Agents on a node that a fault takes out or hampers. They judge no availability from then on,
//! but what was acknowledged to them must not be lost.

use std::ops::Range;

use crate::history::{Action, FaultRecord, Millis, Record, Series, Traffic};

/// How long an agent may hold a finished probe before the runner has it.
const HANDOVER: Millis = 2_000;

fn faults_on<'a>(record: &'a Record, traffic: &Traffic) -> impl Iterator<Item = &'a FaultRecord> {
    let faults = record.faults.iter();
    faults.filter(|one| one.fault.action.has_inside() && one.fault.nodes.contains(&traffic.node))
}

/// When a fault first took its node out.
pub(super) fn since(record: &Record, traffic: &Traffic) -> Option<Millis> {
    faults_on(record, traffic).next().map(|fault| fault.started)
}

/// Until when its record must be whole. It may never hand over its last probes.
pub(super) fn owed_until(record: &Record, traffic: &Traffic) -> Millis {
    since(record, traffic).map_or(Millis::MAX, |at| unsure_from(at, traffic))
}

fn unsure_from(fault: Millis, traffic: &Traffic) -> Millis {
    fault.saturating_sub(Millis::from(traffic.timeout_ms) + HANDOVER)
}

/// The probes that fell due while its node was frozen, which it may never have made. Ascending.
pub(super) fn slept_through(record: &Record, series: &Series) -> Vec<Range<u64>> {
    let freezes =
        faults_on(record, &series.traffic).filter(|one| one.fault.action == Action::Freeze);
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
