//! From features and a config to the scenarios that will run, with no cluster.

use std::path::{Path, PathBuf};

use super::NoRoom;
use super::config::{self, Config};
use super::steps::{self, Scope, Step};
use crate::configuration::DEFAULT_FILE;
use crate::history::ScenarioInfo;
use crate::input::{Problem, ProblemKind};
use crate::planner;
pub use crate::planner::{Problems, Request};

/// All that a run needs to know. It has at least one scenario.
#[derive(Clone, Debug)]
pub struct Plan {
    pub config: Config,
    pub scenarios: Vec<Scenario>,
}

/// A scenario whose every step can run, and which checks something.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// For round 1.
    pub info: ScenarioInfo,
    /// One for each of `info.steps`.
    pub steps: Vec<Step>,
    /// From `@each-zone` or `@each-node`.
    pub each: Option<Scope>,
    /// The kind config that `@topology:NAME` names.
    pub topology: Option<PathBuf>,
}

/// Makes the plan, or reports every problem at once. A sentence, a kind of target or a key that
/// these types cannot hold is a problem.
pub fn load(request: &Request) -> Result<Plan, Problems> {
    let plan = planner::load(request)?;
    let config = convert(plan.config, request.config.as_deref())?;
    let scenarios = plan.scenarios.into_iter().map(scenario).collect::<Result<_, _>>()?;
    Ok(Plan { config, scenarios })
}

/// Reads the config alone. With no path and no `zonefall.yaml`, it is empty.
pub fn load_config(path: Option<&Path>) -> Result<Config, Problems> {
    convert(planner::load_config(path)?, path)
}

fn convert(inner: crate::configuration::Config, path: Option<&Path>) -> Result<Config, Problems> {
    let file = path.unwrap_or(Path::new(DEFAULT_FILE)).display().to_string();
    config::config(inner).map_err(|lack| problems(lack, ProblemKind::Config, &file, 0))
}

fn scenario(inner: planner::Scenario) -> Result<Scenario, Problems> {
    let planner::Scenario { info, steps, each, topology } = inner;
    let steps = steps.into_iter().zip(&info.steps).map(|(step, written)| {
        steps::step(step).ok_or_else(|| {
            let lack = NoRoom(format!("`{}`", written.text));
            problems(lack, ProblemKind::UndefinedStep, &info.file, written.line)
        })
    });
    let steps = steps.collect::<Result<_, _>>()?;
    Ok(Scenario { info, steps, each, topology })
}

fn problems(NoRoom(what): NoRoom, kind: ProblemKind, file: &str, line: usize) -> Problems {
    let problem = Problem::new(kind, file, line, format!("the Rust API has no type for {what}"));
    let mut problems = Problems::default();
    problems.add([problem.with_help("the `zonefall` program can check and run it")]);
    problems
}
