//! `zonefall compare`

use tempfile::TempDir;
use zonefall::model::checks::*;
use zonefall::model::history::*;

use crate::story::*;
use crate::{assert_says, folder, zonefall};

fn reported(entries: &[Entry]) -> TempDir {
    let dir = folder(entries);
    zonefall::report::rewrite(dir.path(), zonefall::run::vocabulary()).unwrap();
    dir
}

#[track_caller]
fn assert_compares(old: &[Entry], new: &[Entry], flags: &[&str], code: i32, says: &str) {
    let output = zonefall("compare", &[&reported(old), &reported(new)], flags);
    assert_says(&output.stdout, says);
    assert_eq!(output.code, code, "{}", output.stdout);
}

/// A run that passes, with a round for each of these times to recover.
fn recovering(times: &[Millis]) -> Vec<Entry> {
    let round = |(round, ms): (usize, &Millis)| {
        let story = Story::zone_kill(|at| (FAULT..FAULT + ms).contains(&at) && at % 40 == 20);
        story.about(|info| info.round = round)
    };
    run(&(1..).zip(times).map(round).collect::<Vec<_>>())
}

#[test]
fn a_worse_verdict_is_a_regression() {
    let (good, bad) = (run(&[Story::healthy()]), run(&[Story::down_for(2000)]));
    let unsure = run(&[Story::zone_kill(|at| at == 0)]);
    assert_compares(&bad, &bad, &[], 0, "No verdict or figure changed");
    assert_compares(&good, &bad, &[], 1, "A zone is lost\n  regression  pass → fail");
    assert_compares(&good, &unsure, &[], 1, "pass → inconclusive");
    assert_compares(&bad, &good, &[], 0, "fail → pass");
}

#[test]
fn a_time_regresses_by_its_median_and_past_the_noise() {
    let old = recovering(&[10_000]);
    assert_compares(&old, &recovering(&[20_000]), &[], 1, "api recovery 10 s → 20 s");
    assert_compares(&old, &recovering(&[20_000]), &["--tolerance", "10s"], 0, "10 s → 20 s");
    assert_compares(&old, &recovering(&[14_000]), &[], 0, "10 s → 14 s");
    assert_compares(&recovering(&[40_000]), &recovering(&[48_000]), &[], 0, "40 s → 48 s");
    assert_compares(&old, &recovering(&[40_000, 12_000, 9000]), &[], 0, "10 s → 12 s");
}

#[test]
fn one_round_a_side_flags_only_what_noise_cannot_explain() {
    assert_compares(&recovering(&[6700]), &recovering(&[11_800]), &[], 0, "6.7 s → 11.8 s");
    let (old, new) = (recovering(&[48_000]), recovering(&[80_000]));
    assert_compares(&old, &new, &[], 1, "regression  api degraded 48 s → 80 s");
}

#[test]
fn five_rounds_a_side_are_judged_by_their_ranks() {
    let old = recovering(&[3000, 4000, 3400, 5000, 4400]);
    assert_compares(&old, &recovering(&[6000, 8000, 6800, 10_000, 8800]), &[], 1, "4 s → 8 s");
    assert_compares(&old, &recovering(&[2000, 8000, 3200, 10_000, 8800]), &[], 0, "4 s → 8 s");
}

#[test]
fn a_few_rounds_that_are_far_worse_regress_though_the_median_stays() {
    let old = recovering(&[3000; 5]);
    let says = "regression  api recovery at worst 3 s → 50 s, and far worse in 2 of 5 rounds";
    assert_compares(&old, &recovering(&[3000, 50_000, 3000, 50_000, 3000]), &[], 1, says);
    assert_compares(&old, &recovering(&[3000, 50_000, 3000, 3000, 3000]), &[], 1, "in 1 of 5");
    assert_compares(&old, &recovering(&[3000, 15_000, 3000, 3000, 3000]), &[], 0, "No verdict");
}

#[test]
fn latency_regresses() {
    let taking = |us: u32| {
        run(&[Story::healthy().edit(|event| {
            if let Event::Probes(batch) = event {
                batch.latency_us.fill(us);
            }
        })])
    };
    let says = "regression  api p50 latency 2 ms → 1900 ms";
    assert_compares(&taking(2000), &taking(1_900_000), &[], 1, says);
    assert_compares(&taking(2000), &taking(30_000), &[], 0, "No verdict");
}

#[test]
fn the_share_of_failures_regresses_though_the_times_stay() {
    let failing = |every: Millis| {
        run(&[Story::zone_kill(|at| (FAULT..=FAULT + 45_000).contains(&at) && at % every == 0)])
    };
    assert_compares(&failing(1000), &failing(40), &[], 1, "regression  api failed probes 1% → 25%");
    assert_compares(&failing(1000), &failing(200), &[], 0, "No verdict");
}

