//! `zonefall report`

use std::path::{Path, PathBuf};

use anyhow::anyhow;

use super::folder::REPORTS;
use super::{CommandError, Exit, Outcome, detail, occupied, print, shard_mark};
use crate::cluster::error::BadInput;
use crate::model::history::FILE;
use crate::model::judge::Ending;
use crate::report::{Reports, terminal};
use crate::run::vocabulary;

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder, or the folder of each of its shards
    #[arg(required = true, value_name = "RUN_DIR")]
    dirs: Vec<PathBuf>,
    /// Merge the shards into this folder, which must hold no other run [default: rewrite the run's own]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(Args { dirs, out }: Args) -> Outcome {
    let dirs: Vec<_> = dirs.into_iter().map(folder_of).collect::<Result<_, _>>()?;
    let (reports, out) = match (&out, &dirs[..]) {
        (Some(out), _) => (Reports::merged(&dirs, vocabulary()), out),
        (None, [dir]) => (Reports::of(dir, vocabulary()), dir),
        (None, _) => {
            return Err(CommandError::bad_input(anyhow!("merging shards needs --out DIR")));
        }
    };
    let reports = reports.map_err(CommandError::bad_input)?;
    shard_mark::expect_same(&dirs).map_err(CommandError::bad_input)?;
    occupied::expect_no_other_run(out, &dirs).map_err(CommandError::bad_input)?;
    let result = reports.write(out)?;
    print(&terminal::replay(&result, detail()))?;
    Ok(result.ending().into())
}

/// A run's history or one of its reports stands for its folder.
fn folder_of(path: PathBuf) -> Result<PathBuf, BadInput> {
    if !path.is_file() {
        Ok(path)
    } else if REPORTS.iter().chain([&FILE]).any(|name| path.ends_with(name)) {
        Ok(path.parent().filter(|dir| *dir != Path::new("")).unwrap_or(Path::new(".")).into())
    } else {
        Err(BadInput(format!(
            "{} is a file; give the folder that holds a run's {FILE}",
            path.display()
        )))
    }
}

impl From<Ending> for Exit {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Pass => Self::Pass,
            Ending::Fail => Self::Failed,
            Ending::BadInput => Self::BadInput,
            Ending::Inconclusive => Self::Inconclusive,
            Ending::Broken => Self::Broken,
            Ending::Interrupted => Self::Interrupted,
        }
    }
}
