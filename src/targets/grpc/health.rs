//! `grpc.health.v1.Health/Check`, over a new connection each time.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use hyper_util::rt::TokioIo;
use tokio::time::timeout;
use tonic::metadata::MetadataMap;
use tonic::transport::Endpoint;
use tonic::{Code, Request, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::Grpc;
use crate::targets::prober::net::{Dialer, authority, tls};
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::{bad_input, is_bad_input};
use crate::targets::prober::traffic::{ProbeError, Prober};

struct Checker {
    dialer: Dialer,
    server: Endpoint,
    metadata: MetadataMap,
    name: String,
}

pub async fn open(access: &Access, grpc: &Grpc) -> Result<Prober> {
    let scheme = if grpc.endpoint.tls.is_some() { "https" } else { "http" };
    let checker = Arc::new(Checker {
        dialer: Dialer::new(access).await?.speaking(b"h2"),
        server: Endpoint::from_shared(format!("{scheme}://{}", authority(&grpc.endpoint)))?,
        metadata: MetadataMap::from_headers(access.headers(&grpc.headers)?),
        name: grpc.name.clone(),
    });
    checker.dialer.try_tls().await?;
    if let Ok(Err(error)) = timeout(access.target.timeout, checker.check()).await {
        let error = tls::blame(error.into());
        if is_bad_input(&error) {
            return Err(error);
        }
    }
    Ok(Prober::of_requests(
        "fresh connections",
        checker.dialer.reserve(&access.target)?,
        move || {
            let checker = checker.clone();
            async move { checker.check().await }
        },
    ))
}

impl Checker {
    async fn check(&self) -> Result<(), ProbeError> {
        // The channel gets this one connection, so it cannot hide a failure by making another.
        let mut stream = Some(TokioIo::new(self.dialer.dial().await?));
        let connector = tower::service_fn(move |_| {
            std::future::ready(stream.take().context("the connection was lost"))
        });
        let channel = self.server.connect_with_connector(connector).await;
        let mut client =
            HealthClient::new(channel.map_err(|error| ProbeError::Failed(error.into()))?);
        let mut request = Request::new(HealthCheckRequest { service: self.name.clone() });
        *request.metadata_mut() = self.metadata.clone();
        let answer = client
            .check(request)
            .await
            .map_err(|status| ProbeError::Failed(self.explain(&status)))?;
        match answer.get_ref().status() {
            ServingStatus::Serving => Ok(()),
            other => Err(ProbeError::Failed(anyhow!(other.as_str_name()))),
        }
    }

    fn explain(&self, status: &Status) -> anyhow::Error {
        match status.code() {
            Code::Unimplemented => bad_input("the server has no health service"),
            Code::NotFound => {
                bad_input(format!("the server knows no service {:?} (`name`)", self.name))
            }
            Code::Unauthenticated | Code::PermissionDenied => {
                bad_input(format!("the headers were refused: {}", status.message()))
            }
            code => anyhow!("{code:?}: {}", status.message()),
        }
    }
}
