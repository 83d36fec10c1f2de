//! `zonefall snapshot`

use std::path::PathBuf;

use anyhow::{Context, anyhow};

use super::audit::Source;
use super::{Exit, Outcome, Stop, print};
use crate::plan;
use crate::snapshot::{Snapshot, list_all, read_all};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Where to save it [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub async fn run(Args { source, out }: Args) -> Outcome {
    let mut snapshot = Snapshot::default();
    let mut add = |object| snapshot.add(object);
    if source.files.is_empty() {
        let config = plan::load_config(source.config.as_deref()).map_err(Stop::bad_input)?;
        list_all(&source.connect(&config).await?.client, &mut add).await?;
    } else {
        read_all(&source.files, &mut add).map_err(Stop::bad_input)?;
    }
    if snapshot.is_empty() {
        return Err(Stop::bad_input(anyhow!(
            "the input has no object of a kind that a snapshot keeps"
        )));
    }
    let text = snapshot.finish()?;
    match out {
        None => print(&text)?,
        Some(path) => std::fs::write(&path, text)
            .with_context(|| format!("could not write {}", path.display()))
            .map_err(Stop::bad_input)?,
    }
    Ok(Exit::Pass)
}
