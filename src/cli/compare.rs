//! `zonefall compare`

use std::path::PathBuf;
use std::time::Duration;

use super::{CommandError, Exit, Outcome, print};
use crate::history::Millis;
use crate::{judge, report};

#[derive(clap::Args)]
pub struct Args {
    /// The earlier run's folder, or its result.json
    old: PathBuf,
    /// The later run's
    new: PathBuf,
    /// A time has regressed when it has grown by more than this, and by more than a quarter
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = crate::input::duration)]
    tolerance: Duration,
}

pub fn run(args: Args) -> Outcome {
    let old = report::read_any_result(&args.old).map_err(CommandError::bad_input)?;
    let new = report::read_any_result(&args.new).map_err(CommandError::bad_input)?;
    let tolerance = args.tolerance.as_millis().try_into().unwrap_or(Millis::MAX);
    let differences = judge::compare(&old, &new, tolerance);
    print(&report::terminal::comparison(&differences))?;
    Ok(if differences.iter().any(|one| one.regression) { Exit::Failed } else { Exit::Pass })
}
