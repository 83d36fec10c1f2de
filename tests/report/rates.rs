//! The probe rate hides nothing: a record tells what happened, or else that it is too thin to.

use fastrand::Rng;
use proptest::prelude::*;
use zonefall::model::checks::Availability::*;
use zonefall::model::checks::{self, *};
use zonefall::model::history::*;
use zonefall::model::judge::Verdict;
use zonefall::model::judge::Verdict::*;

use crate::story::*;
use crate::{assert_says, seeded};

/// When Kubernetes takes a dead node's endpoints away.
const REACTED: Millis = FAULT + 47_000;
const RATES: [u32; 9] = [5, 7, 10, 16, 17, 20, 25, 50, 200];

fn record(rate: u32, fails: impl Fn(Millis) -> bool) -> Record {
    let schedule = Schedule { start: T0, rate };
    let mut story = Story::new();
    story.traffic(Traffic { schedule, ..traffic(0, "api", Operation::Request) }, END, fails);
    story.record()
}

fn verdict(record: &Record, what: Availability) -> Verdict {
    checks::judge(record, &claim(what)).verdict
}

fn by_chance(percent: u8, seed: u64) -> impl Fn(Millis) -> bool {
    move |at| {
        (FAULT..REACTED).contains(&at)
            && Rng::with_seed(seed << 32 | at as u64).fork().u8(..100) < percent
    }
}

fn within(outages: &[(Millis, Millis)], at: Millis) -> bool {
    outages.iter().any(|(from, length)| (*from..from + length).contains(&at))
}

#[test]
fn half_of_the_probes_failing_keeps_serving_and_most_of_them_does_not() {
    for rate in RATES {
        let rounds = if rate < 50 { 200 } else { 20 };
        let count = |percent, wanted| {
            let each = (0..rounds).map(|seed| record(rate, by_chance(percent, seed)));
            each.filter(|record| verdict(record, KeepsServing) == wanted).count() as u64
        };
        // An agent with default settings makes at least 20 a second while probes fail.
        let least = if rate < 16 { 0 } else { rounds - rounds / 100 };
        assert!(count(50, Pass) >= least && count(33, Pass) >= least, "at {rate}");
        assert!(count(50, Fail) + count(33, Fail) <= rounds / 100, "at {rate}");
        assert_eq!(count(85, Fail), rounds, "at {rate}");
        assert_eq!(count(75, Pass), 0, "at {rate}");
        assert!(rate < 10 || count(75, Fail) == rounds, "at {rate}");
    }
}

#[test]
fn a_second_and_a_half_of_silence_is_down_time_however_often_it_comes() {
    for (rate, phase) in RATES.into_iter().flat_map(|rate| [0, 70, 130].map(|ms| (rate, ms))) {
        let once = record(rate, |at| within(&[(20_000 + phase, 1500)], at));
        let often = record(rate, |at| (FAULT..REACTED).contains(&at) && (at + phase) % 2500 < 1500);
        for record in [once, often] {
            assert_eq!(verdict(&record, KeepsServing), Fail, "at {rate}");
            assert_eq!(verdict(&record, GoesDown), Pass, "at {rate}");
        }
    }
}

#[test]
fn an_outage_never_hides_among_random_failures() {
    let among = |rate, seed| {
        let noise = by_chance(50, seed);
        verdict(&record(rate, |at| noise(at) || within(&[(30_010, 1500)], at)), KeepsServing)
    };
    for (rate, seed) in (1..=25).flat_map(|rate| (0..8).map(move |seed| (rate, seed))) {
        let found = among(rate, seed);
        assert!(found == Fail || (found == Inconclusive && rate < 12), "{found} at {rate}");
    }
}

#[test]
fn three_in_four_failing_in_turn_is_down_time() {
    for (rate, turn) in [(5, 800), (25, 160), (25, 960), (50, 80), (200, 1000)] {
        let fails = |at| (FAULT..REACTED).contains(&at) && at % turn < turn / 4 * 3;
        assert_eq!(verdict(&record(rate, fails), KeepsServing), Fail, "at {rate}");
    }
}

