//! Taking pods out of service, and leaving their nodes alone.

use std::net::Ipv4Addr;

use anyhow::{Result, bail};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;

use super::undo::engine;
use super::{Injector, Undo, node};
use crate::cluster::{full_name, pods};
use crate::error::{BadInput, NoEvidence};
use crate::history::Action;

impl Injector<'_> {
    /// Returns what it did, in the words of the report.
    pub(super) async fn on_pods(
        &mut self,
        victims: &[Pod],
        action: Action,
        chain: &str,
    ) -> Result<&'static str> {
        let cluster = self.cluster;
        let delete =
            |grace| try_join_all(victims.iter().map(move |pod| cluster.delete_pod(pod, grace)));
        let mut homes = Vec::new();
        for pod in victims {
            let ids: Vec<_> = pods::running(pod).map(String::from).collect();
            let node = pods::node(pod).filter(|_| !ids.is_empty());
            let node = node
                .ok_or_else(|| NoEvidence(format!("the pod {} is not running", full_name(pod))))?;
            homes.push((full_name(pod), node.to_owned(), ids));
        }
        match action {
            Action::Stop => {
                delete(None).await?;
                Ok("deleted gracefully")
            }
            Action::Kill if cluster.kind.is_none() => {
                delete(Some(0)).await?;
                Ok("deleted with no grace period")
            }
            Action::Kill => {
                let engine = engine(cluster)?;
                try_join_all(
                    homes.iter().map(|(_, node, ids)| node::kill_containers(engine, node, ids)),
                )
                .await?;
                delete(Some(0)).await?;
                Ok("SIGKILL, then deleted")
            }
            Action::Freeze => {
                let engine = engine(cluster)?;
                self.note(
                    homes
                        .iter()
                        .cloned()
                        .map(|(pod, node, ids)| (pod, Undo::ThawContainers { node, ids })),
                )
                .await?;
                try_join_all(
                    homes.iter().map(|(_, node, ids)| node::freeze_containers(engine, node, ids)),
                )
                .await?;
                Ok("every process paused")
            }
            Action::Partition => {
                let engine = engine(cluster)?;
                let addresses = victims.iter().map(own_address).collect::<Result<Vec<_>, _>>()?;
                let inside: Vec<_> = addresses.iter().map(Ipv4Addr::to_string).collect();
                // A chain for each pod, so that each can be healed by itself.
                let chains: Vec<_> =
                    (0..victims.len()).map(|index| format!("{chain}-{index}")).collect();
                let cuts = || homes.iter().zip(&chains);
                let undos = cuts().zip(addresses).map(|(((pod, node, _), chain), address)| {
                    (
                        pod.clone(),
                        Undo::Reconnect { node: node.clone(), chain: chain.clone(), address },
                    )
                });
                self.note(undos).await?;
                try_join_all(cuts().map(|((_, node, _), chain)| {
                    node::partition(engine, node, chain, false, &inside)
                }))
                .await?;
                Ok("no answer from outside")
            }
            _ => bail!(BadInput(format!("cannot {action} a pod"))),
        }
    }
}

/// The one address by which a pod can be cut off, and its node left alone.
fn own_address(pod: &Pod) -> Result<Ipv4Addr, BadInput> {
    let shared = pod.spec.as_ref().and_then(|spec| spec.host_network) == Some(true);
    match pods::addresses(pod).collect::<Vec<_>>().as_slice() {
        [only] if !shared => only.parse().ok(),
        _ => None,
    }
    .ok_or_else(|| {
        BadInput(format!(
            "cannot partition {}: it needs one IPv4 address of its own",
            full_name(pod)
        ))
    })
}
