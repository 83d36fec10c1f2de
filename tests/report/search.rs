//! The verdict and the reports of a search, from its history.

use serde_json::{Value, json};
use tempfile::TempDir;
use zonefall::model::history::Event;

use crate::story::{self, Story};
use crate::{assert_says, json as read_json, read, zonefall};

const KILL: &str = r#"zone "<b>" is killed"#;

/// A scenario, and the notes that go with it.
type Noted = (Story, Vec<Value>);

fn control() -> Noted {
    let cells = ["kill", "freeze"].map(|fault| json!({"fault": fault, "victim": "zone \"<b>\""}));
    let planned = json!({"note": "planned", "cells": cells, "trials": 5, "alike": []});
    (Story::healthy(), vec![json!({"note": "control", "promise": "P", "promises": ["P"]}), planned])
}

fn trying(purpose: &str, story: Story) -> Noted {
    let victim = if purpose == "search" { "zone \"<b>\"" } else { "a pod" };
    let cell = json!({"fault": "kill", "victim": victim});
    let steps = [if purpose == "search" { KILL } else { "a pod is killed" }];
    (
        story,
        vec![
            json!({"note": "trying", "purpose": purpose, "hole": 1, "steps": steps, "cell": cell}),
        ],
    )
}

fn found(purpose: &str) -> Noted {
    let (story, mut notes) = trying(purpose, Story::down_for(3000));
    let cause = json!({"failed": "\"api\" keeps serving", "workloads": ["ns/api"]});
    notes.push(json!({"note": "found", "feature": "found/x.feature", "cause": cause}));
    (story, notes)
}

fn missed() -> Story {
    Story::healthy().edit(|event| {
        if let Event::FaultConfirmed { landed, .. } = event {
            *landed = false;
        }
    })
}

fn search(all: Vec<Noted>, shard: Option<(usize, usize)>) -> TempDir {
    let (stories, notes): (Vec<_>, Vec<_>) = all.into_iter().unzip();
    let (mut notes, mut lines) = (notes.into_iter(), String::new());
    for mut entry in story::run(&stories) {
        if let Event::RunStarted(info) = &mut entry.event {
            info.shard = shard;
        }
        lines += &format!("{}\n", json!(entry));
        let ends = matches!(entry.event, Event::ScenarioEnded { .. });
        for mut note in ends.then(|| notes.next().unwrap()).into_iter().flatten() {
            (note["at"], note["event"]) = (entry.at.into(), "explored".into());
            lines += &format!("{note}\n");
        }
    }
    let dir = TempDir::new().unwrap();
    std::fs::write(dir.path().join("history.jsonl"), lines).unwrap();
    dir
}

#[track_caller]
fn reported(all: Vec<Noted>, code: i32, says: &str) -> TempDir {
    let dir = search(all, None);
    let output = zonefall("report", &[&dir], &[]);
    assert_says(&(output.stdout + &output.stderr), says);
    assert_eq!(output.code, code);
    dir
}

