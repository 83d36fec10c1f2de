//! `zonefall audit`

use std::path::PathBuf;

use anyhow::anyhow;

use super::{CommandError, Exit, Outcome, print};
use crate::audit::{self, Cluster, Departure, Options};
use crate::configuration::{Config, ObjectName};
use crate::host::progress;
use crate::runner::members::Members;
use crate::runner::site::with_agent;
use crate::{planner, snapshot};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    hints: Hints,
    /// How the nodes of a predicted loss go
    #[arg(long, value_enum, default_value_t)]
    loss: Departure,
    /// Start an agent to ask the stores, even on a cluster that zonefall did not create
    #[arg(long, conflicts_with = "files")]
    stores: bool,
    /// How to report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

/// Where a cluster's objects come from.
#[derive(clap::Args)]
pub struct Source {
    /// A snapshot, kubectl's output, manifests, or a folder of them; - is standard input
    #[arg(short = 'f', long = "file", value_name = "FILE", conflicts_with = "context")]
    pub files: Vec<PathBuf>,
    /// The kubeconfig context to read [default: the config's cluster]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The config [default: zonefall.yaml, if there is one]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

/// What the objects don't say of themselves.
#[derive(clap::Args)]
pub struct Hints {
    /// The node label that makes a zone [default: the config's, or topology.kubernetes.io/zone]
    #[arg(long, value_name = "LABEL")]
    zone_label: Option<String>,
    /// A StatefulSet that needs a majority of its members
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = ObjectName::parse)]
    quorum: Vec<ObjectName>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

impl Source {
    pub async fn connect(&self, config: &Config) -> anyhow::Result<crate::cluster::Cluster> {
        crate::cluster::connect(config, self.context.as_deref()).await
    }
}

impl Hints {
    pub fn options(self, config: &Config, cluster: &Cluster) -> Result<Options, CommandError> {
        if let Some(name) = self.quorum.iter().find(|name| !cluster.has_stateful_set(name)) {
            return Err(CommandError::bad_input(anyhow!(
                "--quorum {name}: there is no such StatefulSet"
            )));
        }
        let given = Options::of(config);
        let zone_label = self.zone_label.unwrap_or(given.zone_label);
        Ok(Options { zone_label, quorums: self.quorum, ..given })
    }
}

pub async fn run(Args { source, hints, loss, stores, format }: Args) -> Outcome {
    let config = planner::load_config(source.config.as_deref()).map_err(CommandError::bad_input)?;
    let mut skipped = Vec::new();
    let (cluster, stores) = if source.files.is_empty() {
        let live = source.connect(&config).await?;
        let members = Members { cluster: &live, config: &config };
        let may_ask = stores || live.kind.is_some();
        if may_ask {
            skipped = members.out_of_reach().await?;
        }
        let ask = may_ask && !members.stores().await?.is_empty();
        let answers = async |agent: &_| members.for_audit(agent, &Default::default()).await;
        let stores = if ask { Some(with_agent(&live, &config, answers).await?) } else { None };
        (snapshot::live(&live.client).await?, stores)
    } else {
        let topology = config.cluster.kind.as_deref();
        (snapshot::load(&source.files, topology).map_err(CommandError::bad_input)?, None)
    };
    if !cluster.has_workloads() {
        return Err(CommandError::bad_input(anyhow!("the cluster has no workload to audit")));
    }
    let options = Options { departure: loss, ..hints.options(&config, &cluster)? };
    let report = audit::run(&cluster, &options, stores.as_ref());
    print(&match format {
        Format::Text => report.text(),
        Format::Json => report.json()?,
        Format::Sarif => report.sarif()?,
    })?;
    for reason in &skipped {
        progress::say(&format!("warning: {reason}"));
    }
    Ok(match (report.errors().is_empty(), skipped.is_empty()) {
        (false, _) => Exit::Failed,
        (true, false) => Exit::Inconclusive,
        (true, true) => Exit::Pass,
    })
}
