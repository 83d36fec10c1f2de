//! RabbitMQ: publishes that count once they are confirmed, on a queue like the application's.

mod management;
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
use super::prober::protocol::Access;
use super::{Driver, Kind, Store};
use crate::cluster::spec::SecretRef;
use crate::plan::config::keys::{PASSWORD, PORT, SERVICE, TLS, USERNAME, port};
use crate::plan::config::shape::Need::*;
use crate::plan::config::shape::{Key, Shape, key};
use crate::plan::config::yaml::{Node, Report};
use crate::plan::config::{Endpoint, Login};
use crate::plan::targets::{Ability, Settings};

pub const KIND: Kind = {
    use Ability::*;
    let abilities = &[Writes, Members, Leader, Quorum, Streams, Counts, Lags, Pools];
    let named = ("rabbitmq", "A RabbitMQ cluster with the management plugin.");
    Kind::of::<RabbitMq>(named, KEYS, read, abilities, DISCOVERY)
};

const KEYS: &[Key] = &[
    SERVICE,
    port("5672"),
    key(
        "like",
        Shape::Text,
        Required,
        "The queue whose type, members and leader the probes' own queue copies.",
    ),
    key("vhost", Shape::Text, Default("/"), "The virtual host of that queue."),
    USERNAME,
    PASSWORD,
    key(
        "heartbeat",
        Shape::Duration,
        Default("5s"),
        "The AMQP heartbeat, by which a consumer notices a silent server.",
    ),
    key(
        "management_port",
        PORT,
        Optional,
        "The Service's port for the management API: by default 15672, or 15671 with `tls`.",
    ),
    TLS,
];

const DISCOVERY: Discovery = Discovery {
    offer: |backed| {
        (backed.has_port(5672) && backed.has_port(15672)).then(|| json!({"like": "unknown"}))
    },
    logins: |secrets| {
        let logins = passwords(secrets, &["rabbitmq-password", "password"], "user");
        logins.map(|(_, login)| login).chain([json!({})]).collect()
    },
    weakest: |description| {
        Some(description.streams()?.into_iter().min_by_key(|one| one.replicas)?.name)
    },
};

#[derive(Clone, Serialize, Deserialize)]
struct RabbitMq {
    endpoint: Endpoint,
    like: String,
    vhost: String,
    login: Login,
    heartbeat: Duration,
    management_port: u16,
}

impl RabbitMq {
    /// The user and the password. Every client defaults to RabbitMQ's own first user.
    fn credentials<'a>(&'a self, access: &'a Access) -> Result<(&'a str, &'a str)> {
        Ok(access.login(&self.login)?.unwrap_or(("guest", "guest")))
    }
}

fn read(node: &Node, report: &mut Report) -> Arc<dyn Settings> {
    let endpoint = node.endpoint(report);
    let usual = if endpoint.tls.is_some() { 15671 } else { 15672 };
    Arc::new(RabbitMq {
        endpoint,
        like: node.get("like"),
        vhost: node.get("vhost"),
        login: node.login(report),
        heartbeat: node.duration("heartbeat"),
        management_port: node
            .optional("management_port")
            .and_then(|port| port.parse().ok())
            .unwrap_or(usual),
    })
}

impl Settings for RabbitMq {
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
impl Driver for RabbitMq {
    async fn find_like(&self, access: &Access, at: SocketAddr) -> Result<()> {
        session::find_like(access, self, at).await
    }

    async fn connect(&self, access: &Access) -> Result<Box<dyn Store>> {
        Ok(Box::new(store::Connection::open(access, self).await?))
    }
}
