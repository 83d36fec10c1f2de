//! Watches the cluster, to wake waits and explain outages. No verdict depends on a watch.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use tokio::task::JoinSet;

use super::{Cluster, NAMESPACE, Namespaced, Object, full_name, nodes, pods};
use crate::model::history::{Change, ChangeKind};

/// The watches, which end when this is dropped.
pub struct Watch {
    _tasks: JoinSet<()>,
}

type Report = Arc<dyn Fn(Change) + Send + Sync>;

/// The changes between two versions of an object; `None` is its absence.
type Diff<K> = fn(Option<&K>, Option<&K>) -> Vec<Change>;

/// Watches nodes, pods and endpoints.
pub fn start(cluster: &Cluster, report: impl Fn(Change) + Send + Sync + 'static) -> Watch {
    let report: Report = Arc::new(report);
    let mut tasks = JoinSet::new();
    tasks.spawn(follow(
        cluster.clone(),
        Api::all(cluster.client.clone()),
        node_changes,
        report.clone(),
    ));
    for api in apis(cluster) {
        tasks.spawn(follow(cluster.clone(), api, pod_changes, report.clone()));
    }
    for api in apis(cluster) {
        tasks.spawn(follow(cluster.clone(), api, endpoint_changes, report.clone()));
    }
    Watch { _tasks: tasks }
}

async fn follow<K: Object>(cluster: Cluster, api: Api<K>, diff: Diff<K>, report: Report) {
    let mut known: HashMap<Option<String>, K> = HashMap::new();
    let mut events = watcher(api, watcher::Config::default().timeout(60)).default_backoff().boxed();
    while let Some(event) = events.next().await {
        let changes = match event {
            // The initial list is the baseline, so it reports no change.
            Ok(watcher::Event::InitApply(new)) if !known.contains_key(&new.uid()) => {
                known.insert(new.uid(), new);
                continue;
            }
            Ok(watcher::Event::Apply(new) | watcher::Event::InitApply(new)) => {
                let changes = diff(known.get(&new.uid()), Some(&new));
                known.insert(new.uid(), new);
                changes
            }
            Ok(watcher::Event::Delete(old)) => diff(known.remove(&old.uid()).as_ref(), None),
            Ok(watcher::Event::Init | watcher::Event::InitDone) | Err(_) => continue,
        };
        changes.into_iter().for_each(&*report);
        cluster.changes.send_replace(());
    }
}

fn node_changes(old: Option<&Node>, new: Option<&Node>) -> Vec<Change> {
    let Some(object) = new.or(old).map(Node::name_any) else { return Vec::new() };
    let (kind, what) = match (old.is_some_and(nodes::is_ready), new.map(nodes::is_ready)) {
        (true, Some(false)) => (ChangeKind::NodeUnready, "turned unready"),
        (_, None) => (ChangeKind::NodeUnready, "was deleted"),
        (false, Some(true)) => (ChangeKind::NodeReady, "turned ready"),
        _ => return Vec::new(),
    };
    vec![Change { kind, text: format!("node {object} {what}"), object }]
}

fn pod_changes(old: Option<&Pod>, new: Option<&Pod>) -> Vec<Change> {
    let ours = |pod: &&Pod| pod.namespace().as_deref() == Some(NAMESPACE);
    let Some(pod) = new.or(old).filter(|pod| !ours(pod)) else { return Vec::new() };
    let stuck = new
        .and_then(pods::unschedulable)
        .filter(|why| Some(why) != old.and_then(pods::unschedulable).as_ref());
    let (kind, what) = match (old.is_some_and(pods::is_ready), new.map(pods::is_ready), stuck) {
        (_, None, _) => (ChangeKind::PodDeleted, "was deleted".into()),
        (_, _, Some(why)) => (ChangeKind::PodPending, format!("stayed pending: {why}")),
        (true, Some(false), _) => (ChangeKind::PodUnready, "turned unready".into()),
        (false, Some(true), _) => (
            ChangeKind::PodReady,
            format!("turned ready on {}", pods::node(pod).unwrap_or("no node")),
        ),
        _ => return Vec::new(),
    };
    let object = full_name(pod);
    vec![Change { kind, text: format!("pod {object} {what}"), object }]
}

fn endpoint_changes(old: Option<&EndpointSlice>, new: Option<&EndpointSlice>) -> Vec<Change> {
    let Some(slice) = new.or(old) else { return Vec::new() };
    let Some(service) = slice.labels().get("kubernetes.io/service-name") else { return Vec::new() };
    let object = format!("{}/{service}", slice.namespace().unwrap_or_default());
    // The endpoints that get new connections, as a map from address to node.
    let routed = |slice: Option<&EndpointSlice>| -> BTreeMap<_, _> {
        let endpoints = slice.into_iter().flat_map(pods::endpoints);
        let ready =
            endpoints.filter(|end| end.conditions.as_ref().and_then(|c| c.ready) != Some(false));
        ready
            .filter_map(|end| Some((end.addresses.first()?.clone(), end.node_name.clone()?)))
            .collect()
    };
    let (before, after) = (routed(old), routed(new));
    let mut changes = Vec::new();
    for (had, lacks, kind, what) in [
        (&before, &after, ChangeKind::EndpointRemoved, "removed"),
        (&after, &before, ChangeKind::EndpointAdded, "added"),
    ] {
        for (_, node) in had.iter().filter(|(address, _)| !lacks.contains_key(*address)) {
            let text = format!("the endpoint of {object} on {node} was {what}");
            changes.push(Change { kind, object: object.clone(), text });
        }
    }
    changes
}

fn apis<K: Namespaced>(cluster: &Cluster) -> Vec<Api<K>> {
    let api = |scope: Option<&str>| {
        scope.map_or(Api::all(cluster.client.clone()), |name| cluster.api(name))
    };
    cluster.scopes().into_iter().map(api).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_endpoint_that_turns_unready_counts_as_removed() {
        let slice = |ready| -> EndpointSlice {
            from_value(json!({
                "metadata": {"namespace": "nvcf", "labels": {"kubernetes.io/service-name": "api"}},
                "addressType": "IPv4",
                "endpoints": [
                    {"addresses": ["10.0.0.1"], "nodeName": "w1", "conditions": {"ready": true}},
                    {"addresses": ["10.0.0.2"], "nodeName": "w2", "conditions": {"ready": ready}},
                ],
            }))
            .unwrap()
        };
        let changes = endpoint_changes(Some(&slice(true)), Some(&slice(false)));
        let texts: Vec<_> = changes.iter().map(|change| &change.text).collect();
        assert_eq!(texts, ["the endpoint of nvcf/api on w2 was removed"]);
        assert_eq!(endpoint_changes(Some(&slice(true)), Some(&slice(true))), []);
    }
}
