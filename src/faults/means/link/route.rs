//! Which packets of each victim a fault of a link is about, and between which two addresses it shows.

use std::net::Ipv4Addr;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::cluster::nodes::{self, Nodes};
use crate::cluster::pods::{self, Lost};
use crate::cluster::{Cluster, NAMESPACE, full_name};
use crate::error::{BadInput, NoEvidence};
use crate::faults::means::firewall::{Ends, Packets, own_address};
use crate::faults::victims::Victims;

#[derive(Clone, Serialize, Deserialize)]
pub struct Route {
    /// Where the rules go.
    pub node: String,
    pub packets: Packets,
    /// The victim is a node, and the link is that to everyone else.
    pub is_whole_node: bool,
    /// The ends of the round trips.
    pub from: Ipv4Addr,
    pub to: Ipv4Addr,
}

/// A node with its pods, or a pod.
struct Place {
    name: String,
    node: String,
    addresses: Vec<String>,
    /// The one to measure with.
    sample: Ipv4Addr,
}

/// The route of each victim, by its name.
pub async fn of(
    cluster: &Cluster,
    victims: &Victims,
    peers: Option<&Victims>,
    lost: &Lost,
) -> Result<Vec<(String, Route)>> {
    let all = cluster.nodes().await?;
    let near = places(cluster, &all, victims).await?;
    let addresses =
        |places: &[Place]| places.iter().flat_map(|one| one.addresses.clone()).collect();
    let (ends, far) = match peers {
        Some(peers) => {
            let far = places(cluster, &all, peers).await?;
            (Ends::Only(addresses(&far)), far)
        }
        None => {
            let is_outside = |node: &&Node| {
                let name = node.name_any();
                nodes::is_ready(node) && !lost.contains(&name) && !victims.nodes.contains(&name)
            };
            // No fault touches the control plane.
            let other =
                all.all.iter().filter(is_outside).min_by_key(|node| !nodes::is_control_plane(node));
            let nodes = other.map(Node::name_any).into_iter().collect();
            let other = Victims { label: String::new(), nodes, pods: Vec::new() };
            (Ends::AllBut(addresses(&near)), places(cluster, &all, &other).await?)
        }
    };
    let Some(far) = far.first() else {
        bail!(NoEvidence(format!("nobody is left for {} to have a link to", victims.label)))
    };
    let is_whole_node = peers.is_none() && victims.pods.is_empty();
    let route = |Place { name, node, addresses, sample }| {
        let packets = Packets { from: addresses, to: ends.clone() };
        (name, Route { node, packets, is_whole_node, from: sample, to: far.sample })
    };
    Ok(near.into_iter().map(route).collect())
}

async fn places(cluster: &Cluster, all: &Nodes, victims: &Victims) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    for (pod, home) in victims.pods.iter().zip(victims.homes()?) {
        let sample = own_address(pod)?;
        let addresses = vec![sample.to_string()];
        places.push(Place { name: full_name(pod), node: home.node, addresses, sample });
    }
    let mut pods = cluster.pods_on(&victims.nodes).await?;
    pods.extend(cluster.within(NAMESPACE).list::<Pod>().await?);
    for node in victims.nodes.iter().filter_map(|name| all.get(name)) {
        places.push(of_node(node, &pods)?);
    }
    Ok(places)
}

fn of_node(node: &Node, pods: &[Pod]) -> Result<Place, BadInput> {
    let name = node.name_any();
    let runs_here =
        |pod: &&Pod| pods::node(pod) == Some(&name) && pods::running(pod).next().is_some();
    let here = || pods.iter().filter(runs_here);
    // Not every network gives a node a range of pod addresses, or keeps to it.
    let range = node.spec.as_ref().and_then(|spec| spec.pod_cidr.as_ref());
    let all = nodes::addresses(node).chain(range).chain(here().flat_map(pods::addresses));
    let mut addresses: Vec<_> = all.cloned().collect();
    addresses.sort();
    addresses.dedup();
    // Pods' packets may take another way than the node's, so an agent's address proves more.
    let agents = here().filter(|pod| pod.namespace().as_deref() == Some(NAMESPACE));
    let mut samples = agents.flat_map(pods::addresses).chain(nodes::addresses(node));
    match samples.find_map(|address| address.parse().ok()) {
        Some(sample) if !here().flat_map(pods::addresses).any(|address| address.contains(':')) => {
            addresses.retain(|address| !address.contains(':'));
            Ok(Place { node: name.clone(), name, addresses, sample })
        }
        _ => {
            Err(BadInput(format!("{name} or its pods use IPv6, and a link's faults are for IPv4")))
        }
    }
}
