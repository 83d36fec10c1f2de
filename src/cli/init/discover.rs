//! Which Services can be probed, judged by their ports and by their pods' own health probes.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use serde_json::Value;

use crate::cluster::selector::has_all;
use crate::cluster::{full_name, pods};
use crate::plan::targets::Ability;
use crate::targets::discovery::ServiceWithPod;
use crate::targets::{KINDS, Kind};

/// Some pods that are worth a target.
pub struct Found {
    pub kind: &'static Kind,
    /// The Services that may lead to the pods, best first, as `namespace/name` with their config keys.
    pub offers: Vec<(String, Value)>,
    /// The pods' owners, and the pods that have none.
    owners: BTreeSet<String>,
}

impl Found {
    pub fn leads_to(&self, pod: &Pod) -> bool {
        self.owners.contains(&owner(pod))
    }
}

/// Finds one target for each set of pods, preferring a load-balanced Service to a headless one.
pub fn discover(services: &[Service], slices: &[EndpointSlice], pods: &[Pod]) -> Vec<Found> {
    let mut kinds = KINDS.to_vec();
    // Try the store kinds first, because a store's pods have health probes too.
    kinds.sort_by_key(|kind| kind.plan.can(Ability::Requests));
    let offered = services.iter().filter_map(|service| {
        let pods = behind(service, slices, pods);
        let backed = ServiceWithPod { service, pod: pods.first()? };
        let mut kinds = kinds.iter().enumerate();
        let (rank, kind, keys) =
            kinds.find_map(|(rank, kind)| Some((rank, *kind, (kind.discovery.offer)(&backed)?)))?;
        let headless =
            service.spec.as_ref().and_then(|spec| spec.cluster_ip.as_deref()) == Some("None");
        // Prefer the Service with the most pods. For a store with standbys prefer the fewest, because only
        // the leader's Service takes writes.
        let size = pods.len() as isize * if kind.plan.can(Ability::Standbys) { 1 } else { -1 };
        let owners: BTreeSet<_> = pods.iter().copied().map(owner).collect();
        Some(((rank, headless, size, full_name(service)), kind, keys, owners))
    });
    let mut offered: Vec<_> = offered.collect();
    offered.sort_by(|a, b| a.0.cmp(&b.0));
    let mut found: Vec<Found> = Vec::new();
    for ((.., service), kind, keys, owners) in offered {
        match found.iter_mut().find(|known| !known.owners.is_disjoint(&owners)) {
            Some(known) if known.kind.plan.name == kind.plan.name => {
                known.offers.push((service, keys))
            }
            Some(_) => {}
            None => found.push(Found { kind, offers: vec![(service, keys)], owners }),
        }
    }
    found.sort_by(|a, b| a.offers[0].0.cmp(&b.offers[0].0));
    found
}

fn owner(pod: &Pod) -> String {
    pods::owner(pod).map_or_else(|| full_name(pod), |owner| owner.uid.clone())
}

/// A Service's ready pods. If it has no selector, as with Patroni, its endpoints identify them.
fn behind<'a>(service: &Service, slices: &[EndpointSlice], pods: &'a [Pod]) -> Vec<&'a Pod> {
    let labels = service.spec.as_ref().and_then(|spec| spec.selector.clone());
    let selector = labels.filter(|labels| !labels.is_empty());
    let own = slices.iter().filter(|slice| {
        slice.namespace() == service.namespace()
            && slice.labels().get("kubernetes.io/service-name") == service.metadata.name.as_ref()
    });
    let addresses: BTreeSet<_> =
        own.flat_map(pods::endpoints).flat_map(|endpoint| &endpoint.addresses).collect();
    let is_behind = |pod: &Pod| match &selector {
        Some(selector) => has_all(pod.labels(), selector),
        None => pods::addresses(pod).any(|address| addresses.contains(address)),
    };
    let near = pods.iter().filter(|pod| pod.namespace() == service.namespace());
    near.filter(|pod| pods::is_ready(pod) && is_behind(pod)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_health_path_is_found_through_a_named_port_and_a_store_only_once() {
        let service = |name, app, address, port: Value| -> Service {
            let spec = json!({"selector": {"app": app}, "clusterIP": address, "ports": [port]});
            from_value(json!({"metadata": {"namespace": "ns", "name": name}, "spec": spec}))
                .unwrap()
        };
        let pod = |app| -> Pod {
            let probe = json!({"httpGet": {"port": 8080, "path": "/ready"}});
            let container = json!({"name": "c", "ports": [{"name": "web", "containerPort": 8080}], "readinessProbe": probe});
            let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            let metadata = json!({"namespace": "ns", "name": app, "labels": {"app": app}});
            from_value(json!({"metadata": metadata, "spec": {"containers": [container]}, "status": status})).unwrap()
        };
        let services = [
            service("a-headless", "db", "None", json!({"port": 9042})),
            service("db", "db", "10.0.0.1", json!({"port": 9042})),
            service("metrics", "shop", "10.0.0.2", json!({"port": 9100})),
            service("shop", "shop", "10.0.0.3", json!({"port": 80, "targetPort": "web"})),
        ];
        let found = discover(&services, &[], &[pod("db"), pod("shop")]);
        let best = found.iter().map(|one| (one.kind.plan.name, one.offers[0].0.as_str()));
        assert_eq!(Vec::from_iter(best), [("cassandra", "ns/db"), ("http", "ns/shop")]);
        assert_eq!(found[1].offers[0].1, json!({"port": 80, "path": "/ready"}));
    }
}
