//! Rules about how many replicas there are, and where they are now.

use super::{Rule, Severity};
use crate::audit::cluster::{Pod, Workload};
use crate::audit::objects::{CONTROL_PLANE, HELM_RELEASE, Node};
use crate::audit::query::Query;
use crate::audit::report::Report;
use crate::audit::survey::Survey;
use crate::text::count;

pub fn apply(survey: &Survey, report: &mut Report) {
    let is_control_plane = |node: &&Node| node.label(CONTROL_PLANE).is_some();
    let control_planes: Vec<_> = survey.cluster.nodes.iter().filter(is_control_plane).collect();
    for (at, workload) in survey.cluster.replicated() {
        let mut add = |rule, message| report.add(rule, &workload.id, &workload.meta, message);
        match workload.replicas {
            0 => add(Rule::SingleReplica, "it is scaled to no replicas".into()),
            1 => add(
                Rule::SingleReplica,
                "it has one replica, so it pauses when its node goes".into(),
            ),
            members if survey.quorum[at] && members.is_multiple_of(2) => add(
                Rule::EvenQuorum,
                format!("its {members} members survive no more losses than {} would", members - 1),
            ),
            _ => {}
        }
        shared(survey, workload, &control_planes, report);
        drift(workload, report);
    }
    for node in survey.cluster.nodes.iter().filter(|node| is_schedulable(node)) {
        let label = &survey.options.zone_label;
        if node.label(label).is_none() {
            let message = format!("it has no {label} label, so no spread by zone can count it");
            report.add(Rule::ZoneLabelMissing, &node.metadata.id("Node"), &node.metadata, message);
        }
    }
    webhooks(survey, report);
}

/// A pool that is tainted for some workloads still takes pods. A control plane takes none.
fn is_schedulable(node: &Node) -> bool {
    let reserved = [CONTROL_PLANE, "node-role.kubernetes.io/master"];
    let mut taints = node.spec.taints.iter().filter(|taint| taint.repels(&[]));
    !node.spec.unschedulable && !taints.any(|taint| reserved.contains(&taint.key.as_str()))
}

fn shared(survey: &Survey, workload: &Workload, control_planes: &[&Node], report: &mut Report) {
    let ready = survey.ready(workload);
    if ready.len() < 2 {
        return;
    }
    let node = survey.only_node(&ready);
    // kubeadm starts CoreDNS there, and such a cluster has staked everything on that node anyway.
    let with_control_plane = workload.meta.namespace == "kube-system"
        && matches!(control_planes, [only] if node == Some(&only.metadata.name));
    let severity = if with_control_plane { Severity::Warning } else { Severity::Error };
    let places = [
        (Rule::SharedNode, "on node", node),
        (Rule::SharedZone, "in zone", survey.only_zone(&ready)),
    ];
    for (rule, kind, place) in places {
        if let Some(place) = place {
            let message = format!("all {} ready pods are {kind} {place}", ready.len());
            report.add_as(severity, rule, &workload.id, &workload.meta, message);
        }
    }
}

fn drift(workload: &Workload, report: &mut Report) {
    let (meta, managers) = (&workload.meta, &workload.meta.managed_fields);
    let installed = meta.annotations.0.get(HELM_RELEASE).is_some()
        || managers.iter().any(|manager| manager.manager == "helm");
    let rendered = meta.labels.get("app.kubernetes.io/managed-by") == Some("Helm");
    if (installed || rendered) && managers.is_empty() {
        report.skip(
            &[Rule::Drift],
            "the input has no managed fields (kubectl get --show-managed-fields)",
        );
    }
    for manager in managers.iter().filter(|manager| manager.manager.starts_with("kubectl")) {
        // `helm template | kubectl apply` sets every field, and none of that is drift.
        let applies =
            ["kubectl", "kubectl-client-side-apply", "kubectl-create"].contains(&&*manager.manager);
        let set = &manager.fields_v1.spec.template.spec;
        let fields = [
            ("affinity", &set.affinity),
            ("nodeName", &set.node_name),
            ("nodeSelector", &set.node_selector),
            ("tolerations", &set.tolerations),
            ("topologySpreadConstraints", &set.spread),
        ];
        let fields: Vec<_> =
            fields.iter().filter(|field| field.1.is_some()).map(|field| field.0).collect();
        if !fields.is_empty() && (installed || (rendered && !applies)) {
            let message =
                format!("{} set its {}, behind Helm's back", manager.manager, fields.join(" and "));
            report.add(Rule::Drift, &workload.id, meta, message);
        }
    }
}

fn webhooks(survey: &Survey, report: &mut Report) {
    let cluster = survey.cluster;
    for (kind, configuration) in &cluster.webhooks {
        for webhook in configuration.webhooks.iter().filter(|one| one.failure_policy != "Ignore") {
            let Some(name) = &webhook.client_config.service else { continue };
            let Some(service) = cluster.service(&name.namespace, &name.name) else {
                report.skip(&[Rule::WebhookSinglePoint], "a webhook's Service is not in the input");
                continue;
            };
            if service.spec.selector.is_empty() {
                continue;
            }
            let query = Query::labelled(&name.namespace, &service.spec.selector);
            let backends = survey.pods.select(&query).map(|pod| &cluster.pods[pod]);
            let ready: Vec<&Pod> = backends.filter(|pod| pod.ready).collect();
            let node = survey.only_node(&ready).map(|node| format!("node {node}"));
            if let Some(place) =
                node.or_else(|| Some(format!("zone {}", survey.only_zone(&ready)?)))
            {
                let message = format!(
                    "webhook {} fails closed, and losing {place} takes its {}",
                    webhook.name,
                    count(ready.len(), "ready backend")
                );
                let meta = &configuration.metadata;
                report.add(Rule::WebhookSinglePoint, &meta.id(kind), meta, message);
            }
        }
    }
}
