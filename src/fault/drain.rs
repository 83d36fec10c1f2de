//! Draining through the eviction API, which honours disruption budgets.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::EvictParams;
use tokio::time::{Instant, sleep};

use crate::cluster::{Cluster, full_name, pods};

/// A budget that still says no after this long has refused the drain.
const REFUSED_AFTER: Duration = Duration::from_secs(60);

/// What became of the pods of a drain.
#[derive(Default)]
pub struct Drained {
    pub evicted: Vec<Pod>,
    /// The last answer for each pod that was not let go.
    pub refusals: Vec<String>,
}

/// Evicts the pods of nodes that are cordoned. DaemonSet and mirror pods stay, as with kubectl.
pub async fn drain(cluster: &Cluster, nodes: &[String]) -> Result<Drained> {
    let mut pods = cluster.pods_on(nodes).await?;
    pods.retain(|pod| {
        !pods::is_finished(pod) && !matches!(pods::owner_kind(pod), Some("DaemonSet" | "Node"))
    });
    let deadline = Instant::now() + REFUSED_AFTER;
    let answers = try_join_all(pods.iter().map(|pod| evict(cluster, pod, deadline))).await?;
    let mut drained = Drained::default();
    for (pod, refusal) in pods.into_iter().zip(answers) {
        match refusal {
            Some(why) => drained.refusals.push(format!("{}: {why}", full_name(&pod))),
            None => drained.evicted.push(pod),
        }
    }
    Ok(drained)
}

/// Returns the refusal, if it still stands at the deadline.
async fn evict(cluster: &Cluster, pod: &Pod, deadline: Instant) -> Result<Option<String>> {
    loop {
        let status = match cluster.api_of(pod).evict(&pod.name_any(), &EvictParams::default()).await
        {
            Ok(_) => return Ok(None),
            Err(kube::Error::Api(status)) if status.is_not_found() => return Ok(None),
            // A budget answers 429, and two budgets on one pod 500. So does a busy or broken server.
            Err(kube::Error::Api(status))
                if status.message.contains("disruption budget")
                    || status.message.contains("PodDisruptionBudget") =>
            {
                status
            }
            Err(error) => return Err(error.into()),
        };
        if Instant::now() >= deadline {
            let cause = status.details.into_iter().flat_map(|details| details.causes).next();
            return Ok(Some(cause.map_or(status.message, |cause| cause.message)));
        }
        sleep(Duration::from_secs(1)).await;
    }
}
