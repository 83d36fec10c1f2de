//! Text for stdout: coloured on a terminal, and plain elsewhere or under `NO_COLOR`.
//!
//! Each function returns whole lines, with a line break after the last.

use console::{Alignment, StyledObject, measure_text_width, pad_str, style};

use super::phrases::{self, FIGURES, INSIDE, REPEATS};
use super::search;
use crate::model::history::{ScenarioInfo, StepInfo};
use crate::model::judge::exploration::Exploration;
use crate::model::judge::words::{list, span};
use crate::model::judge::{
    ClientResult, Difference, RunResult, ScenarioResult, StepResult, Verdict,
};
use crate::model::text::{block, count, line};

const STRETCHES: usize = 8;

/// How much to say. A brief account explains only what did not pass.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Brief,
    Full,
}

impl Detail {
    fn explains(self, verdict: Verdict) -> bool {
        self == Self::Full || verdict != Verdict::Pass
    }
}

/// The line above a scenario's steps.
pub fn heading(info: &ScenarioInfo) -> String {
    let round = if info.round > 1 { format!(", round {}", info.round) } else { String::new() };
    let place = line(&format!("{}:{}{round}", info.file, info.line));
    format!(
        "\n{} {}\n",
        style(format!("Scenario: {}", line(&info.name))).bold(),
        style(place).dim()
    )
}

/// A step with its verdict, and its detail below.
pub fn step(info: &StepInfo, result: &StepResult, detail: Detail) -> String {
    let mark = match result.verdict {
        _ if result.duration_ms.is_none() => style("-").dim(),
        Verdict::Pass => paint(result.verdict, "✓"),
        Verdict::Fail => paint(result.verdict, "✗"),
        Verdict::Inconclusive => paint(result.verdict, "?"),
    };
    let took = match result.duration_ms {
        None => " (not run)".into(),
        Some(..1000) => String::new(),
        Some(ms) => format!(" ({})", span(ms)),
    };
    let sentence = line(&format!("{} {}", info.keyword.trim(), info.text));
    let cost = result.cost.as_ref().map(|cost| format!(" - {cost}")).unwrap_or_default();
    let mut text = format!("  {mark} {sentence}{}{}\n", style(took).dim(), style(cost).yellow());
    if result.duration_ms.is_some() && detail.explains(result.verdict) {
        for detail in block(&result.detail).lines() {
            let detail = match result.verdict {
                Verdict::Pass => style(detail).dim(),
                verdict => paint(verdict, detail),
            };
            text += &format!("      {detail}\n");
        }
    }
    text
}

/// What clients saw and why, then the verdict. The steps are left to [`step`].
pub fn scenario(scenario: &ScenarioResult, detail: Detail) -> String {
    let mut text = figures(scenario, detail);
    if detail.explains(scenario.verdict) {
        text += &stretches(scenario);
    }
    if detail == Detail::Full {
        text += &settings(scenario);
    }
    let verdict = paint(scenario.counts_as(), phrases::standing(scenario).to_uppercase()).bold();
    text += &format!("\n  {verdict} {}\n", line(&phrases::title(scenario)));
    let reason = phrases::reason(scenario);
    let problems = scenario.problems.iter().filter(|problem| Some(problem.as_str()) != reason);
    // A step has shown the rest of a long reason already.
    let reason = reason.map(|all| match scenario.problems.iter().any(|problem| problem == all) {
        true => all,
        false => all.lines().next().unwrap_or_default(),
    });
    for problem in reason.into_iter().chain(problems.map(String::as_str)) {
        text += &indent(&block(problem), 4);
    }
    // These steps were printed as passed before they broke.
    for step in scenario.steps.iter().filter(|step| step.broke_later) {
        let said = format!("{}: {}", step.text, step.detail);
        if Some(&said) != scenario.reason.as_ref() {
            text += &indent(&block(&said), 4);
        }
    }
    for remark in phrases::remarks(scenario) {
        text += &format!("    {}\n", line(&remark));
    }
    if let Some(folder) = scenario.evidence.as_ref().filter(|_| detail.explains(scenario.verdict)) {
        text += &format!("    evidence: {}\n", line(folder));
    }
    text
}

