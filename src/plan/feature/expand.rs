//! From sections to scenarios: backgrounds first, tags inherited, one scenario for each example.

use std::collections::HashMap;

use super::keywords::Heading;
use super::parse::{Document, Section};
use super::{Feature, Row, Step, Tag, WrittenScenario};
use crate::plan::input::{Problem, ProblemKind, Source};

const MAX_SCENARIOS: usize = 10_000;
/// Limits the total number of steps, tags and cells.
const MAX_PIECES: usize = 200_000;
const MAX_BYTES: usize = 16 << 20;

/// Expands a document, unless it grows past the limits.
pub fn feature(
    source: &Source,
    document: &Document,
    problems: &mut Vec<Problem>,
) -> Option<Feature> {
    let mut feature = Feature::default();
    let mut budget = Budget { pieces: MAX_PIECES, bytes: MAX_BYTES };
    // The feature, the rule and the backgrounds that hold for the next scenario.
    let mut above: Vec<&Section> = Vec::new();
    let mut of_feature = None;
    for group in document.sections.chunk_by(|_, next| next.heading == Heading::Examples) {
        let (section, examples) = group.split_first()?;
        match section.heading {
            Heading::Feature => feature.name = section.name.into(),
            Heading::Rule => above.truncate(*of_feature.get_or_insert(above.len())),
            _ => {}
        }
        if section.heading != Heading::Scenario {
            above.push(section);
            continue;
        }
        problems.extend(examples.iter().filter_map(|examples| flaw(source, examples)));
        let rows = examples.iter().flat_map(|examples| {
            examples.table.iter().skip(1).map(move |row| Some((examples, row)))
        });
        for example in rows.chain(examples.is_empty().then_some(None)) {
            let scenario = scenario(&above, section, example, &mut budget);
            let Some(scenario) = scenario.filter(|_| feature.scenarios.len() < MAX_SCENARIOS)
            else {
                let message = "the file expands past the limit of 10,000 scenarios, \
                    200,000 steps, tags and cells, or 16 MiB";
                problems.push(source.problem(ProblemKind::Syntax, section.line, "", message));
                return None;
            };
            feature.scenarios.push(scenario);
        }
    }
    if !document.sections.iter().any(|section| section.heading == Heading::Scenario) {
        let line = document.sections.first().map_or(1, |section| section.line);
        problems.push(source.problem(ProblemKind::NoSteps, line, "", "the file has no scenario"));
    }
    Some(feature)
}

/// Reports an `Examples` table that has no rows, or two columns of one name.
fn flaw(source: &Source, examples: &Section) -> Option<Problem> {
    let [header, _, ..] = &examples.table[..] else {
        let message = "these examples have no rows, so they would run nothing";
        let problem = source.problem(ProblemKind::NoSteps, examples.line, "", message);
        return Some(problem.with_help("add a row of names, and a row of values under it"));
    };
    let mut names: Vec<_> = header.cells.iter().filter(|name| !name.is_empty()).collect();
    names.sort();
    let twice = names.windows(2).find(|pair| pair[0] == pair[1])?[0];
    Some(source.problem(
        ProblemKind::Syntax,
        header.line,
        "",
        format!("two columns are named `{twice}`"),
    ))
}

fn scenario(
    above: &[&Section],
    section: &Section,
    example: Option<(&Section, &Row)>,
    budget: &mut Budget,
) -> Option<WrittenScenario> {
    let mut values = Values::new();
    if let Some((examples, row)) = example {
        let names = examples.table[0].cells.iter().map(String::as_str);
        values.extend(names.zip(row.cells.iter().map(String::as_str)));
    }
    let none = Values::new();
    let mut tags = Vec::new();
    let sections = above.iter().copied().chain([section]).chain(example.map(|(e, _)| e));
    for tag in sections.flat_map(|section| &section.tags) {
        tags.push(Tag { name: budget.fill(&tag.name, &none)?, line: tag.line });
    }
    let mut steps = Vec::new();
    if !section.steps.is_empty() {
        let background = above.iter().flat_map(|section| &section.steps).map(|step| (step, &none));
        for (step, values) in background.chain(section.steps.iter().map(|step| (step, &values))) {
            steps.push(budget.step(step, values)?);
        }
    }
    let name = budget.fill(section.name, &values)?;
    Some(WrittenScenario {
        name,
        line: section.line,
        row: example.map(|(_, row)| row.line),
        tags,
        steps,
    })
}

type Values<'a> = HashMap<&'a str, &'a str>;

/// How much more the expansion may produce. The methods return `None` once the budget is spent.
struct Budget {
    pieces: usize,
    bytes: usize,
}

impl Budget {
    fn step(&mut self, step: &Step, values: &Values) -> Option<Step> {
        let mut filled = Step { text: self.fill(&step.text, values)?, ..step.clone() };
        for row in &mut filled.table {
            self.pieces = self.pieces.checked_sub(row.cells.is_empty().into())?;
            for cell in &mut row.cells {
                *cell = self.fill(cell, values)?;
            }
        }
        Some(filled)
    }

    /// Replaces each `<name>` in one pass, so that a value is never read as a placeholder.
    fn fill(&mut self, text: &str, values: &Values) -> Option<String> {
        self.pieces = self.pieces.checked_sub(1)?;
        self.bytes = self.bytes.checked_sub(text.len())?;
        let mut parts = text.split('<');
        let mut filled = String::from(parts.next()?);
        for part in parts {
            match part.split_once('>').and_then(|(name, rest)| Some((*values.get(name)?, rest))) {
                Some((value, rest)) => {
                    self.bytes = self.bytes.checked_sub(value.len())?;
                    filled.extend([value, rest]);
                }
                None => filled.extend(["<", part]),
            }
        }
        Some(filled)
    }
}
