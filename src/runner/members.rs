//! Asking the stores about themselves, and finding their members among the pods.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::agents::{self, Agent};
use crate::auditor;
use crate::cluster::pods::{self, Lost};
use crate::cluster::{Cluster, full_name};
use crate::configuration::Config;
use crate::error::{BadInput, describe};
use crate::history::{Peer, PodState, Replication};
use crate::prober::protocol::{Access, Request};
use crate::sentences::Subject;
use crate::targets::{Ability, Description};

/// The members of a config's stores, on one cluster.
pub struct Members<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a Config,
}

impl Members<'_> {
    /// A store in its own words, with each member's pod and zone.
    pub async fn describe(
        &self,
        agent: &Agent,
        access: Access,
        lost: &Lost,
    ) -> Result<Description> {
        let (pods, neighbours, nodes) = tokio::try_join!(
            self.pods(&access.name),
            self.neighbours(&access.name),
            self.cluster.nodes()
        )?;
        let mut description = agent.call(&Request::Describe { access }).await?;
        let locate = |name: &str, address: Option<&str>| {
            // A Service may lead to the primary alone, or to Sentinel.
            let found = find(&pods, name, address).or_else(|| find(&neighbours, name, address));
            found.map(|pod| pods::state(pod, &nodes, lost))
        };
        // A leader goes on calling a dead peer current for a while.
        let alive = |pod: &Option<PodState>| {
            pod.as_ref().is_none_or(|pod| {
                !lost.contains(&pod.name)
                    && pod.node.as_ref().is_none_or(|node| !lost.contains(node))
            })
        };
        let place = |peer: &mut Peer| {
            let pod = locate(&peer.name, peer.address.as_deref());
            peer.current &= alive(&pod);
            (peer.pod, peer.zone) = pod.map_or((None, None), |pod| (Some(pod.name), pod.zone));
        };
        match &mut description {
            Description::Ring(ring) => {
                for member in &mut ring.members {
                    let pod = locate("", Some(&member.address));
                    (member.pod, member.zone) =
                        pod.map_or((None, None), |pod| (Some(pod.name), pod.zone));
                }
            }
            Description::Streams { streams, own } => {
                streams.iter_mut().chain(own).flat_map(|stream| &mut stream.peers).for_each(place)
            }
            Description::Voters(voters) => voters.iter_mut().for_each(place),
            Description::Standbys(seen) => {
                seen.members.iter_mut().for_each(place);
                complete(seen, &neighbours, lost);
            }
        }
        Ok(description)
    }

    /// The pods behind its Service; none if it is reached by URL.
    pub async fn pods(&self, target: &str) -> Result<Vec<Pod>> {
        if self.config.targets.get(target).is_none_or(|target| target.endpoint().service.is_none())
        {
            return Ok(Vec::new());
        }
        Ok(self.cluster.group(self.config, &Subject::Target(target.into())).await?.pods)
    }

    /// The pods in the namespace of its Service.
    pub async fn neighbours(&self, target: &str) -> Result<Vec<Pod>> {
        let service =
            self.config.targets.get(target).and_then(|one| one.endpoint().service.as_ref());
        let Some(service) = service else { return Ok(Vec::new()) };
        let mut pods = self.cluster.within(&service.namespace).list::<Pod>().await?;
        pods.retain(|pod| !pods::is_finished(pod));
        Ok(pods)
    }

    /// The targets that tell who their members are, and are deployed.
    pub async fn stores(&self) -> Result<Vec<String>> {
        self.deployed(Ability::Members).await
    }

    /// The targets with this ability that are deployed. A scenario may well leave one out.
    pub async fn deployed(&self, ability: Ability) -> Result<Vec<String>> {
        let mut present = Vec::new();
        let stores = self.config.targets.iter().filter(|(_, target)| target.can(ability));
        for (store, _) in stores {
            match self.pods(store).await {
                Ok(_) => present.push(store.clone()),
                Err(error) if error.is::<BadInput>() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(present)
    }

    /// Why each store that is not deployed could not be asked.
    pub async fn out_of_reach(&self) -> Result<Vec<String>> {
        let mut reasons = Vec::new();
        let stores = self.config.targets.iter().filter(|(_, target)| target.can(Ability::Members));
        for (store, _) in stores {
            match self.pods(store).await {
                Ok(_) => {}
                Err(error) if error.is::<BadInput>() => {
                    reasons.push(format!("\"{store}\" could not be asked: {}", describe(&error)))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(reasons)
    }

    /// What the audit's rules on replication need.
    pub async fn for_audit(&self, agent: &Agent, lost: &Lost) -> Result<auditor::Stores> {
        let mut all = auditor::Stores::default();
        for store in self.stores().await? {
            let access =
                agents::access(self.cluster, self.config, &store, agents::NO_SCRATCH).await?;
            self.describe(agent, access, lost).await?.add_to(&mut all, store);
        }
        Ok(all)
    }
}

/// A primary lists only the standbys that are connected. Any other pod of its owner is one that is
/// missing. A standby under a fault is left out, listed or not.
fn complete(seen: &mut Replication, neighbours: &[Pod], lost: &Lost) {
    let pod_of = |peer: &Peer| neighbours.iter().find(|pod| Some(full_name(*pod)) == peer.pod);
    let is_lost = |pod: &Pod| {
        lost.contains(&full_name(pod)) || pods::node(pod).is_none_or(|node| lost.contains(node))
    };
    seen.members.retain(|peer| peer.leader || !pod_of(peer).is_some_and(is_lost));
    let leader = seen.members.iter().find(|peer| peer.leader).and_then(pod_of);
    let Some(owner) = leader.and_then(pods::owner) else { return };
    let is_listed = |pod: &Pod| seen.members.iter().any(|peer| peer.pod == Some(full_name(pod)));
    let siblings = neighbours.iter().filter(|pod| pods::owner(pod) == Some(owner));
    let missing = siblings.filter(|pod| !is_lost(pod) && !is_listed(pod));
    // Behind a proxy, a standby's address and name may be no pod's.
    let unplaced = seen.members.iter().filter(|peer| peer.pod.is_none()).count();
    let peer =
        |pod: &Pod| Peer { name: pod.name_any(), pod: Some(full_name(pod)), ..Peer::default() };
    let missing: Vec<_> = missing.skip(unplaced).map(peer).collect();
    seen.members.extend(missing);
}

/// The pod with a member's address or name. A server's name may carry a prefix or a domain.
pub fn find<'a>(pods: &'a [Pod], name: &str, address: Option<&str>) -> Option<&'a Pod> {
    let address = address.unwrap_or_default();
    let host = address
        .rsplit_once(':')
        .filter(|_| address.parse::<std::net::IpAddr>().is_err())
        .map_or(address, |(host, _)| host);
    let host = host.rsplit('/').next().unwrap_or(host).trim_matches(['[', ']']);
    let labels = [name, host].map(|name| name.split('.').next().unwrap_or_default());
    let by_address = || pods.iter().find(|pod| pods::addresses(pod).any(|own| own == host));
    let by_name = || {
        pods.iter()
            .filter(|pod| labels.iter().any(|label| label.ends_with(&pod.name_any())))
            .max_by_key(|pod| pod.name_any().len())
    };
    by_address().or_else(by_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standby_that_is_not_connected_is_missing_unless_a_fault_has_it() {
        let pod = |index| {
            let owner = serde_json::json!({"apiVersion": "", "kind": "", "name": "db", "uid": "u", "controller": true});
            let metadata = serde_json::json!({"namespace": "ns", "name": format!("db-{index}"), "ownerReferences": [owner]});
            let spec = serde_json::json!({"containers": [], "nodeName": format!("n{index}")});
            serde_json::from_value(serde_json::json!({"metadata": metadata, "spec": spec})).unwrap()
        };
        let currents = |lost: &str| {
            let peer = |index| Peer {
                pod: Some(format!("ns/db-{index}")),
                leader: index == 0,
                current: true,
                ..Peer::default()
            };
            let mut seen =
                Replication { members: vec![peer(0), peer(1)], ..Replication::default() };
            complete(&mut seen, &[0, 1, 2].map(pod), &[lost.into()].into());
            Vec::from_iter(seen.members.iter().map(|peer| peer.current))
        };
        assert_eq!(currents("n9"), [true, true, false]);
        assert_eq!(currents("n2"), [true, true]);
        assert_eq!(currents("n1"), [true, false]);
    }

    #[test]
    fn a_member_is_found_by_its_address_or_its_name() {
        let pod = |name, ip| {
            serde_json::from_value(
                serde_json::json!({"metadata": {"name": name}, "status": {"podIPs": [{"ip": ip}]}}),
            )
            .unwrap()
        };
        let pods: [Pod; 2] = [pod("s-1", "10.0.0.1"), pod("s-11", "10.0.0.11")];
        let found = |name, address| find(&pods, name, address).map(Pod::name_any);
        assert_eq!(found("", Some("10.0.0.1")).unwrap(), "s-1");
        assert_eq!(found("east-s-11", None).unwrap(), "s-11");
        assert_eq!(found("6f1c", Some("s-1.internal:8201")).unwrap(), "s-1");
        assert_eq!(found("s-2", Some("10.0.0.2:8201")), None);
    }
}
