//! Judges whether every client is served again after the final heal, even if no step checks that.

use std::ops::Range;

use super::outage::Outages;
use super::words::{client, moment, span};
use super::{Judgement, Verdict, inside};
use crate::model::checks::availability::{SETTLED, commonest_error};
use crate::model::checks::{self, Availability, Check, durability};
use crate::model::history::{Impact, Millis, Record, Series};

/// A client is served again when no probe has failed for as long as a baseline lasts.
pub(crate) const SERVED: Millis = 3_000;

/// The probes that must all have succeeded, if traffic is to stop at this time.
fn last_probes(series: &Series, until: Millis) -> Range<u64> {
    let last = series.due_in(&(until.saturating_sub(SERVED)..until));
    last.start.min(last.end.saturating_sub(3))..last.end
}

/// The traffic whose agent is alive and outside every fault at this time.
fn clients(record: &Record, at: Millis) -> impl Iterator<Item = &Series> {
    record.traffic.values().filter(move |series| inside::is_outside(record, series, &(at..at)))
}

/// The clients that the runner must go on waiting for.
pub(crate) fn unserved(record: &Record, until: Millis) -> Vec<String> {
    let lacking = clients(record, until).filter(|series| {
        !series.failures(&last_probes(series, until)).is_empty()
            && !is_expected(record, series, true)
    });
    lacking.map(|series| client(record, &series.traffic)).collect()
}

/// Reports the clients that were still failing when traffic stopped.
pub(super) fn problems(record: &Record, until: Millis) -> Option<Judgement> {
    let is_healed = record.faults.iter().all(|one| !one.fault.lasts() || one.healed.is_some());
    let since = last_disturbance(record).filter(|_| is_healed)?;
    let one = |series: &Series| {
        let failures = series.failures(&last_probes(series, until));
        let error = commonest_error(series, failures)?;
        let outages = Outages::among(series, &series.due_in(&(since..until)));
        let stretch = outages.stretches().last()?;
        let (from, to) = (stretch[0].during.start, stretch[stretch.len() - 1].during.end);
        let name = client(record, &series.traffic);
        let seen = format!("it has been failing since {}: {error}", moment(record, from));
        let found = match record.awaited_ms.map(span) {
            Some(limit) => {
                Judgement::of(false, format!("{name} did not come back within {limit}; {seen}"))
            }
            // The runner did not wait, so a recent recovery or a brief failure is tolerated.
            None if until.saturating_sub(to) >= 1000 || to - from <= 1000 => return None,
            None if to - from >= SETTLED => {
                Judgement::of(false, format!("{name} did not come back; {seen}"))
            }
            None => Judgement::inconclusive(format!("{name} was not seen to come back; {seen}")),
        };
        (!is_expected(record, series, record.awaited_ms.is_some())).then_some(found)
    };
    let found = Judgement::worst(clients(record, until).filter_map(one));
    (found.verdict != Verdict::Pass).then_some(found)
}

fn last_disturbance(record: &Record) -> Option<Millis> {
    let faults = record.faults.iter().map(|fault| fault.started);
    faults.chain(record.heals.iter().map(|heal| heal.started)).max()
}

/// Whether a check already accounts for this traffic staying broken.
///
/// `goes down` does so only if the runner did not wait for recovery, or if no heal could end the outage.
fn is_expected(record: &Record, series: &Series, is_awaited: bool) -> bool {
    let stays = |impact| impact == Impact::Upgrade || impact == Impact::Command;
    let is_unhealed = record.faults.iter().any(|one| stays(one.fault.impact()));
    let says_so = |check: &Check| {
        let Check::Availability { claim, traffic, window } = check else { return false };
        let closed = window.during.end;
        let saw_it = traffic.contains(&series.traffic.id)
            && Some(window.disturbed) >= last_disturbance(record)
            && !series.failures(&last_probes(series, closed)).is_empty();
        saw_it
            && match claim {
                Availability::DoesNotRecoverWithin(_) => true,
                _ if is_awaited && !is_unhealed => false,
                _ => claim.expects_harm() || checks::judge(record, check).verdict == Verdict::Fail,
            }
    };
    record.checks().any(says_so) || durability::explains_failures(record, series)
}
