//! Whether the stack is whole, as far as Kubernetes can tell.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{Cluster, Timeout, full_name, nodes, nothing_in, pods};

impl Cluster {
    /// What each workload that has not rolled out still lacks.
    pub async fn unfinished(&self) -> Result<Vec<String>> {
        let (controllers, pods, mut jobs) =
            tokio::try_join!(self.controllers(), self.list::<Pod>(), self.list::<Job>())?;
        let mut lacking: Vec<_> = controllers.iter().filter_map(|c| c.unfinished.clone()).collect();
        // A controller's counts lag behind its pods, and leave out those that are shutting down.
        let stragglers = pods.iter().filter(|pod| !pods::is_ready(pod) && !pods::is_finished(pod));
        let stragglers = stragglers.filter(|pod| controllers.iter().any(|c| c.owns(pod)));
        lacking.extend(
            stragglers.map(|pod| format!("pod {}: {}", full_name(pod), pods::hindrance(pod))),
        );
        // A release's own jobs, such as a migration, are part of its rollout. Other jobs are not.
        jobs.retain(|job| job.annotations().contains_key("meta.helm.sh/release-name"));
        jobs.retain(|job| {
            job.status.as_ref().is_none_or(|status| status.completion_time.is_none())
        });
        lacking.extend(jobs.iter().map(|job| format!("job {} is not complete", full_name(job))));
        Ok(lacking)
    }

    /// Waits until every node is ready and every workload has rolled out. A wait that runs out
    /// tells the events and last log lines of the pods that held it up.
    pub async fn until_ready(&self, limit: Duration) -> Result<()> {
        let look = || async {
            let (nodes, mut lacking) = tokio::try_join!(self.nodes(), self.unfinished())?;
            let down = nodes.all.iter().filter(|node| !nodes::is_ready(node));
            lacking.splice(..0, down.map(|node| format!("node {} is not ready", node.name_any())));
            Ok(nothing_in(lacking))
        };
        self.explained(self.until("the stack to be ready", limit, look).await).await
    }

    /// Adds to a [`Timeout`] what the unready pods have to say.
    pub async fn explained<T>(&self, mut result: Result<T>) -> Result<T> {
        if let Some(timeout) =
            result.as_mut().err().and_then(|error| error.downcast_mut::<Timeout>())
        {
            timeout.lacking += &self.why_unready().await;
        }
        result
    }
}
