//! Rules about how many replicas there are, and where they are now.

use super::Rule;
use crate::audit::cluster::Controlled;
use crate::audit::groups::Group;
use crate::audit::objects::{CONTROL_PLANE, Node, Toleration, ZONE};
use crate::audit::report::Report;
use crate::audit::survey::Survey;

pub fn apply(survey: &Survey, report: &mut Report) {
    let is_control_plane = |node: &&Node| node.label(CONTROL_PLANE).is_some();
    let control_planes: Vec<_> = survey.cluster.nodes.iter().filter(is_control_plane).collect();
    for group in &survey.groups {
        single(survey, group, report);
        shared(survey, group, &control_planes, report);
    }
    for (_, workload) in survey.cluster.scheduled() {
        if workload.kind == Controlled::Deployment && stays(&workload.pod_spec().tolerations) {
            let message = "its pods stay on a node that is lost, and nothing replaces them";
            report.add(Rule::NeverEvicted, &workload.id, &workload.meta, message.into());
        }
    }
    let label = &survey.options.zone_label;
    // If no node has the zone label that the user named, the audit checks no zone, so that is an error.
    let misnamed = survey.zones.is_empty() && label != ZONE;
    for node in survey.cluster.nodes.iter().filter(|node| is_schedulable(node)) {
        if node.label(label).is_none() {
            let message = format!("it has no {label} label, so no spread by zone can count it");
            let meta = &node.metadata;
            let finding = report.add(Rule::ZoneLabelMissing, &meta.id("Node"), meta, message);
            finding.warning_if(!misnamed).folding();
        }
    }
}

fn single(survey: &Survey, group: &Group, report: &mut Report) {
    let first = survey.first(group);
    let floors =
        survey.members(group).map(|one| one.floor.unwrap_or(one.replicas).min(one.replicas));
    let message = match group.replicas {
        0 => "it is scaled to no replicas",
        1 if first.kind == Controlled::Kubelet => "it runs on one node, and nothing moves it",
        1 => "it has one replica, so it pauses when its node goes",
        _ if floors.sum::<usize>() == 1 => "its autoscaler may take it down to one replica",
        _ => return,
    };
    let finding = survey.report(report, Rule::SingleReplica, group, message.into());
    if first.kind == Controlled::Kubelet {
        finding.folding();
    }
}

/// Whether a pod stays on an unreachable node for ever. The first matching toleration decides.
fn stays(tolerations: &[Toleration]) -> bool {
    let matches = |one: &&Toleration| {
        ["", "NoExecute"].contains(&&*one.effect)
            && ["", "node.kubernetes.io/unreachable"].contains(&&*one.key)
            && (one.operator == "Exists" || !one.key.is_empty())
    };
    tolerations.iter().find(matches).is_some_and(|one| one.toleration_seconds.is_none())
}

/// Whether a node takes workloads. A tainted pool does; a control plane or a cordoned node does not.
fn is_schedulable(node: &Node) -> bool {
    let reserved = [CONTROL_PLANE, "node-role.kubernetes.io/master"];
    let mut taints = node.spec.taints.iter().filter(|taint| taint.repels(&[]));
    !node.spec.unschedulable && !taints.any(|taint| reserved.contains(&taint.key.as_str()))
}

fn shared(survey: &Survey, group: &Group, control_planes: &[&Node], report: &mut Report) {
    let ready = survey.ready(group);
    if ready.len() < 2 {
        return;
    }
    let node = survey.only_node(&ready);
    // kubeadm starts CoreDNS on the control plane, and a sole control plane is a single point anyway.
    let with_control_plane = group.meta.namespace == "kube-system"
        && matches!(control_planes, [only] if node == Some(&only.metadata.name));
    if let ([only], Some(_)) = (&survey.cluster.nodes[..], node) {
        let message = format!("all of its pods are on {}, the only node", only.metadata.name);
        survey
            .report(report, Rule::SharedNode, group, message)
            .warning_if(with_control_plane)
            .folding();
        return;
    }
    let places = [
        (Rule::SharedNode, "on node", node),
        (Rule::SharedZone, "in zone", survey.only_zone(&ready)),
    ];
    for (rule, kind, place) in places {
        if let Some(place) = place {
            let message = format!("all {} ready pods are {kind} {place}", ready.len());
            survey.report(report, rule, group, message).warning_if(with_control_plane);
        }
    }
}
