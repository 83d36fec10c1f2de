//! `zonefall snapshot`

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};

use super::audit::Source;
use super::{CommandError, Exit, Outcome, init, print};
use crate::audit::snapshot::{self, Snapshot, list_all, read_all};
use crate::cluster::host::output;
use crate::plan;
use crate::run::vocabulary;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Where to save it [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub async fn run(Args { source, out }: Args) -> Outcome {
    if let Some(out) = &out {
        expect_no_input(out, &source).map_err(CommandError::bad_input)?;
    }
    let mut snapshot = Snapshot::default();
    let mut add = |object| snapshot.add(object);
    if source.files.is_empty() {
        let config = plan::load_config(source.config.as_deref(), vocabulary())
            .map_err(CommandError::bad_input)?;
        list_all(&source.connect(&config).await?.client, &mut add).await?;
    } else {
        read_all(&source.files, snapshot::DEFAULT_NAMESPACE, &mut add)
            .map_err(CommandError::bad_input)?;
    }
    if snapshot.is_empty() {
        return Err(CommandError::bad_input(anyhow!(
            "the input has no object of a kind that a snapshot keeps"
        )));
    }
    let text = snapshot.finish()?;
    match out {
        None => print(&text)?,
        Some(path) => output::write(&path, text).map_err(CommandError::bad_input)?,
    }
    Ok(Exit::Pass)
}

/// Fails if `out` is a file that the command reads. A snapshot drops most of what it is given.
fn expect_no_input(out: &Path, source: &Source) -> Result<()> {
    let Ok(existing) = out.metadata() else { return Ok(()) };
    let mut inputs = snapshot::find(&source.files)?;
    inputs.push(source.config.clone().unwrap_or_else(|| init::CONFIG.into()));
    inputs.extend(std::env::split_paths(&std::env::var_os("KUBECONFIG").unwrap_or_default()));
    inputs.extend(std::env::home_dir().map(|home| home.join(".kube/config")));
    for input in inputs {
        let metadata = if input.as_os_str() == "-" {
            std::io::stdin().as_fd().try_clone_to_owned().and_then(|fd| File::from(fd).metadata())
        } else {
            input.metadata()
        };
        if metadata.is_ok_and(|input| output::is_same_file(&input, &existing)) {
            bail!(
                "refusing to overwrite {}, which is an input; choose another file with --out",
                out.display()
            );
        }
    }
    Ok(())
}
