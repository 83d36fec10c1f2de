//! The same for the files of `747df75`, which added searches, baselines and the later faults.

use super::{assert_keeps, assert_understands, fixture, folder, read, zonefall};

/// The name of one of its files, for [`fixture`].
fn later(name: &str) -> String {
    format!("../released-747df75/{name}")
}

/// Judges a folder's history again, and holds the new reports to these stored ones.
#[track_caller]
fn assert_same_reports(run: &str, code: i32, reports: &[&str]) {
    let history = read(fixture(&later(&format!("{run}/history.jsonl"))));
    let dir = folder("history.jsonl", &history);
    zonefall(&dir, "report .", code);
    for report in reports {
        assert_keeps(&later(&format!("{run}/{report}")), &read(dir.path().join(report)));
    }
}

#[test]
fn its_history_of_the_later_faults_gets_the_same_result() {
    assert_same_reports("run", 0, &["result.json"]);
}

#[test]
fn its_search_has_the_same_finding() {
    assert_same_reports("search", 1, &["result.json", "explore.json"]);
}

#[test]
fn its_results_open_whole_and_can_be_compared() {
    for name in ["run/result.json", "search/result.json"].map(later) {
        let result = zonefall::report::read_result(&fixture(&name)).unwrap();
        assert_keeps(&name, &serde_json::to_string(&result).unwrap());
        zonefall(fixture(""), &format!("compare {name} {name}"), 0);
    }
}

#[test]
fn every_entry_of_its_journal_is_understood() {
    assert_understands(&later("journal.json"));
}

#[test]
fn its_baseline_accepts_the_same_findings() {
    let (dir, audit) = (fixture(&later("audit")), "audit -f snapshot.json --fail-on warning");
    zonefall(&dir, audit, 1);
    let accepted = zonefall(&dir, &format!("{audit} --baseline baseline.yaml --format json"), 0);
    assert_keeps(&later("audit/audit.json"), &accepted);
}