/// A row for each client or, in brief, for each target. Its clients follow it where they differ.
fn figures(scenario: &ScenarioResult, detail: Detail) -> String {
    let of_client = |client: &ClientResult| row([&client.name], phrases::figures(&client.totals));
    let mut rows = Vec::new();
    if detail == Detail::Brief {
        for (name, target) in &scenario.targets {
            rows.push(row([name], phrases::figures(&target.totals)));
            let apart = phrases::differing(target).into_iter();
            rows.extend(apart.map(|client| {
                row([format!("  {}", client.name)], phrases::figures(&client.totals))
            }));
        }
    } else {
        rows.extend(phrases::witnesses(scenario).map(of_client));
        if phrases::insiders(scenario).next().is_some() {
            rows.push(vec![
                style(format!("{INSIDE}, and judged for lost writes alone until its heal"))
                    .dim()
                    .to_string(),
            ]);
            rows.extend(phrases::insiders(scenario).map(of_client));
        }
    }
    if rows.is_empty() {
        return String::new();
    }
    format!("\n{}", indent(&table(row(["clients saw"], FIGURES), rows), 2))
}

/// The longest stretches of failures, and what went on meanwhile.
fn stretches(scenario: &ScenarioResult) -> String {
    let mut text = String::new();
    let (stretches, left_out) = phrases::worst_stretches(scenario, STRETCHES);
    for (client, stretch) in stretches {
        let from = phrases::offset(scenario, stretch.start_ms);
        text += &format!("\n  From {from}, {}\n", line(&phrases::stretch(client, stretch)));
        text += &format!("    commonest error: {}\n", line(&stretch.error));
        for change in &stretch.changes {
            let at = phrases::offset(scenario, change.at_ms);
            text += &format!("    {at:>9}  {}\n", line(&change.text));
        }

        if stretch.other_changes > 0 {
            text += &format!("    {:>9}  and {} more in report.html\n", "", stretch.other_changes);
        }
        text.extend(
            phrases::cause(scenario, stretch).map(|cause| format!("    {}\n", line(&cause))),
        );
    }
    if left_out > 0 {
        text += &format!("\n  and {left_out} more in result.json\n");
    }
    text
}

fn settings(scenario: &ScenarioResult) -> String {
    let mut text = String::from(if scenario.targets.is_empty() { "" } else { "\n" });
    for alike in Vec::from_iter(phrases::clients(scenario))
        .chunk_by(|one, next| one.settings == next.settings)
    {
        let names = list(alike.iter().map(|client| &client.name), ", ");
        let settings = line(&format!("{names}: {}", alike[0].settings));
        text += &format!("  {}\n", style(settings).dim());
    }
    text
}

/// The closing table, and the run's verdict.
pub fn summary(run: &RunResult, detail: Detail) -> String {
    let is_full = detail == Detail::Full;
    let mut text = String::from("\n");
    let mut rows = Vec::new();
    text.extend(run.exploration.as_ref().map(|exploration| searched(exploration, run)));
    for scenario in run
        .scenarios
        .iter()
        .filter(|_| run.exploration.is_none() && (is_full || run.scenarios.len() > 1))
    {
        let verdict = paint(scenario.counts_as(), phrases::standing(scenario));
        rows.push(vec![format!("{verdict}  {}", line(&phrases::title(scenario)))]);
        for (name, target) in scenario.targets.iter().filter(|_| is_full) {
            rows.push(row([format!("  {name}")], phrases::figures(&target.totals)));
        }
        rows.extend(phrases::remarks(scenario).map(|remark| row([format!("  {remark}")], [""; 0])));
    }
    if !rows.is_empty() {
        let probed = is_full && run.scenarios.iter().any(|scenario| !scenario.targets.is_empty());
        let head = if probed { row([""], FIGURES) } else { Vec::new() };
        text += &format!("{}\n", table(head, rows));
    }
    if !run.repeats.is_empty() && run.exploration.is_none() {
        let rows = phrases::repeats(run).into_iter().map(|cells| row(cells, [""; 0]));
        text += &format!("Median / worst of all rounds\n{}\n", table(row(REPEATS, [""; 0]), rows));
    }
    let is_wanted = |(label, _): &(&str, String)| match *label {
        phrases::DNS => is_full,
        phrases::TOOK | phrases::SEED | phrases::COMMAND => detail.explains(run.verdict),
        _ => true,
    };
    let facts = Vec::from_iter(phrases::facts(run).into_iter().filter(is_wanted));
    for (label, value) in &facts {
        text += &format!("{} {}\n", style(format!("{label}:")).dim(), line(value));
    }
    let verdict = paint(run.verdict, run.verdict.to_string().to_uppercase()).bold();
    text +=
        &format!("{}{verdict} {}\n", if facts.is_empty() { "" } else { "\n" }, phrases::tally(run));
    for problem in &run.problems {
        text += &indent(&block(problem), 2);
    }
    text
}

