//! Judges durability by comparing acknowledged writes with what was read back.

use std::ops::Range;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::availability::gap;
use crate::model::history::{MISSING_ROW, Millis, Operation, Record, Series, Traffic};
use crate::model::judge::words::{client, list, place, probes, span};
use crate::model::judge::{Judgement, Verdict, inside};
use crate::model::text::count;

/// Which of one traffic's writes the store still has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadBack {
    pub traffic: usize,
    /// The writes numbered below this had ended before the read-back began.
    pub writes: u64,
    /// The numbers that were read back, ascending.
    pub found: Result<Vec<Range<u64>>, String>,
    /// What more is known of the writes that were not found, if there were any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing: Option<Missing>,
    /// The writes that failed for their client were looked for too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed_writes: bool,
    /// Only a check of duplicates counts the writes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<Repeats>,
}

/// The writes that were applied more than once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repeats {
    pub key_prefix: String,
    /// Each write's number, and how many times it was applied.
    pub times: Vec<(u64, u64)>,
}

/// What the retries of a read-back showed about the missing writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Missing {
    /// How long the target's count of missing writes had not fallen, as of the last attempt.
    pub steady_ms: Millis,
    /// The target may show a write long after acknowledging it, for example because it has a queue.
    pub may_lag: bool,
    /// A write's key is this prefix followed by the write's number.
    pub key_prefix: String,
    /// What the reads answered.
    pub answer: String,
}

/// How long the count of missing writes must stay level, for a store and for an application. A store hands
/// off its hints within seconds of a member's return. A queue may first have to notice that a consumer is
/// dead.
const STEADY: [Millis; 2] = [10_000, 30_000];
/// How many lost keys a failure names for each target.
const NAMED: usize = 3;

/// What one read-back showed.
#[derive(Clone, Default)]
pub(crate) struct Tally {
    pub acknowledged: u64,
    pub lost: u64,
    /// The numbers of the first few lost writes.
    examples: Vec<u64>,
    /// When the first and the last lost write were acknowledged.
    pub lost_during: Option<(Millis, Millis)>,
    /// Writes that are missing but may still appear.
    pub pending: u64,
    /// How many writes failed for their client and are there all the same, if they were looked for.
    pub applied_anyway: Option<u64>,
}

/// What a check says of lost writes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LossClaim {
    None,
    Some,
    /// Each target's lost writes were all acknowledged within a span of this length.
    Within(Millis),
}

pub(crate) fn writes(series: &Series) -> bool {
    matches!(series.traffic.operation, Operation::Write(_))
}

/// `traffics` is the number of traffics that had started before the read-backs.
pub(super) fn check(
    record: &Record,
    claim: LossClaim,
    read_backs: &[ReadBack],
    traffics: usize,
) -> Judgement {
    let expect_loss = claim == LossClaim::Some;
    let mut doubts: Vec<_> =
        read_backs.iter().filter_map(|one| doubt(record, one, read_backs)).collect();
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
    // A loss that one read-back proves counts even if other read-backs were inconclusive.
    Judgement::worst(doubts.into_iter().chain(Some(found).filter(|_| !expect_loss)))
}

/// Returns an inconclusive judgement if a read-back cannot tell whether writes were lost.
pub(super) fn doubt(record: &Record, read_back: &ReadBack, all: &[ReadBack]) -> Option<Judgement> {
    let tally = match counted(record, read_back, all) {
        Ok(tally) => tally,
        Err(doubt) => return Some(doubt),
    };
    let missing = read_back.missing.as_ref().filter(|_| tally.pending > 0)?;
    let why = match is_steady(missing) {
        true => "no newer write had become readable",
        false => "their number had not stopped falling",
    };
    Some(Judgement::inconclusive(format!(
        "{} of {} could not be read yet, but {why}; wait longer with `within`",
        count(tally.pending, "acknowledged write"),
        client(record, &record.traffic.get(&read_back.traffic)?.traffic),
    )))
}

pub(crate) fn is_steady(missing: &Missing) -> bool {
    missing.steady_ms >= STEADY[usize::from(missing.may_lag)]
}

