//! Chooses the paths to test with handshakes, and the fault's expected effect on each. Does no I/O.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use kube::ResourceExt;

use crate::cluster::nodes::{self, Nodes};
use crate::cluster::pods::{self, Lost};
use crate::cluster::{NAMESPACE, full_name};
use crate::faults::victims::Victims;

/// Nothing listens here, so a kernel answers. Some clouds pass only high ports between nodes.
pub const CLOSED_PORT: u16 = 7374;

/// What the cluster holds just before a fault.
pub struct Survey {
    pub nodes: Nodes,
    /// Every pod in the cluster, including the agents.
    pub pods: Vec<Pod>,
    pub services: Vec<Service>,
    pub slices: Vec<EndpointSlice>,
    pub namespaces: BTreeSet<String>,
    pub lost: Lost,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    /// The node that the handshakes begin on.
    pub node: String,
    pub from: IpAddr,
    pub to: SocketAddr,
    /// The names of its two ends.
    pub names: [String; 2],
    /// A service mesh may take a pod's connections before they leave it, but not an agent's.
    pub may_be_meshed: bool,
    pub expect: Expect,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expect {
    /// It crosses the fault, and proves it for this victim.
    Hit(String),
    Spared,
    /// This share of a Service's endpoints is across the fault.
    ServiceHit(f64),
    /// This share of a Service's endpoints is not across the fault.
    ServiceSpared(f64),
}

impl Path {
    pub fn is_service(&self) -> bool {
        matches!(self.expect, Expect::ServiceHit(_) | Expect::ServiceSpared(_))
    }
}

/// A side of the fault; the victims are `Near`. If the fault has no peers, everything else is `Far`.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Near,
    Far,
    Third,
}

impl Side {
    fn is_across(self, other: Self) -> bool {
        matches!((self, other), (Self::Near, Self::Far) | (Self::Far, Self::Near))
    }
}

/// A pod with a network of its own, or a node that has no such pod.
struct DialEndpoint {
    name: String,
    node: String,
    namespace: String,
    addresses: Vec<IpAddr>,
    /// The pod's first TCP port, since a NetworkPolicy may block all others.
    port: Option<u16>,
    side: Side,
}

/// The two sides of a fault, and the pods and nodes that handshakes can use.
pub struct PathPlanner<'a> {
    survey: &'a Survey,
    near: Vec<String>,
    far: Option<Vec<String>>,
    /// The agents come first, and then the stack's pods.
    spots: Vec<DialEndpoint>,
}

impl<'a> PathPlanner<'a> {
    pub fn new(survey: &'a Survey, victims: &Victims, peers: Option<&Victims>) -> Self {
        let (near, far) = (victims.names(), peers.map(Victims::names));
        let mut scene = Self { survey, near, far, spots: Vec::new() };
        for node in &survey.nodes.all {
            let name = node.name_any();
            if nodes::is_ready(node) && !survey.lost.contains(&name) {
                let here = survey.pods.iter().filter(|pod| pods::node(pod) == Some(&name));
                let mut spots: Vec<_> = here.filter_map(|pod| scene.spot(pod, &name)).collect();
                if spots.is_empty() {
                    spots.push(DialEndpoint {
                        addresses: nodes::addresses(node).flat_map(|one| one.parse()).collect(),
                        side: scene.side(&name, &name),
                        node: name.clone(),
                        name,
                        namespace: String::new(),
                        port: None,
                    });
                }
                scene.spots.extend(spots);
            }
        }
        scene.spots.sort_by_key(|DialEndpoint { namespace, .. }| {
            (namespace != NAMESPACE, !survey.namespaces.contains(namespace), namespace.is_empty())
        });
        scene
    }

