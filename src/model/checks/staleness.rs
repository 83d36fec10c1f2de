//! Finds stale reads: reads that missed a write which was certainly acknowledged before they began.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Window, durability};
use crate::model::history::{Lookup, Millis, Record, Traffic};
use crate::model::judge::Judgement;
use crate::model::judge::words::{moment, place, span};
use crate::model::text::count;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StalenessCheck {
    pub expect_stale: bool,
    /// The reads that began before this were judged by an earlier check.
    pub since: Millis,
    pub window: Window,
    /// Each traffic of a `takes writes and reads`, and how many of its probes must be recorded.
    pub traffic: Vec<(usize, u64)>,
    /// For each node, the lower and upper bound on how far its agent's clock was ahead of the runner's.
    pub clocks: BTreeMap<String, Range<Millis>>,
}

/// A pass needs this many reads during the fault, and reads in at least one of every 10 seconds.
const FEWEST_READS: usize = 10;

/// A read that had to find its write.
struct Owed<'a> {
    lookup: &'a Lookup,
    reader: &'a Traffic,
    writer: &'a Traffic,
    acknowledged: Millis,
    /// A lower bound on the time from the acknowledgement to the read.
    age: Millis,
}

pub(super) fn check(record: &Record, check: &StalenessCheck) -> Judgement {
    let acks: BTreeMap<_, _> = record.notes.acks.iter().map(|ack| (ack.write, ack.at)).collect();
    let during = check.since..check.window.during.end;
    let lookups = record.notes.lookups.iter().filter(|lookup| during.contains(&lookup.began));
    let owed: Vec<_> = lookups
        .filter_map(|lookup| owed(record, &check.clocks, lookup, *acks.get(&lookup.write)?))
        .collect();
    let stale = || owed.iter().filter(|one| !one.lookup.found);
    let reads = count(owed.len(), "read");
    if let Some(Owed { lookup, reader, writer, acknowledged, age }) =
        stale().max_by_key(|one| one.age)
    {
        let detail = format!(
            "{} of {reads} missed a write: {}'s write {} was acknowledged to {} at {}, and a read \
             from {} missed it {} later",
            stale().count(),
            writer.target,
            lookup.write.1,
            place(writer),
            moment(record, *acknowledged),
            place(reader),
            span(*age),
        );
        return Judgement::of(check.expect_stale, detail);
    }
    match doubts(record, check, &owed) {
        doubts if doubts.is_empty() => Judgement::of(
            !check.expect_stale,
            format!("{reads} of acknowledged writes, none stale"),
        ),
        doubts => Judgement::worst(doubts),
    }
}

fn owed<'a>(
    record: &'a Record,
    clocks: &BTreeMap<String, Range<Millis>>,
    lookup: &'a Lookup,
    acknowledged: Millis,
) -> Option<Owed<'a>> {
    let traffic = |id| record.traffic.get(&id).map(|series| &series.traffic);
    let (reader, writer) = (traffic(lookup.by)?, traffic(lookup.write.0)?);
    let error = match reader.node == writer.node {
        true => 0,
        // Add 1 ms, because both timestamps were rounded down.
        false => (clocks.get(&reader.node)?.end.saturating_sub(clocks.get(&writer.node)?.start))
            .saturating_add(1),
    };
    let age = lookup.began.saturating_sub(acknowledged).saturating_sub(error);
    (age >= 0).then_some(Owed { lookup, reader, writer, acknowledged, age })
}

/// The part of a window before its faults are healed. A window with no fault or no heal is returned whole.
fn under_the_fault(record: &Record, window: &Range<Millis>) -> Range<Millis> {
    let latest = record.faults.iter().map(|one| one.started).rfind(|at| window.contains(at));
    let mut heals =
        record.heals.iter().filter(|heal| !heal.faults.is_empty()).map(|heal| heal.started);
    let healed = latest.and_then(|latest| heals.rfind(|at| (latest..window.end).contains(at)));
    window.start..healed.unwrap_or(window.end)
}

