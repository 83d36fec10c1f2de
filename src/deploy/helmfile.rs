//! A helmfile, through the helmfile program.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::helm::{Mode, Release};
use super::values;
use crate::cluster::Cluster;
use crate::config::{Helmfile, Values};
use crate::host::{Program, progress};

/// A row of `helmfile list`.
#[derive(Deserialize)]
struct Listed {
    name: String,
    namespace: String,
    enabled: bool,
    installed: bool,
}

/// Deploys its releases, with these values on top of their own.
pub async fn sync(cluster: &Cluster, file: &Helmfile, set: &Values, mode: Mode) -> Result<()> {
    let sync = values::for_helmfile(program(cluster, file).arg("sync"), set)?;
    let sync = sync.args((mode == Mode::Wait).then_some("--wait"));
    progress::during("helmfile is syncing", sync.run()).await?;
    Ok(())
}

/// Its releases by name alone, which is enough to look at them and to undo a change.
pub async fn releases<'a>(cluster: &'a Cluster, file: &Helmfile) -> Result<Vec<Release<'a>>> {
    let list = program(cluster, file).args(["list", "--skip-charts", "--output=json"]);
    let all: Vec<Listed> =
        serde_json::from_str(&list.run().await?).context("reading `helmfile list`")?;
    let release = |Listed { name, namespace, .. }| match namespace.as_str() {
        "" => Release::named(cluster, &name, cluster.client.default_namespace()),
        namespace => Release::named(cluster, &name, namespace),
    };
    Ok(all.into_iter().filter(|listed| listed.enabled && listed.installed).map(release).collect())
}

fn program(cluster: &Cluster, file: &Helmfile) -> Program {
    let program = cluster.program("helmfile");
    let program = file.env.iter().fold(program, |program, (name, value)| program.env(name, value));
    let program = program.args(["--kube-context", &cluster.context, "--file"]).arg(&file.file);
    program.args(file.environment.iter().flat_map(|name| ["--environment", name]))
}
