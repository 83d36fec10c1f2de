//! OpenBao and Vault probes: one secret a write, in a KV mount of their own.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderValue, Method, Request, StatusCode};
use http_body_util::Full;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::copy::Drift;
use super::http::{Client, Share};
use super::protocol::{Access, Description};
use super::refusal::bad_input;
use super::store::{Key, OnLeader, Store};
use super::tls;
use super::traffic::Miss;
use crate::config::{self, Target};
use crate::history::{Level, Operation, Peer};

pub(super) struct OpenBao {
    client: Client,
    token: HeaderValue,
    space: String,
    target: Target,
    shares: tokio::sync::OnceCell<Vec<Share>>,
    is_in: AtomicBool,
}

/// An answer that is no success.
#[derive(Debug, thiserror::Error)]
#[error("status {}{}", .0.as_u16(), .1)]
struct Denial(StatusCode, String);

fn status(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref::<Denial>().map(|denial| denial.0)
}

impl OpenBao {
    /// Gives the answer's `data`.
    async fn send(&self, method: Method, path: &str, body: Value) -> Result<Value, Miss> {
        let request = Request::builder()
            .method(method)
            .uri(format!("/v1/{path}"))
            .header("x-vault-token", &self.token)
            .body(if body.is_null() { Full::default() } else { body.to_string().into() })
            .map_err(|error| Miss::Skipped(error.into()))?;
        let mut bytes = Vec::new();
        let status = self.client.send(request, |more| bytes.extend(more)).await?;
        let mut answer: BTreeMap<String, Value> =
            serde_json::from_slice(&bytes).unwrap_or_default();
        if status.is_success() {
            return Ok(answer.remove("data").unwrap_or_default());
        }
        let why = answer.get("errors").and_then(|errors| errors[0].as_str());
        let denial = Denial(status, why.map(|why| format!(": {why}")).unwrap_or_default()).into();
        // A leader that loses its quorum answers 500 to a write that its successor may commit.
        Err(if status.is_server_error() { Miss::Unknown(denial) } else { Miss::Failed(denial) })
    }

    /// A request that is no probe.
    async fn chore<T>(&self, method: Method, path: &str, body: Value) -> Result<T>
    where
        T: DeserializeOwned,
    {
        let sent = timeout(Duration::from_secs(4), self.send(method, path, body));
        let data = sent.await.context("OpenBao does not answer")?.map_err(|miss| {
            let error = anyhow::Error::from(miss);
            match status(&error) {
                Some(StatusCode::FORBIDDEN) => {
                    bad_input(format!("the token was refused at {path}"))
                }
                _ => tls::blame(error),
            }
        })?;
        serde_json::from_value(data).with_context(|| format!("cannot read the answer of {path}"))
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.chore(Method::GET, path, Value::Null).await
    }

    async fn put(&self, path: &str, body: Value) -> Result<()> {
        self.chore::<IgnoredAny>(Method::PUT, path, body).await.map(drop)
    }

    fn path(&self, key: Key) -> String {
        let folder = key.traffic.map_or("seeds".into(), |traffic| traffic.to_string());
        format!("{}/{folder}/{}", self.space, key.number)
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Listing {
            keys: Vec<String>,
        }
        Ok(self.get::<Listing>(&format!("{folder}?list=true")).await?.keys)
    }

    /// Deletes many secrets at once, which Raft commits in batches. An unmount takes one commit
    /// for each.
    async fn empty(&self, space: &str) -> Result<()> {
        for folder in self.list(space).await? {
            let keys = self.list(&format!("{space}/{folder}")).await?;
            let delete = |key: String| {
                let path = format!("{space}/{folder}{key}");
                async move { self.send(Method::DELETE, &path, Value::Null).await.map(drop) }
            };
            stream::iter(keys).map(delete).buffer_unordered(32).try_collect::<()>().await?;
        }
        Ok(())
    }

    async fn servers(&self) -> Result<Vec<Server>> {
        #[derive(Deserialize)]
        struct Raft {
            config: Servers,
        }
        #[derive(Deserialize)]
        struct Servers {
            servers: Vec<Server>,
        }
        Ok(self.get::<Raft>("sys/storage/raft/configuration").await?.config.servers)
    }
}

#[derive(Deserialize)]
struct Server {
    node_id: String,
    address: String,
    leader: bool,
    voter: bool,
}

