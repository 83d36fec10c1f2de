//! Works out priorities, and which pods are there to be preempted.

use super::cluster::Cluster;
use super::objects::{PodSpec, PriorityClass};
use super::report::Unjudged;

/// The priority of `system-cluster-critical`. `system-node-critical` is a little higher.
const CRITICAL: i32 = 2_000_000_000;

/// A pod's priority, and whether it may preempt. Admission writes both into a running pod.
fn of(spec: &PodSpec, classes: &[PriorityClass]) -> (i32, bool) {
    let name = &spec.priority_class_name;
    let class = classes.iter().rfind(|class| match name.is_empty() {
        true => class.global_default,
        false => class.metadata.name == *name,
    });
    let unlisted = if name.starts_with("system-") { CRITICAL } else { 0 };
    let never = spec.preemption_policy == "Never"
        || class.is_some_and(|class| class.preemption_policy == "Never");
    (spec.priority.or(class.map(|class| class.value)).unwrap_or(unlisted), !never)
}

pub fn resolve(cluster: &mut Cluster, classes: &[PriorityClass]) {
    for workload in &mut cluster.workloads {
        let spec = workload.pods.first().map_or(workload.pod_spec(), |&at| &cluster.pods[at].spec);
        let (priority, preempts) = of(spec, classes);
        let idle = matches!(&spec.containers[..], [only] if only.program() == "pause");
        workload.placeholder = priority < 0 || (idle && !spec.priority_class_name.is_empty());
        workload.priority = priority;
        workload.preempts_below = if preempts { priority } else { i32::MIN };
        if workload.placeholder {
            let reason = "its priority class lets other pods take its place";
            cluster.unjudged.push(Unjudged::new(workload.id.clone(), reason));
        }
    }
    for pod in &mut cluster.pods {
        let spare = pod.workload.is_none_or(|at| cluster.workloads[at].placeholder);
        pod.gives_way = spare.then(|| of(&pod.spec, classes).0);
    }
}
