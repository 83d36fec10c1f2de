//! Links to the files that were kept of a scenario.

use maud::{Markup, html};

use crate::model::history::{Record, log_file};
use crate::model::judge::{ScenarioResult, TargetResult, bears_name, is_dns};
use crate::model::text::{line, uri_path};

pub fn render(result: &ScenarioResult, record: &Record, folder: &str) -> Markup {
    let has_logs = !record.background.lacks_logs;
    let hurt = result.targets.iter().filter(|(_, target)| is_hurt(target) && has_logs);
    html! {
        p.meta {
            a href=(link(folder, "events.txt")) { "Events" } @if has_logs { ", " } @else { " and " }
            a href=(link(folder, "pods.json")) { "pod states" }
            @if has_logs { " and " a href=(link(folder, "logs/")) { "logs" } }
            " are in " code { (line(folder)) }
            @if !has_logs { ". Logs may hold secrets here, and are kept only with " code { "--logs" } }
        }
        @for (name, _) in hurt {
            @let pods = pods_of(record, name);
            @if !pods.is_empty() { p.meta {
                "Logs of " (line(name)) ":"
                @for pod in pods {
                    " " a href=(link(folder, &format!("logs/{}", uri_path(&log_file(pod))))) { (line(pod)) }
                }
            } }
        }
    }
}

/// A client inside a fault fails whatever the target does, but the writes that it lost count.
fn is_hurt(target: &TargetResult) -> bool {
    target.clients.iter().any(|client| {
        client.lost_between_ms.is_some() || !(client.inside_fault || client.stretches.is_empty())
    })
}

/// The target's pods in the last placement, which is recorded with the logs and so omits deleted pods.
fn pods_of<'a>(record: &'a Record, target: &str) -> Vec<&'a String> {
    let members = record.background.members_of(target);
    let last = record.placements.last().into_iter().flat_map(|(_, pods)| pods);
    let is_own = |pod: &&String| match members.is_empty() {
        true => bears_name(pod, target) && !is_dns(pod),
        false => members.contains_key(pod),
    };
    last.filter(|pod| pod.node.is_some()).map(|pod| &pod.name).filter(is_own).collect()
}

/// A history may name any folder, and the link must still lead to a file and to no other host.
fn link(folder: &str, file: &str) -> String {
    let parts = folder.split('/').filter(|part| !part.is_empty());
    let path: String = parts.map(|part| format!("{}/", uri_path(part))).collect();
    format!("{}{path}{file}", if folder.starts_with('/') { "/" } else { "" })
}
