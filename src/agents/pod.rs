//! An agent's pod, and the port-forward that reaches it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, ListParams, Portforwarder, PostParams};
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::process::Child;

use super::{door, image};
use crate::cluster::nodes::{self, Nodes};
use crate::cluster::pods::Lost;
use crate::cluster::{Cluster, Engine, NAMESPACE, Timeout, nothing_in, pods, unless_gone};
use crate::configuration::Config;
use crate::error::{BadInput, NoEvidence, describe};
use crate::history::Millis;
use crate::host::{clock, progress};
use crate::prober::protocol::{self, Access, PORT, Refusal, Request, Response};
use crate::prober::refusal::{NoEntry, NotShown};

const LABEL: (&str, &str) = ("app.kubernetes.io/name", "zonefall-agent");
/// An image may have to be pulled.
const START: Duration = Duration::from_secs(120);
/// For this long it is tried without a pause, since every scenario waits for it.
const USUAL_START: Duration = Duration::from_secs(5);
/// An agent ends every call within a minute.
const CALL: Duration = Duration::from_secs(75);

/// A running agent.
#[derive(Clone)]
pub struct Agent {
    api: Api<Pod>,
    name: String,
    pub node: String,
    pub zone: Option<String>,
    /// For one on a worker of our own cluster, the engine that runs its node.
    engine: Option<Engine>,
}

/// A connection to an agent.
pub struct Link {
    carrier: Carrier,
    stream: Box<dyn Duplex>,
}

enum Carrier {
    Forward(Portforwarder),
    Door(Child),
}

trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

impl Agent {
    /// Starts one, to ask a store something.
    pub async fn launch_one(cluster: &Cluster, config: &Config) -> Result<Self> {
        Self::launch(1, cluster, config, &Lost::new()).await?.pop().context("no agent started")
    }

    /// Starts at most `count` agents, on nodes that are not `lost`.
    pub async fn launch(
        count: usize,
        cluster: &Cluster,
        config: &Config,
        lost: &Lost,
    ) -> Result<Vec<Self>> {
        let nodes = cluster.nodes().await?;
        let mut hosts = hosts(&nodes, cluster.kind.is_some());
        // A node stays `Ready` for a while after a fault, and could not start an agent.
        hosts.retain(|node| !lost.contains(&node.name_any()));
        hosts.truncate(count);
        if hosts.is_empty() {
            bail!(NoEvidence("no node is ready to run an agent".into()));
        }
        let image = image::provide(cluster, config, &hosts).await?;
        try_join_all(
            hosts
                .iter()
                .map(|node| Self::start(cluster, &image, node, nodes.zone_of(&node.name_any()))),
        )
        .await
    }

    /// Starts another in the place of this one, which has ended with its node.
    pub async fn replace(&self, cluster: &Cluster, config: &Config) -> Result<Self> {
        let nodes = cluster.nodes().await?;
        let node = nodes.get(&self.node).context(NoEvidence(format!("{} is gone", self.node)))?;
        let at_once = DeleteParams::default().grace_period(0);
        unless_gone(self.api.delete(&self.name, &at_once).await)?;
        let image = image::provide(cluster, config, &[node]).await?;
        Self::start(cluster, &image, node, self.zone.clone()).await
    }

    async fn start(
        cluster: &Cluster,
        image: &str,
        node: &Node,
        zone: Option<String>,
    ) -> Result<Self> {
        let own = cluster.kind.as_ref().filter(|_| !nodes::is_control_plane(node));
        // The control plane has room to spare, and its own servers must not starve the agent.
        let cpu = if nodes::is_control_plane(node) { "600m" } else { "200m" };
        let (engine, node) = (own.map(|kind| kind.engine), node.name_any());
        let api = cluster.api::<Pod>(NAMESPACE);
        let name =
            api.create(&PostParams::default(), &manifest(image, &node, cpu)?).await?.name_any();
        let agent = Self { api, name, node, zone, engine };
        let answers = || async {
            // Its status trails its first answer by up to a second, so no watch tells when to try.
            let until = Instant::now() + USUAL_START;
            loop {
                match agent.link().await {
                    Ok(mut link) => match link.set_clock().await {
                        Err(_) if Instant::now() < until => {}
                        answer => return answer.map(Ok),
                    },
                    Err(_) if Instant::now() < until => {}
                    Err(_) => return Ok(Err(pods::hindrance(&agent.api.get(&agent.name).await?))),
                }
                tokio::time::sleep(Duration::from_millis(120)).await;
            }
        };
        if let Err(error) = cluster.until("the agent to start", START, answers).await {
            let why = if error.is::<Timeout>() {
                cluster.why_not(&agent.api.get(&agent.name).await?).await
            } else {
                String::new()
            };
            bail!("{}{why}", describe(&error));
        }
        Ok(agent)
    }

