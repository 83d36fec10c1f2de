//! TCP: a connection that opens and, with TLS, a handshake that ends.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::discovery::{Discovery, ServiceWithPod, no_login};
use super::prober::net::Dialer;
use super::prober::protocol::Access;
use super::prober::traffic::Prober;
use super::{Driver, Kind};
use crate::cluster::spec::SecretRef;
use crate::plan::config::Endpoint;
use crate::plan::config::keys::{PORT, SERVICE, TLS};
use crate::plan::config::shape::Need::*;
use crate::plan::config::shape::{Key, key};
use crate::plan::config::yaml::{Node, Report};
use crate::plan::targets::{Ability, Settings};

pub const KIND: Kind = Kind::of::<Tcp>(
    ("tcp", "A port that takes connections."),
    KEYS,
    read,
    &[Ability::Requests],
    Discovery::by(offer, no_login),
);

const KEYS: &[Key] = &[SERVICE, key("port", PORT, Required, "The Service's port."), TLS];

#[derive(Serialize, Deserialize)]
struct Tcp {
    endpoint: Endpoint,
}

fn read(node: &Node, report: &mut Report) -> Arc<dyn Settings> {
    Arc::new(Tcp { endpoint: node.endpoint(report) })
}

fn offer(backed: &ServiceWithPod) -> Option<serde_json::Value> {
    let (port, ()) = backed.probed(|probe| Some((probe.tcp_socket.as_ref()?.port.clone(), ())))?;
    Some(json!({"port": port}))
}

impl Settings for Tcp {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        Vec::new()
    }
}

#[async_trait]
impl Driver for Tcp {
    async fn requests(&self, access: &Access) -> Result<Prober> {
        let dialer = Arc::new(Dialer::new(access).await?);
        dialer.try_tls().await?;
        Ok(Prober::of_requests("fresh connections", dialer.reserve(&access.target)?, move || {
            let dialer = dialer.clone();
            async move { dialer.dial().await.map(drop) }
        }))
    }
}
