//! `zonefall explore` on an application with a real flaw, and on the same one without it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::example::Example;
use crate::support::{CONTEXT, ROOT, stdout};

fn command(example: &Example, out: &Path, args: &str) -> Command {
    let mut command = example.zonefall();
    command.args(["explore", "--seed", "1", "--out"]).arg(out).args(args.split(' '));
    command
}

fn read(out: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(out.join("explore.json")).unwrap()).unwrap()
}

/// Its exit code, its folder and its `explore.json`.
fn explore(example: &Example, name: &str, args: &str) -> (Option<i32>, PathBuf, Value) {
    let out = PathBuf::from(ROOT).join("reports/tests").join(name);
    let code = command(example, &out, args).status().unwrap().code();
    let result = read(&out);
    (code, out, result)
}

#[test]
#[ignore = "needs a cluster"]
fn orders_that_die_with_their_pod_are_found_from_a_promise() {
    let example = Example::deploy("orders", &[]);
    let (code, _, result) =
        explore(&example, "search-sound", "promises --faults killed --trials 1");
    assert_eq!((code, &result["trials"][0]["verdict"]), (Some(0), &json!("pass")));

    example.edit(["chart/values.yaml", "durable: true", "durable: false"]);
    let (code, out, result) = explore(&example, "search-flawed", "promises --faults killed");
    let finding = &result["findings"][0];
    assert_eq!((code, &finding["steps"]), (Some(1), &json!([r#"a pod of "orders" is killed"#])));
    assert_eq!(
        (&finding["failed"], &finding["reproduced"]),
        (&json!("no acknowledged write is lost"), &json!(3))
    );
    let found = out.join(finding["feature"].as_str().unwrap());
    let report = example.run(&[found.to_str().unwrap()]).expect(1);
    assert_eq!(report.first("fail").0, "no acknowledged write is lost");

    example.edit(["promises/orders.feature", "has 1 ready pod", "has 2 ready pods within 1s"]);
    let (code, _, result) = explore(&example, "search-untrue", "promises");
    assert_eq!((code, &result["trials"]), (Some(2), &json!([])));
}

#[test]
#[ignore = "needs a cluster"]
fn orders_shards_on_somebody_elses_cluster_merge_and_outlive_a_crash() {
    let example =
        Example::deploy("orders", &[["chart/values.yaml", "durable: true", "durable: false"]]);
    example.edit(["promises/orders.feature", "one node", "one pod"]);
    let shard =
        |i| format!("promises --context {CONTEXT} --yes --faults killed,stopped --shard {i}/2");
    let (code, first, result) = explore(&example, "search-shard-1", &shard(1));
    assert_eq!((code, &result["findings"][0]["reproduced"]), (Some(1), &json!(3)));
    assert_eq!(
        example
            .kubectl("get secrets --namespace orders --selector owner=helm -o name")
            .lines()
            .count(),
        1
    );

    let second = first.with_file_name("search-shard-2");
    let _ = std::fs::remove_dir_all(&second);
    let mut crashing = command(&example, &second, &shard(2)).spawn().unwrap();
    let history = || std::fs::read_to_string(second.join("history.jsonl")).unwrap_or_default();
    while !history()
        .split_once(r#""purpose":"confirm""#)
        .is_some_and(|(_, rest)| rest.contains("fault_confirmed"))
    {
        assert_eq!(crashing.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(200));
    }
    crashing.kill().unwrap();
    crashing.wait().unwrap();
    stdout(example.zonefall().args(["heal", "--context", CONTEXT]));
    assert_eq!(std::fs::read_dir(second.join("found")).unwrap().count(), 1);

    let both = first.with_file_name("search-shards");
    let merged =
        example.zonefall().arg("report").args([&first, &second]).arg("--out").arg(&both).status();
    let result = read(&both);
    assert_eq!((merged.unwrap().code(), &result["untried"]), (Some(1), &json!(0)));
    assert_eq!(result["findings"].as_array().unwrap().len(), 1);
    assert_eq!(result["findings"][0]["also"], json!([2]));
    assert!(both.join(result["findings"][0]["feature"].as_str().unwrap()).is_file());
}

#[test]
#[ignore = "needs a cluster"]
fn a_search_goes_on_after_orders_stay_broken() {
    // The lock that a killed process leaves on its volume keeps the next one from starting.
    let locked = r#"[sh, -c, "mkdir /data/lock && exec python3 /program/orders.py"]"#;
    let example = Example::deploy(
        "orders",
        &[
            ["chart/templates/orders.yaml", "[python3, /program/orders.py]", locked],
            ["zonefall.yaml", "commands:", "back_within: 10s\ncommands:"],
            ["promises/orders.feature", "one node", "one pod"],
            ["promises/orders.feature", "has 1 ready pod", "has 1 ready pod within 5s"],
        ],
    );
    // What earlier tests left on the cluster would be victims too.
    stdout(example.zonefall().arg("down"));
    let (code, _, result) =
        explore(&example, "search-broken", "promises --faults killed,frozen --all");
    let trials = result["trials"].as_array().unwrap();
    let verdicts = Vec::from_iter(trials.iter().map(|trial| trial["verdict"].as_str().unwrap()));
    assert_eq!((code, verdicts), (Some(1), vec!["fail", "pass"]));
    let finding = &result["findings"][0];
    assert_eq!(finding["steps"], json!([r#"a pod of "orders" is killed"#]));
    assert_eq!((&finding["reproduced"], &result["false_starts"]), (&json!(3), &json!(0)));
}

/// The steps of the finding that the gateway's promise leads to with this bug.
fn gateway_finding(bug: &str) -> Vec<String> {
    let example = Example::deploy("gateway", &[]);
    let (code, _, result) =
        explore(&example, bug, &format!("promises --for 45m --set bugs.{bug}=true"));
    assert_eq!((code, &result["findings"][0]["reproduced"]), (Some(1), &json!(3)));
    serde_json::from_value(result["findings"][0]["steps"].clone()).unwrap()
}

#[test]
#[ignore = "needs a cluster"]
fn the_gateways_cut_requests_are_found_by_a_rollout() {
    assert_eq!(gateway_finding("cutsRequests"), [r#""web" is restarted"#]);
}

#[test]
#[ignore = "needs a cluster"]
fn the_gateways_slow_bugs_are_found_by_a_long_fault() {
    for bug in ["livenessNeedsPeers", "backlogGrows"] {
        assert_eq!(gateway_finding(bug)[1], "185s pass");
    }
}

/// The second call of `spoil`, which is the first trial's, harms the stack until it is deployed anew.
const SPOILING: &str = r#"commands:
  spoil: [sh, -c, "mkdir called || kubectl label -n orders service/orders spoilt=yes"]
  sound: [sh, -c, "! kubectl get -n orders service/orders --show-labels | grep spoilt"]
"#;

const TWO_PROMISES: &str = r#"Feature: F
  Scenario: First
    When anything happens to one pod of "orders"
    And 1s pass
    Then the command "spoil" succeeds

  Scenario: Second
    Given the command "sound" succeeds
    When anything happens to one pod of "orders"
    And 1s pass
    Then "orders" has 1 ready pod
"#;

#[test]
#[ignore = "needs a cluster"]
fn orders_that_a_trial_left_unhealthy_are_deployed_anew_and_do_not_pass() {
    let example = Example::deploy("orders", &[["zonefall.yaml", "commands:\n", SPOILING]]);
    example.write("two.feature", TWO_PROMISES);
    let (code, out, result) =
        explore(&example, "search-spoilt", "two.feature --faults killed --trials 1");
    let verdicts = result["trials"].as_array().unwrap().iter().map(|trial| &trial["verdict"]);
    assert_eq!(Vec::from_iter(verdicts), ["pass", "pass"]);
    assert_eq!(code, Some(3));
    let said = std::fs::read_to_string(out.join("result.json")).unwrap();
    assert!(said.contains("the stack stayed unhealthy after trial 1"));
}
