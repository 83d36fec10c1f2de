//! The probes' data leaves the stores, and the journal keeps no undo that nobody could do.

use std::process::Command;

use crate::support::{CONTEXT, ROOT, Run, feature_of, kubectl, stdout, up, with};

const LIKE: &str = "CreateNvcaFunctionTaskStream";

/// A project of one scenario. Returns its folder, and `zonefall` in it.
fn project(config: &str, steps: &[&str]) -> (tempfile::TempDir, impl Fn() -> Command + use<>) {
    let (kubeconfig, dir) = (up(), tempfile::tempdir().unwrap());
    let feature = feature_of(steps);
    std::fs::write(dir.path().join("zonefall.yaml"), config).unwrap();
    std::fs::write(dir.path().join("one.feature"), feature).unwrap();
    let path = dir.path().to_owned();
    (dir, move || {
        let mut command = with(&kubeconfig);
        command.current_dir(&path);
        command
    })
}

#[test]
#[ignore = "needs a cluster"]
fn a_store_that_outlives_a_fresh_install_keeps_no_scratch_area() {
    let config = format!(
        "cluster: {{kind: {ROOT}/kind-configs/three-zones.yaml}}
stack:
  - helm: {{release: ref, chart: {ROOT}/stack, set: {{highAvailability.mode: enforced}}}}
  - helm: {{release: greeter, chart: {ROOT}/tests/live/logins/greeter}}
targets: {{nats: {{nats: {{service: nats-system/nats, like: {LIKE}}}}}}}"
    );
    let steps = [
        r#"release "greeter" is freshly installed"#,
        r#""nats" takes writes"#,
        "2s pass",
        "no acknowledged write is lost",
    ];
    let (_dir, zonefall) = project(&config, &steps);
    let report = Run::start_with(zonefall(), &["one.feature"]).expect(0);
    let kubeconfig = up();
    stdout(Command::new("helm").args(["uninstall", "greeter", "--kubeconfig", &kubeconfig]));
    assert!(report.figure("nats", "acknowledged") > 0);
    let monitor = "/api/v1/namespaces/nats-system/pods/nats-0:8222/proxy";
    let streams = kubectl(&kubeconfig, &format!("get --raw {monitor}/jsz?streams=true"));
    assert!(streams.contains(LIKE) && !streams.contains("zonefall_"), "{streams}");
}

#[test]
#[ignore = "needs a cluster"]
fn a_store_that_is_out_of_reach_is_inconclusive_and_leaves_nothing_to_heal() {
    let kubeconfig = up();
    kubectl(&kubeconfig, "create service clusterip nobody --tcp 4222 --tcp 8200");
    let stores = ["nats: {like: orders,", "openbao: {token: {env: API_TOKEN},"];
    for store in stores {
        let config = format!(
            "cluster: {{context: {CONTEXT}}}\ntargets: {{store: {{{store} service: default/nobody}}}}}}"
        );
        let steps = [r#""store" takes writes"#, "no acknowledged write is lost"];
        let (_dir, zonefall) = project(&config, &steps);
        let report = Run::start_with(zonefall(), &["one.feature", "--yes"]).expect(3);
        assert!(report.first("inconclusive").1.contains("store: cannot get in"));
        assert_eq!(stdout(zonefall().arg("heal")), "nothing to heal\n");
    }
    kubectl(&kubeconfig, "delete service nobody");
}

#[test]
#[ignore = "needs a cluster"]
fn heal_empties_the_journal_when_a_store_has_gone_since_the_crash() {
    let config = format!(
        "cluster: {{context: {CONTEXT}}}
targets: {{nats: {{nats: {{service: default/gone, like: {LIKE}}}}}}}"
    );
    let (_dir, zonefall) = project(&config, &[]);
    let kubeconfig = up();
    let entry = r#"{"undo": {"do": "remove_space", "target": "nats", "space": "zonefall_1"}}"#;
    let journal = format!(r#"--from-literal 'journal.json={{"format": 1, "entries": [{entry}]}}'"#);
    kubectl(&kubeconfig, &format!("create secret generic zonefall-journal -n zonefall {journal}"));
    let healed = zonefall().arg("heal").output().unwrap();
    let said = String::from_utf8(healed.stderr).unwrap();
    assert!(healed.status.success(), "{said}");
    assert!(said.contains("default/gone is gone; if its data is not, remove zonefall_1"), "{said}");
    assert_eq!(stdout(zonefall().arg("heal")), "nothing to heal\n");
}
