//! Nodes or pods keep running, and reach only their fellow victims.

use std::fmt;
use std::net::Ipv4Addr;

use anyhow::Context;
use anyhow::Result;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::fault::{Effect, Fault, ONLY_ON_KIND, Order, Rights, expect};
use super::means::firewall::{REMOVE, own_address};
use super::means::holder::{self, Holder, Task};
use super::means::power;
use super::victims::Victims;
use super::{Injector, Landing};
use crate::cluster::rights::Need;
use crate::cluster::{Cluster, Observation};
use crate::cluster::{KindCluster, nodes, pods};
use crate::configuration::Config;
use crate::history::Action;
use crate::sentences::{Scope, Sentence};

/// `$1` is the chain, `$2` is `node` or `pod`, `$3` a port to leave open or nothing, and the rest
/// are the addresses on the victims' side.
/// A packet with one end inside is dropped. These two hooks see addresses after a Service's has
/// been translated, and kube-proxy does not put its own rules ahead of ours in this table.
const PARTITION: &str = r#"
chain=$1 scope=$2 open=$3
shift 3
{
  echo '*mangle'
  echo ":$chain -"
  echo ":$chain-IN -"
  echo "-A $chain -i lo -j RETURN"
  echo "-A $chain -o lo -j RETURN"
  [ -z "$open" ] || printf -- "-A $chain -p tcp --%s $open -j RETURN\n" sport dport
  for inside; do
    echo "-A $chain -s $inside -g $chain-IN"
    echo "-A $chain-IN -d $inside -j RETURN"
  done
  for inside; do echo "-A $chain -d $inside -j DROP"; done
  [ "$scope" = pod ] || echo "-A $chain -j DROP"
  echo "-A $chain-IN -j DROP"
  echo "-I INPUT -j $chain"
  echo "-I POSTROUTING -j $chain"
  echo COMMIT
} | iptables-restore --wait --noflush
# kind's network has IPv6 too, over which a kubelet would find the API server again.
if [ "$scope" = node ] && grep -qs eth /proc/net/if_inet6; then
  printf '%s\n' '*mangle' ":$chain -" "-A $chain -i eth+ -j DROP" "-A $chain -o eth+ -j DROP" \
    "-I INPUT -j $chain" "-I POSTROUTING -j $chain" COMMIT | ip6tables-restore --wait --noflush
fi
"#;

pub struct Partition;

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Entry {
    /// `address` is what the chain cuts off.
    Reconnect {
        node: String,
        chain: String,
        address: Ipv4Addr,
    },
    ReleaseHolder {
        holder: Holder,
    },
}

impl Fault for Partition {
    const ACTION: Action = Action::Partition;
    const SENTENCE: Sentence = Sentence {
        pattern: "{victim} is|are partitioned",
        example: r#"the zone of the "nats" leader is partitioned"#,
        meaning: "It keeps running, and reaches only its fellow victims.",
        build: |a| a.fault(Action::Partition),
    };
    const HITS_PODS: bool = true;

    type Entry = Entry;

    fn rights(scope: Scope, _: &Config) -> Rights {
        if scope == Scope::Pod { ONLY_ON_KIND } else { Ok(&[Need::Privileged]) }
    }

    async fn inject(
        injector: &mut Injector<'_>,
        victims: &Victims,
        order: &Order,
    ) -> Result<Landing> {
        let chain = format!("ZONEFALL-{}", order.id);
        if injector.cluster.kind.is_none() {
            return by_holders(injector, victims, &chain).await;
        }
        let engine = power::engine(injector.cluster)?;
        let (scope, cuts, inside) = match victims.pods.is_empty() {
            true => around_nodes(injector.cluster, &victims.nodes, &chain).await?,
            false => around_pods(victims, &chain)?,
        };
        let entry = |Cut { victim, node, chain, address }| {
            (victim, Entry::Reconnect { node, chain, address })
        };
        injector.note(cuts.iter().cloned().map(entry)).await?;
        let cut = async |cut: &Cut| {
            let args = [&cut.chain, scope, ""].into_iter().chain(inside.iter().map(String::as_str));
            engine.script(&cut.node, PARTITION, &Vec::from_iter(args)).await
        };
        try_join_all(cuts.iter().map(cut)).await?;
        Ok(Landing::silent("no answer from outside", victims))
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

    async fn undo(entry: &Self::Entry, cluster: &Cluster, _: &Config) -> Result<()> {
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

/// One chain on one node.
#[derive(Clone)]
struct Cut {
    victim: String,
    node: String,
    chain: String,
    address: Ipv4Addr,
}

/// The script's scope, the cuts, and the addresses on the victims' side.
type Cuts = (&'static str, Vec<Cut>, Vec<String>);

async fn around_nodes(cluster: &Cluster, names: &[String], chain: &str) -> Result<Cuts> {
    let machines = power::addresses(power::engine(cluster)?, names).await?;
    let all = cluster.nodes().await?;
    let ranges = names.iter().filter_map(|name| all.get(name)?.spec.as_ref()?.pod_cidr.clone());
    let inside = machines.iter().map(|(_, address)| address.to_string()).chain(ranges).collect();
    let cut = |(node, address): (String, _)| Cut {
        victim: node.clone(),
        node,
        chain: chain.into(),
        address,
    };
    Ok(("node", machines.into_iter().map(cut).collect(), inside))
}

/// A chain for each pod, so that each can be healed by itself.
fn around_pods(victims: &Victims, chain: &str) -> Result<Cuts> {
    let mut cuts = Vec::new();
    for (index, (pod, home)) in victims.pods.iter().zip(victims.homes()?).enumerate() {
        let (chain, address) = (format!("{chain}-{index}"), own_address(pod)?);
        cuts.push(Cut { victim: home.pod, node: home.node, chain, address });
    }
    let inside = cuts.iter().map(|cut| cut.address.to_string()).collect();
    Ok(("pod", cuts, inside))
}

async fn by_holders(
    injector: &mut Injector<'_>,
    victims: &Victims,
    chain: &str,
) -> Result<Landing> {
    let (cluster, names) = (injector.cluster, &victims.nodes);
    let (all, pods) = tokio::try_join!(cluster.nodes(), cluster.pods_on(names))?;
    let hosts = || names.iter().filter_map(|name| all.get(name));
    // Not every network gives a node a range of pod addresses.
    let ranges = hosts().filter_map(|node| node.spec.as_ref()?.pod_cidr.as_ref());
    let inside = hosts()
        .flat_map(nodes::addresses)
        .chain(ranges)
        .chain(pods.iter().flat_map(pods::addresses));
    let inside: Vec<_> = inside.filter(|address| !address.contains(':')).cloned().collect();
    let task = |holder: &Holder| {
        let args = [chain.into(), "node".into(), holder.port.to_string()]
            .into_iter()
            .chain(inside.clone());
        Task { fault: PARTITION.into(), undo: REMOVE.into(), args: args.collect(), beside: None }
    };
    holder::inject(injector, victims, task, |holder| Entry::ReleaseHolder { holder }).await
}

/// Whether a connection from the control plane to `address` gets no answer, not even a refusal.
async fn is_silent(kind: &KindCluster, address: Ipv4Addr) -> Result<bool> {
    let script = r#"curl --silent --noproxy '*' --max-time 1 "http://$1:1" >/dev/null || echo $?"#;
    let code = kind.engine.script(&kind.control_plane(), script, &[&address.to_string()]).await?;
    // curl's code for a time-out.
    Ok(code == "28")
}
