//! The rule about placement that was changed behind Helm's back.

use super::Rule;
use crate::audit::cluster::{Cluster, Workload};
use crate::audit::objects::HELM_RELEASE;
use crate::audit::report::Report;

pub fn apply(cluster: &Cluster, report: &mut Report) {
    let built_in = |one: &&Workload| one.id.starts_with(&format!("{:?}/", one.kind));
    cluster.scheduled().map(|(_, one)| one).filter(built_in).for_each(|one| drift(one, report));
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
