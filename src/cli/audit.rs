//! `zonefall audit`

use std::path::PathBuf;

use anyhow::anyhow;

use super::{CommandError, Exit, Outcome, print};
use crate::audit::{self, Cluster, Departure, Finding, Focus, Options, Rule, Severity, snapshot};
use crate::cluster::host::progress;
use crate::cluster::spec::ObjectName;
use crate::faults::Testbed;
use crate::plan;
use crate::plan::config::Config;
use crate::run::stores::{Members, StoreClient, with_client};
use crate::run::vocabulary;

#[derive(clap::Args)]
pub struct Args {
    /// Only there to point at -f
    #[arg(hide = true, value_name = "FILE", value_parser = takes_a_flag)]
    _stray: Option<String>,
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
    /// Report only on this namespace; the first is also that of manifests that name none
    #[arg(short, long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Vec<String>,
    /// A file of accepted findings, each with a rule, an object and a reason
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// The least severity that makes the exit code 1
    #[arg(long, value_enum, value_name = "SEVERITY", default_value_t = FailOn::Error)]
    fail_on: FailOn,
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
    /// A workload that needs a majority of its members
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = ObjectName::parse)]
    quorum: Vec<ObjectName>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum FailOn {
    Warning,
    Error,
}

fn takes_a_flag(path: &str) -> Result<String, String> {
    Err(format!("to audit a file or a folder, write `-f {path}`"))
}

impl Source {
    pub async fn connect(&self, config: &Config) -> anyhow::Result<crate::cluster::Cluster> {
        crate::cluster::connect(config, self.context.as_deref()).await
    }
}

impl Hints {
    pub fn options(self, config: &Config, cluster: &Cluster) -> Result<Options, CommandError> {
        let is_absent = |name: &&ObjectName| {
            cluster.replicated().all(|(_, one)| one.meta.key() != (&name.namespace, &name.name))
        };
        if let Some(name) = self.quorum.iter().find(is_absent) {
            return Err(CommandError::bad_input(anyhow!(
                "--quorum {name}: there is no such StatefulSet, or other workload"
            )));
        }
        let given = Options::of(config);
        let zone_label = self.zone_label.unwrap_or(given.zone_label);
        Ok(Options { zone_label, quorums: self.quorum, ..given })
    }
}

pub async fn run(args: Args) -> Outcome {
    let Args {
        source, hints, loss, stores, namespace: namespaces, baseline, fail_on, format, ..
    } = args;
    let baseline = baseline.as_deref().map(snapshot::baseline).transpose();
    let baseline = baseline.map_err(CommandError::bad_input)?.unwrap_or_default();
    let config = plan::load_config(source.config.as_deref(), vocabulary())
        .map_err(CommandError::bad_input)?;
    let (mut skipped, mut except) = (Vec::new(), &[][..]);
    let (cluster, stores) = if source.files.is_empty() {
        let live = source.connect(&config).await?;
        let members = Members { cluster: &live, config: &config };
        let may_ask = stores || live.kind.is_some();
        if live.kind.is_some() {
            except = &crate::cluster::NOT_THE_STACK;
        }
        if may_ask {
            skipped = members.out_of_reach().await?;
        }
        let ask = may_ask && !members.stores().await?.is_empty();
        let bed = Testbed::real(live.clone(), config.clone());
        let stores =
            if ask { Some(with_client(&bed, StoreClient::for_audit).await?) } else { None };
        (snapshot::live(&live.client).await?, stores)
    } else {
        let topology = config.cluster.kind.as_deref();
        let namespace = namespaces.first().map_or(snapshot::DEFAULT_NAMESPACE, String::as_str);
        let loaded = snapshot::load_into(namespace, &source.files, topology);
        (loaded.map_err(CommandError::bad_input)?, None)
    };
    if cluster.is_empty() {
        return Err(CommandError::bad_input(anyhow!("the cluster has no workload to audit")));
    }
    if let Some(name) = namespaces.iter().find(|name| !cluster.has_work_in(name)) {
        return Err(CommandError::bad_input(anyhow!(
            "--namespace {name}: there is no workload in it"
        )));
    }
    let focus = Focus { namespaces, except, baseline };
    let options = Options { departure: loss, ..hints.options(&config, &cluster)? };
    let mut report = audit::run_on(&focus, &cluster, &options, stores.as_ref());
    print(&match format {
        Format::Text => report.text(),
        Format::Json => report.json()?,
        Format::Sarif => {
            report.make_paths_relative(&std::env::current_dir()?);
            report.sarif()?
        }
    })?;
    for reason in &skipped {
        progress::say(&format!("warning: {reason}"));
    }
    let judged = cluster.workloads.iter().any(|one| focus.has(&one.id) && !one.placeholder);
    if !judged {
        progress::say("warning: nothing was judged; audit the running cluster, which has the pods");
    }
    let passes = |one: &Finding| one.severity == Severity::Warning && fail_on == FailOn::Error;
    let is_whole =
        skipped.is_empty() && report.findings.iter().all(|one| one.rule != Rule::Unjudged);
    Ok(match (report.findings.iter().all(passes), judged && is_whole) {
        (false, _) => Exit::Failed,
        (true, false) => Exit::Inconclusive,
        (true, true) => Exit::Pass,
    })
}
