//! Reads a cluster's shape from files or from its API server, and saves it with no secret in it.

mod api;
mod baseline;
mod chatter;
mod files;
mod json;
mod kind;
mod save;
mod unrendered;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::{Builder, Cluster};

pub(crate) use api::list_all;
pub(crate) use baseline::baseline;
pub(crate) use files::{find, read_all};
pub(crate) use save::Snapshot;

const MOST_MESSAGE: usize = 400;
/// serde quotes a value of the wrong type, which may be a whole file with its Secrets.
static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?<kind>invalid type: string) "(?:[^"\\]|\\.)*""#).expect("it is a constant")
});

/// Input that can't be audited.
#[derive(Debug, thiserror::Error)]
#[error("{file}{}: {message}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct ReadError {
    file: String,
    line: Option<usize>,
    message: String,
}

impl ReadError {
    fn new(file: &str, line: Option<usize>, message: impl ToString) -> Self {
        // A parser's message may quote the input.
        let message = message.to_string().replace(char::is_control, " ");
        let message = QUOTED.replace(&message, "$kind");
        let message = console::truncate_str(&message, MOST_MESSAGE, "…").into_owned();
        Self { file: file.into(), line, message }
    }
}

/// Reads a running cluster, a page at a time.
pub async fn live(client: &kube::Client) -> anyhow::Result<Cluster> {
    let mut builder = Builder::default();
    list_all(client, &mut |object| builder.add(object)).await?;
    Ok(builder.finish())
}

/// Reads files and folders; `-` is standard input. Manifests alone get the nodes of the kind
/// config `topology`, if there is one. Input with no workload is an error.
pub fn load(paths: &[PathBuf], topology: Option<&Path>) -> Result<Cluster, ReadError> {
    load_into(DEFAULT_NAMESPACE, paths, topology)
}

/// Where `kubectl apply` puts an object that names no namespace, unless it is told otherwise.
pub(crate) const DEFAULT_NAMESPACE: &str = "default";

/// Like [`load`], with a namespace for the objects that name none.
pub(crate) fn load_into(
    namespace: &str,
    paths: &[PathBuf],
    topology: Option<&Path>,
) -> Result<Cluster, ReadError> {
    let mut builder = Builder::default();
    read_all(paths, namespace, &mut |object| builder.add(object))?;
    if let Some(topology) = topology.filter(|_| builder.is_manifests()) {
        kind::nodes(topology)?.into_iter().for_each(|node| builder.add(node));
    }
    let cluster = builder.finish();
    if cluster.is_empty() {
        let names: Vec<_> = paths.iter().map(|path| files::name(path)).collect();
        let message = "no workload to audit: no Deployment, StatefulSet, ReplicaSet, DaemonSet, \
            pod or custom resource";
        return Err(ReadError::new(&names.join(", "), None, message));
    }
    Ok(cluster)
}
