//! What a pod's status means.

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod, PodCondition};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::nodes::{self, Nodes};
use super::{Cluster, NAMESPACE, PRIVILEGED_NAMESPACE, full_name};
use crate::model::history::PodState;

impl Cluster {
    /// The pods on these nodes, in every namespace, without our own.
    pub async fn pods_on(&self, nodes: &[String]) -> Result<Vec<Pod>> {
        let mut pods = Vec::new();
        for node in nodes {
            let fields = format!(
                "spec.nodeName={node},metadata.namespace!={NAMESPACE},metadata.namespace!={PRIVILEGED_NAMESPACE}"
            );
            pods.extend(self.select::<Pod>(None, ListParams::default().fields(&fields)).await?);
        }
        Ok(pods)
    }

    /// A static pod of the control plane that is not ready, or has restarted `since`, if any can be seen. No
    /// stack recovers without its scheduler and controllers, which a starved machine restarts.
    pub async fn ailing_control_plane(&self, nodes: &Nodes, since: Time) -> Option<String> {
        let hosts = nodes.all.iter().filter(|node| nodes::is_control_plane(node));
        let pods = self.pods_on(&Vec::from_iter(hosts.map(ResourceExt::name_any))).await.ok()?;
        let ails = |pod: &&Pod| {
            let has_restarted = containers(pod).any(|one| one.restart_count > 0)
                && started_after(pod, since.clone()).next().is_some();
            owner_kind(pod) == Some("Node") && (!is_ready(pod) || has_restarted)
        };
        pods.iter().find(ails).map(full_name)
    }

    /// The API of the namespace that `pod` is in.
    pub fn api_of(&self, pod: &Pod) -> Api<Pod> {
        self.api(&pod.namespace().unwrap_or_default())
    }

    /// Those of `pods` that still exist. A StatefulSet's new pod has the old name, but not its uid.
    pub async fn remaining(&self, pods: &[Pod]) -> Result<Vec<String>> {
        let left = self.still_there(pods).await?;
        Ok(left.iter().map(|pod| format!("{} is still there", full_name(pod))).collect())
    }

    /// Those of these pods that still exist, as they are now.
    pub async fn still_there(&self, pods: &[Pod]) -> Result<Vec<Pod>> {
        let mut left = Vec::new();
        for pod in pods {
            let now = self.get::<Pod>(pod.namespace().as_deref(), &pod.name_any()).await?;
            left.extend(now.filter(|now| now.uid() == pod.uid()));
        }
        Ok(left)
    }
}

fn condition<'a>(pod: &'a Pod, name: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == name)
}

pub fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

pub fn node(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

pub fn is_terminating(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}

pub fn is_finished(pod: &Pod) -> bool {
    matches!(phase(pod), "Succeeded" | "Failed")
}

/// Uses the Ready condition, because on a dead node the phase stays `Running`.
pub fn is_ready(pod: &Pod) -> bool {
    !is_terminating(pod) && condition(pod, "Ready").is_some_and(|ready| ready.status == "True")
}

/// When it turned ready, if it is.
pub fn ready_since(pod: &Pod) -> Option<String> {
    let since = condition(pod, "Ready").filter(|_| is_ready(pod))?.last_transition_time.as_ref();
    Some(since.map(|time| time.0.to_string()).unwrap_or_default())
}

pub fn owner(pod: &Pod) -> Option<&OwnerReference> {
    pod.owner_references().iter().find(|owner| owner.controller == Some(true))
}

/// The kind of its controller, such as `ReplicaSet`.
pub fn owner_kind(pod: &Pod) -> Option<&str> {
    Some(&owner(pod)?.kind)
}

/// The scheduler's reason, if it found no node.
pub fn unschedulable(pod: &Pod) -> Option<String> {
    let message =
        condition(pod, "PodScheduled").filter(|c| c.status == "False")?.message.as_ref()?;
    // Drop the rest of the message, which is only about preemption.
    Some(message.split(". ").next().unwrap_or(message).into())
}

/// The specs of its containers, and then those of its init containers.
pub fn container_specs(pod: &Pod) -> impl Iterator<Item = &Container> {
    let specs = pod.spec.iter();
    specs.flat_map(|spec| spec.containers.iter().chain(spec.init_containers.iter().flatten()))
}

pub fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists = pod.status.iter().flat_map(|s| [&s.init_container_statuses, &s.container_statuses]);
    lists.flatten().flatten()
}

/// The runtime's ids of its running containers.
pub fn running(pod: &Pod) -> impl Iterator<Item = &str> {
    let running = containers(pod).filter(|c| c.state.as_ref().is_some_and(|s| s.running.is_some()));
    running.filter_map(runtime_id)
}

/// The ids of the running containers that started after `time`.
pub fn started_after(pod: &Pod, time: Time) -> impl Iterator<Item = &str> {
    containers(pod).filter_map(move |container| {
        let started = container.state.as_ref()?.running.as_ref()?.started_at.as_ref()?;
        runtime_id(container).filter(|_| *started > time)
    })
}

