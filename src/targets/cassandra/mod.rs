//! Cassandra: one row a write, each in a partition of its own.

mod address;
mod audit;
mod replicas;
mod sample;
mod schema;
mod session;
mod store;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::discovery::{Discovery, passwords};
use super::prober::protocol::Access;
use super::{Driver, Kind, Store};
use crate::cluster::spec::SecretRef;
use crate::model::checks::is_system_keyspace;
use crate::plan::config::keys::{PASSWORD, SERVICE, TLS, USERNAME, port};
use crate::plan::config::shape::Need::*;
use crate::plan::config::shape::{Key, Shape, key};
use crate::plan::config::yaml::{Node, Report};
use crate::plan::config::{Endpoint, Login};
use crate::plan::targets::{Ability, Levels, Settings};

pub const KIND: Kind = {
    use Ability::*;
    let abilities = &[Writes, Reads, Members, Replicas, Quorum, Keyspaces];
    let mut kind = Kind::of::<Cassandra>(
        ("cassandra", "A Cassandra cluster."),
        KEYS,
        read,
        abilities,
        DISCOVERY,
    );
    (kind.plan.levels, kind.audit) = (LEVELS, audit::rules);
    kind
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
        let own =
            description.ring()?.keyspaces.into_iter().filter(|one| !is_system_keyspace(&one.name));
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

fn read(node: &Node, report: &mut Report) -> Arc<dyn Settings> {
    Arc::new(Cassandra {
        endpoint: node.endpoint(report),
        like: node.get("like"),
        login: node.login(report),
        keepalive_interval: node.duration("keepalive_interval"),
        keepalive_timeout: node.duration("keepalive_timeout"),
    })
}

impl Settings for Cassandra {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        self.login.secrets().collect()
    }

    fn like(&self) -> Option<&str> {
        Some(&self.like)
    }
}

#[async_trait]
impl Driver for Cassandra {
    async fn find_like(&self, access: &Access, at: SocketAddr) -> Result<()> {
        store::find_like(access, self, at).await
    }

    /// Reads some rows of the keyspaces that the question names, through each member.
    async fn answer(&self, access: &Access, question: Value) -> Result<Value> {
        let store = store::Connection::open(access, self).await?;
        Ok(json!(sample::keyspaces(&store.session(), &serde_json::from_value(question)?).await?))
    }

    async fn connect(&self, access: &Access) -> Result<Box<dyn Store>> {
        Ok(Box::new(store::Connection::open(access, self).await?))
    }
}
