//! `zonefall schema`

use super::{Exit, Outcome, print};
use crate::plan::config;
use crate::run::vocabulary;

#[derive(clap::Args)]
pub struct Args {
    /// Print the keys as Markdown tables, as in the manual
    #[arg(long)]
    markdown: bool,
}

pub fn run(args: Args) -> Outcome {
    let keys = &vocabulary().keys;
    print(&if args.markdown { config::markdown(keys) } else { config::json_schema(keys) })?;
    Ok(Exit::Pass)
}
