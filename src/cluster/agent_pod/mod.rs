//! An agent's pod, and the tunnel that reaches it.

pub mod archive;
mod door;
pub mod image;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, Portforwarder, PostParams};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::process::Child;

use super::nodes::{self, Nodes};
use super::{Cluster, NAMESPACE, nothing_in, pods};

/// The agent's port.
pub const PORT: u16 = 7373;

/// An agent has this long to start, since its image may have to be pulled.
pub const START: Duration = Duration::from_secs(120);

/// A connection to an agent's port.
pub struct Tunnel {
    carrier: Carrier,
    pub stream: Box<dyn Duplex>,
}

/// Creates an agent's pod on a node.
pub async fn create(cluster: &Cluster, image: &str, node: &Node) -> Result<Pod> {
    // The control plane has room to spare, and its own servers must not starve the agent.
    let cpu = if nodes::is_control_plane(node) { "600m" } else { "200m" };
    let mut pod = manifest(image, &node.name_any(), cpu)?;
    let is_sized =
        cluster.kind.is_some() && cluster.spec.node.is_given() && !nodes::is_control_plane(node);
    if let Some(spec) = pod.spec.as_mut().filter(|_| is_sized) {
        // All of the node's size is the stack's. The agent runs outside it, and is never evicted.
        spec.containers[0].resources = None;
        spec.priority_class_name = Some("system-node-critical".into());
    }
    Ok(cluster.api(NAMESPACE).create(&PostParams::default(), &pod).await?)
}

/// With `past_fault`, on a cluster that zonefall created, this bypasses the node's network and kubelet.
pub async fn connect(cluster: &Cluster, pod: &Pod, past_fault: bool) -> Result<Tunnel> {
    let (api, name) = (cluster.api_of(pod), pod.name_any());
    if let Some((kind, node)) = cluster.kind.as_ref().zip(pods::node(pod)).filter(|_| past_fault) {
        let (child, stream) = door::open(kind.engine, node, &name)?;
        return Ok(Tunnel { carrier: Carrier::Door(child), stream: Box::new(stream) });
    }
    let opening = tokio::time::timeout(Duration::from_secs(10), api.portforward(&name, &[PORT]));
    let mut forwarder = opening.await.context("its node does not answer")??;
    let stream = forwarder.take_stream(PORT).context("the port-forward has no stream")?;
    Ok(Tunnel { carrier: Carrier::Forward(forwarder), stream: Box::new(stream) })
}

const LABEL: (&str, &str) = ("app.kubernetes.io/name", "zonefall-agent");

enum Carrier {
    Forward(Portforwarder),
    Door(Child),
}

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

impl Drop for Tunnel {
    fn drop(&mut self) {
        match &mut self.carrier {
            Carrier::Forward(forwarder) => forwarder.abort(),
            Carrier::Door(child) => drop(child.start_kill()),
        }
    }
}

/// Picks the agents' nodes: a worker in each zone, so that each side of a partition has a client. If zonefall
/// created the cluster (`own`), the control plane comes first, since no fault touches it. Any other cluster
/// with fewer than two zones gets two workers, so that one agent is outside a fault.
pub fn hosts(nodes: &Nodes, own: bool) -> Vec<&Node> {
    let runs_linux =
        |node: &&Node| node.labels().get("kubernetes.io/os").is_none_or(|os| os == "linux");
    let fit = nodes.all.iter().filter(|node| nodes::is_ready(node)).filter(runs_linux);
    let (control_planes, workers): (Vec<_>, Vec<_>) =
        fit.partition(|node| nodes::is_control_plane(node));
    let by_zone: BTreeMap<_, _> = workers
        .iter()
        .rev()
        .filter_map(|node| Some((nodes.zone_of(&node.name_any())?, *node)))
        .collect();
    match (own, by_zone.len()) {
        (true, _) => control_planes.into_iter().take(1).chain(by_zone.into_values()).collect(),
        (false, 0 | 1) => workers.into_iter().take(2).collect(),
        (false, _) => by_zone.into_values().collect(),
    }
}

/// The agent's pod meets the `restricted` Pod Security level, and holds no credentials.
fn manifest(image: &str, node: &str, cpu: &str) -> Result<Pod> {
    Ok(serde_json::from_value(json!({
        "metadata": {"generateName": "zonefall-agent-", "labels": {LABEL.0: LABEL.1}},
        "spec": {
            "nodeName": node,
            "tolerations": [{"operator": "Exists"}],
            // A restarted agent would have lost its record and its clock.
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "agent",
                "image": image,
                "imagePullPolicy": "IfNotPresent",
                "args": ["agent"],
                // A starved agent misses probes. A CPU limit would starve it.
                "resources": {"requests": {"cpu": cpu, "memory": "64Mi"}},
                "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    }))?)
}

fn every_agent() -> ListParams {
    ListParams::default().labels(&format!("{}={}", LABEL.0, LABEL.1))
}

/// Deletes every agent, and does not wait for their kubelets.
pub async fn remove_all(cluster: &Cluster) -> Result<()> {
    let at_once = DeleteParams::default().grace_period(0);
    cluster.api::<Pod>(NAMESPACE).delete_collection(&at_once, &every_agent()).await?;
    Ok(())
}

/// Deletes every agent, and waits until those on ready nodes have stopped.
pub async fn end_all(cluster: &Cluster) -> Result<()> {
    let api = cluster.api::<Pod>(NAMESPACE);
    api.delete_collection(&DeleteParams::default(), &every_agent()).await?;
    let ended = || async {
        let (nodes, agents) = (cluster.nodes().await?, api.list(&every_agent()).await?);
        let is_ready = |pod: &&Pod| {
            let node = pod.spec.as_ref().and_then(|spec| nodes.get(spec.node_name.as_ref()?));
            node.is_some_and(nodes::is_ready)
        };
        let running = agents.iter().filter(is_ready).filter(|pod| !pods::is_finished(pod));
        Ok(nothing_in(running.map(ResourceExt::name_any).collect()))
    };
    cluster.until("an earlier run's agents to end", START, ended).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_zone_has_an_agent_and_one_is_outside_any_zone() {
        let names = |workers: &[(&str, &str)], own| -> Vec<_> {
            hosts(&Nodes::example(workers), own).iter().map(|node| node.name_any()).collect()
        };
        assert_eq!(names(&[("a1", "a"), ("a2", "a"), ("b1", "b")], false), ["a1", "b1"]);
        assert_eq!(names(&[("a1", "a"), ("a2", "a"), ("a3", "a")], false), ["a1", "a2"]);
        assert_eq!(names(&[("a1", "a"), ("a2", "a"), ("b1", "b")], true), ["cp", "a1", "b1"]);
    }
}
