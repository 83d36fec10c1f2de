//! The probes' mount. A probe opens a connection of its own, as OpenBao's short-lived clients do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use http_body_util::Full;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::OpenBao;
use crate::model::checks::Term;
use crate::model::history::{Peer, WriteId};
use crate::plan::targets::{Target, Work};
use crate::targets::prober::copy::Drift;
use crate::targets::prober::net::{Api, Client, Dialer, Share};
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::{bad_input, with_timeout};
use crate::targets::prober::traffic::ProbeError;
use crate::targets::{Description, Key, OnLeader, Store, Wanted, follow_leader};

const TOKEN: HeaderName = HeaderName::from_static("x-vault-token");

pub struct Connection {
    client: Client,
    api: Api,
    token: HeaderValue,
    scratch: String,
    target: Target,
    shares: tokio::sync::OnceCell<Vec<Share>>,
    is_in: AtomicBool,
}

/// An error response.
#[derive(Debug, thiserror::Error)]
#[error("status {}{}", .0.as_u16(), .1)]
struct ApiError(StatusCode, String);

fn status(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref::<ApiError>().map(|error| error.0)
}

/// An answer's `data`.
fn data(status: StatusCode, body: &[u8]) -> Result<Value, ProbeError> {
    let mut answer: BTreeMap<String, Value> = serde_json::from_slice(body).unwrap_or_default();
    if status.is_success() {
        return Ok(answer.remove("data").unwrap_or_default());
    }
    let why = answer.get("errors").and_then(|errors| errors[0].as_str());
    let error = ApiError(status, why.map(|why| format!(": {why}")).unwrap_or_default()).into();
    // A leader that loses its quorum answers 500 to a write that its successor may commit.
    Err(if status.is_server_error() {
        ProbeError::Unknown(error)
    } else {
        ProbeError::Failed(error)
    })
}

impl Connection {
    pub async fn open(access: &Access, config: &OpenBao) -> Result<Self> {
        let token = HeaderValue::try_from(access.secret(&config.token)?.trim())
            .map_err(|_| bad_input("the token holds characters that no token has"))?;
        let dialer = Arc::new(Dialer::new(access).await?);
        let api = Api::new(dialer.clone(), HeaderMap::from_iter([(TOKEN, token.clone())]))?;
        let (scratch, target) = (access.scratch.clone(), access.target.clone());
        Ok(Self {
            client: Client::new(dialer, false)?,
            api,
            token,
            scratch,
            target,
            shares: tokio::sync::OnceCell::new(),
            is_in: false.into(),
        })
    }

    async fn probe(&self, method: Method, path: &str, body: Value) -> Result<Value, ProbeError> {
        let request = Request::builder()
            .method(method)
            .uri(format!("/v1/{path}"))
            .header(TOKEN, &self.token)
            .body(if body.is_null() { Full::default() } else { body.to_string().into() })
            .map_err(|error| ProbeError::Skipped(error.into()))?;
        let mut bytes = Vec::new();
        let status = self.client.send(request, |more| bytes.extend(more)).await?;
        data(status, &bytes)
    }

    /// Sends a request other than a probe, with no timeout.
    async fn send(&self, method: Method, path: &str, body: Value) -> Result<Value, ProbeError> {
        let request = self.api.request(method, &format!("/v1/{path}"));
        let request = if body.is_null() { request } else { request.body(body.to_string()) };
        let (status, bytes) = Api::send(request).await?;
        data(status, &bytes)
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<T> {
        let sent = with_timeout(4, self.send(method, path, body)).await;
        let data = sent.map_err(|error| match status(&error) {
            Some(StatusCode::FORBIDDEN) => bad_input(format!("the token was refused at {path}")),
            _ => error,
        })?;
        serde_json::from_value(data).with_context(|| format!("cannot read the answer of {path}"))
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Method::GET, path, Value::Null).await
    }

    async fn put(&self, path: &str, body: Value) -> Result<()> {
        self.call::<IgnoredAny>(Method::PUT, path, body).await.map(drop)
    }

    fn path(&self, key: Key) -> String {
        format!("{}/{}/{}", self.scratch, key.folder(), key.number)
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Listing {
            keys: Vec<String>,
        }
        Ok(self.get::<Listing>(&format!("{folder}?list=true")).await?.keys)
    }

    /// Deletes secrets concurrently, so that Raft batches the commits. An unmount commits once per secret.
    async fn empty(&self, scratch: &str) -> Result<()> {
        for folder in self.list(scratch).await? {
            let keys = self.list(&format!("{scratch}/{folder}")).await?;
            let delete = |key: String| {
                let path = format!("{scratch}/{folder}{key}");
                async move { self.send(Method::DELETE, &path, Value::Null).await.map(drop) }
            };
            stream::iter(keys).map(delete).buffer_unordered(32).try_collect::<()>().await?;
        }
        Ok(())
    }

    async fn mounts(&self) -> Result<Vec<String>> {
        let mounts: BTreeMap<String, IgnoredAny> = self.get("sys/mounts").await?;
        Ok(mounts.keys().map(|path| path.trim_end_matches('/').to_owned()).collect())
    }

    /// `None` if its storage is not Raft.
    async fn raft_servers(&self) -> Result<Option<Vec<Server>>> {
        #[derive(Deserialize)]
        struct Raft {
            config: Servers,
        }
        #[derive(Deserialize)]
        struct Servers {
            servers: Vec<Server>,
        }
        match self.get::<Raft>("sys/storage/raft/configuration").await {
            Err(error)
                if matches!(
                    status(&error),
                    Some(StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST)
                ) =>
            {
                Ok(None)
            }
            raft => Ok(Some(raft?.config.servers)),
        }
    }

