//! Each stretch of failures, with what may have caused it.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::background::member;
use crate::history::Record;
use crate::judge::{ClientResult, ScenarioResult, Stretch};
use crate::report::phrases;
use crate::text::line;

pub fn render(result: &ScenarioResult, record: &Record, limit: usize) -> Markup {
    let (stretches, left_out) = phrases::worst_stretches(result, limit);
    html! {
        @if !stretches.is_empty() { h3 { "Failures, and what went on meanwhile" } }
        @for (client, stretch) in stretches {
            div.stretch {
                p { b { (line(&phrases::stretch(client, stretch))) } }
                dl.events {
                    dt { (phrases::offset(result, stretch.start_ms)) }
                    dd { "began, most often as " code { (line(&stretch.error)) } }
                    @for change in &stretch.changes {
                        dt { (phrases::offset(result, change.at_ms)) } dd { (line(&change.text)) }
                    }
                }
                @let hit = members_hit(result, record, client, stretch);
                @if !hit.is_empty() {
                    p.meta { "the fault stood on these members of the store: " (line(&Vec::from_iter(hit).join(" · "))) }
                } @else if stretch.changes.is_empty() {
                    p.meta { (line(&phrases::no_cause(result, stretch))) }
                }
            }
        }
        @if left_out > 0 { p.meta { "The timeline and result.json have " (left_out) " more, none of them longer." } }
    }
}

/// A client that waits for a silent member fails, and nothing in the cluster changes.
fn members_hit(
    result: &ScenarioResult,
    record: &Record,
    client: &ClientResult,
    stretch: &Stretch,
) -> BTreeSet<String> {
    let faults = phrases::faults_during(result, stretch);
    let hit = record.pods_of(faults.iter().flat_map(|fault| fault.nodes.iter().chain(&fault.pods)));
    let Some(series) = record.traffic.get(&client.traffic) else { return BTreeSet::new() };
    let groups = record.background.groups.iter().filter(|one| one.is_of(&series.traffic.target));
    let members = groups.flat_map(|group| &group.members);
    // A store with several streams has each member once for each.
    let mut named = BTreeSet::new();
    let members = members.filter(|peer| peer.pod.as_ref().is_some_and(|pod| hit.contains(&pod)));
    members.filter(|peer| named.insert(peer.pod.clone())).map(member).collect()
}
