//! gRPC: a call of the standard health service.

mod health;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::discovery::{Backed, Discovery, no_login};
use super::{Ability, Driver, Kind};
use crate::configuration::keys::{HEADERS, PORT, SERVICE, TLS};
use crate::configuration::shape::Need::*;
use crate::configuration::shape::{Key, Shape, key};
use crate::configuration::yaml::{Node, Report};
use crate::configuration::{Endpoint, Headers, SecretRef};
use crate::prober::protocol::Access;
use crate::prober::traffic::Prober;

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

fn read(node: &Node, report: &mut Report) -> Arc<dyn Driver> {
    Arc::new(Grpc {
        endpoint: node.endpoint(report),
        name: node.get("name"),
        headers: node.headers(report),
    })
}

fn offer(backed: &Backed) -> Option<serde_json::Value> {
    let (port, probe) = backed
        .probed(|probe| probe.grpc.as_ref().map(|grpc| (IntOrString::Int(grpc.port), grpc)))?;
    Some(match probe.service.as_ref().filter(|name| !name.is_empty()) {
        Some(name) => json!({"port": port, "name": name}),
        None => json!({"port": port}),
    })
}

#[async_trait]
impl Driver for Grpc {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        self.headers.secrets().collect()
    }

    async fn requests(&self, access: &Access) -> Result<Prober> {
        health::open(access, self).await
    }
}
