//! Selects the packets of each victim that a partition or a link fault affects. Does no I/O.

use std::net::IpAddr;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::{Deserialize, Serialize};

use crate::cluster::error::BadInput;
use crate::cluster::nodes::{self, Nodes};
use crate::cluster::{full_name, pods};
use crate::faults::tools::firewall::{Ends, LOCAL, Packets};
use crate::faults::victims::Victims;

#[derive(Clone, Serialize, Deserialize)]
pub struct Route {
    /// Where the rules go.
    pub node: String,
    pub packets: Packets,
}

/// A node with its pods, or a pod.
struct Place {
    name: String,
    node: String,
    addresses: Vec<String>,
}

/// The route of each victim, by its name. `pods` are all of the cluster's, the agents too.
pub fn of(
    (nodes, pods): (&Nodes, &[Pod]),
    victims: &Victims,
    peers: Option<&Victims>,
) -> Result<Vec<(String, Route)>> {
    let near = places(nodes, pods, victims)?;
    let local = victims.pods.is_empty().then(|| LOCAL.to_owned());
    let addresses =
        |places: &[Place]| Vec::from_iter(places.iter().flat_map(|one| one.addresses.clone()));
    let to = match peers {
        Some(peers) => Ends::Only(addresses(&places(nodes, pods, peers)?)),
        None => Ends::AllBut(addresses(&near).into_iter().chain(local.clone()).collect()),
    };
    let route = |Place { name, node, mut addresses }| {
        addresses.extend(local.clone());
        (name, Route { node, packets: Packets { from: addresses, to: to.clone(), port: None } })
    };
    Ok(near.into_iter().map(route).collect())
}

/// The route from each victim's pods to one port of these addresses. A node's own packets are not on it.
pub fn to_port(
    (nodes, pods): (&Nodes, &[Pod]),
    victims: &Victims,
    (to, port): (&[String], u16),
) -> Result<Vec<(String, Route)>> {
    let route = |Place { name, node, mut addresses }| {
        addresses.retain(|one| {
            nodes.get(&node).into_iter().flat_map(nodes::addresses).all(|own| own != one)
        });
        let packets = Packets { from: addresses, to: Ends::Only(to.into()), port: Some(port) };
        (name, Route { node, packets })
    };
    Ok(places(nodes, pods, victims)?.into_iter().map(route).collect())
}

fn places(nodes: &Nodes, pods: &[Pod], victims: &Victims) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    for (pod, home) in victims.pods.iter().zip(victims.homes()?) {
        let addresses = Vec::from_iter(pods::own_addresses(pod).map(|one| one.to_string()));
        if addresses.is_empty() {
            let pod = full_name(pod);
            let why = format!("cannot touch the network of {pod}: it has no address of its own");
            return Err(BadInput(why).into());
        }
        places.push(Place { name: home.pod, node: home.node, addresses });
    }
    for name in &victims.nodes {
        let addresses = nodes.get(name).map(|node| of_node(name, node, pods)).unwrap_or_default();
        places.push(Place { name: name.clone(), node: name.clone(), addresses });
    }
    Ok(places)
}

fn of_node(name: &str, node: &Node, pods: &[Pod]) -> Vec<String> {
    let addresses = |is_here: bool| {
        let chosen = pods.iter().filter(|pod| (pods::node(pod) == Some(name)) == is_here);
        Vec::from_iter(chosen.flat_map(pods::own_addresses))
    };
    let (here, elsewhere) = (addresses(true), addresses(false));
    // Calico and most clouds ignore a node's range, and may give its addresses to other nodes' pods.
    let is_kept_to = |range: &&String| {
        here.iter().all(|one| holds(range, *one) != Some(false))
            && elsewhere.iter().all(|one| holds(range, *one) != Some(true))
    };
    let ranges = node.spec.iter().flat_map(|spec| spec.pod_cidrs.iter().flatten());
    let ranges: Vec<_> = ranges.filter(is_kept_to).collect();
    let strays =
        here.iter().filter(|one| ranges.iter().all(|range| holds(range, **one) != Some(true)));
    let listed = nodes::addresses(node).chain(ranges.iter().copied()).cloned();
    listed.chain(strays.map(IpAddr::to_string)).collect()
}

/// Whether a range holds an address, if the two are of one family.
fn holds(range: &str, address: IpAddr) -> Option<bool> {
    let (base, length) = range.split_once('/')?;
    let alike = match (base.parse().ok()?, address) {
        (IpAddr::V4(base), IpAddr::V4(one)) => (base.to_bits() ^ one.to_bits()).leading_zeros(),
        (IpAddr::V6(base), IpAddr::V6(one)) => (base.to_bits() ^ one.to_bits()).leading_zeros(),
        _ => return None,
    };
    Some(alike >= length.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_range_stands_for_a_nodes_pods_only_if_the_network_keeps_to_it() {
        let node = from_value(json!({
            "spec": {"podCIDRs": ["10.1.0.0/24", "fd01::/64"]},
            "status": {"addresses": [{"type": "InternalIP", "address": "172.18.0.2"}]},
        }));
        let pod = |(node, phase, ip)| {
            let status = json!({"phase": phase, "podIPs": [{"ip": ip}]});
            from_value(json!({"spec": {"nodeName": node, "containers": []}, "status": status}))
                .unwrap()
        };
        let (node, own) = (node.unwrap(), ("w", "Running", "10.1.0.5"));
        for (other, expected) in [
            (("x", "Running", "10.2.0.5"), "10.1.0.0/24 fd01::/64"),
            (("x", "Succeeded", "10.1.0.6"), "10.1.0.0/24 fd01::/64"),
            (("x", "Running", "10.1.0.6"), "fd01::/64 10.1.0.5"),
            (("w", "Running", "10.9.0.6"), "fd01::/64 10.1.0.5 10.9.0.6"),
            (("w", "Running", "fd09::6"), "10.1.0.0/24 fd09::6"),
        ] {
            let found = of_node("w", &node, &[own, other].map(pod)).join(" ");
            assert_eq!(found, format!("172.18.0.2 {expected}"));
        }
    }
}
