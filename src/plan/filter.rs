//! `--tags` and `--name`.

use std::collections::BTreeSet;

use cucumber::gherkin::tagexpr::TagOperation;
use cucumber::tag::Ext;
use regex::Regex;

use super::Request;
use super::config::Config;
use super::feature::{WrittenScenario, tag_flaw};
use super::input::{Problem, ProblemKind, Problems};

/// Limits the stack depth, because the parser recurses on parentheses.
const MAX_EXPRESSION_BYTES: usize = 500;

/// The zones and nodes that `--name` may pick among.
enum Places {
    Ignored,
    /// The words of a kind config, which include its zones, and the names that kind gives to workers.
    Among(Vec<String>),
    /// Only the cluster can tell.
    Unknown,
}

/// Selects scenarios. An invalid `--tags` or `--name` is reported, and then filters nothing.
pub struct Filter<'a> {
    request: &'a Request,
    tags: Option<TagOperation>,
    name: Option<Regex>,
    places: Places,
    /// The number of scenarios that were filtered out, and their tags.
    refused: usize,
    refused_tags: BTreeSet<String>,
}

impl<'a> Filter<'a> {
    pub fn new(request: &'a Request, problems: &mut Problems) -> Self {
        let tags = request.tags.as_deref().map(tag_expression).transpose();
        let tags = tags.map_err(|problem| problems.add([problem])).unwrap_or_default();
        let name = request.name.as_deref().map(name_pattern).transpose();
        let name = name.map_err(|problem| problems.add([problem])).unwrap_or_default();
        Self {
            request,
            tags,
            name,
            places: Places::Ignored,
            refused: 0,
            refused_tags: BTreeSet::new(),
        }
    }

    pub fn match_places(&mut self, config: &Config) {
        let kind = config.cluster.kind.as_ref().filter(|_| !self.request.has_context);
        self.places = kind.map_or(Places::Unknown, |path| {
            let text = std::fs::read_to_string(path).unwrap_or_default();
            let words =
                text.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).map(String::from);
            let numbers = (2..=text.matches("worker").count()).map(|number| number.to_string());
            let workers = numbers
                .chain([String::new()])
                .map(|number| format!("{}-worker{number}", config.cluster.name));
            Places::Among(words.chain(workers).collect())
        });
    }

    /// The `--name` that is left for the runner to apply.
    pub fn of_places(&self) -> Option<Regex> {
        self.name.clone().filter(|_| !matches!(self.places, Places::Ignored))
    }

    fn names(&self, pattern: &Regex, scenario: &WrittenScenario) -> bool {
        let repeats = scenario.tags.iter().any(|tag| tag.name.starts_with("each-"));
        match &self.places {
            Places::Ignored => pattern.is_match(&scenario.name),
            Places::Among(all) => {
                repeats
                    && all
                        .iter()
                        .any(|place| pattern.is_match(&format!("{} [{place}]", scenario.name)))
            }
            Places::Unknown => repeats,
        }
    }

    pub fn selects(&mut self, scenario: &WrittenScenario) -> bool {
        let tags = scenario.tags.iter().map(|tag| &tag.name);
        let selected = self.tags.as_ref().is_none_or(|expression| expression.eval(tags.clone()))
            && self.name.as_ref().is_none_or(|pattern| self.names(pattern, scenario));
        if !selected {
            self.refused += 1;
            self.refused_tags.extend(tags.map(|tag| format!("@{tag}")));
        }
        selected
    }

    pub fn has_refused(&self) -> bool {
        self.refused > 0
    }

    pub fn selected_nothing(&self) -> Problem {
        let flags = [("--tags", &self.request.tags), ("--name", &self.request.name)];
        let flags =
            flags.iter().filter_map(|(flag, text)| Some(format!("{flag} '{}'", text.as_ref()?)));
        let message = format!("the filter selects no scenario, out of {}", self.refused);
        let problem =
            Problem::new(ProblemKind::NoSteps, &flags.collect::<Vec<_>>().join(" "), 0, message);
        if self.tags.is_none() || self.refused_tags.is_empty() {
            return problem;
        }
        let tags: Vec<_> = self.refused_tags.iter().map(String::as_str).collect();
        problem.with_help(format!("the features have these tags: {}", tags.join(" ")))
    }
}

fn tag_expression(text: &str) -> Result<TagOperation, Problem> {
    let problem = |message| Problem::new(ProblemKind::Config, "--tags", 0, message);
    if text.len() > MAX_EXPRESSION_BYTES {
        return Err(problem(format!(
            "the expression is over the limit of {MAX_EXPRESSION_BYTES} bytes"
        )));
    }
    let help = "start each tag with `@` and join them with words, as in `@smoke or (@nightly and not @slow)`";
    let refuse =
        |why: &str| problem(format!("`{text}` is not a tag expression{why}")).with_help(help);
    let parsed = text.trim().parse().map_err(|_| refuse(""))?;
    // `@a, or @b` would ask for a tag that nothing has.
    match names(&parsed).into_iter().find_map(tag_flaw) {
        Some(why) => Err(refuse(&format!(": {why}"))),
        None => Ok(parsed),
    }
}

fn names(expression: &TagOperation) -> Vec<&str> {
    match expression {
        TagOperation::And(one, other) | TagOperation::Or(one, other) => {
            [names(one), names(other)].concat()
        }
        TagOperation::Not(one) => names(one),
        TagOperation::Tag(name) => vec![name],
    }
}

fn name_pattern(text: &str) -> Result<Regex, Problem> {
    Regex::new(text).map_err(|error| {
        let error = error.to_string();
        let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Problem::new(
            ProblemKind::Config,
            "--name",
            0,
            format!("`{text}` is not a regular expression: {why}"),
        )
    })
}
