use proptest::prelude::*;
use zonefall::model::checks::Availability::*;
use zonefall::model::checks::{self, *};
use zonefall::model::history::*;
use zonefall::model::judge::Verdict::{self, Fail, Inconclusive, Pass};
use zonefall::model::judge::{self, Outage};

use crate::story::*;
use crate::{assert_says, seeded};

const CLAIMS: [Availability; 9] = [
    NeverFails,
    KeepsServing,
    DownAtMost(60_000),
    DegradedAtMost(60_000),
    RecoversWithin(50_000),
    AtLeast(0.0),
    GoesDown,
    IsDegraded,
    DoesNotRecoverWithin(50_000),
];

fn failing(times: &[(Millis, Millis)]) -> Story {
    Story::zone_kill(|at| times.iter().any(|(from, to)| (*from..*to).contains(&at)))
}

fn verdict(story: &Story, what: Availability) -> Verdict {
    checks::judge(&story.record(), &claim(what)).verdict
}

#[test]
fn each_claim_holds_up_to_its_edge_and_no_further() {
    // The claim, failures that it allows, and the nearest ones that it does not.
    type Times = &'static [(Millis, Millis)];
    let cases: [(_, Times, Times); 13] = [
        (NeverFails, &[(CLOSE, END)], &[(CLOSE - 20, CLOSE)]),
        (NeverFails, &[(FAULT - 20, FAULT)], &[(FAULT, FAULT + 20)]),
        (KeepsServing, &[(20_000, 21_000)], &[(20_000, 21_020)]),
        (KeepsServing, &[(59_980, 60_000)], &[(60_000, 60_020)]),
        (
            DownAtMost(5000),
            &[(20_000, 22_000), (40_000, 43_000)],
            &[(20_000, 22_020), (40_000, 43_000)],
        ),
        (
            DegradedAtMost(0),
            &[(20_000, 20_020), (25_000, 25_020)],
            &[(20_000, 20_020), (24_980, 25_000)],
        ),
        (RecoversWithin(30_000), &[(FAULT, 40_020)], &[(40_020, 40_040)]),
        (DoesNotRecoverWithin(30_000), &[(40_020, 40_040)], &[(FAULT, 40_020)]),
        (DoesNotRecoverWithin(30_000), &[(FAULT, END)], &[]),
        (AtLeast(99.9), &[(20_000, 20_060)], &[(20_000, 20_080)]),
        (GoesDown, &[(20_000, 21_020)], &[(20_000, 21_000)]),
        (IsDegraded, &[(20_000, 20_040)], &[(20_000, 20_020)]),
        (IsDegraded, &[(20_000, 30_000), (31_000, 31_020)], &[(20_000, 30_000)]),
    ];
    for (claim, allowed, refused) in cases {
        assert_eq!(verdict(&failing(allowed), claim), Pass, "{claim:?} with {allowed:?}");
        assert_eq!(verdict(&failing(refused), claim), Fail, "{claim:?} with {refused:?}");
    }
}

#[test]
fn the_detail_gives_the_figures() {
    let found = checks::judge(&Story::down_for(47_200).record(), &claim(KeepsServing));
    assert_eq!(found.detail, "api down 47.2 s, degraded 0 s, 2360 of 3000 failed");
}

#[test]
fn an_outage_across_the_edge_is_classed_by_its_whole_length() {
    let found = checks::judge(&failing(&[(8000, 10_500)]).record(), &claim(KeepsServing));
    assert_eq!(found.verdict, Fail);
    assert_says(&found.detail, "down 0.5 s, degraded 0 s");
}

#[test]
fn failures_that_outlast_the_window_prove_no_bound() {
    let down = failing(&[(FAULT, END)]);
    assert_eq!(verdict(&down, DownAtMost(120_000)), Inconclusive);
    assert_eq!(verdict(&down, DownAtMost(10_000)), Fail);
    let degraded = Story::zone_kill(|at| at >= FAULT && at % 1000 == 0);
    assert_eq!(verdict(&degraded, DegradedAtMost(120_000)), Inconclusive);
    assert_eq!(verdict(&degraded, DegradedAtMost(10_000)), Fail);
}

