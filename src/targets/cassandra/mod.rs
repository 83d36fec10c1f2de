//! Cassandra: one row a write, each in a partition of its own.

mod address;
mod audit;
pub mod judge;
mod replicas;
mod ring;
mod sample;
mod schema;
mod sentences;
mod session;
mod store;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::discovery::{Discovery, passwords};
use super::{Ability, Driver, Kind, Levels, Store};
use crate::configuration::keys::{PASSWORD, SERVICE, TLS, USERNAME, port};
use crate::configuration::shape::Need::*;
use crate::configuration::shape::{Key, Shape, key};
use crate::configuration::yaml::{Node, Report};
use crate::configuration::{Endpoint, Login, SecretRef};
use crate::prober::protocol::Access;

pub const KIND: Kind = {
    use Ability::*;
    let abilities = &[Writes, Reads, Members, Replicas, Quorum, Keyspaces];
    Kind {
        levels: LEVELS,
        sentences: sentences::SENTENCES,
        audit: audit::rules,
        ..Kind::of::<Cassandra>(
            ("cassandra", "A Cassandra cluster."),
            KEYS,
            read,
            abilities,
            DISCOVERY,
        )
    }
};

#[rustfmt::skip]
const LEVELS: Levels = Levels {
    write: &[
        "ANY", "ONE", "TWO", "THREE", "QUORUM", "ALL", "LOCAL_ONE", "LOCAL_QUORUM", "EACH_QUORUM",
    ],
    read: &[
        "ONE", "TWO", "THREE", "QUORUM", "ALL", "LOCAL_ONE", "LOCAL_QUORUM", "EACH_QUORUM",
        "SERIAL", "LOCAL_SERIAL",
    ],
    usual: "LOCAL_QUORUM",
};

const KEYS: &[Key] = &[
    SERVICE,
    port("9042"),
    key(
        "like",
        Shape::Text,
        Required,
        "The keyspace whose replication the probes' own keyspace copies.",
    ),
    USERNAME,
    PASSWORD,
    key(
        "keepalive_interval",
        Shape::Duration,
        Default("1s"),
        "How often the driver pings a connection.",
    ),
    key("keepalive_timeout", Shape::Duration, Default("2s"), "How long it waits for the answer."),
    TLS,
];

const DISCOVERY: Discovery = Discovery {
    offer: |backed| backed.has_port(9042).then(|| json!({"like": "unknown"})),
    logins: |secrets| {
        let logins = passwords(secrets, &["password", "cassandra-password"], "cassandra");
        logins.map(|(_, login)| login).chain([json!({})]).collect()
    },
    weakest: |description| {
        let own = description
            .ring()?
            .keyspaces
            .into_iter()
            .filter(|one| !judge::is_system_keyspace(&one.name));
        Some(own.min_by_key(|keyspace| keyspace.factors.values().sum::<u32>())?.name)
    },
};

#[derive(Clone, Serialize, Deserialize)]
struct Cassandra {
    endpoint: Endpoint,
    like: String,
    #[serde(flatten)]
    login: Login,
    keepalive_interval: Duration,
    keepalive_timeout: Duration,
}

fn read(node: &Node, report: &mut Report) -> Arc<dyn Driver> {
    Arc::new(Cassandra {
        endpoint: node.endpoint(report),
        like: node.get("like"),
        login: node.login(report),
        keepalive_interval: node.duration("keepalive_interval"),
        keepalive_timeout: node.duration("keepalive_timeout"),
    })
}

#[async_trait]
impl Driver for Cassandra {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        self.login.secrets().collect()
    }

    fn like(&self) -> Option<&str> {
        Some(&self.like)
    }

    async fn find_like(&self, access: &Access, at: SocketAddr) -> Result<()> {
        store::find_like(access, self, at).await
    }

    async fn connect(&self, access: &Access) -> Result<Box<dyn Store>> {
        Ok(Box::new(store::Connection::open(access, self).await?))
    }
}
