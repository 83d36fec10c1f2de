//! Arguments that the commands which work on a cluster share.

use std::path::PathBuf;

use crate::configuration::{Config, Values};
use crate::planner::{self, Problems};

/// Which cluster.
#[derive(clap::Args)]
pub struct Place {
    /// The config [default: zonefall.yaml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Use this kubeconfig context, and not the config's cluster
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl Place {
    pub fn load(&self) -> Result<Config, Problems> {
        planner::load_config(self.config.as_deref())
    }
}

/// What to deploy.
#[derive(clap::Args)]
pub struct Overrides {
    /// A Helm value for every release; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = value)]
    set: Vec<(String, String)>,
    /// Deploy the stack even on a cluster that zonefall did not create
    #[arg(long)]
    pub deploy: bool,
}

impl Overrides {
    pub fn values(&self) -> Values {
        self.set.iter().cloned().collect()
    }
}

fn value(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}