/// Whether any missing write may still appear.
pub(crate) fn any_pending(record: &Record, read_backs: &[ReadBack]) -> bool {
    read_backs
        .iter()
        .any(|one| counted(record, one, read_backs).is_ok_and(|tally| tally.pending > 0))
}

/// Whether a proven data loss explains why this traffic keeps failing: either the rows that it reads are
/// gone, or the very first write is, which means that the whole scratch area was lost.
pub(crate) fn explains_failures(record: &Record, series: &Series) -> bool {
    let lacks_rows =
        series.failures(&Series::ALL).last().is_some_and(|last| series.error(last) == MISSING_ROW);
    let own = record.traffic.values().filter(|one| one.traffic.target == series.traffic.target);
    own.into_iter().any(|writer| {
        let first = writer.successes().next().map(|(number, _)| number);
        let is_gone =
            |tally: &Tally| !writer.traffic.rejoined && tally.examples.first().copied() == first;
        tallies(record, writer).any(|tally| tally.lost > 0 && (lacks_rows || is_gone(&tally)))
    })
}

/// What each check of durability found of this traffic's writes.
pub(crate) fn tallies(record: &Record, series: &Series) -> impl Iterator<Item = Tally> {
    record.read_backs().filter_map(|all| {
        let own = all.iter().find(|read_back| read_back.traffic == series.traffic.id)?;
        tally(record, series, own, all).ok()
    })
}

