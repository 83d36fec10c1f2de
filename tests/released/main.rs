//! What the released version wrote still opens, and what it accepted is still accepted.

mod later;
#[path = "../mock/mod.rs"]
mod mock;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/released").join(name)
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

/// Runs the program, expecting an exit code. Returns stdout, or stderr if it ended with an error.
#[track_caller]
fn zonefall(dir: impl AsRef<Path>, args: &str, code: i32) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_zonefall"));
    command.args(args.split(' ')).current_dir(dir).env("KUBECONFIG", "kubeconfig");
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|all| String::from_utf8(all).unwrap());
    assert_eq!(output.status.code(), Some(code), "`{args}`: {stdout}{stderr}");
    if code < 2 { stdout } else { stderr }
}

/// Where `new` has lost or changed something of `old`. It may have more keys.
fn losses(old: &Value, new: Option<&Value>, at: &str) -> Vec<String> {
    match (old, new) {
        (Value::Object(old), Some(Value::Object(new))) => old
            .iter()
            .flat_map(|(key, old)| losses(old, new.get(key), &format!("{at}/{key}")))
            .collect(),
        // Each new rule about stores joins those that an audit of a snapshot skips.
        (Value::Array(old), Some(Value::Array(new))) if at == "/skipped" => old
            .iter()
            .filter(|one| !new.contains(one))
            .map(|one| format!("{at} lacks {one}"))
            .collect(),
        (Value::Array(old), Some(Value::Array(new))) if old.len() == new.len() => {
            let item = |(index, old)| losses(old, new.get(index), &format!("{at}/{index}"));
            old.iter().enumerate().flat_map(item).collect()
        }
        (_, None) => vec![format!("{at} is gone")],
        (_, Some(new)) if old == new => Vec::new(),
        (_, Some(new)) => vec![format!("{at} was {old}, and is {new}")],
    }
}

#[track_caller]
fn assert_keeps(released: &str, now: &str) {
    let [old, new] =
        [&read(fixture(released)), now].map(|text| serde_json::from_str(text).unwrap());
    let losses = losses(&old, Some(&new), "");
    assert!(losses.is_empty(), "{released}:\n{}", losses.join("\n"));
}

fn folder(name: &str, text: &str) -> TempDir {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join(name), text).unwrap();
    dir
}

#[test]
fn a_key_may_be_added_but_not_dropped_or_changed() {
    let old = json!({"a": [{"b": null, "c": 1}]});
    let lost = |new: Value| losses(&old, Some(&new), "").concat();
    assert_eq!(lost(json!({"a": [{"b": null, "c": 1, "d": 2}], "e": 3})), "");
    assert_eq!(lost(json!({"a": [{"c": 1}]})), "/a/0/b is gone");
    assert_eq!(lost(json!({"a": [{"b": null, "c": 2}]})), "/a/0/c was 1, and is 2");
    assert!(lost(json!({"a": []})).starts_with("/a was"));
}

#[test]
fn its_features_and_configs_pass_check() {
    let check = |args: &str| zonefall(fixture("project"), &format!("check {args}"), 0);
    assert_keeps("check.json", &check("--format json"));
    let live = "tests/live/features --config tests/live/configs";
    assert_eq!(check(&format!("{live}/staging.yaml")), "15 scenarios, no problems\n");
    for config in ["foreign", "wrong-path"] {
        let said = check(&format!("{live}/{config}.yaml --tags @cordon"));
        assert_eq!(said, "1 scenario, no problems\n");
    }
    let said = check("../no-target.feature --config tests/live/configs/impatient.yaml");
    assert_eq!(said, "1 scenario, no problems\n");
}

#[test]
fn its_history_gets_the_same_reports() {
    let dir = folder("history.jsonl", &read(fixture("run/history.jsonl")));
    zonefall(&dir, "report .", 0);
    assert_keeps("run/result.json", &read(dir.path().join("result.json")));
    assert_keeps("run/cucumber.json", &read(dir.path().join("cucumber.json")));
}

#[test]
fn its_history_of_a_failure_still_fails() {
    let history = read(fixture("run/history.jsonl"))
        .replace(r#""recovers_within":30000"#, r#""recovers_within":1000"#);
    let dir = folder("history.jsonl", &history);
    zonefall(&dir, "report .", 1);
    assert_keeps("run/result-impatient.json", &read(dir.path().join("result.json")));
}

#[test]
fn its_results_open_whole_and_can_be_compared() {
    for name in ["run/result.json", "run/result-impatient.json"] {
        let result = zonefall::report::read_result(&fixture(name)).unwrap();
        assert_keeps(name, &serde_json::to_string(&result).unwrap());
    }
    zonefall(fixture("run"), "compare result.json result.json", 0);
    zonefall(fixture("run"), "compare result.json result-impatient.json", 1);
}

#[test]
fn its_snapshots_open_whole_and_get_the_same_audit() {
    for name in ["co-located", "lopsided", "no-spare"] {
        let snapshot = format!("audit/{name}.snapshot.json");
        assert_keeps(&snapshot, &zonefall(fixture(""), &format!("snapshot -f {snapshot}"), 0));
        let audit = zonefall(fixture(""), &format!("audit -f {snapshot} --format json"), 1);
        assert_keeps(&format!("audit/{name}.audit.json"), &audit);
    }
}

#[test]
fn every_entry_of_its_journal_is_understood() {
    assert_understands("journal.json");
}

#[track_caller]
fn assert_understands(name: &str) {
    let journal = read(fixture(name));
    let (kubeconfig, state) = mock::serve(&journal);
    let dir = folder("kubeconfig", &kubeconfig);
    fs::write(dir.path().join("zonefall.yaml"), "cluster: {context: mock}\n").unwrap();
    let said = zonefall(&dir, "up --deploy", 4);
    let (_, undos) = said.split_once("which will:\n").unwrap_or_else(|| panic!("{said}"));
    assert_eq!(undos.lines().count(), journal.matches(r#""do""#).count(), "{said}");
    assert_eq!(state.lock().unwrap().journal, Some(journal));
}

#[test]
fn its_commands_and_flags_are_accepted() {
    // The arguments before `--help` are parsed, and nothing is run.
    let parse = |args: &str, code| zonefall(fixture(""), &format!("{args} --help"), code);
    for line in read(fixture("commands.txt")).lines() {
        parse(line, 0);
    }
    for unknown in ["nope", "audit --nope", "audit --loss nope", "rbac nope"] {
        parse(unknown, 2);
    }
}