impl Store for OpenBao {
    type Config = config::OpenBao;

    async fn connect(access: &Access, config: &Self::Config) -> Result<Self> {
        let token = HeaderValue::try_from(access.secret(&config.token)?.trim())
            .map_err(|_| bad_input("the token holds characters that no token has"))?;
        let client = Client::new(access, false).await?;
        let (space, target) = (access.space.clone(), access.target.clone());
        Ok(Self {
            client,
            token,
            space,
            target,
            shares: tokio::sync::OnceCell::new(),
            is_in: false.into(),
        })
    }

    fn is_in(&self) -> bool {
        self.is_in.load(Ordering::Relaxed)
    }

    async fn prepare(&self, _: Operation) -> Result<()> {
        self.shares.get_or_try_init(|| async { self.client.reserve(&self.target) }).await?;
        let mounts = self.names().await?;
        self.is_in.store(true, Ordering::Relaxed);
        if !mounts.contains(&self.space) {
            let mount = json!({"type": "kv", "description": "zonefall's probes"});
            self.put(&format!("sys/mounts/{}", self.space), mount).await?;
        }
        Ok(())
    }

    async fn seed(&self, key: Key) -> Result<()> {
        self.put(&self.path(key), json!({"number": key.number})).await
    }

    async fn write(&self, key: Key, _: Option<Level>) -> Result<(), Miss> {
        self.send(Method::PUT, &self.path(key), json!({"number": key.number})).await.map(drop)
    }

    async fn read(&self, key: Key, _: Option<Level>) -> Result<bool, Miss> {
        match self.send(Method::GET, &self.path(key), Value::Null).await {
            Err(Miss::Failed(error)) if status(&error) == Some(StatusCode::NOT_FOUND) => Ok(false),
            other => Ok(other?["number"] == key.number),
        }
    }

    async fn upkeep(&self, on_leader: OnLeader, _: &Drift, pace: Duration) {
        let watch = async {
            loop {
                // Under a fault this fails, which the probes tell of.
                let servers = self.servers().await.unwrap_or_default();
                servers.iter().filter(|one| one.leader).for_each(|one| on_leader(&one.node_id));
                sleep(pace).await;
            }
        };
        futures::join!(watch, self.client.follow_dns());
    }

    async fn written(&self, traffic: usize, _: Option<Level>) -> Result<Vec<u64>> {
        let folder = format!("{}/{traffic}", self.space);
        // A standby may answer reads itself. One that has this mark has all that went before it.
        let mark = format!("mark-{:x}", fastrand::u64(..));
        if let Err(error) = self.put(&format!("{folder}/{mark}"), json!({"mark": true})).await {
            let is_gone = status(&error) == Some(StatusCode::NOT_FOUND)
                && !self.names().await?.contains(&self.space);
            return if is_gone { Ok(Vec::new()) } else { Err(error) };
        }
        let keys = self.list(&folder).await?;
        ensure!(keys.contains(&mark), "a server that is behind has answered");
        Ok(keys.iter().filter_map(|key| key.parse().ok()).collect())
    }

    async fn describe(&self) -> Result<Description> {
        let servers = self.servers().await?;
        let autopilot: Value = self.get("sys/storage/raft/autopilot/state").await?;
        let health = autopilot.get("servers").ok_or_else(|| anyhow!("autopilot has no state"))?;
        let peers = servers.into_iter().map(|Server { node_id, address, leader, voter }| Peer {
            current: voter && health[&node_id]["healthy"] == true,
            name: node_id,
            address: Some(address),
            leader,
            ..Peer::default()
        });
        Ok(Description::OpenBao(peers.collect()))
    }

    async fn names(&self) -> Result<Vec<String>> {
        let mounts: BTreeMap<String, IgnoredAny> = self.get("sys/mounts").await?;
        Ok(mounts.keys().map(|path| path.trim_end_matches('/').to_owned()).collect())
    }

    async fn remove(&self, space: &str) -> Result<()> {
        // Whatever this leaves, as under a token that may not list, goes with the mount.
        let _ = self.empty(space).await;
        // With no timeout of its own: it deletes every secret in turn before it answers.
        self.send(Method::DELETE, &format!("sys/mounts/{space}"), Value::Null).await?;
        Ok(())
    }

    fn client(&self) -> String {
        "fresh connections, no retries".into()
    }
}
