//! Arguments that the commands which work on a cluster share.

use std::ffi::OsStr;
use std::path::PathBuf;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;

use crate::cluster::host::secret;
use crate::cluster::spec::Values;
use crate::model::text::LEFT_OUT;
use crate::plan::config::Config;
use crate::plan::{self, Problems};
use crate::run::vocabulary;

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
        plan::load_config(self.config.as_deref(), vocabulary())
    }
}

/// What to deploy.
#[derive(clap::Args)]
pub struct Overrides {
    /// A Helm value for every release; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = Setting)]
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

/// Reads `KEY=VALUE`, and makes the value a known secret. clap's own errors would quote it.
#[derive(Clone)]
struct Setting;

impl TypedValueParser for Setting {
    type Value = (String, String);

    fn parse_ref(
        &self,
        command: &clap::Command,
        _: Option<&clap::Arg>,
        text: &OsStr,
    ) -> Result<Self::Value, clap::Error> {
        let why = match text.to_str().and_then(|text| text.split_once('=')) {
            None | Some(("", _)) => "invalid value for --set: expected KEY=VALUE".into(),
            Some((key, LEFT_OUT)) => format!(
                "reports leave out the text of `--set {key}`; write it in the place of `{LEFT_OUT}`"
            ),
            Some((key, value)) => {
                secret::known().hide_helm_value(value);
                return Ok((key.into(), value.into()));
            }
        };
        Err(command.clone().error(ErrorKind::ValueValidation, why))
    }
}
