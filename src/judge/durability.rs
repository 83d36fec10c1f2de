//! Acknowledged writes, held against what was read back.

use indexmap::IndexMap;

use super::availability::gap;
use super::words::{client, list, place, probes, span};
use super::{Judgement, Verdict, inside};
use crate::history::{Millis, Operation, ReadBack, Record, Series, Traffic};
use crate::text::count;

/// What one read-back showed.
#[derive(Clone, Copy)]
pub(super) struct Tally {
    pub acknowledged: u64,
    pub lost: u64,
    /// When the first and the last of the lost ones were acknowledged.
    pub lost_during: Option<(Millis, Millis)>,
}

/// What a check says of lost writes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LossClaim {
    None,
    Some,
    /// Each target's were all acknowledged within so long a span.
    Within(Millis),
}

pub(super) fn writes(series: &Series) -> bool {
    matches!(series.traffic.operation, Operation::Write(_))
}

/// `traffics` is how many had started by the time of the read-backs.
pub(super) fn check(
    record: &Record,
    claim: LossClaim,
    read_backs: &[ReadBack],
    traffics: usize,
) -> Judgement {
    let expect_loss = claim == LossClaim::Some;
    let mut doubts: Vec<_> =
        read_backs.iter().filter_map(|one| counted(record, one).err()).collect();
    for series in record.traffic.values().take(traffics).filter(|series| writes(series)) {
        if !read_backs.iter().any(|read_back| read_back.traffic == series.traffic.id) {
            let name = client(record, &series.traffic);
            doubts.push(Judgement::inconclusive(format!("{name} was not read back")));
        }
    }
    if doubts.is_empty() && read_backs.is_empty() {
        return Judgement::inconclusive("nothing was written");
    }
    let found = Judgement::worst(by_target(record, read_backs, claim));
    if doubts.is_empty() {
        return Judgement::of((found.verdict == Verdict::Fail) == expect_loss, found.detail);
    }
    // A loss that one read-back proves stands, whatever became of the others.
    Judgement::worst(doubts.into_iter().chain(Some(found).filter(|_| !expect_loss)))
}

/// Sums up each target's agents, and names those whose writes were lost.
fn by_target(record: &Record, read_backs: &[ReadBack], claim: LossClaim) -> Vec<Judgement> {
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
        let losers = agents.iter().filter(|(_, tally)| tally.lost > 0);
        let during = losers.clone().filter_map(|(_, tally)| tally.lost_during).reduce(cover);
        let length = during.map(|(first, last)| last.saturating_sub(first));
        if let (LossClaim::Within(_), Some(length)) = (claim, length) {
            detail += &format!(", within {}", span(length));
        }
        if lost > 0 && agents.len() > 1 {
            let each =
                losers.map(|(traffic, tally)| format!("{} from {}", tally.lost, place(traffic)));
            detail += &format!(" ({})", list(each, ", "));
        }
        let is_bounded = |length| matches!(claim, LossClaim::Within(limit) if length <= limit);
        Judgement::of(length.is_none_or(is_bounded), detail)
    };
    targets.into_iter().map(sum_up).collect()
}

fn cover(a: (Millis, Millis), b: (Millis, Millis)) -> (Millis, Millis) {
    (a.0.min(b.0), a.1.max(b.1))
}

/// The [`tally`] of the traffic that a read-back names.
pub(super) fn counted(record: &Record, read_back: &ReadBack) -> Result<Tally, Judgement> {
    match record.traffic.get(&read_back.traffic).filter(|series| writes(series)) {
        Some(series) => tally(record, series, read_back),
        None => {
            Err(Judgement::inconclusive(format!("traffic {} wrote nothing", read_back.traffic)))
        }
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
    unrecorded(record, series, read_back.writes, "before the read-back").map_or(Ok(()), Err)?;
    found.retain(|range| !range.is_empty());
    found.sort_by_key(|range| range.start);
    let mut found = found.into_iter().peekable();
    let mut tally = Tally { acknowledged: 0, lost: 0, lost_during: None };
    for (number, latency_us) in
        series.successes().take_while(|(number, _)| *number < read_back.writes)
    {
        tally.acknowledged += 1;
        while found.next_if(|range| range.end <= number).is_some() {}
        if found.peek().is_none_or(|range| range.start > number) {
            let at =
                series.traffic.schedule.due(number).saturating_add(Millis::from(latency_us / 1000));
            tally.lost += 1;
            tally.lost_during = Some(cover(tally.lost_during.unwrap_or((at, at)), (at, at)));
        }
    }
    if tally.acknowledged == 0 {
        return Err(Judgement::inconclusive(format!("{name} acknowledged no write")));
    }
    Ok(tally)
}

/// Says so if the record lacks a probe numbered `below` this that the agent may have made.
pub(super) fn unrecorded(
    record: &Record,
    series: &Series,
    below: u64,
    when: &str,
) -> Option<Judgement> {
    let unmade = inside::slept_through(record, series).into_iter();
    let unmade: u64 = unmade.map(|due| series.missing(&(due.start..due.end.min(below)))).sum();
    gap(&client(record, &series.traffic), series, &(0..below), when)
        .filter(|_| unmade == 0 || series.missing(&(0..below)) > unmade)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::judge::made_up::{PROBES, record, seeded};

    fn without(traffic: usize, lost: std::ops::Range<u64>) -> ReadBack {
        ReadBack { traffic, writes: PROBES, found: Ok(vec![0..lost.start, lost.end..PROBES]) }
    }

    #[test]
    fn a_bound_is_not_proven_while_a_client_was_not_read_back() {
        let record = record(2, Operation::Write(None), |_, _| Some(5));
        let verdict =
            |limit| check(&record, LossClaim::Within(limit), &[without(0, 20..31)], 2).verdict;
        assert_eq!([verdict(5000), verdict(500)], [Verdict::Inconclusive, Verdict::Fail]);
    }

    proptest! {
        #![proptest_config(seeded())]

        /// Write 199 always fails, and nobody has it.
        #[test]
        fn the_span_is_that_of_all_clients_together(first in 0..100u64, last in 100..199u64) {
            let record = record(2, Operation::Write(None), |_, number| (number < 199).then_some(5));
            let sound = [without(0, 199..200), without(1, 199..200)];
            prop_assert_eq!(check(&record, LossClaim::Within(0), &sound, 2).verdict, Verdict::Pass);
            let lossy = [without(0, first..first + 1), without(1, last..last + 1)];
            let verdict = |limit| check(&record, LossClaim::Within(limit), &lossy, 2).verdict;
            let span = (last - first) as Millis * 100;
            prop_assert_eq!([verdict(span), verdict(span - 1)], [Verdict::Pass, Verdict::Fail]);
        }
    }
}
