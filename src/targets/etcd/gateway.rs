//! etcd's JSON gateway, which spares the build `protoc`. Its numbers are strings.

use anyhow::{Result, anyhow};
use http::header::AUTHORIZATION;
use http::{HeaderMap, Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Etcd;
use crate::targets::prober::net::{Api, Dialer};
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::bad_input;
use crate::targets::prober::traffic::ProbeError;

/// A member's host and port. `None` is the Service.
pub type Place<'a> = Option<(&'a str, u16)>;

pub struct Gateway {
    api: Api,
    login: Option<Value>,
    token: watch::Sender<Option<String>>,
}

impl Gateway {
    pub async fn new(access: &Access, etcd: &Etcd) -> Result<Self> {
        Ok(Self {
            api: Api::new(Dialer::new(access).await?.into(), HeaderMap::new())?,
            login: access
                .login(&etcd.login)?
                .map(|(name, password)| json!({"name": name, "password": password})),
            token: watch::Sender::default(),
        })
    }

    pub async fn log_in(&self, place: Place<'_>) -> Result<(), ProbeError> {
        let Some(login) = &self.login else { return Ok(()) };
        let answer = self.send(place, "auth/authenticate", login, None).await.and_then(outcome);
        // A failed login wrote nothing, so the failure is definite.
        let answer = answer.map_err(|error| ProbeError::Failed(error.into()))?;
        self.token.send_replace(answer["token"].as_str().map(String::from));
        Ok(())
    }

    /// Sends a call once. A call with an expired token had no effect, so it is retried with a new token, as
    /// etcd's own client does.
    pub async fn call(
        &self,
        place: Place<'_>,
        path: &str,
        body: Value,
    ) -> Result<Value, ProbeError> {
        let token = || self.token.borrow().clone();
        let mut answer = self.send(place, path, &body, token()).await?;
        if answer.0 == StatusCode::UNAUTHORIZED && self.login.is_some() {
            self.log_in(place).await?;
            answer = self.send(place, path, &body, token()).await?;
        }
        outcome(answer)
    }

    async fn send(
        &self,
        place: Place<'_>,
        path: &str,
        body: &Value,
        token: Option<String>,
    ) -> Result<(StatusCode, Value), ProbeError> {
        let path = format!("/v3/{path}");
        let mut request = match place {
            Some((host, port)) => self.api.request_at(host, port, Method::POST, &path),
            None => self.api.request(Method::POST, &path),
        };
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, token);
        }
        let (status, answer) = Api::send(request.body(body.to_string())).await?;
        let text = || json!({"message": String::from_utf8_lossy(&answer).trim()});
        Ok((status, serde_json::from_slice(&answer).unwrap_or_else(|_| text())))
    }
}

fn outcome((status, answer): (StatusCode, Value)) -> Result<Value, ProbeError> {
    let said = || {
        format!("status {}: {}", status.as_u16(), answer["message"].as_str().unwrap_or_default())
    };
    match status.as_u16() {
        200 if answer.get("header").is_some() => Ok(answer),
        200 | 404 => {
            Err(ProbeError::Failed(bad_input("the server has no JSON gateway of etcd at /v3")))
        }
        400 | 401 | 403 | 412 => Err(ProbeError::Failed(bad_input(said()))),
        429 => Err(ProbeError::Failed(anyhow!(said()))),
        // A proposal that timed out, or whose leader changed, may still be committed.
        _ => Err(ProbeError::Unknown(anyhow!(said()))),
    }
}
