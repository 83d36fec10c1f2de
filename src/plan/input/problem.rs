//! A mistake in the user's files, and how it is shown.

use std::collections::HashSet;
use std::fmt;

use console::measure_text_width;
use serde::Serialize;
use serde::ser::SerializeStruct;

use crate::model::text::{untabbed, without_values};

/// How many problems the text shows. JSON holds them all.
pub(crate) const SHOWN: usize = 100;

/// What kind of mistake it is, as `check --format json` spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProblemKind {
    /// The file is not Gherkin, or a keyword or tag is misspelt.
    Syntax,
    /// A step cannot run as it is written, or where it stands.
    UndefinedStep,
    /// A step names something that is not there.
    UnknownTarget,
    /// Nothing would be run, or nothing checked.
    NoSteps,
    /// The config or an argument is wrong.
    Config,
}

/// One mistake.
#[derive(Clone, Debug)]
pub struct Problem {
    kind: ProblemKind,
    /// A path, or the invalid flag.
    file: Box<str>,
    /// Counted from 1. It is 0 if the problem has no line.
    line: usize,
    message: String,
    help: Option<String>,
    excerpt: Option<Box<Excerpt>>,
}

/// The user's line, split into the mistake and the text before and after it.
#[derive(Clone, Debug)]
pub(crate) struct Excerpt {
    before: String,
    marked: String,
    after: String,
}

impl Excerpt {
    pub fn new(before: &str, marked: &str, after: &str) -> Self {
        let before = match before.char_indices().nth_back(120) {
            Some((at, _)) => format!("…{}", &before[at..]),
            None => before.into(),
        };
        Self { before, marked: clip(marked, 160), after: clip(after, 80) }
    }
}

impl Problem {
    pub(crate) fn new(
        kind: ProblemKind,
        file: &str,
        line: usize,
        message: impl Into<String>,
    ) -> Self {
        let message = clip(&without_values(&message.into()), 500);
        Self { kind, file: file.into(), line, message, help: None, excerpt: None }
    }

    pub(crate) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(clip(&without_values(&help.into()), 500)), ..self }
    }

    /// Leaves out the user's line, where there is no telling which part of it is a secret.
    pub(crate) fn unquoted(self) -> Self {
        Self { excerpt: None, ..self }
    }

    pub(crate) fn showing(self, excerpt: Excerpt) -> Self {
        Self { excerpt: Some(Box::new(excerpt)), ..self }
    }
}

impl Serialize for Problem {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let help = self.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
        let mut fields = serializer.serialize_struct("Problem", 4)?;
        fields.serialize_field("file", &self.file)?;
        fields.serialize_field("line", &self.line)?;
        fields.serialize_field("kind", &self.kind)?;
        fields.serialize_field("message", &format!("{}{help}", self.message))?;
        fields.end()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let number = self.line.to_string();
        let margin = " ".repeat(number.len());
        write!(f, "{}\n{margin}--> {}", untabbed(&self.message), untabbed(&self.file))?;
        if self.line > 0 {
            write!(f, ":{number}")?;
        }
        let help = self.help.as_deref().map(untabbed);
        let Some(excerpt) = &self.excerpt else {
            return help.map_or(Ok(()), |help| write!(f, "\n{margin} = {help}"));
        };
        let [before, marked, after] =
            [&excerpt.before, &excerpt.marked, &excerpt.after].map(|part| untabbed(part));
        let indent = " ".repeat(measure_text_width(&before));
        let carets = "^".repeat(measure_text_width(&marked).max(1));
        write!(f, "\n{margin} |\n{number} | {before}{marked}{after}\n{margin} | {indent}{carets}")?;
        help.map_or(Ok(()), |help| write!(f, " {help}"))
    }
}

/// Every mistake that was found. It displays as the text that follows `error: `.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Problems(Vec<Problem>);

impl Problems {
    /// Adds one file's problems in line order, without the repeats that backgrounds and outlines cause.
    pub(crate) fn add(&mut self, problems: impl IntoIterator<Item = Problem>) {
        let mut seen = HashSet::new();
        let mut problems: Vec<_> = problems.into_iter().collect();
        problems.retain(|problem| seen.insert((problem.line, problem.message.clone())));
        problems.sort_by_key(|problem| problem.line);
        self.0.extend(problems);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let shown: Vec<_> = self.0.iter().take(SHOWN).map(Problem::to_string).collect();
        f.write_str(&shown.join("\n\nerror: "))?;
        match self.len() {
            0 | 1 => Ok(()),
            all if all > SHOWN => write!(f, "\n\n{all} problems, of which {SHOWN} are shown"),
            all => write!(f, "\n\n{all} problems"),
        }
    }
}

impl std::error::Error for Problems {}

fn clip(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((at, _)) => format!("{}…", &text[..at]),
        None => text.into(),
    }
}