/// What a search tried, and then what it found.
fn searched(all: &Exploration, run: &RunResult) -> String {
    let mut text = String::new();
    for coverage in &all.promises {
        text += &format!("{}\n", style(line(&coverage.promise)).bold());
        for (victim, faults) in search::coverage(all, coverage) {
            text += &format!("  {}\n      {}\n", line(&victim), style(line(&faults)).dim());
        }
        text += "\n";
    }
    for (finding, number) in all.findings.iter().zip(1..) {
        let title = line(&format!("Finding {number}: {}", finding.steps.join(", ")));
        text += &format!("{}\n", paint(Verdict::Fail, title).bold());
        for (label, value) in search::finding(finding, run) {
            text += &format!("  {} {}\n", style(format!("{label}:")).dim(), line(&value));
        }
        text += "\n";
    }
    text
}

/// A recorded run from start to end, much as it was shown while it ran.
pub fn replay(run: &RunResult, detail: Detail) -> String {
    String::from_iter(run.scenarios.iter().map(|one| whole(one, detail))) + &summary(run, detail)
}

/// A scenario that has ended, from its heading to its verdict.
pub fn whole(one: &ScenarioResult, detail: Detail) -> String {
    let ScenarioResult { name, file, line, round, .. } = one;
    let (name, file, line, round) = (name.clone(), file.clone(), *line, *round);
    heading(&ScenarioInfo { name, file, line, round, ..ScenarioInfo::default() })
        + &steps(one, detail)
        + &scenario(one, detail)
}

pub(super) fn steps(scenario: &ScenarioResult, detail: Detail) -> String {
    let each = scenario.steps.iter().map(|one| {
        step(
            &StepInfo {
                keyword: one.keyword.clone(),
                text: one.text.clone(),
                ..StepInfo::default()
            },
            one,
            detail,
        )
    });
    each.collect()
}

/// What changed from one run to another, scenario by scenario.
pub fn comparison(differences: &[Difference]) -> String {
    let mut text = String::new();
    for group in differences.chunk_by(|one, next| one.subject == next.subject) {
        text += &format!("{}\n", style(line(&group[0].subject)).bold());
        for Difference { change, regression, .. } in group {
            let label =
                if *regression { style("regression").red() } else { style("changed   ").dim() };
            text += &format!("  {label}  {}\n", line(change));
        }
    }
    match differences.iter().filter(|one| one.regression).count() {
        0 if differences.is_empty() => "No verdict or figure changed.\n".into(),
        0 => text + "\nNo regression.\n",
        number => text + &format!("\n{}.\n", count(number, "regression")),
    }
}

/// Text with its control characters spelt out, such as an error that quotes a file.
pub fn harmless(text: &str) -> String {
    block(text)
}

fn paint<T>(verdict: Verdict, text: T) -> StyledObject<T> {
    match verdict {
        Verdict::Pass => style(text).green(),
        Verdict::Fail => style(text).red(),
        Verdict::Inconclusive => style(text).yellow(),
    }
}

fn indent(text: &str, by: usize) -> String {
    text.lines().map(|one| format!("{:by$}{one}\n", "")).collect()
}

fn row(
    first: impl IntoIterator<Item = impl AsRef<str>>,
    rest: impl IntoIterator<Item = impl AsRef<str>>,
) -> Vec<String> {
    let first = first.into_iter().map(|cell| line(cell.as_ref()));
    first.chain(rest.into_iter().map(|cell| line(cell.as_ref()))).collect()
}

/// Lines up columns, the first on the left. A row of one cell is a heading and takes no part.
fn table(head: Vec<String>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let head: Vec<_> = head.into_iter().map(|cell| style(cell).dim().to_string()).collect();
    let mut widths = vec![0; head.len()];
    let rows: Vec<_> = [head].into_iter().chain(rows).filter(|row| !row.is_empty()).collect();
    for row in rows.iter().filter(|row| row.len() > 1) {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = measure_text_width(cell).max(*width);
        }
    }
    let lay_out = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let side = if column == 0 { Alignment::Left } else { Alignment::Right };
            pad_str(cell, widths.get(column).copied().unwrap_or(0), side, None)
        });
        format!("{}\n", cells.collect::<Vec<_>>().join("   ").trim_end())
    };
    rows.iter().map(lay_out).collect()
}