#[test]
fn a_rate_too_low_to_tell_is_inconclusive() {
    for rate in 1..5 {
        assert_eq!(verdict(&record(rate, |_| false), KeepsServing), Pass);
        let found = checks::judge(&record(rate, by_chance(50, 1)), &claim(KeepsServing));
        assert_eq!(found.verdict, Inconclusive, "{}", found.detail);
        assert_says(&found.detail, "raise the target's `rate`");
        let long = record(rate, |at| within(&[(20_000, 9000)], at));
        assert_eq!(verdict(&long, KeepsServing), Fail);
    }
    let about_a_second = record(5, |at| within(&[(20_010, 1100)], at));
    for claim in [KeepsServing, GoesDown, DownAtMost(0)] {
        assert_eq!(verdict(&about_a_second, claim), Inconclusive, "{claim:?}");
    }
}

/// Each as its start and its length, in slots of their own.
fn outages(longest: Millis) -> impl Strategy<Value = Vec<(Millis, Millis)>> {
    let each = prop::collection::vec((0..1000i64, 1..longest), 0..6);
    each.prop_map(|all| {
        let slots = all.into_iter().zip((FAULT..).step_by(8000));
        slots.map(|((late, length), slot)| (slot + late, length)).collect()
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_same_outages_get_the_same_verdict_at_any_rate(mut outages in outages(1400), rate in 5..100u32) {
        // The default rate is itself no finer than this.
        outages.retain(|(_, length)| !(1000..=1020).contains(length));
        let truth = if outages.iter().any(|(_, length)| *length > 1000) { Fail } else { Pass };
        let found = verdict(&record(rate, |at| within(&outages, at)), KeepsServing);
        prop_assert!(found == truth || found == Inconclusive, "{found} at {rate}");
    }

    /// Below 17 a second, random failures all around may hide a short outage.
    #[test]
    fn more_failures_never_turn_a_fail_into_a_pass(
        (first, more) in (outages(4000), outages(4000)),
        (noise, more_noise, seed) in (0..90u8, 0..50u8, 0..1000u64),
        rate in 5..60u32,
        limit in 0..50_000i64,
    ) {
        let noise = if rate < 17 { [0, 0] } else { [noise, noise + more_noise] };
        let [less_often, more_often] = noise.map(|percent| by_chance(percent, seed));
        let fewer = record(rate, |at| within(&first, at) || less_often(at));
        let all = record(rate, |at| within(&first, at) || within(&more, at) || more_often(at));
        let percent = 100.0 - limit as f64 / 1000.0;
        let bounds = [DownAtMost(limit / 10), DegradedAtMost(limit), RecoversWithin(limit)];
        for claim in [NeverFails, KeepsServing, AtLeast(percent)].into_iter().chain(bounds) {
            prop_assert!((verdict(&fewer, claim), verdict(&all, claim)) != (Fail, Pass), "{claim:?}");
        }
    }
}

#[test]
fn a_fast_agent_does_not_speak_for_a_slow_one_in_another_zone() {
    let with_own_outage = |length| {
        let mut story = Story::healthy();
        let (node, schedule) = ("worker3".into(), Schedule { start: T0, rate: 2 });
        let slow = Traffic { node, schedule, ..traffic(1, "api", Operation::Request) };
        story.traffic(slow, END, |at| within(&[(20_000, length)], at));
        [vec![0, 1], vec![1]].map(|traffic| {
            let check = Check::Availability { claim: KeepsServing, traffic, window: window() };
            checks::judge(&story.record(), &check).verdict
        })
    };
    assert_eq!(with_own_outage(1500), [Inconclusive, Inconclusive]);
    assert_eq!(with_own_outage(3000), [Fail, Fail]);
}
