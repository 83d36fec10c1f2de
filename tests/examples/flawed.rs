//! Flaws that a check's own window would miss, and a lag that is no flaw, on the chart in `flawed/`.

use crate::support::{ROOT, Run, stdout, with, zonefall};

#[test]
#[ignore = "needs a cluster"]
fn a_verdict_speaks_for_all_that_clients_saw() {
    let folder = format!("{ROOT}/tests/examples/flawed");
    let exported = stdout(zonefall().current_dir(&folder).arg("up"));
    let kubeconfig = shlex::split(&exported).unwrap()[1].replace("KUBECONFIG=", "");
    let mut command = with(&kubeconfig);
    command.current_dir(&folder);
    let report = Run::start_with(command, &[]).expect(1);
    crate::support::kubectl(&kubeconfig, "delete namespace flawed");

    let scenarios = report.result["scenarios"].as_array().unwrap();
    let reasons = [
        r#""slow" never fails: slow"#,
        r#""web" keeps serving: it broke during the heal"#,
        "for which the reads answered: status 404",
        "flawed/member-0 restarted",
    ];
    for (scenario, words) in scenarios.iter().zip(reasons) {
        let reason = scenario["reason"].as_str().unwrap_or_default();
        assert!(scenario["verdict"] == "fail" && reason.contains(words), "{words}: {reason}");
    }
    let (returned, lagging) = (&scenarios[1], &scenarios[4]);
    let clients = returned["targets"]["web"]["clients"].as_array().unwrap();
    assert!(clients.iter().any(|one| one["name"].as_str().unwrap().ends_with("after the heal")));
    assert_eq!(lagging["verdict"], "pass", "{}", lagging["reason"]);
    let [started, healed] = ["started_ms", "healed_ms"].map(|key| &lagging["faults"][0][key]);
    assert!(healed.as_i64().unwrap() - started.as_i64().unwrap() >= 30_000);
}