#[test]
fn recovery_needs_ten_seconds_of_watching_past_its_limit() {
    assert_eq!(verdict(&Story::healthy(), RecoversWithin(50_000)), Pass);
    assert_eq!(verdict(&Story::healthy(), RecoversWithin(50_001)), Inconclusive);
}

#[test]
fn a_failure_past_the_limit_of_a_recovery_needs_no_more_watching() {
    let (late, in_time) = (failing(&[(65_020, 65_040)]), failing(&[(65_000, 65_020)]));
    assert_eq!(verdict(&late, RecoversWithin(55_000)), Fail);
    assert_eq!(verdict(&in_time, RecoversWithin(55_000)), Inconclusive);
    assert_eq!(verdict(&late, DoesNotRecoverWithin(55_000)), Inconclusive);
}

#[test]
fn no_claim_passes_without_probes_for_the_whole_window() {
    let whole = failing(&[(20_000, 22_000), (23_000, 23_020)]);
    let holed = whole.clone().without(|event| matches!(event, Event::Probes(p) if p.first == 3490));
    let late = whole.clone().edit(|event| {
        if let Event::TrafficStarted(traffic) = event {
            traffic.schedule.start = T0 + FAULT + 1;
        }
    });
    for claim in CLAIMS {
        assert_ne!(verdict(&whole, claim), Inconclusive, "{claim:?}");
        assert_eq!(verdict(&holed, claim), Inconclusive, "{claim:?}");
        assert_eq!(verdict(&late, claim), Inconclusive, "{claim:?}");
        let empty = Window { during: T0 + FAULT..T0 + FAULT, ..window() };
        for (traffic, window) in [(vec![], window()), (vec![0, 9], window()), (vec![0], empty)] {
            let check = Check::Availability { claim, traffic, window };
            assert_eq!(checks::judge(&whole.record(), &check).verdict, Inconclusive, "{check:?}");
        }
    }
}

#[test]
fn the_worst_agent_decides_and_any_one_shows_an_outage() {
    let mut story = Story::down_for(2000);
    let (node, zone) = ("worker3".into(), Some("zone-c".into()));
    let second = Traffic { node, zone, ..traffic(1, "api", Operation::Request) };
    story.traffic(second, END, |at| (30_000..37_000).contains(&at));
    let both = |claim| {
        checks::judge(
            &story.record(),
            &Check::Availability { claim, traffic: vec![0, 1], window: window() },
        )
    };
    assert_eq!(both(DownAtMost(7000)).verdict, Pass);
    assert_eq!(both(DownAtMost(3000)).verdict, Fail);
    assert_says(&both(DownAtMost(3000)).detail, "api from zone-c down 7 s");
    let totals = story.judged().targets["api"].totals;
    assert_eq!((totals.probes, totals.failed, totals.down_ms), (9000, 450, 7000));

    story.traffic(traffic(2, "api", Operation::Request), END, |_| false);
    let check = Check::Availability { claim: GoesDown, traffic: vec![2, 1], window: window() };
    assert_eq!(checks::judge(&story.record(), &check).verdict, Pass);
}

#[test]
fn an_outage_ends_when_the_next_success_was_due() {
    let found = judge::outages(&Schedule { start: 1000, rate: 50 }.into(), [3, 4, 9]);
    let expected =
        [Outage { probes: 3..5, during: 1060..1100 }, Outage { probes: 9..10, during: 1180..1200 }];
    assert_eq!(found, expected);
}

