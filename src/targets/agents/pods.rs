//! Agents that are pods of a real cluster.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::Value;

use super::agent::answer;
use super::{Agents, Connection, Process};
use crate::cluster::agent_pod::{self, START, Tunnel, image};
use crate::cluster::error::describe;
use crate::cluster::host::clock;
use crate::cluster::{Cluster, Timeout, explain, pods};
use crate::targets::prober::protocol::{self, Fetched, Request, Response};

/// How long to retry a new agent rapidly, since every scenario waits for its start.
const USUAL_START: Duration = Duration::from_secs(5);

pub struct Pods(pub Cluster);

struct AgentPod(Cluster, Pod);

#[async_trait(?Send)]
impl Agents for Pods {
    async fn start(&self, hosts: &[&Node]) -> Result<Vec<Arc<dyn Process>>> {
        let image = image::provide(&self.0, hosts).await?;
        try_join_all(hosts.iter().map(|node| start(&self.0, &image, node))).await
    }

    async fn remove_all(&self, wait: bool) -> Result<()> {
        if wait { agent_pod::end_all(&self.0).await } else { agent_pod::remove_all(&self.0).await }
    }
}

async fn start(cluster: &Cluster, image: &str, node: &Node) -> Result<Arc<dyn Process>> {
    let pod = agent_pod::create(cluster, image, node).await?;
    let (api, name) = (cluster.api_of(&pod), pod.name_any());
    let answers = || async {
        // Poll, not watch: the pod's status lags the agent's first answer by up to a second.
        let until = Instant::now() + USUAL_START;
        loop {
            match agent_pod::connect(cluster, &pod, false).await {
                Ok(tunnel) => match set_clock(tunnel).await {
                    Err(_) if Instant::now() < until => {}
                    answer => return answer.map(Ok),
                },
                Err(_) if Instant::now() < until => {}
                Err(_) => return Ok(Err(pods::unready_reason(&api.get(&name).await?))),
            }
            tokio::time::sleep(Duration::from_millis(120)).await;
        }
    };
    match cluster.until("the agent to start", START, answers).await {
        Ok(()) => Ok(Arc::new(AgentPod(cluster.clone(), pod))),
        Err(error) if error.is::<Timeout>() => {
            bail!("{}{}", describe(&error), explain::why_not(cluster, &api.get(&name).await?).await)
        }
        Err(error) => bail!(describe(&error)),
    }
}

/// Sets the clock twice: the first call is slow because it opens the tunnel, so the second is more exact.
async fn set_clock(mut tunnel: Tunnel) -> Result<()> {
    for _ in 0..2 {
        answer(tunnel.ask(&Request::SetClock { now: clock::now() })).await?;
    }
    Ok(())
}

#[async_trait]
impl Process for AgentPod {
    async fn connect(&self, past_fault: bool) -> Result<Box<dyn Connection>> {
        Ok(Box::new(agent_pod::connect(&self.0, &self.1, past_fault).await?))
    }

    async fn is_gone(&self) -> bool {
        let ended = |pod: Pod| pods::is_finished(&pod) || pods::is_terminating(&pod);
        self.0
            .api_of(&self.1)
            .get_opt(&self.1.name_any())
            .await
            .is_ok_and(|pod| pod.is_none_or(ended))
    }

    async fn remove(&self) -> Result<()> {
        Ok(self.0.backend.delete_pod(&self.1, Some(0)).await?)
    }
}

#[async_trait]
impl Connection for Tunnel {
    async fn ask(&mut self, request: &Request) -> io::Result<Response<Value>> {
        protocol::ask(&mut self.stream, request).await
    }

    async fn fetch(&mut self, request: &Request) -> io::Result<Response<Fetched>> {
        protocol::ask(&mut self.stream, request).await
    }
}
