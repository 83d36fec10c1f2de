//! A run's result, for people and for programs.

mod cucumber;
mod html;
mod junit;
mod markdown;
mod phrases;
mod search;
pub mod terminal;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::cluster::host::output;
use crate::model::history::{self, Explored, Run};
use crate::model::judge::{self, RunResult};
use crate::plan::Vocabulary;

/// The result's name in a run's folder.
const RESULT: &str = "result.json";

/// Histories and what the judges made of them, ready to be written.
pub struct Reports {
    runs: Vec<Run>,
    result: RunResult,
}

/// Judges the history in a run's folder, and writes every report beside it.
pub fn rewrite(dir: &Path, vocabulary: &Vocabulary) -> anyhow::Result<RunResult> {
    Reports::of(dir, vocabulary)?.write(dir)
}

/// Reads a `result.json`, given the file or the folder that it is in.
pub fn read_result(path: &Path) -> anyhow::Result<RunResult> {
    #[derive(serde::Deserialize)]
    struct Head {
        format: u64,
        #[serde(rename = "scenarios")]
        _scenarios: serde::de::IgnoredAny,
    }
    let path = if path.is_dir() { path.join(RESULT) } else { path.to_owned() };
    let name = path.display();
    let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {name}"))?;
    let text = text.trim_start_matches('\u{feff}');
    let malformed = || format!("{name} is not a zonefall result");
    let Head { format, .. } = serde_json::from_str(text).with_context(malformed)?;
    let ours = u64::from(history::FORMAT);
    ensure!(format == ours, "{name} has format {format}; this zonefall reads format {ours}");
    serde_json::from_str(text).with_context(malformed)
}

impl Reports {
    /// Judges the history in a run's folder.
    pub fn of(dir: &Path, vocabulary: &Vocabulary) -> anyhow::Result<Self> {
        let run = Run::read(&dir.join(history::FILE), |text| vocabulary.kind_of(text))?;
        Ok(Self { result: judge::run(&run), runs: vec![run] })
    }

    /// Judges the histories of a run's shards together, in whatever order they are given.
    pub fn merged(dirs: &[PathBuf], vocabulary: &Vocabulary) -> anyhow::Result<Self> {
        let read =
            |dir: &PathBuf| Run::read(&dir.join(history::FILE), |text| vocabulary.kind_of(text));
        let mut shards =
            dirs.iter().map(|dir| Ok((dir, read(dir)?))).collect::<anyhow::Result<Vec<_>>>()?;
        shards.sort_by_key(|(_, run)| run.info.shard);
        for (dir, run) in &mut shards {
            // Evidence and features stay where they are, which is no longer beside the reports.
            let ends = run.scenarios.iter_mut().filter_map(|(record, _)| record.ended.as_mut());
            for folder in ends.filter_map(|ended| ended.evidence.as_mut()) {
                *folder = dir.join(&*folder).display().to_string();
            }
            for note in run.scenarios.iter_mut().flat_map(|(record, _)| &mut record.explored) {
                if let Explored::Found { feature, .. } | Explored::Again { feature } = note {
                    *feature = dir.join(&*feature).display().to_string();
                }
            }
        }
        let (dirs, runs): (Vec<_>, Vec<_>) = shards.into_iter().unzip();
        let result = judge::merge(&runs).map_err(|error| {
            anyhow::anyhow!("cannot merge {}: {error}", dirs[error.run].display())
        })?;
        Ok(Self { runs, result })
    }

    /// Writes every report into this folder.
    pub fn write(self, dir: &Path) -> anyhow::Result<RunResult> {
        let Self { runs, result } = self;
        let records: Vec<_> =
            runs.iter().flat_map(|run| &run.scenarios).map(|(record, _)| record).collect();
        let mut files = vec![
            (RESULT, serde_json::to_string_pretty(&result)? + "\n"),
            ("junit.xml", junit::render(&result)?),
            ("cucumber.json", format!("{:#}\n", cucumber::render(&result))),
            ("summary.md", markdown::render(&result)),
            ("report.html", html::render(&result, &records)),
        ];
        if let Some(exploration) = &result.exploration {
            files.push(("explore.json", serde_json::to_string_pretty(exploration)? + "\n"));
        }
        std::fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        output::write_all(&Vec::from_iter(
            files.into_iter().map(|(name, text)| (dir.join(name), text)),
        ))?;
        Ok(result)
    }
}
