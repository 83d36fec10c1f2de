//! Asking the stores about themselves, and finding their members among the pods.

use anyhow::{Result, bail};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::scenario::Scenario;
use crate::cluster::{Look, full_name, nothing_in, pods};
use crate::config::TargetKind;
use crate::deploy::READY;
use crate::error::{BadInput, NoEvidence};
use crate::history::{Peer, PodState};
use crate::probe::protocol::{Description, Request};
use crate::steps::Subject;

impl Scenario {
    /// The names of the targets of the chosen kind.
    pub fn targets(&self, chosen: fn(&TargetKind) -> bool) -> Vec<String> {
        let targets = self.run.config.targets.iter().filter(|(_, target)| chosen(&target.kind));
        targets.map(|(name, _)| name.clone()).collect()
    }

    /// A store in its own words, with each member's pod and zone.
    pub async fn describe(&self, target: &str) -> Result<Description> {
        let request = Request::Describe { access: self.access(target).await? };
        let mut description = self.agent()?.call(&request).await?;
        let (pods, nodes, lost) =
            (self.pods_of_store(target).await?, self.cluster().nodes().await?, self.lost());
        let locate = |name: &str, address: Option<&str>| {
            find(&pods, name, address).map(|pod| pods::state(pod, &nodes, &lost))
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
    async fn pods_of_store(&self, target: &str) -> Result<Vec<Pod>> {
        if self
            .run
            .config
            .targets
            .get(target)
            .is_none_or(|target| target.endpoint().service.is_none())
        {
            return Ok(Vec::new());
        }
        Ok(self.cluster().group(&self.run.config, &Subject::Target(target.into())).await?.pods)
    }

    /// The pod that leads what the probes write to.
    pub async fn leader(&self, target: &str) -> Result<Pod> {
        let peers = match (
            self.describe(target).await?,
            self.run.config.targets.get(target).map(|target| &target.kind),
        ) {
            (Description::Nats { streams, own }, Some(TargetKind::Nats(nats))) => own
                .or(streams.into_iter().find(|stream| stream.name == nats.like))
                .map(|stream| stream.peers)
                .unwrap_or_default(),
            (Description::OpenBao(voters), _) => voters,
            _ => bail!(BadInput(format!("\"{target}\" has no leader: its members are equals"))),
        };
        let Some(leader) = peers.into_iter().find(|peer| peer.leader) else {
            bail!(NoEvidence(format!("\"{target}\" has no leader at the moment")));
        };
        let pod = self
            .pods_of_store(target)
            .await?
            .into_iter()
            .find(|pod| Some(full_name(pod)) == leader.pod);
        Ok(pod.ok_or_else(|| {
            NoEvidence(format!(
                "the leader of \"{target}\", {}, is none of its Service's pods",
                leader.name
            ))
        })?)
    }

    /// The store targets that are deployed. A scenario may well leave one out.
    pub async fn stores(&self) -> Result<Vec<String>> {
        let mut present = Vec::new();
        for store in self.targets(|kind| !matches!(kind, TargetKind::Http(_))) {
            match self.pods_of_store(&store).await {
                Ok(_) => present.push(store),
                Err(error) if error.is::<BadInput>() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(present)
    }

    /// Waits until every member of every store has rejoined, but for those under a fault.
    pub async fn until_stores_are_whole(&mut self) -> Result<()> {
        let stores = self.stores().await?;
        if stores.is_empty() {
            return Ok(());
        }
        self.ensure_agents().await?;
        let whole = || async {
            let looks = try_join_all(stores.iter().map(|store| self.is_whole(store))).await?;
            Ok(nothing_in(looks.into_iter().filter_map(Result::err).collect()))
        };
        self.cluster()
            .explained(self.cluster().until("the stores to be whole", READY, whole).await)
            .await
    }

    async fn is_whole(&self, store: &str) -> Result<Look> {
        let faulted = self.victims_of(|_| true);
        let mut lacking = Vec::new();
        if self
            .run
            .config
            .targets
            .get(store)
            .is_some_and(|target| target.endpoint().service.is_some())
        {
            let group =
                self.cluster().group(&self.run.config, &Subject::Target(store.into())).await?;
            // A member that a cordon keeps out has no node.
            let excused = |pod: &&Pod| {
                faulted.contains(&full_name(*pod))
                    || pods::node(pod).map_or(!faulted.is_empty(), |node| faulted.contains(node))
            };
            let unready = group.pods.iter().filter(|pod| !pods::is_ready(pod) && !excused(pod));
            lacking
                .extend(unready.map(|pod| format!("{}: {}", full_name(pod), pods::hindrance(pod))));
            lacking.extend(
                group
                    .controllers
                    .into_iter()
                    .filter_map(|c| c.unfinished)
                    .filter(|_| faulted.is_empty()),
            );
        }
        // With members still away, a store may have no quorum to answer with.
        if lacking.is_empty() && faulted.is_empty() {
            lacking = missing_members(&self.describe(store).await?);
        }
        Ok(nothing_in(lacking))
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

fn missing_members(description: &Description) -> Vec<String> {
    let of_group = |group: &str, peers: &[Peer], size: usize| {
        let current = peers.iter().filter(|peer| peer.current).count();
        if !peers.iter().any(|peer| peer.leader) {
            Some(format!("{group} has no leader"))
        } else {
            (current < size).then(|| format!("{group} has {current} of {size} members current"))
        }
    };
    match description {
        Description::Cassandra(ring) => ring
            .members
            .iter()
            .filter(|member| !member.up)
            .map(|member| format!("the Cassandra member {} is down", member.address))
            .collect(),
        Description::Nats { streams, own } => streams
            .iter()
            .chain(own)
            .filter_map(|stream| {
                of_group(&format!("the stream {}", stream.name), &stream.peers, stream.replicas)
            })
            .collect(),
        Description::OpenBao(voters) => {
            of_group("OpenBao", voters, voters.len()).into_iter().collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::Stream;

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

    #[test]
    fn a_stream_with_a_lagging_peer_is_not_whole() {
        let peer = |leader, current| Peer { leader, current, ..Peer::default() };
        let lacking = |peers| {
            let stream = Stream { name: "s".into(), replicas: 2, peers, ..Stream::default() };
            missing_members(&Description::Nats { streams: vec![stream], own: None }).concat()
        };
        assert_eq!(lacking(vec![peer(true, true), peer(false, true)]), "");
        assert_eq!(
            lacking(vec![peer(true, true), peer(false, false)]),
            "the stream s has 1 of 2 members current"
        );
        assert_eq!(
            lacking(vec![peer(false, true), peer(false, true)]),
            "the stream s has no leader"
        );
    }
}
