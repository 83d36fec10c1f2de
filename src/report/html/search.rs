//! What a search found, and its grid of faults against victims.

use maud::{Markup, html};

use super::mark;
use crate::model::judge::RunResult;
use crate::model::judge::exploration::{Coverage, Exploration};
use crate::model::text::line;
use crate::report::search::{self, UNTRIED};

pub fn render(all: &Exploration, run: &RunResult) -> Markup {
    html! {
        @for (index, finding) in all.findings.iter().enumerate() {
            section {
                h2 { "Finding " (index + 1) ": " (line(&finding.steps.join(", "))) }
                dl.facts {
                    @for (label, value) in search::finding(finding, run) { dt { (label) } dd { (line(&value)) } }
                }
                p { a href={ "#s" (finding.scenario) } { "See its timeline" } }
            }
        }
        @for coverage in &all.promises { (grid(all, coverage)) }
    }
}

fn grid(all: &Exploration, coverage: &Coverage) -> Markup {
    let grid = search::grid(all, coverage);
    let longer: Vec<_> =
        all.trials_of(&coverage.promise).filter(|trial| trial.cell.is_none()).collect();
    html! {
        section {
            h2 { (line(&coverage.promise)) }
            @if grid.rows.is_empty() { p { "The search did not get to the faults of this promise." } } @else {
                div.scroll { table.grid {
                    thead { tr { th scope="col" { "victim" } @for fault in &grid.faults { th scope="col" { span { (line(fault)) } } } } }
                    tbody { @for (victim, marks) in &grid.rows { tr {
                        th scope="row" { (line(victim)) }
                        @for fault in &grid.faults { @match marks.get(fault) {
                            Some(Some((verdict, scenario))) => td { a.(verdict) href={ "#s" (scenario) } title=(verdict) { (mark(*verdict)) } },
                            Some(None) => td title=(UNTRIED) { "·" },
                            None => td {},
                        } }
                    } } }
                } }
                p.meta { "✓ passed, ✗ failed, ? inconclusive, · " (UNTRIED) ". An empty cell is a fault that was not planned for that victim." }
            }
            @if !longer.is_empty() {
                h3 { "Trials of several faults" }
                ol.steps { @for trial in longer { li.(trial.verdict) {
                    i title=(trial.verdict) { (mark(trial.verdict)) }
                    a href={ "#s" (trial.scenario) } { (line(&trial.steps.join(", "))) }
                } } }
            }
            @if !coverage.alike.is_empty() { p.meta { "Left out: " (line(&coverage.alike.join("; "))) "." } }
        }
    }
}
