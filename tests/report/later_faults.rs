//! A fault other than a kill, from the history to every report.

use zonefall::model::history::FILE;

use crate::story::{Story, run};
use crate::{assert_says, folder, json, read, zonefall};

#[test]
fn a_power_cut_is_reported_and_must_land() {
    let dir = folder(&run(&[Story::healthy()]));
    let history = read(&dir, FILE).replace(r#""action":"kill""#, r#""action":"cut-power""#);
    std::fs::write(dir.path().join(FILE), &history).unwrap();
    assert_eq!(zonefall("report", &[&dir], &[]).code, 0);
    let scenario = &json(&dir, "result.json")["scenarios"][0];
    assert_eq!(scenario["faults"][0]["action"], "cut-power");
    assert_eq!(scenario["targets"]["api"]["latency_ms"]["p50"], 1.2);
    assert_says(&read(&dir, "report.html"), "<b>cut-power zone zone-b</b>");
    assert_says(&read(&dir, "report.html"), "median 1.2 ms");
    assert_eq!(zonefall("compare", &[&dir, &dir], &[]).code, 0);

    let missed = history.replace(r#""landed":true"#, r#""landed":false"#);
    std::fs::write(dir.path().join(FILE), missed).unwrap();
    assert_eq!(zonefall("report", &[&dir], &[]).code, 3);
}
