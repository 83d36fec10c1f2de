//! Moving a Deployment's pods to given nodes, with nothing but cordons and deletions, so that its
//! own placement rules still hold.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;

use super::cordon::cordon;
use super::{Injector, JournalEntry};
use crate::cluster::spec::ObjectName;
use crate::cluster::workloads::Controller;
use crate::cluster::{Cluster, Timeout, pods};

const MOVE: Duration = Duration::from_secs(90);

/// The node of each pod of each Deployment.
pub type Layout = Vec<(ObjectName, Vec<String>)>;

/// Where the Deployments' pods are now. Other pods are tied to their nodes anyway.
pub async fn layout(cluster: &Cluster) -> Result<Layout> {
    let (controllers, pods) = tokio::try_join!(cluster.controllers(), cluster.list::<Pod>())?;
    let deployments = controllers.into_iter().filter(|controller| controller.kind == "Deployment");
    let homes = |deployment: Controller| {
        let mut homes: Vec<_> =
            live(&deployment, &pods).filter_map(pods::node).map(String::from).collect();
        homes.sort();
        (deployment.name, homes)
    };
    Ok(deployments.map(homes).collect())
}

fn live<'a>(controller: &Controller, pods: &'a [Pod]) -> impl Iterator<Item = &'a Pod> {
    pods.iter()
        .filter(|pod| controller.owns(pod) && !pods::is_terminating(pod) && !pods::is_finished(pod))
}

impl Injector<'_> {
    /// Puts back the pods that have moved since `before`.
    pub async fn restore(&mut self, before: &Layout) -> Result<()> {
        for (name, now) in layout(self.cluster).await? {
            let old = before
                .iter()
                .find(|(other, old)| *other == name && old.len() == now.len() && *old != now);
            if let Some((_, old)) = old {
                self.place(&name, old).await?;
            }
        }
        Ok(())
    }

    /// Replaces pods of a Deployment, one at a time, until there is one on each of `wanted`.
    pub async fn place(&mut self, name: &ObjectName, wanted: &[String]) -> Result<()> {
        let namespace = self.cluster.within(&name.namespace);
        let controllers = namespace.controllers().await?;
        let Some(controller) = controllers.iter().find(|controller| controller.name == *name)
        else {
            return Ok(());
        };
        let mut vacant = wanted.to_vec();
        let mut misplaced = Vec::new();
        for pod in live(controller, &namespace.list::<Pod>().await?) {
            match vacant.iter().position(|node| pods::node(pod) == Some(node)) {
                Some(taken) => drop(vacant.remove(taken)),
                None => misplaced.push(pod.clone()),
            }
        }
        for (pod, home) in misplaced.iter().zip(&vacant) {
            let earlier = self.journal.entries().to_vec();
            let mut others: Vec<_> = self.cluster.nodes().await?.workers();
            others.retain(|node| node != home);
            cordon(self, &others).await?;
            let moved = replace(&namespace, controller, pod, home).await;
            let ours = |entry: &JournalEntry| !earlier.contains(entry);
            self.journal.undo(ours).await?;
            moved?;
        }
        Ok(())
    }
}

async fn replace(cluster: &Cluster, controller: &Controller, pod: &Pod, home: &str) -> Result<()> {
    cluster.backend.delete_pod(pod, None).await?;
    let settled = || async {
        let all = cluster.list::<Pod>().await?;
        let gone = cluster.remaining(std::slice::from_ref(pod)).await?.is_empty();
        let pods: Vec<_> = live(controller, &all).collect();
        Ok(match pods.iter().find(|pod| !pods::is_ready(pod)) {
            Some(unready) => Err(pods::unready_reason(unready)),
            None if gone && i32::try_from(pods.len()) == Ok(controller.desired) => Ok(()),
            None => Err("the old pod is still there".into()),
        })
    };
    let what = format!("a pod of {} to move to {home}", controller.name);
    cluster.until(&what, MOVE, settled).await.map_err(Timeout::as_no_evidence)
}
