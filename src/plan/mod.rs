//! From features and a config to the scenarios that will run, with no cluster.

pub mod config;
pub mod faults;
mod feature;
mod files;
mod filter;
pub mod input;
mod names;
mod order;
mod scenario;
pub mod sentences;
mod tags;
pub mod targets;
mod unjudged;

use std::path::{Path, PathBuf};

use regex::Regex;
use serde::Serialize;

use crate::model::history::ScenarioInfo;
use crate::model::text::without_logins;
use config::{Config, DEFAULT_FILE};
use filter::Filter;
use input::{Problem, ProblemKind, Source};
use sentences::{Scope, Step};

pub use input::Problems;
pub use names::Names;
pub use order::EarlierSteps;
pub use sentences::Vocabulary;
pub use tags::fault_names;

/// What the command line asks for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Features, or folders of them. Empty: `features/`.
    pub paths: Vec<PathBuf>,
    /// Default: `zonefall.yaml`, or an empty config if there is no such file.
    pub config: Option<PathBuf>,
    /// A tag expression that selects scenarios.
    pub tags: Option<String>,
    /// A regular expression that selects scenarios by name.
    pub name: Option<String>,
    /// The command line names a cluster, in the place of the config's.
    pub has_context: bool,
}

/// All that a run needs to know. It has at least one scenario.
#[derive(Clone, Debug)]
pub struct Plan {
    pub config: Config,
    pub scenarios: Vec<Scenario>,
}

/// A scenario whose every step can run, and which checks something.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// Describes round 1 of the scenario.
    pub info: ScenarioInfo,
    /// One for each of `info.steps`.
    pub steps: Vec<Step>,
    /// From `@each-zone` or `@each-node`.
    pub each: Option<Scope>,
    /// The kind config that `@topology:NAME` names.
    pub topology: Option<PathBuf>,
    /// With `each`, the `--name` that picks among its zones or nodes.
    pub only: Option<Regex>,
}

/// What `check` reports.
#[derive(Default, Serialize)]
pub(crate) struct Review {
    pub problems: Problems,
    /// The selected scenarios of every file that parses, whether or not they can run.
    pub scenarios: Vec<Listed>,
    /// What can run, but may not be what was meant.
    pub warnings: Vec<String>,
}

/// A scenario as its file spells it.
#[derive(Serialize)]
pub(crate) struct Listed {
    file: String,
    name: String,
    steps: Vec<String>,
}

/// Makes the plan, or reports every problem at once.
pub fn load(request: &Request, vocabulary: &'static Vocabulary) -> Result<Plan, Problems> {
    let (plan, review) = examine(request, vocabulary);
    if review.problems.is_empty() { Ok(plan) } else { Err(review.problems) }
}

/// Reads the config alone. With no path and no `zonefall.yaml`, it is empty.
pub fn load_config(
    path: Option<&Path>,
    vocabulary: &'static Vocabulary,
) -> Result<Config, Problems> {
    let mut problems = Problems::default();
    let known = read_config(path, vocabulary, &mut problems);
    if problems.is_empty() { Ok(known.config) } else { Err(problems) }
}

/// Finds the same problems as [`load`], but lists the scenarios even if there are problems.
pub(crate) fn review(request: &Request, vocabulary: &'static Vocabulary) -> Review {
    examine(request, vocabulary).1
}

fn read_config(
    path: Option<&Path>,
    vocabulary: &'static Vocabulary,
    problems: &mut Problems,
) -> Names {
    let default = Path::new(DEFAULT_FILE);
    let absent = path.is_none() && default.symlink_metadata().is_err();
    let empty = || Source::new(DEFAULT_FILE, "");
    let source = if absent {
        Ok(empty())
    } else {
        Source::read(path.unwrap_or(default), ProblemKind::Config)
    };
    let source = source.unwrap_or_else(|problem| {
        problems.add([problem]);
        empty()
    });
    let (config, found) = config::read(&source, vocabulary);
    problems.add(found);
    Names { vocabulary, config, absent, broken: (!problems.is_empty()).then_some(source.text) }
}

/// A `--name` that matches no scenario may match the zone or node that `@each-…` adds to one's name.
fn examine(request: &Request, vocabulary: &'static Vocabulary) -> (Plan, Review) {
    let first = select(request, vocabulary, false);
    let second = (first.0.scenarios.is_empty() && request.name.is_some())
        .then(|| select(request, vocabulary, true));
    second.unwrap_or(first)
}

fn select(request: &Request, vocabulary: &'static Vocabulary, by_place: bool) -> (Plan, Review) {
    let mut review = Review::default();
    let known = read_config(request.config.as_deref(), vocabulary, &mut review.problems);
    let mut filter = Filter::new(request, &mut review.problems);
    if by_place {
        filter.match_places(&known.config);
    }
    let mut scenarios = Vec::new();
    let mut all_read = true;
    for path in files::features(&request.paths, &mut review.problems) {
        let mut found = Vec::new();
        let source =
            Source::read(&path, ProblemKind::Syntax).map_err(|problem| found.push(problem)).ok();
        let feature = source.as_ref().and_then(|source| {
            feature::read(source, &|text| sentences::likeness(vocabulary, text), &mut found)
        });
        all_read &= feature.is_some();
        if let Some((source, feature)) = source.zip(feature) {
            let mut reader =
                scenario::Reader::new(vocabulary, &source, &feature.name, review.problems.len());
            for written in &feature.scenarios {
                // A filtered-out scenario must still parse, but its names may belong to another config.
                let selected = filter.selects(written);
                let scenario = reader.read(written, selected.then_some(&known));
                if selected {
                    let steps =
                        written.steps.iter().map(|step| without_logins(&step.text)).collect();
                    let (file, name) = (source.name.clone(), written.name.clone());
                    review.scenarios.push(Listed { file, name, steps });
                    scenarios.push(Scenario { only: filter.of_places(), ..scenario });
                }
            }
            found.extend(reader.problems);
        }
        review.problems.add(found);
    }
    if scenarios.is_empty() && (review.problems.is_empty() || all_read && filter.has_refused()) {
        review.problems.add([filter.selected_nothing()]);
    }
    if review.problems.is_empty() {
        review.warnings = scenarios.iter().flat_map(unjudged::warnings).collect();
    }
    (Plan { config: known.config, scenarios }, review)
}

/// A problem with a step, which does not know its file and line yet.
pub struct StepProblem {
    kind: ProblemKind,
    /// What to point at. Empty: the whole sentence.
    part: String,
    message: String,
    help: Option<String>,
}

impl StepProblem {
    fn new(kind: ProblemKind, message: impl Into<String>) -> Self {
        Self { kind, part: String::new(), message: message.into(), help: None }
    }

    fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    fn pointing_at(self, part: impl Into<String>) -> Self {
        Self { part: part.into(), ..self }
    }

    fn locate(self, source: &Source, line: usize, sentence: &str) -> Problem {
        let part = if self.part.is_empty() { sentence } else { &self.part };
        let problem = source.problem(self.kind, line, part, self.message);
        self.help.into_iter().fold(problem, Problem::with_help)
    }
}
