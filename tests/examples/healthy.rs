//! The config's `healthy` commands decide whether the stack is ready.

use crate::example::Example;

#[test]
#[ignore = "needs a cluster"]
fn the_scenario_that_leaves_the_orders_unhealthy_fails_and_no_other_starts() {
    let config = r#"back_within: 20s
healthy: [quorum]
commands:
  quorum: [sh, -c, "! kubectl get --namespace orders configmap left || { echo a member has left >&2; false; }"]
  leave: [kubectl, create, --namespace, orders, configmap, left]"#;
    let example = Example::deploy("orders", &[["zonefall.yaml", "commands:", config]]);
    let smoke = r#"the command "smoke" succeeds"#;
    let (leave, next) = (r#"the command "leave" succeeds"#, format!("{smoke}\n  Scenario: Next"));
    example.play(&["the stack is ready", smoke]).expect(0);

    let report = example.play(&[leave, &next, smoke]).expect(1);
    let scenarios = report.result["scenarios"].as_array().unwrap();
    assert_eq!((scenarios.len(), &scenarios[0]["verdict"]), (1, &"fail".into()));
    let why = r#"the command \"quorum\" failed (exit status: 1): a member has left"#;
    assert!(scenarios[0].to_string().contains(why), "{}", scenarios[0]);
}