    /// The active server and the standbys that it has heard from, whatever the storage.
    async fn sharing_servers(&self) -> Result<Vec<Peer>> {
        let status: Value = self.get("sys/ha-status").await?;
        let peer = |node: &Value| Peer {
            name: node["hostname"].as_str().unwrap_or_default().into(),
            leader: node["active_node"] == true,
            current: true,
            ..Peer::default()
        };
        Ok(status["nodes"].as_array().context("it lists no server")?.iter().map(peer).collect())
    }

    async fn leader(&self) -> Result<String> {
        let leader = match self.raft_servers().await? {
            Some(servers) => servers.into_iter().find(|one| one.leader).map(|one| one.node_id),
            None => {
                self.sharing_servers().await?.into_iter().find(|one| one.leader).map(|one| one.name)
            }
        };
        leader.context("it has no leader")
    }

    async fn writes_of(&self, traffic: usize) -> Result<Vec<WriteId>> {
        let folder = format!("{}/{traffic}", self.scratch);
        // Write a barrier key: a standby may serve reads, and one that has this key has all earlier writes.
        let mark = format!("mark-{:x}", fastrand::u64(..));
        if let Err(error) = self.put(&format!("{folder}/{mark}"), json!({"mark": true})).await {
            let is_gone = status(&error) == Some(StatusCode::NOT_FOUND)
                && !self.mounts().await?.contains(&self.scratch);
            return if is_gone { Ok(Vec::new()) } else { Err(error) };
        }
        let keys = self.list(&folder).await?;
        ensure!(keys.contains(&mark), "a server that is behind has answered");
        Ok(keys.iter().filter_map(|key| Some((traffic, key.parse().ok()?))).collect())
    }
}

#[derive(Deserialize)]
struct Server {
    node_id: String,
    address: String,
    leader: bool,
    voter: bool,
}

#[async_trait]
impl Store for Connection {
    fn is_in(&self) -> bool {
        self.is_in.load(Ordering::Relaxed)
    }

    async fn attach(&self, _: usize, _: &Work) -> Result<()> {
        self.shares.get_or_try_init(|| async { self.client.reserve(&self.target) }).await.map(drop)
    }

    async fn prepare(&self, traffic: usize, work: &Work) -> Result<()> {
        self.attach(traffic, work).await?;
        let mounts = self.mounts().await?;
        self.is_in.store(true, Ordering::Relaxed);
        if !mounts.contains(&self.scratch) {
            let mount = json!({"type": "kv", "description": "zonefall's probes"});
            self.put(&format!("sys/mounts/{}", self.scratch), mount).await?;
        }
        Ok(())
    }

    async fn seed(&self, key: Key) -> Result<()> {
        self.put(&self.path(key), json!({"number": key.number})).await
    }

    async fn write(&self, key: Key, _: Option<&str>) -> Result<(), ProbeError> {
        self.probe(Method::PUT, &self.path(key), json!({"number": key.number})).await.map(drop)
    }

    async fn read(&self, key: Key, _: Option<&str>) -> Result<bool, ProbeError> {
        match self.probe(Method::GET, &self.path(key), Value::Null).await {
            Err(ProbeError::Failed(error)) if status(&error) == Some(StatusCode::NOT_FOUND) => {
                Ok(false)
            }
            other => Ok(other?["number"] == key.number),
        }
    }

    async fn upkeep(&self, on_leader: OnLeader, _: &Drift, pace: Duration) {
        follow_leader(on_leader, pace, || self.leader()).await;
    }

    async fn written(&self, wanted: &Wanted, _: Option<&str>) -> Result<Vec<WriteId>> {
        Ok(try_join_all(wanted.keys().map(|traffic| self.writes_of(*traffic))).await?.concat())
    }

    async fn describe(&self) -> Result<Description> {
        let Some(servers) = self.raft_servers().await? else {
            return self.sharing_servers().await.map(Description::Voters);
        };
        let autopilot: Value = self.get("sys/storage/raft/autopilot/state").await?;
        let health = autopilot.get("servers").ok_or_else(|| anyhow!("autopilot has no state"))?;
        let peers = servers.into_iter().map(|Server { node_id, address, leader, voter }| Peer {
            current: voter && health[&node_id]["healthy"] == true,
            name: node_id,
            address: Some(address),
            leader,
            ..Peer::default()
        });
        Ok(Description::Voters(peers.collect()))
    }

    /// Only the leader has autopilot's state.
    async fn term(&self) -> Result<Term> {
        if self.raft_servers().await?.is_none() {
            return Ok(Term { leader: self.leader().await?, mark: None });
        }
        let state: Value = self.get("sys/storage/raft/autopilot/state").await?;
        let leader = state["leader"].as_str().context("autopilot names no leader")?;
        let mark =
            state["servers"][leader]["last_term"].as_u64().map(|number| format!("term {number}"));
        Ok(Term { leader: leader.into(), mark })
    }

    async fn names(&self) -> Result<Option<Vec<String>>> {
        self.mounts().await.map(Some)
    }

    async fn remove(&self, scratch: &str) -> Result<()> {
        // Best effort: the unmount deletes whatever is left, as when the token may not list.
        let _ = self.empty(scratch).await;
        // No timeout here, because the unmount deletes every secret in turn before it answers.
        self.send(Method::DELETE, &format!("sys/mounts/{scratch}"), Value::Null).await?;
        Ok(())
    }

    fn client(&self) -> String {
        "fresh connections, no retries".into()
    }
}
