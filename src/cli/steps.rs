//! `zonefall steps`

use super::{Exit, Outcome, print};
use crate::steps;

#[derive(clap::Args)]
pub struct Args {
    /// Print Markdown tables, as in the manual
    #[arg(long)]
    markdown: bool,
}

pub fn run(args: Args) -> Outcome {
    print(&if args.markdown { steps::markdown() } else { steps::text() })?;
    Ok(Exit::Pass)
}
