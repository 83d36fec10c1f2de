//! The wording and the grid that the reports of a search share.

use indexmap::{IndexMap, IndexSet};

use crate::model::judge::exploration::{Coverage, Exploration, Finding};
use crate::model::judge::words::list;
use crate::model::judge::{RunResult, Verdict};
use crate::model::text::count;

pub const UNTRIED: &str = "not tried";

/// `1 finding in 7 trials: 5 passed, 1 failed, 1 inconclusive; 31 not tried`
pub fn tally(all: &Exploration) -> String {
    let names = [
        (Verdict::Pass, "passed"),
        (Verdict::Fail, "failed"),
        (Verdict::Inconclusive, "inconclusive"),
    ];
    let parts = names.into_iter().filter_map(|(verdict, name)| {
        let number = all.trials.iter().filter(|trial| trial.verdict == verdict).count();
        (number > 0).then(|| format!("{number} {name}"))
    });
    let parts =
        if all.trials.is_empty() { String::new() } else { format!(": {}", list(parts, ", ")) };
    let (findings, trials) =
        (count(all.findings.len(), "finding"), count(all.trials.len(), "trial"));
    format!("{findings} in {trials}{parts}; {} {UNTRIED}", all.untried)
}

/// What a reader needs of a finding, as labels and values.
pub fn finding(finding: &Finding, run: &RunResult) -> Vec<(&'static str, String)> {
    let steps = run.scenarios.get(finding.scenario).into_iter().flat_map(|one| &one.steps);
    let mut failing =
        steps.filter(|step| step.verdict == Verdict::Fail && step.text == finding.cause.failed);
    let reason = run.scenarios.get(finding.scenario).and_then(|one| one.reason.as_deref());
    let seen = failing
        .next()
        .map(|step| step.detail.as_str())
        .or(reason)
        .and_then(|all| all.lines().next());
    let again = match (finding.reproduced, finding.of) {
        (_, 0) => "the search ended before it was played again".into(),
        (0, of) => format!("it did not repeat: 0 of {of} times"),
        (reproduced, of) => format!("it failed {reproduced} of {of} times"),
    };
    let trials = Vec::from_iter([finding.trial].into_iter().chain(finding.also.clone()));
    let strays = run.exploration.iter().flat_map(|all| &all.strays);
    let strays = strays
        .filter(|one| trials.contains(&one.trial))
        .map(|one| ("Also broke", format!("{}, once, when {}", one.failed, one.steps.join(", "))));
    let facts = [
        ("Promise", finding.promise.clone()),
        ("Fails", finding.cause.failed.clone()),
        ("Seen", seen.unwrap_or_default().into()),
        ("Again", again),
        ("From trial", list(&trials, ", ")),
        ("Feature", finding.feature.clone()),
    ];
    facts.into_iter().chain(strays).collect()
}

/// The worst verdict of a cell's trials, and the scenario that had it. `None` if it was not tried.
pub type Mark = Option<(Verdict, usize)>;

/// The faults of one promise, and a row for each victim. A fault that was not planned for it has no mark.
pub struct Grid<'a> {
    pub faults: IndexSet<&'a str>,
    pub rows: IndexMap<&'a str, IndexMap<&'a str, Mark>>,
}

pub fn grid<'a>(all: &'a Exploration, coverage: &'a Coverage) -> Grid<'a> {
    let mut grid = Grid { faults: IndexSet::new(), rows: IndexMap::new() };
    let tried = all.trials.iter().chain(&all.others).filter(|one| one.promise == coverage.promise);
    let tried =
        tried.filter_map(|one| Some((one.cell.as_ref()?, Some((one.verdict, one.scenario)))));
    for (cell, mark) in coverage.cells.iter().map(|cell| (cell, None)).chain(tried) {
        grid.faults.insert(&cell.fault);
        let known = grid.rows.entry(&cell.victim).or_default().entry(&cell.fault).or_default();
        *known = mark.max(*known);
    }
    grid
}

/// The grid in words: each victim, with its faults by what became of them.
pub fn coverage(all: &Exploration, coverage: &Coverage) -> Vec<(String, String)> {
    let row = |(victim, marks): (&str, IndexMap<&str, Mark>)| {
        let kinds = [Some(Verdict::Fail), Some(Verdict::Inconclusive), Some(Verdict::Pass), None];
        let parts = kinds.into_iter().filter_map(|kind| {
            let faults = marks.iter().filter(|(_, mark)| mark.map(|(verdict, _)| verdict) == kind);
            let faults: Vec<_> = faults.map(|(fault, _)| *fault).collect();
            let name = kind.map_or(UNTRIED.into(), |verdict| verdict.to_string());
            match faults.len() {
                0 => None,
                number if number == marks.len() && number > 1 => {
                    Some(format!("{name}: all {number} faults"))
                }
                _ => Some(format!("{name}: {}", faults.join(", "))),
            }
        });
        (victim.to_owned(), Vec::from_iter(parts).join("; "))
    };
    let rows = grid(all, coverage).rows.into_iter().map(row);
    let longer = all.trials_of(&coverage.promise).filter(|trial| trial.cell.is_none());
    let mut all: Vec<_> =
        rows.chain(longer.map(|one| (one.steps.join(", "), one.verdict.to_string()))).collect();
    all.extend(all.is_empty().then(|| ("every victim".into(), UNTRIED.into())));
    all
}