#[test]
fn an_outage_regresses_when_it_reaches_another_zone() {
    let down = |second: Millis| {
        let mut story = Story::down_for(8000);
        let end = story.entries.pop().unwrap();
        let (node, zone) = ("worker3".into(), Some("zone-c".into()));
        let client = Traffic { node, zone, ..traffic(1, "api", Operation::Request) };
        story.traffic(client, END, |at| (FAULT..FAULT + second).contains(&at));
        story.entries.push(end);
        run(&[story])
    };
    let says = "api zones whose clients were down 1 → 2";
    assert_compares(&down(0), &down(8000), &[], 1, says);
    assert_compares(&down(0), &down(2000), &[], 0, says);
}

#[test]
fn a_renamed_scenario_is_compared_with_its_earlier_self() {
    let named = |name: &str, ms| Story::down_for(ms).about(|info| info.name = name.into());
    let old = run(&[named("Kept", 40_000), named("Old", 2000)]);
    let new = run(&[named("New", 40_000), named("Kept", 40_000)]);
    let says = "New\n  changed     was named \"Old\"\n  regression  api recovery 2 s → 40 s";
    assert_compares(&old, &new, &[], 1, says);
    let edited =
        named("New", 40_000).about(|info| info.steps[2].text = r#""api" never fails"#.into());
    assert_compares(&run(&[named("Old", 2000)]), &run(&[edited]), &[], 1, says);
}

#[test]
fn one_slow_round_after_a_fault_of_a_link_is_told_and_is_no_regression() {
    let cut = |ms| {
        run(&[Story::down_for(ms).edit(|event| {
            if let Event::FaultStarted(fault) = event {
                fault.peers = vec!["worker3".into()];
            }
        })])
    };
    assert_compares(&cut(3000), &cut(35_000), &[], 0, "changed     api down 3 s → 35 s");
    assert_compares(&cut(3000), &cut(35_000), &["--tolerance", "9s"], 1, "regression  api down");
}

#[test]
fn a_target_that_has_vanished_is_a_regression() {
    let mut both = Story::healthy();
    let end = both.entries.pop().unwrap();
    both.traffic(traffic(1, "web", Operation::Request), END, |_| false);
    both.entries.push(end);
    assert_compares(&run(&[both]), &run(&[Story::healthy()]), &[], 1, "web is no longer probed");
}

#[test]
fn clean_rounds_bound_the_failure_rate() {
    let dir = reported(&recovering(&[0; 10]));
    assert_says(
        &crate::read(&dir, "summary.md"),
        "below 25.9% for a scenario that passed all 10 rounds",
    );
    let bound = &crate::json(&dir, "result.json")["repeats"][0]["failure_rate_below"];
    assert!((bound.as_f64().unwrap() - 0.2589).abs() < 1e-4);
    let flaky =
        reported(&run(&[Story::healthy(), Story::down_for(2000).about(|info| info.round = 2)]));
    assert!(!crate::read(&flaky, "summary.md").contains("Failure rate"));
}

#[test]
fn a_scenario_may_be_left_out_but_not_lost() {
    let other = || {
        Story::down_for(2000).about(|info| {
            (info.name, info.file) = ("Other".into(), "other.feature".into());
            info.steps[0].text = r#""api" takes 50 requests a second"#.into();
        })
    };
    let (both, mut one) = (run(&[other(), Story::healthy()]), run(&[other()]));
    assert_compares(&both, &one, &[], 0, "pass → not run");
    assert_compares(&run(&[Story::down_for(2000)]), &one, &[], 1, "regression  new: fail");
    one.pop();
    assert_compares(&both, &one, &[], 1, "regression  pass → not run");
}

#[test]
fn a_first_lost_write_is_a_regression() {
    let lose = |from| {
        let mut story = Story::down_for(2000);
        let end = story.entries.pop().unwrap();
        story.traffic(traffic(1, "nats", Operation::Write(None)), END, |_| false);
        let read_backs = vec![ReadBack {
            has_failed_writes: false,
            repeats: None,
            missing: None,
            traffic: 1,
            writes: 50,
            found: Ok(vec![from..9, 9..50]),
        }];
        story.step(
            END,
            "none is lost",
            [Event::Checked(Check::Durability { expect_loss: false, read_backs })],
        );
        story.entries.push(end);
        run(&[story])
    };
    assert_compares(&lose(0), &lose(3), &[], 1, "nats lost writes 0 → 3");
}

#[test]
fn what_is_not_a_result_is_bad_input() {
    let (good, other) = (reported(&run(&[Story::healthy()])), TempDir::new().unwrap());
    assert_says(&zonefall("compare", &[&good, &other], &[]).stderr, "result.json: No such file");
    let cases = [
        ("{}", "is not a zonefall result"),
        (r#"{"format": 1, "findings": []}"#, "missing field `scenarios`"),
        (r#"{"format": 2, "scenarios": {}}"#, "has format 2"),
        ("{\"format\": 1,\n\"scena", "at line 2"),
    ];
    for (text, message) in cases {
        std::fs::write(other.path().join("result.json"), text).unwrap();
        let output = zonefall("compare", &[&good, &other], &[]);
        assert_says(&output.stderr, message);
        assert_eq!(output.code, 2);
    }
}
