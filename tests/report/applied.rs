//! The checks of duplicates and of lag.

use proptest::prelude::*;
use zonefall::model::checks::{self, Check, LagCheck, Missing, ReadBack, Repeats};
use zonefall::model::history::*;
use zonefall::model::judge::Judgement;
use zonefall::model::judge::Verdict::{Fail, Inconclusive, Pass};

use crate::story::*;
use crate::{assert_says, seeded};

/// Writes at 50 a second, of which those numbered from 40 to 49 fail.
fn writer() -> Story {
    let mut story = Story::new();
    story.traffic(traffic(0, "shop", Operation::Write(None)), END, |at| (800..1000).contains(&at));
    story
}

fn counted(found: u64, times: &[(u64, u64)]) -> ReadBack {
    let repeats = Some(Repeats { key_prefix: "k-".into(), times: times.into() });
    let found = Ok(vec![0..43, 50..found]);
    ReadBack { traffic: 0, writes: 100, found, missing: None, has_failed_writes: true, repeats }
}

fn duplicates(read_back: ReadBack) -> [Judgement; 2] {
    let check =
        |expect_some| Check::Duplicates { expect_some, read_backs: vec![read_back.clone()] };
    [false, true].map(|expect_some| checks::judge(&writer().record(), &check(expect_some)))
}

#[test]
fn a_duplicate_fails_and_is_named_even_if_its_write_had_failed() {
    assert_eq!(duplicates(counted(100, &[])).map(|one| one.verdict), [Pass, Fail]);
    let [none, some] = duplicates(counted(100, &[(41, 3)]));
    assert_eq!([none.verdict, some.verdict], [Fail, Pass]);
    assert_says(&none.detail, "1 write applied more than once, such as k-41 (3 times)");
}

#[test]
fn writes_that_are_still_queued_or_were_not_counted_prove_no_absence_of_duplicates() {
    let queued = ReadBack { missing: Some(Missing::default()), ..counted(90, &[]) };
    let uncounted = ReadBack { repeats: None, ..counted(100, &[]) };
    let empty = ReadBack { found: Ok(Vec::new()), ..counted(100, &[]) };
    for read_back in [queued, uncounted, empty] {
        assert_eq!(duplicates(read_back).map(|one| one.verdict), [Inconclusive; 2]);
    }
}

#[test]
fn the_result_counts_duplicates_and_failed_writes_that_were_applied() {
    let mut story = writer();
    let check = Check::Duplicates { expect_some: true, read_backs: vec![counted(100, &[(7, 2)])] };
    story.step(CLOSE, "writes are applied twice", [Event::Checked(check)]);
    let writes = story.judged().targets["shop"].totals.writes.unwrap();
    assert_eq!((writes.applied_twice, writes.applied_anyway), (Some(1), Some(3)));
}

/// Judges 99% within 30 s. Of the window's 3,000 writes, so many are late, and so many never read.
fn lag(late: u64, unread: u64) -> Judgement {
    let read = |number: u64| {
        let is_late = (1000..1000 + late).contains(&number);
        Lag { write: (0, number), ms: if is_late { 30_000 } else { 5 }, found: !is_late }
    };
    let lags = (0..4500).filter(|number| !(2000..2000 + unread).contains(number)).map(read);
    let story =
        writer().with(END, Event::Noted(Notes { lags: lags.collect(), ..Notes::default() }));
    let traffic = vec![(0, "k-".into())];
    let check = LagCheck { percent: 99.0, within_ms: 30_000, window: window(), traffic };
    checks::judge(&story.record(), &Check::Lag(check))
}

#[test]
fn late_writes_fail_the_lag_and_unread_ones_cannot_pass_it() {
    let verdicts =
        [(30, 0), (31, 0), (0, 31), (31, 31)].map(|(late, unread)| lag(late, unread).verdict);
    assert_eq!(verdicts, [Pass, Fail, Inconclusive, Fail]);
    assert_says(&lag(31, 0).detail, "31 took longer, such as k-1000, k-1001, k-1002");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_lag_passes_only_if_it_would_with_every_unread_write_late(late in 0..60_u64, unread in 0..60_u64) {
        let verdict = lag(late, unread).verdict;
        prop_assert_eq!((verdict == Pass, verdict == Fail), (late + unread <= 30, late > 30));
    }
}