    fn spot(&self, pod: &Pod, node: &str) -> Option<DialEndpoint> {
        let (name, addresses) = (full_name(pod), Vec::from_iter(pods::own_addresses(pod)));
        let is_end = self.near.iter().chain(self.far.iter().flatten()).any(|end| *end == name);
        // A pod that ends meanwhile would look as if the fault had cut it off.
        let stays = !pods::is_terminating(pod) && pods::owner_kind(pod) != Some("Job");
        let runs = pods::running(pod).next().is_some() && !self.survey.lost.contains(&name);
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        let port = containers
            .flat_map(|container| container.ports.iter().flatten())
            .find(|port| is_tcp(&port.protocol))
            .and_then(|port| port.container_port.try_into().ok());
        ((is_end || stays) && runs && !addresses.is_empty()).then(|| DialEndpoint {
            side: self.side(&name, node),
            name,
            node: node.into(),
            namespace: pod.namespace().unwrap_or_default(),
            addresses,
            port,
        })
    }

    fn side(&self, name: &str, node: &str) -> Side {
        let is_among = |end: &[String]| end.iter().any(|one| one == name || one == node);
        match &self.far {
            _ if is_among(&self.near) => Side::Near,
            Some(far) if !is_among(far) => Side::Third,
            _ => Side::Far,
        }
    }

    /// A node from which to look at the fault from its far side.
    pub fn witness(&self) -> Option<&str> {
        let is_control_plane = |spot: &&DialEndpoint| {
            self.survey.nodes.get(&spot.node).is_some_and(nodes::is_control_plane)
        };
        let far = self.spots.iter().filter(|spot| spot.side == Side::Far);
        far.min_by_key(is_control_plane).map(|spot| spot.node.as_str())
    }

    pub fn paths(&self, witness: &str) -> Vec<Path> {
        let far_on =
            |node: &str| self.spots.iter().find(|spot| spot.side == Side::Far && spot.node == node);
        let mut paths = Vec::new();
        for victim in &self.near {
            let own = self.spots.iter().filter(|spot| [&spot.name, &spot.node].contains(&victim));
            for spot in own.take(2) {
                paths.extend(self.from(spot));
                paths.extend(far_on(witness).into_iter().flat_map(|far| self.direct(far, spot)));
                // Test a victim pod's neighbours too, since they share the node that has the rules.
                paths.extend(far_on(&spot.node).into_iter().flat_map(|far| self.from(far)));
            }
        }
        paths.extend(far_on(witness).into_iter().flat_map(|far| self.from(far)));
        let mut distinct = Vec::new();
        for path in paths {
            if !distinct.contains(&path) {
                distinct.push(path);
            }
        }
        distinct
    }

    /// The paths to a few spots on each side, which packets may reach in different ways.
    fn from(&self, source: &DialEndpoint) -> Vec<Path> {
        let kinds: [&dyn Fn(&&DialEndpoint) -> bool; 3] =
            [&|spot| spot.node != source.node, &|spot| spot.node == source.node, &|spot| {
                spot.namespace == source.namespace
            }];
        let mut paths = self.through_services(source);
        for side in [Side::Far, Side::Near, Side::Third] {
            let others = self.spots.iter().filter(|to| to.side == side && to.name != source.name);
            let chosen = kinds.iter().filter_map(|is_of_kind| others.clone().find(is_of_kind));
            paths.extend(chosen.flat_map(|to| self.direct(source, to)));
        }
        paths
    }

    fn direct(&self, from: &DialEndpoint, to: &DialEndpoint) -> Vec<Path> {
        let near = if from.side == Side::Near { from } else { to };
        let victim = if self.near.contains(&near.name) { &near.name } else { &near.node };
        let is_hit = from.side.is_across(to.side);
        let expect = if is_hit { Expect::Hit(victim.clone()) } else { Expect::Spared };
        let ports = || [CLOSED_PORT].into_iter().chain(to.port);
        let ends = to.addresses.iter().flat_map(|one| ports().map(|port| (*one, port).into()));
        ends.filter_map(|end| path(from, &to.name, end, expect.clone())).collect()
    }

