//! The namespaces that zonefall's own objects live in.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::Cluster;

/// For the agents, the lease and the undo journal, under the `restricted` Pod Security level.
pub const NAMESPACE: &str = "zonefall";
/// For the pods that hold a fault on a node, which must be privileged.
pub const PRIVILEGED_NAMESPACE: &str = "zonefall-privileged";

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// Creates one of our namespaces, unless an administrator has.
pub async fn ensure(cluster: &Cluster, name: &str) -> Result<()> {
    let api = Api::<Namespace>::all(cluster.client.clone());
    let level = if name == PRIVILEGED_NAMESPACE { "privileged" } else { "restricted" };
    let labels = json!({MANAGED_BY: "zonefall", "pod-security.kubernetes.io/enforce": level});
    let wanted = serde_json::from_value(json!({"metadata": {"name": name, "labels": labels}}))?;
    // Fail at once if the API server is unreachable, instead of retrying until the timeout.
    api.get_opt(name).await?;
    let exists = || async {
        match api.get_opt(name).await? {
            Some(old) if old.metadata.deletion_timestamp.is_some() => {
                return Ok(Err("an earlier run's is still being deleted".into()));
            }
            Some(_) => {}
            None => drop(api.create(&PostParams::default(), &wanted).await?),
        }
        // Pods are refused until a new namespace has been given its service account.
        let accounts = cluster.api::<k8s_openapi::api::core::v1::ServiceAccount>(name);
        Ok(accounts
            .get_opt("default")
            .await?
            .map(drop)
            .ok_or("it has no service account yet".into()))
    };
    cluster.until(&format!("the namespace {name}"), Duration::from_secs(60), exists).await
}

/// Deletes those of our namespaces that we created.
pub async fn remove_ours(cluster: &Cluster) -> Result<()> {
    let api = Api::<Namespace>::all(cluster.client.clone());
    for name in [PRIVILEGED_NAMESPACE, NAMESPACE] {
        let ours =
            |found: Namespace| found.labels().get(MANAGED_BY).is_some_and(|by| by == "zonefall");
        if api.get_opt(name).await?.is_some_and(ours) {
            match api.delete(name, &DeleteParams::default()).await {
                // A run with more rights created the namespace, and an administrator has adopted it.
                Err(kube::Error::Api(status)) if status.is_forbidden() => {}
                other => super::unless_gone(other)?,
            }
        }
    }
    Ok(())
}
