//! Gherkin's keywords in each language. `languages.LICENSE` credits the data.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::plan::input::typos;

/// Every language, by its code.
pub static LANGUAGES: LazyLock<BTreeMap<&str, Keywords>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("languages.json")).expect("languages.json is valid")
});

/// The kinds of line that open a section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heading {
    Feature,
    Rule,
    Background,
    Scenario,
    Examples,
}

/// One language's keywords.
#[derive(Deserialize)]
pub struct Keywords {
    feature: Vec<String>,
    rule: Vec<String>,
    background: Vec<String>,
    scenario: Vec<String>,
    examples: Vec<String>,
    /// Each ends in a space if one must follow it.
    step: Vec<String>,
}

impl Keywords {
    fn headings(&self) -> impl Iterator<Item = (Heading, &str)> {
        let all = [
            (Heading::Feature, &self.feature),
            (Heading::Rule, &self.rule),
            (Heading::Background, &self.background),
            (Heading::Scenario, &self.scenario),
            (Heading::Examples, &self.examples),
        ];
        all.into_iter().flat_map(|(kind, words)| words.iter().map(move |word| (kind, &**word)))
    }

    /// The kind and the name of a heading.
    pub fn heading<'a>(&self, line: &'a str) -> Option<(Heading, &'a str)> {
        let (typed, name) = line.split_once(':')?;
        let (kind, _) = self.headings().find(|(_, word)| *word == typed)?;
        Some((kind, name.trim()))
    }

    /// The keyword and the text of a step. The longest keyword wins, and any blank may follow it.
    pub fn step<'a>(&self, line: &'a str) -> Option<(&'a str, &'a str)> {
        let fits = self.step.iter().filter_map(|word| {
            let rest = line.strip_prefix(word.trim_end())?;
            (!word.ends_with(' ') || rest.starts_with(char::is_whitespace)).then_some(rest)
        });
        let rest = fits.min_by_key(|rest| rest.len())?;
        Some((&line[..line.len() - rest.len()], rest.trim()))
    }

    /// Returns the text after a step keyword, even if the space between them is missing.
    pub fn run_on<'a>(&self, line: &'a str) -> Option<&'a str> {
        self.step.iter().find_map(|word| line.strip_prefix(word.trim_end()))
    }

    /// The heading keyword that `line` starts with, allowing for typos and a missing colon.
    pub fn near_heading(&self, line: &str) -> Option<&str> {
        let typed = line.split([':', '：']).next().unwrap_or_default();
        let close = self.headings().filter_map(|(_, word)| {
            let words = typed.split_whitespace().take(word.split(' ').count());
            let typos = typos(&words.collect::<Vec<_>>().join(" "), word);
            (typos <= word.chars().count() / 4).then_some((typos, word))
        });
        let best = close.max_by_key(|&(typos, word)| (word.contains(' '), usize::MAX - typos));
        best.map(|(_, word)| word)
    }

    /// The step keyword that `word` resembles, allowing for typos and a trailing colon.
    pub fn near_step(&self, word: &str) -> Option<&str> {
        let typed = word.trim_end_matches([':', ',']);
        let scored = self.step.iter().map(|word| (typos(typed, word.trim_end()), word.trim_end()));
        let close =
            scored.filter(|(typos, word)| *typos <= word.chars().count().saturating_sub(1) / 2);
        close.min_by_key(|(typos, _)| *typos).map(|(_, word)| word)
    }
}
