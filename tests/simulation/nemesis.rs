//! Faults on the world. A fault acts by its stated nature, so a new one needs no code here.
//! Cordons and drains need only the API, and so are done by their real code.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;
use zonefall::cluster::{Cluster, Observation, full_name};
use zonefall::faults::victims::Victims;
use zonefall::faults::{FaultEntry, FaultParams, Injection, Injector, Nemesis, RealFaults};
use zonefall::model::history::Impact;

use crate::backend::uid;
use crate::world::{FOR_EVER, Harm, Shared};

/// The field that every entry has. Here it holds a harm's key, which has a `#` in it.
#[derive(Deserialize)]
struct Entry {
    node: String,
}

fn key(entry: &FaultEntry) -> Option<String> {
    entry.typed::<Entry>().map(|entry| entry.node).filter(|node| node.contains('#'))
}

impl Shared {
    /// Lets the agents hand over what they have, as real ones do every 400 ms.
    async fn hand_over(&self) {
        self.1.notify_waiters();
        sleep(Duration::from_millis(1)).await;
    }
}

#[async_trait(?Send)]
impl Nemesis for Shared {
    async fn prepare(&self, _: &mut Injector<'_>, _: &Victims, _: &FaultParams) -> Result<()> {
        self.hand_over().await;
        Ok(())
    }

    async fn inject(
        &self,
        injector: &mut Injector<'_>,
        victims: &Victims,
        order: &FaultParams,
    ) -> Result<Injection> {
        victims.homes()?;
        // Each entry is of a real fault that leaves its victim in the same state.
        let (undo, landing) = match order.action.impact {
            Impact::Cordons | Impact::Evicts => {
                self.change(|world| world.disturbed(None));
                return RealFaults.inject(injector, victims, order).await;
            }
            Impact::Ends if victims.nodes.is_empty() => {
                self.change(|world| {
                    world.disturbed(Some(&full_name(&victims.pods[0])));
                    victims.pods.iter().for_each(|pod| world.delete_pod(uid(pod)));
                });
                return Ok(Injection::gone("deleted", victims));
            }
            Impact::Ends => ("start_container", Injection::gone("off", victims)),
            Impact::Pauses => ("thaw_node", Injection::paused("paused", victims)),
            Impact::Isolates => ("start_kubelet", Injection::silent("cut off", victims)),
            Impact::Hampers | Impact::Impairs => ("free_disk", Injection::quiet("impaired")),
            Impact::Restart | Impact::Upgrade | Impact::Command => {
                unreachable!("these have no victim")
            }
        };
        let key = |victim: &String| format!("{victim}#{}", order.id);
        let entry = |victim: String| {
            (victim.clone(), json!({"do": undo, "node": key(&victim), "address": "10.0.0.1"}))
        };
        injector.note(victims.names().into_iter().map(entry)).await?;
        self.change(|world| {
            world.disturbed(None);
            for victim in victims.names() {
                let others = order.peers.as_ref().unwrap_or(victims).names();
                let (fault, dose, during) = (order.action, order.dose, world.now..FOR_EVER);
                world.harm(Harm { key: key(&victim), victim, fault, dose, others, during });
            }
        });
        sleep(Duration::from_millis(500)).await;
        Ok(landing)
    }

    async fn confirm(&self, entry: &FaultEntry, cluster: &Cluster) -> Result<Observation> {
        self.hand_over().await;
        let Some(key) = key(entry) else { return RealFaults.confirm(entry, cluster).await };
        let stands = self.now().harms.iter().any(|harm| harm.key == key);
        Ok(stands.then_some(()).ok_or(format!("{key} is not in effect")))
    }

    async fn undo(&self, entry: &FaultEntry, cluster: &Cluster) -> Result<()> {
        let Some(key) = key(entry) else { return RealFaults.undo(entry, cluster).await };
        sleep(Duration::from_millis(300)).await;
        self.change(|world| {
            world.harms.retain(|harm| harm.key != key);
            world.truth.reverts.retain(|(own, at)| *own != key || *at <= world.now);
        });
        Ok(())
    }
}
