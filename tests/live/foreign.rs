//! The same cluster, reached only by its kubeconfig context, as if somebody else had made it.

use std::path::Path;
use std::process::Command;

use crate::support::{Run, kubectl, stdout, up, zonefall};

const CONTEXT: &str = "kind-zonefall";
const CORDON: [&str; 6] = [
    "tests/live/features",
    "--tags",
    "@cordon",
    "--config",
    "tests/live/configs/foreign.yaml",
    "--yes",
];
const MARKER: &str = "marker-4f1c9b27";

fn with(kubeconfig: impl AsRef<Path>) -> Command {
    let mut command = zonefall();
    command.env("KUBECONFIG", kubeconfig.as_ref()).env("API_TOKEN", MARKER);
    command
}

#[test]
#[ignore = "needs a cluster"]
fn from_init_to_a_zone_verdict_takes_two_commands() {
    let (kubeconfig, dir) = (up(), tempfile::tempdir().unwrap());
    stdout(with(&kubeconfig).current_dir(&dir).args(["init", "--context", CONTEXT]));
    let mut run = with(&kubeconfig);
    run.current_dir(&dir);
    let mut run = Run::start_with(run, &["--yes"]);
    run.until("scenario_ended");
    run.signal("INT");
    let report = run.expect(130);

    let scenario = &report.result["scenarios"][0];
    assert_eq!(scenario["faults"][0]["landed"], true);
    let singleton = kubectl(
        &kubeconfig,
        "get pods --namespace nvcf --selector app.kubernetes.io/name=invocation-service --output jsonpath={..nodeName}",
    );
    for step in scenario["steps"].as_array().unwrap() {
        let doomed = step["text"] == r#""invocation-service" keeps serving"#
            && scenario["faults"][0]["nodes"][0] == singleton;
        assert_eq!(step["verdict"], if doomed { "fail" } else { "pass" }, "{step}");
    }
    for store in ["cassandra", "nats", "openbao-server"] {
        assert_eq!(scenario["targets"][store]["lost"], 0);
    }
    // The heal must end the partition, and not leave it to the privileged pod's 90 s deadline.
    let steps = scenario["steps"].as_array().unwrap();
    let heal = steps.iter().find(|step| step["text"] == "everything is healed").unwrap();
    assert!(heal["duration_ms"].as_u64().unwrap() < 90_000, "{heal}");
    let rules = stdout(Command::new("docker").args(["exec", "zonefall-worker", "iptables-save"]));
    assert!(!rules.contains("ZONEFALL"), "{rules}");
}

#[test]
#[ignore = "needs a cluster"]
fn missing_rights_are_listed_and_the_shipped_roles_are_enough() {
    let (admin, dir) = (up(), tempfile::tempdir().unwrap());
    let (roles, limited) = (dir.path().join("roles.yaml"), dir.path().join("kubeconfig"));
    std::fs::write(&roles, stdout(zonefall().arg("rbac"))).unwrap();
    kubectl(&admin, &format!("apply --filename {}", roles.display()));
    let bind = |role: &str| {
        kubectl(
            &admin,
            &format!("create clusterrolebinding {role} --clusterrole {role} --user tester"),
        )
    };
    bind("zonefall-observe");
    kubectl(
        &admin,
        "create rolebinding tester --namespace zonefall --role zonefall-agents --user tester",
    );
    let as_tester = std::fs::read_to_string(&admin)
        .unwrap()
        .replace("\n  user:\n", "\n  user:\n    as: tester\n");
    std::fs::write(&limited, as_tester).unwrap();

    let refused = with(&limited).arg("run").args(CORDON).output().unwrap();
    let said = String::from_utf8(refused.stderr).unwrap();
    assert_eq!(refused.status.code(), Some(4), "{said}");
    assert!(said.ends_with("roles:\n  patch nodes (the role zonefall-cordon)\n"), "{said}");

    bind("zonefall-cordon");
    let report = Run::start_with(with(&limited), &CORDON).expect(0);
    for file in std::fs::read_dir(&report.out).unwrap() {
        assert!(!std::fs::read_to_string(file.unwrap().path()).unwrap().contains(MARKER));
    }
    kubectl(&admin, "delete clusterrolebinding zonefall-observe zonefall-cordon");
    kubectl(&admin, &format!("delete --wait=false --filename {}", roles.display()));
}

#[test]
#[ignore = "needs a cluster"]
fn a_restart_of_the_api_server_loses_no_probe() {
    let kubeconfig = up();
    let id = kubectl(
        &kubeconfig,
        "get pods --namespace kube-system --selector component=kube-apiserver --output jsonpath={..containerStatuses[0].containerID}",
    );
    let mut run = Run::start_with(with(&kubeconfig), &CORDON);
    run.until("reacted");
    let kill = "exec zonefall-control-plane ctr -n k8s.io tasks kill -s KILL".split(' ');
    stdout(Command::new("docker").args(kill).arg(id.trim_start_matches("containerd://")));
    let report = run.expect(0);
    assert_eq!(report.figure("api", "failed"), 0);
    assert_eq!(
        kubectl(&kubeconfig, "get nodes --field-selector spec.unschedulable=true --output name"),
        ""
    );
}

#[test]
#[ignore = "needs a cluster"]
fn a_stopped_kubelet_comes_back_by_itself_when_zonefall_is_gone() {
    let kubeconfig = up();
    let mut args = CORDON;
    args[2] = "@kubelet";
    let mut run = Run::start_with(with(&kubeconfig), &args);
    run.until("fault_confirmed");
    run.child.kill().unwrap();
    drop(run);
    assert!(kubectl(&kubeconfig, "get node zonefall-worker").contains("NotReady"));
    kubectl(&kubeconfig, "wait node/zonefall-worker --for condition=Ready --timeout 110s");
    let healed = stdout(with(&kubeconfig).args(["heal", "--context", CONTEXT]));
    assert!(healed.contains("end the fault that a pod holds on zonefall-worker"), "{healed}");
    assert!(
        !kubectl(&kubeconfig, "get pods --all-namespaces --output name").contains("pod/zonefall-")
    );
}
