//! The probes' keys, and the members that hold them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use http::Uri;
use serde_json::{Value, json};

use super::gateway::{Gateway, Place};
use super::{Etcd, SERIALIZABLE};
use crate::history::Peer;
use crate::prober::copy::Drift;
use crate::prober::protocol::Access;
use crate::prober::refusal::promptly;
use crate::prober::traffic::ProbeError;
use crate::targets::{Description, Key, OnLeader, Store, Work, follow_leader};

/// A key to ask for when any will do, and that the login may read.
const ANY: Key = Key { traffic: None, number: 0 };

pub struct Connection {
    gateway: Gateway,
    scratch: String,
    port: u16,
}

fn encode(key: &str) -> String {
    BASE64_STANDARD.encode(key)
}

/// The keys in a folder. `0` is the character after `/`.
fn within(folder: &str) -> Value {
    json!({"key": encode(&format!("{folder}/")), "range_end": encode(&format!("{folder}0"))})
}

fn urls(member: &Value, key: &str) -> Vec<Uri> {
    let all = member[key].as_array().into_iter().flatten();
    all.filter_map(|url| url.as_str()?.parse().ok()).collect()
}

impl Connection {
    pub async fn open(access: &Access, etcd: &Etcd) -> Result<Self> {
        let gateway = Gateway::new(access, etcd).await?;
        promptly(3, gateway.log_in(None)).await?;
        let connection =
            Self { gateway, scratch: access.scratch.clone(), port: etcd.endpoint.port };
        connection
            .ask(None, "kv/range", json!({"key": connection.path(ANY), "serializable": true}))
            .await?;
        Ok(connection)
    }

    fn path(&self, key: Key) -> String {
        encode(&format!("/{}/{}/{}", self.scratch, key.folder(), key.number))
    }

    /// A call that is no probe.
    async fn ask(&self, place: Place<'_>, path: &str, body: Value) -> Result<Value> {
        promptly(3, self.gateway.call(place, path, body)).await
    }

    async fn voters(&self) -> Result<Vec<Value>> {
        let list = self.ask(None, "cluster/member/list", json!({})).await?;
        let members = list["members"].as_array().context("it lists no member")?;
        Ok(members.iter().filter(|member| member["isLearner"] != true).cloned().collect())
    }

    async fn leader(&self) -> Result<String> {
        let status = self.ask(None, "maintenance/status", json!({})).await?;
        let leader =
            self.voters().await?.into_iter().find(|member| member["ID"] == status["leader"]);
        Ok(leader.context("it has no leader")?["name"].as_str().unwrap_or_default().into())
    }

    /// Whether this member leads. Fails unless it answers a linearizable read itself, which takes
    /// a leader, a majority, and all that was committed before.
    async fn leads(&self, member: &Value, place: Place<'_>) -> Result<bool> {
        let read = self.ask(place, "kv/range", json!({"key": self.path(ANY)})).await?;
        ensure!(read["header"]["member_id"] == member["ID"], "another member has answered");
        Ok(self.ask(place, "maintenance/status", json!({})).await?["leader"] == member["ID"])
    }

    async fn peer(&self, member: &Value) -> Peer {
        let (for_peers, for_clients) = (urls(member, "peerURLs"), urls(member, "clientURLs"));
        let host = for_peers.first().and_then(Uri::host);
        // What it tells clients may be the Service, which leads to any member.
        let told = for_clients.iter().filter_map(|url| Some((url.host()?, url.port_u16()?)));
        let mut places: Vec<_> =
            host.map(|host| (host, self.port)).into_iter().chain(told).collect();
        places.dedup();
        let answers =
            join_all(places.into_iter().map(|place| self.leads(member, Some(place)))).await;
        let leads = answers.into_iter().flatten().next();
        Peer {
            name: member["name"].as_str().unwrap_or_default().into(),
            address: host.map(String::from),
            leader: leads == Some(true),
            current: leads.is_some(),
            ..Peer::default()
        }
    }
}

#[async_trait]
impl Store for Connection {
    /// A prefix needs no making.
    async fn prepare(&self, _: usize, _: &Work) -> Result<()> {
        Ok(())
    }

    async fn write(&self, key: Key, _: Option<&str>) -> Result<(), ProbeError> {
        self.gateway.call(None, "kv/put", json!({"key": self.path(key)})).await.map(drop)
    }

    async fn read(&self, key: Key, level: Option<&str>) -> Result<bool, ProbeError> {
        let range = json!({"key": self.path(key), "serializable": level == Some(SERIALIZABLE)});
        Ok(self.gateway.call(None, "kv/range", range).await?["count"] == "1")
    }

    async fn upkeep(&self, on_leader: OnLeader, _: &Drift, pace: Duration) {
        follow_leader(on_leader, pace, || self.leader()).await;
    }

    async fn written(&self, traffic: usize, _: u64, _: Option<&str>) -> Result<Vec<u64>> {
        let folder = within(&format!("/{}/{traffic}", self.scratch));
        let found = promptly(20, self.gateway.call(None, "kv/range", folder)).await?;
        ensure!(found["more"] != true, "it gave only some of the keys");
        let number = |pair: &Value| {
            let key = String::from_utf8(
                BASE64_STANDARD.decode(pair["key"].as_str().unwrap_or_default())?,
            )?;
            Ok(key.rsplit('/').next().unwrap_or_default().parse()?)
        };
        found["kvs"].as_array().into_iter().flatten().map(number).collect()
    }

    async fn remove(&self, scratch: &str) -> Result<()> {
        let range = within(&format!("/{scratch}"));
        promptly(10, self.gateway.call(None, "kv/deleterange", range)).await.map(drop)
    }

    fn client(&self) -> String {
        "kept-alive connections to the JSON gateway, no retries".into()
    }

    async fn describe(&self) -> Result<Description> {
        let voters = self.voters().await?;
        Ok(Description::Voters(join_all(voters.iter().map(|member| self.peer(member))).await))
    }
}