#[test]
fn a_finding_has_its_smallest_steps_and_how_often_it_repeated() {
    let confirm = |ms| trying("confirm", Story::down_for(ms));
    let all = vec![
        control(),
        trying("search", Story::healthy()),
        found("search"),
        found("shrink"),
        trying("shrink", Story::healthy()),
        confirm(3000),
        confirm(0),
        confirm(3000),
    ];
    let dir = reported(all, 1, "it failed 2 of 3 times");
    let result = read_json(&dir, "explore.json");
    assert_eq!((&result["format"], &result["untried"]), (&json!(1), &json!(3)));
    assert_eq!(result["trials"].as_array().unwrap().len(), 2);
    let expected = json!({"feature": "found/x.feature", "trial": 2, "steps": ["a pod is killed"],
        "failed": "\"api\" keeps serving", "workloads": ["ns/api"], "reproduced": 2, "of": 3,
        "promise": "P", "scenario": 3, "also": []});
    assert_eq!(result["findings"], json!([expected]));
    let page = read(&dir, "report.html");
    assert_says(&page, r##"<a href="#s3">See its timeline"##);
    assert!(
        page.contains(r#"title="not tried""#)
            && !page.contains("\"<b>\"")
            && page.contains("&lt;b&gt;")
    );
    assert_says(&read(&dir, "junit.xml"), r#"tests="2" failures="1""#);
    assert_says(&read(&dir, "summary.md"), "fail: kill; not tried: freeze");
    assert_says(&read(&dir, "summary.md"), "| a pod | fail: kill |");
}

#[test]
fn another_step_that_fails_during_the_shrinking_is_told() {
    let other =
        Story::down_for(3000).about(|info| info.steps[2].text = r#""api" never fails"#.into());
    let same = trying("shrink", Story::down_for(3000));
    let all = vec![control(), found("search"), same, trying("shrink", other)];
    let dir = reported(all, 1, r#""api" never fails, once, when a pod is killed"#);
    let expected = json!([{"trial": 1, "steps": ["a pod is killed"],
        "failed": "\"api\" never fails", "scenario": 3}]);
    assert_eq!(read_json(&dir, "explore.json")["strays"], expected);
}

#[test]
fn a_failure_that_never_repeats_is_still_no_pass() {
    let calm = || trying("confirm", Story::healthy());
    reported(
        vec![control(), found("search"), calm(), calm(), calm()],
        1,
        "it did not repeat: 0 of 3",
    );
}

#[test]
fn it_passes_only_with_a_conclusive_trial_of_every_promise() {
    let (unsure, sound) = (|| trying("search", missed()), || trying("search", Story::healthy()));
    let dir =
        reported(vec![control(), unsure(), sound()], 3, "1 passed, 1 inconclusive; 3 not tried");
    assert_says(&read(&dir, "junit.xml"), "<skipped");
    reported(vec![control(), unsure()], 3, "no trial was conclusive for P");
    reported(vec![control()], 3, "no trial was conclusive for P");
    let mut two = control();
    two.1[0]["promises"] = json!(["P", "Q"]);
    reported(vec![two, sound()], 3, "no trial was conclusive for Q");
}

#[test]
fn a_stack_that_was_unhealthy_before_the_fault_is_not_blamed_on_it() {
    let (sick, sound) =
        (|| trying("search", Story::zone_kill(|_| true)), || trying("search", Story::healthy()));
    reported(vec![control(), sound(), sick(), sound()], 0, "0 findings in 2 trials");
    reported(
        vec![control(), sound(), sick(), sick(), sound()],
        3,
        "stayed unhealthy after trial 1",
    );
    let mut cut_short = trying("search", missed());
    cut_short.1.push(json!({"note": "cut_short"}));
    let scenarios = vec![control(), sound(), cut_short, sick(), sick(), sound()];
    reported(scenarios, 3, "stayed unhealthy after trial 2");
}

#[test]
fn an_unhealthy_stack_is_blamed_on_the_latest_trial_of_its_own_cluster() {
    let (sick, sound) =
        (|| trying("search", Story::zone_kill(|_| true)), || trying("search", Story::healthy()));
    let mut elsewhere = sound();
    elsewhere.1[0]["steps"] = json!(["a pod is frozen"]);
    let blame = || json!({"note": "unsettled", "promise": "P", "steps": [KILL]});
    let mut second = sick();
    second.1.push(blame());
    let after_a_control = (Story::healthy(), vec![blame()]);
    for rest in [vec![sick(), second], vec![after_a_control]] {
        let all = [vec![control(), sound(), elsewhere.clone()], rest, vec![elsewhere.clone()]];
        let said = read(reported(all.concat(), 3, "stayed unhealthy after trial 1"), "result.json");
        assert!(!said.contains("after trial 2"));
    }
}

#[test]
fn shards_that_found_one_cause_merge_into_one_finding() {
    let [a, b] = [1, 2].map(|i| search(vec![control(), found("search")], Some((i, 2))));
    let out = TempDir::new().unwrap();
    assert_eq!(zonefall("report", &[&b, &a], &["--out", out.path().to_str().unwrap()]).code, 1);
    let result = read_json(&out, "explore.json");
    assert_eq!((&result["untried"], &result["findings"][0]["also"]), (&json!(8), &json!([2])));
    assert_eq!(result["findings"][0]["feature"], json!(a.path().join("found/x.feature")));
    assert!(result["findings"][1].is_null());
}

#[test]
fn a_trial_that_was_cut_short_and_played_again_counts_once() {
    let (story, mut notes) = trying("search", missed());
    notes.push(json!({"note": "cut_short"}));
    let dir = reported(vec![control(), (story, notes), found("search")], 1, "1 finding in 1 trial");
    assert_eq!(read_json(&dir, "explore.json")["untried"], 4);
}

#[test]
fn a_search_passes_only_if_every_trial_reached_a_verdict() {
    let noted = |story, note: &str| {
        let (story, mut notes) = trying("search", story);
        notes.push(json!({"note": note}));
        (story, notes)
    };
    let (sound, again) = (|| trying("search", Story::healthy()), || noted(missed(), "cut_short"));
    reported(vec![control(), again(), sound()], 0, "PASS");
    reported(
        vec![control(), sound(), again(), trying("search", missed())],
        3,
        "stayed inconclusive: trial 2",
    );
    reported(vec![control(), sound(), again()], 3, "a trial reached no verdict");
    let damaged = Story::healthy().with(0, Event::Reacted { fault: 7 });
    reported(vec![control(), sound(), trying("shrink", damaged)], 3, "the history is damaged");
}
