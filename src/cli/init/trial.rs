//! Tries a target's Services and logins on the target itself, until one works.

use std::io::Write;

use anyhow::{Result, anyhow};
use k8s_openapi::api::core::v1::Secret;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::discover::Found;
use crate::cluster::Cluster;
use crate::cluster::error::BadInput;
use crate::plan;
use crate::plan::targets::Ability;
use crate::run::vocabulary;
use crate::targets::Kind;
use crate::targets::agents::{self, Agent};
use crate::targets::prober::protocol::Request;

/// A Service, and the config keys of its target.
pub struct Settings {
    pub service: String,
    pub keys: Value,
    /// What the user must supply before the keys work.
    pub to_do: Option<String>,
}

/// The placeholder for `like` when the store names no keyspace or stream.
const FILL_IN: &str = "FILL_IN";

/// Returns config keys that work or, if no login is found or accepted, a template to fill in.
pub async fn settings(cluster: &Cluster, agent: &Agent, found: &Found) -> Result<Settings> {
    let (mut failure, mut locked) = (None, None);
    for (service, offer) in &found.offers {
        let namespace = service.split('/').next().unwrap_or_default();
        let secrets = cluster.within(namespace).list::<Secret>().await.unwrap_or_default();
        let logins = (found.kind.discovery.logins)(&secrets);
        locked = locked.or(logins.is_empty().then_some((service, offer)));
        for login in logins {
            match attempt(cluster, agent, found.kind, keys(service, &[offer, &login])).await {
                Ok(keys) => {
                    let to_do = (keys["like"] == FILL_IN).then(|| {
                        "it holds no keyspace or stream yet; create one, and name it in `like`"
                            .into()
                    });
                    return Ok(Settings { service: service.clone(), keys, to_do });
                }
                Err(error) => {
                    locked = locked.or(error.is::<BadInput>().then_some((service, offer)));
                    failure.get_or_insert(error);
                }
            }
        }
    }
    let form = locked.and_then(|(service, offer)| form(found.kind, service, offer));
    form.ok_or_else(|| {
        failure.unwrap_or_else(|| anyhow!("no Secret in its namespace looks like its login"))
    })
}

/// The keys of a store whose login is to come from the environment.
fn form(kind: &Kind, service: &str, offer: &Value) -> Option<Settings> {
    let has = |name: &&str| kind.plan.keys.iter().any(|key| key.name == *name);
    let mut logins = [&["username", "password"][..], &["password"], &["token"]].into_iter();
    let login = logins.find(|login| kind.plan.can(Ability::Members) && login.iter().all(has))?;
    let variable = |key| format!("{}_{key}", kind.plan.name).to_uppercase();
    let mut keys = keys(service, &[offer]);
    login.iter().for_each(|key| keys[key] = json!({"env": variable(key)}));
    let variables = Vec::from_iter(login.iter().map(variable)).join(" and ");
    let mut to_do = format!("no Secret in its namespace has its login; set {variables}");
    if has(&"like") {
        keys["like"] = FILL_IN.into();
        to_do += ", and name one of your keyspaces or streams in `like`";
    }
    Some(Settings { service: service.into(), keys, to_do: Some(to_do) })
}

/// Merges `service` and the keys of all `parts` into one mapping.
pub fn keys(service: &str, parts: &[&Value]) -> Value {
    let parts = parts.iter().filter_map(|part| part.as_object().cloned()).flatten();
    [("service".into(), service.into())]
        .into_iter()
        .chain(parts)
        .collect::<serde_json::Map<_, _>>()
        .into()
}

/// Tries the keys against the target. They go through a config file, so they are read as a run would.
async fn attempt(cluster: &Cluster, agent: &Agent, kind: &Kind, mut keys: Value) -> Result<Value> {
    let mut file = tempfile::NamedTempFile::new()?;
    write!(file, "{}", json!({"targets": {kind.plan.name: {kind.plan.name: keys}}}))?;
    let config = plan::load_config(Some(file.path()), vocabulary())?;
    let access = agents::access(cluster, &config, kind.plan.name, agents::NO_SCRATCH).await?;
    if kind.plan.can(Ability::Alerts) {
        return agent.call::<IgnoredAny>(&Request::Alerts { access }).await.map(|_| keys);
    }
    let has_like = access.target.settings.like().is_some();
    let description = agent.call(&Request::Describe { access }).await?;
    if has_like {
        let weakest = (kind.discovery.weakest)(description);
        keys["like"] = weakest.as_deref().unwrap_or(FILL_IN).into();
    }
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_form_of_every_store_is_a_valid_config_that_names_what_to_set() {
        for name in [
            "cassandra",
            "nats",
            "openbao",
            "postgres",
            "redis",
            "etcd",
            "rabbitmq",
            "kafka",
            "mysql",
            "mongodb",
        ] {
            let form = form(Kind::named(name).unwrap(), "a/b", &json!({})).unwrap();
            let mut file = tempfile::NamedTempFile::new().unwrap();
            write!(file, "{}", json!({"targets": {"t": {name: form.keys}}})).unwrap();
            let config = plan::load_config(Some(file.path()), crate::run::vocabulary()).unwrap();
            assert!(!config.targets["t"].secrets().is_empty(), "{name}");
            assert!(form.to_do.unwrap().contains(&format!("set {}_", name.to_uppercase())));
        }
        assert!(form(Kind::named("prometheus").unwrap(), "a/b", &json!({})).is_none());
    }
}
