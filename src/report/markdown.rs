//! `summary.md`, which stays short enough for a pull request however long the run was.

use std::cmp::Reverse;

use super::phrases::{self, FIGURES, REPEATS};
use super::search;
use crate::model::judge::exploration::Exploration;
use crate::model::judge::{RunResult, ScenarioResult, Verdict};
use crate::model::text::line;

const ROWS: usize = 40;
const EXPLAINED: usize = 8;
const LONGEST_TEXT: usize = 300;

pub fn render(run: &RunResult) -> String {
    let mut text = format!("## zonefall: {}\n\n{}.\n\n", run.verdict, phrases::tally(run));
    for problem in run.problems.iter().take(EXPLAINED) {
        text += &format!("**Incomplete:** {}\n\n", escape(problem));
    }
    text += &match &run.exploration {
        Some(exploration) => searched(exploration, run),
        None => played(run),
    };
    for (label, value) in phrases::facts(run) {
        let value = if label == phrases::COMMAND { code(&value) } else { escape(&value) };
        text += &format!("- {label}: {value}\n");
    }
    text
}

fn played(run: &RunResult) -> String {
    let mut text = String::new();
    let mut scenarios: Vec<_> = run.scenarios.iter().collect();
    scenarios.sort_by_key(|one| Reverse((one.counts_as(), one.verdict)));

    let head = ["verdict", "scenario", "target"].into_iter().chain(FIGURES);
    text += &table(head, scenarios.iter().flat_map(|one| rows(one)).collect());
    let remarks =
        scenarios.iter().flat_map(|one| phrases::remarks(one).map(move |remark| (one, remark)));
    for (scenario, remark) in remarks.take(EXPLAINED) {
        text += &format!("In {}, {}.\n\n", escape(&phrases::title(scenario)), escape(&remark));
    }
    for scenario in scenarios.iter().filter(|one| phrases::reason(one).is_some()).take(EXPLAINED) {
        text += &explain(scenario);
    }
    if !run.repeats.is_empty() {
        text += "### Median / worst of all rounds\n\n";
        let rows = phrases::repeats(run).into_iter();
        text += &table(REPEATS, rows.map(|row| row.map(|cell| escape(&cell)).into()).collect());
    }
    text
}

fn searched(all: &Exploration, run: &RunResult) -> String {
    let mut text = String::new();
    for (finding, number) in all.findings.iter().take(EXPLAINED).zip(1..) {
        text += &format!("### Finding {number}: {}\n\n", escape(&finding.steps.join(", ")));
        for (label, value) in search::finding(finding, run) {
            text += &format!("- {label}: {}\n", escape(&value));
        }
        text += "\n";
    }
    for coverage in all.promises.iter().take(EXPLAINED) {
        let rows = search::coverage(all, coverage).into_iter();
        let rows = rows.map(|(victim, faults)| vec![escape(&victim), escape(&faults)]);
        text += &format!("### Tried for {}\n\n", escape(&coverage.promise));
        text += &table(["victim", "faults"], rows.collect());
    }
    text
}

fn rows(scenario: &ScenarioResult) -> Vec<Vec<String>> {
    let standing = match scenario.counts_as() {
        Verdict::Pass => phrases::standing(scenario),
        _ => format!("**{}**", phrases::standing(scenario)),
    };
    let mut head = [standing, escape(&phrases::title(scenario))];
    let targets =
        scenario.targets.iter().map(|(name, one)| (escape(name), phrases::figures(&one.totals)));
    let none = scenario.targets.is_empty().then(Default::default);
    let row = |(name, figures)| {
        std::mem::take(&mut head).into_iter().chain([name]).chain::<[String; 5]>(figures).collect()
    };
    targets.chain(none).map(row).collect()
}

fn explain(scenario: &ScenarioResult) -> String {
    let (title, standing) = (escape(&phrases::title(scenario)), phrases::standing(scenario));
    let reason = phrases::reason(scenario).and_then(|all| all.lines().next()).unwrap_or_default();
    let mut text = format!("### {title}: {standing}\n\n- Why: {}\n", escape(reason));
    for (client, stretch) in phrases::worst_stretches(scenario, 3).0 {
        let from = phrases::offset(scenario, stretch.start_ms);
        let seen = escape(&phrases::stretch(client, stretch));
        text += &format!("- From {from}, {seen}. Commonest error: {}\n", escape(&stretch.error));
    }
    if let Some(folder) = &scenario.evidence {
        text += &format!("- Evidence: {}\n", code(folder));
    }
    text + "\n"
}

fn table<'a>(head: impl IntoIterator<Item = &'a str>, rows: Vec<Vec<String>>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let head: Vec<_> = head.into_iter().collect();
    let mut text = format!("| {} |\n|{}\n", head.join(" | "), " --- |".repeat(head.len()));
    for row in rows.iter().take(ROWS) {
        text += &format!("| {} |\n", row.join(" | "));
    }
    if rows.len() > ROWS {
        text += &format!("\nreport.html has the other {} rows.\n", rows.len() - ROWS);
    }
    text + "\n"
}

/// Escapes user text for Markdown. The result is not safe at the start of a line.
fn escape(text: &str) -> String {
    let mut safe = String::new();
    for c in console::truncate_str(&line(text), LONGEST_TEXT, "…").chars() {
        match c {
            '<' => safe += "&lt;",
            '>' => safe += "&gt;",
            '&' => safe += "&amp;",
            // A word joiner stops GitHub or GitLab from linking `@tag` to a user or `#1` to an issue.
            '@' | '#' => safe.extend(['\\', c, '\u{2060}']),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => safe.extend(['\\', c]),
            _ => safe.push(c),
        }
    }
    safe
}

/// Wraps text in a code span, whose fence must be longer than any run of backticks in the text.
fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", line(text))
}
