//! The management API, which alone tells a queue's type, members and leader.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use http::{HeaderMap, Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::RabbitMq;
use crate::model::history::{Peer, Stream};
use crate::targets::prober::net::{Api, Dialer};
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::{bad_input, with_timeout};

pub struct Management {
    api: Api,
    config: RabbitMq,
    login: (String, String),
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Queue {
    pub name: String,
    /// `quorum`, `stream` or `classic`.
    #[serde(rename = "type")]
    pub kind: String,
    pub durable: bool,
    /// Such a queue goes with its client, so nobody expects it to survive a fault.
    pub exclusive: bool,
    pub auto_delete: bool,
    /// The node of its leader, or of its only copy.
    pub node: String,
    members: Vec<String>,
    online: Vec<String>,
    state: String,
    /// A classic queue has these only if it is mirrored, which RabbitMQ 3 can do.
    slave_nodes: Option<Vec<String>>,
    synchronised_slave_nodes: Vec<String>,
    /// Only the list of all queues has it.
    pub policy: Option<String>,
}

impl Queue {
    /// The nodes that have a copy, in order.
    pub fn nodes(&self) -> Vec<String> {
        let mut nodes =
            if self.members.is_empty() { vec![self.node.clone()] } else { self.members.clone() };
        nodes.extend(self.slave_nodes.iter().flatten().cloned());
        nodes.sort();
        nodes
    }

    pub fn is_mirrored(&self) -> bool {
        self.slave_nodes.is_some()
    }

    /// Without its members' own answers, it goes by the list of queues.
    pub fn stream(self, raft: Option<Vec<RaftMember>>) -> Stream {
        let peer = |name: String| {
            let (leader, current) = match &raft {
                Some(members) => {
                    let (leader, term) = raft_leader(members).unzip();
                    let own = members.iter().find(|one| one.node == name);
                    let follows =
                        own.is_some_and(|one| one.state == "follower" && one.term.as_u64() == term);
                    (leader == Some(&name), leader == Some(&name) || follows)
                }
                None => {
                    let is_up = self.online.contains(&name)
                        || self.synchronised_slave_nodes.contains(&name)
                        || (self.members.is_empty()
                            && self.node == name
                            && !["down", "stopped", "crashed"].contains(&&*self.state));
                    (is_up && self.node == name, is_up)
                }
            };
            Peer { name, leader, current, ..Peer::default() }
        };
        let peers = Vec::from_iter(self.nodes().into_iter().map(peer));
        Stream {
            name: self.name,
            replicas: peers.len(),
            storage: self.kind,
            peers,
            partition: None,
        }
    }

