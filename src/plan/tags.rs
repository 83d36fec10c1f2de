//! The tags that mean something to zonefall.

use std::path::{Path, PathBuf};

use super::StepProblem;
use super::faults::{self, FaultType};
use super::feature::Tag;
use super::input::{ProblemKind, did_you_mean, hint, typos};
use super::names::Names;
use super::sentences::Scope;

const TOPOLOGY: &str = "topology";
const FAULTS: &str = "faults";

/// What a scenario's tags ask for.
#[derive(Default)]
pub struct Tags<'a> {
    pub each: Option<Scope>,
    topology_name: Option<&'a str>,
    pub topology: Option<PathBuf>,
}

impl<'a> Tags<'a> {
    /// Records a tag. A topology's file is looked up only if there is a config.
    pub fn add(&mut self, tag: &'a Tag, known: Option<&Names>) -> Result<(), StepProblem> {
        let scope = match &*tag.name {
            "each-zone" => Scope::Zone,
            "each-node" => Scope::Node,
            "known-failure" => return Ok(()),
            other => {
                return match other.split_once(':') {
                    Some((TOPOLOGY, name)) if !name.is_empty() => self.topology(name, known),
                    _ => misspelt(other, known),
                };
            }
        };
        match self.each.replace(scope) {
            Some(other) if other != scope => Err(StepProblem::new(
                ProblemKind::Syntax,
                "a scenario cannot have both `@each-zone` and `@each-node`",
            )),
            _ => Ok(()),
        }
    }

    fn topology(&mut self, name: &'a str, known: Option<&Names>) -> Result<(), StepProblem> {
        if let Some(other) = self.topology_name.replace(name).filter(|other| *other != name) {
            return Err(StepProblem::new(
                ProblemKind::Syntax,
                format!("the scenario has `@topology:{other}` already"),
            ));
        }
        let Some(known) = known else { return Ok(()) };
        let Some(folder) = topologies(known) else {
            let problem = StepProblem::new(
                ProblemKind::Config,
                "a topology needs `cluster.kind` in the config",
            );
            let help = format!("to leave it out, add `--tags 'not @topology:{name}'`");
            return if known.broken.is_some() { Ok(()) } else { Err(problem.with_help(help)) };
        };
        let path = file(folder, name);
        if !path.is_file() {
            let files = folder.read_dir().into_iter().flatten().flatten();
            let mut files: Vec<_> = files.flat_map(|file| file.file_name().into_string()).collect();
            files.sort();
            let help = hint(name, files.iter().filter_map(|file| file.strip_suffix(".yaml")));
            return Err(StepProblem::new(
                ProblemKind::Config,
                format!("`{}` does not exist", path.display()),
            )
            .with_help(help));
        }
        self.topology = Some(path);
        Ok(())
    }
}

/// The names in a tag such as `@faults:killed,drained`. Any other tag has none.
pub fn fault_names(tag: &str) -> impl Iterator<Item = &str> {
    let names = tag.split_once(':').filter(|(head, _)| *head == FAULTS);
    names.into_iter().flat_map(|(_, names)| names.split(','))
}

/// Checks `@faults:` on a scenario with a hole. On other scenarios zonefall ignores that tag.
pub fn of_a_promise(all: &[&'static FaultType], tag: &str) -> Result<(), StepProblem> {
    let problem = |message| StepProblem::new(ProblemKind::Syntax, message);
    match tag.split_once([':', '=', '(']) {
        Some((head, names)) if typos(head, FAULTS) <= 1 && fault_names(tag).next().is_none() => {
            let meant = format!("@{FAULTS}:{}", names.trim_end_matches(')'));
            Err(problem(format!("`@{tag}` would have no effect")).with_help(did_you_mean(&meant)))
        }
        _ => fault_names(tag)
            .try_for_each(|name| faults::named(all, name).map(drop))
            .map_err(problem),
    }
}

/// The folder of kind configs.
fn topologies(known: &Names) -> Option<&Path> {
    known.config.cluster.kind.as_ref()?.parent()
}

fn file(folder: &Path, topology: &str) -> PathBuf {
    folder.join(format!("{topology}.yaml"))
}

/// Rejects a tag that looks like a typo of a built-in tag. Any other tag is allowed.
fn misspelt(tag: &str, known: Option<&Names>) -> Result<(), StepProblem> {
    let ours = ["each-zone", "each-node", "known-failure"].map(|meant| (typos(tag, meant), meant));
    let (head, name) = tag.split_once([':', '=', '-', '_', '(', '.', '/']).unwrap_or((tag, ""));
    // `@topology-spread` is an ordinary tag, unless there is a topology named `spread`.
    let names_one = tag[head.len()..].starts_with([':', '=', '('])
        || known.and_then(topologies).is_some_and(|folder| file(folder, name).is_file());
    let meant = match ours.into_iter().min() {
        Some((..=2, meant)) => meant.into(),
        _ if typos(head, TOPOLOGY) <= 2 && names_one => {
            let name = Some(name.trim_end_matches(')')).filter(|name| !name.is_empty());
            format!("{TOPOLOGY}:{}", name.unwrap_or("NAME"))
        }
        _ => return Ok(()),
    };
    let problem = StepProblem::new(ProblemKind::Syntax, format!("`@{tag}` would have no effect"));
    Err(problem.with_help(did_you_mean(&format!("@{meant}"))))
}
