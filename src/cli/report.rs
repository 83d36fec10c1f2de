//! `zonefall report`

use std::path::PathBuf;

use anyhow::anyhow;

use super::{CommandError, Exit, Outcome, occupied, print, shard_mark};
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
    print(&terminal::replay(&result))?;
    Ok(result.ending().into())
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