proptest! {
    #![proptest_config(seeded())]

    /// The definitions, applied to each tenth of a second in turn.
    #[test]
    fn times_match_the_definitions(lengths in prop::collection::vec((1..60usize, 1..14usize), 1..19), edges in (0..400usize, 1..90usize)) {
        let failed: Vec<bool> = (lengths.iter())
            .flat_map(|&(good, bad)| [vec![false; good], vec![true; bad]].concat())
            .collect();
        let (mut down, mut degraded) = (vec![0; failed.len()], vec![0; failed.len()]);
        for slot in 0..failed.len() {
            let (before, after) = failed.split_at(slot + 1);
            let run = before.iter().rev().take_while(|f| **f).count() + after.iter().take_while(|f| **f).count();
            let apart = before.iter().rev().position(|f| *f).zip(after.iter().position(|f| *f));
            if failed[slot] && run > 10 {
                down[slot] = 100;
            } else if apart.is_some_and(|(back, on)| back + on + 1 < 50) {
                degraded[slot] = 100;
            }
        }
        let mut story = Story::new();
        let slow = Traffic { schedule: Schedule { start: T0, rate: 10 }, ..traffic(0, "api", Operation::Request) };
        story.traffic(slow, failed.len() as Millis * 100, |at| failed[at as usize / 100]);
        let totals = story.judged().targets["api"].totals;
        prop_assert_eq!((totals.down_ms, totals.degraded_ms), (down.iter().sum(), degraded.iter().sum()));

        let from = edges.0 % failed.len();
        let to = failed.len().min(from + edges.1);
        let window = Window { during: T0 + from as Millis * 100..T0 + to as Millis * 100, disturbed: T0 };
        let check = Check::Availability { claim: NeverFails, traffic: vec![0], window };
        let [down, degraded] = [down, degraded].map(|ms| ms[from..to].iter().sum::<Millis>() as f64 / 1000.0);
        assert_says(&checks::judge(&story.record(), &check).detail, &format!("down {down} s, degraded {degraded} s"));
    }

    #[test]
    fn batches_may_overlap_and_come_in_any_order(spans in prop::collection::vec((0..90u64, 0..30u64), 0..9)) {
        let mut story = Story::new();
        story.traffic(traffic(0, "api", Operation::Request), 0, |_| false);
        for &(first, length) in &spans {
            story.at(0, batch(0, first..first + length, |number| number % 3 == 0));
        }
        let sent: Vec<u64> = (0..120).filter(|n| spans.iter().any(|&(a, b)| (a..a + b).contains(n))).collect();
        let record = story.record();
        let series = &record.traffic[&0];
        let mut held: Vec<_> = series.successes().map(|(number, _)| number).collect();
        prop_assert!(held.iter().all(|number| number % 3 != 0));
        held.extend(series.failures(&Series::ALL).iter().map(|failed| failed.number));
        held.sort_unstable();
        prop_assert_eq!(series.missing(&(0..120)), 120 - sent.len() as u64);
        prop_assert_eq!(held, sent);
    }
}

fn keeps_serving(story: &Story, during: std::ops::Range<Millis>) -> Verdict {
    let window =
        Window { during: T0 + during.start..T0 + during.end, disturbed: T0 + during.start };
    let check = Check::Availability { claim: KeepsServing, traffic: vec![0], window };
    checks::judge(&story.record(), &check).verdict
}

#[test]
fn an_outage_whose_last_probe_ended_before_the_window_is_no_part_of_it() {
    let story = Story::zone_kill(|at| (15_000..=20_000).contains(&at));
    assert_eq!([20_000, 20_010].map(|start| keeps_serving(&story, start..CLOSE)), [Fail, Pass]);
}

#[test]
fn a_client_that_is_degraded_until_a_fault_takes_it_has_not_failed_to_settle() {
    let mut story = Story::new();
    story.traffic(traffic(0, "api", Operation::Request), END, |_| false);
    let doomed = Traffic { node: "worker2".into(), ..traffic(1, "api", Operation::Request) };
    story.traffic(doomed, 30_000, |at| at % 40 == 0);
    story.step(30_000, r#"zone "zone-b" is killed"#, kill());
    assert_eq!(keeps_serving(&story, 0..CLOSE), Pass);
}
