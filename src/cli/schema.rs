//! `zonefall schema`

use super::{Exit, Outcome, print};
use crate::configuration;

#[derive(clap::Args)]
pub struct Args {
    /// Print the keys as Markdown tables, as in the manual
    #[arg(long)]
    markdown: bool,
}

pub fn run(args: Args) -> Outcome {
    print(&if args.markdown { configuration::markdown() } else { configuration::json_schema() })?;
    Ok(Exit::Pass)
}
