//! A config, a feature and a promise for a cluster that we have never seen.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use serde_json::{Map, Value, json};

use super::discover::{Found, discover};
use super::{Files, trial};
use crate::audit::objects::{OLDER_ZONE, ZONE};
use crate::cluster::error::{BadInput, describe, listing};
use crate::cluster::host::progress;
use crate::cluster::{Cluster, NOT_THE_STACK};
use crate::faults::Testbed;
use crate::plan::config::Config;
use crate::plan::targets::Ability;
use crate::run::stores::with_client;
use crate::targets::Kind;
use crate::targets::agents::Agent;

/// The labels that may make a zone, best first.
const ZONE_LABELS: [&str; 2] = [ZONE, OLDER_ZONE];

/// Probes a second. It is low because each zone's agent probes every Service, whose capacity is unknown.
const RATE: u32 = 10;

const HEALTH_ONLY: &str = "\
The requests that were found are health checks, which may be answered while real work fails.
Fill in the form at the end of the config with what your users do.";

/// Looks at these namespaces or, given none, at all but the cluster's own.
pub async fn starter(cluster: &Cluster, config: &Config, namespaces: &[String]) -> Result<Files> {
    let wanted = |namespace: String| {
        if namespaces.is_empty() {
            !namespace.starts_with("kube-") && !NOT_THE_STACK.contains(&namespace.as_str())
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
    services.retain(|service| wanted(service.namespace().unwrap_or_default()));
    let mut found = discover(&services, &slices, &pods);
    let (targets, mut to_do) = targets(cluster, config, &found).await?;
    found.retain(|one| {
        let mut services = targets.values().map(|target| &target[one.kind.plan.name]["service"]);
        services.any(|service| one.offers.iter().any(|(offered, _)| service == offered))
    });
    let mut left_out = cluster.controllers().await?;
    left_out.retain(|workload| {
        let is_probed = |pod| workload.owns(pod) && found.iter().any(|one| one.leads_to(pod));
        wanted(workload.name.namespace.clone()) && !pods.iter().any(is_probed)
    });
    if !left_out.is_empty() {
        let names = listing(left_out.iter().map(|workload| &workload.name));
        progress::say(&format!(
            "warning: no target leads to these workloads, so nothing checks them: {names}"
        ));
        to_do +=
            &format!("# No target leads to these workloads, so nothing checks them: {names}.\n");
    }
    if targets.values().all(|target| can(target, Ability::Alerts)) {
        bail!(BadInput("found nothing to probe: no Service leads to a store, or to ready pods with a health probe".into()));
    }
    let zone_label = ZONE_LABELS.into_iter().find(|label| {
        nodes.zone_label = (*label).into();
        nodes.zones().len() > 1
    });
    let mut settings = json!({"cluster": {"context": cluster.context}});
    if let Some(label) = zone_label {
        settings["cluster"]["zone_label"] = label.into();
    }
    if let Some(image) = &config.agent.image {
        settings["agent"] = json!({"image": image});
    }
    // The targets come last, so that the form below them can be uncommented.
    let mut text = serde_saphyr::to_string(&settings)?
        + &serde_saphyr::to_string(&json!({"targets": targets}))?;
    if targets.values().any(|target| can(target, Ability::Requests)) {
        text += &form(targets.values().map(|target| &target["http"]).find(|http| !http.is_null()));
        progress::say(&format!("warning: {}", HEALTH_ONLY.replace('\n', " ")));
        to_do += &String::from_iter(HEALTH_ONLY.lines().map(|line| format!("# {line}\n")));
    }
    let domain = if zone_label.is_some() { "zone" } else { "node" };
    Ok(vec![
        ("zonefall.yaml".into(), (to_do + &text).into()),
        (format!("features/{domain}-loss.feature").into(), feature(domain, &targets, false).into()),
        (
            format!("features/{domain}-promise.feature").into(),
            feature(domain, &targets, true).into(),
        ),
    ])
}

/// A target for real work, commented out, on the Service of an `http` target if there is one.
fn form(http: Option<&Value>) -> String {
    let (service, port) = http.map_or((json!("NAMESPACE/NAME"), json!(80)), |http| {
        (http["service"].clone(), http["port"].clone())
    });
    format!(
        r#"  ## Fill in a request that does real work, remove one `#` from each line, and add to the features:
  ##   Given "work" takes writes … Then no acknowledged write is lost
  ## If it stores nothing, give a `path` in the place of `write` and `read`, and say `"work" takes requests`.
  #work:
  #  http:
  #    service: {service}
  #    port: {port}
  #    write: {{method: PUT, path: "/FILL_IN/{{key}}", body: '{{"id": "{{key}}"}}'}}
  #    read: {{path: "/FILL_IN/{{key}}"}}
"#
    )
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_config_names_what_it_left_out_and_its_form_is_a_target_once_uncommented() {
        let cluster = crate::cluster::fake::serve(Default::default(), |request| {
            let named = |app: &str, name: String| json!({"namespace": "shop", "name": name, "labels": {"app": app}, "ownerReferences": [{"apiVersion": "v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": true}]});
            let container =
                json!({"name": "c", "readinessProbe": {"httpGet": {"port": 80, "path": "/ready"}}});
            let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            let each = |app: &str| match request
                .split('?')
                .next()
                .unwrap()
                .rsplit('/')
                .next()
                .unwrap()
            {
                "services" if app == "web" => Some(
                    json!({"metadata": named(app, app.into()), "spec": {"selector": {"app": app}, "ports": [{"port": 80}]}}),
                ),
                "pods" => Some(
                    json!({"metadata": named(app, format!("{app}-1")), "spec": {"containers": [container]}, "status": status}),
                ),
                "deployments" => Some(
                    json!({"metadata": named(app, app.into()), "spec": {"selector": {"matchLabels": {"app": app}}, "template": {}}}),
                ),
                _ => None,
            };
            (
                200,
                json!({"metadata": {}, "items": Vec::from_iter(["web", "mailer"].into_iter().filter_map(each))}),
            )
        });
        let text = String::from_utf8(
            starter(&cluster, &Config::default(), &[]).await.unwrap().remove(0).1,
        )
        .unwrap();
        assert!(text.contains("nothing checks them: shop/mailer.\n"), "{text}");
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text.replace("\n  #", "\n  ")).unwrap();
        let config = crate::plan::load_config(Some(file.path()), crate::run::vocabulary()).unwrap();
        assert_eq!(Vec::from_iter(config.targets.keys()), ["web", "work"]);
    }
}
