//! Prometheus: reads the alerts that a fault raises.

mod rules;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::discovery::{Discovery, ServiceWithPod, no_login};
use super::prober::protocol::Access;
use super::{AlertSource, Driver, Kind};
use crate::cluster::spec::SecretRef;
use crate::plan::config::keys::{HEADERS, PASSWORD, REQUEST_PATH, SERVICE, TLS, USERNAME, port};
use crate::plan::config::shape::Need::*;
use crate::plan::config::shape::{Key, key};
use crate::plan::config::yaml::{Node, Report};
use crate::plan::config::{Endpoint, Headers, Login};
use crate::plan::targets::{Ability, Settings};

pub const KIND: Kind = Kind::of::<Prometheus>(
    ("prometheus", "A Prometheus whose alerts are checked."),
    KEYS,
    read,
    &[Ability::Alerts],
    Discovery::by(offer, no_login),
);

const KEYS: &[Key] = &[
    SERVICE,
    port("9090"),
    key(
        "path",
        REQUEST_PATH,
        Optional,
        "What comes before `/api/v1`, where it has a route prefix.",
    ),
    USERNAME,
    PASSWORD,
    HEADERS,
    TLS,
];

#[derive(Serialize, Deserialize)]
struct Prometheus {
    endpoint: Endpoint,
    path: String,
    login: Login,
    headers: Headers,
}

fn read(node: &Node, report: &mut Report) -> Arc<dyn Settings> {
    Arc::new(Prometheus {
        endpoint: node.endpoint(report),
        path: node.get("path"),
        login: node.login(report),
        headers: node.headers(report),
    })
}

/// Also checks the image, because many other servers listen on port 9090.
fn offer(backed: &ServiceWithPod) -> Option<serde_json::Value> {
    let mut images = backed.containers().filter_map(|container| container.image.as_deref());
    let is_it = |image: &str| {
        image.rsplit('/').next().and_then(|last| last.split([':', '@']).next())
            == Some("prometheus")
    };
    let port = [9090, 80].into_iter().find(|port| backed.has_port(*port))?;
    images.any(is_it).then(|| json!({"port": port}))
}

impl Settings for Prometheus {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        self.login.secrets().chain(self.headers.secrets()).collect()
    }
}

#[async_trait]
impl Driver for Prometheus {
    async fn pager(&self, access: &Access) -> Result<Box<dyn AlertSource>> {
        Ok(Box::new(rules::Rules::open(access, self).await?))
    }
}
