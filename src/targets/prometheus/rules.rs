//! The alerting rules and their alerts, as `/api/v1/rules` gives them.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use async_trait::async_trait;
use http::Method;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;

use super::Prometheus;
use crate::model::checks::{Alert, AlertState};
use crate::targets::AlertSource;
use crate::targets::prober::net::{Api, Dialer};
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::bad_input;

pub struct Rules {
    api: Api,
    path: String,
    login: Option<(String, String)>,
}

#[derive(Deserialize)]
struct Answer {
    data: Groups,
}

#[derive(Deserialize)]
struct Groups {
    groups: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    name: String,
    health: String,
    last_evaluation: String,
    alerts: Option<Vec<Raised>>,
}

#[derive(Deserialize)]
struct Raised {
    labels: BTreeMap<String, String>,
    state: String,
}

impl Rules {
    pub async fn open(access: &Access, prometheus: &Prometheus) -> Result<Self> {
        Ok(Self {
            api: Api::new(Dialer::new(access).await?.into(), access.headers(&prometheus.headers)?)?,
            path: format!("{}/api/v1/rules?type=alert", prometheus.path.trim_end_matches('/')),
            login: access
                .login(&prometheus.login)?
                .map(|(user, password)| (user.into(), password.into())),
        })
    }
}

#[async_trait]
impl AlertSource for Rules {
    async fn alerts(&self) -> Result<(Vec<String>, AlertState)> {
        let mut request = self.api.request(Method::GET, &self.path);
        if let Some((user, password)) = &self.login {
            request = request.basic_auth(user, Some(password));
        }
        let (status, body) = Api::send(request).await?;
        match (status.as_u16(), serde_json::from_slice::<Answer>(&body)) {
            (200, Ok(answer)) => {
                state(answer.data.groups.into_iter().flat_map(|group| group.rules))
            }
            (status @ (401 | 403), _) => {
                Err(bad_input(format!("the login was refused: status {status}")))
            }
            (status @ 500.., _) => bail!("status {status}"),
            (status, _) => Err(bad_input(format!(
                "{} gives no rules, and the status {status}; see `path`",
                self.path
            ))),
        }
    }
}

fn state(rules: impl Iterator<Item = Rule>) -> Result<(Vec<String>, AlertState)> {
    let (mut names, mut state) = (Vec::new(), AlertState::default());
    for Rule { name, health, last_evaluation, alerts } in rules {
        let at = last_evaluation.parse::<Timestamp>()?.as_millisecond();
        let so_far = state.evaluated.unwrap_or(at..at);
        state.evaluated = Some(so_far.start.min(at)..so_far.end.max(at));
        if health == "err" {
            state.broken.insert(name.clone());
        }
        for raised in alerts.unwrap_or_default() {
            let labels = raised.labels.iter().filter(|(key, _)| *key != "alertname");
            let labels: Vec<_> = labels.map(|(key, value)| format!("{key}={value}")).collect();
            let alert = Alert { name: name.clone(), labels: labels.join(",") };
            match raised.state.as_str() {
                "firing" => drop(state.firing.insert(alert)),
                "pending" => drop(state.pending.insert(alert)),
                _ => {}
            }
        }
        names.push(name);
    }
    Ok((names, state))
}
