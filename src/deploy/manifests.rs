//! Plain manifests, through kubectl.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::host::Program;

/// Only what names an object, since a file may hold Secrets.
const COLUMNS: &str =
    "--output=custom-columns=A:.apiVersion,K:.kind,S:.metadata.namespace,N:.metadata.name";

/// What applying a file will change, in the form that undoes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Before {
    /// The file's objects that did not exist.
    absent: Vec<Value>,
    /// Those that did, as they were.
    present: Vec<Value>,
}

fn kubectl(cluster: &Cluster, command: &str) -> Program {
    cluster.program("kubectl").args(["--context", &cluster.context, command])
}

/// Applies the files, and has the stack's readiness wait for the Jobs among them.
pub async fn apply(cluster: &Cluster, files: &[PathBuf]) -> Result<()> {
    for file in files {
        kubectl(cluster, "apply").arg("--filename").arg(file).run().await?;
        let list = kubectl(cluster, "get").args(["--ignore-not-found", "--no-headers", COLUMNS]);
        for (namespace, name) in jobs(&list.arg("--filename").arg(file).run().await?) {
            cluster.expect_job(namespace, name).await?;
        }
    }
    Ok(())
}

/// The namespace and name of each Job in a table of [`COLUMNS`].
fn jobs(table: &str) -> Vec<(&str, &str)> {
    let job = |row| match Vec::from_iter(str::split_whitespace(row))[..] {
        ["batch/v1", "Job", namespace, name] => Some((namespace, name)),
        _ => None,
    };
    table.lines().filter_map(job).collect()
}

impl Before {
    /// Looks up the objects that `file` names.
    pub async fn of(cluster: &Cluster, file: &Path) -> Result<Self> {
        let read = |command, flag| {
            kubectl(cluster, command).args([flag, "--output=json", "--filename"]).arg(file).run()
        };
        let mut absent = objects(&read("create", "--dry-run=client").await?)?;
        let mut present = objects(&read("get", "--ignore-not-found").await?)?;
        absent.retain(|object| !present.iter().any(|other| identity(other) == identity(object)));
        for metadata in present.iter_mut().filter_map(|object| object["metadata"].as_object_mut()) {
            // With a version, putting it back would conflict with our own change.
            metadata.remove("resourceVersion");
        }
        Ok(Self { absent, present })
    }

    /// Deletes what was added, and puts back what was changed.
    pub async fn restore(&self, cluster: &Cluster) -> Result<()> {
        let delete = kubectl(cluster, "delete").args([
            "--ignore-not-found",
            "--cascade=foreground",
            "--timeout=2m",
        ]);
        for (command, items) in
            [(delete, &self.absent), (kubectl(cluster, "replace"), &self.present)]
        {
            if !items.is_empty() {
                let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
                command.arg("--filename=-").input(list.to_string()).run().await?;
            }
        }
        Ok(())
    }
}

/// kubectl prints nothing, one object, several in a row, or a `List`.
fn objects(output: &str) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for value in serde_json::Deserializer::from_str(output).into_iter::<Value>() {
        let value = value?;
        match value["items"].as_array() {
            Some(items) => all.extend_from_slice(items),
            None => all.push(value),
        }
    }
    Ok(all)
}

fn identity(object: &Value) -> [&Value; 3] {
    [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_jobs_of_kubernetes_itself_are_picked_out() {
        let table = "v1   Namespace   <none>   shop\nbatch/v1   Job   shop   seed\n\n\
            batch/v1   CronJob   shop   nightly\nbatch.volcano.sh/v1alpha1   Job   shop   train\n";
        assert_eq!(jobs(table), [("shop", "seed")]);
    }
}