    /// For each IP family, paths to the Services with the largest and the smallest share across the fault.
    fn through_services(&self, from: &DialEndpoint) -> Vec<Path> {
        let mut paths = Vec::new();
        for family in from.addresses.iter().map(IpAddr::is_ipv6) {
            let share = |service| self.share_across(from.side, service, family);
            let mut all: Vec<_> = self.survey.services.iter().filter_map(share).collect();
            all.sort_by(|one, other| one.0.total_cmp(&other.0));
            let hit = all.last().filter(|most| most.0 > 0.0);
            let hit = hit.map(|most| (most, Expect::ServiceHit(most.0)));
            let spared = all.first().filter(|least| least.0 < 1.0);
            let spared = spared.map(|least| (least, Expect::ServiceSpared(1.0 - least.0)));
            let chosen = hit.into_iter().chain(spared);
            paths
                .extend(chosen.filter_map(|((_, name, to), expect)| path(from, name, *to, expect)));
        }
        paths
    }

    /// The share of a Service's endpoints that are across the fault, with its name and address.
    /// There is none if the share would not say where its connections go.
    fn share_across(
        &self,
        side: Side,
        service: &Service,
        is_ipv6: bool,
    ) -> Option<(f64, String, SocketAddr)> {
        let spec = service.spec.as_ref()?;
        let mut addresses = spec.cluster_ips.iter().flatten().flat_map(|one| one.parse::<IpAddr>());
        let address = addresses.find(|address| address.is_ipv6() == is_ipv6)?;
        let port = spec.ports.iter().flatten().find(|port| is_tcp(&port.protocol))?;
        let is_its = |slice: &&EndpointSlice| {
            let name = |name: &Option<String>| name.clone().unwrap_or_default();
            slice.namespace() == service.namespace()
                && slice.labels().get("kubernetes.io/service-name")
                    == service.metadata.name.as_ref()
                && (slice.address_type == "IPv6") == is_ipv6
                && slice.ports.iter().flatten().any(|one| name(&one.name) == name(&port.name))
        };
        let is_ready =
            |end: &&Endpoint| end.conditions.as_ref().and_then(|all| all.ready) != Some(false);
        let slices = self.survey.slices.iter().filter(is_its);
        let ends: Vec<_> = slices.flat_map(pods::endpoints).filter(is_ready).collect();
        let mut across = 0;
        for end in &ends {
            let pod = end.target_ref.as_ref().and_then(|pod| {
                Some(format!("{}/{}", pod.namespace.as_ref()?, pod.name.as_ref()?))
            });
            let [pod, node] = [pod, end.node_name.clone()].map(Option::unwrap_or_default);
            if self.survey.lost.contains(&pod) || self.survey.lost.contains(&node) {
                return None;
            }
            across += usize::from(side.is_across(self.side(&pod, &node)));
        }
        let is_choosy = spec.session_affinity.as_deref() == Some("ClientIP")
            || spec.internal_traffic_policy.as_deref() == Some("Local")
            || ends.iter().any(|end| end.hints.is_some());
        let is_mixed = 0 < across && across < ends.len();
        let to = (address, port.port.try_into().ok()?).into();
        let name = format!("the Service {}", full_name(service));
        let tells = !(ends.is_empty() || is_mixed && is_choosy);
        tells.then(|| (across as f64 / ends.len() as f64, name, to))
    }
}

fn path(from: &DialEndpoint, name: &str, to: SocketAddr, expect: Expect) -> Option<Path> {
    Some(Path {
        node: from.node.clone(),
        from: *from.addresses.iter().find(|address| address.is_ipv6() == to.is_ipv6())?,
        to,
        names: [from.name.clone(), name.into()],
        may_be_meshed: from.namespace != NAMESPACE,
        expect,
    })
}

