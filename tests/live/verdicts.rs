//! More stacks and runs that must not pass.

use crate::support::{Run, kubectl, up};

#[test]
#[ignore = "needs a cluster"]
fn a_keyspace_with_one_copy_fails_the_replication_step() {
    let report = Run::tagged("@keyspace-checked").expect(1);
    assert!(report.first("fail").0.starts_with(r#"keyspace "nvcf_api" has replication factor 3"#));
    assert_eq!(report.scenario()["faults"], serde_json::json!([]));
}

#[test]
#[ignore = "needs a cluster"]
fn a_keyspace_with_one_copy_fails_the_writes() {
    let report = Run::tagged("@keyspace-unchecked").expect(1);
    assert_eq!(report.first("fail").0, r#""cassandra" recovers within 30s"#);
}

#[test]
#[ignore = "needs a cluster"]
fn a_target_that_was_failing_before_the_fault_is_inconclusive() {
    let config = "tests/live/configs/wrong-path.yaml";
    let report =
        Run::start(&["tests/live/features", "--tags", "@cordon", "--config", config]).expect(3);
    let (_, detail) = report.first("inconclusive");
    assert!(detail.contains("api was failing before the fault"), "{detail}");
    assert_eq!(report.scenario()["faults"], serde_json::json!([]));
    assert!(report.junit.contains("<error"));
}

#[test]
#[ignore = "needs a cluster"]
fn an_agent_that_is_deleted_midway_is_inconclusive() {
    let kubeconfig = up();
    let mut run = Run::tagged("@cordon");
    run.until("fault_confirmed");
    kubectl(&kubeconfig, "delete pods --all --namespace zonefall");
    let report = run.expect(3);
    let (step, detail) = report.first("inconclusive");
    assert_eq!(step, r#""api" never fails"#);
    assert!(detail.contains("the record of api lacks"), "{detail}");
}

#[test]
#[ignore = "needs a cluster"]
fn a_fault_that_somebody_takes_back_is_inconclusive() {
    let kubeconfig = up();
    let mut run = Run::tagged("@cordon");
    run.until("fault_confirmed");
    kubectl(&kubeconfig, "uncordon zonefall-worker");
    let report = run.expect(3);
    assert_eq!(
        report.first("inconclusive").1,
        "a fault did not last: zonefall-worker is not cordoned"
    );
}

#[test]
#[ignore = "needs a cluster"]
fn a_rollout_that_ended_late_fails_though_it_is_over_by_its_check() {
    let report = Run::tagged("@slow-rollout").expect(1);
    let (step, detail) = report.first("fail");
    assert_eq!(step, "the rollout finishes within 2s");
    assert!(detail.contains("it took"), "{detail}");
}
