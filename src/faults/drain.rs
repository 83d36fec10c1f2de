//! A node is cordoned, and its pods are evicted.

use anyhow::Result;

use super::cordon::{self, Cordon};
use super::fault::{Effect, Fault, Order, Rights};
use super::means::eviction::{self, Drained};
use super::victims::Victims;
use super::{Injector, Landing};
use crate::cluster::rights::Need;
use crate::cluster::{Cluster, Observation};
use crate::configuration::Config;
use crate::history::Action;
use crate::sentences::{Scope, Sentence};

pub struct Drain;

impl Fault for Drain {
    const ACTION: Action = Action::Drain;
    const SENTENCE: Sentence = Sentence {
        pattern: "{victim} is|are drained",
        example: "this node is drained",
        meaning: "Evicts its pods, as far as their budgets allow.",
        build: |a| a.fault(Action::Drain),
    };
    const HITS_PODS: bool = false;

    type Entry = cordon::Entry;

    fn rights(_: Scope, _: &Config) -> Rights {
        Ok(&[Need::Cordon, Need::Evict])
    }

    async fn inject(injector: &mut Injector<'_>, victims: &Victims, _: &Order) -> Result<Landing> {
        cordon::cordon(injector, &victims.nodes).await?;
        let Drained { evicted, refusals } =
            eviction::drain(injector.cluster, &victims.nodes).await?;
        let refused: String =
            refusals.iter().map(|refusal| format!("; refused for {refusal}")).collect();
        let seen = format!("{} evicted{refused}", evicted.len());
        Ok(Landing { leaving: evicted, refusals, ..Landing::quiet(&seen) })
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        Cordon::confirm(entry, cluster).await
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster, config: &Config) -> Result<()> {
        Cordon::undo(entry, cluster, config).await
    }

    fn effect(entry: &Self::Entry) -> Effect {
        Cordon::effect(entry)
    }
}