    pub async fn link(&self) -> Result<Link> {
        let opening = tokio::time::timeout(
            Duration::from_secs(10),
            self.api.portforward(&self.name, &[PORT]),
        );
        let mut forwarder = opening.await.context("its node does not answer")??;
        let stream = forwarder.take_stream(PORT).context("the port-forward has no stream")?;
        Ok(Link { carrier: Carrier::Forward(forwarder), stream: Box::new(stream) })
    }

    /// A link that goes past a fault on its node if there is one, where the cluster allows that.
    pub async fn link_past(&self, faulted: bool) -> Result<Link> {
        let Some(engine) = self.engine.filter(|_| faulted) else { return self.link().await };
        let (child, stream) = door::open(engine, &self.node, &self.name)?;
        Ok(Link { carrier: Carrier::Door(child), stream: Box::new(stream) })
    }

    /// Whether it is a zone's agent beside one on the control plane.
    pub fn is_extra(&self) -> bool {
        self.engine.is_some()
    }

    /// One call, over a connection of its own.
    pub async fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        self.link().await.map_err(|error| unreachable(&describe(&error)))?.call(request).await
    }

    /// Removes the probes' data from a store, and warns if the store has no way to.
    pub async fn remove_scratch(&self, access: Access) -> Result<()> {
        let name = access.name.clone();
        if let Some(why) =
            self.call::<Option<String>>(&Request::Remove { access, all: false }).await?
        {
            progress::say(&format!("warning: the probes' data stays in \"{name}\": {why}"));
        }
        Ok(())
    }

    /// Whether it has ended for good, and its record with it.
    pub async fn is_gone(&self) -> bool {
        let ended = |pod: Pod| pods::is_finished(&pod) || pods::is_terminating(&pod);
        self.api.get_opt(&self.name).await.is_ok_and(|pod| pod.is_none_or(ended))
    }
}

impl Link {
    /// The first call opens the tunnel, and so the second sets the clock more closely.
    async fn set_clock(&mut self) -> Result<()> {
        for _ in 0..2 {
            self.call::<()>(&Request::SetClock { now: clock::now() }).await?;
        }
        Ok(())
    }

    pub async fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        match tokio::time::timeout(CALL, protocol::ask::<Response<T>>(&mut self.stream, request))
            .await
        {
            Ok(Ok(Ok(answer))) => Ok(answer),
            Ok(Ok(Err(refusal))) => Err(error_of(refusal)),
            Ok(Err(error)) => bail!(unreachable(&error.to_string())),
            Err(_) => bail!(unreachable("it does not answer")),
        }
    }

    /// Ends the traffic. Returns the agent's reason if some of it proves nothing.
    pub async fn stop(&mut self, at: Millis) -> Option<String> {
        let answer = protocol::ask::<Response<()>>(&mut self.stream, &Request::Stop { at }).await;
        Some(answer.ok()?.err()?.message)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        match &mut self.carrier {
            Carrier::Forward(forwarder) => forwarder.abort(),
            Carrier::Door(child) => drop(child.start_kill()),
        }
    }
}

fn error_of(Refusal { bad_input, no_entry, not_shown, message }: Refusal) -> anyhow::Error {
    match (bad_input, no_entry) {
        _ if not_shown => anyhow::Error::new(NotShown).context(BadInput(message)),
        (true, true) => anyhow::Error::new(NoEntry).context(BadInput(message)),
        (true, false) => BadInput(message).into(),
        (false, true) => anyhow::Error::new(NoEntry).context(NoEvidence(message)),
        (false, false) => NoEvidence(message).into(),
    }
}

fn unreachable(why: &str) -> NoEvidence {
    NoEvidence(format!("the agent cannot be reached: {why}"))
}

/// A worker in each zone, so that each side of a partition has a client. On a cluster of ours the
/// control plane comes first, which no fault touches. On any other with fewer than two zones, two
/// workers, so that one is outside a fault.
fn hosts(nodes: &Nodes, own: bool) -> Vec<&Node> {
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

/// It meets the `restricted` Pod Security level, and holds no credentials.
fn manifest(image: &str, node: &str, cpu: &str) -> Result<Pod> {
    Ok(serde_json::from_value(json!({
        "metadata": {"generateName": "zonefall-agent-", "labels": {LABEL.0: LABEL.1}},
        "spec": {
            "nodeName": node,
            "tolerations": [{"operator": "Exists"}],
            // Started again, it would have lost its record and its clock.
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

/// Deletes every agent, and waits until each kubelet that is ready has ended its own.
pub(super) async fn end_all(cluster: &Cluster) -> Result<()> {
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
