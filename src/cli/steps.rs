//! `zonefall steps`

use super::{Exit, Outcome, print};
use crate::sentences;

#[derive(clap::Args)]
pub struct Args {
    /// Print Markdown tables, as in the manual
    #[arg(long)]
    markdown: bool,
}

pub fn run(args: Args) -> Outcome {
    print(&if args.markdown { sentences::markdown() } else { sentences::text() })?;
    Ok(Exit::Pass)
}
