//! What each node has left of each resource.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexSet;

use crate::audit::cluster::Cluster;

/// Amounts in thousandths, by resource number.
pub type Requests = Vec<(usize, i128)>;

/// Every kubelet reports these, so an input that omits one says nothing about it. CPU and memory
/// come first because requests are compared in this order.
const ALWAYS_REPORTED: [&str; 4] = ["cpu", "memory", "pods", "ephemeral-storage"];

/// Free resources by node, and requests by workload.
pub struct Room {
    /// By resource, then by node.
    free: Vec<Vec<i128>>,
    requests: Vec<Requests>,
    /// For each node, what its preemptible pods hold, as (priority, resource, amount).
    held: Vec<Vec<(i32, usize, i128)>>,
    /// For each workload, the priority below which it preempts pods.
    preempts_below: Vec<i32>,
}

impl Room {
    pub fn new(cluster: &Cluster) -> Self {
        let mut names = IndexSet::from(ALWAYS_REPORTED);
        let mut known = HashMap::new();
        let mut used: Vec<Vec<i128>> = Vec::new();
        let mut held = vec![Vec::new(); cluster.nodes.len()];
        let mut largest: Vec<BTreeMap<usize, i128>> = Vec::new();
        let mut number = |spec| -> Requests {
            let requests = crate::audit::objects::PodSpec::requests(spec).into_iter();
            requests.map(|(name, amount)| (names.insert_full(name).0, amount)).collect()
        };
        for workload in &cluster.workloads {
            largest.push(number(workload.pod_spec()).into_iter().collect());
        }
        for pod in cluster.pods.iter().filter(|pod| !pod.terminating) {
            let requests = known.entry(std::ptr::from_ref(&*pod.spec));
            for &(resource, amount) in requests.or_insert_with(|| number(&pod.spec)).iter() {
                used.resize_with(used.len().max(resource + 1), || vec![0; cluster.nodes.len()]);
                if let Some(node) = pod.node {
                    used[resource][node] += amount;
                    held[node].extend(pod.gives_way.map(|priority| (priority, resource, amount)));
                }
                // Admission adds sidecars and defaults that the template doesn't show.
                if let Some(workload) = pod.workload {
                    let most = largest[workload].entry(resource).or_default();
                    *most = amount.max(*most);
                }
            }
        }
        used.resize_with(names.len(), || vec![0; cluster.nodes.len()]);
        for (name, amounts) in names.iter().zip(&mut used) {
            for (node, amount) in cluster.nodes.iter().zip(amounts) {
                let all = &node.status.allocatable;
                let unknown = all.is_empty() || ALWAYS_REPORTED.contains(name);
                let absent = if unknown { i128::MAX / 2 } else { 0 };
                *amount = all.get(*name).map_or(absent, |quantity| quantity.0) - *amount;
            }
        }
        Self {
            free: used,
            requests: largest.into_iter().map(Vec::from_iter).collect(),
            held,
            preempts_below: cluster.workloads.iter().map(|one| one.preempts_below).collect(),
        }
    }

    /// What one pod of a workload takes.
    pub fn requests(&self, workload: usize) -> &Requests {
        &self.requests[workload]
    }

    /// Whether one more pod of a workload fits on a node, after preempting the pods that it may.
    pub fn fits(&self, workload: usize, node: usize) -> bool {
        self.requests[workload].iter().all(|&(resource, amount)| {
            let lower = self.held[node].iter().filter(|one| one.0 < self.preempts_below[workload]);
            let freed = || lower.filter(|one| one.1 == resource).map(|one| one.2).sum::<i128>();
            let free = self.free[resource][node];
            amount <= free || amount <= free + freed()
        })
    }

    /// Whether a pod of `large` needs at least as much of everything as one of `small`, and can
    /// preempt no more.
    pub fn outweighs(&self, large: usize, small: usize) -> bool {
        self.preempts_below[large] <= self.preempts_below[small]
            && self.requests[small].iter().all(|&(resource, least)| {
                self.requests[large].iter().any(|&(own, amount)| own == resource && amount >= least)
            })
    }

    /// Reserves the requests of `pods` pods on a node. A negative number releases them.
    pub fn take(&mut self, workload: usize, node: usize, pods: i128) {
        for &(resource, amount) in &self.requests[workload] {
            self.free[resource][node] -= amount * pods;
        }
    }
}