/// The reasons why a stale read could have gone undetected.
fn doubts(record: &Record, check: &StalenessCheck, owed: &[Owed]) -> Vec<Judgement> {
    let (mut doubts, mut nodes) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (id, below) in &check.traffic {
        let Some(series) = record.traffic.get(id) else {
            return vec![Judgement::inconclusive(format!("traffic {id} never started"))];
        };
        doubts.extend(durability::unrecorded(record, series, *below, "before the check"));
        nodes.entry(&series.traffic.target).or_default().push(&series.traffic.node);
    }
    if nodes.is_empty() {
        doubts.push(Judgement::inconclusive("nothing takes writes and reads"));
    }
    let faulted = under_the_fault(record, &check.window.during);
    for (target, nodes) in nodes {
        let is_alone = nodes.iter().all(|node| *node == nodes[0]);
        let tells = |one: &&Owed| {
            one.reader.target == *target
                && faulted.contains(&one.lookup.began)
                && (is_alone || one.reader.node != one.writer.node)
        };
        let times = Vec::from_iter(owed.iter().filter(tells).map(|one| one.lookup.began / 1000));
        let seconds = BTreeSet::from_iter(&times).len() as Millis;
        let length = faulted.end.saturating_sub(faulted.start);
        if times.len() < FEWEST_READS || seconds * 1000 * (FEWEST_READS as Millis) < length {
            doubts.push(Judgement::inconclusive(format!(
                "in {} under the fault, only {} of {target} got an answer about another client's \
                 acknowledged write",
                span(length),
                count(times.len(), "read"),
            )));
        }
    }
    doubts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::history::{Ack, Operation};
    use crate::model::judge::Verdict::*;
    use crate::model::judge::made_up::{PROBES, WINDOW, record, seeded};

    /// Three agents on a store that shows a write as soon as it is acknowledged. Their clocks are skewed by
    /// `ahead`, and the runner knows only that the skew is within a second.
    fn sound(ahead: [Millis; 3], seed: u64) -> (Record, StalenessCheck) {
        let mut record = record(3, Operation::Write(None), |_, _| Some(5));
        let mut chance = fastrand::Rng::with_seed(seed);
        for write in (0..3).flat_map(|id| (0..PROBES / 2).map(move |number| (id, number))) {
            let at = 2000 + write.1 as Millis * 100;
            record.notes.acks.push(Ack { write, at: at + ahead[write.0] });
            let (by, began) = ((write.0 + chance.usize(1..3)) % 3, at + chance.i64(-900..4000));
            let lookup = Lookup { by, began: began + ahead[by], write, found: began >= at };
            record.notes.lookups.push(lookup);
        }
        let clocks = (0..3).map(|id| (format!("n{id}"), -1000..1000)).collect();
        let traffic = (0..3).map(|id| (id, PROBES)).collect();
        (record, StalenessCheck { expect_stale: false, since: 0, window: WINDOW, traffic, clocks })
    }

    #[test]
    fn a_stale_read_is_shown_with_the_write_that_it_missed() {
        let (mut record, mut claim) = sound([0; 3], 1);
        record.notes.lookups.push(Lookup { by: 2, began: 9001, write: (1, 10), found: false });
        claim.expect_stale = true;
        let Judgement { verdict, detail, .. } = check(&record, &claim);
        let words =
            "kv's write 10 was acknowledged to z1 at +3 s, and a read from z2 missed it 4 s later";
        assert!(verdict == Pass && detail.ends_with(words), "{detail}");
        claim.since = 9002;
        assert_eq!(check(&record, &claim).verdict, Fail);
    }

    #[test]
    fn reads_that_could_not_have_been_stale_earn_no_pass() {
        let verdict = |spoil: fn(&mut Record, &mut StalenessCheck)| {
            let (mut record, mut claim) = sound([0; 3], 1);
            spoil(&mut record, &mut claim);
            check(&record, &claim).verdict
        };
        assert_eq!(verdict(|record, _| record.notes.acks.clear()), Inconclusive);
        assert_eq!(verdict(|record, _| record.notes.lookups.truncate(5)), Inconclusive);
        assert_eq!(verdict(|_, claim| claim.window.during.end = 600_000), Inconclusive);
        assert_eq!(verdict(|_, claim| claim.clocks.clear()), Inconclusive);
        assert_eq!(verdict(|_, claim| claim.traffic[1].1 += 1), Inconclusive);
        assert_eq!(verdict(|_, claim| claim.window.during.start = 19_000), Inconclusive);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_error_of_the_clocks_makes_a_sound_store_stale(ahead in [-1000..=1000i64, -1000..=1000i64, -1000..=1000i64], seed: u64) {
            let (record, claim) = sound(ahead, seed);
            prop_assert_eq!(check(&record, &claim).verdict, Pass);
        }

        /// A client must see its own write at once, and another's once clock skew cannot explain a miss.
        #[test]
        fn one_missed_write_is_always_found(
            ahead in [-1000..=1000i64, -1000..=1000i64, -1000..=1000i64],
            seed: u64,
            by in 0..3usize,
            write in (0..3usize, 0..PROBES / 2),
        ) {
            let (mut record, claim) = sound(ahead, seed);
            let began = 2000 + write.1 as Millis * 100 + ahead[by] + if by == write.0 { 0 } else { 4001 };
            record.notes.lookups.push(Lookup { by, began, write, found: false });
            prop_assert_eq!(check(&record, &claim).verdict, Fail);
        }
    }
}
