//! A client of a target's HTTP API.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{RequestBuilder, redirect, retry};

use super::pool::LONGEST_IDLE;
use super::{Dialer, authority, resolve, tls};
use crate::plan::config::Endpoint;
use crate::targets::prober::traffic::ProbeError;

/// Reuses connections, and leaves timeouts to the caller.
pub struct Api {
    client: reqwest::Client,
    endpoint: Endpoint,
}

impl Api {
    /// Every request carries `headers`.
    pub fn new(dialer: Arc<Dialer>, headers: HeaderMap) -> Result<Self> {
        let endpoint = dialer.endpoint.clone();
        let client = reqwest::Client::builder()
            .user_agent("zonefall")
            .default_headers(headers)
            // A redirect or a proxy would send the login to a server that the config does not name.
            .redirect(redirect::Policy::none())
            .no_proxy()
            .retry(retry::never())
            .pool_idle_timeout(LONGEST_IDLE)
            .tls_backend_preconfigured(dialer.tls_config()?)
            .dns_resolver(Resolver(dialer));
        Ok(Self { client: client.build()?, endpoint })
    }

    /// `path` begins with a slash.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.request_at(&self.endpoint.host, self.endpoint.port, method, path)
    }

    /// A request for one member.
    pub fn request_at(&self, host: &str, port: u16, method: Method, path: &str) -> RequestBuilder {
        let scheme = if self.endpoint.tls.is_some() { "https" } else { "http" };
        let host = host.trim_matches(['[', ']']).into();
        let authority = authority(&Endpoint { service: None, host, port, tls: None });
        self.client.request(method, format!("{scheme}://{authority}{path}"))
    }

    /// Sends a request once, and reads the whole answer.
    pub async fn send(request: RequestBuilder) -> Result<(StatusCode, Bytes), ProbeError> {
        let sort = |error: reqwest::Error| {
            let was_sent = !error.is_connect();
            let error = tls::blame(error.without_url().into());
            if was_sent { ProbeError::Unknown(error) } else { ProbeError::Failed(error) }
        };
        let response = request.send().await.map_err(sort)?;
        Ok((response.status(), response.bytes().await.map_err(sort)?))
    }
}

/// Takes the endpoint's addresses from the dialer, so that no request waits for DNS.
struct Resolver(Arc<Dialer>);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let dialer = self.0.clone();
        Box::pin(async move {
            let found = match name.as_str().eq_ignore_ascii_case(&dialer.endpoint.host) {
                true => vec![dialer.next().map_err(anyhow::Error::from)?],
                false => resolve(name.as_str(), 0).await?,
            };
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}