    pub fn is_copy_of(&self, like: &Self) -> bool {
        (&self.kind, self.durable, self.nodes()) == (&like.kind, like.durable, like.nodes())
    }
}

/// One member of a quorum queue, as it describes itself.
#[derive(Deserialize)]
pub struct RaftMember {
    #[serde(rename = "Node Name")]
    pub node: String,
    #[serde(rename = "Raft State")]
    state: Value,
    #[serde(rename = "Term", default)]
    term: Value,
}

/// The leader with the highest term, since a deposed one may not know it yet.
pub fn raft_leader(members: &[RaftMember]) -> Option<(&String, u64)> {
    let leaders = members.iter().filter(|one| one.state == "leader");
    leaders.filter_map(|one| Some((&one.node, one.term.as_u64()?))).max_by_key(|(_, term)| *term)
}

fn encode(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

impl Management {
    pub fn new(dialer: Arc<Dialer>, access: &Access, config: &RabbitMq) -> Result<Self> {
        let (user, password) = config.credentials(access)?;
        let (api, login) = (Api::new(dialer, HeaderMap::new())?, (user.into(), password.into()));
        Ok(Self { api, config: config.clone(), login })
    }

    /// Returns `None` for the status 404.
    async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Option<Value>> {
        self.call_within(5, method, path, body).await
    }

    async fn call_within(
        &self,
        seconds: u64,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Option<Value>> {
        let RabbitMq { endpoint, management_port, vhost, .. } = &self.config;
        let path = format!("/api/{}", path.replace("{vhost}", &encode(vhost)));
        let request = self.api.request_at(&endpoint.host, *management_port, method, &path);
        let request = request.basic_auth(&self.login.0, Some(&self.login.1));
        let request = request.header("content-type", "application/json");
        let request = request.body(body.map(|body| body.to_string()).unwrap_or_default());
        let (status, body) = with_timeout(seconds, Api::send(request)).await.map_err(|error| {
            error.context(format!("asking the management API on port {management_port}"))
        })?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        match status {
            StatusCode::NOT_FOUND => Ok(None),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(bad_input(format!(
                "the management API refused the user, who needs the tag `monitoring`, and `policymaker` too for a mirrored queue: {}",
                answer["reason"]
            ))),
            _ if status.is_success() => Ok(Some(answer)),
            _ => bail!("the management API answered {status}: {}", answer["reason"]),
        }
    }

    /// Every queue of the virtual host. Statistics are left out, because they wait for dead nodes.
    pub async fn queues(&self) -> Result<Vec<Queue>> {
        let all = self.call(Method::GET, "queues/{vhost}?disable_stats=true", None).await?;
        let missing = || bad_input(format!("there is no vhost {:?}", self.config.vhost));
        Ok(serde_json::from_value(all.ok_or_else(missing)?)?)
    }

    /// The nodes that share the answering node's metadata. Mnesia can stay split after a partition, with each
    /// side declaring its own queues, while the older quorum queues are whole again.
    pub async fn joined_nodes(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Node {
            name: String,
            running: bool,
        }
        let all = self.call_within(15, Method::GET, "nodes?disable_stats=true", None).await?;
        let all: Vec<Node> = serde_json::from_value(all.unwrap_or_default())?;
        Ok(all.into_iter().filter(|node| node.running).map(|node| node.name).collect())
    }

    pub async fn queue(&self, name: &str) -> Result<Option<Queue>> {
        let path = format!("queues/{{vhost}}/{}?disable_stats=true", encode(name));
        Ok(self.call(Method::GET, &path, None).await?.map(serde_json::from_value).transpose()?)
    }

    /// Makes a queue of the type and size of `like`, led by the same node.
    pub async fn declare(&self, name: &str, like: &Queue) -> Result<()> {
        // RabbitMQ 3 knows only the older name for a classic queue.
        let leader = if like.kind == "classic" { "master" } else { "leader" };
        let mut arguments =
            json!({"x-queue-type": like.kind, format!("x-queue-{leader}-locator"): "client-local"});
        match &*like.kind {
            "quorum" => {
                arguments["x-quorum-initial-group-size"] = like.nodes().len().into();
                // Each read-back returns the messages, and RabbitMQ 4 drops one after 20 returns.
                arguments["x-delivery-limit"] = i32::MAX.into();
            }
            "stream" => arguments["x-initial-cluster-size"] = like.nodes().len().into(),
            _ => {}
        }
        let body = json!({"durable": like.durable, "node": like.node, "arguments": arguments});
        self.call(Method::PUT, &format!("queues/{{vhost}}/{name}"), Some(body)).await.map(drop)
    }

    /// Gives a queue a policy of its own name, which mirrors it as `like` is.
    pub async fn mirror(&self, name: &str, like: &Queue) -> Result<()> {
        let with_statistics = format!("queues/{{vhost}}/{}", encode(&like.name));
        let like = self.call(Method::GET, &with_statistics, None).await?.unwrap_or_default();
        let mut definition =
            like["effective_policy_definition"].as_object().cloned().unwrap_or_default();
        definition.retain(|key, _| key.starts_with("ha-"));
        ensure!(!definition.is_empty(), "the management API does not tell the policy of `like`");
        let body =
            json!({"pattern": format!("^{name}$"), "priority": i32::MAX, "definition": definition});
        self.call(Method::PUT, &format!("policies/{{vhost}}/{name}"), Some(body)).await.map(drop)
    }

    /// The policy goes first, since only its queue leads to it.
    pub async fn delete(&self, name: &str, has_policy: bool) -> Result<()> {
        if has_policy {
            self.call(Method::DELETE, &format!("policies/{{vhost}}/{name}"), None).await?;
        }
        self.call(Method::DELETE, &format!("queues/{{vhost}}/{name}"), None).await.map(drop)
    }

    /// Asks each member of a quorum queue. There is no answer for other types, or before RabbitMQ 4.
    pub async fn raft(&self, queue: &Queue) -> Result<Option<Vec<RaftMember>>> {
        if queue.kind != "quorum" {
            return Ok(None);
        }
        let path = format!("queues/quorum/{{vhost}}/{}/status", encode(&queue.name));
        // The server waits about ten seconds for a member that is cut off.
        let members = self.call_within(15, Method::GET, &path, None).await?;
        Ok(members.map(serde_json::from_value).transpose()?)
    }

    /// The list of queues calls a member online if its node runs, even if it has not rejoined its queue.
    /// So the members' own answers count where they can be had.
    pub async fn stream(&self, queue: Queue) -> Result<Stream> {
        let raft = self.raft(&queue).await?;
        Ok(queue.stream(raft))
    }
}
