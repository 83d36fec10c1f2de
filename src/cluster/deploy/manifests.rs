//! Manifests and kustomizations, through kubectl.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::cluster::host::{Program, progress};
use crate::cluster::spec::Manifests;

/// Only what names an object, since a file may hold Secrets.
const COLUMNS: &str =
    "--output=custom-columns=A:.apiVersion,K:.kind,S:.metadata.namespace,N:.metadata.name";

/// The state of a file's objects before it is applied, kept so that the apply can be undone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Before {
    /// The file's objects that did not exist.
    absent: Vec<Value>,
    /// The file's objects that existed, as they were.
    present: Vec<Value>,
}

fn kubectl(cluster: &Cluster, command: &str) -> Program {
    cluster.program("kubectl").args(["--context", &cluster.context, command])
}

/// Applies a scenario's file, and has the stack's readiness wait for the Jobs in it.
pub async fn apply(cluster: &Cluster, file: &Path) -> Result<()> {
    let source = Source { cluster, flags: vec!["--filename".into(), file.into()] };
    source.kubectl("apply").run().await?;
    source.expect_jobs().await
}

/// Like [`apply`], for a layer of the stack. An edited Job replaces the old Job.
pub async fn sync(cluster: &Cluster, layer: &Manifests) -> Result<()> {
    if let Some(name) = &layer.namespace {
        let namespaces = Api::<Namespace>::all(cluster.client.clone());
        if namespaces.get_opt(name).await?.is_none() {
            let namespace = serde_json::from_value(json!({"metadata": {"name": name}}))?;
            namespaces.create(&Default::default(), &namespace).await?;
        }
    }
    for path in &layer.paths {
        let kind = if layer.kustomize { "--kustomize" } else { "--filename" };
        let mut flags = vec![kind.into(), path.into()];
        flags.extend(layer.namespace.iter().map(|name| format!("--namespace={name}").into()));
        let source = Source { cluster, flags };
        // An error keeps only kubectl's last lines, so it may name only some of the Jobs.
        while let Err(error) = source.kubectl("apply").run().await {
            if !source.delete_edited_jobs(&error.to_string()).await? {
                return Err(error.into());
            }
        }
        source.expect_jobs().await?;
    }
    Ok(())
}

/// A set of manifests, as the kubectl flags that name it.
struct Source<'a> {
    cluster: &'a Cluster,
    flags: Vec<OsString>,
}

impl Source<'_> {
    fn kubectl(&self, command: &str) -> Program {
        kubectl(self.cluster, command).args(&self.flags)
    }

    async fn table(&self) -> Result<String> {
        Ok(self.kubectl("get").args(["--ignore-not-found", "--no-headers", COLUMNS]).run().await?)
    }

    async fn expect_jobs(&self) -> Result<()> {
        for (namespace, name) in jobs(&self.table().await?) {
            self.cluster.expect_job(namespace, name).await?;
        }
        Ok(())
    }

    /// Deletes the Jobs that kubectl rejected as immutable, and returns whether there were any.
    async fn delete_edited_jobs(&self, complaint: &str) -> Result<bool> {
        // Ignore a failure here: the original error about the same file says more.
        let table = self.table().await.unwrap_or_default();
        let mut edited = jobs(&table);
        edited.retain(|(_, name)| is_edited(name, complaint));
        for (namespace, name) in &edited {
            progress::say(&format!("the Job {namespace}/{name} has changed, so it runs again"));
            let delete = kubectl(self.cluster, "delete").args(["job", "--namespace", namespace]);
            delete.args([name, "--cascade=foreground", "--timeout=2m"]).run().await?;
        }
        Ok(!edited.is_empty())
    }
}

/// Whether kubectl rejected this Job as immutable. Its wording differs for one error and for several.
fn is_edited(job: &str, complaint: &str) -> bool {
    let names = |kind: &&str| complaint.contains(&format!("{kind} \"{job}\" is invalid"));
    complaint.contains("field is immutable") && ["The Job", "Job.batch"].iter().any(names)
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
            // The old `resourceVersion` would make the restore conflict with the apply.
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
    fn only_a_job_that_cannot_be_changed_in_place_counts_as_edited() {
        let lone = r#"The Job "seed" is invalid: spec.template: field is immutable"#;
        let among = r#"patching "a.yaml": Job.batch "seed" is invalid: field is immutable"#;
        assert!(is_edited("seed", lone) && is_edited("seed", among));
        assert!(!is_edited("other", lone));
        assert!(!is_edited("seed", &lone.replace("Job", "Service")));
        assert!(!is_edited("seed", &lone.replace("field is immutable", "Required value")));
    }

    #[test]
    fn only_the_jobs_of_kubernetes_itself_are_picked_out() {
        let table = "v1   Namespace   <none>   shop\nbatch/v1   Job   shop   seed\n\n\
            batch/v1   CronJob   shop   nightly\nbatch.volcano.sh/v1alpha1   Job   shop   train\n";
        assert_eq!(jobs(table), [("shop", "seed")]);
    }
}
