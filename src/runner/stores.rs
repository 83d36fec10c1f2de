//! What a scenario needs of its stores: who leads, and whether every member is back.

use anyhow::{Result, bail};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;

use super::members::Members;
use super::scenario::Scenario;
use crate::cluster::{Look, full_name, nothing_in, pods};
use crate::config::TargetKind;
use crate::deploy::READY;
use crate::error::{BadInput, NoEvidence};
use crate::history::Peer;
use crate::probe::protocol::Description;
use crate::steps::Subject;

impl Scenario {
    /// The names of the targets of the chosen kind.
    pub fn targets(&self, chosen: fn(&TargetKind) -> bool) -> Vec<String> {
        let targets = self.run.config.targets.iter().filter(|(_, target)| chosen(&target.kind));
        targets.map(|(name, _)| name.clone()).collect()
    }

    /// A store in its own words, with each member's pod and zone.
    pub async fn describe(&self, target: &str) -> Result<Description> {
        self.members().describe(self.agent()?, self.access(target).await?, &self.lost()).await
    }

    pub fn members(&self) -> Members<'_> {
        Members { cluster: self.cluster(), config: &self.run.config }
    }

    /// The pod that leads what the probes write to or, without `leading`, those that follow it.
    pub async fn holders(&self, target: &str, leading: bool) -> Result<Vec<Pod>> {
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
        let role = if leading { "leader" } else { "follower" };
        let peers: Vec<_> = peers.into_iter().filter(|peer| peer.leader == leading).collect();
        if peers.is_empty() {
            bail!(NoEvidence(format!("\"{target}\" has no {role} at the moment")));
        }
        let pods = self.members().pods(target).await?;
        let pod_of = |Peer { name, pod, .. }| {
            let found = pods.iter().find(|one| Some(full_name(*one)) == pod).cloned();
            let lack =
                || format!("the {role} of \"{target}\", {name}, is none of its Service's pods");
            found.ok_or_else(|| NoEvidence(lack()).into())
        };
        peers.into_iter().map(pod_of).collect()
    }

    /// Waits until every member of every store has rejoined, but for those under a fault.
    pub async fn until_stores_are_whole(&mut self) -> Result<()> {
        let stores = self.members().stores().await?;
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
