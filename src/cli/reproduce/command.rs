//! `zonefall reproduce`

use std::path::PathBuf;

use super::Scope;
use crate::audit::snapshot;
use crate::cli::audit::Hints;
use crate::cli::{CommandError, Exit, Outcome, init, reproduce};
use crate::cluster::host::progress;
use crate::cluster::spec::ObjectName;
use crate::model::text;
use crate::plan;
use crate::run::vocabulary;

#[derive(clap::Args)]
pub struct Args {
    /// What `zonefall snapshot` or `kubectl get` saved; - is standard input
    snapshot: PathBuf,
    /// The folder to write, which must not hold a replay already
    #[arg(long, value_name = "DIR", default_value = "replay")]
    out: PathBuf,
    /// Only this workload
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = ObjectName::parse)]
    workload: Vec<ObjectName>,
    /// Only the workloads of this namespace
    #[arg(long, value_name = "NAME")]
    namespace: Vec<String>,
    /// How many nodes may hold pods; up to three spare nodes are added
    #[arg(long, value_name = "N", default_value_t = 6)]
    max_nodes: u16,
    /// The stand-ins' image, which must have python3
    #[arg(long, default_value = "python:3.13-slim")]
    image: String,
    /// The config, for its zone label and stores [default: zonefall.yaml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    hints: Hints,
}

pub fn run(args: Args) -> Outcome {
    let config =
        plan::load_config(args.config.as_deref(), vocabulary()).map_err(CommandError::bad_input)?;
    let cluster = snapshot::load(&[args.snapshot], None).map_err(CommandError::bad_input)?;
    let options = args.hints.options(&config, &cluster)?;
    let scope = Scope {
        workloads: args.workload,
        namespaces: args.namespace,
        max_nodes: args.max_nodes.into(),
        image: args.image,
    };
    let replay = reproduce::plan(&cluster, &options, &scope).map_err(CommandError::bad_input)?;
    let files = replay.files.into_iter().map(|(name, text)| (name.into(), text.into()));
    init::write(&args.out, &files.collect())?;
    for note in &replay.notes {
        progress::say(&text::line(note));
    }
    progress::say(&format!("to replay it, run `zonefall run` in {}", args.out.display()));
    Ok(Exit::Pass)
}
