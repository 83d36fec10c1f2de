//! `cucumber.json`. The format has no word for inconclusive, which is written as failed.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::phrases;
use crate::model::judge::{RunResult, ScenarioResult, StepResult, Verdict};
use crate::model::text::{block, line};

pub fn render(run: &RunResult) -> Value {
    let mut features = IndexMap::<_, Vec<_>>::new();
    for scenario in &run.scenarios {
        features.entry((&*scenario.file, &*scenario.feature)).or_default().push(element(scenario));
    }
    if !run.problems.is_empty() {
        let step = StepResult {
            keyword: "Then".into(),
            text: "nothing is missing".into(),
            line: 1,
            verdict: Verdict::Inconclusive,
            detail: run.problems.join("\n"),
            duration_ms: Some(0),
            ..StepResult::default()
        };
        let mut whole = ScenarioResult::default();
        (whole.feature, whole.name) = ("zonefall".into(), phrases::WHOLE_RUN.into());
        (whole.line, whole.started_ms, whole.steps) = (1, run.started_ms, vec![step]);
        features.entry(("zonefall", "zonefall")).or_default().push(element(&whole));
    }
    let facts = phrases::facts(run).into_iter().map(|(label, value)| format!("{label}: {value}"));
    let facts = facts.map(|fact| line(&fact)).collect::<Vec<_>>().join("\n");
    let feature = |((file, name), elements): ((&str, &str), _)| {
        json!({
            "uri": line(file), "id": id(name), "keyword": "Feature", "name": line(name),
            "description": facts, "line": 1, "elements": elements,
        })
    };
    features.into_iter().map(feature).collect()
}

fn element(scenario: &ScenarioResult) -> Value {
    let title = phrases::title(scenario);
    let tags = scenario.tags.iter().map(|tag| json!({"name": format!("@{}", line(tag))}));
    // Readers work a scenario's status out from its steps and hooks, so a reason that lies outside
    // the steps must fail a hook.
    let shown = |step: &StepResult| step.verdict != Verdict::Pass && step.duration_ms.is_some();
    let hook = phrases::reason(scenario).filter(|_| !scenario.steps.iter().any(shown)).map(|why| {
        json!({"match": {"location": "zonefall"}, "result": failed(scenario.verdict, why, 0)})
    });
    let evidence = scenario.evidence.as_ref().map(|folder| format!("Evidence: {}", line(folder)));
    let started = humantime::format_rfc3339_millis(phrases::time(scenario.started_ms));
    json!({
        "id": format!("{};{}", id(&scenario.feature), id(&title)),
        "type": "scenario", "keyword": "Scenario", "name": line(&title),
        "description": evidence.unwrap_or_default(),
        "line": scenario.line,
        "start_timestamp": started.to_string(),
        "tags": tags.collect::<Value>(),
        "steps": scenario.steps.iter().map(step).collect::<Value>(),
        "after": hook.into_iter().collect::<Value>(),
    })
}

fn step(step: &StepResult) -> Value {
    let result = match (step.duration_ms.map(|ms| ms.saturating_mul(1_000_000)), step.verdict) {
        (None, _) => json!({"status": "skipped"}),
        (Some(ns), Verdict::Pass) => json!({"status": "passed", "duration": ns}),
        (Some(ns), verdict) => failed(verdict, &step.detail, ns),
    };
    json!({
        "keyword": format!("{} ", line(&step.keyword)), "name": line(&step.text),
        "line": step.line, "result": result,
    })
}

fn failed(verdict: Verdict, why: &str, ns: i64) -> Value {
    json!({"status": "failed", "duration": ns, "error_message": format!("{verdict}: {}", block(why))})
}

fn id(name: &str) -> String {
    line(name).to_lowercase().replace(' ', "-")
}
