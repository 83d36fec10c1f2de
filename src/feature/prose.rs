//! Finds steps and headings that Gherkin takes for description, and would silently never run.

use super::keywords::{Heading, Keywords};
use super::parse::{Document, Section};
use crate::input::{Kind, Problem, SHOWN, Source, did_you_mean};

/// How much a line must resemble a sentence to be one: after something like a keyword, and alone.
const AFTER_KEYWORD: f64 = 0.7;
const ALONE: f64 = 0.9;

/// Adds a problem for each line of description that was meant as something else.
pub fn lint(
    source: &Source,
    document: &Document,
    likeness: fn(&str) -> f64,
    problems: &mut Vec<Problem>,
) {
    let keywords = document.keywords;
    let found = document.sections.iter().flat_map(|section| {
        (0..section.description.len()).filter_map(move |index| {
            let (line, text) = section.description[index];
            let (what, help) = match lost_heading(keywords, section, index) {
                Some(help) => ("heading", help),
                None => ("step", lost_step(keywords, text, likeness)?),
            };
            let message = format!("this looks like a {what}, but Gherkin reads it as description");
            let help = format!("{help} (if it is prose, start it with `#`)");
            Some(source.problem(Kind::Syntax, line, "", message).with_help(help))
        })
    });
    problems.extend(found.take(SHOWN + 1));
}

fn lost_heading(keywords: &Keywords, section: &Section, index: usize) -> Option<String> {
    let (_, text) = section.description[index];
    let meant = keywords.near_heading(text)?;
    let heads_something = match section.description.get(index + 1) {
        Some((_, next)) => next.starts_with('|') || keywords.step(next).is_some(),
        None => !section.steps.is_empty() || !section.table.is_empty(),
    };
    let label = text.split_once([':', '：']).map(|(label, _)| label.split_whitespace().count());
    let lost = if label == Some(meant.split(' ').count()) {
        heads_something || !text.ends_with(':')
    } else {
        // Under a scenario's own heading the steps run anyway, and "Example of…" is fair prose.
        heads_something && section.heading != Heading::Scenario
    };
    lost.then(|| match keywords.heading(text) {
        Some(_) => "it cannot stand here".into(),
        None => did_you_mean(&format!("{meant}:")),
    })
}

fn lost_step(keywords: &Keywords, text: &str, likeness: fn(&str) -> f64) -> Option<String> {
    if let Some((_, sentence)) = keywords.step(text) {
        let help = "put it under a `Scenario:` line, above any `Examples:`";
        return (likeness(sentence) >= AFTER_KEYWORD).then(|| help.into());
    }
    let (first, rest) = text.split_at(text.find([' ', '\t', '\u{a0}', ':', '"'])?);
    let rest = rest.trim_start_matches(':');
    // "The" is one slip from "Then", and starts much honest prose.
    let keyword = keywords.near_step(first);
    let enough =
        if keyword.is_none() || first.eq_ignore_ascii_case("the") { ALONE } else { AFTER_KEYWORD };
    let (whole, tail) = (likeness(text), likeness(rest));
    let third = rest.trim_start().split_once(' ').map_or(0.0, |(_, third)| likeness(third));
    match keyword {
        Some(keyword) if tail >= enough && tail >= whole => {
            Some(did_you_mean(&format!("{keyword} {}", rest.trim())))
        }
        _ if whole.max(tail) >= ALONE || third >= 1.0 => {
            Some("start it with a step keyword".into())
        }
        _ => None,
    }
}
