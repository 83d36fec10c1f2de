//! The same cluster, reached only by its kubeconfig context, as if somebody else had made it.

use std::process::Command;

use crate::support::{
    CONTEXT, FOREIGN, MARKER, Run, STAGING, cordoned, kubectl, on_staging, stdout, up, with,
    zonefall,
};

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

    for (fault, lacking, also) in [
        ("cordon", "patch nodes", None),
        ("delete-pods", "delete pods in nvcf", None),
        ("restart", "patch deployments in nvcf", None),
        ("evict", "create pods/eviction", Some("zonefall-cordon")),
        ("privileged", "create pods in zonefall-privileged", None),
    ] {
        let (tag, role) = (format!("@{fault}"), format!("zonefall-{fault}"));
        let args = on_staging(&tag, FOREIGN);
        also.map(bind);
        let refused = with(&limited).arg("run").args(args).output().unwrap();
        let said = String::from_utf8(refused.stderr).unwrap();
        assert_eq!(refused.status.code(), Some(4), "{said}");
        assert!(said.contains(&format!("\n  {lacking} (the role {role})\n")), "{said}");
        if fault == "cordon" {
            assert!(said.ends_with("roles:\n  patch nodes (the role zonefall-cordon)\n"), "{said}");
        }

        match fault {
            "privileged" => kubectl(
                &admin,
                &format!("create rolebinding tester -n {role} --role {role} --user tester"),
            ),
            _ => bind(&role),
        };
        let report = Run::start_with(with(&limited), &args).expect(0);
        for file in std::fs::read_dir(&report.out).unwrap() {
            assert!(!std::fs::read_to_string(file.unwrap().path()).unwrap().contains(MARKER));
        }
        let roles = format!("{role} {}", also.unwrap_or_default());
        kubectl(&admin, &format!("delete clusterrolebinding --ignore-not-found {roles}"));
    }
    kubectl(&admin, "delete clusterrolebinding zonefall-observe");
    kubectl(&admin, &format!("delete --filename {}", roles.display()));
}

#[test]
#[ignore = "needs a cluster"]
fn a_restart_of_the_api_server_loses_no_probe() {
    let kubeconfig = up();
    let id = kubectl(
        &kubeconfig,
        "get pods --namespace kube-system --selector component=kube-apiserver --output jsonpath={..containerStatuses[0].containerID}",
    );
    let mut run = Run::start_with(with(&kubeconfig), &on_staging("@cordon", FOREIGN));
    run.until("reacted");
    let kill = "exec zonefall-control-plane ctr -n k8s.io tasks kill -s KILL".split(' ');
    stdout(Command::new("docker").args(kill).arg(id.trim_start_matches("containerd://")));
    let report = run.expect(0);
    assert_eq!(report.figure("api", "failed"), 0);
    assert_eq!(cordoned(&kubeconfig), "");
}

#[test]
#[ignore = "needs a cluster"]
fn a_stopped_kubelet_comes_back_by_itself_when_zonefall_is_gone() {
    let kubeconfig = up();
    let mut run = Run::start_with(with(&kubeconfig), &on_staging("@kubelet", FOREIGN));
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

#[test]
#[ignore = "needs a cluster"]
fn power_commands_kill_a_zone_and_a_heal_that_fails_says_what_is_left() {
    let (kubeconfig, dir) = (up(), tempfile::tempdir().unwrap());
    let config = dir.path().join("no-way-back.yaml");
    let power = "power: {kill: [docker, kill, '{node}'], start: ['false']}\n";
    let foreign = include_str!("configs/foreign.yaml");
    std::fs::write(&config, format!("{foreign}{power}")).unwrap();
    let args = on_staging("@power", config.to_str().unwrap());
    let report = Run::start_with(with(&kubeconfig), &args).expect(4);
    let scenario = report.scenario();
    assert!(scenario["steps"].as_array().unwrap().iter().all(|step| step["verdict"] == "pass"));
    let node = scenario["faults"][0]["nodes"][0].as_str().unwrap();
    let left = format!("start the node {node}");
    assert!(report.result.to_string().contains(&left), "{}", report.result);

    let healed = stdout(with(&kubeconfig).args(["heal", "--config", STAGING]));
    assert!(healed.contains(&left), "{healed}");
    assert!(kubectl(&kubeconfig, &format!("get node {node}")).contains(" Ready "));
}

#[test]
#[ignore = "needs a cluster"]
fn any_label_can_make_the_zones() {
    let (kubeconfig, dir) = (up(), tempfile::tempdir().unwrap());
    kubectl(&kubeconfig, "label node zonefall-worker2 zonefall-worker3 rack=zone-a");
    let config = dir.path().join("racks.yaml");
    let racks =
        include_str!("configs/foreign.yaml").replace("targets:", "  zone_label: rack\ntargets:");
    std::fs::write(&config, racks).unwrap();
    let args = on_staging("@cordon", config.to_str().unwrap());
    let report = Run::start_with(with(&kubeconfig), &args).expect(0);
    kubectl(&kubeconfig, "label nodes --all rack-");
    let victims = &report.scenario()["faults"][0]["nodes"];
    assert_eq!(*victims, serde_json::json!(["zonefall-worker2", "zonefall-worker3"]));
}
