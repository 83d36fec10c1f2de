//! A cluster, with the agents that probe it and the nemesis that harms it. All three can be simulated.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::{Nemesis, RealFaults};
use crate::cluster::error::{BadInput, NoEvidence};
use crate::cluster::host::progress;
use crate::cluster::nodes::{self, Nodes};
use crate::cluster::pods::Lost;
use crate::cluster::{Cluster, agent_pod};
use crate::plan::config::Config;
use crate::targets::agents::{self, Agent, Agents};

pub struct Testbed {
    pub cluster: Cluster,
    pub config: Arc<Config>,
    pub agents: Box<dyn Agents>,
    pub nemesis: Rc<dyn Nemesis>,
}

impl Testbed {
    pub fn real(cluster: Cluster, config: impl Into<Arc<Config>>) -> Rc<Self> {
        let agents = Box::new(agents::Pods(cluster.clone()));
        Rc::new(Self { cluster, config: config.into(), agents, nemesis: Rc::new(RealFaults) })
    }

    /// Starts one agent, to ask a store something.
    pub async fn start_agent(&self) -> Result<Agent> {
        self.start_agents(1, &Lost::new()).await?.pop().context("no agent started")
    }

    /// Starts at most `count` agents, on nodes that are not `lost`.
    pub async fn start_agents(&self, count: usize, lost: &Lost) -> Result<Vec<Agent>> {
        let nodes = self.cluster.nodes().await?;
        let mut hosts = agent_pod::hosts::choose(&self.cluster, &nodes).await?;
        // A node stays `Ready` for a while after a fault, and could not start an agent.
        hosts.retain(|node| !lost.contains(&node.name_any()));
        hosts.truncate(count);
        if hosts.is_empty() {
            bail!(NoEvidence("no node is ready to run an agent".into()));
        }
        self.start_on(&nodes, &hosts).await
    }

    /// Replaces an agent that died with its node.
    pub async fn replace(&self, agent: &Agent) -> Result<Agent> {
        let nodes = self.cluster.nodes().await?;
        let node = nodes.get(&agent.node).context(NoEvidence(format!("{} is gone", agent.node)))?;
        agent.process.remove().await?;
        let new = self.start_on(&nodes, &[node]).await?.pop().context("no agent started")?;
        Ok(Agent { zone: agent.zone.clone(), ..new })
    }

    async fn start_on(&self, nodes: &Nodes, hosts: &[&Node]) -> Result<Vec<Agent>> {
        let agent = |(process, node): (_, &&Node)| Agent {
            process,
            node: node.name_any(),
            zone: nodes.zone_of(&node.name_any()),
            is_extra: self.cluster.is_own && !nodes::is_control_plane(node),
        };
        Ok(self.agents.start(hosts).await?.into_iter().zip(hosts).map(agent).collect())
    }

    /// Removes the scratch area that a run which died left in a target.
    pub async fn remove_scratch(&self, target: &str, scratch: &str) -> Result<()> {
        let Self { cluster, config, .. } = self;
        let store = config.targets.get(target).ok_or_else(|| {
            BadInput(format!(
                "the config has no target `{target}`; pass the run's own with --config"
            ))
        })?;
        // Otherwise the journal of a stack that has been removed could never be emptied.
        if let Some(service) = &store.endpoint().service
            && cluster.service(service).await.is_err_and(|error| error.is::<BadInput>())
        {
            progress::say(&format!(
                "warning: the Service {service} is gone; if its data is not, remove {scratch} from it"
            ));
            return Ok(());
        }
        let access = agents::access(cluster, config, target, scratch).await?;
        // The dead run's agents are still writing, and would make the scratch area again.
        self.agents.remove_all(true).await?;
        let removed = self.start_agent().await?.remove_scratch(access).await;
        self.agents.remove_all(false).await?;
        removed
    }
}
