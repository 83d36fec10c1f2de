//! `report.html`: one file, with no script and nothing to fetch.

mod background;
mod columns;
mod evidence;
mod lag;
mod latency;
mod placement;
mod scenario;
mod search;
mod stretches;
mod timeline;

use indexmap::{IndexMap, IndexSet};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::phrases::{self, FIGURES, REPEATS};
use crate::model::history::{Environment, Record};
use crate::model::judge::{ClientResult, RunResult, ScenarioResult, Totals, Verdict};
use crate::model::text::{block, count, line};

/// Display limits for each scenario. They shrink as a run grows, to keep the page small. Every failure is
/// still drawn: the columns only get wider.
#[derive(Clone, Copy)]
struct Room {
    columns: usize,
    stretches: usize,
    changes: usize,
}

/// `records` are those of `run.scenarios`, in order.
pub fn render(run: &RunResult, records: &[&Record]) -> String {
    let lanes: usize = records.iter().map(|record| record.traffic.len()).sum();
    let room = Room {
        columns: (80_000 / lanes.max(1)).clamp(60, 400),
        stretches: (800 / records.len().max(1)).clamp(2, 12),
        changes: (5000 / records.len().max(1)).clamp(10, 400),
    };
    let started = humantime::format_rfc3339_seconds(phrases::time(run.started_ms)).to_string();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "zonefall: " (run.verdict) ", " (started) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header class=(run.verdict) {
                    p.eyebrow { "zonefall · " time datetime=(started) { (started.replace('T', " ").replace('Z', " UTC")) } }
                    h1 { (mark(run.verdict)) " " (run.verdict) }
                    p.tally { (phrases::tally(run)) }
                    @for problem in &run.problems { p.problem { (block(problem)) } }
                    @if !run.timers().is_empty() {
                        p.note { "Kubernetes' timers were changed for this run, so its times are not those of a default cluster. " a href="#certified" { "See which." } }
                    }
                }
                main {
                    @if let Some(exploration) = &run.exploration { (search::render(exploration, run)) }
                    @if !run.scenarios.is_empty() { (overview(run)) }
                    @if !run.repeats.is_empty() {
                        section {
                            h2 { "Median / worst of all rounds" }
                            (table(REPEATS, phrases::repeats(run).into_iter().map(Vec::from)))
                        }
                    }
                    @for (index, (result, record)) in run.scenarios.iter().zip(records).enumerate() {
                        (scenario::render(index, result, record, run, room))
                    }
                    (certified(run))
                }
                footer {
                    p { b { "Down" } " is the time in outages longer than 1 s. " b { "Degraded" } " is the rest of the time between failures less than 5 s apart. " b { "Recovery" } " runs from a fault or heal to the end of the failures that followed it. A write is " b { "lost" } " if it was acknowledged and then not read back." }
                }
            }
        }
    };
    page.into_string()
}

/// A shape for each verdict, so that none depends on colour.
fn mark(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "✓",
        Verdict::Fail => "✗",
        Verdict::Inconclusive => "?",
    }
}

fn badge(scenario: &ScenarioResult) -> Markup {
    let tone =
        if scenario.counts_as() == scenario.verdict { scenario.verdict } else { Verdict::Fail };
    html! { span.badge.(tone) { (mark(scenario.verdict)) " " (phrases::standing(scenario)) } }
}

/// The overview table: a row for each scenario and a column for each target.
fn overview(run: &RunResult) -> Markup {
    let targets: IndexSet<_> = run.scenarios.iter().flat_map(|one| one.targets.keys()).collect();
    html! {
        section {
            h2 { "What clients saw" }
            div.scroll { table.overview {
                thead { tr { th scope="col" { "Scenario and fault" } @for name in &targets { th scope="col" { (line(name)) } } } }
                tbody { @for (index, scenario) in run.scenarios.iter().enumerate() { tr {
                    th scope="row" {
                        (badge(scenario)) " "
                        a href={ "#s" (index) } { (line(&phrases::title(scenario))) }
                        small { (line(&phrases::faults(scenario))) }
                    }
                    @for name in &targets {
                        @if let Some(target) = scenario.targets.get(*name) {
                            td data-target=(line(name)) { (cell(&target.totals)) }
                        } @else { td {} }
                    }
                } } }
            } }
        }
    }
}

