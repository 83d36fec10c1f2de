//! Keeps `report --out` from overwriting another run's files.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::Deserialize;

use super::folder::REPORTS;
use crate::cluster::host::output::is_same_file;
use crate::model::history::{self, Millis, Run, RunInfo};
use crate::model::text::recorded_line;
use crate::run::vocabulary;

/// The part of a `result.json` that says which run it is of. A later version may judge the same
/// history differently, so verdicts are no part of it.
#[derive(Deserialize)]
struct Reported {
    started_ms: Millis,
    runs: Vec<RunInfo>,
    scenarios: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

/// Fails if `out` holds a history or reports that are not those of the runs in `dirs`.
pub fn expect_no_other_run(out: &Path, dirs: &[PathBuf]) -> Result<()> {
    let is_there = |name: &str| out.join(name).symlink_metadata().is_ok();
    let histories: Vec<_> = dirs.iter().map(|dir| dir.join(history::FILE)).collect();
    let held = if is_there(history::FILE) {
        if histories.iter().any(|own| is_copy(own, &out.join(history::FILE))) {
            return Ok(());
        }
        "another run's history".into()
    } else {
        let Some(report) = REPORTS.into_iter().find(|name| is_there(name)) else { return Ok(()) };
        match reported(out) {
            Some(reported) if reported.is_of(&histories)? => return Ok(()),
            Some(_) => "another run's reports".into(),
            None => format!("a {report} that is not known to be this run's"),
        }
    };
    bail!(
        "refusing to overwrite the reports in {}, which holds {held}; choose another folder with --out",
        out.display()
    )
}

fn is_copy(one: &Path, other: &Path) -> bool {
    let (Ok(first), Ok(second)) = (one.metadata(), other.metadata()) else { return false };
    let read = |path| std::fs::read(path).ok();
    is_same_file(&first, &second)
        || (first.len() == second.len() && read(one).is_some_and(|all| Some(all) == read(other)))
}

fn reported(dir: &Path) -> Option<Reported> {
    let text = std::fs::read_to_string(dir.join("result.json")).ok()?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()
}

impl Reported {
    /// Whether it was made from these histories, or from some of them before a late shard came in.
    fn is_of(&self, histories: &[PathBuf]) -> Result<bool> {
        let runs = histories
            .iter()
            .map(|path| Run::read(path, |text| vocabulary().kind_of(text)))
            .collect::<Result<Vec<_>, _>>()?;
        let key = |info: &RunInfo| (info.seed, info.shard, recorded_line(&info.command));
        let records = || runs.iter().flat_map(|run| &run.scenarios).map(|(record, _)| record);
        let names: std::collections::HashSet<_> = records().map(|one| &one.info.name).collect();
        Ok(runs.iter().any(|run| run.during.start == self.started_ms)
            && self.runs.iter().all(|info| runs.iter().any(|run| key(&run.info) == key(info)))
            && self.scenarios.iter().all(|one| names.contains(&one.name)))
    }
}