/// Sums up each target's agents, and names those whose writes were lost.
fn by_target(record: &Record, read_backs: &[ReadBack], claim: LossClaim) -> Vec<Judgement> {
    let mut targets = IndexMap::<_, Vec<_>>::new();
    for read_back in read_backs {
        let Some(series) = record.traffic.get(&read_back.traffic) else { continue };
        let own =
            tally(record, series, read_back, read_backs).map(|tally| (&series.traffic, tally));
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
        let named =
            agents.iter().filter(|(_, tally)| tally.lost > 0).find_map(|(traffic, tally)| {
                let own = read_backs.iter().find(|read_back| read_back.traffic == traffic.id)?;
                let Missing { key_prefix, answer, .. } = own.missing.as_ref()?;
                let keys = tally.examples.iter().map(|number| format!("{key_prefix}{number}"));
                Some(format!(
                    ", such as {}, for which the reads answered: {answer}",
                    list(keys, ", ")
                ))
            });
        detail.extend(named);
        let anyway: u64 = agents.iter().filter_map(|(_, tally)| tally.applied_anyway).sum();
        if anyway > 0 {
            detail +=
                &format!("; it applied {} that had failed for the client", count(anyway, "write"));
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
pub(crate) fn counted(
    record: &Record,
    read_back: &ReadBack,
    all: &[ReadBack],
) -> Result<Tally, Judgement> {
    match record.traffic.get(&read_back.traffic).filter(|series| writes(series)) {
        Some(series) => tally(record, series, read_back, all),
        None => {
            Err(Judgement::inconclusive(format!("traffic {} wrote nothing", read_back.traffic)))
        }
    }
}

/// The due time of the newest write to `target` that any read-back found.
fn newest_found(record: &Record, target: &str, all: &[ReadBack]) -> Option<Millis> {
    let each = all.iter().filter_map(|one| {
        let series = record.traffic.get(&one.traffic).filter(|it| it.traffic.target == target)?;
        let last = one
            .found
            .as_ref()
            .ok()?
            .iter()
            .filter(|range| !range.is_empty())
            .map(|range| range.end)
            .max()?
            .checked_sub(1)?;
        Some(series.timetable.due(last))
    });
    each.max()
}

/// Counts lost writes, or says why that is impossible. `all` holds every read-back of the same check.
fn tally(
    record: &Record,
    series: &Series,
    read_back: &ReadBack,
    all: &[ReadBack],
) -> Result<Tally, Judgement> {
    let name = client(record, &series.traffic);
    let mut found = read_back.found.clone().map_err(|error| {
        Judgement::inconclusive(format!("{name} could not be read back: {error}"))
    })?;
    unrecorded(record, series, read_back.writes, "before the read-back").map_or(Ok(()), Err)?;
    found.retain(|range| !range.is_empty());
    found.sort_by_key(|range| range.start);
    let is_found = |number: u64| {
        let after = found.partition_point(|range| range.start <= number);
        found[..after].last().is_some_and(|range| number < range.end)
    };
    let failed = series.failures(&(0..read_back.writes)).iter();
    let applied_anyway = read_back
        .has_failed_writes
        .then(|| failed.filter(|one| is_found(one.number)).count() as u64);
    let mut found = found.into_iter().peekable();
    // A missing write is lost if it was acknowledged before this time. A store answers for all writes at
    // once, but an application may still be working through a backlog.
    let overtaken = match &read_back.missing {
        Some(missing) if !is_steady(missing) => None,
        Some(Missing { may_lag: true, .. }) => newest_found(record, &series.traffic.target, all),
        _ => Some(Millis::MAX),
    };
    let mut tally = Tally { applied_anyway, ..Tally::default() };
    for write @ (number, _) in
        series.successes().take_while(|(number, _)| *number < read_back.writes)
    {
        tally.acknowledged += 1;
        while found.next_if(|range| range.end <= number).is_some() {}
        match series.ended(write) {
            _ if found.peek().is_some_and(|range| range.start <= number) => {}
            at if overtaken.is_some_and(|newest| at < newest) => {
                tally.lost += 1;
                tally.examples.extend((tally.examples.len() < NAMED).then_some(number));
                tally.lost_during = Some(cover(tally.lost_during.unwrap_or((at, at)), (at, at)));
            }
            _ => tally.pending += 1,
        }
    }
    // Traffic that has just rejoined need not have got a write through yet.
    if tally.acknowledged == 0 && !series.traffic.rejoined {
        return Err(Judgement::inconclusive(format!("{name} acknowledged no write")));
    }
    Ok(tally)
}

/// Returns an inconclusive judgement if a probe numbered under `below` may have been sent but is unrecorded.
pub(crate) fn unrecorded(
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
    use crate::model::judge::made_up::{PROBES, record, seeded};

    fn without(traffic: usize, lost: std::ops::Range<u64>) -> ReadBack {
        ReadBack {
            has_failed_writes: false,
            repeats: None,
            traffic,
            writes: PROBES,
            found: Ok(vec![0..lost.start, lost.end..PROBES]),
            missing: None,
        }
    }

    #[test]
    fn a_bound_is_not_proven_while_a_client_was_not_read_back() {
        let record = record(2, Operation::Write(None), |_, _| Some(5));
        let verdict =
            |limit| check(&record, LossClaim::Within(limit), &[without(0, 20..31)], 2).verdict;
        assert_eq!([verdict(5000), verdict(500)], [Verdict::Inconclusive, Verdict::Fail]);
    }

    #[test]
    fn a_write_is_lost_only_once_a_newer_one_shows_and_no_more_turn_up() {
        let record = record(1, Operation::Write(None), |_, _| Some(5));
        let judged = |lacking, steady_ms, may_lag| {
            let (key_prefix, answer) = ("k-".into(), "status 404".into());
            let missing = Some(Missing { steady_ms, may_lag, key_prefix, answer });
            let read_backs = [ReadBack { missing, ..without(0, lacking) }];
            [LossClaim::None, LossClaim::Some].map(|claim| check(&record, claim, &read_backs, 1))
        };
        let verdicts = |lacking, ms, may_lag| judged(lacking, ms, may_lag).map(|one| one.verdict);
        let (lost, unsure) = ([Verdict::Fail, Verdict::Pass], [Verdict::Inconclusive; 2]);
        assert_eq!(verdicts(150..PROBES, 300_000, true), unsure, "a queue that has stalled");
        assert_eq!(verdicts(20..22, 29_000, true), unsure, "they may be delivered again");
        assert_eq!(verdicts(20..22, 9_000, false), unsure);
        assert_eq!([verdicts(20..22, 30_000, true), verdicts(0..PROBES, 10_000, false)], [lost; 2]);
        let said = &judged(20..22, 30_000, true)[0].detail;
        assert!(
            said.ends_with("such as k-20, k-21, for which the reads answered: status 404"),
            "{said}"
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        /// Write 199 always fails, and no read-back finds it.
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
