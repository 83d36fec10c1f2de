//! Summarizes the failures that clients saw under a check that still passed.

use super::outage::Outages;
use super::watched::{self, ProbeWindow};
use super::words::{share, span};
use crate::model::checks::{Availability, Check};
use crate::model::history::{Millis, Record};
use crate::model::text::count;

/// Such as `for clients that retry: 49% failed for 56 s`, as the worst-hit client saw it.
pub(super) fn of(record: &Record, check: &Check) -> Option<String> {
    let whom = match check {
        Check::Availability { claim, .. } if claim.expects_harm() => return None,
        Check::Availability { claim: Availability::KeepsServing, .. } => "for clients that retry: ",
        _ => "",
    };
    let all = watched::by(record, check);
    let (length, failed, probes) = all.iter().filter_map(lost).max()?;
    Some(match failed {
        1..=3 => format!("{whom}{} failed", count(failed, "probe")),
        _ => format!("{whom}{} failed for {}", share(failed, probes), span(length)),
    })
}

/// Returns the total length of the failure stretches, and their failed and total probe counts.
fn lost(watched: &ProbeWindow) -> Option<(Millis, u64, u64)> {
    let numbers = watched.failures().next()?.number..watched.due.end;
    let outages = Outages::among(watched.series, &numbers);
    let (mut length, mut probes) = (0, 0);
    for stretch in outages.stretches() {
        let (first, last) = (&stretch[0], &stretch[stretch.len() - 1]);
        length += last.during.end - first.during.start;
        probes += last.probes.end - first.probes.start;
    }
    Some((length, watched.series.failures(&numbers).len() as u64, probes))
}
