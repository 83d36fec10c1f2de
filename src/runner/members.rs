//! Asking the stores about themselves, and finding their members among the pods.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::agents::{self, Agent};
use crate::audit;
use crate::cluster::Cluster;
use crate::cluster::pods::{self, Lost};
use crate::config::{Config, TargetKind};
use crate::error::BadInput;
use crate::history::{Peer, PodState};
use crate::probe::protocol::{Access, Description, Request};
use crate::steps::Subject;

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
        let (pods, nodes) = tokio::try_join!(self.pods(&access.name), self.cluster.nodes())?;
        let mut description = agent.call(&Request::Describe { access }).await?;
        let locate = |name: &str, address: Option<&str>| {
            find(&pods, name, address).map(|pod| pods::state(pod, &nodes, lost))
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
            Description::Cassandra(ring) => {
                for member in &mut ring.members {
                    let pod = locate("", Some(&member.address));
                    (member.pod, member.zone) =
                        pod.map_or((None, None), |pod| (Some(pod.name), pod.zone));
                }
            }
            Description::Nats { streams, own } => {
                streams.iter_mut().chain(own).flat_map(|stream| &mut stream.peers).for_each(place)
            }
            Description::OpenBao(voters) => voters.iter_mut().for_each(place),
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

    /// The store targets that are deployed. A scenario may well leave one out.
    pub async fn stores(&self) -> Result<Vec<String>> {
        let mut present = Vec::new();
        let stores = self
            .config
            .targets
            .iter()
            .filter(|(_, target)| !matches!(target.kind, TargetKind::Http(_)));
        for (store, _) in stores {
            match self.pods(store).await {
                Ok(_) => present.push(store.clone()),
                Err(error) if error.is::<BadInput>() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(present)
    }

    /// What the audit's rules on replication need.
    pub async fn for_audit(&self, agent: &Agent, lost: &Lost) -> Result<audit::Stores> {
        let mut all = audit::Stores::default();
        for store in self.stores().await? {
            let access =
                agents::access(self.cluster, self.config, &store, agents::NO_SPACE).await?;
            match self.describe(agent, access, lost).await? {
                Description::Cassandra(ring) => all.rings.push((store, ring)),
                Description::Nats { streams, .. } => all.streams.extend(streams),
                Description::OpenBao(voters) => all.voters.push((store, voters)),
            }
        }
        Ok(all)
    }
}

/// The pod with a member's address or name. A server's name may carry a prefix or a domain.
fn find<'a>(pods: &'a [Pod], name: &str, address: Option<&str>) -> Option<&'a Pod> {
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
