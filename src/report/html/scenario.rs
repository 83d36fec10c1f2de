//! One scenario's part of the page.

use maud::{Markup, html};

use super::{
    Room, background, badge, clients_table, evidence, lag, latency, mark, placement, stretches,
    timeline,
};
use crate::model::history::Record;
use crate::model::judge::words::span;
use crate::model::judge::{RunResult, ScenarioResult, Verdict};
use crate::model::text::{block, line};
use crate::report::phrases;

pub fn render(
    index: usize,
    result: &ScenarioResult,
    record: &Record,
    run: &RunResult,
    room: Room,
) -> Markup {
    let reason = phrases::reason(result);
    let environment = result.environment.filter(|_| run.environments.len() > 1);
    let place = result.environment.and_then(|index| run.environments.get(index));
    let has_trouble = result.verdict != Verdict::Pass || result.evidence.is_some();
    html! {
        section.scenario #{ "s" (index) } {
            h2 { (badge(result)) " " (line(&phrases::title(result))) }
            p.meta {
                (line(&result.feature)) " · " (line(&result.file)) ":" (result.line) " · " (span(result.duration_ms))
                @for tag in &result.tags { " · @" (line(tag)) }
                @if let Some(index) = environment { " · " a href={ "#e" (index) } { "environment " (index + 1) } }
            }
            @if let Some(reason) = reason { p.problem.(result.verdict) { (block(reason)) } }
            @for problem in result.problems.iter().filter(|problem| Some(problem.as_str()) != reason) {
                p.problem.inconclusive { (block(problem)) }
            }
            @for remark in phrases::remarks(result) { p.meta { (line(&remark)) } }
            div.split {
                div { (steps(result)) }
                @if !result.targets.is_empty() { div { h3 { "Totals" } (clients_table(result)) } }
            }
            @if !(record.traffic.is_empty() && record.faults.is_empty()) {
                (timeline::render(result, record, room.columns))
            }
            (stretches::render(result, record, room.stretches))
            @if has_trouble && room.stretches > 0 { (background::render(&record.background)) }
            (placement::render(record, place.map_or(&[], |place| &place.nodes)))
            (latency::render(result, record))
            (lag::render(result, record))
            (changes(result, record, room.changes))
            @if let Some(folder) = &result.evidence { (evidence::render(result, record, folder)) }
        }
    }
}

fn steps(result: &ScenarioResult) -> Markup {
    html! {
        h3 { "Steps" }
        ol.steps { @for step in &result.steps {
            @let ran = step.duration_ms.is_some();
            li class=[ran.then_some(step.verdict)] {
                i title=(step.verdict) { (if ran { mark(step.verdict) } else { "–" }) }
                b { (line(&step.keyword)) } " " (line(&step.text))
                @if let Some(cost) = &step.cost { small { b { (line(cost)) } } }
                @if !step.detail.is_empty() { small { (block(&step.detail)) } }
            }
        } }
    }
}

fn changes(result: &ScenarioResult, record: &Record, limit: usize) -> Markup {
    // If space is short, drop the changes from the set-up first, as they matter least.
    let before = record.changes.partition_point(|(at, _)| *at < phrases::origin(result));
    let left_out = record.changes.len().saturating_sub(limit);
    html! {
        @if !record.changes.is_empty() { details {
            summary { "What the cluster did (" (record.changes.len()) ")" }
            dl.events { @for (at, change) in record.changes.iter().skip(before.min(left_out)).take(limit) {
                dt { (phrases::offset(result, *at)) } dd { (line(&change.text)) }
            } }
            @if left_out > 0 { p.meta { "history.jsonl has the other " (left_out) "." } }
        } }
    }
}
