//! Scenarios in which clients suffer, or nothing is proven. None may pass.

use crate::support::{Report, Run, kubectl, up, zonefall};

fn run(tag: &str, code: i32) -> Report {
    Run::start(&["tests/live/unearned/unearned.feature", "--tags", tag]).expect(code)
}

fn with_own_config(tag: &str, code: i32) -> Report {
    let (feature, config) =
        ("tests/live/unearned/own-config.feature", "tests/live/configs/unearned.yaml");
    Run::start(&[feature, "--tags", tag, "--config", config]).expect(code)
}

#[track_caller]
fn assert_stops_at(report: &Report, verdict: &str, step: &str, words: &str) {
    let (text, detail) = report.first(verdict);
    assert_eq!(text, step);
    assert!(detail.contains(words), "{detail}");
}

#[test]
#[ignore = "needs a cluster"]
fn down_time_counts_as_degraded() {
    let step = r#""singleton" is degraded for at most 1s"#;
    assert_stops_at(&run("@down-is-degraded", 1), "fail", step, "down time counts");
}

#[test]
#[ignore = "needs a cluster"]
fn each_target_has_its_own_window() {
    assert_stops_at(&run("@own-window", 1), "fail", r#""nats" never fails"#, "nats");
}

#[test]
#[ignore = "needs a cluster"]
fn state_is_read_after_the_reaction() {
    assert_stops_at(&run("@reaction", 1), "fail", r#""api" has 2 ready pods"#, "0 ready pods");
}

#[test]
#[ignore = "needs a cluster"]
fn a_refused_drain_has_not_landed() {
    let step = r#"a node of "singleton" is drained"#;
    assert_stops_at(&run("@refused-drain", 3), "inconclusive", step, "did not land");
}

#[test]
#[ignore = "needs a cluster"]
fn a_store_that_was_not_asked_is_not_clean() {
    let report = Run::start(&[
        "tests/live/unearned/misspelt.feature",
        "--config",
        "tests/live/configs/misspelt.yaml",
    ])
    .expect(3);
    assert_stops_at(&report, "inconclusive", "the audit finds no errors", "casandra");

    let audit = ["audit", "--config", "tests/live/configs/misspelt.yaml"];
    let output = zonefall().args(audit).output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(String::from_utf8(output.stderr).unwrap().contains("casandra"));
}

#[test]
#[ignore = "needs a cluster"]
fn probes_fail_while_the_name_does_not_resolve() {
    let report = with_own_config("@no-dns", 1);
    assert_stops_at(&report, "fail", r#""api" never fails"#, "api down");
    assert!((25_000..50_000).contains(&report.figure("api", "down_ms")));
}

#[test]
#[ignore = "needs a cluster"]
fn a_fault_that_no_probe_sees_is_judged_without_waiting_for_a_reaction() {
    let report = with_own_config("@unnoticed", 1);
    assert_stops_at(&report, "fail", r#""blind" recovers within 30s"#, "blind");
    let steps = report.scenario()["steps"].as_array().unwrap();
    assert_eq!(steps.last().unwrap()["verdict"], "pass");
    let waited: u64 = steps[4..].iter().map(|step| step["duration_ms"].as_u64().unwrap()).sum();
    assert!(waited < 120_000, "{waited}");
}

#[test]
#[ignore = "needs a cluster"]
fn a_rollout_that_replaces_no_pod_has_not_finished() {
    let report = with_own_config("@on-delete", 1);
    assert_stops_at(&report, "fail", "the rollout finishes within 10s", "OnDelete");
}

#[test]
#[ignore = "needs a cluster"]
fn the_stack_is_not_ready_before_its_job_is_done() {
    let report = with_own_config("@seeding", 0);
    assert!(report.scenario()["steps"][1]["duration_ms"].as_u64().unwrap() > 10_000);
}

#[test]
#[ignore = "needs a cluster"]
fn a_stack_that_stays_broken_fails() {
    let kubeconfig = up();
    let (feature, config) =
        ("tests/live/unearned/fragile.feature", "tests/live/configs/fragile.yaml");
    let mut run = Run::start(&[feature, "--config", config]);
    run.child.wait().unwrap();
    kubectl(&kubeconfig, "delete --namespace nvcf deployment/fragile");
    let scenario = run.expect(1).scenario().clone();
    assert_eq!(scenario["verdict"], "fail");
    assert!(scenario.to_string().contains("the stack did not come back"), "{scenario}");
}

#[test]
#[ignore = "needs a cluster"]
fn an_agent_inside_a_partition_is_heard_and_shown_apart() {
    let report = run("@inside", 0);
    let clients = report.scenario()["targets"]["nats"]["clients"].as_array().unwrap();
    let inside: Vec<_> = clients.iter().filter(|client| client["inside_fault"] == true).collect();
    assert_eq!((clients.len(), inside.len()), (4, 1));
    assert!(inside[0]["down_ms"].as_u64().unwrap() > 30_000);
    assert!(inside[0]["checked"].as_u64().unwrap() > 0);
    assert!(report.figure("nats", "recovery_ms") < 30_000);
}

#[test]
#[ignore = "needs a cluster"]
fn a_replica_holds_its_rows_only_after_the_repair() {
    let report = with_own_config("@empty-replica", 1);
    let step = r#"keyspace "nvcf_api" has a replica of every row in 3 zones within 5s"#;
    assert_stops_at(&report, "fail", step, "reads at ONE miss");
    assert_eq!(report.scenario()["steps"][5]["verdict"], "pass");
}
