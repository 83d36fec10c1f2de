//! A config, a feature and a promise for a cluster that we have never seen.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use serde_json::{Map, Value, json};

use super::discover::{Found, discover};
use super::{Files, trial};
use crate::cluster::Cluster;
use crate::cluster::error::{BadInput, describe};
use crate::cluster::host::progress;
use crate::faults::Testbed;
use crate::plan::config::Config;
use crate::plan::targets::Ability;
use crate::run::stores::with_client;
use crate::targets::Kind;
use crate::targets::agents::Agent;

/// The labels that may make a zone, best first.
const ZONE_LABELS: [&str; 2] =
    ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];

/// Probes a second. It is low because each zone's agent probes every Service, whose capacity is unknown.
const RATE: u32 = 10;

const HEALTH_ONLY: &str = "\
The requests that were found are health checks, which may be answered while real work fails.
Add a target whose `path`, or `write` and `read`, does what your users do.";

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
    let (mut services, slices, pods, mut nodes) = tokio::try_join!(
        cluster.list::<Service>(),
        cluster.list::<EndpointSlice>(),
        cluster.list::<Pod>(),
        cluster.nodes()
    )?;
    services.retain(wanted);
    let (targets, mut to_do) =
        targets(cluster, config, &discover(&services, &slices, &pods)).await?;
    if targets.values().all(|target| can(target, Ability::Alerts)) {
        bail!(BadInput("found nothing to probe: no Service leads to a store, or to ready pods with a health probe".into()));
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
    if targets.values().any(|target| can(target, Ability::Requests)) {
        progress::say(&format!("warning: {}", HEALTH_ONLY.replace('\n', " ")));
        to_do += &String::from_iter(HEALTH_ONLY.lines().map(|line| format!("# {line}\n")));
    }
    let domain = if zone_label.is_some() { "zone" } else { "node" };
    Ok(vec![
        ("zonefall.yaml".into(), (to_do + &serde_saphyr::to_string(&settings)?).into()),
        (format!("features/{domain}-loss.feature").into(), feature(domain, &targets, false).into()),
        (
            format!("features/{domain}-promise.feature").into(),
            feature(domain, &targets, true).into(),
        ),
    ])
}

/// The targets, and comments on what the user must fill in.
async fn targets(
    cluster: &Cluster,
    config: &Config,
    found: &[Found],
) -> Result<(Map<String, Value>, String)> {
    if found.iter().all(|one| one.kind.plan.can(Ability::Requests)) {
        return ask(cluster, None, found).await;
    }
    // Only a client inside the cluster can ask a store what it holds.
    let bed = Testbed::real(cluster.clone(), config.clone());
    with_client(&bed, async |stores| ask(cluster, Some(&stores.agent), found).await).await
}

async fn ask(
    cluster: &Cluster,
    agent: Option<&Agent>,
    found: &[Found],
) -> Result<(Map<String, Value>, String)> {
    let (mut targets, mut comments) = (Map::new(), String::new());
    for one in found {
        let (kind, (first, offer)) = (one.kind.plan.name, &one.offers[0]);
        let (service, target) = if one.kind.plan.can(Ability::Requests) {
            (first.clone(), json!({kind: trial::keys(first, &[offer]), "rate": RATE}))
        } else {
            match trial::settings(cluster, agent.context("no agent started")?, one).await {
                Ok(trial::Settings { service, keys, to_do }) => {
                    if let Some(to_do) = to_do {
                        progress::say(&format!("warning: {service}: {to_do}"));
                        comments += &format!("# To do for {service}: {to_do}.\n");
                    }
                    (service, json!({kind: keys}))
                }
                Err(error) => {
                    progress::say(&format!("left out {first}: {}", describe(&error)));
                    continue;
                }
            }
        };
        let short = service.rsplit('/').next().unwrap_or(&service);
        let name =
            if targets.contains_key(short) { service.replace('/', "-") } else { short.into() };
        progress::say(&format!("found {service}, as the target \"{name}\""));
        targets.insert(name, target);
    }
    Ok((targets, comments))
}

fn can(target: &Value, ability: Ability) -> bool {
    let keys = target.as_object().into_iter().flat_map(Map::keys);
    keys.filter_map(|key| Kind::named(key)).any(|kind| kind.plan.can(ability))
}

/// The starter feature. It uses a partition, the harshest fault that needs only the Kubernetes API. A promise
/// has a hole in place of that fault.
fn feature(domain: &str, targets: &Map<String, Value>, is_promise: bool) -> String {
    let is_store = |target: &Value| can(target, Ability::Members);
    let (mut traffic, mut checks) = (String::new(), String::new());
    // Skip alert targets: zonefall cannot guess which alert a fault should raise.
    for (name, target) in targets.iter().filter(|(_, target)| !can(target, Ability::Alerts)) {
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
    if is_promise {
        return format!(
            "# `zonefall explore` searches for a fault that breaks this. `zonefall run` tries one.\n\
             Feature: What the stack promises\n\n  Scenario: No trouble in one {domain} breaks the stack\n    \
             Given the stack is ready\n{traffic}    When anything happens to one {domain}\n{checks}"
        );
    }
    format!(
        "Feature: Losing a {domain}\n\n  @each-{domain}\n  Scenario: The stack survives losing a {domain}\n    \
         Given the stack is ready\n{traffic}    When this {domain} is partitioned\n{checks}"
    )
}
