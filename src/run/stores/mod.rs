//! Asking the stores about themselves: who their members are, who leads, and whether all are back.

mod members;
mod roles;
mod whole;

use std::rc::Rc;

use anyhow::Result;

use crate::audit;
use crate::cluster::Lease;
use crate::cluster::pods::{self, Lost};
use crate::faults::{Journal, Testbed, Undo};
use crate::model::history::{Peer, PodState};
use crate::targets::agents::{self, Agent};
use crate::targets::prober::protocol::{Access, Request, SCRATCH_PREFIX};
use crate::targets::{Description, no_stores};
use members::complete;

pub use members::{Members, find};
pub use roles::{holders, named_by};

/// Asks the stores through one agent.
#[derive(Clone)]
pub struct StoreClient {
    pub bed: Rc<Testbed>,
    pub agent: Agent,
    /// Names the scenario's scratch areas. Outside a scenario there are none.
    pub nonce: Option<u32>,
    /// The nodes and pods that are out of service, whatever the stores believe.
    pub lost: Lost,
}

impl StoreClient {
    /// Starts an agent of its own, outside any scenario. The journal removes it.
    pub async fn start(journal: &mut Journal) -> Result<Self> {
        journal.note_set_up(Undo::RemoveAgents).await?;
        let (bed, agent) = (journal.bed.clone(), journal.bed.start_agent().await?);
        Ok(Self { bed, agent, nonce: None, lost: Lost::new() })
    }

    pub fn members(&self) -> Members<'_> {
        Members::of(&self.bed)
    }

    pub async fn access(&self, target: &str) -> Result<Access> {
        let Testbed { cluster, config, .. } = &*self.bed;
        // Two targets may point at the same store, so the scratch name includes the target's index.
        let index = config.targets.get_index_of(target).unwrap_or_default();
        let scratch = self.nonce.map(|nonce| format!("{SCRATCH_PREFIX}{nonce:08x}_{index}"));
        agents::access(cluster, config, target, scratch.as_deref().unwrap_or(agents::NO_SCRATCH))
            .await
    }

    /// The store's own description of its members, with each member's pod and zone added.
    pub async fn describe(&self, target: &str) -> Result<Description> {
        self.located(target, |access| Request::Describe { access }).await
    }

    async fn located(&self, target: &str, request: fn(Access) -> Request) -> Result<Description> {
        let (Self { agent, lost, .. }, members) = (self, self.members());
        let access = self.access(target).await?;
        let (pods, neighbours, nodes) = tokio::try_join!(
            members.pods(target),
            members.neighbours(target),
            members.cluster.nodes()
        )?;
        let mut description = agent.call(&request(access)).await?;
        let locate = |name: &str, address: Option<&str>| {
            // A Service may lead to the primary alone, or to Sentinel.
            let found = find(&pods, name, address).or_else(|| find(&neighbours, name, address));
            found.map(|pod| pods::state(pod, &nodes, lost))
        };
        // A leader keeps reporting a dead peer as current for a while.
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

    /// What the audit's rules on replication need.
    pub async fn for_audit(&self) -> Result<audit::Stores> {
        let mut all = no_stores();
        for store in self.members().stores().await? {
            self.describe(&store).await?.add_to(&mut all, store);
        }
        Ok(all)
    }
}

/// Runs `work` with a temporary client, outside any run, and cleans up afterwards.
pub async fn with_client<T>(
    bed: &Rc<Testbed>,
    work: impl AsyncFnOnce(&StoreClient) -> Result<T>,
) -> Result<T> {
    let lease = Lease::take(&bed.cluster).await?;
    let mut journal = Journal::open(bed).await?;
    let result = async {
        journal.expect_empty()?;
        let result = async { work(&StoreClient::start(&mut journal).await?).await }.await;
        journal.undo(|_| true).await.and(result)
    };
    let result = result.await;
    lease.release(journal.entries().is_empty()).await.and(result)
}
