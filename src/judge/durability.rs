//! Acknowledged writes, held against what was read back.

use std::ops::Range;

use indexmap::IndexMap;

use super::availability::gap;
use super::words::{client, list, probes};
use super::{Judgement, Verdict, inside};
use crate::history::{Operation, ReadBack, Record, Series};
use crate::text::count;

/// What one read-back showed.
#[derive(Clone, Copy)]
pub(super) struct Tally {
    pub acknowledged: u64,
    pub lost: u64,
}

pub(super) fn writes(series: &Series) -> bool {
    matches!(series.traffic.operation, Operation::Write(_))
}

/// `traffics` is how many had started by the time of the read-backs.
pub(super) fn check(
    record: &Record,
    expect_loss: bool,
    read_backs: &[ReadBack],
    traffics: usize,
) -> Judgement {
    let mut each: Vec<_> = read_backs.iter().map(|read_back| one(record, read_back)).collect();
    for series in record.traffic.values().take(traffics).filter(|series| writes(series)) {
        if !read_backs.iter().any(|read_back| read_back.traffic == series.traffic.id) {
            let name = client(record, &series.traffic);
            each.push(Judgement::inconclusive(format!("{name} was not read back")));
        }
    }
    if each.is_empty() {
        return Judgement::inconclusive("nothing was written");
    }
    if each.iter().all(|one| one.verdict == Verdict::Pass) {
        return Judgement::of(!expect_loss, none_lost(record, read_backs));
    }
    if !expect_loss {
        return Judgement::worst(each);
    }
    let doubt = each.iter().find(|one| one.verdict == Verdict::Inconclusive).cloned();
    doubt.unwrap_or_else(|| {
        let found = Judgement::worst(each);
        Judgement::of(found.verdict == Verdict::Fail, found.detail)
    })
}

/// With nothing lost, it does not matter which agent wrote what.
fn none_lost(record: &Record, read_backs: &[ReadBack]) -> String {
    let mut sums = IndexMap::<_, u64>::new();
    for read_back in read_backs {
        let Some(series) = record.traffic.get(&read_back.traffic) else { continue };
        let checked = tally(record, series, read_back).map_or(0, |tally| tally.acknowledged);
        *sums.entry(probes(record, &series.traffic)).or_default() += checked;
    }
    let each = sums.iter();
    list(
        each.map(|(name, sum)| format!("{name} lost 0 of {}", count(*sum, "acknowledged write"))),
        "; ",
    )
}

/// Passes if nothing was lost.
fn one(record: &Record, read_back: &ReadBack) -> Judgement {
    let Some(series) = record.traffic.get(&read_back.traffic).filter(|series| writes(series))
    else {
        return Judgement::inconclusive(format!("traffic {} wrote nothing", read_back.traffic));
    };
    let name = client(record, &series.traffic);
    match tally(record, series, read_back) {
        Ok(Tally { acknowledged, lost }) => {
            let all = count(acknowledged, "acknowledged write");
            Judgement::of(lost == 0, format!("{name} lost {lost} of {all}"))
        }
        Err(doubt) => doubt,
    }
}

/// Counts the losses, or says why they cannot be counted.
pub(super) fn tally(
    record: &Record,
    series: &Series,
    read_back: &ReadBack,
) -> Result<Tally, Judgement> {
    let name = client(record, &series.traffic);
    let mut found = read_back.found.clone().map_err(|error| {
        Judgement::inconclusive(format!("{name} could not be read back: {error}"))
    })?;
    let written = 0..read_back.writes;
    let unmade = inside::slept_through(record, series).into_iter();
    let unmade: u64 =
        unmade.map(|due| series.missing(&(due.start..due.end.min(written.end)))).sum();
    if let Some(gap) = gap(&name, series, &written, "before the read-back")
        && (unmade == 0 || series.missing(&written) > unmade)
    {
        return Err(gap);
    }
    let acknowledged_in =
        |numbers: Range<u64>| series.recorded(&numbers) - series.failures(&numbers).len() as u64;
    let acknowledged = acknowledged_in(written);
    if acknowledged == 0 {
        return Err(Judgement::inconclusive(format!("{name} acknowledged no write")));
    }
    found.retain(|range| !range.is_empty());
    found.sort_by_key(|range| range.start);
    let (mut lost, mut next) = (0, 0);
    for range in found {
        lost += acknowledged_in(next..range.start.min(read_back.writes));
        next = next.max(range.end);
    }
    Ok(Tally { acknowledged, lost: lost + acknowledged_in(next..read_back.writes) })
}
