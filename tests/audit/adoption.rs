//! What a team needs to keep the audit in its CI.

use super::*;

#[test]
fn warnings_fail_only_if_they_are_asked_to() {
    let folder = Folder::with("in.json", three().api("a1", none()).json());
    folder.run("audit -f in.json", 0);
    folder.run("audit -f in.json --fail-on warning", 1);
    folder.write("ok.yaml", format!("- {{rule: single-replica, object: {API}, reason: a cache}}"));
    folder.run("audit -f in.json --fail-on warning --baseline ok.yaml", 0);
    folder.run("audit -f in.json --zone-label rack", 1);
}

#[test]
fn a_baseline_accepts_only_what_it_names() {
    let full =
        World::new("a1 b1").api("a1 b1", cpu("2")).workload("StatefulSet", "db", "a1 b1", cpu("2"));
    let folder = Folder::with("in.json", full.json());
    let entry =
        |rule, object| format!("- rule: {rule}\r\n  object: {object}\r\n  reason: known\r\n");
    let two = entry("no-room", API) + &entry("rollout-blocked", API);
    folder.write("ok.yaml", format!("\u{feff}{two}"));
    let text = folder.run("audit -f in.json --baseline ok.yaml", 1);
    assert!(text.contains("error[no-room] StatefulSet/shop/db"), "{text}");
    folder.write("ok.yaml", two + &entry("no-room", "StatefulSet/shop/db") + &entry("drift", API));
    let text = folder.run("audit -f in.json --baseline ok.yaml", 0);
    assert!(text.contains(&format!("waived[no-room] {API}: known")), "{text}");
    assert!(text.contains(&format!("accepts drift in {API}, which was not found")), "{text}");

    folder.write("ok.yaml", "# Nothing yet.\n");
    folder.run("audit -f in.json --baseline ok.yaml", 1);
    for (wrong, expected) in [
        (entry("no-rom", API), "ok.yaml:1: the audit has no rule `no-rom`; did you mean `no-room`"),
        (entry("no-room", "api"), "ok.yaml:2: write the object as the report does"),
        (entry("no-room", API).replace("known", "' '"), "ok.yaml:1: this entry gives no reason"),
        (entry("no-room", API).replace("reason", "why"), "ok.yaml:3: "),
    ] {
        folder.write("ok.yaml", wrong);
        let error = folder.run("audit -f in.json --baseline ok.yaml", 2);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_namespace_narrows_the_report_and_takes_the_objects_that_name_none() {
    let mut world = three().api("a1 a1", none()).nats("- - -", none());
    world.0.last_mut().unwrap()["metadata"] = json!({"name": "nats"});
    let folder = Folder::with("in.json", world.json());
    assert!(folder.run("audit -f in.json", 1).contains("StatefulSet/default/nats"));
    let text = folder.run("audit -f in.json --namespace bus", 0);
    assert!(text.contains("StatefulSet/bus/nats") && !text.contains(API), "{text}");
    assert!(text.contains("--namespace leaves out 4 findings"), "{text}");
    folder.run("audit -f in.json -n bus -n shop", 1);
    assert!(folder.run("audit -f in.json -n bus -n shpo", 2).contains("--namespace shpo: "));
}

#[test]
fn the_report_opens_with_the_answer_and_gives_each_findings_line() {
    let pinned = three().api("a1", json!({"nodeSelector": {ZONE: "a"}}));
    let folder = Folder::with("in.yaml", format!("# top\n\n{}", pinned.json()));
    let text = folder.run("audit -f in.yaml", 0);
    let opening = format!(
        "1 of 3 zones can't be lost: a. 1 of 3 nodes can't be lost: a1.\n\n\
         Losing zone a:\n  DOWN: {API}\n  stuck: {API} (no ready node has the labels"
    );
    assert!(text.starts_with(&opening) && text.contains("\n  at in.yaml:3\n"), "{text}");
    let sound = three().api("a1 b1", none()).audit().text();
    assert!(sound.starts_with("No zone's loss takes a workload down. No node's loss"), "{sound}");

    let path = folder.0.path().canonicalize().unwrap().join("in.yaml");
    let sarif = folder.run(&format!("audit -f {} --format sarif", path.display()), 0);
    assert!(sarif.contains(r#""uri": "in.yaml""#), "{sarif}");
}

#[test]
fn a_budget_that_kubernetes_refuses_is_an_error() {
    let wrong = json!({"minAvailable": 1, "maxUnavailable": 1});
    let mut report = three().api("a1 b1", none()).budget("pdb", "api", wrong).audit();
    report.findings.retain(|one| one.rule.name() == "refused");
    assert_eq!(report.errors().len(), 1);
    assert!(report.text().contains("error[refused]") && !report.text().contains("[no-spread]"));
}
