//! Whether the stack is ready, as far as Kubernetes can tell.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams};

use super::workloads::Controller;
use super::{Cluster, Timeout, explain, full_name, nodes, nothing_in, pods, unless_gone};

/// Marks the Jobs that the stack's manifests created, so that later runs can tell them from other Jobs.
const STACK_LABEL: &str = "zonefall/stack";

impl Cluster {
    /// Describes each rollout, pod and release Job that Kubernetes has yet to finish by itself.
    pub async fn unfinished(&self) -> Result<Vec<String>> {
        self.lacking(|controller| controller.unfinished.clone()).await
    }

    /// As [`Cluster::unfinished`], and also the workloads that keep old pods until someone steps in.
    pub async fn not_rolled_out(&self) -> Result<Vec<String>> {
        self.lacking(Controller::not_rolled_out).await
    }

    async fn lacking(&self, lack: fn(&Controller) -> Option<String>) -> Result<Vec<String>> {
        let (controllers, pods, mut jobs) =
            tokio::try_join!(self.controllers(), self.list::<Pod>(), self.list::<Job>())?;
        let mut lacking: Vec<_> = controllers.iter().filter_map(lack).collect();
        // A controller's counts lag behind its pods, and leave out those that are shutting down.
        let stragglers = pods.iter().filter(|pod| !pods::is_ready(pod) && !pods::is_finished(pod));
        let stragglers = stragglers.filter(|pod| controllers.iter().any(|c| c.owns(pod)));
        lacking.extend(
            stragglers.map(|pod| format!("pod {}: {}", full_name(pod), pods::unready_reason(pod))),
        );
        // A release's own jobs, such as a migration, are part of its rollout. Other jobs are not.
        jobs.retain(|job| job.annotations().contains_key("meta.helm.sh/release-name"));
        lacking.extend(jobs.iter().filter_map(outstanding));
        Ok(lacking)
    }

    /// Makes [`Cluster::until_ready`] wait for this Job.
    pub async fn expect_job(&self, namespace: &str, name: &str) -> Result<()> {
        let label = serde_json::json!({"metadata": {"labels": {STACK_LABEL: self.stack_name()}}});
        let (api, how) = (self.api::<Job>(namespace), PatchParams::default());
        Ok(unless_gone(api.patch(name, &how, &Patch::Merge(label)).await)?)
    }

    /// The value of [`STACK_LABEL`], which separates stacks that share a cluster.
    fn stack_name(&self) -> &str {
        self.namespaces.first().map_or("all", String::as_str)
    }

    /// Manifests may put a Job in any namespace, and a user may not be allowed to look in all.
    async fn expected_jobs(&self) -> Result<Vec<Job>> {
        let ours = ListParams::default().labels(&format!("{STACK_LABEL}={}", self.stack_name()));
        match self.select::<Job>(None, ours).await {
            Err(kube::Error::Api(status)) if status.is_forbidden() => {
                let mut jobs = self.list::<Job>().await?;
                jobs.retain(|job| job.labels().contains_key(STACK_LABEL));
                Ok(jobs)
            }
            everywhere => Ok(everywhere?),
        }
    }

    /// Waits until every node is ready, every workload has rolled out and the stack's Jobs are
    /// complete. A wait that runs out tells the events and last log lines of the pods that held
    /// it up.
    pub async fn until_ready(&self, limit: Duration) -> Result<()> {
        let look = || async {
            let (nodes, mut lacking, jobs) =
                tokio::try_join!(self.nodes(), self.unfinished(), self.expected_jobs())?;
            let down = nodes.all.iter().filter(|node| !nodes::is_ready(node));
            lacking.splice(..0, down.map(|node| format!("node {} is not ready", node.name_any())));
            lacking.extend(jobs.iter().filter_map(outstanding));
            Ok(nothing_in(lacking))
        };
        self.explained(self.until("the stack to be ready", limit, look).await).await
    }

    /// Adds the unready pods' events and logs to a [`Timeout`].
    pub async fn explained<T>(&self, mut result: Result<T>) -> Result<T> {
        if let Some(timeout) =
            result.as_mut().err().and_then(|error| error.downcast_mut::<Timeout>())
        {
            timeout.lacking += &explain::why_unready(self).await;
        }
        result
    }
}

/// Why a Job is not complete. Suspended Jobs and those of a CronJob are ignored.
fn outstanding(job: &Job) -> Option<String> {
    let status = job.status.clone().unwrap_or_default();
    let is_suspended = job.spec.as_ref().is_some_and(|spec| spec.suspend == Some(true));
    let recurs = job.owner_references().iter().any(|owner| owner.kind == "CronJob");
    if is_suspended || recurs || status.completion_time.is_some() {
        return None;
    }
    let mut conditions = status.conditions.into_iter().flatten();
    Some(match conditions.find(|it| it.type_ == "Failed" && it.status == "True") {
        Some(failed) => {
            let why = failed.message.or(failed.reason).unwrap_or_else(|| "no reason given".into());
            format!("job {} has failed: {why}", full_name(job))
        }
        None => format!("job {} is not complete", full_name(job)),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// What the stack lacks on an API server that has these Jobs and nothing else.
    async fn awaited(jobs: &[Value], forbids_everywhere: bool) -> String {
        let jobs = jobs.to_vec();
        let answer = move |head: &str| {
            let everywhere = head.contains("/batch/v1/jobs");
            let wanted = |job: &&Value| match everywhere {
                true => job["metadata"]["labels"][STACK_LABEL] == "shop" && head.contains("shop"),
                false => head.contains("/shop/jobs") && job["metadata"]["namespace"] == "shop",
            };
            let body = json!({"metadata": {}, "items": Vec::from_iter(jobs.iter().filter(wanted))});
            match everywhere && forbids_everywhere {
                true => (403, json!({"code": 403, "reason": "Forbidden"})),
                false => (200, body),
            }
        };
        let cluster = crate::cluster::fake::serve(Default::default(), answer);
        let error = cluster.until_ready(Duration::ZERO).await.unwrap_err();
        error.downcast::<Timeout>().unwrap().lacking
    }

    #[tokio::test]
    async fn the_stack_waits_for_its_own_jobs_that_should_run_now() {
        let job = |namespace: &str, name: &str| json!({"metadata": {"namespace": namespace, "name": name, "labels": {STACK_LABEL: "shop"}}});
        let mut jobs = ["seed", "broken", "done", "suspended", "nightly", "stranger", "afar"]
            .map(|name| job(if name == "afar" { "tools" } else { "shop" }, name));
        jobs[1]["status"] = json!({"conditions": [{"type": "Failed", "status": "True", "reason": "DeadlineExceeded"}]});
        jobs[2]["status"] = json!({"completionTime": "2026-01-01T00:00:00Z"});
        jobs[3]["spec"] = json!({"suspend": true, "template": {}});
        jobs[4]["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "batch/v1", "kind": "CronJob", "name": "c", "uid": "u"}]);
        jobs[5]["metadata"]["labels"] = json!({});
        let near = "job shop/seed is not complete; job shop/broken has failed: DeadlineExceeded";
        assert_eq!(awaited(&jobs, false).await, format!("{near}; job tools/afar is not complete"));
        assert_eq!(awaited(&jobs, true).await, near);
    }
}
