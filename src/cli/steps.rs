//! `zonefall steps`

use super::{Exit, Outcome, print};
use crate::plan::sentences;
use crate::run::vocabulary;

#[derive(clap::Args)]
pub struct Args {
    /// Print Markdown tables, as in the manual
    #[arg(long)]
    markdown: bool,
}

pub fn run(args: Args) -> Outcome {
    print(&if args.markdown {
        sentences::markdown(vocabulary())
    } else {
        sentences::text(vocabulary())
    })?;
    Ok(Exit::Pass)
}