/// A container's id, without the runtime's name that Kubernetes puts before it.
fn runtime_id(container: &ContainerStatus) -> Option<&str> {
    container.container_id.as_deref()?.rsplit('/').next()
}

/// Why it is not ready, in a few words.
pub fn unready_reason(pod: &Pod) -> String {
    let waiting =
        || containers(pod).find_map(|c| c.state.as_ref()?.waiting.as_ref()?.reason.clone());
    let otherwise = || if is_terminating(pod) { "terminating" } else { "not ready" }.into();
    unschedulable(pod).or_else(waiting).unwrap_or_else(otherwise)
}

pub fn addresses(pod: &Pod) -> impl Iterator<Item = &String> {
    pod.status.iter().flat_map(|status| status.pod_ips.iter().flatten()).map(|address| &address.ip)
}

/// The addresses that only this pod has. A finished pod's address may have been reused, and a `hostNetwork`
/// pod shares its node's.
pub fn own_addresses(pod: &Pod) -> impl Iterator<Item = IpAddr> {
    let is_shared = pod.spec.as_ref().and_then(|spec| spec.host_network) == Some(true);
    addresses(pod).filter(move |_| !is_shared && !is_finished(pod)).flat_map(|one| one.parse())
}

pub fn endpoints(slice: &EndpointSlice) -> impl Iterator<Item = &Endpoint> {
    slice.endpoints.iter()
}

/// Nodes, and pods as `namespace/name`, that are under a fault of which Kubernetes may not know yet.
pub type Lost = BTreeSet<String>;

/// A pod as the history records it.
pub fn state(pod: &Pod, nodes: &Nodes, lost: &Lost) -> PodState {
    let name = full_name(pod);
    let alive = |node: &str| !lost.contains(node) && nodes.get(node).is_some_and(nodes::is_ready);
    PodState {
        ready: is_ready(pod) && !lost.contains(&name) && node(pod).is_some_and(alive),
        node: node(pod).map(String::from),
        zone: node(pod).and_then(|node| nodes.zone_of(node)),
        // A pod that is merely starting is in the phase `Pending` too, and must not count.
        pending: (phase(pod) == "Pending" && !is_terminating(pod))
            .then(|| unready_reason(pod))
            .filter(|why| {
                !matches!(why.as_str(), "not ready" | "ContainerCreating" | "PodInitializing")
            }),
        name,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_pod_on_a_killed_node_is_not_ready_though_kubernetes_says_so() {
        let pod: Pod = from_value(json!({
            "metadata": {"namespace": "ns", "name": "p"},
            "spec": {"nodeName": "w1", "containers": []},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        }))
        .unwrap();
        let nodes = Nodes::example(&[("w1", "a")]);
        assert!(state(&pod, &nodes, &Lost::new()).ready);
        assert!(!state(&pod, &nodes, &["w1".into()].into()).ready);
        assert!(!state(&pod, &nodes, &["ns/p".into()].into()).ready);
        assert!(!state(&pod, &Nodes::example(&[]), &Lost::new()).ready);
    }

    #[tokio::test]
    async fn a_control_plane_ails_if_it_is_unready_or_has_just_restarted() {
        let ails = async |ready: &'static str, hour: u8, restarts: u8| {
            let cluster = crate::cluster::fake::serve(Default::default(), move |_| {
                let state = json!({"running": {"startedAt": format!("2026-01-01T{hour}:00:00Z")}});
                let container = json!({"name": "c", "containerID": "id", "restartCount": restarts, "state": state});
                let status = json!({"conditions": [{"type": "Ready", "status": ready}], "containerStatuses": [container]});
                let owners = json!([{"kind": "Node", "name": "cp", "controller": true}]);
                let metadata = json!({"namespace": "kube-system", "name": "scheduler", "ownerReferences": owners});
                (200, json!({"metadata": {}, "items": [{"metadata": metadata, "status": status}]}))
            });
            let since = from_value(json!("2026-01-01T11:00:00Z")).unwrap();
            cluster.ailing_control_plane(&Nodes::example(&[]), since).await.is_some()
        };
        assert!(ails("False", 10, 0).await && ails("True", 12, 1).await);
        assert!(!ails("True", 10, 1).await && !ails("True", 12, 0).await);
    }

    #[test]
    fn a_pod_that_is_only_starting_is_not_pending() {
        let pending = |reason| {
            let status = json!({"name": "c", "image": "i", "imageID": "", "ready": false, "restartCount": 0, "state": {"waiting": {"reason": reason}}});
            let pod =
                from_value(json!({"status": {"phase": "Pending", "containerStatuses": [status]}}));
            state(&pod.unwrap(), &Nodes::example(&[]), &Lost::new()).pending
        };
        assert_eq!(pending("ContainerCreating"), None);
        assert_eq!(pending("ImagePullBackOff").as_deref(), Some("ImagePullBackOff"));
    }
}
