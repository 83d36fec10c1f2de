//! Runs that are cut short leave the cluster as it was.

use crate::support::{Run, cordoned, kubectl, stdout, up, zonefall};

#[test]
#[ignore = "needs a cluster"]
fn ctrl_c_heals_writes_the_reports_and_exits_130() {
    let kubeconfig = up();
    let mut run = Run::start(&["--tags", "@demo"]);
    run.until("fault_confirmed");
    run.signal("INT");
    let report = run.expect(130);
    assert_eq!(report.result["verdict"], "inconclusive");
    // The API server reaches a pod's log only through a kubelet that runs.
    for member in 0..3 {
        kubectl(
            &kubeconfig,
            &format!("logs --tail 1 --namespace cassandra-system cassandra-{member}"),
        );
    }
    assert_eq!(
        kubectl(&kubeconfig, "get pods,secrets,leases --namespace zonefall --output name"),
        ""
    );
}

#[test]
#[ignore = "needs a cluster"]
fn after_kill_9_a_run_is_refused_until_heal_has_restored_what_was_there() {
    let kubeconfig = up();
    kubectl(&kubeconfig, "cordon zonefall-worker2");
    let mut run = Run::tagged("@cordon-two");
    run.until("reacted");
    std::thread::sleep(std::time::Duration::from_secs(2));
    run.child.kill().unwrap();
    drop(run);
    assert_eq!(cordoned(&kubeconfig), "node/zonefall-worker\nnode/zonefall-worker2\n");

    let refused = Run::tagged("@cordon").expect(4);
    assert!(refused.result.to_string().contains("run `zonefall heal`"));
    assert!(stdout(zonefall().arg("heal")).contains("uncordon the node zonefall-worker\n"));
    assert_eq!(cordoned(&kubeconfig), "node/zonefall-worker2\n");
    assert_eq!(stdout(zonefall().arg("heal")), "nothing to heal\n");
    assert_eq!(
        kubectl(&kubeconfig, "get pods,secrets,leases --namespace zonefall --output name"),
        ""
    );
    kubectl(&kubeconfig, "uncordon zonefall-worker2");
}

#[test]
#[ignore = "needs a cluster"]
fn a_deployment_that_times_out_tells_the_pods_events() {
    up();
    let args = ["up", "--config", "tests/live/configs/impatient.yaml"];
    let output =
        zonefall().args(args).args(["--set", "bugs.imageNotMirrored=true"]).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    up();
    assert_eq!(output.status.code(), Some(4), "{said}");
    assert!(said.contains("\npod nvcf/nvcf-api-"), "{said}");
    assert!(said.lines().any(|line| line.contains("event:") && line.contains("Image")), "{said}");
}
