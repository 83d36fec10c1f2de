//! Finds steps, headings and tags that Gherkin takes for description, and would silently never run.

use super::keywords::{Heading, Keywords};
use super::line::is_like_tags;
use super::parse::{Document, Section};
use crate::plan::input::{Problem, ProblemKind, SHOWN, Source, did_you_mean};

/// The similarity at which a line counts as a step: after a keyword or its typo, and with no keyword.
const AFTER_KEYWORD: f64 = 0.7;
const ALONE: f64 = 0.9;
/// Limits the lines of description, because each is compared with every sentence.
const MAX_LINES: usize = 2000;

/// Adds a problem for each line of description that was meant as something else.
pub fn lint(
    source: &Source,
    document: &Document,
    likeness: &dyn Fn(&str) -> f64,
    problems: &mut Vec<Problem>,
) {
    let keywords = document.keywords;
    let mut lines = document.sections.iter().flat_map(|section| &section.description);
    if let Some(&(line, _)) = lines.nth(MAX_LINES) {
        let message = "the file is over the limit of 2,000 lines of description";
        return problems.push(source.problem(ProblemKind::Syntax, line, "", message));
    }
    let found = document.sections.iter().flat_map(|section| {
        (0..section.description.len()).filter_map(move |index| {
            let (line, text) = section.description[index];
            let (what, help) = match lost_heading(keywords, section, index, likeness) {
                Some(help) => ("heading", help),
                None if is_like_tags(text) && stands_on_a_heading(source, keywords, line) => {
                    ("line of tags", "start each tag with a plain `@`".into())
                }
                None => ("step", lost_step(keywords, text, likeness)?),
            };
            let message = format!("this looks like a {what}, but Gherkin reads it as description");
            let help = format!("{help} (if it is prose, start it with `#`)");
            Some(source.problem(ProblemKind::Syntax, line, "", message).with_help(help))
        })
    });
    problems.extend(found.take(SHOWN + 1));
}

fn stands_on_a_heading(source: &Source, keywords: &Keywords, line: usize) -> bool {
    let next = source.line(line + 1).trim();
    next.starts_with('@') || keywords.heading(next).is_some()
}

fn lost_heading(
    keywords: &Keywords,
    section: &Section,
    index: usize,
    likeness: &dyn Fn(&str) -> f64,
) -> Option<String> {
    let (_, text) = section.description[index];
    let meant = keywords.near_heading(text)?;
    let is_step = |text| keywords.step(text).is_some_and(|step| likeness(step.1) >= AFTER_KEYWORD);
    let has_body = !section.steps.is_empty() || !section.table.is_empty();
    let mut below = section.description[index + 1..]
        .iter()
        .map(|(_, text)| text.starts_with('|') || is_step(text))
        .chain([has_body]);
    let label = text.split_once([':', '：']).map(|(label, _)| label.split_whitespace().count());
    let lost = if label == Some(meant.split(' ').count()) {
        below.any(|is_body| is_body)
    } else {
        // Under a `Scenario:` heading the steps run anyway, and "Example of…" is ordinary prose.
        below.next() == Some(true) && section.heading != Heading::Scenario
    };
    lost.then(|| match keywords.heading(text) {
        Some(_) => "it cannot stand here".into(),
        None => did_you_mean(&format!("{meant}:")),
    })
}

fn lost_step(keywords: &Keywords, text: &str, likeness: &dyn Fn(&str) -> f64) -> Option<String> {
    if let Some((_, sentence)) = keywords.step(text) {
        let help = "put it under a `Scenario:` line, above any `Examples:`";
        return (likeness(sentence) >= AFTER_KEYWORD).then(|| help.into());
    }
    if keywords.run_on(text).is_some_and(|sentence| likeness(sentence) >= 1.0) {
        return Some("put a space after the keyword".into());
    }
    let (first, rest) = text.split_at(text.find([' ', '\t', '\u{a0}', ':', '"'])?);
    let rest = rest.trim_start_matches(':');
    // "The" is one typo from "Then", but often starts ordinary prose.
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
