//! The probes' keys, and the members that hold them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::{join_all, try_join_all};
use http::Uri;
use serde_json::{Value, json};

use super::gateway::{Gateway, Place};
use super::{Etcd, SERIALIZABLE};
use crate::model::checks::Term;
use crate::model::history::{Peer, WriteId};
use crate::plan::targets::Work;
use crate::targets::prober::copy::Drift;
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::{bad_input, is_bad_input, with_timeout};
use crate::targets::prober::traffic::ProbeError;
use crate::targets::{Description, Key, OnLeader, Replica, Store, Wanted, follow_leader, write_in};

/// A key that the login may read, for calls where the key does not matter.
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

fn host(member: &Value) -> Option<String> {
    urls(member, "peerURLs").first()?.host().map(String::from)
}

/// The writes among the keys of a range.
fn writes(found: &Value) -> Result<Vec<WriteId>> {
    ensure!(found["more"] != true, "it gave only some of the keys");
    let write = |pair: &Value| {
        let key = BASE64_STANDARD.decode(pair["key"].as_str().unwrap_or_default())?;
        Ok(write_in(&String::from_utf8(key)?, '/'))
    };
    found["kvs"].as_array().into_iter().flatten().map(write).filter_map(Result::transpose).collect()
}

impl Connection {
    pub async fn open(access: &Access, etcd: &Etcd) -> Result<Self> {
        let gateway = Gateway::new(access, etcd).await?;
        with_timeout(3, gateway.log_in(None)).await?;
        let connection =
            Self { gateway, scratch: access.scratch.clone(), port: etcd.endpoint.port };
        connection
            .ask(None, "kv/range", json!({"key": connection.path(ANY), "serializable": true}))
            .await?;
        if connection
            .ask(None, "maintenance/status", json!({}))
            .await
            .is_err_and(|error| is_bad_input(&error))
        {
            return Err(bad_input(
                "this login may not ask who leads; on etcd 3.5.28 to 3.5.31 and 3.6.0 to 3.6.11 that takes the role `root`",
            ));
        }
        Ok(connection)
    }

    fn path(&self, key: Key) -> String {
        encode(&format!("/{}/{}/{}", self.scratch, key.folder(), key.number))
    }

    /// Makes a call other than a probe, with a 3 s timeout.
    async fn ask(&self, place: Place<'_>, path: &str, body: Value) -> Result<Value> {
        with_timeout(3, self.gateway.call(place, path, body)).await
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

    /// The addresses to try for a member. Its client URL alone may be the Service, which reaches any member.
    fn places(&self, member: &Value) -> Vec<(String, u16)> {
        let told = urls(member, "clientURLs").into_iter();
        let told = told.filter_map(|url| Some((url.host()?.to_owned(), url.port_u16()?)));
        let mut places: Vec<_> =
            host(member).map(|host| (host, self.port)).into_iter().chain(told).collect();
        places.dedup();
        places
    }

    async fn replica(&self, member: &Value) -> Replica {
        let mut range = within(&format!("/{}", self.scratch));
        range["serializable"] = true.into();
        let read = async |(host, port): (String, u16)| {
            let found =
                with_timeout(20, self.gateway.call(Some((&host, port)), "kv/range", range.clone()))
                    .await?;
            ensure!(found["header"]["member_id"] == member["ID"], "another member has answered");
            writes(&found)
        };
        let answers = join_all(self.places(member).into_iter().map(read)).await;
        Replica {
            member: member["name"].as_str().unwrap_or_default().into(),
            writes: answers.into_iter().reduce(Result::or).context("it has no address").flatten(),
        }
    }

    async fn peer(&self, member: &Value) -> Peer {
        let places = self.places(member);
        let answers = places.iter().map(|(host, port)| self.leads(member, Some((host, *port))));
        let leads = join_all(answers).await.into_iter().flatten().next();
        Peer {
            name: member["name"].as_str().unwrap_or_default().into(),
            address: host(member),
            leader: leads == Some(true),
            current: leads.is_some(),
            ..Peer::default()
        }
    }
}

#[async_trait]
impl Store for Connection {
    /// A key prefix does not need to be created.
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

    async fn written(&self, wanted: &Wanted, _: Option<&str>) -> Result<Vec<WriteId>> {
        let list = |traffic| async move {
            let folder = within(&format!("/{}/{traffic}", self.scratch));
            writes(&with_timeout(20, self.gateway.call(None, "kv/range", folder)).await?)
        };
        Ok(try_join_all(wanted.keys().copied().map(list)).await?.concat())
    }

    async fn replicas(&self) -> Result<Vec<Replica>> {
        Ok(join_all(self.voters().await?.iter().map(|member| self.replica(member))).await)
    }

    async fn term(&self) -> Result<Term> {
        let read = self.ask(None, "kv/range", json!({"key": self.path(ANY)})).await?;
        let mark = read["header"]["raft_term"].as_str().map(|number| format!("term {number}"));
        Ok(Term { leader: self.leader().await?, mark })
    }

    async fn remove(&self, scratch: &str) -> Result<()> {
        let range = within(&format!("/{scratch}"));
        with_timeout(10, self.gateway.call(None, "kv/deleterange", range)).await.map(drop)
    }

    fn client(&self) -> String {
        "kept-alive connections to the JSON gateway, no retries".into()
    }

    async fn describe(&self) -> Result<Description> {
        let voters = self.voters().await?;
        Ok(Description::Voters(join_all(voters.iter().map(|member| self.peer(member))).await))
    }
}
