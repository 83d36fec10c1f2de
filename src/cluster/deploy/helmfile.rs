//! A helmfile, through the helmfile program.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::helm::{Mode, Release};
use super::values;
use crate::cluster::Cluster;
use crate::cluster::host::{Program, progress};
use crate::cluster::spec::{Helmfile, Values};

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

/// The helmfile's releases, without their charts. Names are enough to inspect and roll them back.
pub async fn releases<'a>(cluster: &'a Cluster, file: &Helmfile) -> Result<Vec<Release<'a>>> {
    let list = program(cluster, file).args(["list", "--skip-charts", "--output=json"]);
    let release = |Listed { name, namespace, .. }| match namespace.as_str() {
        "" => Release::named(cluster, &name, cluster.client.default_namespace()),
        namespace => Release::named(cluster, &name, namespace),
    };
    Ok(to_be_installed(&list.run().await?)?.map(release).collect())
}

fn to_be_installed(list: &str) -> Result<impl Iterator<Item = Listed> + use<>> {
    let all: Vec<Listed> = serde_json::from_str(list).context("reading `helmfile list`")?;
    Ok(all.into_iter().filter(|listed| listed.enabled && listed.installed))
}

fn program(cluster: &Cluster, file: &Helmfile) -> Program {
    let program = cluster.program("helmfile");
    let program = file.env.iter().fold(program, |program, (name, value)| program.env(name, value));
    let program = program.args(["--kube-context", &cluster.context, "--file"]).arg(&file.file);
    program.args(file.environment.iter().flat_map(|name| ["--environment", name]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_that_is_switched_off_is_no_part_of_the_stack() {
        let list = r#"[
            {"name": "on", "namespace": "", "enabled": true, "installed": true},
            {"name": "unwanted", "namespace": "", "enabled": true, "installed": false},
            {"name": "disabled", "namespace": "", "enabled": false, "installed": true}]"#;
        let names: Vec<_> = to_be_installed(list).unwrap().map(|listed| listed.name).collect();
        assert_eq!(names, ["on"]);
    }
}