fn is_tcp(protocol: &Option<String>) -> bool {
    protocol.as_deref().is_none_or(|protocol| protocol == "TCP")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// Each of the nodes `a`, `b` and `c` has an agent and a pod of the Service `shop/web`.
    fn survey(affinity: Value) -> Survey {
        let (mut pods, mut ends) = (Vec::new(), Vec::new());
        for (number, node) in ["a", "b", "c"].into_iter().enumerate() {
            for (last, namespace) in ["shop", NAMESPACE].into_iter().enumerate() {
                let container = json!({"name": "c", "image": "", "imageID": "", "ready": true, "restartCount": 0, "containerID": "x://y", "state": {"running": {}}});
                let addresses = [format!("10.0.{number}.{last}"), format!("fd00::{number}:{last}")];
                let status = json!({"podIPs": addresses.map(|ip| json!({"ip": ip})), "containerStatuses": [container]});
                let (name, spec) = (
                    json!({"namespace": namespace, "name": node}),
                    json!({"nodeName": node, "containers": []}),
                );
                pods.push(json!({"metadata": name, "spec": spec, "status": status}));
            }
            ends.push(json!({"addresses": [], "nodeName": node, "targetRef": {"namespace": "shop", "name": node}}));
        }
        let spec = json!({"clusterIPs": ["10.96.0.9"], "ports": [{"port": 80}], "sessionAffinity": affinity});
        let name = json!({"namespace": "shop", "name": "web", "labels": {"kubernetes.io/service-name": "web"}});
        let slice = json!({"metadata": name, "addressType": "IPv4", "endpoints": ends, "ports": [{"name": ""}]});
        Survey {
            nodes: Nodes::example(&[("a", "a"), ("b", "b"), ("c", "c")]),
            pods: from_value(pods.into()).unwrap(),
            services: vec![from_value(json!({"metadata": name, "spec": spec})).unwrap()],
            slices: vec![from_value(slice).unwrap()],
            namespaces: ["shop".into()].into(),
            lost: Lost::new(),
        }
    }

    fn node(name: &str) -> Victims {
        Victims { label: name.into(), nodes: vec![name.into()], pods: Vec::new() }
    }

    fn expected(scene: &PathPlanner, names: [&str; 2]) -> Vec<Expect> {
        let paths = scene.paths(scene.witness().unwrap()).into_iter();
        paths.filter(|path| path.names == names).map(|path| path.expect).collect()
    }

    #[test]
    fn a_partition_is_tried_across_inside_outside_and_through_a_service_in_both_families() {
        let survey = survey(Value::Null);
        let (scene, hit) = (PathPlanner::new(&survey, &node("a"), None), Expect::Hit("a".into()));
        for (names, expect) in [
            (["zonefall/a", "zonefall/b"], hit.clone()),
            (["zonefall/b", "shop/a"], hit),
            (["zonefall/a", "shop/a"], Expect::Spared),
            (["zonefall/b", "zonefall/c"], Expect::Spared),
        ] {
            assert_eq!(expected(&scene, names), [expect.clone(), expect], "{names:?}");
        }
        let both = [Expect::ServiceHit(2.0 / 3.0), Expect::ServiceSpared(1.0 - 2.0 / 3.0)];
        assert_eq!(expected(&scene, ["zonefall/a", "the Service shop/web"]), both);
    }

    #[test]
    fn a_third_party_must_reach_both_ends_of_a_link() {
        let survey = survey(Value::Null);
        let scene = PathPlanner::new(&survey, &node("a"), Some(&node("c")));
        for end in ["zonefall/a", "zonefall/c"] {
            assert_eq!(expected(&scene, [end, "zonefall/b"]), [Expect::Spared, Expect::Spared]);
        }
        assert_eq!(expected(&scene, ["zonefall/a", "zonefall/c"])[0], Expect::Hit("a".into()));
    }

    #[test]
    fn nothing_is_expected_of_a_lost_node_or_of_a_service_that_pins_its_clients() {
        let mut survey = survey("ClientIP".into());
        let paths = |survey: &Survey| PathPlanner::new(survey, &node("a"), None).paths("c");
        assert!(!paths(&survey).iter().any(Path::is_service));
        let touches_b = |path: &Path| path.names.iter().any(|name| name.ends_with("/b"));
        assert!(paths(&survey).iter().any(touches_b));
        survey.lost.insert("b".into());
        assert!(!paths(&survey).iter().any(touches_b));
    }
}
