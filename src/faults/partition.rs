//! Nodes or pods keep running, and reach only their fellow victims.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::fault::{Effect, Fault, FaultParams, ONLY_ON_KIND, Rights, expect};
use super::tools::firewall::{self, LOAD, PacketAction, REMOVE};
use super::tools::holder::{Holder, Task};
use super::tools::link::{DialNode, LinkTest, Route};
use super::tools::power;
use super::victims::Victims;
use super::{Injection, Injector};
use crate::cluster::rights::Need;
use crate::cluster::{Cluster, KindCluster, Observation};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::{Data, FaultType, Reach};
use crate::plan::sentences::{Dose, Scope, Sentence};

pub struct Partition;

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Entry {
    /// `address` is what the chain cuts off.
    Reconnect {
        node: String,
        chain: String,
        address: IpAddr,
    },
    ReleaseHolder {
        holder: Holder,
    },
}

impl Fault for Partition {
    const TYPE: FaultType = FaultType {
        name: "partition",
        sentence: Sentence {
            pattern: "{victim} is|are partitioned",
            example: r#"the zone of the "nats" leader is partitioned"#,
            meaning: "It keeps running, and reaches only its fellow victims.",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Isolates,
        reach: Reach::NodesOrPods,
        data: Data::Kept,
        odds: [1.0, 1.0, 0.4],
    };

    type Entry = Entry;

    fn rights(scope: Scope, _: &Config) -> Rights {
        if scope == Scope::Pod { ONLY_ON_KIND } else { Ok(&[Need::Privileged]) }
    }

    async fn prepare(
        injector: &mut Injector<'_>,
        victims: &Victims,
        order: &FaultParams,
    ) -> Result<()> {
        let ground = LinkTest::survey(injector, victims, order).await?;
        let (mut entries, mut posts) = (Vec::new(), Vec::new());
        for (index, (victim, route)) in ground.routes()?.into_iter().enumerate() {
            let (chain, post) =
                (chain(victims, order, index), DialNode::new(injector.cluster, &route.node));
            let open = post.holder.as_ref().map(|holder| holder.port);
            let args = firewall::arguments(&chain, &route.packets, PacketAction::Cut, open);
            let entry = match post.holder.clone() {
                Some(holder) => Entry::ReleaseHolder { holder },
                None => {
                    let address = route.packets.from.iter().find_map(|one| one.parse().ok());
                    let address = address.with_context(|| format!("{victim} has no address"))?;
                    Entry::Reconnect { node: route.node, chain, address }
                }
            };
            entries.push((victim, entry));
            posts
                .push((post, Task { fault: LOAD.into(), undo: REMOVE.into(), args, beside: None }));
        }
        ground.prepare(injector, entries, posts).await
    }

    async fn inject(
        injector: &mut Injector<'_>,
        victims: &Victims,
        order: &FaultParams,
    ) -> Result<Injection> {
        let (cluster, ground) =
            (injector.cluster, LinkTest::survey(injector, victims, order).await?);
        let (entries, routes) = (Vec::<Entry>::from_iter(injector.noted(order)), ground.routes()?);
        let cut = async |(entry, (_, route)): (&Entry, &(String, Route))| match entry {
            Entry::Reconnect { node, chain, .. } => {
                let args = firewall::arguments(chain, &route.packets, PacketAction::Cut, None);
                let args: Vec<_> = args.iter().map(String::as_str).collect();
                power::engine(cluster)?.script(node, LOAD, &args).await.map(drop)
            }
            Entry::ReleaseHolder { holder } => holder.begin(cluster).await,
        };
        let fault = async { try_join_all(entries.iter().zip(&routes).map(cut)).await.map(drop) };
        let seen = ground.prove(injector, entries.iter().map(Entry::post).collect(), fault).await?;
        Ok(Injection { seen, ..Injection::silent("", victims) })
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        match entry {
            Entry::Reconnect { address, .. } => {
                let kind = cluster.kind.as_ref().context(power::FOREIGN)?;
                Ok(expect(is_silent(kind, *address).await?, format!("{address} answers")))
            }
            Entry::ReleaseHolder { holder } => holder.confirm(cluster).await,
        }
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster) -> Result<()> {
        match entry {
            Entry::Reconnect { node, chain, .. } => {
                power::engine(cluster)?.script(node, REMOVE, &[chain]).await.map(drop)
            }
            Entry::ReleaseHolder { holder } => holder.release(cluster).await,
        }
    }

    fn effect(entry: &Self::Entry) -> Effect {
        match entry {
            Entry::Reconnect { .. } => Effect::Out,
            Entry::ReleaseHolder { .. } => Effect::Held,
        }
    }
}

impl Entry {
    fn post(&self) -> DialNode {
        match self {
            Self::Reconnect { node, .. } => DialNode { node: node.clone(), holder: None },
            Self::ReleaseHolder { holder } => {
                DialNode { node: holder.node.clone(), holder: Some(holder.clone()) }
            }
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Reconnect { node, chain, .. } => {
                write!(f, "remove the firewall chain {chain} from {node}")
            }
            Self::ReleaseHolder { holder } => holder.fmt(f),
        }
    }
}

/// Names a victim's firewall chain. Pods may share a node, so each gets its own and can be healed alone.
fn chain(victims: &Victims, order: &FaultParams, index: usize) -> String {
    match victims.pods.is_empty() {
        true => format!("ZONEFALL-{}", order.id),
        false => format!("ZONEFALL-{}-{index}", order.id),
    }
}

/// Whether a connection from the control plane to `address` gets no answer, not even a refusal.
/// Handshakes between pods have proven the cut, and this shows that it lasts.
async fn is_silent(kind: &KindCluster, address: IpAddr) -> Result<bool> {
    let script =
        r#"curl --silent --globoff --noproxy '*' --max-time 0.5 "http://$1" >/dev/null || echo $?"#;
    let port = SocketAddr::new(address, 1).to_string();
    let code = kind.engine.script(&kind.control_plane(), script, &[&port]).await?;
    // curl's code for a time-out.
    Ok(code == "28")
}
