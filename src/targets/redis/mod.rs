//! Redis and Valkey: one field a write, in a hash of the probes' own.

mod session;
mod store;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::discovery::{Discovery, ServiceWithPod, reference};
use super::prober::protocol::Access;
use super::{Driver, Kind, Store};
use crate::cluster::spec::SecretRef;
use crate::plan::config::keys::{OBJECT, PASSWORD, PORT, TLS, USERNAME};
use crate::plan::config::shape::Need::*;
use crate::plan::config::shape::{Key, Shape, key};
use crate::plan::config::yaml::{Node, Report};
use crate::plan::config::{Endpoint, Login};
use crate::plan::targets::{Ability, Settings};

pub const KIND: Kind = {
    use Ability::*;
    let abilities = &[Writes, Reads, Members, Replicas, Leader, Standbys, Pools];
    let named = ("redis", "A Redis or Valkey primary and its replicas.");
    Kind::of::<Redis>(named, KEYS, read, abilities, Discovery::by(offer, logins))
};

const SERVER_PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;

const KEYS: &[Key] = &[
    key(
        "service",
        OBJECT,
        Required,
        "The Service that leads to the primary or, with `sentinel`, to the Sentinels.",
    ),
    key("port", PORT, Optional, "The Service's port: by default 6379, or 26379 with `sentinel`."),
    key("sentinel", Shape::Text, Optional, "The name under which the Sentinels know the primary."),
    USERNAME,
    PASSWORD,
    key(
        "sentinel_username",
        Shape::TextOrSecret,
        Optional,
        "The user to log in to the Sentinels as.",
    ),
    key("sentinel_password", Shape::Secret, Optional, "The Sentinels' password."),
    key("database", Shape::Integer(0..=65535), Default("0"), "The database's number."),
    key(
        "wait",
        Shape::Integer(0..=100),
        Default("0"),
        "How many replicas must have a write, by `WAIT`, before it counts as acknowledged. Set it as the application does.",
    ),
    TLS,
];

#[derive(Clone, Serialize, Deserialize)]
struct Redis {
    endpoint: Endpoint,
    sentinel: Option<String>,
    login: Login,
    sentinel_login: Login,
    database: u16,
    wait: usize,
}

fn read(node: &Node, report: &mut Report) -> Arc<dyn Settings> {
    let (mut endpoint, sentinel) = (node.endpoint(report), node.optional("sentinel"));
    if endpoint.port == 0 {
        endpoint.port = if sentinel.is_some() { SENTINEL_PORT } else { SERVER_PORT };
    }
    let stray = ["sentinel_username", "sentinel_password"].map(|key| node.entry(key));
    for entry in stray.into_iter().flatten().filter(|_| node.entry("sentinel").is_none()) {
        report.add(&entry.span, format!("`{}` needs `sentinel`", entry.key), "");
    }
    // A password needs no user.
    let login = |user, password| Login {
        username: node.text_or_secret(user),
        password: node.secret(password),
    };
    Arc::new(Redis {
        endpoint,
        sentinel,
        login: login("username", "password"),
        sentinel_login: login("sentinel_username", "sentinel_password"),
        database: node.get("database"),
        wait: node.get("wait"),
    })
}

fn offer(backed: &ServiceWithPod) -> Option<serde_json::Value> {
    if !backed.has_port(SENTINEL_PORT.into()) {
        return backed.has_port(SERVER_PORT.into()).then(|| json!({}));
    }
    // The usual charts name the primary in a variable.
    let mut variables = backed.containers().flat_map(|container| container.env.iter().flatten());
    let named = variables
        .find(|one| one.name.ends_with("_MASTER_SET") || one.name.ends_with("_PRIMARY_SET"));
    Some(json!({"sentinel": named.and_then(|one| one.value.as_deref()).unwrap_or("mymaster")}))
}

fn logins(secrets: &[k8s_openapi::api::core::v1::Secret]) -> Vec<serde_json::Value> {
    let keys = ["redis-password", "valkey-password", "password", "auth"];
    let passwords = secrets.iter().filter_map(|secret| reference(secret, &keys));
    let both = |password| {
        [
            json!({"password": password}),
            json!({"password": password, "sentinel_password": password}),
        ]
    };
    passwords.flat_map(both).chain([json!({})]).collect()
}

impl Settings for Redis {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        self.login.secrets().chain(self.sentinel_login.secrets()).collect()
    }
}

#[async_trait]
impl Driver for Redis {
    async fn connect(&self, access: &Access) -> Result<Box<dyn Store>> {
        Ok(Box::new(store::Connection::open(access, self).await?))
    }
}
