//! Finding a store's login among its namespace's Secrets, and something for `like` to name.

use std::io::Write;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use crate::agents::{self, Agent};
use crate::cluster::{Cluster, full_name};
use crate::judge::is_system_keyspace;
use crate::plan;
use crate::probe::protocol::{Description, Request};

/// A store's settings for the config, tried on the store itself.
pub async fn settings(
    cluster: &Cluster,
    agent: &Agent,
    store: &str,
    service: &str,
) -> Result<Value> {
    let namespace = service.split('/').next().unwrap_or_default();
    let secrets = cluster.within(namespace).list::<Secret>().await.unwrap_or_default();
    let mut failure = anyhow!("no Secret in {namespace} looks like its login");
    for mut settings in logins(store, &secrets) {
        settings["service"] = service.into();
        if store != "openbao" {
            settings["like"] = "unknown".into();
        }
        let weakest = match describe(cluster, agent, json!({store: settings})).await {
            Err(error) => {
                failure = error;
                continue;
            }
            Ok(Description::OpenBao(_)) => return Ok(settings),
            // The probes copy the weakest, so that they cannot pass while it would fail.
            Ok(Description::Cassandra(ring)) => {
                let keyspaces = ring
                    .keyspaces
                    .into_iter()
                    .filter(|keyspace| !is_system_keyspace(&keyspace.name));
                keyspaces
                    .min_by_key(|keyspace| keyspace.factors.values().sum::<u32>())
                    .map(|keyspace| keyspace.name)
            }
            Ok(Description::Nats { streams, .. }) => streams
                .into_iter()
                .min_by_key(|stream| (stream.replicas, stream.storage != "memory"))
                .map(|stream| stream.name),
        };
        settings["like"] =
            weakest.context("it holds no keyspace or stream of an application")?.into();
        return Ok(settings);
    }
    Err(failure)
}

/// The logins to try, by the keys that the usual charts give their Secrets.
fn logins(store: &str, secrets: &[Secret]) -> Vec<Value> {
    let mut logins = Vec::new();
    for secret in secrets {
        let keys = || secret.data.iter().flatten().map(|(key, _)| key.as_str());
        let reference = |key: &str| json!({"secret": full_name(secret), "key": key});
        let username = keys().find(|key| matches!(*key, "username" | "user")).map(reference);
        logins.extend(keys().filter_map(|key| match (store, key) {
            ("cassandra", "password" | "cassandra-password") => {
                Some(json!({"username": username.clone().unwrap_or("cassandra".into()), "password": reference(key)}))
            }
            ("nats", "user.key") => Some(json!({"nkey": reference(key)})),
            ("nats", _) if key.ends_with(".creds") => Some(json!({"creds": reference(key)})),
            ("openbao", "root_token" | "root-token") => Some(json!({"token": reference(key)})),
            _ => None,
        }));
    }
    logins.extend((store != "openbao").then(|| json!({})));
    logins
}

/// By way of a config file, so that what we try is what a run will read.
async fn describe(cluster: &Cluster, agent: &Agent, target: Value) -> Result<Description> {
    let mut file = tempfile::NamedTempFile::new()?;
    write!(file, "{}", json!({"targets": {"store": target}}))?;
    let config = plan::load_config(Some(file.path()))?;
    let access = agents::access(cluster, &config, "store", agents::NO_SPACE).await?;
    agent.call(&Request::Describe { access }).await
}
