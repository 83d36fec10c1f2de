//! Faults that the released Rust types cannot name.

use zonefall::history::{FILE, Run};
use zonefall::report;

use crate::story::{Story, run};
use crate::{assert_says, folder, json, read, zonefall};

#[test]
fn the_program_reports_one_and_the_released_api_refuses_to_leave_it_out() {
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

    let refusals = [
        Run::read(&dir.path().join(FILE)).unwrap_err().to_string(),
        report::read_result(dir.path()).unwrap_err().to_string(),
    ];
    refusals.iter().for_each(|said| assert_says(said, "no type for the fault `cut-power`"));

    let missed = history.replace(r#""landed":true"#, r#""landed":false"#);
    std::fs::write(dir.path().join(FILE), missed).unwrap();
    assert_eq!(zonefall("report", &[&dir], &[]).code, 3);
}
