//! Each stretch of failures, with what may have caused it.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::background::member;
use crate::history::Record;
use crate::judge::{ClientResult, ScenarioResult, Stretch, bears_name};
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
                @if let Some(hit) = under_the_fault(result, record, client, stretch) {
                    p.meta { (line(&hit)) }
                } @else if stretch.changes.is_empty() {
                    p.meta { (line(&phrases::no_cause(result, stretch))) }
                }
            }
        }
        @if left_out > 0 { p.meta { "The timeline and result.json have " (left_out) " more, none of them longer." } }
    }
}

/// A client that waits for a silent pod fails, and nothing in the cluster changes.
fn under_the_fault(
    result: &ScenarioResult,
    record: &Record,
    client: &ClientResult,
    stretch: &Stretch,
) -> Option<String> {
    let target = &record.traffic.get(&client.traffic)?.traffic.target;
    // Only the record has the far end of a link.
    let both = std::iter::zip(result.all_faults(), record.all_faults());
    let standing = both.filter(|(judged, _)| phrases::stood_during(judged, stretch));
    let faults: Vec<_> = standing.map(|(_, recorded)| recorded.fault).collect();
    let hit = record.pods_under(&faults);
    let groups = record.background.groups.iter().filter(|one| one.is_of(target));
    // A store with several streams has each member once for each.
    let members: BTreeMap<_, _> = groups
        .flat_map(|group| &group.members)
        .rev()
        .filter_map(|peer| Some((peer.pod.as_ref()?, peer)))
        .collect();
    let (what, names): (_, BTreeSet<_>) = if members.is_empty() {
        let own = hit.into_iter().filter(|pod| bears_name(pod, target));
        ("pods that bear the target's name", own.cloned().collect())
    } else {
        let own = hit.into_iter().filter_map(|pod| members.get(pod).copied());
        ("members of the store", own.map(member).collect())
    };
    let names = Vec::from_iter(names).join(" · ");
    (!names.is_empty()).then(|| format!("the fault stood on these {what}: {names}"))
}
