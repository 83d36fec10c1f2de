//! Rules about volumes that hold pods in place.

use super::Rule;
use super::spread::separators;
use crate::audit::cluster::{Cluster, Workload};
use crate::audit::objects::{DEFAULT_CLASS, StorageClass};
use crate::audit::report::Report;
use crate::audit::survey::Survey;

pub fn apply(survey: &Survey, report: &mut Report) {
    for (_, workload) in survey.cluster.replicated().filter(|(_, one)| one.replicas > 1) {
        shared_volume(survey.cluster, workload, report);
        immediate_binding(survey.cluster, workload, report);
    }
}

fn shared_volume(cluster: &Cluster, workload: &Workload, report: &mut Report) {
    for name in workload.pod_spec().claims() {
        let Some(claim) = cluster.claim(&workload.meta.namespace, name) else {
            report.skip(&[Rule::SharedVolume], "a workload's claim is not in the input");
            continue;
        };
        let modes = &claim.spec.access_modes;
        if !modes.is_empty() && modes.iter().all(|mode| mode.starts_with("ReadWriteOnce")) {
            let message = format!(
                "its {} replicas all mount the {} claim {name}",
                workload.replicas, modes[0]
            );
            report.add(Rule::SharedVolume, &workload.id, &workload.meta, message);
        }
    }
}

fn immediate_binding(cluster: &Cluster, workload: &Workload, report: &mut Report) {
    let templates = &workload.spec.volume_claim_templates;
    if templates.is_empty() || !separators(cluster, workload).iter().any(|one| one.works) {
        return;
    }
    for template in templates {
        let first = format!(
            "{}-{}-{}",
            template.metadata.name, workload.meta.name, workload.spec.ordinals.start
        );
        // The default class may have changed since the claims were made.
        let made = cluster.claim(&workload.meta.namespace, &first);
        let named = [Some(template), made]
            .into_iter()
            .find_map(|claim| claim?.spec.storage_class_name.as_deref());
        let is_meant = |class: &&StorageClass| match named {
            Some(name) => class.metadata.name == name,
            None => class.metadata.annotations.0.get(DEFAULT_CLASS) == Some("true"),
        };
        match cluster.classes.iter().find(is_meant) {
            Some(class) if class.volume_binding_mode != "WaitForFirstConsumer" => {
                let message = format!(
                    "StorageClass {} places its {} volumes before the scheduler can spread their pods",
                    class.metadata.name, template.metadata.name
                );
                report.add(Rule::ImmediateBinding, &workload.id, &workload.meta, message);
            }
            None if named != Some("") => {
                report
                    .skip(&[Rule::ImmediateBinding], "a claim's StorageClass is not in the input");
            }
            _ => {}
        }
    }
}
