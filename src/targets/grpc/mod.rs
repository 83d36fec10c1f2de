//! gRPC: a call of the standard health service.

mod health;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::discovery::{Discovery, ServiceWithPod, no_login};
use super::prober::protocol::Access;
use super::prober::traffic::Prober;
use super::{Driver, Kind};
use crate::cluster::spec::SecretRef;
use crate::plan::config::keys::{HEADERS, PORT, SERVICE, TLS};
use crate::plan::config::shape::Need::*;
use crate::plan::config::shape::{Key, Shape, key};
use crate::plan::config::yaml::{Node, Report};
use crate::plan::config::{Endpoint, Headers};
use crate::plan::targets::{Ability, Settings};

pub const KIND: Kind = Kind::of::<Grpc>(
    ("grpc", "A gRPC server with the standard health service."),
    KEYS,
    read,
    &[Ability::Requests],
    Discovery::by(offer, no_login),
);

const KEYS: &[Key] = &[
    SERVICE,
    key("port", PORT, Required, "The Service's port."),
    key(
        "name",
        Shape::Text,
        Optional,
        "The gRPC service to ask about: by default the server as a whole.",
    ),
    HEADERS,
    TLS,
];

#[derive(Serialize, Deserialize)]
struct Grpc {
    endpoint: Endpoint,
    name: String,
    headers: Headers,
}

fn read(node: &Node, report: &mut Report) -> Arc<dyn Settings> {
    Arc::new(Grpc {
        endpoint: node.endpoint(report),
        name: node.get("name"),
        headers: node.headers(report),
    })
}

fn offer(backed: &ServiceWithPod) -> Option<serde_json::Value> {
    let (port, probe) = backed
        .probed(|probe| probe.grpc.as_ref().map(|grpc| (IntOrString::Int(grpc.port), grpc)))?;
    Some(match probe.service.as_ref().filter(|name| !name.is_empty()) {
        Some(name) => json!({"port": port, "name": name}),
        None => json!({"port": port}),
    })
}

impl Settings for Grpc {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        self.headers.secrets().collect()
    }
}

#[async_trait]
impl Driver for Grpc {
    async fn requests(&self, access: &Access) -> Result<Prober> {
        health::open(access, self).await
    }
}
