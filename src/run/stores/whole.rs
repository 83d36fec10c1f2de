//! Whether every member of a store is back.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use tokio::time::Instant;

use super::StoreClient;
use crate::cluster::error::describe;
use crate::cluster::spec::Subject;
use crate::cluster::workloads::Group;
use crate::cluster::{full_name, nothing_in, pods};
use crate::faults::JournalEntry;
use crate::model::history::Peer;
use crate::targets::Description;

/// How long to wait for a missing member before blaming a fault that is still active. It covers the
/// scheduler's longest back-off, and an election.
const DOUBT: Duration = Duration::from_secs(20);

impl StoreClient {
    /// Waits until every member of these stores has rejoined, but for those under the faults that
    /// the journal's `entries` have yet to undo.
    pub async fn until_whole(&self, stores: &[String], entries: &[JournalEntry]) -> Result<()> {
        let started = Instant::now();
        let look = async |store: &str| {
            let target = self.bed.config.targets.get(store);
            let group = match target.and_then(|target| target.endpoint().service.as_ref()) {
                Some(_) => Some(self.bed.cluster.group(&Subject::Target(store.into())).await?),
                None => None,
            };
            let RecoveryBlockers { mut certain, doubtful } =
                lacks(group, entries, self.describe(store)).await?;
            if started.elapsed() < DOUBT {
                certain.extend(doubtful);
            }
            anyhow::Ok(certain)
        };
        let whole = || async {
            Ok(nothing_in(try_join_all(stores.iter().map(|store| look(store))).await?.concat()))
        };
        let waited = self
            .bed
            .cluster
            .until("the stores to be whole", self.bed.config.back_within(), whole)
            .await;
        self.bed.cluster.explained(waited).await
    }
}

/// The reasons why a store has not fully recovered.
#[derive(Default)]
struct RecoveryBlockers {
    certain: Vec<String>,
    /// Reasons that an active fault may explain.
    doubtful: Vec<String>,
}

/// Checks a store's pods, if it has a Service. Once they are ready, checks the store's own member list.
async fn lacks(
    group: Option<Group>,
    entries: &[JournalEntry],
    account: impl Future<Output = Result<Description>>,
) -> Result<RecoveryBlockers> {
    let faults_stand = entries.iter().any(|entry| entry.victim.is_some());
    let outages = entries.iter().filter(|entry| entry.undo.is_harm());
    let lost: Vec<_> = outages.filter_map(|entry| entry.victim.as_deref()).collect();
    let (mut lacks, mut away) = (RecoveryBlockers::default(), Vec::new());
    // Without pods to go by, any member may be under a fault.
    let mut is_hit = faults_stand;
    if let Some(Group { pods, controllers }) = group {
        for pod in &pods {
            let (name, node) = (full_name(pod), pods::node(pod));
            let unready_reason = || format!("{name}: {}", pods::unready_reason(pod));
            if lost.contains(&name.as_str()) || node.is_some_and(|node| lost.contains(&node)) {
                away.push(name);
            } else if node.is_none() && faults_stand {
                // A cordon may keep the pod pending, or the scheduler may not have retried yet.
                lacks.doubtful.push(unready_reason());
                away.push(name);
            } else if !pods::is_ready(pod) {
                lacks.certain.push(unready_reason());
            }
        }
        is_hit = !away.is_empty();
        let desired: i32 = controllers.iter().map(|controller| controller.desired).sum();
        let unfinished = controllers.into_iter().filter_map(|controller| controller.unfinished);
        if !is_hit {
            lacks.certain.extend(unfinished);
        } else if usize::try_from(desired).is_ok_and(|desired| pods.len() < desired) {
            // A StatefulSet makes no pod while an earlier one is away.
            lacks.doubtful.extend(unfinished);
        }
    }
    if !lacks.certain.is_empty() {
        return Ok(lacks);
    }
    match account.await {
        Ok(description) => {
            let RecoveryBlockers { certain, doubtful } = missing_members(&description, &away);
            lacks.certain.extend(certain);
            if is_hit { &mut lacks.doubtful } else { &mut lacks.certain }.extend(doubtful);
        }
        // With members still away, a store may have no quorum to answer with.
        Err(error) if is_hit => lacks.doubtful.push(describe(&error)),
        Err(error) => return Err(error),
    }
    Ok(lacks)
}

