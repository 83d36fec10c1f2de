//! Scenarios that did not pass beside others, and trials that were ended early.

use zonefall::model::checks::{Check, ReadBack};
use zonefall::model::history::*;
use zonefall::model::judge::Verdict;

use crate::story::{self, CLOSE, END, Story, T0};
use crate::{assert_says, folder, json, zonefall};

fn set_aside(mut story: Story) -> Story {
    story.at(END, Event::SetAside);
    story
}

#[track_caller]
fn expect(stories: &[Story], code: i32, says: &str) {
    let dir = folder(&story::run(stories));
    let output = zonefall("report", &[&dir], &[]);
    assert_says(&(output.stdout + &output.stderr), says);
    assert_eq!(output.code, code);
    assert_eq!(json(&dir, "result.json")["scenarios"].as_array().unwrap().len(), 1);
}

#[test]
fn an_outage_beside_others_counts_only_if_it_repeats_alone() {
    let crowded = set_aside(Story::down_for(9000));
    expect(
        &[crowded.clone(), Story::healthy()],
        0,
        "failed beside other scenarios, and passed alone",
    );
    expect(&[crowded.clone(), Story::down_for(9000)], 1, "keeps serving");
    let other = Story::healthy().about(|info| info.name = "Another".into());
    expect(&[crowded, other], 3, "was never played alone");
}

#[test]
fn a_write_that_was_lost_beside_others_keeps_the_run_from_passing() {
    let mut lossy = Story::new();
    lossy.traffic(story::traffic(0, "nats", Operation::Write(None)), END, |_| false);
    let lost = ReadBack {
        has_failed_writes: false,
        repeats: None,
        missing: None,
        traffic: 0,
        writes: 100,
        found: Ok(Vec::new()),
    };
    let check = Check::Durability { expect_loss: false, read_backs: vec![lost] };
    lossy.step(CLOSE, "no acknowledged write is lost", [Event::Checked(check)]);
    lossy.at(END, Event::ScenarioEnded { traffic_until: T0 + END, evidence: None, trouble: None });
    expect(&[set_aside(lossy), Story::healthy()], 3, "nats lost 100 of 100");
}

#[test]
fn a_scenario_that_was_ended_early_never_passes() {
    let early = |story: Story| story.with(CLOSE, Event::EndedEarly).judged().verdict;
    assert_eq!(
        [Story::healthy(), Story::down_for(9000)].map(early),
        [Verdict::Inconclusive, Verdict::Fail]
    );
}
