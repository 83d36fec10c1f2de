//! The map of pods in zones before, during and after the faults.

use std::collections::BTreeSet;

use maud::{Markup, html};

use crate::model::history::{Moment, NodeState, PodState, Record};
use crate::model::text::line;

/// More pods than this in one zone are counted, not named. Those that are not ready come first.
const NAMED: usize = 16;

pub fn render(record: &Record, nodes: &[NodeState]) -> Markup {
    let placed =
        record.placements.iter().flat_map(|(_, pods)| pods).filter(|pod| pod.node.is_some());
    // Show zones with no pods too, since an empty zone may be the problem.
    let workers = nodes.iter().filter(|node| !node.control_plane);
    let all = workers.filter_map(|node| node.zone.as_ref()).map(Some);
    let zones: BTreeSet<_> = placed.map(place).chain(all).collect();
    html! {
        @if !record.placements.is_empty() { aside {
            h3 { "Where the pods were" }
            div.moments { @for (moment, pods) in &record.placements { div {
                h4 { (match moment { Moment::Before => "Before", Moment::During => "During", Moment::After => "After" }) }
                div.zones {
                    @for zone in &zones { (group(*zone, pods)) }
                    @if pods.iter().any(|pod| pod.node.is_none()) { (group(None, pods)) }
                }
            } } }
            p.meta { "● ready · ✗ not ready · ○ pending" }
        } }
    }
}

/// The pod's zone or, in a cluster with none, its node.
fn place(pod: &PodState) -> Option<&String> {
    pod.node.as_ref().map(|node| pod.zone.as_ref().unwrap_or(node))
}

/// Without the namespace, or the hash that a Deployment puts in the middle of a pod's name.
fn short(name: &str) -> String {
    let name = name.split_once('/').map_or(name, |(_, name)| name);
    let hashed = |part: &str| !part.contains(['a', 'e', 'i', 'o', 'u']);
    match name.rsplitn(3, '-').collect::<Vec<_>>()[..] {
        [id, hash, stem] if id.len() == 5 && hash.len() > 7 && hashed(hash) => {
            format!("{stem}…{id}")
        }
        _ => name.into(),
    }
}

fn group(zone: Option<&String>, pods: &[PodState]) -> Markup {
    let mut pods: Vec<_> = pods.iter().filter(|pod| place(pod) == zone).collect();
    let crowded = pods.len() > NAMED;
    pods.sort_by_key(|pod| (crowded && pod.ready, &pod.name));
    let dark = !pods.is_empty() && pods.iter().all(|pod| !pod.ready);
    html! {
        div.dark[dark].nowhere[zone.is_none()] {
            b { (zone.map_or("unscheduled".into(), |zone| line(zone))) }
            @for pod in pods.iter().take(NAMED) {
                @let state = if pod.pending.is_some() { Some("pending") } else { (!pod.ready).then_some("unready") };
                @let about = [Some(&pod.name), pod.node.as_ref(), pod.pending.as_ref()];
                p class=[state] title=(line(&about.into_iter().flatten().cloned().collect::<Vec<_>>().join(" · "))) {
                    (line(&short(&pod.name)))
                }
            }
            @if crowded { small { "and " (pods.len() - NAMED) " more" } }
        }
    }
}
