//! Kafka: records that count once the producer has their acknowledgement, on a topic like the application's.

mod client;
mod store;
mod topic;
mod window;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::discovery::{Discovery, passwords};
use super::prober::protocol::Access;
use super::{Driver, Kind, Store};
use crate::cluster::spec::SecretRef;
use crate::plan::config::keys::{PASSWORD, SERVICE, TLS, USERNAME, port};
use crate::plan::config::shape::Need::*;
use crate::plan::config::shape::{Key, Shape, key};
use crate::plan::config::yaml::{Node, Report};
use crate::plan::config::{Endpoint, Login};
use crate::plan::targets::{Ability, Settings};

pub const KIND: Kind = {
    use Ability::*;
    let abilities = &[Writes, Members, Leader, Streams, Counts, Lags, Resends];
    Kind::of::<Kafka>(("kafka", "A Kafka cluster."), KEYS, read, abilities, DISCOVERY)
};

const MECHANISMS: &[&str] = &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

const KEYS: &[Key] = &[
    SERVICE,
    port("9092"),
    key(
        "like",
        Shape::Text,
        Required,
        "The topic whose replicas and settings the probes' own topic copies.",
    ),
    key("acks", Shape::Choice(&["all", "-1", "1", "0"]), Default("all"), "The producer's `acks`."),
    key(
        "idempotence",
        Shape::Bool,
        Optional,
        "The producer's `enable.idempotence`. As in the Java client, it is on by default if `acks` and `client.retries` allow it.",
    ),
    USERNAME,
    PASSWORD,
    key("mechanism", Shape::Choice(MECHANISMS), Default("PLAIN"), "The login's SASL mechanism."),
    TLS,
];

const DISCOVERY: Discovery = Discovery {
    offer: |backed| backed.has_port(9092).then(|| json!({"like": "unknown"})),
    logins: |secrets| {
        let mut logins = vec![json!({})];
        for (_, mut login) in passwords(secrets, &["client-passwords", "password"], "user1") {
            for mechanism in MECHANISMS {
                login["mechanism"] = json!(mechanism);
                logins.push(login.clone());
            }
        }
        logins
    },
    weakest: |description| {
        let topics = description.streams()?.into_iter().filter(|one| !one.name.starts_with('_'));
        Some(topics.min_by_key(|one| (one.replicas, one.partition.map(|it| it.min_in_sync)))?.name)
    },
};

#[derive(Clone, Serialize, Deserialize)]
struct Kafka {
    endpoint: Endpoint,
    like: String,
    acks: String,
    idempotence: Option<bool>,
    login: Login,
    mechanism: String,
}

impl Kafka {
    fn waits_for_all(&self) -> bool {
        matches!(&*self.acks, "all" | "-1")
    }
}

fn read(node: &Node, report: &mut Report) -> Arc<dyn Settings> {
    let kafka = Kafka {
        endpoint: node.endpoint_of_members(report),
        like: node.get("like"),
        acks: node.get("acks"),
        idempotence: node.optional("idempotence").map(|_| node.get("idempotence")),
        login: node.login(report),
        mechanism: node.get("mechanism"),
    };
    if let Some(entry) = node.entry("idempotence")
        && kafka.idempotence == Some(true)
        && !kafka.waits_for_all()
    {
        report.add(&entry.span, "`idempotence` needs `acks: all`", "no producer starts without it");
    }
    Arc::new(kafka)
}

impl Settings for Kafka {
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
impl Driver for Kafka {
    async fn find_like(&self, access: &Access, at: SocketAddr) -> Result<()> {
        let mut config = client::config(access, self)?;
        // No certificate holds the address of the tunnel, which the API server has led to the right pod.
        config.set("bootstrap.servers", at.to_string());
        config.set("ssl.endpoint.identification.algorithm", "none");
        let all = client::log_in(&config, None).await?.1;
        topic::find_like(&topic::partitions(&all)?, &self.like)
    }

    async fn connect(&self, access: &Access) -> Result<Box<dyn Store>> {
        Ok(Box::new(store::Connection::open(access, self).await?))
    }
}
