//! An agent's pod, and the tunnel that reaches it.

pub mod archive;
mod door;
pub mod hosts;
pub mod image;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, Portforwarder, PostParams};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::process::Child;

use super::spec::Agent;
use super::{Cluster, NAMESPACE, nodes, nothing_in, pods};

/// The agent's port.
pub const PORT: u16 = 7373;

/// An agent has this long to start, since its image may have to be pulled.
pub const START: Duration = Duration::from_secs(120);

/// What an agent on a worker requests.
const CPU: &str = "200m";
const MEMORY: &str = "64Mi";

/// A connection to an agent's port.
pub struct Tunnel {
    carrier: Carrier,
    pub stream: Box<dyn Duplex>,
}

/// Creates an agent's pod on a node.
pub async fn create(cluster: &Cluster, image: &str, node: &Node) -> Result<Pod> {
    // The control plane has room to spare, and its own servers must not starve the agent.
    let cpu = if nodes::is_control_plane(node) { "600m" } else { CPU };
    let mut pod = manifest(&cluster.spec.agent, image, &node.name_any(), cpu)?;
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

/// The agent's pod meets the `restricted` Pod Security level, and holds no credentials.
fn manifest(agent: &Agent, image: &str, node: &str, cpu: &str) -> Result<Pod> {
    Ok(serde_json::from_value(json!({
        "metadata": {"generateName": "zonefall-agent-", "labels": labels(agent), "annotations": agent.annotations},
        "spec": {
            "nodeName": node,
            "imagePullSecrets": pull_secrets(agent),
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
                "resources": {"requests": {"cpu": cpu, "memory": MEMORY}},
                "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    }))?)
}

pub fn labels(agent: &Agent) -> BTreeMap<String, String> {
    agent.labels.clone().into_iter().chain([(LABEL.0.into(), LABEL.1.into())]).collect()
}

/// A pod's `imagePullSecrets`.
pub fn pull_secrets(agent: &Agent) -> Value {
    agent.image_pull_secrets.iter().map(|name| json!({"name": name})).collect()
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
    fn the_config_adds_to_the_pod_and_cannot_hide_it_from_the_clean_up() {
        let map = |pairs: &[(&str, &str)]| {
            pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
        };
        let agent = Agent {
            labels: map(&[("team", "sre"), (LABEL.0, "other")]),
            annotations: map(&[("linkerd.io/inject", "enabled")]),
            image_pull_secrets: vec!["registry".into()],
            ..Agent::default()
        };
        let pod = manifest(&agent, "image", "node", CPU).unwrap();
        assert_eq!(*pod.labels(), map(&[("team", "sre"), LABEL]));
        assert_eq!(*pod.annotations(), agent.annotations);
        assert_eq!(pod.spec.unwrap().image_pull_secrets.unwrap()[0].name, "registry");
    }
}
