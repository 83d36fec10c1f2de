//! How the stack stood before the fault, for a reader who looks for the cause.

use maud::{Markup, html};

use crate::model::history::{Background, Peer};
use crate::model::text::line;

const FINDINGS: usize = 12;

pub fn render(Background { groups, findings, values, gaps, .. }: &Background) -> Markup {
    html! {
        @if !(groups.is_empty() && findings.is_empty()) { h3 { "Before the fault" } }
        @for group in groups {
            p { b { (line(&group.name)) } br; (line(&Vec::from_iter(group.members.iter().map(Peer::title)).join(" · "))) }
        }
        @for one in findings.iter().take(FINDINGS) {
            p {
                b { "Audit " (if one.is_error { "error" } else { "warning" }) " " (line(&one.rule)) }
                " in " code { (line(&one.object)) } ": " (line(&one.message))
                br; "Fix: " (line(&one.fix))
            }
        }
        @if findings.len() > FINDINGS { p.meta { "history.jsonl has " (findings.len() - FINDINGS) " more findings." } }
        @for gap in gaps { p.meta { (line(gap)) } }
        @for (release, values) in values.iter().filter(|(_, values)| !values.is_empty()) {
            details {
                summary { "Helm values of " (line(release)) }
                @for value in values { code { (line(value)) } br; }
                p.meta { "A value that could be a secret is shown as …" }
            }
        }
    }
}