/// The store's missing members, other than the pods that are `away`. A member with no known pod is only
/// doubtful, because it may be one of those pods.
fn missing_members(description: &Description, away: &[String]) -> RecoveryBlockers {
    let mut lacks = RecoveryBlockers::default();
    let is_away = |pod: &Option<String>| pod.as_ref().is_some_and(|pod| away.contains(pod));
    let mut add = |certain: bool, lack: String| {
        if certain { &mut lacks.certain } else { &mut lacks.doubtful }.push(lack);
    };
    let mut of_group = |group: &str, peers: &[Peer], size: usize| {
        let current = peers.iter().filter(|peer| peer.current).count();
        let behind = || peers.iter().filter(|peer| !peer.current);
        if !peers.iter().any(|peer| peer.leader) {
            add(false, format!("{group} has no leader"));
        } else if current + behind().filter(|peer| is_away(&peer.pod)).count() < size {
            let certain = behind().any(|peer| peer.pod.is_some() && !is_away(&peer.pod));
            add(certain, format!("{group} has {current} of {size} members current"));
        }
    };
    match description {
        Description::Ring(ring) => {
            for member in ring.members.iter().filter(|member| !member.up && !is_away(&member.pod)) {
                let lack = format!("the Cassandra member {} is down", member.address);
                add(member.pod.is_some(), lack);
            }
        }
        Description::Streams { streams, own } => {
            for stream in streams.iter().chain(own) {
                of_group(&format!("the stream {}", stream.title()), &stream.peers, stream.replicas);
            }
        }
        Description::Voters(voters) => of_group("the Raft group", voters, voters.len()),
        Description::Standbys(seen) => {
            of_group("the primary's group", &seen.members, seen.members.len())
        }
    }
    lacks
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::history::Stream;

    /// What a store of three lacks while the node `n2` is frozen. `ns/s0` leads.
    async fn lacks_beside_a_fault(
        nodes: [Option<&str>; 3],
        current: Option<[bool; 3]>,
    ) -> RecoveryBlockers {
        let pod = |(index, node): (usize, Option<&str>)| {
            let ready = if node.is_some() { "True" } else { "False" };
            serde_json::from_value(serde_json::json!({
                "metadata": {"namespace": "ns", "name": format!("s{index}")},
                "spec": {"containers": [], "nodeName": node},
                "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]},
            }))
            .unwrap()
        };
        let pods = nodes.into_iter().enumerate().map(pod).collect();
        let peer = |(index, current)| Peer {
            pod: Some(format!("ns/s{index}")),
            leader: index == 0,
            current,
            ..Peer::default()
        };
        let account = async {
            let Some(current) = current else { anyhow::bail!("no quorum") };
            Ok(Description::Voters(current.into_iter().enumerate().map(peer).collect()))
        };
        let frozen =
            serde_json::from_str(r#"{"victim": "n2", "undo": {"do": "thaw_node", "node": "n2"}}"#)
                .unwrap();
        lacks(Some(Group { pods, controllers: Vec::new() }), &[frozen], account).await.unwrap()
    }

    #[tokio::test]
    async fn a_healed_member_is_waited_for_while_another_fault_stands() {
        let placed = [Some("n0"), Some("n1"), Some("n2")];
        let behind = lacks_beside_a_fault(placed, Some([true, false, false])).await;
        assert_eq!(behind.certain, ["the Raft group has 1 of 3 members current"]);
        let back = lacks_beside_a_fault(placed, Some([true, true, false])).await;
        assert!(back.certain.is_empty() && back.doubtful.is_empty());
    }

    #[tokio::test]
    async fn what_a_standing_fault_may_explain_is_in_doubt() {
        let lacks = lacks_beside_a_fault([Some("n0"), None, Some("n2")], None).await;
        assert!(lacks.certain.is_empty());
        assert!(lacks.doubtful[0].starts_with("ns/s1: "), "{:?}", lacks.doubtful);
        assert_eq!(lacks.doubtful[1], "no quorum");
    }

    #[test]
    fn a_stream_with_a_lagging_peer_is_not_whole() {
        let peer = |leader, current| Peer { leader, current, ..Peer::default() };
        let lacking = |peers| {
            let stream = Stream { name: "s".into(), replicas: 2, peers, ..Stream::default() };
            let lacks =
                missing_members(&Description::Streams { streams: vec![stream], own: None }, &[]);
            [lacks.certain, lacks.doubtful].concat().concat()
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
