//! Each stretch of failures, with what may have caused it.

use maud::{Markup, html};

use crate::model::history::{FaultRecord, Millis, Record};
use crate::model::judge::{ScenarioResult, Stretch};
use crate::model::text::line;
use crate::report::phrases;

pub fn render(result: &ScenarioResult, record: &Record, limit: usize) -> Markup {
    let (stretches, left_out) = phrases::worst_stretches(result, limit);

    html! {
        @if !stretches.is_empty() { h3 { "Failures, and what went on meanwhile" } }
        div.stretches { @for (client, stretch) in stretches {
            @let standing = Vec::from_iter(stretch.faults.iter().map(|index| &record.faults[*index]));
            div.stretch {
                p { b { (line(&phrases::stretch(client, stretch))) } }
                dl.events { @for (at, what) in events(result, record, &standing, stretch) {
                    dt { (phrases::offset(result, at)) } dd { (what) }
                } }
                @if let Some(cause) = phrases::cause(result, stretch) { p.meta { (line(&cause)) } }
            }
        } }
        @if left_out > 0 { p.meta { "The timeline and result.json have " (left_out) " more, none of them longer." } }
    }
}

/// The faults, the first failure and the cluster's changes, in time order.
fn events(
    result: &ScenarioResult,
    record: &Record,
    standing: &[&FaultRecord],
    stretch: &Stretch,
) -> Vec<(Millis, Markup)> {
    let faults = standing.iter().map(|one| (one.started, beginning(result, record, one)));
    let first = html! { "the failures began, most often as " code { (line(&stretch.error)) } };
    let changes = stretch.changes.iter().map(|one| (one.at_ms, html! { (line(&one.text)) }));
    let mut all = Vec::from_iter(faults.chain([(stretch.start_ms, first)]).chain(changes));
    all.sort_by_key(|(at, _)| *at);
    all
}

/// Describes a fault's start. Times count from the step, though the effect and its confirmation come later.
fn beginning(result: &ScenarioResult, record: &Record, one: &FaultRecord) -> Markup {
    let FaultRecord { fault, started, .. } = one;
    let confirmed = record.landings.get(&fault.id).copied().unwrap_or(*started);
    let inside = phrases::insiders(result).filter(|client| fault.nodes.contains(&client.node));
    let starts = inside.flat_map(|client| &client.stretches).map(|stretch| stretch.start_ms);
    let bit = starts.filter(|at| (*started..confirmed).contains(at)).min();
    html! {
        "the fault began: " (fault.action) " " (line(&fault.victim))
        @if let Some(at) = bit { "; a client inside it failed from " (phrases::offset(result, at)) }
        "; it was confirmed at " (phrases::offset(result, confirmed))
    }
}
