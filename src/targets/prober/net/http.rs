//! HTTP/1.1 for probes that each open a connection. They do not use reqwest, as calls of an API do,
//! because it cannot choose a source port; [`super::ports`] says why that matters.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http::header::{CONNECTION, HOST, USER_AGENT};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::task::JoinSet;

use super::{Dialer, Pool, Share, authority};
use crate::plan::targets::Target;
use crate::targets::prober::traffic::ProbeError;

/// A client of one endpoint.
pub struct Client {
    dialer: Arc<Dialer>,
    host: HeaderValue,
    keep_alive: bool,
    idle: Pool<Connection>,
}

/// Dropping it closes the socket.
struct Connection {
    sender: SendRequest<Full<Bytes>>,
    _driver: JoinSet<hyper::Result<()>>,
}

impl Client {
    pub fn new(dialer: Arc<Dialer>, keep_alive: bool) -> Result<Self> {
        let host = authority(&dialer.endpoint);
        let usual_port = if dialer.endpoint.tls.is_some() { ":443" } else { ":80" };
        let host = host.strip_suffix(usual_port).unwrap_or(&host).try_into()?;
        Ok(Self { dialer, host, keep_alive, idle: Pool::default() })
    }

    /// Claims the source ports that the target's rate needs.
    pub fn reserve(&self, target: &Target) -> Result<Vec<Share>> {
        if self.keep_alive { Ok(Vec::new()) } else { self.dialer.reserve(target) }
    }

    /// How it connects, in the words of the report.
    pub fn habit(&self) -> &'static str {
        if self.keep_alive { "kept-alive connections" } else { "fresh connections" }
    }

    /// Sends the request once, and hands the whole body to `sink` piece by piece.
    pub async fn send(
        &self,
        mut request: Request<Full<Bytes>>,
        mut sink: impl FnMut(&[u8]),
    ) -> Result<StatusCode, ProbeError> {
        let headers = request.headers_mut();
        headers.entry(HOST).or_insert_with(|| self.host.clone());
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static("zonefall"));
        if !self.keep_alive {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let unknown = |error: hyper::Error| ProbeError::Unknown(error.into());
        let mut connection = self.connection().await?;
        let mut response = connection.sender.send_request(request).await.map_err(unknown)?;
        while let Some(frame) = response.frame().await {
            frame.map_err(unknown)?.data_ref().inspect(|data| sink(data));
        }
        if self.keep_alive {
            self.idle.put(connection);
        }
        Ok(response.status())
    }

    async fn connection(&self) -> Result<Connection, ProbeError> {
        while let Some(mut connection) = self.idle.take() {
            if connection.sender.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        let handshake = http1::handshake(TokioIo::new(self.dialer.dial().await?)).await;
        let (sender, connection) = handshake.map_err(|error| ProbeError::Failed(error.into()))?;
        let mut driver = JoinSet::new();
        driver.spawn(connection);
        Ok(Connection { sender, _driver: driver })
    }
}
