//! `zonefall compare`

use std::path::PathBuf;
use std::time::Duration;

use super::{CommandError, Exit, Outcome, print};
use crate::model::history::Millis;
use crate::model::judge;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// The earlier run's folder, or its result.json
    old: PathBuf,
    /// The later run's
    new: PathBuf,
    /// The least growth of a time that counts [default: 1s with enough rounds to rank, or else 9s]
    #[arg(long, value_name = "DURATION", value_parser = crate::plan::input::duration)]
    tolerance: Option<Duration>,
}

pub fn run(args: Args) -> Outcome {
    let old = report::read_result(&args.old).map_err(CommandError::bad_input)?;
    let new = report::read_result(&args.new).map_err(CommandError::bad_input)?;
    let tolerance = args.tolerance.map(|least| least.as_millis().try_into().unwrap_or(Millis::MAX));
    let differences = judge::compare(&old, &new, tolerance);
    print(&report::terminal::comparison(&differences))?;
    Ok(if differences.iter().any(|one| one.regression) { Exit::Failed } else { Exit::Pass })
}
