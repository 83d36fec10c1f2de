//! A config and a feature for a cluster that we have never seen.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::ResourceExt;
use serde_json::{Map, Value, json};

use super::discover::{Found, Offer, discover};
use super::{Files, stores};
use crate::agents::Agent;
use crate::cluster::Cluster;
use crate::config::Config;
use crate::error::{BadInput, describe};
use crate::host::progress;
use crate::runner::site::with_agent;

/// The labels that may make a zone, best first.
const ZONE_LABELS: [&str; 2] =
    ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];

/// Each zone's agent probes every Service that we find, and nobody has said what they can take.
const RATE: u32 = 10;

/// Looks at these namespaces or, given none, at all but the cluster's own.
pub async fn starter(cluster: &Cluster, config: &Config, namespaces: &[String]) -> Result<Files> {
    let wanted = |service: &Service| {
        let namespace = service.namespace().unwrap_or_default();
        if namespaces.is_empty() {
            !namespace.starts_with("kube-")
        } else {
            namespaces.contains(&namespace)
        }
    };
    let (mut services, pods, mut nodes) =
        tokio::try_join!(cluster.list::<Service>(), cluster.list::<Pod>(), cluster.nodes())?;
    services.retain(wanted);
    let targets = targets(cluster, config, &discover(&services, &pods)).await?;
    if targets.is_empty() {
        bail!(BadInput("found nothing to probe: no Service leads to a store, or to ready pods with an HTTP health probe".into()));
    }
    let zone_label = ZONE_LABELS.into_iter().find(|label| {
        nodes.zone_label = (*label).into();
        nodes.zones().len() > 1
    });
    let mut settings = json!({"cluster": {"context": cluster.context}, "targets": targets});
    if let Some(label) = zone_label {
        settings["cluster"]["zone_label"] = label.into();
    }
    if let Some(image) = &config.agent.image {
        settings["agent"] = json!({"image": image});
    }
    let domain = if zone_label.is_some() { "zone" } else { "node" };
    Ok(vec![
        ("zonefall.yaml".into(), serde_saphyr::to_string(&settings)?.into()),
        (format!("features/{domain}-loss.feature").into(), feature(domain, &targets).into()),
    ])
}

async fn targets(
    cluster: &Cluster,
    config: &Config,
    found: &[Found],
) -> Result<Map<String, Value>> {
    if !found.iter().any(|one| matches!(one.offer, Offer::Store(_))) {
        return ask(cluster, None, found).await;
    }
    // Only a client inside the cluster can ask a store what it holds.
    with_agent(cluster, config, async |agent| ask(cluster, Some(agent), found).await).await
}

async fn ask(
    cluster: &Cluster,
    agent: Option<&Agent>,
    found: &[Found],
) -> Result<Map<String, Value>> {
    let mut targets = Map::new();
    for Found { service, offer } in found {
        let target = match offer {
            Offer::Http { port, path } => {
                json!({"http": {"service": service, "port": port, "path": path}, "rate": RATE})
            }
            Offer::Store(store) => {
                match stores::settings(cluster, agent.context("no agent started")?, store, service)
                    .await
                {
                    Ok(settings) => json!({*store: settings}),
                    Err(error) => {
                        progress::say(&format!("left out {service}: {}", describe(&error)));
                        continue;
                    }
                }
            }
        };
        let short = service.rsplit('/').next().unwrap_or(service);
        let name =
            if targets.contains_key(short) { service.replace('/', "-") } else { short.into() };
        progress::say(&format!("found {service}, as the target \"{name}\""));
        targets.insert(name, target);
    }
    Ok(targets)
}

/// It partitions, because that is the hardest fault which needs nothing but the Kubernetes API.
fn feature(domain: &str, targets: &Map<String, Value>) -> String {
    let is_store = |target: &Value| target.get("http").is_none();
    let (mut traffic, mut checks) = (String::new(), String::new());
    for (name, target) in targets {
        let (takes, claim) = if is_store(target) {
            ("writes", "recovers within 60s")
        } else {
            ("requests", "keeps serving")
        };
        traffic += &format!("    And \"{name}\" takes {takes}\n");
        checks +=
            &format!("    {} \"{name}\" {claim}\n", if checks.is_empty() { "Then" } else { "And" });
    }
    if targets.values().any(is_store) {
        checks += "    When everything is healed\n    Then no acknowledged write is lost\n";
    }
    format!(
        "Feature: Losing a {domain}\n\n  @each-{domain}\n  Scenario: The stack survives losing a {domain}\n    \
         Given the stack is ready\n{traffic}    When this {domain} is partitioned\n{checks}"
    )
}
