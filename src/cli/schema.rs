//! `zonefall schema`

use super::{Exit, Outcome, print};
use crate::config;

#[derive(clap::Args)]
pub struct Args {
    /// Print the keys as Markdown tables, as in the manual
    #[arg(long)]
    markdown: bool,
}

pub fn run(args: Args) -> Outcome {
    print(&if args.markdown { config::markdown() } else { config::json_schema() })?;
    Ok(Exit::Pass)
}
