//! Which Services can be probed, judged by their ports and by their pods' own health probes.

use k8s_openapi::api::core::v1::{Container, Pod, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};

use crate::cluster::{full_name, pods};

/// The config's word for each store, by the port that it is known by.
const STORES: [(i32, &str); 3] = [(9042, "cassandra"), (4222, "nats"), (8200, "openbao")];

/// A Service that is worth a target.
#[derive(Debug, PartialEq)]
pub struct Found {
    /// As `namespace/name`.
    pub service: String,
    pub offer: Offer,
}

#[derive(Debug, PartialEq)]
pub enum Offer {
    Http { port: i32, path: String },
    Store(&'static str),
}

/// One for each set of pods, by way of a Service that balances its clients if there is one.
pub fn discover(services: &[Service], pods: &[Pod]) -> Vec<Found> {
    let mut backed: Vec<_> =
        services.iter().map(|service| (service, behind(service, pods))).collect();
    let headless = |service: &Service| {
        service.spec.as_ref().and_then(|spec| spec.cluster_ip.as_deref()) == Some("None")
    };
    // A store's Service for its leader alone has fewer pods than the one for all members.
    backed.sort_by_key(|(service, pods)| {
        (headless(service), std::cmp::Reverse(pods.len()), full_name(*service))
    });
    let (mut found, mut covered) = (Vec::new(), Vec::new());
    for (service, pods) in backed {
        let Some(pod) = pods.first().filter(|pod| !covered.contains(*pod)) else { continue };
        if let Some(offer) = offer(service, pod) {
            found.push(Found { service: full_name(service), offer });
            covered.extend(pods);
        }
    }
    found.sort_by(|a, b| a.service.cmp(&b.service));
    found
}

fn behind<'a>(service: &Service, pods: &'a [Pod]) -> Vec<&'a Pod> {
    let labels = service
        .spec
        .as_ref()
        .and_then(|spec| spec.selector.clone())
        .filter(|labels| !labels.is_empty());
    let Some(selector) = labels.map(Selector::from_iter) else { return Vec::new() };
    pods.iter()
        .filter(|pod| {
            pod.namespace() == service.namespace()
                && pods::is_ready(pod)
                && selector.matches(pod.labels())
        })
        .collect()
}

fn offer(service: &Service, pod: &Pod) -> Option<Offer> {
    let ports = service.spec.as_ref()?.ports.as_ref()?;
    if let Some((_, store)) =
        STORES.iter().find(|(known, _)| ports.iter().any(|port| port.port == *known))
    {
        return Some(Offer::Store(store));
    }
    pod.spec.as_ref()?.containers.iter().find_map(|container| {
        let probes = [&container.readiness_probe, &container.liveness_probe].into_iter().flatten();
        // The kubelet does not verify a certificate, and we would not know whom to trust.
        let mut plain = probes
            .filter_map(|probe| probe.http_get.as_ref())
            .filter(|get| get.scheme.as_deref() != Some("HTTPS"));
        plain.find_map(|get| {
            let probed = number(&get.port, container)?;
            let port = ports.iter().find(|port| {
                port.target_port
                    .as_ref()
                    .map_or(Some(port.port), |target| number(target, container))
                    == Some(probed)
            })?;
            Some(Offer::Http {
                port: port.port,
                path: format!(
                    "/{}",
                    get.path.as_deref().unwrap_or_default().trim_start_matches('/')
                ),
            })
        })
    })
}

fn number(port: &IntOrString, container: &Container) -> Option<i32> {
    match port {
        IntOrString::Int(number) => Some(*number),
        IntOrString::String(name) => Some(
            container
                .ports
                .as_ref()?
                .iter()
                .find(|port| port.name.as_ref() == Some(name))?
                .container_port,
        ),
    }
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
        let found = |service: &str, offer| Found { service: service.into(), offer };
        let expected = [
            found("ns/db", Offer::Store("cassandra")),
            found("ns/shop", Offer::Http { port: 80, path: "/ready".into() }),
        ];
        assert_eq!(discover(&services, &[pod("db"), pod("shop")]), expected);
    }
}
