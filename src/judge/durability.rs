//! Acknowledged writes, held against what was read back.

use std::ops::Range;

use indexmap::IndexMap;

use super::availability::gap;
use super::words::{client, list, probes};
use super::{Judgement, Verdict, inside};
use crate::history::{Operation, ReadBack, Record, Series, Traffic};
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
    if each.iter().all(|one| one.verdict != Verdict::Inconclusive) {
        let found = Judgement::worst(by_target(record, read_backs));
        return Judgement::of((found.verdict == Verdict::Fail) == expect_loss, found.detail);
    }
    // A loss that one read-back proves stands, whatever became of the others.
    each.retain(|one| !expect_loss || one.verdict == Verdict::Inconclusive);
    Judgement::worst(each)
}

/// Sums up each target's agents, and names those whose writes were lost.
fn by_target(record: &Record, read_backs: &[ReadBack]) -> Vec<Judgement> {
    let mut targets = IndexMap::<_, Vec<_>>::new();
    for read_back in read_backs {
        let Some(series) = record.traffic.get(&read_back.traffic) else { continue };
        let own = tally(record, series, read_back).map(|tally| (&series.traffic, tally));
        targets.entry(probes(record, &series.traffic)).or_default().extend(own);
    }
    let sum_up = |(name, agents): (String, Vec<(&Traffic, Tally)>)| {
        let lost: u64 = agents.iter().map(|(_, tally)| tally.lost).sum();
        let all: u64 = agents.iter().map(|(_, tally)| tally.acknowledged).sum();
        let mut detail = format!("{name} lost {lost} of {}", count(all, "acknowledged write"));
        if lost > 0 && agents.len() > 1 {
            let losers =
                agents.iter().filter(|(_, tally)| tally.lost > 0).map(|(traffic, tally)| {
                    format!(
                        "{} from {}",
                        tally.lost,
                        traffic.zone.as_ref().unwrap_or(&traffic.node)
                    )
                });
            detail += &format!(" ({})", list(losers, ", "));
        }
        Judgement::of(lost == 0, detail)
    };
    targets.into_iter().map(sum_up).collect()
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
