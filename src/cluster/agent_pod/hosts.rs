//! Which nodes get an agent.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;

use super::{CPU, MEMORY};
use crate::cluster::error::{BadInput, NoEvidence};
use crate::cluster::nodes::{self, Nodes};
use crate::cluster::quantity::Quantity;
use crate::cluster::selector::has_all;
use crate::cluster::spec::Agent;
use crate::cluster::{Cluster, pods};

/// As [`pick`], and on somebody else's cluster it passes over full nodes, whose kubelets would reject the pod.
pub async fn choose<'a>(cluster: &Cluster, nodes: &'a Nodes) -> Result<Vec<&'a Node>> {
    let (agent, mut full) = (&cluster.spec.agent, BTreeSet::new());
    if !nodes.all.iter().any(|node| has_all(node.labels(), &agent.node_selector)) {
        bail!(BadInput("no node has the labels of `agent.node_selector`".into()));
    }
    let wanted = pick(nodes, agent, cluster.is_own, &full);
    let (mut chosen, mut roomy) = (wanted.clone(), BTreeSet::new());
    while !cluster.is_own
        && let Some(node) = chosen.iter().find(|node| !roomy.contains(&node.name_any()))
    {
        let name = node.name_any();
        let fits = has_room(node, &cluster.pods_on(std::slice::from_ref(&name)).await?);
        if fits { &mut roomy } else { &mut full }.insert(name);
        chosen = pick(nodes, agent, false, &full);
    }
    // Going on without a zone's client could hide an outage that only that zone sees.
    let zone = |node: &&Node| nodes.zone_of(&node.name_any());
    let bare = wanted.iter().map(zone).find(|one| !chosen.iter().any(|node| zone(node) == *one));
    if let Some(zone) = bare {
        let place = zone.map(|zone| format!(" in {zone}")).unwrap_or_default();
        bail!(NoEvidence(format!(
            "no node{place} has room for an agent, which requests {CPU} of CPU and {MEMORY}"
        )));
    }
    Ok(chosen)
}

/// Picks the agents' nodes: a worker in each zone, so that each side of a partition has a client. If zonefall
/// created the cluster (`own`), the control plane comes first, since no fault touches it. Any other cluster
/// with fewer than two zones gets two workers, so that one agent is outside a fault.
fn pick<'a>(nodes: &'a Nodes, agent: &Agent, own: bool, full: &BTreeSet<String>) -> Vec<&'a Node> {
    let runs_linux =
        |node: &&Node| node.labels().get("kubernetes.io/os").is_none_or(|os| os == "linux");
    let fit = nodes.all.iter().filter(|node| nodes::is_ready(node)).filter(runs_linux);
    let fit = fit.filter(|node| !nodes::is_fargate(node) && !full.contains(&node.name_any()));
    let (control_planes, mut workers): (Vec<_>, Vec<_>) =
        fit.partition(|node| nodes::is_control_plane(node));
    workers.retain(|node| has_all(node.labels(), &agent.node_selector));
    let by_zone: BTreeMap<_, _> = workers
        .iter()
        .rev()
        .filter_map(|node| Some((nodes.zone_of(&node.name_any())?, *node)))
        .collect();
    match (own, by_zone.len()) {
        (true, _) => control_planes.into_iter().take(1).chain(by_zone.into_values()).collect(),
        (false, 0 | 1) => workers.into_iter().take(2).collect(),
        (false, _) => by_zone.into_values().collect(),
    }
}

fn has_room(node: &Node, pods: &[Pod]) -> bool {
    let live = || pods.iter().filter(|pod| !pods::is_finished(pod));
    let milli = |text: &str| Quantity::parse(text).map_or(0, |amount| amount.0);
    let requested = |resource: &str| -> i128 {
        // Of the init containers, only sidecars keep running.
        let running = live().flat_map(|pod| &pod.spec).flat_map(|spec| {
            let init = spec.init_containers.iter().flatten();
            spec.containers.iter().chain(init.filter(|one| one.restart_policy.is_some()))
        });
        running
            .filter_map(|one| {
                Some(milli(&one.resources.as_ref()?.requests.as_ref()?.get(resource)?.0))
            })
            .sum()
    };
    let needs = [
        ("cpu", requested("cpu") + milli(CPU)),
        ("memory", requested("memory") + milli(MEMORY)),
        ("pods", (live().count() as i128 + 1) * 1000),
    ];
    let allocatable = node.status.as_ref().and_then(|status| status.allocatable.as_ref());
    needs.iter().all(|(resource, need)| {
        allocatable.and_then(|all| all.get(*resource)).is_none_or(|has| milli(&has.0) >= *need)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::cluster::spec::Spec;

    fn names(nodes: Vec<&Node>) -> Vec<String> {
        nodes.into_iter().map(Node::name_any).collect()
    }

    #[test]
    fn every_zone_has_an_agent_and_one_is_outside_any_zone() {
        let names = |workers: &[(&str, &str)], own| {
            names(pick(&Nodes::example(workers), &Agent::default(), own, &BTreeSet::new()))
        };
        assert_eq!(names(&[("a1", "a"), ("a2", "a"), ("b1", "b")], false), ["a1", "b1"]);
        assert_eq!(names(&[("a1", "a"), ("a2", "a"), ("a3", "a")], false), ["a1", "a2"]);
        assert_eq!(names(&[("a1", "a"), ("a2", "a"), ("b1", "b")], true), ["cp", "a1", "b1"]);
    }

    /// `a1` and `c1` are full, and `b1` is of Fargate.
    async fn chosen(workers: &[(&str, &str)], zone: Option<&str>) -> Result<Vec<String>> {
        let mut spec = Spec::default();
        spec.agent.node_selector.extend(zone.map(|zone| ("zone".into(), zone.into())));
        let cluster = crate::cluster::fake::serve(spec, |request| {
            let cpu =
                if request.contains("a1") || request.contains("c1") { "900m" } else { "800m" };
            let pod = json!({"spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": cpu}}}]}});
            (200, json!({"metadata": {}, "items": [pod]}))
        });
        let mut nodes = Nodes::example(workers);
        for node in &mut nodes.all {
            node.status.as_mut().unwrap().allocatable = from_value(json!({"cpu": "1"})).unwrap();
            if node.name_any() == "b1" {
                node.labels_mut().insert("eks.amazonaws.com/compute-type".into(), "fargate".into());
            }
        }
        choose(&cluster, &nodes).await.map(names)
    }

    #[tokio::test]
    async fn an_agent_goes_where_it_can_run_and_a_full_zone_is_never_left_without_one() {
        let workers = [("a1", "a"), ("a2", "a"), ("b1", "b"), ("b2", "b"), ("c1", "c")];
        assert_eq!(chosen(&workers[..4], None).await.unwrap(), ["a2", "b2"]);
        assert_eq!(chosen(&workers, Some("b")).await.unwrap(), ["b2"]);
        assert!(
            chosen(&workers, None)
                .await
                .unwrap_err()
                .to_string()
                .starts_with("no node in c has room")
        );
        assert!(chosen(&workers, Some("d")).await.unwrap_err().is::<BadInput>());
    }
}
