//! Tries a target's Services and logins on the target itself, until one works.

use std::io::Write;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::Secret;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::discover::Found;
use crate::agents::{self, Agent};
use crate::cluster::Cluster;
use crate::planner;
use crate::prober::protocol::Request;
use crate::targets::{Ability, Kind};

/// The Service and the keys that work.
pub async fn settings(cluster: &Cluster, agent: &Agent, found: &Found) -> Result<(String, Value)> {
    let mut failure = None;
    for (service, offer) in &found.offers {
        let namespace = service.split('/').next().unwrap_or_default();
        let secrets = cluster.within(namespace).list::<Secret>().await.unwrap_or_default();
        for login in (found.kind.discovery.logins)(&secrets) {
            match attempt(cluster, agent, found.kind, keys(service, &[offer, &login])).await {
                Ok(keys) => return Ok((service.clone(), keys)),
                Err(error) => drop(failure.get_or_insert(error)),
            }
        }
    }
    Err(failure.unwrap_or_else(|| anyhow!("no Secret in its namespace looks like its login")))
}

/// All these keys, and `service`.
pub fn keys(service: &str, parts: &[&Value]) -> Value {
    let parts = parts.iter().filter_map(|part| part.as_object().cloned()).flatten();
    [("service".into(), service.into())]
        .into_iter()
        .chain(parts)
        .collect::<serde_json::Map<_, _>>()
        .into()
}

/// By way of a config file, so that what we try is what a run will read.
async fn attempt(cluster: &Cluster, agent: &Agent, kind: &Kind, mut keys: Value) -> Result<Value> {
    let mut file = tempfile::NamedTempFile::new()?;
    write!(file, "{}", json!({"targets": {kind.name: {kind.name: keys}}}))?;
    let config = planner::load_config(Some(file.path()))?;
    let access = agents::access(cluster, &config, kind.name, agents::NO_SCRATCH).await?;
    if kind.can(Ability::Alerts) {
        return agent.call::<IgnoredAny>(&Request::Alerts { access }).await.map(|_| keys);
    }
    let has_like = access.target.driver.like().is_some();
    let description = agent.call(&Request::Describe { access }).await?;
    if has_like {
        let weakest = (kind.discovery.weakest)(description);
        keys["like"] = weakest.context("it holds no keyspace or stream of an application")?.into();
    }
    Ok(keys)
}
