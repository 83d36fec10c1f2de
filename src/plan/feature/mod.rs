//! Gherkin: from a file's lines to its scenarios, outlines expanded and backgrounds first.
//!
//! The gherkin crate cuts a row that is too long to size, refuses a backslash in a cell and keeps
//! no line for a tag or a description. All of those would hide a mistake, so the parser is our own.

mod expand;
mod keywords;
mod line;
mod parse;
mod prose;

use super::input::{Problem, Source};
pub(crate) use line::tag_flaw;

/// A file that is valid Gherkin.
#[derive(Debug, Default)]
pub(crate) struct Feature {
    pub name: String,
    pub scenarios: Vec<WrittenScenario>,
}

/// A scenario, or one row of an outline.
#[derive(Debug)]
pub(crate) struct WrittenScenario {
    pub name: String,
    pub line: usize,
    /// The line of the outline's row.
    pub row: Option<usize>,
    /// Includes the tags of its feature, rule and examples.
    pub tags: Vec<Tag>,
    /// Empty if the scenario has no steps of its own, even if its background has some.
    pub steps: Vec<Step>,
}

/// A tag, without its `@`.
#[derive(Clone, Debug)]
pub(crate) struct Tag {
    pub name: String,
    pub line: usize,
}

/// A step, with its table or doc string.
#[derive(Clone, Debug, Default)]
pub(crate) struct Step {
    pub keyword: String,
    pub text: String,
    pub line: usize,
    pub table: Vec<Row>,
    /// The line on which a doc string opens. No sentence takes one, so its text is not kept.
    pub doc_string: Option<usize>,
}

/// A table's row.
#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub cells: Vec<String>,
    pub line: usize,
    /// Text follows the last `|`, which Gherkin drops.
    pub unclosed: bool,
}

/// Reads a feature, if it parses, and adds what is wrong with it to `problems`.
///
/// `likeness` says how much a text resembles a sentence, from 0 to 1. It tells a step with a
/// misspelt keyword from the description that Gherkin takes it for.
pub(crate) fn read(
    source: &Source,
    likeness: &dyn Fn(&str) -> f64,
    problems: &mut Vec<Problem>,
) -> Option<Feature> {
    let (document, parsed) = parse::document(source, problems);
    prose::lint(source, &document, likeness, problems);
    if parsed { expand::feature(source, &document, problems) } else { None }
}
