//! HTTP probes.

mod client;
mod name;
mod ports;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use futures::FutureExt;
use http::{HeaderName, HeaderValue, Request};
use http_body_util::Full;
use tokio::time::timeout;

use super::protocol::Access;
use super::refusal::{bad_input, is_bad_input};
use super::tls;
use super::traffic::{Miss, Prober};
use crate::config::{Http, Text};
pub(super) use client::{Client, authority};
pub(super) use ports::Share;

/// Gets ready to probe. A target that is down is no error, but one that rejects the config is.
pub(crate) async fn open(access: &Access, http: &Http) -> Result<Prober> {
    let request = request(access, http)?;
    let client = Arc::new(Client::new(access, http.keep_alive).await?);
    let shares = client.reserve(&access.target)?;

    let logs_in = http.headers.values().any(|value| matches!(value, Text::Secret(_)));
    if logs_in || http.endpoint.tls.is_some() {
        match timeout(access.target.timeout, client.send(request.clone(), |_| ())).await {
            Ok(Ok(status)) => {
                let status = status.as_u16();
                if logs_in && matches!(status, 401 | 403) && !http.status.contains(&status) {
                    return Err(bad_input(format!("the headers were refused: status {status}")));
                }
            }
            Ok(Err(miss)) => {
                let error = tls::blame(miss.into());
                if is_bad_input(&error) {
                    return Err(error);
                }
            }
            Err(_) => {}
        }
    }

    let expected: Arc<[u16]> = http.status.as_slice().into();
    let follower = client.clone();
    Ok(Prober {
        probe: Box::new(move |_| {
            let (client, request, expected) = (client.clone(), request.clone(), expected.clone());
            async move {
                let status = client.send(request, |_| ()).await?;
                let good = match *expected {
                    [] => status.is_success(),
                    _ => expected.contains(&status.as_u16()),
                };
                if good { Ok(()) } else { Err(Miss::Failed(anyhow!("status {}", status.as_u16()))) }
            }
            .boxed()
        }),
        upkeep: Box::pin(async move {
            let _shares = shares;
            follower.follow_dns().await;
        }),
        drift: Arc::default(),
        client: if http.keep_alive { "kept-alive connections" } else { "fresh connections" }.into(),
    })
}

fn request(access: &Access, http: &Http) -> Result<Request<Full<Bytes>>> {
    let mut request = Request::builder()
        .method(http.method.as_str())
        .uri(&http.path)
        .body(Full::from(http.body.clone().unwrap_or_default()))
        .map_err(|error| bad_input(format!("the method or path is not valid: {error}")))?;
    for (name, value) in &http.headers {
        let invalid = || bad_input(format!("the header {name:?} has an invalid name or value"));
        request.headers_mut().insert(
            HeaderName::try_from(name).map_err(|_| invalid())?,
            HeaderValue::try_from(access.text(value)?).map_err(|_| invalid())?,
        );
    }
    Ok(request)
}
