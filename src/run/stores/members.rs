//! Finding a store's members among the pods.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::cluster::error::{BadInput, describe};
use crate::cluster::pods::{self, Lost};
use crate::cluster::spec::Subject;
use crate::cluster::{Cluster, full_name};
use crate::faults::Testbed;
use crate::model::checks::Replication;
use crate::model::history::Peer;
use crate::plan::config::Config;
use crate::plan::targets::Ability;

/// The members of a config's stores, on one cluster.
pub struct Members<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a Config,
}

impl<'a> Members<'a> {
    pub fn of(bed: &'a Testbed) -> Self {
        Self { cluster: &bed.cluster, config: &bed.config }
    }

    /// The pods behind the target's Service, or none if the target is reached by URL.
    pub async fn pods(&self, target: &str) -> Result<Vec<Pod>> {
        if self.config.targets.get(target).is_none_or(|target| target.endpoint().service.is_none())
        {
            return Ok(Vec::new());
        }
        Ok(self.cluster.group(&Subject::Target(target.into())).await?.pods)
    }

    /// The pods in the namespace of the target's Service.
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
        for store in self.config.able(ability) {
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
        for store in self.config.able(Ability::Members) {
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
}

/// Adds missing standbys: a primary lists only connected ones, so any other pod with the same owner is
/// missing. Standbys under a fault are left out, listed or not.
pub(super) fn complete(seen: &mut Replication, neighbours: &[Pod], lost: &Lost) {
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
    // Behind a proxy, a standby's address and name may match no pod.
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
