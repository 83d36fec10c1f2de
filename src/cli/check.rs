//! `zonefall check`

use std::path::PathBuf;

use super::{CommandError, Exit, Format, Outcome, print};
use crate::model::text::count;
use crate::plan::{self, Request};
use crate::run::vocabulary;

#[derive(clap::Args)]
pub struct Args {
    /// Features, or folders of them [default: features]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The config [default: zonefall.yaml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Only scenarios with these tags, such as '@smoke and not @slow'
    #[arg(long, value_name = "EXPR")]
    tags: Option<String>,
    /// Only scenarios whose name matches
    #[arg(long, value_name = "REGEX")]
    name: Option<String>,
    /// How to report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

pub fn run(Args { paths, config, tags, name, format }: Args) -> Outcome {
    let review =
        plan::review(&Request { paths, config, tags, name, has_context: false }, vocabulary());
    if format == Format::Json {
        print(&(serde_json::to_string_pretty(&review)? + "\n"))?;
        return Ok(if review.problems.is_empty() { Exit::Pass } else { Exit::BadInput });
    }
    if !review.problems.is_empty() {
        return Err(CommandError::bad_input(review.problems));
    }
    for warning in &review.warnings {
        eprintln!("warning: {}", crate::model::text::line(warning));
    }
    print(&format!("{}, no problems\n", count(review.scenarios.len(), "scenario")))?;
    Ok(Exit::Pass)
}