fn cell(totals: &Totals) -> Markup {
    let [failed, down, degraded, recovery, lost] = phrases::figures(totals);
    let lost_any = totals.writes.and_then(|writes| writes.lost).is_some_and(|lost| lost > 0);
    let figures = [
        ("down", down, totals.down_ms > 0),
        ("degraded", degraded, totals.degraded_ms > 0),
        ("recovery", recovery, totals.recovery_ms > Some(0)),
        ("failed", failed, totals.failed > 0),
        ("lost", lost, lost_any),
    ];
    html! {
        dl { @for (label, value, notable) in figures.iter().filter(|(_, value, _)| value != "-") {
            dt { (label) } dd { @if *notable { b { (value) } } @else { (value) } }
        } }
    }
}

fn table<'a>(
    head: impl IntoIterator<Item = &'a str>,
    rows: impl Iterator<Item = Vec<String>>,
) -> Markup {
    html! {
        div.scroll { table.figures {
            thead { tr { @for name in head { th scope="col" { (name) } } } }
            tbody { @for row in rows { tr { @for cell in row { td { (line(&cell)) } } } } }
        } }
    }
}

fn clients_table(scenario: &ScenarioResult) -> Markup {
    let row = |client: &ClientResult| {
        [client.name.clone()].into_iter().chain(phrases::figures(&client.totals)).collect()
    };
    html! {
        (table(["client"].into_iter().chain(FIGURES), phrases::witnesses(scenario).map(row)))
        @if phrases::insiders(scenario).next().is_some() {
            (table([phrases::INSIDE].into_iter().chain(FIGURES), phrases::insiders(scenario).map(row)))
        }
    }
}

fn certified(run: &RunResult) -> Markup {
    let versions: IndexSet<_> = run.runs.iter().map(|info| line(&info.version)).collect();
    html! {
        section #certified {
            h2 { "What was certified" }
            dl.facts {
                @for (label, value) in phrases::facts(run) {
                    dt { (label) }
                    dd { @if label == phrases::COMMAND { code { (line(&value)) } } @else { (line(&value)) } }
                }
                dt { "zonefall" } dd { (Vec::from_iter(versions).join(", ")) }
            }
            @for (index, one) in run.environments.iter().enumerate() {
                @if run.environments.len() > 1 { h3 #{ "e" (index) } { "Environment " (index + 1) } }
                (environment(one))
            }
        }
    }
}

fn environment(environment: &Environment) -> Markup {
    let mut zones = IndexMap::<_, Vec<_>>::new();
    for node in &environment.nodes {
        let no_zone = if node.control_plane { "control plane" } else { "no zone" };
        zones.entry(node.zone.as_deref().unwrap_or(no_zone)).or_default().push(&*node.name);
    }
    let lines = |all: Vec<String>| html! { @for one in all { div { (line(&one)) } } };
    let pairs = |all: &std::collections::BTreeMap<String, String>| {
        lines(all.iter().map(|(name, value)| format!("{name}: {value}")).collect())
    };
    html! {
        dl.facts {
            dt { "Cluster" } dd { (line(&environment.cluster)) ", " (count(environment.nodes.len(), "node")) }
            dt { "Kubernetes" } dd { (line(&environment.kubernetes)) }
            dt { "Topology" }
            dd { (lines(zones.iter().map(|(zone, nodes)| format!("{zone}: {}", nodes.join(", "))).collect())) }
            dt { "Timers" }
            dd { @if environment.timers.is_empty() { "no change from the defaults was seen" } @else { (pairs(&environment.timers)) } }
            @if !environment.charts.is_empty() { dt { "Charts" } dd { (pairs(&environment.charts)) } }
            @if !environment.images.is_empty() { dt { "Images" } dd { (lines(environment.images.clone())) } }
        }
    }
}
