//! Several kind clusters at once.

use std::process::Command;

use crate::example::copy_of_all;
use crate::support::{Run, stdout, zonefall};

const FEATURE: &str = r#"Feature: Jobs
  Scenario: It passes
    Given "orders" takes writes
    When every pod of "orders" is stopped
    Then "orders" recovers within 40s

  Scenario: It fails
    Given "orders" takes writes
    When every pod of "orders" is frozen
    Then "orders" keeps serving
"#;

fn clusters() -> String {
    stdout(Command::new("kind").args(["get", "clusters"]))
}

#[test]
#[ignore = "needs a cluster"]
fn orders_fail_alone_after_failing_beside_others_and_no_cluster_outlives_a_kill_9() {
    let copy = copy_of_all();
    let folder = copy.path().join("examples/orders");
    std::fs::write(folder.join("jobs.feature"), FEATURE).unwrap();
    let here = || {
        let mut command = zonefall();
        command.current_dir(&folder);
        command
    };
    let start = || Run::start_with(here(), &["jobs.feature", "--jobs", "2"]);
    let report = start().expect(1);
    let scenarios = report.result["scenarios"].as_array().unwrap();
    assert_eq!(Vec::from_iter(scenarios.iter().map(|one| &one["verdict"])), ["pass", "fail"]);
    let history = std::fs::read_to_string(report.out.join("history.jsonl")).unwrap();
    assert_eq!(history.matches(r#""event":"set_aside""#).count(), 1);
    assert!(!clusters().contains("zonefall-job"));

    let mut run = start();
    run.until("scenario_started");
    run.child.kill().unwrap();
    run.child.wait().unwrap();
    assert!(clusters().contains("zonefall-job2"));
    stdout(here().arg("down"));
    assert!(!clusters().contains("zonefall"));
}
