//! The parts of JetStream's JSON API that the probes use.

use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::Client;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::model::checks::Term;
use crate::model::history::{Peer, Stream};

pub const STREAM_NOT_FOUND: u32 = 10059;
pub const SUBJECTS_OVERLAP: u32 = 10065;
pub const NO_REPLACEMENT: u32 = 10075;

/// The request timeout. It exceeds the time that JetStream takes to report that it has no leader.
const PATIENCE: Duration = Duration::from_secs(4);

/// A server counts a peer as current for a while after its last heartbeat, which is due each second.
const SILENT: Duration = Duration::from_secs(3);

/// An error response from JetStream.
#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{description}")]
struct ApiError {
    #[serde(default)]
    err_code: u32,
    #[serde(default)]
    description: String,
}

/// JetStream's code for the error, if it was JetStream that gave it.
pub fn code(error: &anyhow::Error) -> Option<u32> {
    error.downcast_ref::<ApiError>().map(|error| error.err_code)
}

#[derive(Deserialize)]
pub struct Info {
    pub config: Config,
    pub created: String,
    pub state: State,
    cluster: Option<Cluster>,
}

/// The settings that the probes' stream copies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub name: String,
    pub num_replicas: usize,
    pub storage: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub persist_mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Value>,
}

#[derive(Deserialize)]
pub struct State {
    pub messages: u64,
    pub first_seq: u64,
    pub last_seq: u64,
    #[serde(default)]
    pub num_deleted: u64,
}

#[derive(Deserialize)]
struct Cluster {
    leader: Option<String>,
    /// Present from NATS 2.12 on.
    leader_since: Option<String>,
    #[serde(default)]
    replicas: Vec<Replica>,
    desired: Option<Value>,
}

#[derive(Deserialize)]
struct Replica {
    name: String,
    current: bool,
    #[serde(default)]
    offline: bool,
    /// Nanoseconds since it was last heard from.
    active: i64,
}

impl Info {
    /// Lists the peers, leader first. An unclustered stream lives on the server that the client is connected
    /// to.
    pub fn peers(&self, client: &Client) -> Vec<Peer> {
        let peer = |name, leader, current| Peer { name, leader, current, ..Peer::default() };
        let Some(Cluster { leader, replicas, .. }) = &self.cluster else {
            return vec![peer(client.server_info().server_name, true, true)];
        };
        let leader = leader.clone().filter(|name| !name.is_empty());
        let followers = replicas.iter().map(|replica| {
            let heard = !replica.offline && replica.active < SILENT.as_nanos() as i64;
            peer(replica.name.clone(), false, leader.is_some() && replica.current && heard)
        });
        leader.clone().map(|name| peer(name, true, true)).into_iter().chain(followers).collect()
    }

    pub fn term(&self, client: &Client) -> Option<Term> {
        let leader = self.peers(client).into_iter().find(|peer| peer.leader)?.name;
        let since =
            self.cluster.as_ref().map_or(Some(&self.created), |all| all.leader_since.as_ref());
        Some(Term { leader, mark: since.map(|time| format!("the term since {time}")) })
    }

    /// Whether the peers are changing. Newer servers report `desired`; older ones list surplus peers.
    pub fn is_moving(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| {
            cluster.desired.is_some() || cluster.replicas.len() >= self.config.num_replicas
        })
    }

    pub fn stream(&self, client: &Client) -> Stream {
        let Config { name, num_replicas: replicas, storage, .. } = self.config.clone();
        Stream { name, replicas, storage, peers: self.peers(client), partition: None }
    }
}

pub fn parse<T: DeserializeOwned>(payload: &[u8]) -> Result<T> {
    let mut answer: Value = serde_json::from_slice(payload)?;
    match answer.get_mut("error") {
        Some(error) => Err(serde_json::from_value::<ApiError>(error.take())?.into()),
        None => Ok(serde_json::from_value(answer)?),
    }
}

/// Asks `$JS.API.STREAM.{what}`.
pub async fn ask<T: DeserializeOwned>(client: &Client, what: &str, body: Value) -> Result<T> {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let request = client.request(format!("$JS.API.STREAM.{what}"), body.into());
    let answer = timeout(PATIENCE, request).await.context("JetStream does not answer")?;
    parse(&answer.context("JetStream does not answer")?.payload)
}

/// `None` only if the cluster's leader knows no such stream.
pub async fn info(client: &Client, name: &str) -> Result<Option<Info>> {
    match ask(client, &format!("INFO.{name}"), Value::Null).await {
        // A server that has not opened the stream yet returns the same error.
        Err(error) if code(&error) == Some(STREAM_NOT_FOUND) => {
            let is_listed = names(client).await?.iter().any(|known| known == name);
            if is_listed { Err(error) } else { Ok(None) }
        }
        other => other.map(Some),
    }
}

pub async fn names(client: &Client) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Page {
        total: usize,
        streams: Option<Vec<String>>,
    }
    let mut all = Vec::new();
    loop {
        let page: Page = ask(client, "NAMES", json!({"offset": all.len()})).await?;
        let more = page.streams.unwrap_or_default();
        let is_empty = more.is_empty();
        all.extend(more);
        if is_empty || all.len() >= page.total {
            return Ok(all);
        }
    }
}
