//! HTTP: requests, and writes through the application itself.

mod marks;
mod requests;
mod routes;
mod store;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use http::Uri;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::discovery::{Discovery, ServiceWithPod, no_login};
use super::prober::protocol::Access;
use super::prober::traffic::Prober;
use super::{Driver, Kind, Store};
use crate::cluster::spec::SecretRef;
use crate::plan::config::keys::{HEADERS, OBJECT, PORT, REQUEST_PATH, TLS};
use crate::plan::config::shape::Need::*;
use crate::plan::config::shape::{Key, Shape, key};
use crate::plan::config::yaml::{Node, Report};
use crate::plan::config::{Endpoint, Headers};
use crate::plan::targets::{Ability, Settings};
use routes::Routes;

pub const KIND: Kind = Kind::of::<Http>(
    ("http", "An HTTP endpoint."),
    KEYS,
    read,
    {
        use Ability::*;
        &[Requests, Writes, Reads, Counts, Lags, Pools]
    },
    Discovery::by(offer, no_login),
);

const KEYS: &[Key] = &[
    key("service", OBJECT, OneOf, "The Service."),
    key(
        "url",
        Shape::Text,
        OneOf,
        "An `http` or `https` URL, in place of `service`, `port` and `path`.",
    ),
    key("port", PORT, Optional, "The Service's port: by default 80, or 443 with `tls`."),
    key("path", REQUEST_PATH, Optional, "With its query: by default `/`."),
    key(
        "method",
        Shape::Choice(&["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]),
        Default("GET"),
        "The request's method.",
    ),
    key("body", Shape::Anything, Optional, "The request's body."),
    HEADERS,
    key(
        "status",
        Shape::List(&Shape::Integer(100..=599)),
        Optional,
        "The statuses that count as success: by default any 2xx.",
    ),
    key("contains", Shape::Text, Optional, "Text that the response's body must hold."),
    key(
        "write",
        Shape::Object(routes::WRITE),
        Optional,
        "How the application stores a key, which makes it a store. It goes with `read`.",
    ),
    key(
        "read",
        Shape::Object(routes::READ),
        Optional,
        "How it gives a key back. The status 404 means that the key is missing.",
    ),
    key(
        "delete",
        Shape::Object(routes::DELETE),
        Optional,
        "How it forgets a key: by default with DELETE on the path of `read`.",
    ),
    key(
        "keep_alive",
        Shape::Bool,
        Default("false"),
        "Reuse connections. A pooled client settles on the survivor, and hides what new clients see.",
    ),
    TLS,
];

#[derive(Clone, Serialize, Deserialize)]
struct Http {
    endpoint: Endpoint,
    path: String,
    method: String,
    body: Option<String>,
    headers: Headers,
    /// Empty: any 2xx.
    status: Vec<u16>,
    keep_alive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    contains: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    routes: Option<Routes>,
}

fn read(node: &Node, report: &mut Report) -> Arc<dyn Settings> {
    node.excludes("url", &["port", "path"], report);
    let mut endpoint = node.endpoint(report);
    let mut path = node.optional("path").unwrap_or_else(|| "/".into());
    if let Some(entry) = node.entry("url")
        && let Some(url) = entry.node.text()
    {
        // The URL is not quoted, as it may hold a login.
        match aim(&mut endpoint, url) {
            Ok(own) => path = own,
            Err(why) => report.add(&entry.span, format!("`url` {why}"), ""),
        }
    }
    Arc::new(Http {
        endpoint: with_port(endpoint),
        path,
        method: node.get("method"),
        body: node.optional("body"),
        headers: node.headers(report),
        status: node.at("status").texts().flat_map(str::parse).collect(),
        keep_alive: node.get("keep_alive"),
        contains: node.optional("contains"),
        routes: routes::read(node, report),
    })
}

/// Builds a driver that sends GET to a URL. Errors never quote the URL, which may hold a login.
pub fn of_url(url: &str, keep_alive: bool, ca: Option<SecretRef>) -> Result<Arc<dyn Driver>> {
    let mut endpoint = Endpoint { service: None, host: String::new(), port: 0, tls: None };
    let path = aim(&mut endpoint, url.trim()).map_err(|why| anyhow::anyhow!("the URL {why}"))?;
    match &mut endpoint.tls {
        Some(tls) => tls.ca = ca,
        None => anyhow::ensure!(ca.is_none(), "the URL must be `https` to go with --ca"),
    }
    Ok(Arc::new(Http {
        endpoint: with_port(endpoint),
        path,
        method: "GET".into(),
        body: None,
        headers: Headers::default(),
        status: Vec::new(),
        keep_alive,
        contains: None,
        routes: None,
    }))
}

fn with_port(endpoint: Endpoint) -> Endpoint {
    let usual = if endpoint.tls.is_some() { 443 } else { 80 };
    Endpoint { port: if endpoint.port == 0 { usual } else { endpoint.port }, ..endpoint }
}

/// Points `endpoint` at a URL's host, and gives the URL's path.
fn aim(endpoint: &mut Endpoint, url: &str) -> Result<String, &'static str> {
    const FORM: &str = "must look like `http://host:port/path` or `https://host/path`";
    let url: Uri = url.parse().map_err(|_| FORM)?;
    let authority = url.authority().filter(|authority| !authority.host().is_empty()).ok_or(FORM)?;
    match url.scheme_str() {
        _ if authority.as_str().contains('@') => return Err("must hold no login; use `headers`"),
        Some("https") => drop(endpoint.tls.get_or_insert_default()),
        Some("http") if endpoint.tls.is_some() => return Err("must be `https` to go with `tls`"),
        Some("http") => {}
        _ => return Err(FORM),
    }
    if authority.as_str() != authority.host() {
        endpoint.port = url.port_u16().filter(|&port| port > 0).ok_or("has no valid port")?;
    }
    endpoint.service = None;
    endpoint.host = authority.host().trim_matches(['[', ']']).into();
    Ok(url.query().map_or_else(|| url.path().into(), |query| format!("{}?{query}", url.path())))
}

fn offer(backed: &ServiceWithPod) -> Option<serde_json::Value> {
    let (port, path) = backed.probed(|probe| {
        // Skip HTTPS probes: the kubelet does not verify certificates, so the CA is unknown.
        let get = probe.http_get.as_ref().filter(|get| get.scheme.as_deref() != Some("HTTPS"))?;
        Some((get.port.clone(), get.path.as_deref().unwrap_or_default()))
    })?;
    Some(json!({"port": port, "path": format!("/{}", path.trim_start_matches('/'))}))
}

impl Http {
    fn keeps_alive(&self, access: &Access) -> bool {
        self.keep_alive || access.target.client.connections.is_some()
    }
}

impl Settings for Http {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        self.headers.secrets().collect()
    }

    fn lacks(&self, ability: Ability) -> Option<&'static str> {
        match (ability, &self.routes) {
            (Ability::Requests | Ability::Pools, _) => None,
            (_, None) => Some("`write` and `read`"),
            (Ability::Counts, Some(Routes { count: None, .. })) => Some("`read.count`"),
            _ => None,
        }
    }

    fn path(&self) -> Option<&str> {
        Some(&self.path)
    }

    fn key_prefix(&self, scratch: &str, traffic: usize) -> String {
        format!("{scratch}-{traffic}-")
    }

    fn may_lag(&self) -> bool {
        true
    }
}

#[async_trait]
impl Driver for Http {
    async fn requests(&self, access: &Access) -> Result<Prober> {
        requests::open(access, self).await
    }

    async fn connect(&self, access: &Access) -> Result<Box<dyn Store>> {
        Ok(Box::new(store::Connection::open(access, self).await?))
    }
}
