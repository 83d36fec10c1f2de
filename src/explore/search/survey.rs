//! Reads the map of a cluster. It looks at what runs, and never at the values that deployed it.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;

use crate::audit::{self, Rule, Severity, StoreFinding, snapshot};
use crate::cluster::error::describe;
use crate::cluster::host::progress;
use crate::cluster::spec::Subject;
use crate::cluster::{Cluster, NOT_THE_STACK, full_name, pods};
use crate::explore::{self, Map, Node, Promise, Workload};
use crate::faults::tools::disk;
use crate::plan::config::Config;
use crate::plan::targets::Ability;

pub async fn map(
    cluster: &Cluster,
    config: &Config,
    promise: &Promise,
    stores: Option<&audit::Stores>,
) -> Result<Map> {
    let nodes = cluster.nodes().await?;
    let node = |name: String| Node { zone: nodes.zone_of(&name), name };
    let nodes = Some(nodes.workers().into_iter().map(node).collect());
    let mut map = Map { nodes, workloads: workloads(cluster, config, promise).await? };
    let with_data = disk::worth_harming(cluster, config).await?;
    for workload in &mut map.workloads {
        // Cassandra's members are peers by design. Any other store may have a leader.
        let are_peers =
            workload.targets.iter().any(|name| config.targets[name].can(Ability::Keyspaces));
        workload.has_unknown_roles =
            workload.keeps_names && workload.leader.is_none() && !are_peers;
        workload.lacks_disk = !workload.pods.iter().all(|pod| with_data.contains(&pod.node));
    }
    match snapshot::live(&cluster.client).await {
        Ok(seen) => {
            let report = audit::run(&seen, &audit::Options::of(config), stores);
            apply_audit(
                &mut map,
                &report,
                &stores.map(audit::store_findings).unwrap_or_default(),
                config,
            )
        }
        Err(error) => progress::say(&format!(
            "warning: ordering the trials without the audit: {}",
            describe(&error)
        )),
    }
    Ok(map)
}

fn placed<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> Vec<explore::Pod> {
    let ready = pods.into_iter().filter(|pod| pods::is_ready(pod) && !pods::is_terminating(pod));
    let mut all: Vec<_> = ready
        .filter_map(|pod| {
            Some(explore::Pod { name: full_name(pod), node: pods::node(pod)?.into() })
        })
        .collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
}

async fn workloads(cluster: &Cluster, config: &Config, promise: &Promise) -> Result<Vec<Workload>> {
    let (controllers, pods) = tokio::try_join!(cluster.controllers(), cluster.list::<Pod>())?;
    let mut all = Vec::new();
    for controller in controllers {
        if controller.kind != "DaemonSet" && !NOT_THE_STACK.contains(&&*controller.name.namespace) {
            all.push(Workload {
                keeps_names: controller.kind == "StatefulSet",
                rolls: controller.rolls,
                pods: placed(pods.iter().filter(|pod| controller.owns(pod))),
                ..Workload::new(
                    Subject::Workload(controller.name.clone()),
                    controller.name.to_string(),
                )
            });
        }
    }
    // Targets that the promise names come first, the hole's before all, so that a finding uses the promise's names.
    let mut targets: Vec<_> = config.targets.iter().collect();
    let of_the_hole = promise.only.as_ref().map(Subject::to_string);
    targets.sort_by_key(|(name, _)| (Some(*name) != of_the_hole.as_ref(), !promise.names(name)));
    for (name, target) in targets {
        let Some(service) = &target.endpoint().service else { continue };
        let Some(group) = cluster.deployed_group(name).await? else { continue };
        let (behind, subject) = (placed(&group.pods), Subject::Target(name.clone()));
        let has = |workload: &Workload| {
            behind.iter().filter(|pod| workload.pods.iter().any(|own| own.name == pod.name)).count()
        };
        // An operator may own its pods directly, with no Deployment or StatefulSet in between.
        if all.iter().all(|workload| has(workload) == 0) {
            all.push(Workload {
                pods: behind.clone(),
                ..Workload::new(subject.clone(), service.to_string())
            });
        }
        for workload in all.iter_mut().filter(|workload| has(workload) > 0) {
            let is_all_of_it = has(workload) == behind.len() && behind.len() == workload.pods.len();
            if is_all_of_it && matches!(workload.subject, Subject::Workload(_)) {
                workload.subject = subject.clone();
            }
            workload.serves(name, config);
        }
    }
    all.retain(|workload| !workload.pods.is_empty());
    Ok(all)
}

fn apply_audit(map: &mut Map, report: &audit::Report, stores: &[StoreFinding], config: &Config) {
    let nodes = map.nodes.as_deref().unwrap_or_default();
    for workload in &mut map.workloads {
        let holds = |ability| workload.targets.iter().any(|name| config.targets[name].can(ability));
        let is_it = |object: &String| match object.split_once('/') {
            Some(("Keyspace", _)) => holds(Ability::Keyspaces),
            Some(("Stream", _)) => holds(Ability::Streams),
            Some(("Store", target)) => workload.targets.iter().any(|own| own == target),
            other => other.is_some_and(|(_, name)| name == workload.stem),
        };
        let mut errors =
            report.findings.iter().filter(|finding| finding.severity == Severity::Error);
        workload.flagged = errors.any(|one| one.objects.iter().any(is_it));
        let fatal =
            report.losses.iter().filter(|loss| loss.down.iter().chain(&loss.no_quorum).any(is_it));
        workload.fatal = fatal.map(|loss| loss.name.clone()).collect();
        for flaw in stores.iter().filter(|flaw| is_it(&flaw.object)) {
            let Some(zone) = &flaw.crowded else {
                workload.few_copies |=
                    matches!(flaw.rule, Rule::KeyspaceReplication | Rule::StreamReplication);
                continue;
            };
            workload.fatal.insert(zone.clone());
            let inside = nodes.iter().filter(|node| node.zone.as_ref() == Some(zone));
            if let [only] = Vec::from_iter(inside)[..] {
                workload.fatal.insert(only.name.clone());
            }
        }
        workload.lacks_budget = report.findings.iter().any(|one| {
            matches!(one.rule, Rule::PdbMissing | Rule::PdbBreaksQuorum)
                && one.objects.iter().any(is_it)
        });
    }
}
