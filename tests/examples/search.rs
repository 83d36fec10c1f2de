//! `zonefall explore` on an application with a real flaw, and on the same one without it.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::example::Example;
use crate::support::ROOT;

/// Its exit code, its folder and its `explore.json`.
fn explore(example: &Example, name: &str, args: &str) -> (Option<i32>, PathBuf, Value) {
    let out = PathBuf::from(ROOT).join("reports/tests").join(name);
    let mut command = example.zonefall();
    let status =
        command.args(["explore", "--seed", "1", "--out"]).arg(&out).args(args.split(' ')).status();
    let result = serde_json::from_slice(&std::fs::read(out.join("explore.json")).unwrap()).unwrap();
    (status.unwrap().code(), out, result)
}

#[test]
#[ignore = "needs a cluster"]
fn orders_that_die_with_their_pod_are_found_from_a_promise() {
    // With disks, it can keep the cluster of the tests before it.
    let example = Example::deploy("orders", &[["zonefall.yaml", ".yaml}", ".yaml, disk: 4Gi}"]]);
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
