//! Rules about volumes that hold pods in place.

use super::Rule;
use super::scheduling::must_surge;
use super::spread::separators;
use crate::audit::cluster::{Cluster, Workload};
use crate::audit::objects::{Claim, DEFAULT_CLASS, HOSTNAME, StorageClass, Volume};
use crate::audit::report::Report;
use crate::audit::survey::Survey;

/// Words in the names of provisioners whose volumes are in one zone, or on one node.
const ZONAL: [&str; 9] =
    ["ebs", "gce-pd", "pd.csi", "disk", "cinder", "dobs", "hetzner", "local", "topolvm"];
/// Words in the names of provisioners whose volumes any node can mount.
const ANYWHERE: [&str; 9] =
    ["nfs", "efs", "file", "smb", "ceph", "rbd", "longhorn", "portworx", "pxd"];

pub fn apply(survey: &Survey, report: &mut Report) {
    for (_, workload) in survey.cluster.scheduled().filter(|(_, one)| one.replicas > 0) {
        exclusive_claims(survey.cluster, workload, report);
        immediate_binding(survey, workload, report);
    }
}

fn exclusive_claims(cluster: &Cluster, workload: &Workload, report: &mut Report) {
    let (namespace, several) = (&workload.meta.namespace, workload.replicas > 1);
    let surges = !workload.inferred && must_surge(workload);
    for name in workload.pod_spec().claims().filter(|_| several || surges) {
        let Some(claim) = cluster.claim(namespace, name) else {
            let rule = if several { Rule::SharedVolume } else { Rule::VolumeBlocksRollout };
            report.skip(&[rule], "a workload's claim is not in the input");
            continue;
        };
        let modes = &claim.spec.access_modes;
        if modes.is_empty() || !modes.iter().all(|mode| mode.starts_with("ReadWriteOnce")) {
            continue;
        }
        let (mode, one_pod) = (&modes[0], modes[0] == "ReadWriteOncePod");
        if several {
            let message =
                format!("its {} replicas all mount the {mode} claim {name}", workload.replicas);
            report.add(Rule::SharedVolume, &workload.id, &workload.meta, message);
        } else if one_pod || !cluster.volume(namespace, name).is_some_and(is_on_one_node) {
            let when = if one_pod { "" } else { " if it lands on another node" };
            let message = format!(
                "the old pod keeps the {mode} claim {name}, so the new one never starts{when}"
            );
            let finding =
                report.add(Rule::VolumeBlocksRollout, &workload.id, &workload.meta, message);
            finding.warning_if(!one_pod);
        }
    }
}

/// Whether a volume is local to one node. The old and the new pod then both run there, and can share it.
fn is_on_one_node(volume: &Volume) -> bool {
    let terms = volume.spec.node_affinity.required.iter().flat_map(|one| &one.node_selector_terms);
    let mut wanted = terms.flat_map(|term| term.match_expressions.iter().chain(&term.match_fields));
    wanted.any(|one| [HOSTNAME, "metadata.name"].contains(&&*one.key) && one.values.len() == 1)
}

fn immediate_binding(survey: &Survey, workload: &Workload, report: &mut Report) {
    let (cluster, namespace) = (survey.cluster, &workload.meta.namespace);
    let label = &survey.options.zone_label;
    let pinned = workload.pod_spec().confined_to(label);
    let pinned = pinned
        .filter(|own| !survey.has_nodes() || survey.zones.keys().any(|one| !own.contains(one)));
    let templates = &workload.spec.volume_claim_templates;
    let is_spread =
        || workload.replicas > 1 && separators(cluster, workload).iter().any(|one| one.works);
    if pinned.is_none() && (templates.is_empty() || !is_spread()) {
        return;
    }
    // The default class may have changed since the claims were made.
    let own = templates.iter().map(|template| {
        let (stem, start) = (&template.metadata.name, workload.spec.ordinals.start);
        [
            Some(template),
            cluster.claim(namespace, &format!("{stem}-{}-{start}", workload.meta.name)),
        ]
    });
    let shared = workload.pod_spec().claims().filter_map(|name| cluster.claim(namespace, name));
    let unbound = shared.filter(|claim| pinned.is_some() && claim.spec.volume_name.is_empty());
    for claims in own.chain(unbound.map(|claim| [Some(claim), None])) {
        let Some(class) = immediate_class(cluster, claims, report) else { continue };
        let places = class.allowed_topologies.iter().flat_map(|one| &one.match_label_expressions);
        let allowed: Vec<_> =
            places.filter(|one| one.key == *label).flat_map(|one| &one.values).collect();
        let agrees = pinned.as_ref().is_some_and(|own| {
            !allowed.is_empty() && allowed.iter().all(|zone| own.contains(&*zone.0))
        });
        let is = |words: &[&str]| words.iter().any(|word| class.provisioner.contains(word));
        if agrees || is(&ANYWHERE) {
            continue;
        }
        let message = format!(
            "StorageClass {} places each volume before the scheduler has placed its pod",
            class.metadata.name
        );
        let placed = cluster.pods_of(workload).filter(|pod| !pod.node_name.is_empty()).count();
        let certain = (class.provisioner.is_empty() || is(&ZONAL)) && placed < workload.replicas;
        let finding = report.add(Rule::ImmediateBinding, &workload.id, &workload.meta, message);
        finding.warning_if(!certain).folding();
    }
}

/// The first StorageClass that these claims name, or else the default, if its binding mode is Immediate.
fn immediate_class<'a>(
    cluster: &'a Cluster,
    claims: [Option<&Claim>; 2],
    report: &mut Report,
) -> Option<&'a StorageClass> {
    let named = claims.into_iter().find_map(|claim| claim?.spec.storage_class_name.as_deref());
    let class = cluster.classes.iter().find(|class| match named {
        Some(name) => class.metadata.name == name,
        None => class.metadata.annotations.0.get(DEFAULT_CLASS) == Some("true"),
    });
    if class.is_none() && named != Some("") {
        report.skip(&[Rule::ImmediateBinding], "a claim's StorageClass is not in the input");
    }
    class.filter(|class| class.volume_binding_mode != "WaitForFirstConsumer")
}
