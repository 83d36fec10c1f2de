//! Rules about Services, and the webhooks that call them.

use std::collections::BTreeSet;

use super::Rule;
use crate::audit::cluster::{Controlled, Pod, Workload};
use crate::audit::objects::{Service, Webhook};
use crate::audit::query::Query;
use crate::audit::report::Report;
use crate::audit::survey::Survey;
use crate::model::text::count;

pub fn apply(survey: &Survey, report: &mut Report) {
    let cluster = survey.cluster;
    let for_clients = |one: &&Service| one.spec.publish_not_ready_addresses && !one.spec.headless.0;
    for service in cluster.services.iter().filter(for_clients) {
        let behind = workloads(survey, service);
        if behind.iter().map(|workload| workload.replicas).sum::<usize>() > 1 {
            let message = "a pod that is broken, or on a lost node, keeps its share of requests";
            let meta = &service.metadata;
            let finding =
                report.add(Rule::ServesUnready, &meta.id("Service"), meta, message.into());
            finding.touching(behind.iter().map(|workload| &workload.id));
        }
    }
    for service in cluster.services.iter().filter(|one| one.spec.internal_traffic_policy == "Local")
    {
        let behind = workloads(survey, service);
        if !behind.is_empty() && behind.iter().all(|one| one.kind != Controlled::DaemonSet) {
            let message =
                "a caller on a node with no ready pod of it gets no answer, as after any eviction";
            let meta = &service.metadata;
            let finding =
                report.add(Rule::ServesOwnNode, &meta.id("Service"), meta, message.into());
            finding.touching(behind.iter().map(|workload| &workload.id));
        }
    }
    for (kind, configuration) in &cluster.webhooks {
        let closed = || configuration.webhooks.iter().filter(|one| one.failure_policy != "Ignore");
        let called = closed().filter_map(|one| one.client_config.service.as_ref());
        for (namespace, name) in
            called.map(|one| (&one.namespace, &one.name)).collect::<BTreeSet<_>>()
        {
            let Some(service) = cluster.service(namespace, name) else {
                let rules = [Rule::WebhookSinglePoint, Rule::WebhookGuardsItself];
                report.skip(&rules, "a webhook's Service is not in the input");
                continue;
            };
            let calls = |hook: &&Webhook| {
                let called = hook.client_config.service.as_ref();
                called.is_some_and(|one| (&one.namespace, &one.name) == (namespace, name))
            };
            let (meta, backend) = (&configuration.metadata, service.metadata.id("Service"));
            let mut add = |rule, message, harmless| {
                let finding = report.add(rule, &meta.id(kind), meta, message);
                finding.warning_if(harmless).touching([&backend]).folding();
            };
            if let Some(loss) = single_point(survey, service) {
                // A webhook that blocks pod creation also blocks every other recovery. Snapshots in the first
                // format have no rules, so assume the worst.
                let blocks =
                    closed().filter(calls).any(|one| one.rules.is_empty() || one.admits_pods());
                let message =
                    format!("webhooks that call {namespace}/{name} fail closed, and {loss}");
                add(Rule::WebhookSinglePoint, message, !blocks);
            }
            let backends = workloads(survey, service);
            let guards = |hook| backends.iter().any(|backend| guards(survey, hook, backend));
            if closed().filter(calls).any(guards) {
                let message = format!(
                    "once all the pods behind {namespace}/{name} are gone, none can be created again"
                );
                add(Rule::WebhookGuardsItself, message, true);
            }
        }
    }
}

fn behind(service: &Service) -> Option<Query<'_>> {
    let selector = Some(&service.spec.selector).filter(|selector| !selector.is_empty())?;
    Some(Query::labelled(&service.metadata.namespace, selector))
}

fn workloads<'a>(survey: &Survey<'a>, service: &'a Service) -> Vec<&'a Workload> {
    let Some(query) = behind(service) else { return Vec::new() };
    survey.templates.select(&query).map(|at| &survey.cluster.workloads[at]).collect()
}

/// The loss that takes all of a Service's ready pods, as a clause.
fn single_point<'a>(survey: &Survey<'a>, service: &'a Service) -> Option<String> {
    let query = behind(service)?;
    let backends = survey.pods.select(&query).map(|pod| &survey.cluster.pods[pod]);
    let ready: Vec<&Pod> = backends.filter(|pod| pod.ready).collect();
    let node = survey.only_node(&ready).map(|node| format!("node {node}"));
    let place = node.or_else(|| Some(format!("zone {}", survey.only_zone(&ready)?)))?;
    Some(format!("losing {place} takes its {}", count(ready.len(), "ready backend")))
}

/// Whether a webhook must admit a workload's new pods. One with CEL conditions is assumed not to.
fn guards(survey: &Survey, hook: &Webhook, workload: &Workload) -> bool {
    let chosen = |selector, labels| Query::new("", Some(selector)).matches("", labels);
    let mut namespaces = survey.cluster.namespaces.iter().map(|one| &one.metadata);
    let own = namespaces.find(|one| one.name == workload.meta.namespace);
    hook.admits_pods()
        && hook.match_conditions.is_empty()
        && chosen(&hook.object_selector, &workload.labels)
        && own.is_some_and(|own| chosen(&hook.namespace_selector, &own.labels))
}
