//! What an earlier version stored of a secret, or a broken step holds of one, is not repeated.

use std::process::Command;

use serde_json::{Value, json};

fn zonefall(dir: &tempfile::TempDir, args: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_zonefall"));
    String::from_utf8(command.args(args).current_dir(dir).output().unwrap().stdout).unwrap()
}

#[test]
fn a_value_in_an_old_history_reaches_no_new_report() {
    let lines = include_str!("fixtures/released/run/history.jsonl").lines();
    let mut events: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    events[0]["command"] = "zonefall run --set 'db.pwd=hunter2'".into();
    events.last_mut().unwrap()["trouble"] =
        json!({"kind": "harness", "message": "helm '--set=db.pwd=hunter2' failed"});
    let dir = tempfile::tempdir().unwrap();
    let history: String = events.iter().map(|event| format!("{event}\n")).collect();
    std::fs::write(dir.path().join("history.jsonl"), history).unwrap();

    let mut all = zonefall(&dir, &["report", ".", "--out", "new"]);
    for file in dir.path().join("new").read_dir().unwrap() {
        all += &std::fs::read_to_string(file.unwrap().path()).unwrap();
    }
    assert!(all.contains("db.pwd=…") && all.contains("db.pwd=[secret]"), "{all}");
    assert!(!all.contains("hunter2"), "{all}");
}

#[test]
fn the_steps_that_check_lists_have_no_login() {
    let dir = tempfile::tempdir().unwrap();
    let feature = "Feature: F\nScenario: S\nGiven \"https://u:hunter2@api/\" takes requests\n";
    std::fs::write(dir.path().join("a.feature"), feature).unwrap();
    let said = zonefall(&dir, &["check", "--format", "json", "a.feature"]);
    assert!(said.contains("https://…@api/") && !said.contains("hunter2"), "{said}");
}
