//! `junit.xml`: a suite for each feature, and a case for each scenario.

use std::time::Duration;

use indexmap::IndexMap;
use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};

use super::terminal::{self, Detail};
use super::{phrases, search};
use crate::model::judge::exploration::Exploration;
use crate::model::judge::{RunResult, ScenarioResult, Verdict};
use crate::model::text::{block, line};

pub fn render(run: &RunResult) -> Result<String, SerializeError> {
    let mut suites = IndexMap::<_, Vec<_>>::new();
    let cases = match &run.exploration {
        Some(all) => trials(all, run),
        None => run.scenarios.iter().map(|scenario| (scenario, case(scenario))).collect(),
    };
    for (scenario, case) in cases {
        suites.entry(line(&scenario.feature)).or_default().push(case);
    }
    // A run can be incomplete while every scenario passes, and CI servers look only at test cases.
    if !run.problems.is_empty() {
        let why = run.problems.join("\n");
        let mut case =
            TestCase::new(phrases::WHOLE_RUN, status(NonSuccessKind::Error, "run", &why));
        case.set_classname("zonefall").set_time(Duration::ZERO);
        suites.entry("zonefall".into()).or_default().push(case);
    }
    let mut report = Report::new("zonefall");
    report.set_time(Duration::from_millis(run.duration_ms.unsigned_abs()));
    for (name, cases) in suites {
        let mut suite = TestSuite::new(name);
        suite.set_time(cases.iter().filter_map(|case| case.time).sum());
        for (label, value) in phrases::facts(run) {
            suite.add_property((label.to_lowercase().as_str(), line(&value).as_str()));
        }
        suite.add_test_cases(cases);
        report.add_test_suite(suite);
    }
    // Jenkins' schema allows no `skipped` on the root, which is where it first appears.
    Ok(report.to_string()?.replacen(&format!(r#" skipped="{}""#, report.skipped), "", 1))
}

/// A search is expected to have inconclusive trials, so they are reported as skipped, not as errors.
fn trials<'a>(all: &Exploration, run: &'a RunResult) -> Vec<(&'a ScenarioResult, TestCase)> {
    let each = all.trials.iter().zip(1..).filter_map(|(trial, number)| {
        let scenario = run.scenarios.get(trial.scenario)?;
        let (mut case, why) = (case(scenario), phrases::reason(scenario).unwrap_or_default());
        if trial.verdict == Verdict::Inconclusive {
            case.status = TestCaseStatus::skipped();
            case.status.set_message(line(why));
        }
        if let Some(finding) =
            all.findings.iter().find(|one| one.trial == number || one.also.contains(&number))
        {
            let facts = search::finding(finding, run)
                .into_iter()
                .map(|(label, value)| format!("{label}: {value}\n"));
            let story = format!(
                "{why}\nSmallest: {}\n{}",
                finding.steps.join(", "),
                String::from_iter(facts)
            );
            case.status = status(NonSuccessKind::Failure, "fail", &story);
        }
        Some((scenario, case))
    });
    each.collect()
}

fn case(scenario: &ScenarioResult) -> TestCase {
    let why = phrases::reason(scenario).unwrap_or_default();
    let status = match (scenario.verdict, scenario.known_failure && scenario.unexpected.is_none()) {
        (Verdict::Pass, false) => TestCaseStatus::success(),
        (Verdict::Pass, true) => status(NonSuccessKind::Failure, "unexpected-pass", why),
        (Verdict::Fail, false) => status(NonSuccessKind::Failure, "fail", why),
        (Verdict::Fail, true) => status(NonSuccessKind::Failure, "known-failure", why),
        (Verdict::Inconclusive, _) => status(NonSuccessKind::Error, "inconclusive", why),
    };
    let mut case = TestCase::new(line(&phrases::title(scenario)), status);
    // quick-junit takes the colours out.
    case.set_classname(line(&scenario.feature))
        .set_time(Duration::from_millis(scenario.duration_ms.unsigned_abs()))
        .set_system_out(
            terminal::steps(scenario, Detail::Full) + &terminal::scenario(scenario, Detail::Full),
        );
    case
}

fn status(kind: NonSuccessKind, name: &str, why: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    let headline = line(why.lines().next().unwrap_or_default());
    status.set_type(name).set_message(headline).set_description(block(why));
    status
}
