//! Compares each replica's own data with the acknowledged writes and with the other replicas.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ReadBack;
use super::durability::counted;
use crate::model::history::Record;
use crate::model::judge::{Judgement, Verdict};
use crate::model::text::count;

/// What one member of a store had, when it was asked on its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplicaContents {
    pub member: String,
    pub read_backs: Vec<ReadBack>,
}

impl ReplicaContents {
    pub fn has_answered(&self) -> bool {
        self.read_backs.iter().all(|read_back| read_back.found.is_ok())
    }

    /// How many acknowledged writes the member lacks.
    pub fn lost(&self, record: &Record) -> u64 {
        let tallies = self.read_backs.iter().flat_map(|one| counted(record, one, &self.read_backs));
        tallies.map(|tally| tally.lost).sum()
    }
}

/// `earlier` is what the members had at the look before, if there was one.
pub(super) fn check(
    record: &Record,
    members: &[ReplicaContents],
    earlier: &[ReplicaContents],
) -> Judgement {
    if members.is_empty() || members.iter().any(|member| member.read_backs.is_empty()) {
        return Judgement::inconclusive("nothing was asked for");
    }
    let one = |contents: &ReplicaContents| {
        let (ReplicaContents { member, read_backs }, lost) = (contents, contents.lost(record));
        let tallies: Vec<_> =
            read_backs.iter().map(|read_back| counted(record, read_back, read_backs)).collect();
        let all: u64 = tallies.iter().flatten().map(|tally| tally.acknowledged).sum();
        let all = count(all, "acknowledged write");
        match tallies.into_iter().find_map(Result::err) {
            _ if lost > 0 => Judgement::of(false, format!("{member} lacks {lost} of {all}")),
            Some(doubt) => Judgement::inconclusive(format!("on {member}, {}", doubt.detail)),
            None => Judgement::of(true, format!("{member} has all {all}")),
        }
    };
    let judged = Judgement::worst(members.iter().map(one));
    let was_asked = |one: &ReplicaContents| {
        earlier.iter().any(|before| before.member == one.member && before.has_answered())
    };
    match disputed(members, members) {
        writes if writes == 0 || judged.verdict == Verdict::Fail => judged,
        // A write that timed out can land minutes later, between the questions to two members.
        writes if members.iter().all(was_asked) && disputed(members, earlier) == 0 => {
            Judgement::inconclusive(format!(
                "writes that had timed out were still arriving, and the members differed in {writes} of them"
            ))
        }
        writes => {
            let known = if judged.verdict == Verdict::Pass { ", none acknowledged" } else { "" };
            Judgement::of(false, format!("the members differ in {}{known}", count(writes, "write")))
        }
    }
}

/// Counts the writes that only some of `members` have, among those that one of `witnesses` has. Later
/// writes are ignored, as they may be in flight.
fn disputed(members: &[ReplicaContents], witnesses: &[ReplicaContents]) -> u64 {
    // For each traffic: how many members answered, and at which writes the counts of holders and of
    // witnesses change.
    let mut traffics = BTreeMap::<_, (i64, BTreeMap<u64, [i64; 2]>)>::new();
    for (side, all) in [members, witnesses].into_iter().enumerate() {
        for read_back in all.iter().flat_map(|member| &member.read_backs) {
            let Ok(found) = &read_back.found else { continue };
            let (answers, changes) = traffics.entry(read_back.traffic).or_default();
            *answers += i64::from(side == 0);
            for (number, change) in
                found.iter().flat_map(|range| [(range.start, 1), (range.end, -1)])
            {
                changes.entry(number.min(read_back.writes)).or_default()[side] += change;
            }
        }
    }
    let mut disputed = 0_u64;
    for (answers, changes) in traffics.values() {
        let (mut holders, mut witnesses) = (0, 0);
        for ((number, change), next) in changes.iter().zip(changes.keys().skip(1)) {
            (holders, witnesses) = (holders + change[0], witnesses + change[1]);
            if 0 < holders && holders < *answers && witnesses > 0 {
                disputed = disputed.saturating_add(next - number);
            }
        }
    }
    disputed
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::checks::ReadBack;
    use crate::model::history::Operation;
    use crate::model::judge::made_up::{PROBES, record, seeded};

    /// Every seventh write timed out but was applied. Each member has a different number of later writes.
    fn sound() -> (Record, Vec<ReplicaContents>) {
        let member = |index| {
            let all = 0..PROBES + index;
            let read_back = |traffic| ReadBack {
                has_failed_writes: false,
                repeats: None,
                traffic,
                writes: PROBES,
                found: Ok(vec![all.clone()]),
                missing: None,
            };
            ReplicaContents {
                member: format!("m{index}"),
                read_backs: (0..2).map(read_back).collect(),
            }
        };
        let record = record(2, Operation::Write(None), |_, number| (number % 7 > 0).then_some(5));
        (record, (0..3).map(member).collect())
    }

    #[test]
    fn a_member_that_could_not_be_asked_is_no_pass() {
        let (record, mut members) = sound();
        members[1].read_backs[0].found = Err("timed out".into());
        assert_eq!(check(&record, &members, &[]).verdict, Verdict::Inconclusive);
        assert_eq!(check(&record, &[], &[]).verdict, Verdict::Inconclusive);
    }

    #[test]
    fn a_write_that_landed_between_two_looks_is_no_failure_until_the_next() {
        let (record, whole) = sound();
        let without = |number: u64, lacking: &[usize]| {
            let mut members = whole.clone();
            for index in lacking {
                members[*index].read_backs[0].found = Ok(vec![0..number, number + 1..PROBES]);
            }
            members
        };
        let verdict = |now: &[_], earlier: &[_]| check(&record, now, earlier).verdict;
        let (nowhere, on_two) = (without(7, &[0, 1, 2]), without(7, &[0]));
        assert_eq!(verdict(&on_two, &nowhere), Verdict::Inconclusive);
        assert_eq!(verdict(&on_two, &without(7, &[0, 1])), Verdict::Fail);
        assert_eq!(
            verdict(&without(8, &[0]), &without(8, &[0, 1, 2])),
            Verdict::Fail,
            "acknowledged"
        );
        let mut one_silent = nowhere;
        one_silent[2].read_backs[0].found = Err("timed out".into());
        assert_eq!(verdict(&on_two, &one_silent), Verdict::Fail);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn one_write_that_one_member_lacks_is_found(member in 0..3usize, traffic in 0..2usize, number in 0..PROBES) {
            let (record, mut members) = sound();
            prop_assert_eq!(check(&record, &members, &[]).verdict, Verdict::Pass);
            members[member].read_backs[traffic].found = Ok(vec![0..number, number + 1..PROBES]);
            let detail = match number % 7 {
                0 => "the members differ in 1 write, none acknowledged".into(),
                _ => format!("m{member} lacks 1 of 342 acknowledged writes"),
            };
            prop_assert_eq!(check(&record, &members, &[]), Judgement::of(false, detail));
        }
    }
}
